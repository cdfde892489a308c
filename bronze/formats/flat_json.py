"""Flat JSON objects that are written alike, cut into cells a column at a time. All others are left to the parser."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.formats.records import MAX_LINE_BYTES
from sluice.lakehouse.tables.arrays import only_where

FEWEST_RECORDS = 100
_MOST_SAMPLES, _MOST_KEYS = 12, 300
_SPACE, _TEXT = r"[ \t\r\n]*", r'"[^"\\\x00-\x1f]*"'
_VALUE = rf"(?:{_TEXT}|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|true|false|null)"
_MEMBER = re.compile(rf"({_SPACE}([{{,]){_SPACE}({_TEXT}){_SPACE}:{_SPACE}){_VALUE}".encode())
_CLOSING = re.compile(rf"{_SPACE}\}}{_SPACE}".encode())


@dataclass(frozen=True)
class Alike:
    places: np.ndarray
    keys: tuple[str, ...]
    cells: list[pa.Array]


@dataclass(frozen=True)
class _Shape:
    keys: list[bytes]
    glue: list[bytes]  # what stands before each value, and after the last

    @property
    def pattern(self) -> str:
        return "^" + _VALUE.join("".join(rf"\x{byte:02x}" for byte in each) for each in self.glue) + "$"


def written_alike(records: pa.Array) -> Iterator[Alike]:
    """`records` is large binary, without nulls."""
    left, tried = np.flatnonzero(pc.binary_length(records).to_numpy() <= MAX_LINE_BYTES), set[str]()
    for _ in range(_MOST_SAMPLES):
        if len(left) < FEWEST_RECORDS:
            return
        if not (shape := _shape_of(records[left[0]].as_py())) or shape.pattern in tried:
            left = left[1:]
            continue
        tried.add(shape.pattern)
        own = records if len(left) == len(records) else records.take(left)
        fits = pc.match_substring_regex(own, shape.pattern).to_numpy(zero_copy_only=False)
        with contextlib.suppress(pa.ArrowInvalid, UnicodeError):  # It is not UTF-8.
            keys = tuple(key.decode() for key in shape.keys)
            yield Alike(left[fits], keys, list(_cells(own, np.flatnonzero(fits), shape)))
        left = left[~fits]


def _shape_of(record: bytes) -> _Shape | None:
    shape, at = _Shape([], []), 0
    while (member := _MEMBER.match(record, at)) and (member[2] == b"{") == (at == 0) and len(shape.keys) < _MOST_KEYS:
        shape.keys.append(member[3][1:-1])
        shape.glue.append(member[1])
        at = member.end()
    shape.glue.append(record[at:])
    return shape if at and _CLOSING.fullmatch(record, at) and sum(map(len, shape.glue)) < 2**14 else None


def _cells(records: pa.Array, places: np.ndarray, shape: _Shape) -> Iterator[pa.Array]:
    """No text holds a quote, so the quotes alone tell where each value ends."""
    _, offsets, data = records.buffers()
    bounds, content = (
        np.frombuffer(offsets, np.int64)[records.offset :][: len(records) + 1],
        np.frombuffer(data, np.uint8),
    )
    quotes = np.append(np.flatnonzero(content[bounds[0] : bounds[-1]] == ord('"')) + bounds[0], [0, 0])
    after, every_other = bounds[places], pa.array(np.arange(0, 2 * len(places), 2))
    next_quote = np.searchsorted(quotes[:-2], after)
    for before, following in itertools.pairwise(shape.glue):
        start, next_quote = after + len(before), next_quote + 2
        first = content[start]
        is_text = first == ord('"')
        bare_end = (
            quotes[next_quote] - following.index(b'"') if b'"' in following else bounds[places + 1] - len(following)
        )
        end = np.where(is_text, quotes[next_quote + 1], bare_end)
        after, next_quote = end + is_text, next_quote + 2 * is_text
        edges = np.column_stack([start + is_text, end]).ravel()
        pieces = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, [None, pa.py_buffer(edges), data])
        yield only_where(pa.array(first != ord("n")), pieces.take(every_other).cast(pa.string()))
