"""The three layers as steps of a run, alone and chained."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sluice.bronze.layer import ingest
from sluice.bronze.sources.files import Found, find_files
from sluice.gold.model import define, has_moved_on
from sluice.lakehouse.contract.loading import beside
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import State
from sluice.lakehouse.run import Run
from sluice.lakehouse.stops import UNTOUCHED, stop
from sluice.lakehouse.storage import locate
from sluice.lakehouse.tables.table import ABSENT
from sluice.pipelines.run.gold_stops import hold_those_at_fault, release
from sluice.silver.plan import Request
from sluice.silver.requests import settle

if TYPE_CHECKING:
    from sluice.gold.scope import Backfill


def run_layers(run: Run, files: Sequence[Found], holds: bool = True) -> None:
    bronze_layer(run, files)
    silver_layer(run)
    stop_if_all_were_refused(run)
    gold_layer(run, holds=holds)


def files_for(run: Run, places: Sequence[str]) -> list[Found]:
    contract = run.contract
    if contract.period and not run.period:
        raise SluiceError(f"{contract.path} takes one {contract.period.every} at a time. Say which with --period.")
    if not places and not contract.source:
        raise SluiceError(f"{contract.path} has no source. Add one, or name the files with --files.")
    sources = [
        beside(contract, place.replace("{period}", run.period.name if run.period else "")) for place in contract.source
    ]
    files = find_files(map(locate, places), must_exist=True) if places else find_files(sources, must_exist=False)
    if run.period and not files:
        raise SluiceError(f"No file found for {run.period.name} in {', '.join(places or sources)}. Check the path.")
    return files


def bronze_layer(run: Run, files: Sequence[Found]) -> None:
    with run.stage("bronze"):
        follow_the_columns(run)
        ingest(run, files)


def silver_layer(run: Run, request: Request | None = None) -> None:
    with run.stage("silver"):
        follow_the_columns(run)
        settle(run, request)


def gold_layer(run: Run, backfill: Backfill | None = None, holds: bool = True) -> None:
    """Unless it `holds` the deliveries at fault, a failed gate stops them all."""
    with run.stage("gold"):
        if run.lake.silver.version == ABSENT:
            return
        tables = [define(run, name) for name in run.contract.gold]
        release(run, tables)
        while behind := [gold for gold in tables if backfill or has_moved_on(run.lake.silver, gold.built_from)]:
            run.engine.warm()
            from sluice.gold.gates import stops_among, try_tables
            from sluice.gold.publish import publish
            from sluice.gold.silver_rows import Silver

            trials = try_tables(run, behind, Silver(run), backfill)
            if stops_among(trials) and holds:
                hold_those_at_fault(run, tables, trials)
                continue
            run.findings.gates += (result for trial in trials for result in trial.results)
            if stops := stops_among(trials):
                raise stop(run, stops, "Gold is untouched.")
            publish(run, trials)
            return


def follow_the_columns(run: Run) -> None:
    landed = [delivery for delivery in run.ledger.deliveries.values() if delivery.rows is not None]
    if any(delivery.read_with != run.contract.reading_digest for delivery in landed):
        from sluice.bronze.retype import retype

        retype(run, landed)


def stop_if_all_were_refused(run: Run) -> None:
    found = run.findings
    is_waiting = any(delivery.state is State.PENDING for delivery in found.deliveries.values())
    if found.set_aside and not found.accepted and not is_waiting:
        raise stop(run, [gate for gate in found.gates if gate.stops], UNTOUCHED)
