"""Building a gold table's new rows beside it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from sluice.gold.aggregate import aggregate, arrow_schema
from sluice.gold.inputs import Inputs
from sluice.gold.model import GoldModel
from sluice.gold.partitioning import Partitioning, Values
from sluice.gold.scope import Backfill, Scope, change_since, moved_scope, rebuilt_scope, touched_scope
from sluice.lakehouse.contract.model import SILVER, Contract
from sluice.lakehouse.contract.types import is_number
from sluice.lakehouse.engines.queries import running
from sluice.lakehouse.engines.user_sql import Tables
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.run import Run
from sluice.lakehouse.sql.text import quoted
from sluice.lakehouse.tables.data_files import Layout, open_parquet

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Build:
    gold: GoldModel
    layout: Layout
    partitioning: Partitioning | None
    scope: Scope
    staged: list[str]
    rows: DataFrame  # read from the staged files
    inputs: Tables  # as far as those were built from them

    def whole(self, run: Run) -> DataFrame:
        """The table as it will be."""
        table, touched = self.gold.table, self.scope.touched
        if touched is None or not self.partitioning:
            return self.rows
        others = frozenset(file.partition for file in table.files()) - touched
        return self.rows.unionByName(self.within(run.engine.read_table(table.uri, table.version), others))

    def within(self, rows: DataFrame, values: Values | None) -> DataFrame:
        return rows if values is None or not self.partitioning else self.partitioning.gold_rows(rows, values)


def build(gold: GoldModel, given: Inputs, backfill: Backfill | None) -> Build:
    run, silver, inputs = given.run, given.silver, given.of(gold)
    rows = aggregate(run.contract, run.engine, gold, inputs)
    schema = arrow_schema(rows)
    partitioning = Partitioning.of(run.contract, gold, schema, inputs)
    layout = Layout(gold.table.uri, schema, partitioning.column.name if partitioning else None)
    can_carry_on = partitioning and gold.table.has_shape(layout) and backfill != Backfill()
    change = change_since(silver, gold.built_from) if can_carry_on else None

    scope = None
    if partitioning and change and gold.driver and not (partitioning.why_whole or gold.is_relinked):
        if gold.driver == SILVER:
            scope = touched_scope(partitioning, silver, change, backfill)
        elif (moved := given.moved(gold)) is not None:
            scope = moved_scope(partitioning, inputs[gold.driver], moved, backfill)
        if scope:
            inputs[gold.driver] = partitioning.source_rows(inputs[gold.driver], scope.touched or frozenset())
            rows = aggregate(run.contract, run.engine, gold, inputs)
    with running(run.contract.place("gold", gold.name)):
        # On a cluster each task then has whole partitions to write.
        slots = run.engine.slots if partitioning else None
        spread = rows.repartition(slots, quoted(partitioning.column.name)) if slots and partitioning else rows
        staged = run.engine.stage(spread, run.scratch())
    _require_the_stated_types(run.contract, gold, layout, staged)
    rows = run.engine.read_staged(staged, rows.schema)
    if not (change or backfill) and (stored := gold.table.layout()) and stored.schema.names == schema.names:
        # Nobody asked for this rebuild, so partitions that come out as they were do not meet their gates again.
        change = change_since(silver, gold.built_by_an_earlier_release_from)
    scope = scope or rebuilt_scope(gold, partitioning, silver, change, rows)
    return Build(gold, layout, partitioning, scope, staged, rows, inputs)


def _require_the_stated_types(contract: Contract, gold: GoldModel, layout: Layout, staged: list[str]) -> None:
    """Reading the files under another type would cast their numbers."""
    for stated, written in zip(layout.schema, open_parquet(staged[0]).schema_arrow if staged else (), strict=False):
        if is_number(stated.type) and written.type != stated.type:
            raise SluiceError(
                f"{contract.place('gold', gold.name)}: The engine called {stated.name} a {stated.type}, "
                f"and wrote a {written.type}. Use --engine spark."
            )
