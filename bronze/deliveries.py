"""Which offers are new: landing those, and noticing the ones whose rows are there already."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from sluice.bronze.sources.base import Offer
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.arrivals import Arrivals
from sluice.lakehouse.ledger.deliveries import SET_ASIDE, Delivery, State
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import DataFile


class Proposer(Protocol):
    """Bronze's part of a load mode."""

    needs_every_delivery: bool

    def propose(self, arrivals: Arrivals) -> None: ...

    def takes_the_place_of(self, new: Delivery, earlier: Delivery, arrivals: Arrivals) -> bool: ...


@dataclass(frozen=True)
class NewDeliveries:
    files: list[DataFile] = field(default_factory=list)  # written, and not yet committed
    refused: list[str] = field(default_factory=list)
    errors: list[SluiceError] = field(default_factory=list)


def land_new(run: Run, mode: Proposer, arrivals: Arrivals, offers: Sequence[Offer]) -> NewDeliveries:
    first = {offer.digest: offer for offer in reversed(offers)}
    unread = [offer for offer in offers if first[offer.digest] is offer and _is_unread(run, mode, arrivals, offer)]
    if not unread:
        return NewDeliveries()
    # The readers are slow to import, and a run with nothing new does without them.
    from sluice.bronze.landing import Landing, Refused, land

    contract, layout, allow_missing = run.contract, run.lake.bronze_layout, "input.schema" in run.waivers
    tasks = [Landing(offer, contract.columns, contract.read, layout, allow_missing) for offer in unread]
    copies, refused, errors = _Copies(run, mode, arrivals), [], []
    for offer, result in zip(unread, run.engine.each(land, tasks), strict=True):
        period = run.period.name if run.period else None
        new = Delivery(offer.digest[:16], State.PENDING, offer.path, offer.digest, period)
        new = replace(new, read_with=contract.reading_digest)
        if isinstance(result, SluiceError):
            errors.append(result)
            arrivals.forget(offer.digest)
        elif isinstance(result, Refused):
            earlier = arrivals.known.get(new.delivery)
            if mode.needs_every_delivery or run.waivers or not earlier or earlier.state is State.SUPERSEDED:
                refused.append(new.delivery)
            else:
                run.tell(f"{new.path} stays set aside under the new columns. {result.cause}")
            state = State.REJECTED if result.gate == "input.readable" else State.HELD
            arrivals.change(new, state=state, stopped_by=[result.gate], cause=result.cause)
        else:
            for note in result.notes:
                run.tell(f"warning: {new.path}: {note}")
            rows = sum(file.rows for file in result.files)
            new = replace(new, rows=rows, checksum=result.checksum, decimal_mark=result.decimal_mark)
            arrivals.change(copies.add(new, result.files))
    arrivals.landed.update(copies.files)
    return NewDeliveries([file for files in copies.files.values() for file in files], refused, errors)


def _is_unread(run: Run, mode: Proposer, arrivals: Arrivals, offer: Offer) -> bool:
    known = arrivals.delivery_at(offer.path)
    if known is None or known.rows is not None:
        return known is None
    if mode.needs_every_delivery or arrivals.is_back(offer.path, known):
        return True
    may_read_now = known.read_with != run.contract.reading_digest or set(known.stopped_by) & set(run.waivers)
    return known.state in SET_ASIDE and bool(may_read_now)


class _Copies:
    """Tells the deliveries that repeat another's rows in other bytes."""

    def __init__(self, run: Run, mode: Proposer, arrivals: Arrivals) -> None:
        self._run, self._mode, self._arrivals = run, mode, arrivals
        self.files: dict[str, list[DataFile]] = {}  # by delivery, what bronze is to keep
        self._alike: dict[tuple[int | None, str | None], list[Delivery]] = defaultdict(list)
        for known in run.ledger.deliveries.values():
            if known.rows and not known.parent and not known.copy_of:
                self._alike[known.rows, known.checksum].append(known)

    def add(self, new: Delivery, files: list[DataFile]) -> Delivery:
        from sluice.bronze.copies import Comparison, Likeness, compare

        self.files[new.delivery], alike = files, self._alike[new.rows, new.checksum]
        for original in alike:
            task = Comparison(self._run.contract.arrow_schema, self._uris(new), self._uris(original))
            [likeness] = self._run.engine.each(compare, [task])
            takes_its_place = self._mode.takes_the_place_of(new, original, self._arrivals)
            if likeness is Likeness.DIFFERENT or (likeness is Likeness.SAME_BUT_FOR_RESCUED and takes_its_place):
                continue
            if likeness is Likeness.SAME:
                # Bronze has every value already. With other undeclared values, the copy is kept there too.
                del self.files[new.delivery]
                new = replace(new, rows=None)
            self._run.tell(f"{new.path} holds the same rows as {original.path}, so they are not counted again.")
            cause = "It repeats another delivery's rows."
            return replace(new, state=State.SUPERSEDED, copy_of=original.delivery, cause=cause)
        alike += [new] if new.rows else []
        return new

    def _uris(self, delivery: Delivery) -> list[str]:
        bronze = self._run.lake.bronze
        found = self.files.get(delivery.delivery) or bronze.files_by_partition()[delivery.delivery]
        return [f"{bronze.uri}/{file.path}" for file in found]
