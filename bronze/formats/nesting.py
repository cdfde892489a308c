"""`from` and `read.explode`: the fields of nested values become cells, and the elements of an array become rows.

A nested value is an Arrow struct, map or list, or JSON text in any cell. A field's cell is named by its path.
"""

import contextlib
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.formats.json_text import Number, Object, as_cell, decoded
from sluice.bronze.formats.records import MAX_TEXT_BYTES, Chunk, Source, Unreadable, refuse_too_many_columns
from sluice.bronze.values.conversion import as_text
from sluice.bronze.values.nested import is_a_list, list_parts
from sluice.lakehouse.contract.matching import Matcher
from sluice.lakehouse.contract.model import Column, Reading, name_key
from sluice.lakehouse.contract.types import is_text
from sluice.lakehouse.tables.arrays import only_where

_OTHER = "#file"  # ends the name of a cell that is called like a column which takes its values from elsewhere


def parents_of(columns: Mapping[str, Column], reading: Reading) -> set[str]:
    """The name keys of the paths that lead to a column, or to the array."""
    paths = [each.split(".") for each in (*(column.origin for column in columns.values()), reading.explode) if each]
    return {name_key(".".join(path[:depth])) for path in paths for depth in range(1, len(path))}


def shaped(source: Source, columns: Mapping[str, Column], reading: Reading) -> Source:
    if not (reading.explode or any(column.origin for column in columns.values())):
        return source
    # The cells that an erasure left are rows already.
    shaper = _Shaper(columns, reading, None if "explode" in source.reading else reading.explode)
    given = source.chunks(None)
    kept = list(shaper.all_of(given)) if isinstance(given, list) else None

    def chunks(_: Collection[str] | None) -> Iterable[Chunk]:
        return shaper.all_of(source.chunks(None)) if kept is None else kept

    kinds: dict[str, pa.DataType] = {}
    for chunk in chunks(None):
        kinds |= {name: cells.type for name, cells in chunk.columns.items()}
        if not shaper.met_text and source.names is not None:
            break  # Typed values have the same fields throughout.
    refuse_too_many_columns(len(kinds))
    names = list(kinds) if kinds else [column.origin or name for name, column in columns.items()]
    text_names = [name for name, kind in kinds.items() if is_text(kind) or name in source.text_names]
    settings = source.reading | ({"explode": reading.explode} if reading.explode else {})
    # As in JSON, a field that no record has is null.
    absent = [c.origin for c in columns.values() if c.origin and shaper.may_lack(c.origin, names)]
    own = None if source.names is None else [*names, *absent]
    return replace(source, names=own, chunks=chunks, text_names=text_names, reading=settings)


