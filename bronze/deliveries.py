"""What the files of a run mean for the ledger: which are new, repeated, back again or replaced."""

import itertools
from collections import ChainMap, defaultdict
from dataclasses import replace
from typing import Any

from sluice.bronze.sources.files import Found
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import Delivery, State
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import DataFile

_SET_ASIDE = (State.HELD, State.REJECTED)


class Arrivals:
    """The files of one run, and the changes that they make until those are committed together."""

    def __init__(self, run: Run, digests: dict[Found, str]) -> None:
        self._run, self.digests = run, digests
        self.changed: dict[str, Delivery] = {}
        self.known = ChainMap(self.changed, run.ledger.deliveries)
        self.landed: dict[str, list[DataFile]] = {}
        self.refused: list[str] = []
        self._numbers = itertools.count(run.ledger.next_arrival)
        self.at_path: dict[str, list[Delivery]] = defaultdict(list)
        for delivery in run.ledger.in_state(State.PENDING, State.ACCEPTED, *_SET_ASIDE):
            self.at_path[delivery.path].append(delivery)

    def to_land(self) -> dict[Found, str]:
        first = {digest: file for file, digest in reversed(self.digests.items())}
        return {
            file: digest for file, digest in self.digests.items() if first[digest] is file and self._is_unread(file)
        }

    def _is_unread(self, file: Found) -> bool:
        run, known = self._run, self.delivery_of(file)
        if known is None or known.rows is not None:
            return known is None
        if run.period or self.is_back(file, known):
            return True
        may_read_now = known.read_with != run.contract.reading_digest or set(known.stopped_by) & set(run.waivers)
        return known.state in _SET_ASIDE and bool(may_read_now)

    def delivery_of(self, file: Found) -> Delivery | None:
        """The delivery that holds a file's rows."""
        delivery = self.known.get(self.digests[file][:16])
        return self.known[delivery.copy_of] if delivery and delivery.copy_of else delivery

    def is_back(self, file: Found, delivery: Delivery) -> bool:
        """Bytes that were replaced have returned to their path."""
        return delivery.state is State.SUPERSEDED and delivery.path == file.path and bool(self.at_path.get(file.path))

    def forget(self, digest: str) -> None:
        self.digests = {file: other for file, other in self.digests.items() if other != digest}

    def change(self, delivery: Delivery, **changes: Any) -> None:
        self.changed[delivery.delivery] = replace(delivery, **changes)

    def propose(self, delivery: Delivery, file: Found) -> None:
        period = self._run.period and self._run.period.name
        fresh: dict[str, Any] = {"cause": None, "stopped_by": [], "waived": [], "arrival": next(self._numbers)}
        self.change(delivery, state=State.PENDING, path=file.path, period=period, **fresh)

    def commit(self) -> None:
        run = self._run
        if files := [file for files in self.landed.values() for file in files]:
            run.lake.bronze.commit(run.author, run.lake.bronze_layout, files)
        if self.changed:
            run.record(self.changed.values())


def propose_period(run: Run, arrivals: Arrivals) -> None:
    """The files are the whole of the period."""
    assert run.period
    given: dict[str, Found] = {}
    for file in arrivals.digests:
        delivery = arrivals.delivery_of(file)
        assert delivery
        if (first := given.setdefault(delivery.delivery, file)) is not file:
            run.tell(f"{file.path} holds the same rows as {first.path}: given twice, they count once.")
        elif delivery.state is State.ACCEPTED and delivery.period != run.period.name:
            raise SluiceError(
                f"{file.path} is already published for {delivery.period}, and its rows must not count twice. "
                f"Leave it out, or take it back: {run.command_line('withdraw', delivery.delivery, '--note', 'WHY')}"
            )
        elif delivery.state is not State.ACCEPTED and delivery.rows is not None:
            arrivals.propose(delivery, file)
    for delivery in run.ledger.in_state(State.PENDING, State.ACCEPTED, *_SET_ASIDE):
        if delivery.period != run.period.name or delivery.parent:
            continue
        is_left_out = delivery.delivery not in given
        if delivery.state is State.ACCEPTED and delivery.leaving != is_left_out:
            arrivals.change(delivery, leaving=is_left_out)
        elif delivery.state is not State.ACCEPTED and is_left_out:
            arrivals.change(delivery, state=State.SUPERSEDED, cause="Other files were given for its period.")


def propose_additions(run: Run, arrivals: Arrivals) -> None:
    """The files add to what is there."""
    proposed = set()
    for file in arrivals.digests:
        if (delivery := arrivals.delivery_of(file)) is None or delivery.delivery in proposed:
            continue
        if delivery.rows is not None and (delivery.delivery in arrivals.landed or arrivals.is_back(file, delivery)):
            arrivals.propose(delivery, file)
            proposed.add(delivery.delivery)
        # What never passed gives way at once. What is in silver stays until the new bytes pass the gates.
        is_current = delivery.state is State.ACCEPTED and delivery.path == file.path
        for earlier in arrivals.at_path.get(file.path, ()):
            gives_way = earlier.state in _SET_ASIDE or (earlier.state is State.PENDING and is_current)
            if earlier.delivery != delivery.delivery and gives_way:
                arrivals.change(earlier, state=State.SUPERSEDED, cause="Its path holds other bytes now.")
