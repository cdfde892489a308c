"""Every change of a delivery's state.

A commit here is what makes the commits before it count: it names the versions of bronze, quarantine and silver
that belong to the states it records. Anything newer in those tables is the work of a run that died.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.records import Records
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import ABSENT, Author, Table
from sluice.lakehouse.wording import first_of


class State(StrEnum):
    PENDING = "pending"
    ACCEPTED = "accepted"
    HELD = "held"
    REJECTED = "rejected"
    SUPERSEDED = "superseded"
    WITHDRAWN = "withdrawn"


SET_ASIDE = (State.HELD, State.REJECTED)


@dataclass(frozen=True, slots=True)
class Delivery:
    delivery: str  # the first 16 digits of the digest
    state: State
    path: str
    digest: str
    period: str | None = None
    parent: str | None = None  # for a correction: the delivery whose rows it corrects
    copy_of: str | None = None  # the delivery that holds the same rows in other bytes
    arrival: int = 0
    rows: int | None = None  # None until it is in bronze
    good: int = 0
    quarantined: int = 0
    duplicates: int = 0
    leaving: bool = False  # accepted, but not among the newest files given for its period
    stopped_by: list[str] = field(default_factory=list)  # gates
    cause: str | None = None
    note: str | None = None
    waived: list[str] = field(default_factory=list)
    checksum: str | None = None
    decimal_mark: str | None = None
    # Digests of what it was last read, tagged and judged with, and of the lines that were then found bad.
    read_with: str | None = None
    tagged_with: str | None = None
    judged_with: str | None = None
    bad_lines: str | None = None
    event: int = 0
    run_id: str = ""
    user: str = ""
    recorded_at: datetime | None = None
    silver_version: int = ABSENT

    @property
    def label(self) -> str:
        return f"the correction {self.delivery}" if self.parent else self.path


class Ledger:
    def __init__(self, lake: Lake) -> None:
        self._lake, self._records = lake, Records(lake.deliveries, Delivery)

    @cached_property
    def events(self) -> list[Delivery]:
        return sorted(self._records.read(), key=lambda event: event.event)

    @cached_property
    def deliveries(self) -> dict[str, Delivery]:
        return {event.delivery: event for event in self.events}

    def first_event(self, delivery: Delivery) -> Delivery:
        return next((event for event in self.events if event.delivery == delivery.delivery), delivery)

    def as_of(self, silver_version: int) -> dict[str, Delivery]:
        return {event.delivery: event for event in self.events if event.silver_version <= silver_version}

    def in_state(self, *states: State) -> list[Delivery]:
        found = [delivery for delivery in self.deliveries.values() if delivery.state in states]
        return sorted(found, key=lambda delivery: delivery.arrival)

    def origin(self, delivery: Delivery) -> Delivery:
        """The source file that a correction goes back to."""
        while delivery.parent:
            delivery = self.deliveries[delivery.parent]
        return delivery

    @property
    def next_arrival(self) -> int:
        return max((delivery.arrival for delivery in self.deliveries.values()), default=0) + 1

    def find(self, text: str, preferred: Iterable[State] = (State.ACCEPTED,)) -> Delivery:
        """The delivery that an id, the start of one, a path or a file's name stands for."""
        found = [
            delivery
            for delivery in self.deliveries.values()
            if (len(text) >= 6 and delivery.digest.startswith(text.lower()))
            or (not delivery.parent and f"/{delivery.path}".endswith("/" + text.removeprefix("./")))
        ]
        found = next(filter(None, ([each for each in found if each.state is state] for state in preferred)), found)
        if len(found) != 1:
            several = ", ".join(first_of([delivery.delivery for delivery in found]))
            problem = f"names several deliveries: {several}" if found else "names no delivery"
            raise SluiceError(f"{text} {problem}. Give an id from `sluice status`.")
        return found[0]

    def settled_version(self, table: Table) -> int:
        version = self._lake.deliveries.mark(table.name)
        return ABSENT if version is None else version

    def record(self, author: Author, changed: Iterable[Delivery]) -> list[Delivery]:
        """Record new states, and with them settle the present versions of the tables."""
        now, first, silver = datetime.now(UTC), len(self.events) + 1, self._lake.silver.version
        events = [
            replace(new, event=number, run_id=author.run_id, user=author.user, recorded_at=now, silver_version=silver)
            for number, new in enumerate(changed, first)
        ]
        known = self.deliveries
        self._records.append(author, events, marks={table.name: table.version for table in self._lake.row_tables})
        self.events.extend(events)
        known.update((event.delivery, event) for event in events)
        return events
