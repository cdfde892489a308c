"""Parquet files."""

import contextlib
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa

from sluice.bronze.formats.messages import MARK, read_messages
from sluice.bronze.formats.old_calendar import has_old_calendar, rebased
from sluice.bronze.formats.records import MAX_NESTING, Chunk, Expected, Source, Unreadable, distinct_names
from sluice.lakehouse import storage
from sluice.lakehouse.contract.types import is_text
from sluice.lakehouse.tables.arrays import flat
from sluice.lakehouse.tables.data_files import batches, open_parquet

# Both engines and delta-rs read these alike.
_PORTABLE_CODECS = {"UNCOMPRESSED", "SNAPPY", "GZIP", "ZSTD"}
_PORTABLE_ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE", "RLE_DICTIONARY", "BIT_PACKED"}


def read_parquet_source(stream: pa.NativeFile, expected: Expected) -> Source:
    if stream.size() < 12 or stream.read_at(4, stream.size() - 4) != b"PAR1":
        raise Unreadable("It is a Parquet file that is cut short: its footer is missing. Fetch the file again.")
    with _decoding():
        file = open_parquet(stream)
        schema = file.schema_arrow
    if MARK in (file.metadata.metadata or ()):
        return read_messages(file, expected)
    if any(_depth(field.type) > MAX_NESTING for field in schema):
        raise Unreadable(f"A column is nested over the limit of {MAX_NESTING} levels. Flatten it.")
    names = distinct_names(schema.names)

    def chunks(wanted: Collection[str] | None) -> Iterator[Chunk]:
        # pyarrow takes a dot in a name for a path, and cannot pick one of two equal names.
        can_pick = wanted is not None and names == schema.names and not any("." in name for name in wanted)
        before = 0
        with _decoding():
            for rows in batches(file, wanted if can_pick else None):
                columns = dict(zip(rows.column_names if can_pick else names, map(flat, rows.columns), strict=True))
                for column in columns.values():
                    if is_text(column.type):
                        column.validate(full=True)
                chunk = Chunk(columns, pa.array(np.arange(before + 1, before + rows.num_rows + 1)))
                yield rebased(chunk) if has_old_calendar(file) else chunk
                before += rows.num_rows
        if before != file.metadata.num_rows:
            raise Unreadable("Its Parquet footer counts other rows than it holds. Fetch the file again.")

    kinds = [field.type.value_type if pa.types.is_dictionary(field.type) else field.type for field in schema]
    text = [name for name, kind in zip(names, kinds, strict=True) if is_text(kind) or pa.types.is_binary(kind)]
    return Source(names, chunks, text)


def fits_as_it_is(uri: str, schema: pa.Schema) -> bool:
    """Whether a file has just this schema, stored in a way that every Delta reader takes."""
    with storage.open_file(uri) as stream:
        # Writers lay out lists and maps in several ways, which not all readers take.
        if stream.read_at(4, 0) != b"PAR1" or any(pa.types.is_nested(field.type) for field in schema):
            return False
        file = open_parquet(stream)
    # The types that Parquet itself states: other readers ignore pyarrow's hints.
    stated = file.schema.to_arrow_schema()
    types = {field.name: pa.string() if is_text(field.type) else field.type for field in stated}
    if has_old_calendar(file) or len(stated) != len(schema) or types != {field.name: field.type for field in schema}:
        return False
    footer = file.metadata
    parts = [footer.row_group(g).column(c) for g in range(footer.num_row_groups) for c in range(footer.num_columns)]
    return bool(footer.num_rows) and all(
        part.physical_type != "INT96"
        and part.compression in _PORTABLE_CODECS
        and set(part.encodings) <= _PORTABLE_ENCODINGS
        for part in parts
    )


@contextlib.contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) or "AWS" in str(error):
            raise
        raise Unreadable("It is a damaged Parquet file: its data cannot be decoded. Fetch the file again.") from None


def _depth(kind: pa.DataType) -> int:
    return 1 + max((_depth(kind.field(index).type) for index in range(kind.num_fields)), default=-1)
