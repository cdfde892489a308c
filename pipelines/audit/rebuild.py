"""Promise 3: each built table, built again from the versions that it names."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sluice.gold.aggregate import aggregate
from sluice.gold.difference import differing_rows
from sluice.gold.gates import expected_totals, gold_totals, masked
from sluice.gold.model import EDITION, SILVER_VERSION, GoldModel, Model, last_build, models_of, versions_in
from sluice.gold.silver_rows import Silver
from sluice.gold.states.build import build_states
from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import SILVER
from sluice.lakehouse.engines.queries import planning, running
from sluice.lakehouse.gates import agree, shown
from sluice.lakehouse.ledger.erasures import Erasures
from sluice.lakehouse.links import Links
from sluice.lakehouse.run import SQL_EDITION, Run
from sluice.lakehouse.sql.text import mentioned
from sluice.lakehouse.tables.lookups import kept_lookups
from sluice.lakehouse.tables.pieces import Piece
from sluice.lakehouse.tables.table import ABSENT, Table
from sluice.lakehouse.wording import counted

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def problems_of_built_tables(run: Run) -> Iterator[str]:
    for table in run.lake.built_tables:
        if (commit := last_build(table)) is None:
            continue
        label = f"{table.name} version {table.version}"
        if SILVER_VERSION not in commit.facts:
            yield f"{label} names no silver version that it was built from."
            continue
        versions, run.links = versions_in(commit.facts), Links(run.lake, commit.facts)
        linked = [run.links[name] for name in run.links if f"lookups/{name}" in commit.facts]
        if any(run.erasures.of_version(each, versions.get(each.name, ABSENT)) for each in run.lake.data_tables) or any(
            Erasures(link.lake).of_version(link.table, link.version) for link in linked
        ):
            run.tell(f"warning: {label} was built from versions that held erased values, so it cannot be built again.")
            continue
        named = [(each, versions[each.name]) for each in run.lake.data_tables if each.name in versions]
        if any(_was_vacuumed(*each) for each in (*named, *((link.table, link.version) for link in linked))):
            run.tell(f"warning: Another tool's VACUUM has removed versions that {label} was built from.")
            continue
        run.lookups = kept_lookups(run.lake, commit.facts)
        [model] = (each for each in models_of(run, versions[SILVER]) if each.table is table)
        yield from _of_gold(run, model, label) if isinstance(model, GoldModel) else _of_states(run, model, label)


def _was_vacuumed(table: Table, version: int) -> bool:
    left = set(table.files(table.newest_alike(version))).difference(table.files())
    return bool(left and table.vacuumed_at) and not all(storage.exists(f"{table.uri}/{file.path}") for file in left)


def _of_states(run: Run, model: Model, label: str) -> Iterator[str]:
    lake, versions = run.lake, model.versions_named
    if not (model.made(model.last_facts) and lake.silver.has_shape(lake.silver_layout)):
        run.tell(f"warning: {label} was built under another definition, so it is not built again.")
        return
    known, bad = (
        run.ledger.as_of(versions[SILVER]),
        lake.quarantine.files(lake.quarantine.newest_alike(versions.get("quarantine", ABSENT))),
    )
    silver = Silver(
        run,
        run.ledger.deliveries,
        [known[name] for name in run.ledger.accepted_at(versions[SILVER])],
        lake.silver.files(lake.silver.newest_alike(versions[SILVER])),
        bad_pieces=[Piece(file.partition or "", f"{lake.quarantine.uri}/{file.path}") for file in bad],
    )
    [built], _ = build_states([model], silver, is_whole=True)
    if differing := _differing(run.engine.read_table(model.table.uri, model.table.version), built.whole(run), label):
        yield f"{label} differs in {counted(differing, 'row')} from the changes in silver version {versions[SILVER]}."


def _of_gold(run: Run, gold: GoldModel, label: str) -> Iterator[str]:
    facts, versions = gold.last_facts, gold.versions_named
    own = {SILVER: run.lake.silver, **{model.name: model.table for model in gold.upstream}}
    inputs = run.lookup_frames(gold.tables)
    if any(name not in inputs and (name not in own or own[name].name not in versions) for name in gold.tables):
        run.tell(f"warning: {label} was built from other tables than it now reads, so it is not built again.")
        return
    for name, table in own.items():
        is_absent = versions[table.name] == ABSENT
        inputs[name] = (
            run.engine.frame(run.lake.silver_layout.schema.empty_table())
            if is_absent
            else run.engine.read_any(table, versions[table.name], run.scratch())
        )
    if not gold.made(facts):
        run.tell(f"warning: {label} was built under another definition, so only its totals are compared.")
    published = run.engine.read_table(gold.table.uri, gold.table.version)
    found, expected = gold_totals(run.contract, gold, published, inputs), expected_totals(run.contract, gold, inputs)
    for rule, each in gold.spec.reconcile.items():
        if not agree(found[rule], expected[rule]):
            has, wants = (shown(masked(gold, totals)[rule]) for totals in (found, expected))
            version = versions.get(own[each.table].name if each.table in own else f"lookups/{each.table}")
            yield f"{label} fails {rule}: {has}, and {each.table} {version} has {wants}."
    if gold.made(facts) and not _may_vary(gold.spec.sql):
        with planning(label):
            rows = aggregate(run.contract, run.engine, gold, inputs)
        if differing := _differing(published, rows, label):
            is_old = facts.get(EDITION) != SQL_EDITION
            mend = f" An earlier release built it. To rebuild it: {run.command_line('gold')}" if is_old else ""
            what = f"what its SQL gives on silver version {versions[SILVER]}"
            yield f"{label} differs in {counted(differing, 'row')} from {what}.{mend}"


def _differing(one: DataFrame, other: DataFrame, label: str) -> int:
    with planning(label):
        rows = differing_rows(one, other)
    with running(label):
        return rows.count()


def _may_vary(sql: str | None) -> bool:
    """SQL that gives other rows from one run to the next cannot be held to its rows."""
    varying = ("current_date", "current_timestamp", "now", "rand", "uuid", "first", "last", "any_value", "limit")
    return bool(mentioned(sql or "", (*varying, "approx_count_distinct", "percentile_approx", "collect_list")))
