"""Building a gold table's new rows beside it, and judging them there."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from gold.aggregate import aggregate, arrow_schema
from gold.definition import Definition
from gold.scope import Backfill, Partitioning, Scope, Values, scope_of
from lakehouse.data_files import Layout
from lakehouse.dialect import as_duckdb
from lakehouse.engines.queries import running, totals
from lakehouse.expressions import bind_period
from lakehouse.gates import GateResult, reconcile
from lakehouse.run import Run

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

ROWS = "rows"


@dataclass(frozen=True)
class Build:
    gold: Definition
    layout: Layout
    partitioning: Partitioning | None
    scope: Scope
    staged: list[str]
    rows: DataFrame  # read from the staged files
    silver: DataFrame  # the rows that they were built from

    def within(self, rows: DataFrame, values: Values | None) -> DataFrame:
        return rows if values is None or not self.partitioning else self.partitioning.gold_rows(rows, values)


def build(run: Run, gold: Definition, lookups: Mapping[str, DataFrame], backfill: Backfill | None) -> Build:
    silver = run.engine.read_table(run.lake.silver.uri, run.lake.silver.version)
    rows = aggregate(run, gold, silver, lookups)
    column = gold.spec.partition.column if gold.spec.partition else None
    layout = Layout(gold.table.uri, arrow_schema(rows), column)
    partitioning = Partitioning(run, gold, layout.schema.field(column).type) if column else None
    scope = Scope(None)
    if partitioning:
        scope = scope_of(partitioning, gold.built_from if gold.table.has_shape(layout) else None, backfill)
    if partitioning and scope.touched is not None:
        silver = partitioning.silver_rows(silver, scope.touched)
        rows = aggregate(run, gold, silver, lookups)
    with running(run.contract.place("gold", gold.name)):
        staged = run.engine.stage(rows, run.scratch())
    return Build(gold, layout, partitioning, scope, staged, run.engine.read_staged(staged, rows.schema), silver)


def side_totals(run: Run, gold: Definition, rows: DataFrame, side: Literal["gold", "silver"]) -> dict[str, Any]:
    """The number of rows, and one side of each reconciliation."""
    measures = {ROWS: "count(*)"} | {name: getattr(each, side) for name, each in gold.spec.reconcile.items()}
    places = {name: run.contract.place("gold", gold.name, "reconcile", name, side) for name in measures}
    found = totals(rows, {places[name]: text for name, text in measures.items()})
    return {name: found[place] for name, place in places.items()}


def judge_build(run: Run, built: Build, observed: dict[str, Any]) -> list[GateResult]:
    results = [*_reconciled(run, built, observed), *_output_gates(run, built)]
    if all(result.passed for result in results) or not built.gold.spec.sql:
        return results
    advice = f"See the rows: {run.command_line('sql', as_duckdb(built.gold.spec.sql))}"
    return [result if result.passed or result.advice else replace(result, advice=advice) for result in results]


def _reconciled(run: Run, built: Build, observed: dict[str, Any]) -> Iterator[GateResult]:
    gold = built.gold
    if gold.spec.reconcile:
        expected = side_totals(run, gold, built.silver, "silver")
        yield from (reconcile(name, observed[name], expected[name], gold.table.name) for name in gold.spec.reconcile)
    if built.scope.touched is not None:
        inside = totals(built.within(built.rows, built.scope.touched), {ROWS: "count(*)"})[ROWS]
        if inside != observed[ROWS]:
            advice = f"{run.contract.place('gold', gold.name, 'partition')}: `from` must give the value of `column`."
            yield replace(reconcile("recon.rows_in_partition", inside, observed[ROWS], gold.table.name), advice=advice)


def _output_gates(run: Run, built: Build) -> Iterator[GateResult]:
    gold, touched = built.gold, built.scope.touched
    if not gold.spec.gates or touched == frozenset():
        return
    places = {name: run.contract.place("gold", gold.name, "gates", name) for name in gold.spec.gates}
    for name, values in built.scope.periods.items():
        rows = built.within(built.rows, values)
        if values and touched is not None and values - touched:
            published = run.engine.read_table(gold.table.uri, gold.table.version)
            rows = rows.unionByName(built.within(published, values - touched))
        period = run.period_named(name) or run.period
        with run.engine.forgiving():
            found = totals(
                rows, {places[rule]: bind_period(gate.text, period) for rule, gate in gold.spec.gates.items()}
            )
        scope = f"{gold.table.name}, {name}" if name else gold.table.name
        yield from (run.judge(rule, gate, found[places[rule]], scope) for rule, gate in gold.spec.gates.items())
