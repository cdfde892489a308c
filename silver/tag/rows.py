"""The bronze rows of a plan, tagged, as frames of only the columns that a question needs."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from sluice.lakehouse.derive import sources_of_steps
from sluice.lakehouse.engines.base import ddl
from sluice.lakehouse.engines.workarounds import with_small
from sluice.lakehouse.ledger.contracts import kept_contracts
from sluice.lakehouse.ledger.deliveries import Delivery
from sluice.lakehouse.run import Run
from sluice.lakehouse.sql.text import mentioned, quoted
from sluice.lakehouse.tables.data_files import Layout, write_files
from sluice.lakehouse.tables.lake import DELIVERY, LINE, RESCUED, STATUS
from sluice.lakehouse.tables.pieces import Piece, pieces_of
from sluice.lakehouse.tables.table import Table
from sluice.quarantine.closed import closed_rows, reasons_of_blanked_rows
from sluice.silver.plan import Plan
from sluice.silver.tag.rules import REASONS_BEFORE, tag

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

CLOSED_AS = "_closed_as"


class TaggedRows:
    def __init__(
        self, run: Run, plan: Plan, elsewhere: Mapping[str, list[Piece]] | None = None, closing: Sequence[pa.Table] = ()
    ) -> None:
        """For a dry run, `elsewhere` holds corrections that are not in bronze, and `closing` their originals."""
        self.run, self._elsewhere = run, elsewhere or {}
        self.lookups = run.lookup_frames(run.lookups_of([*run.contract.rules.values(), *run.contract.gates.values()]))
        self._closing = closing
        self.follow(plan)
        self.repeats: DataFrame | None = None
        self.raising: dict[str, str] | None = None  # None until the rules have been searched for errors

    def follow(self, plan: Plan) -> None:
        run, self.plan = self.run, plan
        self.pieces = {**bronze_pieces(run.lake.bronze, plan.involved), **self._elsewhere}
        in_bronze = (each for each in plan.current.values() if each.delivery not in self._elsewhere)
        closed = closed_rows(run, list(plan.involved.values()), in_bronze)
        self.closed = pa.concat_tables([closed, *self._closing])
        for cache in ("_closed", "_reasons_before"):
            self.__dict__.pop(cache, None)

    def untagged(self, deliveries: Sequence[Delivery], columns: Collection[str]) -> DataFrame:
        declared = [field for field in self.run.contract.arrow_schema if field.name in columns]
        schema = pa.schema([*declared, (RESCUED, pa.string()), (LINE, pa.int64()), (DELIVERY, pa.string())])
        return self.run.engine.read_pieces([p for each in deliveries for p in self.pieces[each.delivery]], schema)

    def frame(self, deliveries: Sequence[Delivery], columns: Collection[str] = ()) -> DataFrame:
        """With `_closed_as`, which is null unless a steward has dealt with the row."""
        contract = self.run.contract
        read = (name for rule in contract.rules.values() for name in mentioned(rule.text, contract.silver_columns))
        of_changes = [*contract.key, *contract.row_key] if contract.changes else []
        needed = contract.sources_of([*columns, *read, *of_changes]) + sources_of_steps(contract.steps)
        by_period: dict[str | None, list[Delivery]] = defaultdict(list)
        for delivery in deliveries:
            by_period[delivery.period].append(delivery)
        frames = []
        for period, members in by_period.items():
            rows = self.untagged(members, needed)
            rows = (
                _beside(rows, self._closed)
                if self.closed.num_rows
                else rows.selectExpr("*", f"cast(null as string) as {CLOSED_AS}")
            )
            rows = _beside(rows, self.repeats) if self.repeats is not None else rows
            rows = _beside(rows, self._reasons_before) if self._reasons_before is not None else rows
            bounds = self.run.period_named(period)
            frames.append(tag(rows, contract, self.lookups, bounds, self.raising, self.run.blanked_columns))
        return functools.reduce(lambda one, other: one.unionByName(other), frames)

    @functools.cached_property
    def _closed(self) -> DataFrame:
        rows = self.closed.group_by([DELIVERY, LINE], use_threads=False).aggregate([(STATUS, "first")])
        return self._staged(rows, CLOSED_AS)

    @functools.cached_property
    def _reasons_before(self) -> DataFrame | None:
        contract = self.run.contract
        texts = [*(rule.text for rule in contract.rules.values()), *(step.sql for step in contract.steps)]
        if not any(mentioned(text, self.run.blanked_columns) for text in texts):
            return None
        rows = reasons_of_blanked_rows(self.run.lake, self.plan.involved)
        for old, new in _renamed_rules(self.run).items() if rows.num_rows else ():
            rows = rows.set_column(
                2, "reasons", pc.replace_substring(rows["reasons"], f",{old},", f",{','.join(new)},")
            )
        return self._staged(rows, REASONS_BEFORE) if rows.num_rows else None

    def _staged(self, rows: pa.Table, mark: str) -> DataFrame:
        layout = Layout(self.run.scratch(), pa.schema(zip([DELIVERY, LINE, mark], rows.schema.types, strict=True)))
        files = write_files(layout, None, [rows.rename_columns(layout.schema.names)])
        return self.run.engine.read_staged([f"{layout.uri}/{file.path}" for file in files], ddl(layout.schema))


def _renamed_rules(run: Run) -> dict[str, set[str]]:
    """For each rule that read a blanked column and is gone, those that do and have come since."""
    names, found = {*run.blanked_columns, *(run.erased.columns if run.erased else ())}, defaultdict[str, set[str]](set)
    today = {name for name, rule in run.contract.rules.items() if mentioned(rule.text, names)}
    for earlier in kept_contracts(run.lake).values():
        for name in earlier.rules.keys() - run.contract.rules.keys():
            found[name] |= today - earlier.rules.keys() if mentioned(earlier.rules[name].text, names) else set()
    return found


def bronze_pieces(bronze: Table, deliveries: Collection[str]) -> dict[str, list[Piece]]:
    files = bronze.files_by_partition()
    return {
        name: [piece for file in files.get(name, ()) for piece in pieces_of(bronze.uri, file)] for name in deliveries
    }


def _beside(rows: DataFrame, marks: DataFrame) -> DataFrame:
    """Add the one other column of `marks`, which holds a row at most once."""
    [mark] = set(marks.columns) - {DELIVERY, LINE}
    renamed = marks.selectExpr(f"{DELIVERY} as _marked_delivery", f"{LINE} as _marked_line", mark)
    same_row = f"_marked_delivery = {DELIVERY} and _marked_line = {LINE}"
    return with_small(rows, renamed, same_row, "left").selectExpr(*map(quoted, rows.columns), mark)
