"""Promise 3: gold, built again from the silver version that it names."""

from collections.abc import Iterator

from sluice.gold.aggregate import aggregate
from sluice.gold.difference import differing_rows
from sluice.gold.gates import masked, side_totals
from sluice.gold.model import EDITION, SILVER_VERSION, define, last_build
from sluice.lakehouse.engines.queries import planning, running
from sluice.lakehouse.gates import agree, shown
from sluice.lakehouse.run import SQL_EDITION, Run
from sluice.lakehouse.sql.text import mentioned
from sluice.lakehouse.tables.lookups import kept_lookups, lookup_frames
from sluice.lakehouse.wording import counted


def gold_problems(run: Run) -> Iterator[str]:
    for name, table in run.lake.gold.items():
        if (commit := last_build(table)) is None:
            continue
        label = f"{table.name} version {table.version}"
        if SILVER_VERSION not in commit.facts:
            yield f"{label} names no silver version that it was built from."
            continue
        version = int(commit.facts[SILVER_VERSION])
        named = (
            (each, commit.facts.get(f"{each.name}_version")) for each in (run.lake.silver, *run.lake.lookups.values())
        )
        if any(run.erasures.of_version(each, int(at)) for each, at in named if at):
            run.tell(f"warning: {label} was built from versions that held erased values, so it cannot be built again.")
            continue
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
            has, wants = (shown(masked(gold, totals)[rule]) for totals in (found, expected))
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
