"""Judging a gold table's new rows before any is published."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from sluice.gold.build import Build, build
from sluice.gold.inputs import Inputs
from sluice.gold.model import GoldModel, Model, states_of
from sluice.gold.partition_files import MAX_PARTITIONS
from sluice.gold.scope import Backfill
from sluice.gold.silver_rows import Silver
from sluice.lakehouse.contract.model import Contract, Level
from sluice.lakehouse.contract.sensitive import may_show_a_value
from sluice.lakehouse.engines.queries import RowsFailed, totals
from sluice.lakehouse.engines.user_sql import Tables
from sluice.lakehouse.gates import COMPUTABLE, MASK, GateResult, reconcile
from sluice.lakehouse.reader.dialect import as_duckdb
from sluice.lakehouse.run import Run
from sluice.lakehouse.sql.amendments import Meaning
from sluice.lakehouse.sql.text import bind_period, quoted

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from sluice.gold.states.build import StateBuild

ROWS = "rows"


@dataclass(frozen=True)
class Trial:
    model: Model
    results: list[GateResult]
    built: Build | StateBuild | None = None  # None if its SQL raised an error
    totals: dict[str, Any] | None = None  # of gold


def try_tables(run: Run, models: Sequence[Model], silver: Silver, backfill: Backfill | None = None) -> list[Trial]:
    """Each model comes after those that it reads. What is not among them is read as it is published."""
    inputs, trials = Inputs(silver), list[Trial]()
    if any(not isinstance(model, GoldModel) for model in models):
        from sluice.gold.states.build import build_states

        builds, results = build_states(states_of(run), silver, is_whole=backfill == Backfill())
        inputs.states = {built.model.name: built for built in builds}
        trials += (Trial(built.model, results if built is builds[0] else [], built) for built in builds)
    for gold in (model for model in models if isinstance(model, GoldModel)):
        failed = {trial.model.name for trial in trials if not trial.built}
        is_possible = failed.isdisjoint(model.name for model in gold.upstream)
        trials.append(_tried(run, gold, inputs, backfill) if is_possible else Trial(gold, []))
    return trials


def results_of(trials: Sequence[Trial]) -> list[GateResult]:
    return [result for trial in trials for result in trial.results]


def stops_among(trials: Sequence[Trial]) -> list[GateResult]:
    return [result for result in results_of(trials) if result.stops]


def gold_totals(contract: Contract, gold: GoldModel, rows: DataFrame, inputs: Tables) -> dict[str, Any]:
    """The number of rows, and gold's side of each reconciliation."""
    measures = {ROWS: "count(*)"} | {name: each.gold for name, each in gold.spec.reconcile.items()}
    return _measured(rows, measures, contract, gold, "gold", inputs)


def expected_totals(contract: Contract, gold: GoldModel, inputs: Tables) -> dict[str, Any]:
    """The other sides, in one pass over each table."""
    found: dict[str, Any] = {}
    for table in dict.fromkeys(each.table for each in gold.spec.reconcile.values()):
        measures = {name: each.expected for name, each in gold.spec.reconcile.items() if each.table == table}
        found |= _measured(inputs[table], measures, contract, gold, table, inputs)
    return found


def _measured(
    rows: DataFrame, measures: dict[str, str], contract: Contract, gold: GoldModel, side: str, inputs: Tables
) -> dict[str, Any]:
    places = {name: contract.place("gold", gold.name, "reconcile", name, side) for name in measures}
    found = totals(rows, {places[name]: text for name, text in measures.items()}, Meaning.GOLD, inputs)
    return {name: found[place] for name, place in places.items()}


def secret(gold: GoldModel) -> set[str]:
    """The reconciliations whose totals may be sensitive values."""
    return {
        name
        for name, each in gold.spec.reconcile.items()
        for text, rows in ((each.gold, gold.marks), (each.expected, gold.inputs[each.table]))
        if may_show_a_value(text, rows, gold.inputs)
    }


def masked(gold: GoldModel, totals: dict[str, Any]) -> dict[str, Any]:
    return totals | dict.fromkeys(secret(gold), MASK)


def _tried(run: Run, gold: GoldModel, inputs: Inputs, backfill: Backfill | None) -> Trial:
    try:
        built = build(gold, inputs, backfill)
        observed = gold_totals(run.contract, gold, built.rows, built.inputs)
        results = [
            *_storable(built, observed),
            *_reconciled(run.contract, built, observed),
            *_output_gates(run, built, inputs.silver),
        ]
    except RowsFailed as error:
        return Trial(gold, [_not_computable(gold, f"An error on some rows ({error.condition}).", str(error))])
    if gold.spec.sql and not all(result.passed for result in results):
        advice = f"See the rows: {run.query_line(as_duckdb(gold.spec.sql), 'select * from silver')}"
        results = [result if result.passed or result.advice else replace(result, advice=advice) for result in results]
    inputs.gold[gold.name] = built
    return Trial(gold, results, built, observed)


def _not_computable(gold: GoldModel, cause: str, advice: str) -> GateResult:
    return GateResult(COMPUTABLE, Level.CRITICAL, False, cause, "no error", gold.scope(), advice=advice)


def _storable(built: Build, observed: dict[str, Any]) -> Iterator[GateResult]:
    column = built.partitioning.column if built.partitioning else None

    def counted(measure: str) -> int:
        return int(totals(built.rows, {ROWS: measure}, Meaning.SPARK, {})[ROWS])

    if column and column.type == pa.string() and counted(f"count_if({quoted(column.name)} = '')"):
        cause = f"{column.name} is empty in some rows, and Delta reads an empty partition value as null."
        yield _not_computable(built.gold, cause, "Use nullif or another word for it, or add a rule that keeps it out.")
    if column and observed[ROWS] > MAX_PARTITIONS < counted(f"count(distinct {quoted(column.name)})"):
        yield _not_computable(built.gold, f"Over {MAX_PARTITIONS:,} partitions.", "Partition by a coarser value.")


def _reconciled(contract: Contract, built: Build, observed: dict[str, Any]) -> Iterator[GateResult]:
    gold = built.gold
    if gold.spec.reconcile:
        expected = expected_totals(contract, gold, built.inputs)
        hidden = secret(gold)
        for name in gold.spec.reconcile:
            result = reconcile(name, observed[name], expected[name], gold.scope())
            yield replace(result, observed=MASK, expected=f"exactly {MASK}") if name in hidden else result


def _output_gates(run: Run, built: Build, silver: Silver) -> Iterator[GateResult]:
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
        measures = {places[rule]: bind_period(gate.text, period) for rule, gate in gold.spec.gates.items()}
        found = totals(rows, {**measures, ROWS: "count(*)"}, Meaning.CHECK, built.inputs)
        if not (found[ROWS] and silver.files) and _was_only_withdrawn_from(gold, silver):
            continue
        scope = gold.scope(name)
        for rule, gate in gold.spec.gates.items():
            yield run.judge(rule, gate, found[places[rule]], scope, gold.marks, gold.inputs)


def _was_only_withdrawn_from(gold: GoldModel, silver: Silver) -> bool:
    """What is empty then was emptied on purpose, and there is nothing to judge."""
    return gold.built_from is not None and silver.deliveries.keys() < silver.run.ledger.accepted_at(gold.built_from)
