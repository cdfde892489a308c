"""The file work of a fold. It runs where the executors are, in bounded memory, and writes only to scratch.

Rows are dealt into ranges of their key, so that each range is folded alone and each file holds one range.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.gold.states.fold import ROLE, Folding, Role, fold
from sluice.gold.states.selection import groups_with, in_lots, place_of, rows_of
from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import CURRENT, HISTORY
from sluice.lakehouse.tables.arrays import flat
from sluice.lakehouse.tables.data_files import DataFile, Layout, open_parquet, read_parquet, write_files
from sluice.lakehouse.tables.lake import VALID_TO
from sluice.lakehouse.tables.pieces import Piece, read_piece

Part = tuple[Piece, Role]


@dataclass(frozen=True)
class Sampling:
    parts: Sequence[Part]
    key: pa.Schema
    every: int


def sample(task: Sampling) -> pa.Table:
    keys = pa.concat_tables(rows for piece, _ in task.parts for rows in read_piece(piece, task.key))
    return keys.take(np.arange(0, keys.num_rows, task.every))


@dataclass(frozen=True)
class Ranges:
    column: str
    starts: pa.Array  # of all but the first

    def __len__(self) -> int:
        return len(self.starts) + 1


@dataclass(frozen=True)
class Deal:
    parts: Sequence[Part]
    schema: pa.Schema
    keys: str | None  # a file with the only keys that are wanted
    ranges: Ranges
    uri: str


def deal(task: Deal) -> list[int]:
    """Writes one batch for each range, and gives their sizes."""
    schema, lead = task.schema.append(pa.field(ROLE, pa.int8())), task.ranges.column
    tables = (rows.append_column(ROLE, pa.repeat(pa.scalar(role, pa.int8()), len(rows))) for rows, role in _read(task))
    rows = pa.concat_tables([schema.empty_table(), *tables]).combine_chunks()
    rows = rows.sort_by(lead) if len(task.ranges) > 1 else rows
    bounds = [0, *(place_of(start, flat(rows[lead])) for start in task.ranges.starts.to_pylist()), rows.num_rows]
    with storage.create(task.uri) as stream, pa.ipc.new_file(stream, schema) as writer:
        for start, end in itertools.pairwise(bounds):
            writer.write_batch(pa.record_batch([flat(each[start:end]) for each in rows.columns], schema))
    return [end - start for start, end in itertools.pairwise(bounds)]


def _read(task: Deal) -> Iterator[tuple[pa.Table, int]]:
    if task.keys:
        found = groups_with(read_parquet(task.keys), [piece for piece, _ in task.parts])
        for (piece, role), groups in zip(task.parts, found, strict=True):
            yield from ((rows, role.value) for rows in rows_of(piece, groups, task.schema))
        return
    for piece, role in task.parts:
        groups = _open_states(piece) if role is Role.OPEN_STATE else {}
        tables = rows_of(piece, groups, task.schema) if role is Role.OPEN_STATE else read_piece(piece, task.schema)
        yield from ((rows, role.value) for rows in tables)


def _open_states(piece: Piece) -> dict[int, np.ndarray]:
    file = open_parquet(piece.uri)
    groups = range(file.num_row_groups) if piece.groups is None else piece.groups
    masks = {group: np.array(pc.is_null(file.read_row_group(group, [VALID_TO])[0])) for group in groups}
    return {group: mask for group, mask in masks.items() if mask.any()}


@dataclass(frozen=True)
class Fold:
    dealt: Sequence[str]
    number: int  # of its range
    how: Folding
    layouts: Mapping[str, Layout]


@dataclass(frozen=True)
class Written:
    files: dict[str, list[DataFile]]  # by table
    entered: np.ndarray
    deleted: np.ndarray


def fold_a_range(task: Fold) -> Written:
    batches = [pa.ipc.open_file(storage.open_file(uri)).get_batch(task.number) for uri in task.dealt]
    folded = fold(pa.Table.from_batches(batches), task.how)
    tables = {CURRENT: folded.current, HISTORY: folded.history}
    files = {name: write_files(layout, None, [tables[name]]) for name, layout in task.layouts.items()}
    return Written(files, folded.entered, folded.deleted)


@dataclass(frozen=True)
class Sift:
    """Takes the rows of some keys out of a table's files. Without keys, it takes the open states."""

    uris: Sequence[str]
    keys: str | None
    layout: Layout
    taken: Layout
    file_rows: int


def sift(task: Sift) -> dict[str, tuple[list[DataFile], list[DataFile]]]:
    """For each file that has such rows: files with its other rows, and with those."""
    pieces, schema, done = [Piece("", uri) for uri in task.uris], task.layout.schema, {}
    found = groups_with(read_parquet(task.keys), pieces) if task.keys else map(_open_states, pieces)
    for piece, groups in ((piece, groups) for piece, groups in zip(pieces, found, strict=True) if groups):
        file, rest, taken = open_parquet(piece.uri), list[pa.Table](), []
        for group in range(file.num_row_groups):
            rows = file.read_row_group(group, schema.names, use_threads=False)
            kept = rows.filter(~groups[group]) if group in groups else rows
            rest += (kept.slice(start, task.file_rows) for start in range(0, kept.num_rows, task.file_rows))
            taken += [rows.filter(groups[group])] if group in groups and task.keys else []
        # Another tool may have merged many files into one.
        lots = in_lots(((rows, rows.num_rows) for rows in rest), task.file_rows)
        done[piece.uri] = (
            [file for lot in lots for file in write_files(task.layout, None, lot)],
            write_files(task.taken, None, taken),
        )
    return done


@dataclass(frozen=True)
class Pack:
    uris: Sequence[str]
    layout: Layout


def pack(task: Pack) -> list[DataFile]:
    schema = task.layout.file_schema
    return write_files(
        task.layout, None, [pa.concat_tables(read_parquet(uri, schema.names).cast(schema) for uri in task.uris)]
    )
