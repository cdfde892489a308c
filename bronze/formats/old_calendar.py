"""Parquet from Spark 2, or from later Spark in its legacy mode, counts days before 1582 in the Julian calendar."""

from dataclasses import replace
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sluice.bronze.formats.records import Chunk
from sluice.lakehouse.tables.arrays import map_distinct, only_where

_FIRST_GREGORIAN_DAY, _YEAR_1900 = -141_427, -25_567  # in days since 1970
_JULIAN_DAY_OF_1970 = 2_440_588


def has_old_calendar(file: pq.ParquetFile) -> bool:
    said = file.metadata.metadata or {}
    is_legacy = b"org.apache.spark.legacyDateTime" in said or b"org.apache.spark.legacyINT96" in said
    return is_legacy or said.get(b"org.apache.spark.version", b"").startswith((b"1.", b"2."))


def rebased(chunk: Chunk) -> Chunk:
    """A time before 1900 also depends on the writer's zone, so it becomes text that does not convert."""
    columns, stated = dict(chunk.columns), {}
    for name, values in chunk.columns.items():
        if values.type == pa.date32():
            is_old = pc.less(values.view(pa.int32()), _FIRST_GREGORIAN_DAY)
            text = map_distinct(only_where(is_old, values.view(pa.int32())), _julian_date, pa.string())
        elif pa.types.is_timestamp(values.type):
            is_old = pc.less(values, pa.scalar(_YEAR_1900 * 86_400, pa.timestamp("s", values.type.tz)))
            old = only_where(is_old, values).cast(pa.timestamp(values.type.unit)).cast(pa.string())
            text = pc.binary_join_element_wise(old, "(Spark's legacy calendar)", " ")
        else:
            continue
        if is_old.true_count:
            columns[name], stated[name] = only_where(pc.invert(is_old), values), text
    return replace(chunk, columns=columns, stated=stated)


def _julian_date(days: int) -> str:
    # In years that begin on 1 March, 4801 BC, so that a leap day is the last of its year.
    years, quarter_days = divmod(4 * (days + _JULIAN_DAY_OF_1970 + 32_082) + 3, 1461)
    months, fifth_days = divmod(5 * (quarter_days // 4) + 2, 153)
    year, month = years - 4800 + months // 10, (months + 2) % 12 + 1
    # As in Spark, a 29 February that only the Julian calendar has is 1 March.
    return str(date(year, month, 1) + timedelta(fifth_days // 5)) if year > 0 else f"day {days} of 1970"
