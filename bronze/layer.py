"""The bronze layer: a source's offers in, pending deliveries out."""

from collections.abc import Sequence
from dataclasses import replace

from sluice.bronze.deliveries import Proposer, land_new
from sluice.bronze.late_raw import keep_late
from sluice.bronze.sources.base import Incomplete, Offer, Source
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import SAME_NAME, SCHEMA, GateResult
from sluice.lakehouse.ledger.deliveries import SET_ASIDE, Delivery, State
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.run import Run
from sluice.lakehouse.stops import UNTOUCHED, refusal, stopped
from sluice.lakehouse.wording import counted


def update_bronze(run: Run, source: Source, mode: Proposer) -> Outcome:
    found = source.offers(run)
    gaps = [each for each in found if isinstance(each, GateResult)]
    if any(each.stops for each in gaps):
        return stopped(run.contract.feed, Outcome(gaps), UNTOUCHED)
    unavailable = _unavailable(run, mode, [each for each in found if isinstance(each, SluiceError)])
    offers = [each for each in found if isinstance(each, Offer)]
    keep_late(run, offers)
    follow_the_columns(run)
    new = land_new(run, mode, offers, source.roots)
    if new.errors and source.goes_on_from_its_last:
        raise new.errors[0]
    unavailable += _unavailable(run, mode, new.errors)
    arrivals, were_aside = new.arrivals, {each.delivery for each in run.ledger.in_state(*SET_ASIDE)}
    mode.propose(arrivals, new.rows)
    if files := [file for own in new.rows.written.values() for file in own]:
        run.lake.bronze.commit(run.author, run.lake.bronze_layout, files)
    if arrivals.changed:
        run.record(arrivals.changed.values())
    offered = [each.delivery for each in map(arrivals.delivery_at, arrivals.sights) if each]
    known = (were_aside - set(arrivals.landed)) | set(new.reported)
    refused = [each for name, each in arrivals.changed.items() if each.state in SET_ASIDE and name not in known]
    outcome = replace(unavailable, gates=[*gaps, *map(refusal, refused)], set_aside=refused, offered=offered)
    return stopped(run.contract.feed, outcome, UNTOUCHED) if refused and mode.needs_every_delivery else outcome


def follow_the_columns(run: Run, is_asked_to: bool = False) -> None:
    """Types bronze again if the contract's columns, or the way that files are read, have changed."""
    landed = [delivery for delivery in run.ledger.deliveries.values() if delivery.rows is not None]
    has_changed = any(delivery.read_with != run.contract.reading_digest for delivery in landed)
    if has_changed or (is_asked_to and landed):
        from sluice.bronze.retype import retype

        retype(run)
        why = ", because the contract's `columns` or `read` changed" if has_changed else ""
        run.tell(f"Typed {counted(len(landed), 'delivery')} in bronze again{why}.")


def read_again(run: Run, old: Delivery) -> Delivery:
    """A file that never reached bronze is landed from its raw form. It stays out of silver."""
    from sluice.bronze.landing import Landed, Landing, land_all
    from sluice.bronze.typed_rows import Strictness

    if old.rows is not None:
        return old
    if old.copy_of:
        raise SluiceError(f"{old.label} holds the same rows as the delivery {old.copy_of}. Name that one.")
    if not old.raw:
        raise SluiceError(f"{old.label} could not be read, and was not kept. Deliver it again.")
    strictness = Strictness.MAY_LACK_COLUMNS if SCHEMA in run.waivers else Strictness.WHOLE
    [landed] = land_all(run, [Landing.from_its_raw_form(run, run.ledger.deliveries, old, strictness)])
    if not isinstance(landed, Landed):
        raise landed if isinstance(landed, SluiceError) else SluiceError(f"{old.label} cannot be read. {landed.cause}")
    if landed.files:
        run.lake.bronze.commit(run.author, run.lake.bronze_layout, landed.files)
    # It has not been compared with the others of its name yet.
    new = replace(landed.delivery, read_with=run.contract.reading_digest)
    if old.state in SET_ASIDE:
        new = replace(new, state=State.HELD, stopped_by=[*old.stopped_by, *([] if old.period else [SAME_NAME])])
    run.record([new])
    return run.ledger.deliveries[old.delivery]


def _unavailable(run: Run, mode: Proposer, errors: Sequence[SluiceError]) -> Outcome:
    if errors and mode.needs_every_delivery:
        raise errors[0]
    waiting = [error.path for error in errors if isinstance(error, Incomplete)]
    for path in waiting:
        run.tell(f"{path} is still being written, and waits for a later run.")
    return Outcome(problems=[str(error) for error in errors if not isinstance(error, Incomplete)], waiting=waiting)
