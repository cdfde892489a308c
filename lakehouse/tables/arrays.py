"""Steps over Arrow arrays that pyarrow does not have in one call."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_PRINTING_ASCII = bytes(range(0x21, 0x7F))


def flat(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def only_where(keep: pa.Array, values: pa.Array) -> pa.Array:
    """Null where `keep` is false or null."""
    return values if keep.true_count == len(keep) else pc.if_else(keep, values, pa.scalar(None, values.type))


def are_equal(one: pa.Array, other: pa.Array) -> np.ndarray:
    """Null equals null, and NaN equals NaN."""
    if pa.types.is_nested(one.type):
        return np.array([own.equals(their) for own, their in zip(one, other, strict=True)], bool)
    both_empty = pc.and_(one.is_null(), other.is_null())
    if pa.types.is_floating(one.type):
        both_empty = pc.or_(both_empty, pc.and_(pc.is_nan(one), pc.is_nan(other)).fill_null(False))
    return np.array(pc.or_(pc.equal(one, other).fill_null(False), both_empty))


def map_distinct(values: pa.Array, convert: Callable[[Any], Any], kind: pa.DataType) -> pa.Array:
    """Apply a Python function once per distinct value. Nulls stay null."""
    if values.null_count == len(values):
        return pa.nulls(len(values), kind)
    encoded = values.dictionary_encode()
    return pa.array([convert(value) for value in encoded.dictionary.to_pylist()], kind).take(encoded.indices)


def text_bytes(text: pa.Array) -> bytes:
    """The bytes of all values of a string array, end to end."""
    _, offsets, data = text.buffers()
    if data is None or not len(text):
        return b""
    bounds = memoryview(offsets).cast("B").cast("q" if text.type == pa.large_string() else "i")
    return bytes(memoryview(data)[bounds[text.offset] : bounds[text.offset + len(text)]])


def trimmed(text: pa.Array) -> pa.Array:
    """Without the spaces around each value, and null where nothing is left."""
    # Checking the bytes first is far cheaper than trimming values that have no spaces.
    if text_bytes(text).translate(None, _PRINTING_ASCII):
        text = pc.utf8_trim_whitespace(text)
    lengths = pc.binary_length(text)
    return text if pc.min(lengths).as_py() != 0 else only_where(pc.greater(lengths, 0), text)


def without_views(rows: pa.Table | pa.RecordBatch) -> pa.Table | pa.RecordBatch:
    plain = pa.schema((field.with_type(_plain(field.type)) for field in rows.schema), rows.schema.metadata)
    return rows if plain.equals(rows.schema) else rows.cast(plain)


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(_plain(field.type)) for field in kind)
    if pa.types.is_map(kind):
        return pa.map_(*(field.with_type(_plain(field.type)) for field in (kind.key_field, kind.item_field)))
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(_plain(kind.value_type)))
    return pa.string() if pa.types.is_string_view(kind) else pa.binary() if pa.types.is_binary_view(kind) else kind
