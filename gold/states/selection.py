"""Finding the rows of some keys in a table's files, without decoding the row groups that hold none."""

import bisect
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.lakehouse.tables.arrays import flat
from sluice.lakehouse.tables.data_files import groups_within, open_parquet
from sluice.lakehouse.tables.pieces import Piece, read_piece

Item = TypeVar("Item")


def in_lots(sized: Iterable[tuple[Item, int]], most: int) -> Iterator[list[Item]]:
    """In their order, and as many together as have at most that many rows."""
    lot, total = list[Item](), 0
    for item, rows in sized:
        if lot and total + rows > most:
            yield lot
            lot, total = [], 0
        lot.append(item)
        total += rows
    yield from filter(None, [lot])


def groups_with(keys: pa.Table, pieces: Sequence[Piece]) -> list[dict[int, np.ndarray]]:
    """For each piece, by row group, which rows have one of the keys. They are sorted by their first column."""
    lead, found = keys.column_names[0], [dict[int, np.ndarray]() for _ in pieces]
    may_hold, candidates = functools.partial(_has_any_within, flat(keys[lead])), []
    for own, piece in zip(found, pieces, strict=True):
        file = open_parquet(piece.uri)
        for group in groups_within(file, lead, may_hold):
            if piece.groups is None or group in piece.groups:
                candidates.append((own, group, file.read_row_group(group, keys.column_names, use_threads=False)))
    if candidates:
        is_among = _among(pa.concat_tables(rows.cast(keys.schema) for _, _, rows in candidates), keys)
        masks = np.split(is_among, np.cumsum([rows.num_rows for _, _, rows in candidates])[:-1])
        for (own, group, _), mask in zip(candidates, masks, strict=True):
            own.update({group: mask} if mask.any() else {})
    return found


def rows_of(piece: Piece, groups: dict[int, np.ndarray], schema: pa.Schema) -> Iterator[pa.Table]:
    for group, mask in groups.items():
        yield pa.concat_tables(read_piece(replace(piece, groups=(group,)), schema)).filter(mask)


def place_of(value: Any, ascending: pa.Array) -> int:
    return bisect.bisect_left(ascending, value, key=lambda each: each.as_py())


def _has_any_within(ascending: pa.Array, low: Any, high: Any) -> bool:
    return (at := place_of(low, ascending)) < len(ascending) and bool(ascending[at].as_py() <= high)


def _among(rows: pa.Table, keys: pa.Table) -> np.ndarray:
    if keys.num_columns == 1:
        return np.array(pc.is_in(rows[0], flat(keys[0])))
    numbered, found = rows.append_column("_row", pa.array(np.arange(rows.num_rows))), np.zeros(rows.num_rows, bool)
    found[numbered.join(keys, keys.column_names, join_type="left semi", use_threads=False)["_row"].to_numpy()] = True
    return found
