"""The bronze layer: a source's offers in, pending deliveries out."""

from collections.abc import Sequence
from dataclasses import replace

from sluice.bronze.deliveries import Proposer, land_new
from sluice.bronze.sources.base import Incomplete, Offer, Source
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.arrivals import Arrivals
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.run import Run
from sluice.lakehouse.stops import UNTOUCHED, refusal, stopped
from sluice.lakehouse.wording import counted


def update_bronze(run: Run, source: Source, mode: Proposer) -> Outcome:
    found = source.offers(run.lake, run.engine, run.author)
    unavailable = _unavailable(run, mode, [each for each in found if isinstance(each, SluiceError)])
    offers = [each for each in found if isinstance(each, Offer)]
    arrivals = Arrivals(run.ledger, {offer.path: offer.digest for offer in offers})
    landed = land_new(run, mode, arrivals, offers)
    unavailable += _unavailable(run, mode, landed.errors)
    mode.propose(arrivals)
    if landed.files:
        run.lake.bronze.commit(run.author, run.lake.bronze_layout, landed.files)
    if arrivals.changed:
        run.record(arrivals.changed.values())
    offered = [each.delivery for each in map(arrivals.delivery_at, arrivals.digests) if each]
    refused = [run.ledger.deliveries[name] for name in landed.refused]
    outcome = replace(unavailable, gates=list(map(refusal, refused)), set_aside=refused, offered=offered)
    return stopped(run.contract.feed, outcome, UNTOUCHED) if refused and mode.needs_every_delivery else outcome


def follow_the_columns(run: Run) -> None:
    """Types bronze again if the contract's columns have changed."""
    landed = [delivery for delivery in run.ledger.deliveries.values() if delivery.rows is not None]
    if any(delivery.read_with != run.contract.reading_digest for delivery in landed):
        from sluice.bronze.retype import retype

        retype(run.lake, run.ledger, run.engine, run.author, landed)
        run.tell(f"The contract's columns changed: {counted(len(landed), 'delivery')} in bronze got the new types.")


def _unavailable(run: Run, mode: Proposer, errors: Sequence[SluiceError]) -> Outcome:
    if errors and mode.needs_every_delivery:
        raise errors[0]
    waiting = [error.path for error in errors if isinstance(error, Incomplete)]
    for path in waiting:
        run.tell(f"{path} is still being written, and waits for a later run.")
    return Outcome(problems=[str(error) for error in errors if not isinstance(error, Incomplete)], waiting=waiting)
