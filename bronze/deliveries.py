"""Which offers are new: landing those, and noticing the ones whose rows are there already."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

from sluice.bronze.identity import identify, is_empty, new_delivery
from sluice.bronze.raw import Kept, kept_offer
from sluice.bronze.sources.base import Offer
from sluice.bronze.stored_rows import StoredRows
from sluice.lakehouse import storage
from sluice.lakehouse.contract.matching import folder_values, path_values
from sluice.lakehouse.contract.model import digest_of
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import READABLE, SAME_NAME, SCHEMA
from sluice.lakehouse.ledger.arrivals import Arrivals, Rows, Sight
from sluice.lakehouse.ledger.deliveries import SET_ASIDE, Delivery, State
from sluice.lakehouse.run import Run
from sluice.lakehouse.wording import counted

if TYPE_CHECKING:
    from sluice.bronze.landing import Landed, Refused

_REPEATS = "It repeats another delivery's rows."


class Proposer(Protocol):
    """Bronze's part of a load mode."""

    needs_every_delivery: bool

    def propose(self, arrivals: Arrivals, rows: Rows) -> None: ...


@dataclass
class NewDeliveries:
    arrivals: Arrivals
    rows: StoredRows  # with the files that are written, and not yet committed
    reported: list[str] = field(default_factory=list)  # refused, and not for the first time
    errors: list[SluiceError] = field(default_factory=list)


def land_new(run: Run, mode: Proposer, offers: Sequence[Offer], roots: Sequence[str]) -> NewDeliveries:
    period = run.period.name if run.period else None
    arrivals = Arrivals(run.ledger, identify(run.contract, run.ledger.deliveries.values(), offers, period), roots)
    new = NewDeliveries(arrivals, StoredRows(run, arrivals))
    kept = [] if mode.needs_every_delivery else list(_kept_and_unread(run, arrivals))
    _land(run, mode, new, [*kept, *_unread(run, mode, arrivals, offers)])
    if any(is_empty(arrivals.known[name]) for name in arrivals.landed):
        # Only now is it known that others with those bytes are deliveries of their own.
        offers = [offer for offer in offers if offer.path in arrivals.sights]
        arrivals.sights = {s.path: s for s in identify(run.contract, arrivals.known.values(), offers, period)}
        _land(run, mode, new, list(_unread(run, mode, arrivals, offers)))
    for sight in list(arrivals.sights.values()):
        _note_the_same_bytes(run, arrivals, sight)
    return new


def _unread(run: Run, mode: Proposer, arrivals: Arrivals, offers: Sequence[Offer]) -> Iterator[tuple[Offer, Delivery]]:
    taken = set(arrivals.landed)
    numbers = {offer.path: next(arrivals.numbers) for offer in offers}
    # Of a file and its copy, the one under a known name is the delivery: only there can it take another's place.
    for offer in sorted(offers, key=lambda offer: not arrivals.at(offer.path)):
        sight = arrivals.sights[offer.path]
        known = arrivals.known.get(sight.delivery)
        if sight.delivery in taken or (known and known.rows is not None):
            continue
        new = new_delivery(offer, sight.delivery, run.period.name if run.period else None)
        new = replace(new, seen=numbers[offer.path])
        if known:
            new = replace(new, raw=known.raw, raw_after=known.raw_after, size=known.size)
        is_retried = known and (_may_be_read_now(run, known) or _is_placed_better(run, known, offer))
        is_back = known and known.state is State.SUPERSEDED and arrivals.at(offer.path)[-1:] not in ([], [known])
        stays_out = known and known.state is State.WITHDRAWN and known.period == new.period and not sight.is_named
        is_needed = mode.needs_every_delivery and not stays_out
        if not known or is_retried or (not known.copy_of and (is_back or is_needed)):
            taken.add(sight.delivery)
            yield offer, replace(new, seen=known.last_seen) if known and is_retried else new


def _kept_and_unread(run: Run, arrivals: Arrivals) -> Iterator[tuple[Offer, Delivery]]:
    """Those that have left the source."""
    offered = {sight.delivery for sight in arrivals.sights.values()}
    for each in run.ledger.deliveries.values():
        is_due = each.rows is None and each.raw and each.read_with != run.contract.reading_digest
        if is_due and each.delivery not in offered and _may_be_read_now(run, each):
            again = replace(each, state=State.PENDING, copy_of=None, stopped_by=[], cause=None)
            yield kept_offer(run.lake.bronze.uri, arrivals.known, each), again


def _may_be_read_now(run: Run, known: Delivery) -> bool:
    is_read_otherwise = known.read_with != run.contract.reading_digest
    return bool(known.state in SET_ASIDE or known.copy_of) and (is_read_otherwise or run.waives(known))


def _is_placed_better(run: Run, known: Delivery, offer: Offer) -> bool:
    if known.state is not State.HELD or offer.path == known.path:
        return False
    then, now = (path_values(path, run.contract.columns) for path in (known.path, offer.path))
    return bool(now.keys() - then.keys())


