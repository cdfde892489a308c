"""JSON records as columns of text."""

import itertools
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sluice.bronze.formats.flat_json import written_alike
from sluice.bronze.formats.json_text import Number, Object, as_cell, written
from sluice.bronze.formats.records import (
    Chunk,
)
from sluice.lakehouse.contract.model import name_key
from sluice.lakehouse.contract.references import MAX_COLUMNS
from sluice.lakehouse.tables.lake import MALFORMED

_CHUNK_RECORDS = 50_000
_CHUNK_CELLS = 2_000_000
_LONE_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_FLAT = frozenset((str, Number, type(None)))

Row = tuple[tuple[str, ...], Sequence[str | None]]  # names and cells
Record = tuple[int, str, Any]  # its line, its text, and its value or None


def chunks_of(texts: pa.Array, lines: np.ndarray, parsed: Callable[[np.ndarray], Iterable[Record]]) -> Iterator[Chunk]:
    """`parsed` gives the records of the texts at some places, and is asked only for those that need a parser."""
    spellings: dict[str, str] = {}
    for start in range(0, len(texts), _CHUNK_RECORDS):
        lot, cut = texts.slice(start, _CHUNK_RECORDS), list[Chunk]()
        is_left = np.ones(len(lot), bool)
        for alike in written_alike(lot):
            if names := _column_names(alike.keys, spellings):
                cut.append(Chunk(dict(zip(names, alike.cells, strict=True)), pa.array(lines[start + alike.places])))
                is_left[alike.places] = False
        others = list(chunks_of_parsed(parsed(start + np.flatnonzero(is_left)), spellings))
        every = sorted({name for chunk in (*cut, *others) for name in chunk.columns})
        if not cut:
            yield from others
        elif len(every) * len(lot) <= _CHUNK_CELLS + 2 * sum(len(each.columns) * len(each.lines) for each in cut):
            yield _merged([*cut, *others], every)
        else:  # Most of its cells would be empty.
            yield from chunks_of_parsed(parsed(start + np.arange(len(lot))), spellings)


def _merged(chunks: list[Chunk], names: list[str]) -> Chunk:
    lines = pa.concat_arrays([chunk.lines for chunk in chunks])
    order = np.argsort(lines.to_numpy(), kind="stable")

    def column(parts: Iterable[pa.Array | None]) -> pa.Array:
        own = [
            pa.nulls(len(e.lines), pa.string()) if part is None else part for part, e in zip(parts, chunks, strict=True)
        ]
        return own[0] if len(own) == 1 else pa.concat_arrays(own).take(order)

    columns = {name: column(chunk.columns.get(name) for chunk in chunks) for name in names}
    return Chunk(columns, lines.take(order), column(chunk.malformed for chunk in chunks))


def chunks_of_parsed(records: Iterable[Record], spellings: dict[str, str]) -> Iterator[Chunk]:
    shapes: dict[tuple[str, ...], tuple[str, ...] | None] = {}
    rows: list[Row] = []
    lines: list[int] = []
    names: set[str] = set()
    for line, text, value in records:
        try:
            if type(value) is not Object or ("\\u" in text and _LONE_SURROGATE.search(text) and not _encodes(value)):
                raise ValueError
            keys, cells = zip(*value, strict=True) if value else ((), ())
            if keys not in shapes:
                shapes[keys] = _column_names(keys, spellings)
                names.update(shapes[keys] or ())
            if (columns := shapes[keys]) is None:
                raise ValueError
            is_flat = _FLAT.issuperset(map(type, cells))
            rows.append((columns, cells if is_flat else [c if isinstance(c, str) else as_cell(c) for c in cells]))
        except (ValueError, RecursionError):
            rows.append(((MALFORMED,), (text,)))
        lines.append(line)
        if len(rows) >= _CHUNK_RECORDS or len(rows) * len(names) > _CHUNK_CELLS or len(names) > MAX_COLUMNS:
            yield _chunk(rows, lines, names)
            rows, lines, names, shapes = [], [], set(), {}
    if rows:
        yield _chunk(rows, lines, names)


def _column_names(keys: tuple[str, ...], spellings: dict[str, str]) -> tuple[str, ...] | None:
    """A field has one name throughout a file, however records spell it. None if a record gives one twice."""
    if len(keys) > MAX_COLUMNS:
        return None
    names = tuple(spellings.setdefault(name_key(key), f"{key}#" if key == MALFORMED else key) for key in keys)
    return names if len(set(names)) == len(names) else None


def _chunk(rows: list[Row], lines: list[int], names: set[str]) -> Chunk:
    columns: dict[str, list[str | None]] = {name: [None] * len(rows) for name in (*names, MALFORMED)}
    start = 0
    for shape, alike in itertools.groupby(rows, operator.itemgetter(0)):
        records = [cells for _, cells in alike]
        for name, cells in zip(shape, zip(*records, strict=True), strict=True):
            columns[name][start : start + len(records)] = cells
        start += len(records)

    def column(name: str) -> pa.Array:
        return pa.array(columns[name], pa.string())

    return Chunk({name: column(name) for name in sorted(names)}, pa.array(lines, pa.int64()), column(MALFORMED))


def _encodes(value: Any) -> bool:
    try:
        written(value, 0).encode()
    except UnicodeEncodeError:
        return False
    return True
