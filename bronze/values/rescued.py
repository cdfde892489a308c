"""`_rescued`: a JSON object of the values that have no typed place in their row."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from sluice.lakehouse.tables.arrays import map_distinct, only_where, text_bytes

_NEEDS_NO_ESCAPE = bytes(byte for byte in range(0x20, 0x100) if byte not in b'"\\')


def as_json(value: object) -> str:
    # Tagging looks for `{"name":` and `,"name":`, so there is no space and no needless escape.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def rescued_column(texts: dict[str, pa.Array], rows: int) -> pa.Array:
    """Null for a row with nothing to keep."""
    members = [
        pc.binary_join_element_wise(f',{as_json(name)}:"', _escaped(text), '"', "")
        for name, text in sorted(texts.items())
        if text.null_count < rows
    ]
    if not members:
        return pa.nulls(rows, pa.string())
    joined = pc.binary_join_element_wise(*members, "", null_handling="replace")
    joined = only_where(pc.greater(pc.binary_length(joined), 0), joined)
    return pc.binary_join_element_wise(pc.binary_replace_slice(joined, 0, 1, "{"), "}", "")


def _escaped(text: pa.Array) -> pa.Array:
    if not text_bytes(text).translate(None, _NEEDS_NO_ESCAPE):
        return text
    special = only_where(pc.match_substring_regex(text, r'["\\\x00-\x1f]'), text)
    return pc.coalesce(map_distinct(special, lambda value: as_json(value)[1:-1], pa.string()), text)


def rescued_values(column: pa.Array) -> dict[str, pa.Array]:
    """The reverse of `rescued_column`."""
    if column.null_count == len(column):
        return {}
    encoded = column.dictionary_encode()
    objects = [json.loads(text) for text in encoded.dictionary.to_pylist()]
    names = dict.fromkeys(name for members in objects for name in members)
    return {name: pa.array([each.get(name) for each in objects], pa.string()).take(encoded.indices) for name in names}