def _land(run: Run, mode: Proposer, new: NewDeliveries, unread: Sequence[tuple[Offer, Delivery]]) -> None:
    if not unread:
        return
    # The readers are slow to import, and a run with nothing new does without them.
    from sluice.bronze.erasure.columns import blanking_of
    from sluice.bronze.landing import Landing, Refused, land_all
    from sluice.bronze.typed_rows import Strictness

    contract, arrivals = run.contract, new.arrivals
    unread = [(offer, replace(each, read_with=contract.reading_digest)) for offer, each in unread]
    tasks = [
        Landing(
            offer,
            each,
            contract.columns,
            contract.read,
            run.lake.bronze_layout,
            Strictness.MAY_LACK_COLUMNS if SCHEMA in run.waivers else Strictness.WHOLE,
            blanking_of(run),
            next(reversed(arrivals.at(offer.path)), None),
        )
        for offer, each in unread
    ]
    for task, result in zip(tasks, land_all(run, tasks), strict=True):
        if isinstance(result, SluiceError):
            new.errors.append(result)
            arrivals.sights = {p: s for p, s in arrivals.sights.items() if s.delivery != task.delivery.delivery}
            continue
        if isinstance(result, Refused):
            _set_aside(run, mode, new, result)
        else:
            _take(run, new, result)
        arrivals.landed.append(task.delivery.delivery)


def _set_aside(run: Run, mode: Proposer, new: NewDeliveries, refused: Refused) -> None:
    delivery, before = refused.delivery, new.arrivals.known.get(refused.delivery.delivery)
    if before and before.copy_of:
        new.arrivals.change(before, read_with=delivery.read_with)
        return
    if before and before.state in SET_ASIDE and not (mode.needs_every_delivery or run.waivers):
        run.tell(f"{delivery.label} stays set aside under the new columns. {refused.cause}")
        new.reported.append(delivery.delivery)
    state = State.REJECTED if refused.gate == READABLE else State.HELD
    new.arrivals.change(delivery, state=state, stopped_by=[refused.gate], cause=refused.cause)


def _take(run: Run, new: NewDeliveries, landed: Landed) -> None:
    delivery = landed.delivery
    for note in landed.notes:
        run.tell(f"warning: {delivery.path}: {note}")
    if landed.blanked:
        run.tell(f"{delivery.path}: Values that were erased are blanked in {counted(landed.blanked, 'row')}.")
    if (original := new.rows.add(delivery, landed.files)) and _may_undo_later_changes(run, new.arrivals, original):
        cause = f"It has the rows of {original.label}, and other changes came between. If it is no repeat, run again "
        cause += "with --same-name adds. If it is one, withdraw it."
        delivery = replace(delivery, state=State.HELD, stopped_by=[SAME_NAME], cause=cause)
    elif original:
        del new.rows.written[delivery.delivery]
        run.tell(f"{delivery.path} holds the same rows as {original.label}, so they are not counted again.")
        delivery = replace(delivery, state=State.SUPERSEDED, rows=None, copy_of=original.delivery, cause=_REPEATS)
    new.arrivals.change(delivery)
    for twin in new.rows.with_the_bytes_of(delivery):
        if delivery.rows and not storage.exists(twin.where):
            run.tell(
                f"warning: {delivery.path} has the bytes of {twin.label}, but its path gives other values, so both "
                f"count. If it was only renamed: {run.command_line('withdraw', twin.delivery, '--note', 'WHY')}"
            )


def _may_undo_later_changes(run: Run, arrivals: Arrivals, original: Delivery) -> bool:
    files = (each for each in arrivals.known.values() if each.is_current and each.rows and not each.parent)
    return run.contract.counts_in_order_of_arrival and any(each.last_seen > original.last_seen for each in files)


def _note_the_same_bytes(run: Run, arrivals: Arrivals, sight: Sight) -> None:
    delivery, path = arrivals.known[sight.delivery], sight.path
    if path in (delivery.path, delivery.place):
        return
    is_noted = bool(delivery.raw and delivery.rows and not run.period and delivery.state is not State.SUPERSEDED)
    there = arrivals.sights.get(delivery.where)
    is_still_there = there.delivery == delivery.delivery if there else storage.exists(delivery.where)
    if not ((is_noted or sight.is_fresh) and is_still_there) or storage.real(delivery.where) == storage.real(path):
        return
    then, now = folder_values(delivery.path), folder_values(path)
    keys = [key for key in then if key in now and then[key] != now[key]]
    advice = f" If the folder's {keys[0]} tells them apart, declare it as a column." if keys else ""
    run.tell(f"{path} has the bytes that came as {delivery.label}, so they are not counted again.{advice}")
    if is_noted and delivery.raw:
        # An edit may give its path a meaning, when the file itself is long gone.
        copy = Delivery(digest_of(delivery.digest, path), State.SUPERSEDED, path, delivery.digest, cause=_REPEATS)
        copy = Kept(delivery.raw, delivery.size or 0, delivery.raw_after).of(copy)
        known = {"name": sight.name, "seen": next(arrivals.numbers), "read_with": delivery.read_with}
        arrivals.change(copy, copy_of=delivery.delivery, **known)
        arrivals.sights[path] = replace(sight, is_fresh=True)  # Also if a run that died saw it first.
