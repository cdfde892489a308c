"""Noticing the same rows in other bytes. A cheap checksum finds candidates, and only a full comparison decides."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.lakehouse.tables.arrays import flat, text_bytes
from sluice.lakehouse.tables.lake import RESCUED
from sluice.lakehouse.tables.pieces import Piece, read_piece


class Checksum:
    """Sums of each column's bits, which the order of the rows does not change."""

    def __init__(self, schema: pa.Schema) -> None:
        self._sums = dict.fromkeys(schema.names, 0)

    def add(self, rows: pa.Table) -> pa.Table:
        for name in self._sums:
            self._sums[name] += _sum(flat(rows[name]))
        return rows

    def __str__(self) -> str:
        return hashlib.sha256(repr([total % 2**64 for total in self._sums.values()]).encode()).hexdigest()[:16]


def _sum(values: pa.Array) -> int:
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


class Likeness(Enum):
    DIFFERENT = auto()
    SAME_BUT_FOR_RESCUED = auto()
    SAME = auto()


@dataclass(frozen=True)
class Comparison:
    schema: pa.Schema
    one: Sequence[str]
    other: Sequence[str]


def compare(task: Comparison) -> Likeness:
    schema = task.schema.append(pa.field(RESCUED, pa.string()))
    one, other = (
        pa.concat_tables(rows for uri in files for rows in read_piece(Piece("", uri), schema))
        for files in (task.one, task.other)
    )
    if not one.equals(other):
        one, other = (rows.sort_by([(name, "ascending") for name in schema.names]) for rows in (one, other))
    if one.equals(other):
        return Likeness.SAME
    says_something = any(one[name].null_count < one.num_rows for name in task.schema.names)
    is_same = says_something and one.drop_columns(RESCUED).equals(other.drop_columns(RESCUED))
    return Likeness.SAME_BUT_FOR_RESCUED if is_same else Likeness.DIFFERENT
