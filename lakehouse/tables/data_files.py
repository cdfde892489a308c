"""The Parquet files of a Delta table. Each is named after its digest, so a rewrite is harmless and a change shows."""

import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sluice.lakehouse import storage
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.tables.arrays import without_views

FILE_BYTES = 128 * 2**20
_BATCH_BYTES = 32 * 2**20
_BATCH_ROWS = 131_072
_COPY_BYTES = 4 * 2**20
_NAME = re.compile(r"part-([0-9a-f]{32})\.parquet$")


@dataclass(frozen=True)
class DataFile:
    path: str  # from the table's folder
    size: int
    rows: int
    partition: str | None = None
    stats: dict[str, dict[str, Any]] = field(default_factory=dict, compare=False)

    @property
    def is_foreign(self) -> bool:
        """Whether another tool wrote it, as OPTIMIZE does."""
        return digest_in_name(self.path) is None

    @property
    def stats_json(self) -> str:
        return json.dumps({"numRecords": self.rows, **self.stats})


@dataclass(frozen=True)
class Layout:
    """Where a table's files go, and what the log may say of them."""

    uri: str
    schema: pa.Schema
    partition_column: str | None = None
    stats_columns: tuple[str, ...] = ()
    is_searched: bool = True  # The bounds of each row group take a tenth of the time to write.

    @property
    def file_schema(self) -> pa.Schema:
        # With the table's shape inside, a file of one shape never has the name of a file of another.
        shape = [f"{column.name} {column.type}" for column in self.schema] + [str(self.partition_column)]
        columns = [column for column in self.schema if column.name != self.partition_column]
        return pa.schema(columns, {"sluice.shape": hashlib.sha256(",".join(shape).encode()).hexdigest()[:16]})

    def path(self, partition: str | None, digest: str) -> str:
        name = f"part-{digest[:32]}.parquet"
        if self.partition_column is None:
            return name
        return f"{_path_safe(self.partition_column)}={_path_safe(partition or '__HIVE_DEFAULT_PARTITION__')}/{name}"


def _path_safe(text: str) -> str:
    """Readers take partition values from the log, so a folder's name need only be harmless and distinct."""
    safe = re.sub(r"[^A-Za-z0-9_.-]", "-", text)[:64]
    return safe if safe == text else f"{safe}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"


class FileWriter:
    """Writes the rows of one partition, starting a new file whenever one is full.

    `share` tells apart the writers of one partition: their files must differ even if their rows do not.
    """

    def __init__(self, layout: Layout, partition: str | None = None, share: str = "") -> None:
        self._share = share
        self._layout, self._partition, self._schema = layout, partition, layout.file_schema
        self._files: list[DataFile] = []
        self._open: tuple[pa.BufferOutputStream, pq.ParquetWriter] | None = None

    def write(self, rows: pa.Table) -> None:
        if not rows.num_rows:
            return
        if self._open is None:
            sink = pa.BufferOutputStream()
            writer = pq.ParquetWriter(
                sink,
                self._schema,
                **_encodings(self._schema),
                dictionary_pagesize_limit=65_536,  # Columns of many distinct values give up their dictionary early.
                write_statistics=self._layout.is_searched and (list(self._layout.stats_columns) or True),
                write_batch_size=4096,
                store_schema=False,
            )
            writer.add_key_value_metadata(
                {**self._schema.metadata, "sluice.share": f"{self._share}.{len(self._files)}"}
            )
            self._open = sink, writer
        self._open[1].write_table(rows.select(self._schema.names).cast(self._schema))
        if self._open[0].tell() >= FILE_BYTES:
            self.close()

    def close(self) -> list[DataFile]:
        if self._open:
            (sink, writer), self._open = self._open, None
            writer.close()
            content = sink.getvalue()
            path = self._layout.path(self._partition, hashlib.sha256(content).hexdigest())
            with storage.create(f"{self._layout.uri}/{path}") as stream:
                stream.write(content)
            self._files.append(_describe(self._layout, path, self._partition))
        return self._files


def _encodings(schema: pa.Schema) -> dict[str, Any]:
    """Times and lines are far cheaper to write as differences, and zstd gains little on any column but text."""
    if any(map(pa.types.is_nested, schema.types)):
        return {"compression": "zstd"}  # Options by column would have to name each of their fields.
    as_differences = [each.name for each in schema if pa.types.is_timestamp(each.type) or each.name == "_line"]
    return {
        "compression": {each.name: "zstd" if each.type == pa.string() else "snappy" for each in schema},
        "use_dictionary": [name for name in schema.names if name not in as_differences],
        "column_encoding": dict.fromkeys(as_differences, "DELTA_BINARY_PACKED"),
    }


def write_files(layout: Layout, partition: str | None, tables: Iterable[pa.Table], share: str = "") -> list[DataFile]:
    writer = FileWriter(layout, partition, share)
    for table in tables:
        writer.write(table)
    return writer.close()


def copy_file(source: str, digest: str, layout: Layout, partition: str | None) -> DataFile:
    """Enter a Parquet file into a table byte for byte."""
    path = layout.path(partition, digest)
    seen = hashlib.sha256()
    with storage.open_file(source) as reader, storage.create(f"{layout.uri}/{path}") as writer:
        for block in blocks(reader):
            seen.update(block)
            writer.write(block)
        if not seen.hexdigest().startswith(digest):
            raise SluiceError(f"{source} changed while Sluice was reading it. Run again when it is complete.")
    return _describe(layout, path, partition)


def enter_file(scratch: str, layout: Layout, file: DataFile) -> DataFile:
    """Enter a file that was written for a table, but in a scratch folder."""
    digest = digest_in_name(file.path)
    assert digest
    return copy_file(f"{scratch}/{file.path}", digest, layout, file.partition)


