"""A Spark, pandas, Polars or Arrow frame as a source of one delivery. Its batch id is its name."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sluice.bronze.sources.base import Offer, Source
from sluice.bronze.sources.staged import staged
from sluice.lakehouse import storage
from sluice.lakehouse.engines.spark import hadoop_address
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import batches, open_parquet


def is_a_frame(given: object) -> bool:
    return hasattr(given, "__arrow_c_stream__") or type(given).__module__.startswith(("pyspark.", "polars."))


@dataclass(frozen=True)
class Frame(Source):
    rows: Any
    batch_id: str

    def offers(self, run: Run) -> list[Offer]:
        run.engine.warm()
        try:
            schema, tables = self._tables(run)
            for field in filter(_is_stored_as_a_bare_number, schema):
                raise self._unusual(field.name)
            offer, count = staged(f"frame:{self.batch_id}", schema, tables, f"{run.scratch()}/rows.parquet")
        except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
            column = str(error).partition("failed for column ")[2].partition(" with type")[0]
            raise self._unusual(column) from None
        # A stream gives empty batches between its others.
        return [offer] if count or run.period else []

    def _unusual(self, column: str) -> SluiceError:
        return SluiceError(
            f"The frame of batch {self.batch_id} has a column {column} of mixed or unusual types. Cast it to text."
        )

    def _tables(self, run: Run) -> tuple[pa.Schema, Iterator[pa.Table]]:
        rows, module = self.rows, type(self.rows).__module__
        if module.startswith("pyspark.sql.classic"):
            return _from_spark(rows, run.scratch())
        if module.startswith("pandas."):
            for name in rows.columns[rows.columns.duplicated()]:
                raise SluiceError(f"The frame of batch {self.batch_id} has two columns {name}. Rename or drop one.")
            rows = pa.Table.from_pandas(rows, preserve_index=any(rows.index.names))
        elif not hasattr(rows, "__arrow_c_stream__") or module.startswith("pyspark."):
            rows = rows.toArrow() if module.startswith("pyspark.") else rows.collect()
        reader = pa.RecordBatchReader.from_stream(rows)
        return reader.schema.remove_metadata(), (pa.Table.from_batches([each]) for each in reader)


def _is_stored_as_a_bare_number(field: pa.Field) -> bool:
    return bool(pa.types.is_duration(field.type) or getattr(field.type, "extension_name", "") == "pandas.period")


def _from_spark(rows: Any, scratch: str) -> tuple[pa.Schema, Iterator[pa.Table]]:
    """Its executors write it, and the driver holds one batch of it at a time."""
    from pyspark.sql.pandas.types import to_arrow_schema

    if rows.isStreaming:
        raise SluiceError("This frame is a stream. Call sluice.run for each of its batches, in foreachBatch.")
    names = [f"c{at}" for at in range(len(rows.columns))]
    rows.toDF(*names).write.parquet(hadoop_address(scratch))
    schema = pa.schema(field.with_nullable(True) for field in to_arrow_schema(rows.schema, timezone="UTC"))
    files = (f"{scratch}/{path}" for path in storage.list_files(scratch) if path[0] not in "_.")
    return schema, (
        each.rename_columns(schema.names).cast(schema) for uri in files for each in batches(open_parquet(uri))
    )
