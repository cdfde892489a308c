"""Splitting bronze rows between silver and quarantine by their lines. Only derived values come from an engine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.tables.data_files import DataFile, FileWriter, Layout, copy_file, digest_in_name, open_parquet
from sluice.lakehouse.tables.lake import CORRECTS, LINE, RESCUED, stored_name
from sluice.lakehouse.tables.pieces import Piece, read_piece
from sluice.quarantine.table import ID, SOURCE_FILE, id_prefix
from sluice.silver.route.additions import Additions
from sluice.silver.route.labels import read_labels

_FEW_ROWS = 64


@dataclass(frozen=True)
class Split:
    piece: Piece
    labels: Sequence[str]
    source_file: str
    silver: Layout
    quarantine: Layout
    writes_silver: bool
    columns: pa.Schema  # those that arrive
    additions: Additions


def split(task: Split) -> tuple[list[DataFile], list[DataFile]]:
    piece, columns = task.piece, task.columns
    share = f"{digest_in_name(piece.uri)}.{piece.groups[0] if piece.groups else 0}"
    good, bad = FileWriter(task.silver, piece.delivery, share), FileWriter(task.quarantine, piece.delivery, share)
    labels = read_labels(task.labels, piece)
    bad_lines = labels[LINE].to_numpy()
    own = [(LINE, pa.int64()), *([(RESCUED, pa.string()), (CORRECTS, pa.string())] if len(bad_lines) else [])]
    shaped = task.additions.for_a_piece(piece, task.silver.file_schema) if task.writes_silver else None
    for rows in read_piece(piece, pa.schema([*columns, *own])):
        lines = rows[LINE].to_numpy()
        first, last = np.searchsorted(bad_lines, [lines.min(), lines.max() + 1])
        # Lines ascend within a bronze file.
        positions = np.searchsorted(lines, bad_lines[first:last])
        if not np.array_equal(lines[positions], bad_lines[first:last]):
            raise SluiceError(f"{piece.uri} does not hold the lines that were tagged. Run `sluice audit verify`.")
        if shaped:
            good.write(shaped(_without(rows, positions)))
        if len(positions):
            bad.write(_quarantined(rows.take(positions), labels.slice(first, last - first), task))
    return good.close(), bad.close()


def _without(rows: pa.Table, positions: np.ndarray) -> pa.Table:
    if len(positions) <= _FEW_ROWS:
        # Slices copy nothing.
        starts, ends = [0, *(positions + 1)], [*positions, rows.num_rows]
        return pa.concat_tables(rows.slice(start, end - start) for start, end in zip(starts, ends, strict=True))
    keep = np.ones(rows.num_rows, bool)
    keep[positions] = False
    return rows.filter(keep)


def _quarantined(rows: pa.Table, labels: pa.Table, task: Split) -> pa.Table:
    columns = {stored_name(name): rows[name] for name in rows.column_names}
    columns |= {name: labels[name] for name in labels.column_names}
    columns[ID] = pc.binary_join_element_wise(id_prefix(task.piece.delivery), rows[LINE].cast(pa.string()), "")
    columns["is_valid"] = pa.repeat(False, rows.num_rows)
    columns["reason"] = pc.list_element(labels["reasons"], 0)
    columns[SOURCE_FILE] = pa.repeat(task.source_file, rows.num_rows)
    return pa.table(columns)


@dataclass(frozen=True)
class Copy:
    """A file that entered bronze byte for byte, and has no bad row, enters silver the same way."""

    piece: Piece
    silver: Layout


def can_be_copied(piece: Piece) -> bool:
    return LINE not in open_parquet(piece.uri).schema_arrow.names


def route_piece(task: Split | Copy) -> tuple[list[DataFile], list[DataFile]]:
    if isinstance(task, Split):
        return split(task)
    digest = digest_in_name(task.piece.uri)
    assert digest
    return [copy_file(task.piece.uri, digest, task.silver, task.piece.delivery)], []
