"""The deliveries that a run is offered, and the changes that they make to the ledger until those are recorded."""

import itertools
from collections import ChainMap, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Protocol

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import Delivery, Ledger, State, stretches_of


@dataclass(frozen=True)
class Sight:
    """What lies at a path of the source."""

    path: str
    name: str
    delivery: str
    is_fresh: bool = False  # no earlier run saw it there
    is_named: bool = False  # the user gave this very file


class Kinship(Enum):
    """How a file's rows relate to those of an earlier one."""

    GREW = auto()
    CORRECTS = auto()
    OTHER_KEYS = auto()
    OTHER_ROWS = auto()  # there is no key to go by, and no row recurs
    OVERLAPS = auto()


@dataclass(frozen=True)
class Evidence:
    kinship: Kinship
    said: str  # in counts, and with no value
    known_rows: int = 0  # of a file that grew


class Rows(Protocol):
    """What only bronze can do."""

    def weigh(self, earlier: Delivery, new: Delivery) -> Evidence | None:
        """None if the earlier one has no row that can be read."""

    def lies_elsewhere(self, earlier: Delivery) -> bool:
        """Whether its bytes are in a part of the contract's source that this run is not given."""

    def cut(self, new: Delivery, known_rows: int) -> Delivery:
        """The same delivery without its first rows. It must have landed in this run."""


class Arrivals:
    def __init__(self, ledger: Ledger, sights: Iterable[Sight] = (), roots: Iterable[str] = ()) -> None:
        """`roots` are the folders that the run is given, also if they are empty or missing."""
        self.ledger, self.sights = ledger, {sight.path: sight for sight in sights}
        self.changed: dict[str, Delivery] = {}
        self.known = ChainMap(self.changed, ledger.deliveries)
        self.landed: list[str] = []  # read in this run, with or without success
        self.numbers = itertools.count(ledger.next_arrival)
        self.roots = {sight.path.removesuffix(sight.name) for sight in self.sights.values()} | set(roots)
        self._by_place: dict[str, set[str]] = defaultdict(set)
        self._by_name: dict[str | None, set[str]] = defaultdict(set)
        for delivery in ledger.deliveries.values():
            self._index(delivery)

    def _index(self, delivery: Delivery) -> None:
        if not delivery.parent:
            self._by_place[delivery.where].add(delivery.delivery)
            self._by_name[delivery.name].add(delivery.delivery)

    def delivery_at(self, path: str) -> Delivery | None:
        """The delivery that holds the rows of what lies there."""
        delivery = self.known.get(self.sights[path].delivery) if path in self.sights else None
        return self.known[delivery.copy_of] if delivery and delivery.copy_of else delivery

    def stretches(self, delivery: Delivery) -> list[Delivery]:
        return stretches_of(self.known, delivery)

    def at(self, place: str) -> list[Delivery]:
        """In the order in which they were seen there."""
        found = (self.known[name] for name in self._by_place.get(place, ()))
        return sorted((e for e in found if e.where == place and not e.copy_of), key=lambda each: each.last_seen)

    def other_place_of(self, sight: Sight) -> str | None:
        """Where that name was last seen in a folder that this run is not given."""
        found = (self.known[name] for name in self._by_name.get(sight.name, ()))
        found = (each for each in found if each.name == sight.name and each.root not in self.roots)
        found = (each for each in found if each.where != sight.path)
        last = max(found, key=lambda each: each.last_seen, default=None)
        return last.where if last else None

    def move_all(self, place: str, to: Sight) -> None:
        for each in self.at(place):
            self.change(each, place=to.path, name=to.name)

    def change(self, delivery: Delivery, **changes: Any) -> Delivery:
        self.changed[delivery.delivery] = new = replace(delivery, **changes)
        self._index(new)
        return new

    def see(self, delivery: Delivery, sight: Sight) -> Delivery:
        """It is the newest under that name."""
        return self.change(delivery, place=sight.path, name=sight.name, seen=next(self.numbers), has_vacated=False)

    def propose(self, delivery: Delivery, **changes: Any) -> Delivery:
        if delivery.is_mistyped:
            raise SluiceError(
                f"{delivery.label} cannot be typed as the contract's columns now say. "
                "Deliver it again in a form that they can read."
            )
        fresh: dict[str, Any] = {"cause": None, "stopped_by": [], "waived": [], "arrival": next(self.numbers)}
        return self.change(delivery, state=State.PENDING, seen=delivery.last_seen, **fresh | changes)