class _Shaper:
    def __init__(self, columns: Mapping[str, Column], reading: Reading, array: str | None) -> None:
        self._match, self._parents, self._array = (
            Matcher(columns),
            parents_of(columns, reading),
            array and name_key(array),
        )
        self._taken = {
            name_key(name)
            for name, column in columns.items()
            if column.origin and name_key(name) not in map(name_key, (column.origin, *column.aliases))
        }
        self._spellings: dict[str, str] = {}
        self.met_text: set[str] = set()  # the keys of the paths that held JSON text

    def may_lack(self, path: str, names: Collection[str]) -> bool:
        key = name_key(path)
        return key not in map(name_key, names) and any(key.startswith(f"{each}.") for each in self.met_text)

    def all_of(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Elements that share a line are numbered as if each had its own."""
        extra = 0
        for chunk in chunks:
            chunk = self._opened(self._renamed(chunk), self._parents - {self._array})
            name = next((name for name in chunk.columns if name_key(name) == self._array), None)
            chunk, counts = self._exploded(chunk, name) if name else (chunk, np.ones(len(chunk.lines), np.int64))
            further = np.arange(counts.sum()) - np.repeat(np.arange(len(counts)), counts)
            chunk = replace(chunk, lines=pa.array(chunk.lines.to_numpy() + further + extra))
            extra += int(counts.sum()) - len(counts)
            yield self._opened(chunk, self._parents, is_second=True) if name else chunk

    def _renamed(self, chunk: Chunk) -> Chunk:
        def apart(part: dict[str, pa.Array]) -> dict[str, pa.Array]:
            own = (name_key(name) in self._taken - self._parents - {self._array} for name in part)
            return {name + _OTHER * is_taken: cells for (name, cells), is_taken in zip(part.items(), own, strict=True)}

        return replace(chunk, columns=apart(chunk.columns), stated=apart(chunk.stated))

    def _opened(self, chunk: Chunk, parents: set[str], is_second: bool = False) -> Chunk:
        columns, stated, malformed = dict(chunk.columns), dict(chunk.stated), chunk.malformed
        coming = [name for name in columns if not is_second or name_key(name) == self._array]
        while coming:
            if name_key(name := coming.pop()) not in parents:
                continue
            cells = chunk.cells(name) if name in stated else columns[name]
            fields, numbers, is_no_object = self._fields(name, cells)
            malformed = _with_cause(malformed, is_no_object, f"{name} is no object, or gives a field twice")
            is_declared = self._match(name) and name_key(name) not in self._taken
            if not is_declared:
                del columns[name]
                stated.pop(name, None)
                columns |= {name + _OTHER: only_where(is_no_object, as_text(cells))} if is_no_object.true_count else {}
            for path, values in fields.items():
                if path in columns:
                    is_given = pc.or_(values.is_valid(), numbers.get(path, values).is_valid())
                    is_twice = pc.and_(is_given, columns[path].is_valid())
                    malformed = _with_cause(malformed, is_twice, f"two values for {path}")
                    values = pc.coalesce(as_text(values), as_text(columns[path]))
                if not is_declared or self._match(path) or name_key(path) in (*parents, self._array):
                    columns[path] = values
                    if path in numbers:
                        stated[path] = pc.coalesce(numbers[path], stated[path]) if path in stated else numbers[path]
                    coming.append(path)
        return Chunk(columns, chunk.lines, malformed, stated)

    def _path(self, parent: str, field: str) -> str:
        return self._spellings.setdefault(name_key(f"{parent}.{field}"), f"{parent}.{field}")

    def _fields(self, name: str, cells: pa.Array) -> tuple[dict[str, pa.Array], dict[str, pa.Array], pa.Array]:
        """By path: the cells, and those that are JSON's numbers. And which values have no fields."""
        if pa.types.is_struct(cells.type):
            paths = [self._path(name, field.name) for field in cells.type]
            if len(set(paths)) == len(paths):
                return dict(zip(paths, cells.flatten(), strict=True)), {}, pa.repeat(False, len(cells))
            return {}, {}, cells.is_valid()
        self.met_text.add(name_key(name))
        found: dict[str, list[str | None]] = {}
        is_no_object = np.zeros(len(cells), bool)
        for at, value in enumerate(_values(cells)):
            row: dict[str, str | None] = {}
            with contextlib.suppress(ValueError):
                row = {self._path(name, key): as_cell(item) for key, item in value} if type(value) is Object else {}
            is_no_object[at] = value is not None and not (type(value) is Object and len(row) == len(value))
            for path, text in () if is_no_object[at] else row.items():
                if path not in found:
                    refuse_too_many_columns(len(found) + 1)
                    found[path] = [None] * len(cells)
                found[path][at] = text
        parts = {path: _numbers_apart(texts) for path, texts in found.items()}
        numbers = {path: each for path, (_, each) in parts.items() if each is not None}
        return {path: texts for path, (texts, _) in parts.items()}, numbers, pa.array(is_no_object)

    def _exploded(self, chunk: Chunk, name: str) -> tuple[Chunk, np.ndarray]:
        """With the number of rows that each gave. An empty or absent array gives one, so that no record is lost."""
        cells = chunk.cells(name) if name in chunk.stated else chunk.columns[name]
        numbers = None
        if is_a_list(cells.type):
            (elements, lengths), is_no_array = list_parts(cells), pa.repeat(False, len(cells))
        else:
            self.met_text.add(name_key(name))
            values = list(_values(cells))
            arrays = [each if isinstance(each, list) else () for each in values]
            elements, numbers = _numbers_apart(list(map(as_cell, itertools.chain.from_iterable(arrays))))
            lengths = np.array(list(map(len, arrays)), np.int64)
            is_no_array = pa.array([not (each is None or isinstance(each, list)) for each in values], pa.bool_())
        counts = np.maximum(lengths, 1)
        rows, has_one = np.repeat(np.arange(len(counts)), counts), np.repeat(lengths > 0, counts)
        others = {own: _takeable(each) for own, each in chunk.columns.items() if own != name}
        others |= {name + _OTHER: only_where(is_no_array, as_text(cells))} if is_no_array.true_count else {}
        texts = (pc.binary_length(each).fill_null(0).to_numpy() for each in others.values() if each.type == pa.string())
        if sum(int(sizes @ counts) for sizes in texts) + 8 * len(others) * len(rows) > MAX_TEXT_BYTES // 2:
            raise Unreadable(f"The rows that {name} gives repeat over 1 GiB of their records' other fields. Split it.")
        columns = {own: each.take(rows) for own, each in others.items()}
        places = pa.array(np.cumsum(has_one) - 1, mask=~has_one)
        columns[name] = _takeable(elements).take(places)
        malformed = _with_cause(chunk.malformed, is_no_array, f"{name} is no array")
        stated = {own: each.take(rows) for own, each in chunk.stated.items() if own != name}
        stated |= {} if numbers is None else {name: numbers.take(places)}
        return Chunk(
            columns, chunk.lines.take(rows), malformed if malformed is None else malformed.take(rows), stated
        ), counts


def _values(cells: pa.Array) -> Iterator[Any]:
    values = (decoded(text) if text and text.strip() else None for text in as_text(cells).to_pylist())
    return ((each and Object(map(tuple, each))) or None for each in values) if pa.types.is_map(cells.type) else values


def _numbers_apart(texts: list[str | None]) -> tuple[pa.Array, pa.Array | None]:
    """JSON's numbers have a decimal point, however the file around them spells its own."""
    cells, is_a_number = pa.array(texts, pa.string()), pa.array([type(each) is Number for each in texts], pa.bool_())
    return only_where(pc.invert(is_a_number), cells), only_where(is_a_number, cells) if is_a_number.true_count else None


def _takeable(cells: pa.Array) -> pa.Array:
    return cells.cast(pa.string()) if is_text(cells.type) else cells


def _with_cause(malformed: pa.Array | None, rows: pa.Array, cause: str) -> pa.Array | None:
    if not rows.true_count:
        return malformed
    causes = only_where(rows, pa.repeat(cause, len(rows)))
    return causes if malformed is None else pc.coalesce(malformed, causes)
