"""The three layers as steps of a run, alone and chained. The runner asks for no step after one that was stopped."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from sluice.bronze.layer import follow_the_columns, update_bronze
from sluice.bronze.sources.base import Source
from sluice.gold.model import models_of, with_upstream
from sluice.lakehouse.ledger.deliveries import State
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.run import Run
from sluice.lakehouse.stops import UNTOUCHED, stopped
from sluice.lakehouse.tables.table import ABSENT
from sluice.pipelines.run.gold_stops import hold_those_at_fault, release
from sluice.silver.layer import update_silver
from sluice.silver.modes import mode_of
from sluice.silver.modes.base import Request

if TYPE_CHECKING:
    from sluice.gold.scope import Backfill


def run_layers(run: Run, source: Source, holds: bool = True) -> Iterator[Outcome]:
    yield (landed := bronze_layer(run, source))
    # A stream never offers a held delivery again, so a waiver is meant for all that it has given.
    named = None if source.goes_on_from_its_last else set(landed.offered)
    yield (routed := silver_layer(run, named=named))
    yield stop_if_all_were_refused(run, landed + routed)
    yield gold_layer(run, named=named, holds=holds)


def bronze_layer(run: Run, source: Source) -> Outcome:
    with run.stage("bronze"):
        return update_bronze(run, source, mode_of(run))


def silver_layer(run: Run, request: Request | None = None, named: Collection[str] | None = None) -> Outcome:
    """Without a request, it takes what waits."""
    with run.stage("silver"):
        follow_the_columns(run)
        return update_silver(run, request or mode_of(run).waiting(named))


def gold_layer(
    run: Run, backfill: Backfill | None = None, named: Collection[str] | None = (), holds: bool = True
) -> Outcome:
    """Unless it `holds` the deliveries at fault, a failed gate stops them all."""
    # Gold must not join silver to a version of another feed that silver's rows have not been judged against.
    is_stale = run.links_mark not in (None, run.ledger.links_mark) and run.ledger.in_state(State.ACCEPTED)
    if (outcome := silver_layer(run, Request()) if is_stale else Outcome()).stop:
        return outcome
    with run.stage("gold"):
        # Gold that reads other feeds need not wait for a first delivery of its own.
        models = models_of(run) if run.lake.silver.version != ABSENT or run.contract.links else []
        models = with_upstream(models, (model for model in models if model.links or run.lake.silver.snapshot()))
        outcome += release(run, models, named)
        while not outcome.stop and (behind := [model for model in models if backfill or model.is_behind]):
            run.engine.warm()
            from sluice.gold.gates import stops_among, try_tables
            from sluice.gold.publish import publish
            from sluice.gold.silver_rows import Silver

            trials = try_tables(run, behind, Silver(run), backfill)
            if not (holds and stops_among(trials)):
                return outcome + publish(run, trials)
            outcome += hold_those_at_fault(run, models, trials)
        return outcome


def stop_if_all_were_refused(run: Run, so_far: Outcome) -> Outcome:
    is_waiting = any(delivery.state is State.PENDING for delivery in run.changed)
    if so_far.set_aside and not so_far.accepted and not is_waiting:
        return Outcome(stop=stopped(run.contract.feed, so_far, UNTOUCHED).stop)
    return Outcome()
