"""Apache Spark with delta-spark."""

from __future__ import annotations

import itertools
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from typing import TYPE_CHECKING

import pyarrow as pa

from sluice.lakehouse import storage
from sluice.lakehouse.engines.base import Engine, Result, Task, UserFunction, ddl
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.sql.text import literal, quoted
from sluice.lakehouse.tables.data_files import digest_in_name
from sluice.lakehouse.tables.lake import DELIVERY, LINE
from sluice.lakehouse.tables.pieces import Piece

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_S3_PACKAGE = "org.apache.hadoop:hadoop-aws:3.5.0"


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def hadoop_address(uri: str) -> str:
    return "s3a://" + uri.removeprefix(storage.S3) if storage.is_remote(uri) else f"file://{uri}"


def greet_the_cluster() -> None:
    """YARN fails a driver that has never started Spark, and a run with nothing new has had no need to."""
    if is_submitted():
        from pyspark.sql import SparkSession

        SparkSession.builder.getOrCreate()


class SparkEngine(Engine):
    name = "spark"

    def __init__(self, parent: SparkSession | None = None, uses_s3: bool = False) -> None:
        super().__init__()
        self._parent, self._uses_s3 = parent, uses_s3
        self._may_be_a_cluster = bool(parent or is_submitted() or {"SPARK_CONF_DIR", "SPARK_HOME"} & set(os.environ))

    def _start(self) -> SparkSession:
        from pyspark import SparkContext
        from pyspark.sql import SparkSession

        for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
            logging.getLogger(name).disabled = True  # They quote row values.
        parent = self._parent
        if parent is None:
            is_running = is_submitted() or SparkContext._active_spark_context is not None
            parent = SparkSession.builder.getOrCreate() if is_running else self._launch()
        self._parent = parent
        if "DeltaSparkSessionExtension" not in (parent.conf.get("spark.sql.extensions", None) or ""):
            raise SluiceError('Spark runs without Delta. Pass --properties-file "$(sluice path spark.properties)".')
        _close_shuffle_folders(parent)
        # A child has settings and views of its own, so the submitter's stay as they are.
        session = parent.newSession()
        session.conf.set("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
        session.conf.set("spark.sql.caseSensitive", "false")
        # A long product of decimals keeps all its places.
        session.conf.set("spark.sql.decimalOperations.allowPrecisionLoss", "false")
        # It would average small decimals as doubles.
        session.conf.set(
            "spark.sql.optimizer.excludedRules", "org.apache.spark.sql.catalyst.optimizer.DecimalAggregates"
        )
        for name, value in _s3_settings().items() if self._uses_s3 else ():
            if not parent.conf.get(f"spark.hadoop.{name}", None):
                session.conf.set(name, value)
        return session

    def _launch(self) -> SparkSession:
        from pyspark import SparkConf, SparkContext
        from pyspark.errors import PySparkRuntimeError
        from pyspark.java_gateway import launch_gateway
        from pyspark.sql import SparkSession

        _require_java()
        lines = resources.files("sluice.conf").joinpath("spark.properties").read_text().splitlines()
        settings = dict(line.split(None, 1) for line in lines if line.strip() and not line.startswith("#"))
        if self._uses_s3:
            settings["spark.jars.packages"] += f",{_S3_PACKAGE}"
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        conf = SparkConf().setAppName("sluice").setAll(list(settings.items()))
        # The JVM's own output would bury the summary, and its logs quote row values. This file has no name.
        with tempfile.TemporaryFile() as log:
            try:
                gateway = launch_gateway(conf, {"stdout": log, "stderr": log})  # type: ignore[no-untyped-call]
            except PySparkRuntimeError:
                log.seek(0)
                cause = re.search(r"(?:Exception|Error)\b.*?: (.{1,300})", log.read().decode(errors="replace"))
                raise SluiceError(
                    f"Spark did not start{f' ({cause[1]})' if cause else ''}. On first use it fetches "
                    f"{settings['spark.jars.packages']} from Maven Central: check the network, or use --engine sail."
                ) from None
        return SparkSession(SparkContext(conf=conf, gateway=gateway))

    def address(self, uri: str) -> str:
        return hadoop_address(uri)

    @property
    def slots(self) -> int | None:
        context = self.session.sparkContext if self._may_be_a_cluster else None
        return (
            None
            if not context or re.fullmatch(r"local(\[.*\])?", context.master or "local")
            else context.defaultParallelism
        )

    def each(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        if not (tasks and self.slots):
            return super().each(work, tasks)
        tries = int(self.session.sparkContext.getConf().get("spark.task.maxFailures") or 4)

        def attempt(task: Task) -> Result | Exception:
            from pyspark import TaskContext

            # Spark would bury the message under two tracebacks. Only what may pass is left to its retries.
            try:
                return work(task)
            except (SluiceError, OSError) as error:
                is_lasting = isinstance(error, SluiceError | FileNotFoundError | PermissionError)
                if is_lasting or not (context := TaskContext.get()) or context.attemptNumber() + 1 >= tries:
                    return error
                raise

        results = []
        for result in self.session.sparkContext.parallelize(tasks, min(len(tasks), 1000)).map(attempt).collect():
            if isinstance(result, SluiceError | OSError):
                raise result
            results.append(result)
        return results  # type: ignore[return-value]

    def call(self, function: UserFunction, tables: Mapping[str, DataFrame]) -> DataFrame:
        from sluice.lakehouse.engines.user_sql import require_only

        for name, rows in tables.items():
            rows.createOrReplaceTempView(name)
        return require_only(tables, function(tables))

    def read_pieces(self, pieces: Sequence[Piece], schema: pa.Schema) -> DataFrame:
        if not pieces:
            return self.frame(schema.empty_table())
        # As files, because Delta's reader hides the row index.
        derived = {
            LINE: f"coalesce({LINE}, _metadata.row_index + 1) as {LINE}",
            # A path ends in DELIVERY/part-DIGEST.parquet, of 16 and 32 digits. A pattern would cost far more per row.
            DELIVERY: f"substring(_metadata.file_path, -62, 16) as {DELIVERY}",
        }
        if any(digest_in_name(piece.uri) is None for piece in pieces):
            return self._read_under_any_names(pieces, schema)
        stored = pa.schema(field for field in schema if field.name != DELIVERY)
        files = self.session.read.schema(ddl(stored)).parquet(*dict.fromkeys(self.address(p.uri) for p in pieces))
        return files.selectExpr(*(derived.get(name, quoted(name)) for name in schema.names))

    def _read_under_any_names(self, pieces: Sequence[Piece], schema: pa.Schema) -> DataFrame:
        """The paths of another tool's files need not tell their delivery."""
        owners = {piece.uri.rpartition("/")[2]: piece.delivery for piece in pieces if not digest_in_name(piece.uri)}
        own = self.read_pieces([piece for piece in pieces if digest_in_name(piece.uri)], schema)
        stored = ddl(pa.schema(field for field in schema if field.name != DELIVERY))
        files = self.session.read.schema(stored).parquet(
            *{self.address(p.uri) for p in pieces if not digest_in_name(p.uri)}
        )
        names = ", ".join(map(literal, itertools.chain.from_iterable(owners.items())))
        return own.unionByName(
            files.selectExpr("*", f"map({names})[_metadata.file_name] as {DELIVERY}").select(*map(quoted, schema.names))
        )


def _close_shuffle_folders(session: SparkSession) -> None:
    """On one machine they hold rows with repeated keys, and Spark leaves them open to every user."""
    for folder in session.sparkContext._jsc.sc().env().blockManager().diskBlockManager().localDirsString():
        os.chmod(folder, 0o700)


def _s3_settings() -> dict[str, str]:
    endpoint, region = storage.s3_endpoint(), storage.s3_region()
    return {
        # Hadoop's own chain knows neither profiles nor web identities.
        "fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.TemporaryAWSCredentialsProvider,"
        "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider,"
        "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider",
        **({"fs.s3a.endpoint": endpoint, "fs.s3a.path.style.access": "true"} if endpoint else {}),
        **({"fs.s3a.endpoint.region": region} if region else {}),
    }


def _require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(os.path.join(home, "bin", "java") if home else "java")
    said = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr if java else ""
    version = re.search(r'version "(\d+)', said)
    if not version or int(version[1]) < 17:
        raise SluiceError("Spark needs Java 17 or later: install it and set JAVA_HOME, or use --engine sail.")
