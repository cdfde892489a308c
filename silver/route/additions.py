"""What silver holds beyond the values that arrived: derived columns, and the order of changes without a sequence."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import Delivery
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.lake import ARRIVAL, CORRECTS, LINE
from sluice.lakehouse.tables.pieces import Piece, lines_of_a_piece, read_piece
from sluice.quarantine.table import id_prefix
from sluice.silver.tag.rows import bronze_pieces

_LINES = pa.schema([(LINE, pa.int64())])


@dataclass(frozen=True)
class Additions:
    names: Sequence[str] = ()  # of the derived columns
    files: Sequence[str] = ()  # with those and the line, for all rows of the delivery
    arrival: int | None = None
    source_lines: np.ndarray | None = None  # for each line of a correction, that of its original in the file

    def __bool__(self) -> bool:
        return bool(self.names) or self.arrival is not None

    def for_a_piece(self, piece: Piece, schema: pa.Schema) -> Callable[[pa.Table], pa.Table]:
        derived = self._derived(piece, schema) if self.names else _LINES.empty_table()
        known = derived[LINE].to_numpy()

        def shaped(rows: pa.Table) -> pa.Table:
            columns, lines = dict(zip(rows.column_names, rows.columns, strict=True)), rows[LINE].to_numpy()
            if self.names:
                places = np.searchsorted(known, lines)
                if not np.array_equal(np.append(known, -1)[places], lines):
                    raise SluiceError(f"The engine did not derive every row of {piece.uri}. Nothing was committed.")
                columns |= {name: derived[name].take(places) for name in self.names}
            if self.arrival is not None:
                columns[ARRIVAL] = pa.repeat(self.arrival, len(lines))
                columns[LINE] = pa.array(lines if self.source_lines is None else self.source_lines[lines - 1])
            return pa.table(columns)

        return shaped if self else lambda rows: rows

    def _derived(self, piece: Piece, schema: pa.Schema) -> pa.Table:
        own = pa.schema([*_LINES, *map(schema.field, self.names)])
        return lines_of_a_piece(self.files, own, piece)


def additions_of(
    run: Run, deliveries: Sequence[Delivery], pieces: Mapping[str, Sequence[Piece]], derived: Mapping[str, list[str]]
) -> dict[str, Additions]:
    names, is_ordered = [step.name for step in run.contract.steps], ARRIVAL in run.lake.silver_layout.schema.names
    places, found = run.ledger.places() if is_ordered else {}, defaultdict[str, Additions](Additions)
    for each in deliveries:
        lines = _source_lines(run, each, pieces[each.delivery]) if is_ordered and each.parent else None
        arrival = places.get(run.ledger.origin(each).delivery)
        found[each.delivery] = Additions(names, derived.get(each.delivery, ()), arrival, lines)
    return found


def _source_lines(run: Run, correction: Delivery, pieces: Sequence[Piece]) -> np.ndarray:
    """A correction takes the place of the row that it goes back to."""
    parent, schema = run.ledger.deliveries[correction.parent or ""], _LINES.append(pa.field(CORRECTS, pa.string()))
    rows = pa.concat_tables(rows for piece in pieces for rows in read_piece(piece, schema)).sort_by(LINE)
    lines = pc.utf8_slice_codeunits(rows[CORRECTS], len(id_prefix(parent.delivery))).cast(pa.int64()).to_numpy()
    if parent.parent:
        lines = _source_lines(run, parent, bronze_pieces(run.lake.bronze, [parent.delivery])[parent.delivery])[
            lines - 1
        ]
    return np.asarray(lines)
