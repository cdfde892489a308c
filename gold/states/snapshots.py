"""Which snapshots there are, which keys they have in quarantine, and whether one deletes too much."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.gold.missing_parts import lacking_a_part
from sluice.gold.silver_rows import Silver
from sluice.gold.states.fold import Timeline
from sluice.lakehouse.contract.model import CURRENT, Level, digest_of, schema_of
from sluice.lakehouse.derive import derive
from sluice.lakehouse.engines.base import ddl
from sluice.lakehouse.engines.queries import running
from sluice.lakehouse.gates import MASS_DELETE, GateResult, GateScope, ScopeKind
from sluice.lakehouse.ledger.deliveries import Delivery
from sluice.lakehouse.run import Run
from sluice.lakehouse.sql.text import quoted
from sluice.lakehouse.tables.data_files import Layout, open_parquet, python_values, read_parquet, write_files
from sluice.lakehouse.tables.lake import DELIVERY, MALFORMED, RESCUED, STATUS, RowStatus, stored_name
from sluice.lakehouse.tables.pieces import Piece, read_piece
from sluice.lakehouse.wording import counted, first_of

_IS_OPEN = "_is_open"


@dataclass(frozen=True)
class Snapshots:
    silver: Silver

    @property
    def column(self) -> pa.Field:
        contract = self.silver.run.contract
        return schema_of(contract.silver_columns).field(contract.row_key[-1])

    @cached_property
    def of_deliveries(self) -> dict[str, set[Any]]:
        """A snapshot counts once silver has a row of it."""
        pieces, found = self.silver.pieces, defaultdict[str, set[Any]](set)
        tasks = [(piece.uri, self.column) for piece in pieces]
        for piece, instants in zip(pieces, self.silver.run.engine.each(_instants_in, tasks), strict=True):
            found[piece.delivery] |= instants
        return dict(found)

    @cached_property
    def instants(self) -> list[Any]:
        return sorted({instant for own in self.of_deliveries.values() for instant in own})

    @cached_property
    def _bad_rows(self) -> pa.Table:
        """Each under its snapshot. One that names none stands under all those of its file."""
        rows, column, run = bad_rows(self.silver.run, self.silver.quarantined), self.column, self.silver.run
        is_placed = pc.is_in(rows[column.name], pa.array(self.instants, column.type))
        tables, strays = [rows.filter(is_placed)], rows.filter(pc.invert(is_placed))
        for name in strays[DELIVERY].unique().to_pylist():
            own, at = strays.filter(pc.equal(strays[DELIVERY], name)), strays.schema.get_field_index(column.name)
            for instant in self.of_a_file(run.ledger.first_stretch(self.silver.deliveries[name]).delivery):
                tables.append(own.set_column(at, column, pa.repeat(pa.scalar(instant, column.type), own.num_rows)))
        return pa.concat_tables(tables)

    def of_a_file(self, first_stretch: str) -> set[Any]:
        ledger, known = self.silver.run.ledger, self.silver.deliveries
        own = (
            found
            for name, found in self.of_deliveries.items()
            if ledger.first_stretch(known[name]).delivery == first_stretch
        )
        return {instant for found in own for instant in found}

    @cached_property
    def _has_a_key(self) -> np.ndarray:
        return np.asarray(np.all([self._bad_rows[name].is_valid() for name in self.silver.run.contract.key], axis=0))

    @property
    def bad_keys(self) -> pa.Table:
        return self._bad_rows.filter(self._has_a_key).select(self.silver.run.contract.row_key)

    @cached_property
    def _with_keyless_rows(self) -> set[Any]:
        rows = self._bad_rows.filter(~self._has_a_key & np.array(self._bad_rows[_IS_OPEN]))
        return set(python_values(rows[self.column.name].unique()))

    @cached_property
    def _lacking(self) -> dict[Any, list[Delivery]]:
        found = lacking_a_part(self.silver.run, self.silver.deliveries.values()).items()
        return {instant: parts for name, parts in found for instant in self.of_deliveries.get(name, ())}

    @cached_property
    def in_doubt(self) -> set[Any]:
        """An open row without a key, or a part that is set aside, may hold any key that its snapshot seems to lack."""
        return self._with_keyless_rows | self._lacking.keys()

    def timeline(self, folded: int) -> Timeline:
        is_whole = np.array([instant not in self.in_doubt for instant in self.instants], bool)
        return Timeline(pa.array(self.instants, self.column.type), is_whole, folded)

    def digest(self, first: int) -> str:
        return digest_of([(str(instant), instant in self.in_doubt) for instant in self.instants[:first]])

    @property
    def doubts(self) -> str | None:
        run, causes = self.silver.run, dict.fromkeys(self._with_keyless_rows, "open rows whose key cannot be read")
        causes |= {
            at: f"{parts[0].label}, which is set aside and may be a part of it" for at, parts in self._lacking.items()
        }
        lines = [f"warning: The snapshot of {at} deletes no key, because of {causes[at]}." for at in sorted(causes)]
        way_out = f"Mend, dismiss or withdraw those: {run.command_line('quarantine summary')}"
        return "\n".join([*first_of(lines), way_out]) if lines else None

    def judged(self, new: Collection[Any], entered: np.ndarray, deleted: np.ndarray) -> Iterator[GateResult]:
        """Only a failure is a result: this is no gate of the contract's."""
        run, before = self.silver.run, np.cumsum(entered - deleted) - entered + deleted
        for at in (at for at, instant in enumerate(self.instants) if instant in new and 2 * deleted[at] > before[at]):
            yield GateResult(
                MASS_DELETE,
                Level.CRITICAL,
                False,
                int(deleted[at]),
                f"the snapshot of {self.instants[at]} to delete at most half of {counted(int(before[at]), 'key')}",
                GateScope(ScopeKind.GOLD, CURRENT),
                MASS_DELETE in run.waivers,
                "It may be cut short, or be one part of several. Give all parts of a snapshot in one run.",
            )


