"""Converting to arrays, structs and maps. Each part converts as a column of its type would, or the whole fails."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.formats.json_text import Object, as_cell, decoded
from sluice.bronze.values.conversion import Spelling, as_text, convert, present
from sluice.lakehouse.contract.model import Column, name_key
from sluice.lakehouse.contract.types import sql_type
from sluice.lakehouse.tables.arrays import only_where


@dataclass(frozen=True)
class Nested:
    values: pa.Array
    faults: pa.Array  # for each value that failed, the path of the first part that did
    has_more: np.ndarray  # it has fields that its type lacks, or may have


def is_a_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def list_parts(values: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Of lists or maps: all elements, and how many each value has."""
    if pa.types.is_map(values.type):
        values = values.cast(pa.list_(values.type.field(0).type))
    return values.flatten(), pc.list_value_length(values).fill_null(0).to_numpy().astype(np.int64)


def text_inside(values: pa.Array) -> list[pa.Array]:
    if pa.types.is_struct(values.type):
        return [each for field in values.flatten() for each in text_inside(field)]
    if pa.types.is_nested(values.type):
        return text_inside(list_parts(values)[0])
    return [as_text(values)] if values.type == pa.string() or pa.types.is_integer(values.type) else []


def convert_nested(values: pa.Array, column: Column, name: str) -> Nested:
    def leaves(cells: pa.Array, kind: pa.DataType) -> tuple[pa.Array, pa.Array]:
        own = column.model_copy(update={"type": sql_type(kind)})
        given = present(cells, own, [])
        return given, convert(given, own, Spelling(date_format=column.format))

    found = _converted(values, column.arrow, name, leaves)
    is_whole = found.faults.is_null()
    values = found.values.take(only_where(is_whole, pa.array(np.arange(len(values)))))
    return Nested(values, found.faults, found.has_more)


Leaves = Callable[[pa.Array, pa.DataType], tuple[pa.Array, pa.Array]]


def _converted(values: pa.Array, kind: pa.DataType, path: str, leaves: Leaves) -> Nested:
    nothing = np.zeros(len(values), bool)
    if not pa.types.is_nested(kind):
        given, typed = leaves(values, kind)
        return Nested(typed, _path_where(pc.and_(given.is_valid(), typed.is_null()), path), nothing)
    is_typed = is_a_list(values.type) if is_a_list(kind) else values.type.id == kind.id
    outer = Nested(values, pa.nulls(len(values), pa.string()), nothing) if is_typed else _from_json(values, kind, path)
    inner = (_struct if pa.types.is_struct(kind) else _elements)(outer.values, kind, path, leaves)
    return Nested(inner.values, pc.coalesce(outer.faults, inner.faults), outer.has_more | inner.has_more)


def _struct(values: pa.Array, kind: pa.DataType, path: str, leaves: Leaves) -> Nested:
    given, more = dict[str, pa.Array](), np.zeros(len(values), bool)
    declared = {name_key(field.name) for field in kind}
    for field, cells in zip(values.type, values.flatten(), strict=True):
        if name_key(field.name) in declared - given.keys():
            given[name_key(field.name)] = cells
        else:
            more |= np.array(cells.is_valid())
    absent = pa.nulls(len(values), pa.string())
    parts = [_converted(given.get(name_key(f.name), absent), f.type, f"{path}.{f.name}", leaves) for f in kind]
    built = pa.StructArray.from_arrays([each.values for each in parts], fields=list(kind), mask=values.is_null())
    faults = pc.coalesce(*(each.faults for each in parts))
    return Nested(built, faults, np.logical_or.reduce([more, *(each.has_more for each in parts)]))


def _elements(values: pa.Array, kind: pa.DataType, path: str, leaves: Leaves) -> Nested:
    (elements, lengths), is_a_map = list_parts(values), pa.types.is_map(kind)
    offsets = pa.array(np.append(0, np.cumsum(lengths)), pa.int32())
    rows = np.repeat(np.arange(len(values)), lengths)
    if is_a_map:
        keys, inner = as_text(elements.field(0)), _converted(elements.field(1), kind.item_type, path, leaves)
        built = pa.MapArray.from_arrays(offsets, keys, inner.values, kind, mask=values.is_null())
    else:
        inner = _converted(elements, kind.value_type, path, leaves)
        built = pa.ListArray.from_arrays(offsets, inner.values, kind, mask=values.is_null())
    failing = np.flatnonzero(np.array(inner.faults.is_valid()))[::-1]
    first, more = np.full(len(values), -1), np.zeros(len(values), bool)
    first[rows[failing]], more[rows[inner.has_more]] = failing, True
    return Nested(built, inner.faults.take(pa.array(first, mask=first < 0)), more)


def _from_json(values: pa.Array, kind: pa.DataType, path: str) -> Nested:
    """One level of it. What lies deeper stays text."""
    is_a_struct = pa.types.is_struct(kind)
    names = {name_key(field.name): field.name for field in kind} if is_a_struct else {}
    built: list[Any] = []
    failed, more = np.zeros(len(values), bool), np.zeros(len(values), bool)
    for at, text in enumerate(as_text(values).to_pylist()):
        try:
            value = _one_level(decoded(text), kind) if text and text.strip() else None
        except ValueError:
            value, failed[at], more[at] = None, True, "{" in text
        if is_a_struct and value is not None:
            more[at] = any(key not in names and cell is not None for key, cell in value.items())
            value = {name: value.get(key) for key, name in names.items()}
        built.append(value)
    text = pa.string()
    shape = pa.struct((name, text) for name in names.values()) if is_a_struct else pa.list_(text)
    built_as = pa.map_(text, text) if pa.types.is_map(kind) else shape
    return Nested(pa.array(built, built_as), _path_where(pa.array(failed), path), more)


def _one_level(value: Any, kind: pa.DataType) -> Any:
    if value is None:
        return None
    if is_a_list(kind) and isinstance(value, list):
        return list(map(as_cell, value))
    # A map that was stored as one is written as a list of pairs.
    is_in_pairs = isinstance(value, list) and all(isinstance(each, list) and len(each) == 2 for each in value)
    if not is_a_list(kind) and (type(value) is Object or (is_in_pairs and (value or pa.types.is_map(kind)))):
        fields = {
            (name_key if pa.types.is_struct(kind) else str)(as_cell(key) or ""): as_cell(item) for key, item in value
        }
        if len(fields) == len(value):
            return fields
    raise ValueError


def _path_where(rows: pa.Array, path: str) -> pa.Array:
    return only_where(rows, pa.repeat(pa.scalar(path, pa.string()), len(rows)))
