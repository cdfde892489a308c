"""Gold after an erasure: built again where it reads a blanked column, and held to its totals."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from sluice.gold.build import Build
from sluice.gold.difference import differing_rows
from sluice.gold.gates import Trial, try_tables
from sluice.gold.model import GoldModel, Model, has_moved_on, last_build, models_of
from sluice.gold.scope import Backfill
from sluice.gold.silver_rows import Silver
from sluice.lakehouse.contract.model import SILVER, Level
from sluice.lakehouse.contract.sensitive import marks_of_gold
from sluice.lakehouse.contract.types import is_number
from sluice.lakehouse.engines.queries import running, totals
from sluice.lakehouse.engines.user_sql import query
from sluice.lakehouse.gates import ERASED_TOTALS, GateResult, agree, shown
from sluice.lakehouse.ledger.deliveries import State
from sluice.lakehouse.run import Run, StandIns
from sluice.lakehouse.sql.amendments import Meaning
from sluice.lakehouse.sql.text import mentioned, quoted
from sluice.lakehouse.tables.pieces import Piece
from sluice.pipelines.erase.rows import Rewritten

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_IF_LINKED = (
    " If a feed that it reads has new rows, run this one first. A column that joins them must be sensitive in both."
)


def built_models(run: Run) -> list[Model]:
    return [each for each in models_of(run) if each.table.snapshot()] if run.lake.silver.snapshot() or run.links else []


def is_behind(model: Model) -> bool:
    """Some functions never count as the same, so only silver tells for those."""
    if not _has_a_function(model):
        return model.is_behind_its_feed
    return has_moved_on(model.own[0], model.versions_named.get(SILVER))


def _has_a_function(model: Model) -> bool:
    return (isinstance(model, GoldModel) and bool(model.function)) or any(map(_has_a_function, model.upstream))


def names_older_inputs(model: Model) -> bool:
    facts = model.table.facts_at(model.table.version)
    return any(facts.get(name) != version for name, version in model.input_versions.items())


def reads_blanks(run: Run, model: Model) -> bool:
    if not isinstance(model, GoldModel):
        return bool(run.blanked_columns)
    sql = None if model.function else model.spec.sql
    is_direct = marks_of_gold(sql, model.inputs).has_any or bool(mentioned(sql or "", run.blanked_columns))
    return is_direct or any(reads_blanks(run, each) for each in model.upstream)


def reads_stand_ins(run: Run, model: Model) -> bool:
    return any(link.address in run.stand_ins for link in model.links)


def as_they_will_be(run: Run, new: Rewritten, trials: Sequence[Trial]) -> StandIns:
    """For the feeds that are rehearsed next."""
    tables: StandIns = {SILVER: lambda: _silver(run, new).rows} if new.with_rows else {}
    tables |= {each.model.table.name: functools.partial(each.built.whole, run) for each in trials if each.built}
    return {f"{run.contract.feed}/{name}": rows for name, rows in tables.items()}


def _silver(run: Run, new: Rewritten) -> Silver:
    lake, accepted = run.lake, [each for each in run.ledger.in_state(State.ACCEPTED) if each.delivery in new.with_rows]
    bad = [Piece(f.partition or "", f"{new.layouts[lake.quarantine].uri}/{f.path}") for f in new.files[lake.quarantine]]
    bad += (piece for piece in Silver(run).quarantined if piece.delivery not in new.with_rows)
    return Silver(run, new.with_rows, accepted, new.files[lake.silver], new.layouts[lake.silver].uri, bad)


def try_gold(run: Run, models: Sequence[Model], new: Rewritten, is_judged: bool) -> list[Trial]:
    """On silver as it will be. A gate's history is one of deliveries, which this is not."""

    def with_its_gates(model: Model) -> Model:
        if not isinstance(model, GoldModel):
            return model
        gates = {name: gate for name, gate in model.spec.gates.items() if is_judged and not gate.near_median}
        return replace(model, spec=model.spec.model_copy(update={"gates": gates}))

    trials = try_tables(run, list(map(with_its_gates, models)), _silver(run, new), Backfill())
    return [replace(each, results=[*each.results, *(_same_totals(run, each) if is_judged else ())]) for each in trials]


def _same_totals(run: Run, trial: Trial) -> Iterator[GateResult]:
    if not (isinstance(trial.built, Build) and (stored := trial.model.table.layout())):
        return
    table, marks = trial.model.table, trial.built.gold.marks
    both = run.engine.read_table(table.uri, table.version), trial.built.rows
    fields = [each for each in trial.built.layout.schema if each.name in stored.schema.names]
    measures = {each.name: _total(each) for each in fields if is_number(each.type)}
    before, after = (totals(rows, measures, Meaning.SPARK, {}) for rows in both)
    moved = [name for name in measures if not agree(before[name], after[name])]
    for name in filter(marks.shows, moved):
        run.tell(f"The total of {name} in {table.name} changes, since it is made from sensitive values.")
    shown_openly = [each for each in fields if not marks.shows(each.name) and not pa.types.is_nested(each.type)]
    if not shown_openly:
        return
    with running(table.name):
        one, other = (_openly(rows, shown_openly, marks.has_any) for rows in both)
        differing = differing_rows(one, other).count()
    changes = [f"{n} would go from {shown(before[n])} to {shown(after[n])}." for n in moved if not marks.shows(n)]
    advice = " ".join([*changes, "The table depends on a blanked column. If that is not meant, mend its SQL."])
    advice += _IF_LINKED * bool(trial.model.links)
    is_waived = bool(differing) and ERASED_TOTALS in run.waivers
    yield GateResult(
        ERASED_TOTALS,
        Level.CRITICAL,
        not differing,
        differing,
        "no row to differ",
        trial.model.scope(),
        is_waived,
        advice,
    )


def _openly(rows: DataFrame, fields: Sequence[pa.Field], may_merge: bool) -> DataFrame:
    """The columns that are not masked. Rows that differed only in masked ones may merge, so they are added up."""
    groups = [quoted(each.name) for each in fields if not (may_merge and is_number(each.type))]
    sums = [f"{_total(each)} as {quoted(each.name)}" for each in fields if may_merge and is_number(each.type)]
    grouping = f" group by {', '.join(groups)}" if may_merge and groups else ""
    return query(
        rows.sparkSession, f"select {', '.join([*groups, *sums])} from _rows{grouping}", {"_rows": rows}, Meaning.SPARK
    )


def _total(column: pa.Field) -> str:
    name = quoted(column.name)
    return f"try_sum(cast({name} as decimal(38, 0)))" if pa.types.is_integer(column.type) else f"try_sum({name})"


def name_the_new_inputs(run: Run, model: Model) -> None:
    """Its rows are what they would be, and the versions that it named can no longer be read."""
    layout, last = model.table.layout(), last_build(model.table)
    assert layout and last
    facts = {name: value for name, value in last.facts.items() if name != "restores"}
    model.table.commit(run.author, layout, model.table.files(), (), facts | model.input_versions)
