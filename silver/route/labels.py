"""What quarantine will say of each bad row of a delivery: the engine's verdict, and what stewards did before."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.lakehouse.contract.references import CONFLICT
from sluice.lakehouse.tables.arrays import flat, only_where
from sluice.lakehouse.tables.data_files import Layout, read_parquet, write_files
from sluice.lakehouse.tables.lake import LINE, STATUS, RowStatus
from sluice.lakehouse.tables.pieces import Piece, by_line, lines_of_a_piece, read_piece
from sluice.quarantine.table import CLOSURE, QUARANTINED_AT, RUN_ID

_VERDICT = pa.schema([(LINE, pa.int64()), ("reasons", pa.list_(pa.string()))])
_FIRST_SEEN = pa.schema([(RUN_ID, pa.string()), (QUARANTINED_AT, pa.timestamp("us", "UTC"))])
_GROUP_ROWS = 131_072
LABELS = pa.schema([*_VERDICT, *_FIRST_SEEN, *CLOSURE])


@dataclass(frozen=True)
class Labelling:
    verdicts: Sequence[str] | None  # None for a delivery that has left: its rows keep the labels that they have
    earlier: Sequence[str]  # its files in quarantine
    closed: pa.Table
    pieces: Sequence[Piece]
    run_id: str
    now: datetime
    scratch: str


@dataclass(frozen=True)
class Labels:
    files: list[str]
    count: int
    duplicates: int
    conflicts: int
    lines_digest: str
    are_as_before: bool

    @staticmethod
    def none() -> "Labels":
        return Labels([], 0, 0, 0, hashlib.sha256().hexdigest(), True)


def label(task: Labelling) -> Labels:
    earlier = _read(task.earlier, LABELS)
    labels = earlier if task.verdicts is None else _merged(_read(task.verdicts, _VERDICT), earlier, task)
    if task.verdicts is None or task.closed.num_rows:
        # After an edit to `read`, a line that was closed may be a row no longer.
        lines = [flat(rows[LINE]) for piece in task.pieces for rows in read_piece(piece, pa.schema([_VERDICT[0]]))]
        labels = labels.filter(pc.is_in(labels[LINE], pa.chunked_array(lines, pa.int64()).combine_chunks()))
    layout = Layout(task.scratch, LABELS)
    groups = (labels.slice(start, _GROUP_ROWS) for start in range(0, labels.num_rows, _GROUP_ROWS))
    reasons = pc.list_flatten(labels["reasons"])
    of_open_rows = pc.list_flatten(labels["reasons"].filter(pc.equal(labels[STATUS], RowStatus.OPEN.value)))
    return Labels(
        [f"{layout.uri}/{file.path}" for file in write_files(layout, None, groups)],
        labels.num_rows,
        flat(pc.is_in(reasons, pa.array(["duplicate_row", "duplicate_key"]))).true_count,
        flat(pc.equal(of_open_rows, CONFLICT)).true_count,
        hashlib.sha256(labels[LINE].to_numpy().tobytes()).hexdigest(),
        labels.equals(earlier),
    )


def read_labels(files: Sequence[str], piece: Piece) -> pa.Table:
    """At least those of the piece's rows."""
    return lines_of_a_piece(files, LABELS, piece)


def _read(files: Sequence[str], schema: pa.Schema) -> pa.Table:
    return by_line([read_parquet(file, schema.names) for file in files], schema)


def _merged(verdicts: pa.Table, earlier: pa.Table, task: Labelling) -> pa.Table:
    lines = flat(verdicts[LINE])
    if task.closed.num_rows:
        lines = pa.array(np.union1d(lines.to_numpy(), task.closed[LINE].to_numpy()))
        verdicts = verdicts.take(pc.index_in(lines, flat(verdicts[LINE])))
    before, closed = (rows.take(pc.index_in(lines, flat(rows[LINE]))) for rows in (earlier, task.closed))
    # A closed row keeps the reasons that the steward saw.
    reasons = verdicts["reasons"]
    if task.closed.num_rows:
        reasons = pc.if_else(closed[STATUS].is_valid(), before["reasons"], reasons)
    is_a_twin = flat(pc.equal(pc.list_element(reasons, 0), "duplicate_row"))
    dismissed = only_where(is_a_twin, pa.repeat(RowStatus.DISMISSED.value, len(lines)))
    columns = {name: closed[name] for name in CLOSURE.names} | {
        LINE: lines,
        "reasons": reasons,
        RUN_ID: before[RUN_ID].fill_null(task.run_id),
        QUARANTINED_AT: before[QUARANTINED_AT].fill_null(task.now),
        STATUS: pc.coalesce(closed[STATUS], dismissed, RowStatus.OPEN.value),
    }
    return pa.table(columns).select(LABELS.names).cast(LABELS)
