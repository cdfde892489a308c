"""Promise 3: gold, built again from the silver version that it names."""

import functools
from collections.abc import Iterator, Mapping

import pyarrow as pa

from sluice.gold.aggregate import aggregate
from sluice.gold.difference import differing_rows
from sluice.gold.gates import masked, side_totals
from sluice.gold.model import EDITION, SILVER_VERSION, define, last_build
from sluice.lakehouse.engines.queries import planning, running
from sluice.lakehouse.gates import agree, shown
from sluice.lakehouse.run import SQL_EDITION, Run
from sluice.lakehouse.sql.text import mentioned
from sluice.lakehouse.tables.data_files import read_parquet
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.lookups import LookupFile, lookup_frames
from sluice.lakehouse.tables.table import Table
from sluice.lakehouse.wording import counted


def kept_lookups(lake: Lake, facts: Mapping[str, str]) -> dict[str, LookupFile]:
    """The lookups from the lake: at the versions that `facts` name, or else the newest."""
    kept = {}
    for name, table in lake.lookups.items():
        version = int(facts.get(f"{table.name}_version", table.version))
        commit = next((each for each in table.history() if each.version <= version and not each.is_upkeep), None)
        if commit:
            kept[name] = LookupFile(commit.facts.get("digest", ""), functools.partial(_rows, table, version))
    return kept


def _rows(table: Table, version: int) -> pa.Table:
    return pa.concat_tables(read_parquet(f"{table.uri}/{file.path}") for file in table.files(version))


def gold_problems(run: Run) -> Iterator[str]:
    for name, table in run.lake.gold.items():
        if (commit := last_build(table)) is None:
            continue
        label = f"{table.name} version {table.version}"
        if SILVER_VERSION not in commit.facts:
            yield f"{label} names no silver version that it was built from."
            continue
        version = int(commit.facts[SILVER_VERSION])
        run.lookups = kept_lookups(run.lake, commit.facts)
        gold, inputs = (
            define(run, name, version),
            {**lookup_frames(run.engine, run.lookups), "silver": run.engine.read_version(run.lake.silver, version)},
        )
        if not gold.made(commit.facts):
            run.tell(f"warning: {label} was built under another definition, so only its totals are compared.")
        published = run.engine.read_table(table.uri, table.version)
        found = side_totals(run.contract, gold, published, "gold", inputs)
        expected = side_totals(run.contract, gold, inputs["silver"], "silver", inputs)
        for rule in (rule for rule in gold.spec.reconcile if not agree(found[rule], expected[rule])):
            has, wants = (shown(masked(run.contract, gold, totals)[rule]) for totals in (found, expected))
            yield f"{label} fails {rule}: {has}, and silver {version} has {wants}."
        if gold.made(commit.facts) and not _may_vary(gold.spec.sql):
            with planning(label):
                rows = differing_rows(published, aggregate(run.contract, run.engine, gold, inputs))
            with running(label):
                differing = rows.count()
            if differing:
                is_old = commit.facts.get(EDITION) != SQL_EDITION
                mend = f" An earlier release built it. To rebuild it: {run.command_line('gold')}" if is_old else ""
                what = f"what its SQL gives on silver version {version}"
                yield f"{label} differs in {counted(differing, 'row')} from {what}.{mend}"


def _may_vary(sql: str | None) -> bool:
    """SQL that gives other rows from one run to the next cannot be held to its rows."""
    varying = ("current_date", "current_timestamp", "now", "rand", "uuid", "first", "last", "any_value", "limit")
    return bool(mentioned(sql or "", (*varying, "approx_count_distinct", "percentile_approx", "collect_list")))
