"""Promise 3: gold, built again from the silver version that it names."""

import functools
from collections.abc import Iterator, Mapping

import pyarrow as pa

from gold.aggregate import aggregate
from gold.build import side_totals
from gold.definition import DEFINITION, SILVER_VERSION, define, last_build
from gold.silver_rows import silver_at
from lakehouse.data_files import read_parquet
from lakehouse.engines.queries import expression, running
from lakehouse.expressions import mentioned, quoted
from lakehouse.gates import agree, shown
from lakehouse.lookup_tables import lookup_frames
from lakehouse.run import LookupFile, Run
from lakehouse.table import Table


def kept_lookups(run: Run, facts: Mapping[str, str]) -> dict[str, LookupFile]:
    """The lookups from the lake: at the versions that `facts` name, or else the newest."""
    kept = {}
    for name, table in run.lake.lookups.items():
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
        run.lookups = kept_lookups(run, commit.facts)
        gold, silver = define(run, name, version), silver_at(run, version)
        if commit.facts.get(DEFINITION) != gold.digest:
            run.tell(f"warning: {label} was built under another definition, so only its totals are compared.")
        published = run.engine.read_table(table.uri, table.version)
        found, expected = side_totals(run, gold, published, "gold"), side_totals(run, gold, silver, "silver")
        for rule in (rule for rule in gold.spec.reconcile if not agree(found[rule], expected[rule])):
            yield f"{label} fails {rule}: {shown(found[rule])}, and silver {version} has {shown(expected[rule])}."
        if commit.facts.get(DEFINITION) == gold.digest and not _may_vary(gold.spec.sql):
            # Sums of doubles vary with the order of the rows, and the engines cannot compare nested values.
            exact = [quoted(field.name) for field in published.schema if _is_exact(field.dataType.simpleString())]
            rebuilt = aggregate(run, gold, silver, lookup_frames(run))
            signed = published.selectExpr(*exact, "1 as _sign").unionByName(rebuilt.selectExpr(*exact, "-1 as _sign"))
            with running(label):
                net = signed.groupBy(*exact).agg(expression(signed, "sum(_sign) as _net"))
                differing = net.where("_net <> 0").count()
            if differing:
                yield f"{label} differs in {differing:,} row(s) from what its SQL gives on silver version {version}."


def _is_exact(kind: str) -> bool:
    return kind not in ("float", "double") and "<" not in kind


def _may_vary(sql: str | None) -> bool:
    """SQL that gives other rows from one run to the next cannot be held to its rows."""
    varying = ("current_date", "current_timestamp", "now", "rand", "uuid", "first", "last", "any_value", "limit")
    return bool(mentioned(sql or "", (*varying, "approx_count_distinct", "percentile_approx", "collect_list")))
