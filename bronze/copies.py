"""Noticing the same rows in other bytes. A cheap checksum finds candidates, and only a full comparison decides."""

import functools
import hashlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.values.conversion import comparable
from sluice.bronze.values.nested import list_parts
from sluice.lakehouse.contract.model import digest_of
from sluice.lakehouse.erasure.fingerprints import ERASED
from sluice.lakehouse.tables.arrays import flat, text_bytes
from sluice.lakehouse.tables.lake import BLANKED, LINE, RESCUED
from sluice.lakehouse.tables.pieces import Piece, read_piece


class Checksum:
    """Sums of each column's bits, which the order of the rows does not change."""

    def __init__(self, schema: pa.Schema) -> None:
        self._sums = dict.fromkeys(schema.names, 0)
        self.first_row: str | None = None  # a digest

    def add(self, rows: pa.Table) -> pa.Table:
        if self.first_row is None and rows.num_rows:
            self.first_row = digest_of(
                [comparable(flat(rows[name][:1])).cast(pa.string())[0].as_py() for name in self._sums]
            )
        for name in self._sums:
            self._sums[name] += _sum(flat(rows[name]))
        return rows

    def include(self, later: "Checksum") -> None:
        self.first_row = self.first_row or later.first_row
        self._sums = {name: total + later._sums[name] for name, total in self._sums.items()}

    def __str__(self) -> str:
        return hashlib.sha256(repr([total % 2**64 for total in self._sums.values()]).encode()).hexdigest()[:16]


def _sum(values: pa.Array) -> int:
    if pa.types.is_nested(values.type):
        return sum(map(_sum, values.flatten() if pa.types.is_struct(values.type) else list_parts(values)[:1]))
    if values.type == pa.string():
        # Of squares, because ids that count upwards often have equal digit sums.
        content = np.frombuffer(text_bytes(values.drop_null()), np.uint8).astype(np.uint16)
        return int((content * content).sum(dtype=np.uint64))
    if values.type == pa.bool_():
        return int(values.true_count)
    width = values.type.byte_width
    if width <= 8:
        return int(pc.sum(values.view({1: pa.int8(), 2: pa.int16(), 4: pa.int32(), 8: pa.int64()}[width])).as_py() or 0)
    values = values.drop_null()
    if not len(values):
        return 0
    return int(np.frombuffer(values.buffers()[1], np.uint64, 2 * len(values), 16 * values.offset).sum())


@dataclass(frozen=True)
class FileRows:
    """The rows of one file, which several deliveries hold if it grew."""

    stretches: Sequence[tuple[Sequence[str], int | None]]  # data files, and how many of their rows count

    @property
    def count(self) -> int:
        return sum(count or 0 for _, count in self.stretches)

    def column(self, field: pa.Field) -> pa.ChunkedArray:
        """In the order of the lines."""
        schema, chunks = pa.schema(dict.fromkeys([pa.field(LINE, pa.int64()), field])), []
        for uris, count in self.stretches:
            tables = [rows for uri in uris for rows in read_piece(Piece("", uri), schema) if rows.num_rows]
            tables.sort(key=lambda rows: rows[LINE][0].as_py())
            chunks += pa.chunked_array([flat(rows[field.name]) for rows in tables], field.type)[:count].chunks
        return pa.chunked_array(chunks, field.type)


def first_row_of(bronze: pa.Schema, uris: Sequence[str]) -> str | None:
    declared = pa.schema(field for field in bronze if not field.name.startswith("_"))
    starts = (next(read_piece(Piece("", uri), declared.append(pa.field(LINE, pa.int64())))) for uri in uris)
    checksum = Checksum(declared)
    for rows in sorted(starts, key=lambda rows: rows[LINE][0].as_py())[:1]:
        checksum.add(rows.slice(0, 1))
    return checksum.first_row


def row_codes(columns: Iterable[pa.Array | pa.ChunkedArray], rows: int = 1) -> np.ndarray:
    """Numbers that are equal just where the rows are."""
    codes = np.zeros(rows, np.int64)
    for column in columns:
        own = _codes(column)
        codes = _codes(pa.array(codes * len(own) + own))
    return codes


def _codes(values: pa.Array | pa.ChunkedArray) -> np.ndarray:
    encoded = pc.dictionary_encode(comparable(flat(values)) if pa.types.is_nested(values.type) else values, "encode")
    parts = encoded.chunks if isinstance(encoded, pa.ChunkedArray) else [encoded]
    return np.concatenate([np.zeros(0, np.int64), *(part.indices.to_numpy() for part in parts)])


@dataclass(frozen=True)
class Comparison:
    schema: pa.Schema
    one: FileRows
    other: FileRows
    sensitive: Collection[str] | None  # None unless the other one has blanks
    heeds_order: bool


def are_the_same(task: Comparison) -> bool:
    """Mostly in any order, and with their undeclared values."""
    if task.sensitive is not None and agree_but_for_blanks(
        task.schema, task.sensitive, task.one, task.other, task.one.count
    ):
        return True
    fields = [*task.schema, pa.field(RESCUED, pa.string())]
    if all(task.one.column(field).equals(task.other.column(field)) for field in fields):
        return True
    if task.heeds_order:
        return False
    both = (pa.chunked_array([*task.one.column(f).chunks, *task.other.column(f).chunks], f.type) for f in fields)
    one, other = np.split(row_codes(both), [task.one.count])
    return bool(np.array_equal(np.sort(one), np.sort(other)))


def agree_but_for_blanks(
    schema: pa.Schema, sensitive: Collection[str], one: FileRows, other: FileRows, count: int
) -> bool:
    """Whether their first rows are the same, where a column declared since an erasure may have lost a value."""
    rescued = [flat(rows.column(pa.field(RESCUED, pa.string()))[:count]) for rows in (one, other)]
    is_marked = [pc.match_substring(each, f'"{BLANKED}":').fill_null(False) for each in rescued]

    def agree(pair: list[pa.Array], is_blank: list[pa.Array]) -> bool:
        texts = (each for each in pair if each.type == pa.string())
        scrubbed = (pc.match_substring_regex(each, rf"{ERASED}($|[^-])").fill_null(False) for each in texts)
        known = pc.invert(functools.reduce(pc.or_, [*is_blank, *scrubbed], pa.repeat(False, len(pair[0]))))
        return bool(pair[0].filter(known).equals(pair[1].filter(known)))

    for field in schema:
        pair = [flat(rows.column(field)[:count]) for rows in (one, other)]
        emptied = [pc.and_(marks, each.is_null()) for marks, each in zip(is_marked, pair, strict=True)]
        # A sensitive column is blanked alike in both.
        if not agree(pair, [] if field.name in sensitive else emptied):
            return False
    return agree(rescued, is_marked)
