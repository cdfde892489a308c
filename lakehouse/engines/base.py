"""What the layers may ask of an engine. Importing this loads no engine."""

from __future__ import annotations

import contextlib
import importlib
import itertools
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, ClassVar, TypeVar

import pyarrow as pa

from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import SILVER
from sluice.lakehouse.contract.types import sql_type
from sluice.lakehouse.sql.text import quoted
from sluice.lakehouse.tables.data_files import Layout, open_parquet, with_their_partitions, write_files
from sluice.lakehouse.tables.lake import DELIVERY
from sluice.lakehouse.tables.pieces import Piece, of_deliveries, pieces_of
from sluice.lakehouse.tables.table import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import StructType

Task = TypeVar("Task")
Result = TypeVar("Result")
UserFunction = Callable[[Mapping[str, "DataFrame"]], "DataFrame"]

# A task that failed, or lost a race, leaves its files under _temporary.
_COMMITTED = r"([^/]+=[^/]*/)?[^_./][^/]*\.parquet"
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Engine(ABC):
    name: ClassVar[str]

    def __init__(self) -> None:
        self._starting: Future[SparkSession] | None = None
        self._is_kept = False

    @abstractmethod
    def _start(self) -> SparkSession: ...

    @abstractmethod
    def read_pieces(self, pieces: Sequence[Piece], schema: pa.Schema) -> DataFrame:
        """The rows of bronze or silver files, each with its delivery and, if `schema` asks, its line."""

    @abstractmethod
    def call(self, function: UserFunction, tables: Mapping[str, DataFrame]) -> DataFrame:
        """What a user's function makes of these tables. It may read no others."""

    def address(self, uri: str) -> str:
        return uri

    @property
    def slots(self) -> int | None:
        """How many tasks a cluster runs at once. None on one machine."""
        return None

    def warm(self) -> None:
        """Start in the background, while the caller reads files."""
        if self._starting is None:
            starter = ThreadPoolExecutor(1)
            self._starting = starter.submit(self._configured)
            starter.shutdown(wait=False)

    def _configured(self) -> SparkSession:
        session = self._start()
        session.conf.set("spark.sql.session.timeZone", "UTC")
        session.conf.set("spark.sql.ansi.enabled", "true")
        importlib.import_module("sluice.lakehouse.engines.queries")  # The SQL parser is slow to import, too.
        return session

    @property
    def session(self) -> SparkSession:
        self.warm()
        assert self._starting
        return self._starting.result()

    @contextlib.contextmanager
    def kept_running(self) -> Iterator[None]:
        """For a run, or for several in a row. It is closed when the outermost of these ends."""
        was_kept, self._is_kept = self._is_kept, True
        try:
            yield
        finally:
            self._is_kept = was_kept
            if not was_kept:
                self.close()

    def close(self) -> None:
        """Let go of what a run needed. The engine starts again when it is next asked for."""
        starting, self._starting = self._starting, None
        if starting:
            starting.exception()

    def each(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Do file work where the executors are. On one machine, that is here."""
        return in_threads(work, tasks)

    def read_table(self, uri: str, version: int) -> DataFrame:
        """`version` is the newest that the caller knows: Sail fails on one from before the last checkpoint."""
        return self.session.read.format("delta").option("versionAsOf", version).load(self.address(uri))

    def read_version(
        self,
        table: Table,
        version: int,
        deliveries: Collection[str] | None = None,
        needed: Collection[str] | None = None,
    ) -> DataFrame:
        """Any version of a table of deliveries: the rows of some or all, with at least the `needed` columns."""
        if (version := table.newest_alike(version)) == table.version:
            rows = self.read_table(table.uri, version)
            return rows if deliveries is None else rows.where(of_deliveries(deliveries))
        # Sail cannot travel back past a table's last checkpoint, so delta-rs says which files to read.
        layout = table.layout(version)
        assert layout
        files = [file for file in table.files(version) if deliveries is None or file.partition in deliveries]
        fields = [field for field in layout.schema if needed is None or field.name in (*needed, DELIVERY)]
        return self.read_pieces([piece for file in files for piece in pieces_of(table.uri, file)], pa.schema(fields))

    def read_any(self, table: Table, version: int, scratch: str) -> DataFrame:
        """Any version of any table."""
        version = table.newest_alike(version)
        layout, files = table.layout(version), table.files(version)
        assert layout
        if layout.partition_column is None:
            return self.read_staged([f"{table.uri}/{file.path}" for file in files], ddl(layout.schema))
        if version == table.version or table.name == SILVER:
            return self.read_version(table, version)
        whole = write_files(Layout(scratch, layout.schema), None, with_their_partitions(layout, files))
        return self.read_staged([f"{scratch}/{file.path}" for file in whole], ddl(layout.schema))

    def frame(self, rows: pa.Table) -> DataFrame:
        if not rows.num_rows:
            nulls = (f"cast(null as {sql_type(field.type)}) as {quoted(field.name)}" for field in rows.schema)
            return self.session.range(1).where("id < 0").selectExpr(*nulls)
        return self.session.createDataFrame(rows, ddl(rows.schema))

    def stage(self, rows: DataFrame, uri: str, by: str | None = None) -> list[str]:
        """Compute a frame into scratch files, and list those that hold rows."""
        writer = rows.write.option("compression", "snappy")
        (writer.partitionBy(by) if by else writer).parquet(self.address(uri) + "/")
        files = [f"{uri}/{path}" for path in storage.list_files(uri) if re.fullmatch(_COMMITTED, path)]
        return [file for file in files if by or open_parquet(file).metadata.num_rows]

    def read_staged(self, files: Sequence[str], schema: StructType | str) -> DataFrame:
        if not files:
            return self.session.createDataFrame([], schema)
        return self.session.read.schema(schema).parquet(*map(self.address, files))


def ddl(schema: pa.Schema) -> str:
    return ", ".join(f"{quoted(field.name)} {sql_type(field.type)}" for field in schema)


def read_ahead(items: Iterable[Result]) -> Iterator[Result]:
    """The same items. From the third on, each is made in another thread while the one before is used."""
    rest = iter(items)
    yield from itertools.islice(rest, 2)
    with ThreadPoolExecutor(1) as maker:
        coming = list(itertools.islice(rest, 1))
        while coming:
            following = maker.submit(list, itertools.islice(rest, 1))
            yield from coming
            coming = following.result()


def in_threads(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    if len(tasks) < 2:
        return [work(task) for task in tasks]
    # One thread more than there are cores, so that three large files keep two cores busy to the end.
    pool = ThreadPoolExecutor(CORES + 1)
    try:
        return list(pool.map(work, tasks))
    finally:
        pool.shutdown(cancel_futures=True)
