"""Running one query on real Spark and on Sail, and saying how the two outcomes relate."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import write_deltalake

from sluice.lakehouse.engines import user_sql
from sluice.lakehouse.engines.choice import choose_engine
from sluice.lakehouse.engines.queries import is_about_rows, is_engine_error
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.sql.amendments import Meaning

MOST_PROBES = 12
INEXACT = re.compile(r"\b(exp|ln|log|log2|log10|pow|power)\(")


class Verdict(StrEnum):
    SAME = "same"
    BOTH_RAISE = "both raise"
    INVALID = "not valid on Spark"
    REFUSED = "refused"
    ONLY_SAIL_RAISES = "only Sail raises"
    DIFFERS = "differs in silence"


@dataclass
class Outcome:
    types: list | None = None
    rows: list | None = None
    error: str = ""
    is_about_rows: bool = False


def outcome(frame_of):
    try:
        frame = frame_of()
        table = _collected(frame)
    except Exception as error:
        if not (isinstance(error, SluiceError) or is_engine_error(error)):
            raise
        return Outcome(error=" ".join(str(error).split())[:300], is_about_rows=is_about_rows(error))
    rows = zip(*(_plain(column) for column in table.columns), strict=True)
    return Outcome(frame.dtypes, sorted(rows, key=lambda row: (_rank(row), repr(row).replace("-0.0,", "0.0,"))))


def _collected(frame):
    try:
        return frame.toArrow()
    except pa.ArrowException:
        raise
    except ValueError:  # Spark calls a few results non-nullable that hold nulls.
        return pa.Table.from_batches(frame._collect_as_arrow())


def _plain(column):
    """Python's times end with the year 9999."""
    is_time = pa.types.is_temporal(column.type)
    return (column.cast(f"int{column.type.bit_width}") if is_time else column).to_pylist()


def _rank(value):
    if isinstance(value, tuple | list):
        return "(" + ",".join(map(_rank, value)) + ")"
    return f"{value + 0.0:.9g}" if isinstance(value, float) else repr(value)


def agree(one, other, from_doubles=False):
    """Doubles agree to 11 digits: the order of a sum, and the library behind `exp`, move the last ones."""
    if isinstance(one, tuple | list) and isinstance(other, tuple | list):
        return len(one) == len(other) and all(agree(*pair, from_doubles) for pair in zip(one, other, strict=True))
    if from_doubles and isinstance(one, Decimal) and isinstance(other, Decimal):
        return math.isclose(one, other, rel_tol=1e-15)
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-11, abs_tol=1e-12) or (math.isnan(one) and math.isnan(other))
    return one == other


def verdict(spark, sail, from_doubles=False):
    if spark.error and not spark.is_about_rows:
        return Verdict.INVALID, spark.error
    if sail.error and not sail.is_about_rows:
        return Verdict.REFUSED, sail.error
    if sail.error:
        return Verdict.BOTH_RAISE if spark.error else Verdict.ONLY_SAIL_RAISES, sail.error
    if spark.error:
        return Verdict.DIFFERS, f"only Spark raises: {spark.error}"
    if [kind for _, kind in spark.types] != [kind for _, kind in sail.types]:
        return Verdict.DIFFERS, f"{spark.types} on Spark, {sail.types} on Sail"
    if not agree(spark.rows, sail.rows, from_doubles):
        pairs = [pair for pair in zip(spark.rows, sail.rows, strict=False) if not agree(*pair)]
        return Verdict.DIFFERS, f"{len(spark.rows)} and {len(sail.rows)} rows; on Spark and on Sail: {pairs[:3]}"
    return Verdict.SAME, ""


class Engines:
    def __init__(self, folder):
        self.folder, self.spark, self.sail = folder, choose_engine("spark"), choose_engine("sail")
        # Compiling each query to Java would take most of the time.
        self.spark.session.conf.set("spark.sql.codegen.wholeStage", "false")
        self.spark.session.conf.set("spark.sql.codegen.factoryMode", "NO_CODEGEN")
        self.spark.session.conf.set("spark.sql.adaptive.enabled", "false")
        self.spark.session.conf.set("spark.sql.shuffle.partitions", "1")
        self._loaded = 0

    def load(self, rows):
        self._loaded += 1
        pq.write_table(rows, path := f"{self.folder}/{self._loaded}.parquet")
        local = self.spark.session.createDataFrame(rows, self.spark.session.read.parquet(path).schema)
        write_deltalake(path + ".delta", rows, configuration={"delta.dataSkippingNumIndexedCols": "0"})
        return local, self.sail.read_table(path + ".delta", 0), rows.num_rows

    def compare(self, sql, table, meaning=Meaning.SPARK):
        """As plain Spark SQL, Spark gets the very text. Where some rows raise, the others are compared too."""

        def both(ids=None):
            on_spark, on_sail = (
                rows.where(f"id in ({', '.join(map(str, ids))})") if ids else rows for rows in table[:2]
            )
            spark = outcome(lambda: self._on_spark(sql, on_spark, meaning))
            found, why = verdict(spark, self.on_sail(sql, on_sail, meaning), bool(INEXACT.search(sql)))
            return found, f"{why} (rows {ids})" if ids else why

        found = both()
        if found[0] is not Verdict.BOTH_RAISE or not sql.endswith(" as v from t") or not sql.startswith("select id"):
            return found
        good, bad = self._split(sql, table, meaning)
        verdicts = [both(ids) for ids in (good, bad[:1], bad[-1:]) if ids]
        return max([found, *verdicts], key=lambda each: list(Verdict).index(each[0]))

    def on_sail(self, sql, rows, meaning):
        return outcome(lambda: user_sql.query(self.sail.session, sql, {"t": rows}, meaning))

    def _on_spark(self, sql, rows, meaning):
        if meaning is not Meaning.SPARK:
            return user_sql.query(self.spark.session, sql, {"t": rows}, meaning)
        rows.createOrReplaceTempView("t")
        return self.spark.session.sql(sql)

    def _split(self, sql, table, meaning):
        """Rows that Sail does not raise on, and single rows that it does."""
        good, bad, suspects = [], [], [list(range(table[2]))]
        for _ in range(MOST_PROBES):
            if not suspects:
                break
            ids = suspects.pop()
            rows = table[1].where(f"id in ({', '.join(map(str, ids))})")
            if not self.on_sail(sql, rows, meaning).error:
                good += ids
            elif len(ids) == 1:
                bad += ids
            else:
                suspects += [ids[: len(ids) // 2], ids[len(ids) // 2 :]]
        return good, bad
