"""The gold layer: aggregate, reconcile, gate, publish, read back."""

from typing import Any

from gold.build import ROWS, Build, build, judge_build, side_totals
from gold.definition import DEFINITION, SILVER_VERSION, Definition
from gold.partition_files import Shelving, shelve
from gold.scope import Backfill
from lakehouse.errors import SluiceError
from lakehouse.gates import agree, json_value, reconcile
from lakehouse.lookup_tables import keep_lookups, lookup_frames
from lakehouse.run import Run
from lakehouse.stops import stop

_UNTOUCHED = "Gold is untouched. Silver holds the new rows, and the next run tries them again."


def publish(run: Run, tables: list[Definition], backfill: Backfill | None = None) -> None:
    """No table is published until all have passed."""
    keep_lookups(run)
    lookups = lookup_frames(run)
    builds = [build(run, gold, lookups, backfill) for gold in tables]
    observed = [side_totals(run, built.gold, built.rows, "gold") for built in builds]
    results = [result for pair in zip(builds, observed, strict=True) for result in judge_build(run, *pair)]
    run.findings.gates += results
    if failed := [result for result in results if result.stops]:
        raise stop(run, failed, _UNTOUCHED)
    for built, totals in zip(builds, observed, strict=True):
        _commit(run, built, totals)


def _commit(run: Run, built: Build, gated: dict[str, Any]) -> None:
    table, touched = built.gold.table, built.scope.touched
    [files] = run.engine.each(shelve, [Shelving(built.staged, built.layout)])
    written = reconcile("recon.rows_written", sum(file.rows for file in files), gated[ROWS], table.name)
    if written.stops:
        run.findings.gates.append(written)
        raise stop(run, [written], f"{table.name} is untouched.")
    before = table.version
    replaced = [file for file in table.files() if touched is None or file.partition in touched]
    facts = {SILVER_VERSION: str(run.lake.silver.version), DEFINITION: built.gold.digest}
    facts |= {f"{lookup.name}_version": str(lookup.version) for lookup in run.lake.lookups.values()}
    table.commit(run.author, built.layout, files, replaced, facts)
    _read_back(run, built, gated, before)


def _read_back(run: Run, built: Build, gated: dict[str, Any], before: int) -> None:
    """Through the engine's own Delta reader, which shares no code with what wrote the commit."""
    table = built.gold.table
    published = run.engine.read_table(table.uri, table.version)
    found = side_totals(run, built.gold, built.within(published, built.scope.touched), "gold")
    if differing := [name for name in gated if not agree(found[name], gated[name])]:
        table.restore(run.author, before, {"takes_back_to": str(before)})
        raise SluiceError(f"{table.name} read back otherwise than it was written ({differing[0]}), and was taken back.")
    run.findings.buckets += found[ROWS]
    run.findings.read_back[built.gold.name] = {
        "version": table.version,
        SILVER_VERSION: run.lake.silver.version,
        "partitions": len({file.partition for file in table.files()}) if built.partitioning else None,
        **{name: json_value(value) for name, value in found.items()},
    }