def blocks(stream: pa.NativeFile) -> Iterator[pa.Buffer]:
    while (block := stream.read_buffer(_COPY_BYTES)).size:
        yield block


def file_digest(source: str | pa.NativeFile) -> str:
    digest = hashlib.sha256()
    for block in blocks(storage.open_file(source) if isinstance(source, str) else source):
        digest.update(block)
    return digest.hexdigest()


def digest_in_name(path: str) -> str | None:
    match = _NAME.search(path)
    return match[1] if match else None


class _WithoutViews(pq.ParquetFile):  # type: ignore[misc]
    """delta-rs marks the text of the files that it compacts as views, for which Arrow lacks most functions."""

    def read(self, *arguments: Any, **options: Any) -> pa.Table:
        return without_views(super().read(*arguments, **options))

    def read_row_group(self, *arguments: Any, **options: Any) -> pa.Table:
        return without_views(super().read_row_group(*arguments, **options))

    def read_row_groups(self, *arguments: Any, **options: Any) -> pa.Table:
        return without_views(super().read_row_groups(*arguments, **options))

    def iter_batches(self, *arguments: Any, **options: Any) -> Iterator[pa.RecordBatch]:
        return map(without_views, super().iter_batches(*arguments, **options))


def open_parquet(source: str | pa.NativeFile) -> pq.ParquetFile:
    # INT96 in nanoseconds would wrap round outside the years 1677 to 2262.
    return _WithoutViews(
        storage.open_file(source) if isinstance(source, str) else source,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
        pre_buffer=False,
    )


def read_parquet(uri: str, columns: Sequence[str] | None = None) -> pa.Table:
    return open_parquet(uri).read(columns, use_threads=False)


def python_values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    if pa.types.is_timestamp(column.type) and column.type.tz:
        # Arrow is slow to attach a zone, and loads pandas to do it.
        return [value and value.replace(tzinfo=UTC) for value in column.cast(pa.timestamp("us")).to_pylist()]
    return list(column.to_pylist())


def batches(
    file: pq.ParquetFile, columns: Collection[str] | None = None, groups: Sequence[int] | None = None
) -> Iterator[pa.Table]:
    """A file's rows in order, in batches of bounded size however wide they are."""
    for group in range(file.num_row_groups) if groups is None else groups:
        about = file.metadata.row_group(group)
        row_bytes = max(about.total_byte_size // max(about.num_rows, 1), 8 * about.num_columns, 1)
        size = max(min(_BATCH_BYTES // row_bytes, _BATCH_ROWS), 16)
        for batch in file.iter_batches(size, [group], None if columns is None else list(columns), use_threads=False):
            yield pa.Table.from_batches([batch])


def groups_within(file: pq.ParquetFile, column: str, may_hold: Callable[[Any, Any], bool]) -> list[int]:
    """The row groups that have no bounds for a column, or whose least and greatest values `may_hold` what is sought."""
    footer = file.metadata
    at = next(at for at in range(footer.num_columns) if footer.schema.column(at).path == column)
    bounds = (footer.row_group(group).column(at).statistics for group in range(footer.num_row_groups))
    return [
        group for group, each in enumerate(bounds) if not (each and each.has_min_max) or may_hold(each.min, each.max)
    ]


def partition_value(text: str | None, kind: pa.DataType) -> pa.Scalar:
    return pa.scalar(text, pa.string()).cast(kind)


def with_their_partitions(layout: Layout, files: Iterable[DataFile]) -> Iterator[pa.Table]:
    column = layout.schema.field(layout.partition_column)
    for file in files:
        value = partition_value(file.partition, column.type)
        for rows in batches(open_parquet(f"{layout.uri}/{file.path}"), layout.file_schema.names):
            yield rows.append_column(column, pa.repeat(value, rows.num_rows))


def gathered(tables: Iterable[pa.Table], least_bytes: int) -> Iterator[pa.Table]:
    """The same rows, in tables of at least that size but for the last."""
    held, size = [], 0
    for rows in tables:
        held.append(rows)
        size += rows.get_total_buffer_size()
        if size >= least_bytes:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)


def _describe(layout: Layout, path: str, partition: str | None) -> DataFile:
    """What the footer of the stored file says: the counts that gates rely on are not the writer's own."""
    with storage.open_file(f"{layout.uri}/{path}") as stream:
        footer, size = pq.read_metadata(stream), stream.size()
    stats: dict[str, dict[str, Any]] = {}
    for index in range(footer.num_columns if layout.stats_columns else 0):
        name = footer.schema.column(index).path
        if name not in layout.stats_columns:
            continue
        parts = [footer.row_group(group).column(index).statistics for group in range(footer.num_row_groups)]
        if not parts or not all(part and part.has_min_max and part.has_null_count for part in parts):
            continue
        low, high = min(part.min for part in parts), max(part.max for part in parts)
        if isinstance(low, str) and max(len(low), len(high)) > 64:
            continue
        stats.setdefault("minValues", {})[name] = _as_stat(low, 0)
        stats.setdefault("maxValues", {})[name] = _as_stat(high, 999)
        stats.setdefault("nullCount", {})[name] = sum(part.null_count for part in parts)
    return DataFile(path, size, footer.num_rows, partition, stats)


def _as_stat(value: Any, round_up_micros: int) -> Any:
    if isinstance(value, datetime):
        # Delta keeps milliseconds, so a bound is rounded outwards.
        clock = min(value.replace(tzinfo=None), datetime.max - timedelta(milliseconds=1))
        clock += timedelta(microseconds=round_up_micros)
        return clock.isoformat(timespec="milliseconds") + ("Z" if value.tzinfo else "")
    return value if isinstance(value, int | str) else value.isoformat()
