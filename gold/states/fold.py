"""From all changes of some keys to their newest rows and their states. No value passes through an engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.lakehouse.contract.model import DELETED, Contract
from sluice.lakehouse.tables.arrays import are_equal, flat
from sluice.lakehouse.tables.lake import ARRIVAL, LINE, VALID_FROM, VALID_TO

ROLE = "_role"
# What the column that marks deletes calls the other operations. An update after an insert alters nothing by that.
_UPSERT = r"^([IUicru]|(?i:insert|update|upsert|create|read|replace|modify|update_postimage))$"
_LONGEST_NUMBER = 64


class Role(IntEnum):
    OPEN_STATE = 0  # of history, and
    NEWEST_ROW = 1  # of current: they stand for the snapshots that are not read again
    CHANGE = 2
    BAD_ROW = 3  # a key that a snapshot has in quarantine


@dataclass(frozen=True)
class Timeline:
    instants: pa.Array  # of all snapshots, ascending
    is_whole: np.ndarray  # for each, whether every row of it has a key that can be read
    folded: int = 0  # how many of the first are in the tables already


@dataclass(frozen=True)
class Folding:
    key: Sequence[str]
    order: Sequence[str]
    compared: Sequence[str]
    operations: Sequence[str]
    has_history: bool
    timeline: Timeline | None

    @staticmethod
    def of(contract: Contract, timeline: Timeline | None) -> "Folding":
        changes, columns = contract.changes, contract.silver_columns
        assert changes
        marking = [name for step in contract.steps if step.name == DELETED for name in (*step.sources, *step.through)]
        return Folding(
            contract.key,
            changes.order,
            [name for name in columns if name not in (*contract.key, *changes.order, *changes.ignore)],
            [name for name in marking if name in columns and columns[name].type == "string"],
            changes.history,
            timeline,
        )


@dataclass(frozen=True)
class Folded:
    current: pa.Table
    history: pa.Table | None
    entered: np.ndarray  # keys, by snapshot
    deleted: np.ndarray


@dataclass(frozen=True)
class _Events:
    """In the order of their keys and times."""

    rows: np.ndarray
    is_delete: np.ndarray
    at: pa.Array
    steps: np.ndarray  # the snapshot of each


def fold(rows: pa.Table, how: Folding) -> Folded:
    rows = _in_order(rows, how)
    is_first = np.append(True, ~_same([(rows[name][1:], rows[name][:-1]) for name in how.key], rows.num_rows - 1))
    keys = np.cumsum(is_first)
    events = _of_snapshots(rows, keys, how, how.timeline) if how.timeline else _of_changes(rows, keys, how)
    keys, is_delete = keys[events.rows], events.is_delete
    follows = np.diff(keys, prepend=0) == 0
    was_alive = follows & ~np.roll(is_delete, 1)
    current = rows.take(events.rows[~np.roll(follows, -1) & ~is_delete])
    history = _states(rows, events, keys, was_alive, how) if how.has_history else None
    size = len(how.timeline.instants) if how.timeline else 0
    moves = (events.steps[each] if size else events.steps for each in (~is_delete & ~was_alive, is_delete & was_alive))
    return Folded(current, history, *(np.bincount(steps, minlength=size) for steps in moves))


def _in_order(rows: pa.Table, how: Folding) -> pa.Table:
    columns = []
    for values in (rows[name] for name in how.order or (ARRIVAL, LINE)):
        if values.type == pa.string():
            is_a_number = pc.ascii_is_decimal(values)
            columns.append(pc.if_else(is_a_number, pc.ascii_lpad(values, _LONGEST_NUMBER, "0"), values))
        columns.append(values)
    columns = [*(rows[name] for name in how.key), *columns, rows[ROLE]]
    table = pa.table(list(map(flat, columns)), [str(at) for at in range(len(columns))])
    return rows.combine_chunks().take(pc.sort_indices(table, [(name, "ascending") for name in table.column_names]))


def _same(pairs: Sequence[tuple[pa.ChunkedArray, pa.ChunkedArray]], size: int) -> np.ndarray:
    return np.logical_and.reduce([np.ones(size, bool), *(are_equal(flat(one), flat(other)) for one, other in pairs)])  # type: ignore[no-any-return]


def _marked_as_deletes(rows: pa.Table) -> np.ndarray:
    return np.array(rows[DELETED].fill_null(False)) if DELETED in rows.column_names else np.zeros(rows.num_rows, bool)


def _of_changes(rows: pa.Table, keys: np.ndarray, how: Folding) -> _Events:
    """Without a sequence, the changes of a key are numbered from 1."""
    places = np.arange(rows.num_rows)
    at = flat(rows[how.order[0]]) if how.order else pa.array(places - np.searchsorted(keys, keys) + 1)
    return _Events(places, _marked_as_deletes(rows), at, places[:0])


def _of_snapshots(rows: pa.Table, keys: np.ndarray, how: Folding, timeline: Timeline) -> _Events:
    """A key is deleted by the first whole snapshot that lacks it."""
    taken, size = flat(rows[how.order[0]]), len(timeline.instants)
    steps = np.maximum(pc.index_in(taken, timeline.instants).to_numpy(), timeline.folded - 1)
    whole = np.append(np.flatnonzero(timeline.is_whole), size)
    next_whole = whole[np.searchsorted(whole, steps, "right")]
    is_missed = next_whole < np.where(np.diff(keys, append=0) == 0, np.roll(steps, -1), size)
    places = np.repeat(np.arange(len(keys)), 1 + is_missed)
    is_an_absence = np.diff(places, prepend=-1) == 0
    counts = is_an_absence | (rows[ROLE].to_numpy()[places] != Role.BAD_ROW)
    places, is_an_absence = places[counts], is_an_absence[counts]
    steps = np.where(is_an_absence, next_whole[places], steps[places])
    at = pc.if_else(is_an_absence, timeline.instants.take(steps), taken.take(places))
    return _Events(places, is_an_absence | _marked_as_deletes(rows)[places], at, steps)


def _states(rows: pa.Table, events: _Events, keys: np.ndarray, was_alive: np.ndarray, how: Folding) -> pa.Table:
    alters_nothing = was_alive & ~events.is_delete
    for name in how.compared:
        updates = np.flatnonzero(alters_nothing)
        pair = [flat(rows[name]).take(events.rows[each]) for each in (updates, updates - 1)]
        pair = [pc.replace_substring_regex(each, _UPSERT, "U") if name in how.operations else each for each in pair]
        alters_nothing[updates] = are_equal(*pair)
    turns = np.flatnonzero(np.where(events.is_delete, was_alive, ~alters_nothing))
    opens, is_closed = ~events.is_delete[turns], np.diff(keys[turns], append=0) == 0
    ends = pa.array(np.roll(turns, -1)[opens], mask=~is_closed[opens])
    states = rows.take(events.rows[turns[opens]])
    return states.append_column(VALID_FROM, events.at.take(turns[opens])).append_column(VALID_TO, events.at.take(ends))
