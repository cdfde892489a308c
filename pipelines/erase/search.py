"""Searching stored files for erased subjects. These run where the executors are, and write nothing."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.erasure.blanking import SUBJECT, Blanking, is_a_stand_in
from sluice.bronze.values.conversion import as_text
from sluice.bronze.values.nested import text_inside
from sluice.lakehouse.contract.types import is_text
from sluice.lakehouse.tables.arrays import flat, trimmed
from sluice.lakehouse.tables.data_files import open_parquet
from sluice.lakehouse.tables.lake import BLANKED, CORRECTS, LINE, RESCUED
from sluice.lakehouse.tables.pieces import Piece, read_piece
from sluice.pipelines.erase.subjects import is_telling
from sluice.quarantine.table import NOTE, SOURCE_FILE


@dataclass(frozen=True)
class Search:
    piece: Piece
    schema: pa.Schema
    blanking: Blanking

    def tables(self, *more: str) -> Iterator[pa.Table]:
        names = {*self.blanking.subjects, *self.blanking.addresses, *self.blanking.sensitive, RESCUED, LINE, *more}
        fields = [field for field in self.schema if field.name in names]
        return read_piece(self.piece, pa.schema(fields)) if fields else iter(())


def schema_of_a_file(uri: str) -> pa.Schema:
    """Without its writer's hints, such as dictionaries and views."""
    stored = open_parquet(uri).schema_arrow
    kinds = (kind.value_type if pa.types.is_dictionary(kind) else kind for kind in stored.types)
    return pa.schema(zip(stored.names, (pa.string() if is_text(kind) else kind for kind in kinds), strict=True))


@dataclass(frozen=True)
class Own:
    """Of the subjects' own rows."""

    values: set[tuple[str, str]] = field(default_factory=set)  # with their columns: those that would tell of them
    named: set[str] = field(default_factory=set)  # the digests of the subjects that were met
    corrects: set[str] = field(default_factory=set)


def own_rows(task: Search) -> Own:
    found, digest = Own(), task.blanking.erased.traces.digest
    for rows in task.tables(CORRECTS):
        rows = rows.filter(task.blanking.own(rows))
        for name in task.blanking.sensitive:
            values = (value for texts in _inside(rows, name) for value in texts.unique().drop_null().to_pylist())
            found.values.update((name, value) for value in values if is_telling(value) and not _stands_in(value))
        for name in task.blanking.subjects:
            found.named.update(digest(text.encode()) for text in _texts(rows, name).unique().drop_null().to_pylist())
        found.corrects.update(rows[CORRECTS].drop_null().to_pylist() if CORRECTS in rows.column_names else ())
    return found


def shared(task: Search, spares_unnamed: bool = False) -> dict[str, Counter[str]]:
    """By column, how many rows of others have each value whose trace is being tried."""
    found = {name: Counter[str]() for name in task.blanking.sensitive}
    for rows in task.tables():
        others = rows.filter(~task.blanking.own(rows) & ~(task.blanking.unnamed(rows) & spares_unnamed))
        for name, counts in found.items():
            for texts in _inside(others, name):
                counts.update(texts.filter(task.blanking.erased.traces.equals(texts)).to_pylist())
    return found


@dataclass(frozen=True)
class Touched:
    lines: list[int]  # of the rows with something to blank
    of_others: int  # how many of those are not known to be a subject's
    has_blanks: bool
    left_open: Counter[str]  # rows, by the column that holds an erased value and is not sensitive


def touched(task: Search) -> Touched:
    blanking, lines, has_blanks, left = task.blanking, list[int](), False, Counter[str]()
    texts = [
        each.name
        for each in task.schema
        if (is_text(each.type) or pa.types.is_nested(each.type)) and each.name[0] != "_"
    ]
    texts = [name for name in texts if name not in blanking.sensitive and blanking.erased.traces]
    of_others = 0
    for rows in task.tables(*texts):
        changes = blanking.changes(rows, own := blanking.own(rows))
        lines += (rows[LINE][at].as_py() if LINE in rows.column_names else at for at in changes)
        of_others += sum(not own[at] for at in changes)
        if RESCUED in rows.column_names and rows[RESCUED].null_count < rows.num_rows:
            has_blanks |= bool(pc.any(pc.match_substring(rows[RESCUED], f'"{BLANKED}":')).as_py())
        left.update(
            {
                name: sum(int(blanking.erased.traces.within(each).sum()) for each in _inside(rows, name))
                for name in texts
            }
        )
    return Touched(lines, of_others, has_blanks, +left)


@dataclass(frozen=True)
class OldFile(Search):
    is_suspect: bool  # Its delivery holds a subject, whose rows this file may not tell from others.


def holds_values(task: OldFile) -> bool:
    blanking = task.blanking
    for rows in task.tables(NOTE, SOURCE_FILE):
        own = blanking.own(rows)
        if task.is_suspect:
            own |= _may_be_theirs(rows, task)
        # The mark alone is no value.
        if any(
            change.keys() != {RESCUED} or _loses_text(rows, at, change)
            for at, change in blanking.changes(rows, own).items()
        ):
            return True
        if any(
            blanking.erased.traces.within(rows[name]).any() for name in (NOTE, SOURCE_FILE) if name in rows.column_names
        ):
            return True
    return False


def _may_be_theirs(rows: pa.Table, task: OldFile) -> np.ndarray:
    plain = (name for name in task.blanking.sensitive if not pa.types.is_nested(rows[name].type))
    flags = [task.blanking.erased.traces.equals(texts) for name in plain for texts in _inside(rows, name)]
    return np.logical_or.reduce([task.blanking.unnamed(rows), *flags])  # type: ignore[no-any-return]


def _loses_text(rows: pa.Table, at: int, change: dict[str, dict[str, str]]) -> bool:
    return bool(change[RESCUED] != json.loads(rows[RESCUED][at].as_py() or "{}") | {BLANKED: SUBJECT})


def _stands_in(text: str) -> bool:
    return is_a_stand_in(int(text) if text.startswith("-") and text[1:].isdecimal() else text)


def _inside(rows: pa.Table, name: str) -> list[pa.Array]:
    return list(map(trimmed, text_inside(flat(rows[name]))))


def _texts(rows: pa.Table, name: str) -> pa.Array:
    return trimmed(as_text(flat(rows[name])))
