"""Turning the engine's scratch files into the files of a gold table, one partition each."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sluice.lakehouse.engines.base import in_threads
from sluice.lakehouse.tables.arrays import flat
from sluice.lakehouse.tables.data_files import DataFile, Layout, batches, gathered, open_parquet, write_files
from sluice.lakehouse.tables.table import partition_text

MAX_PARTITIONS = 50_000
_IN_MEMORY_BYTES = 256 * 2**20


@dataclass(frozen=True)
class PartitionWrite:
    staged: Sequence[str]
    layout: Layout
    share: int


def write_partitions(task: PartitionWrite) -> list[DataFile]:
    files: list[DataFile] = []
    staged = (rows for uri in task.staged for rows in batches(open_parquet(uri)))
    for number, rows in enumerate(gathered(staged, _IN_MEMORY_BYTES)):
        rows = rows.rename_columns(task.layout.schema.names).cast(task.layout.schema)
        write = functools.partial(_write, task.layout, f"{task.share}.{number}")
        files += (file for written in in_threads(write, list(_partitions(rows, task.layout))) for file in written)
    return files


def _write(layout: Layout, share: str, partition: tuple[str | None, pa.Table]) -> list[DataFile]:
    value, rows = partition
    return write_files(layout, value, [rows], share)


def _partitions(rows: pa.Table, layout: Layout) -> Iterator[tuple[str | None, pa.Table]]:
    if layout.partition_column is None:
        yield None, rows
        return
    encoded = flat(rows[layout.partition_column]).dictionary_encode(null_encoding="encode")
    values = [partition_text(value) for value in encoded.dictionary.to_pylist()]
    codes = encoded.indices.to_numpy()
    rows, start = rows.take(np.argsort(codes, kind="stable")), 0
    for value, count in zip(values, np.bincount(codes).tolist(), strict=True):
        yield value, rows.slice(start, count)
        start += count