def _instants_in(task: tuple[str, pa.Field]) -> set[Any]:
    uri, (column, kind) = task[0], (task[1].name, task[1].type)
    file = open_parquet(uri)
    at = next(at for at in range(file.metadata.num_columns) if file.metadata.schema.column(at).path == column)
    bounds = [file.metadata.row_group(group).column(at).statistics for group in range(file.num_row_groups)]
    if all(each and each.has_min_max and each.min == each.max for each in bounds):
        return set(python_values(pa.array([each.min for each in bounds], kind)))
    return set(python_values(read_parquet(uri, [column])[0].cast(kind).unique()))


def bad_rows(run: Run, pieces: Sequence[Piece]) -> pa.Table:
    """The key and the snapshot of rows in quarantine, as far as they can be read, but for re-driven ones."""
    contract, sources = run.contract, run.contract.sources_of(run.contract.row_key)
    fields = [contract.arrow_schema.field(name).with_name(stored_name(name)) for name in sources]
    stored = pa.schema([*fields, *((name, pa.string()) for name in (RESCUED, STATUS, DELIVERY))])
    rows = pa.concat_tables([stored.empty_table(), *(rows for piece in pieces for rows in read_piece(piece, stored))])
    rows = rows.filter(pc.not_equal(rows[STATUS], RowStatus.REDRIVEN.value))
    unread = f'[{{,]"({"|".join([MALFORMED, *contract.sources_of(contract.key)])})":'
    own = {
        DELIVERY: rows[DELIVERY],
        _IS_OPEN: pc.not_equal(rows[STATUS], RowStatus.DISMISSED.value),
        "_is_read": pc.invert(pc.match_substring_regex(rows[RESCUED], unread).fill_null(False)),
    }
    rows = _derived(run, pa.table({name: rows[stored_name(name)] for name in sources} | own), list(own))
    keys = {name: pc.if_else(rows["_is_read"], rows[name], None) for name in contract.key}
    return pa.table({name: keys.get(name, rows[name]) for name in (*contract.row_key, DELIVERY, _IS_OPEN)})


def _derived(run: Run, rows: pa.Table, others: Sequence[str]) -> pa.Table:
    """Quarantine holds what arrived."""
    contract, steps = run.contract, run.contract.steps_for(run.contract.row_key)
    wanted = pa.schema(
        [*map(schema_of(contract.silver_columns).field, contract.row_key), *map(rows.schema.field, others)]
    )
    if not (steps and rows.num_rows):
        return rows if rows.num_rows else wanted.empty_table()
    layout = Layout(run.scratch(), rows.schema)
    given = [f"{layout.uri}/{file.path}" for file in write_files(layout, None, [rows])]
    frame = derive(run.engine.read_staged(given, ddl(rows.schema)), contract, steps, is_lenient=True)
    with running(contract.place("derive")):
        files = run.engine.stage(frame.select(*map(quoted, wanted.names)), run.scratch())
    return pa.concat_tables(read_parquet(file).cast(wanted) for file in files)
