"""Every change of a delivery's state.

A commit here is what makes the commits before it count: it names the versions of bronze, quarantine and silver
that belong to the states it records. Anything newer in those tables is the work of a run that died.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import SAME_NAME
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


CELLS = ".cells"
SET_ASIDE = (State.HELD, State.REJECTED)


@dataclass(frozen=True, slots=True)
class Delivery:
    delivery: str  # the first 16 digits of the digest, unless another delivery has those
    state: State
    path: str  # where it arrived
    digest: str
    period: str | None = None
    parent: str | None = None  # for a correction: the delivery whose rows it corrects
    copy_of: str | None = None  # the delivery that holds the same rows in other bytes
    arrival: int = 0
    rows: int | None = None  # None until it is in bronze
    good: int = 0
    quarantined: int = 0
    duplicates: int = 0
    leaving: bool = False  # accepted, but not among its period's newest files, or gone from its file
    stopped_by: list[str] = field(default_factory=list)  # gates
    cause: str | None = None
    note: str | None = None
    waived: list[str] = field(default_factory=list)
    checksum: str | None = None
    decimal_mark: str | None = None  # only format 1 noted it, for want of a raw form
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
    place: str | None = None  # where it lay when it was last seen, if it has moved
    name: str | None = None  # the end of that, within the source
    seen: int = 0  # orders the deliveries that had one name
    has_vacated: bool = False  # what followed it under its name has moved away, so new bytes there are new
    replaces: list[str] = field(default_factory=list)  # they leave silver when it enters
    # For the new rows of a file that grew: the delivery before, and how many rows and lines that had.
    extends: str | None = None
    skips: int = 0
    after_line: int = 0
    first_row: str | None = None  # a digest
    size: int | None = None
    raw: str | None = None  # the file of its raw form
    raw_after: str | None = None  # the delivery whose raw form comes before that
    part: str | None = None  # the sheet or the array that its rows come from
    is_mistyped: bool = False  # it could not be read again after an edit, and must stay out of silver
    lookups: list[str] = field(default_factory=list)  # NAME=DIGEST of those that it was tagged with
    sent_checksum: str | None = None  # of its rows before any was blanked, while the columns stay as they were
    conflicts: int = 0  # its open rows whose key and sequence another change has too
    formulas: list[str] = field(default_factory=list)  # digests of the assignments that its rows have been through

    @property
    def where(self) -> str:
        return self.place or self.path

    @property
    def root(self) -> str:
        return self.where.removesuffix(self.name or "")

    @property
    def last_seen(self) -> int:
        return self.seen or self.arrival

    @property
    def is_current(self) -> bool:
        return self.state in (State.ACCEPTED, State.PENDING)

    @property
    def is_held_by_gold(self) -> bool:
        return self.state is State.HELD and ":" in (self.judged_with or "")

    @property
    def is_in_cells(self) -> bool:
        """An erasure left its cells as its raw form. That is whole, whatever the file began with."""
        return (self.raw or "").endswith(CELLS)

    @property
    def label(self) -> str:
        return f"the correction {self.delivery}" if self.parent else self.where


def stretches_of(known: Mapping[str, Delivery], delivery: Delivery) -> list[Delivery]:
    """The deliveries that hold a file's rows up to this one's, in order."""
    found = [delivery]
    while found[-1].extends:
        found.append(known[found[-1].extends])
    return found[::-1]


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

    def accepted_at(self, silver_version: int) -> set[str]:
        return {name for name, each in self.as_of(silver_version).items() if each.state is State.ACCEPTED}

    def in_state(self, *states: State) -> list[Delivery]:
        found = [delivery for delivery in self.deliveries.values() if delivery.state in states]
        return sorted(found, key=lambda delivery: delivery.arrival)

    @property
    def of_format_1(self) -> list[Delivery]:
        return [each for each in self.deliveries.values() if each.name is None and not each.parent]

    @property
    def files_set_aside(self) -> list[Delivery]:
        """A correction that is held leaves its rows open, so nothing waits for it."""
        return [each for each in self.in_state(*SET_ASIDE) if not each.parent]

    def origin(self, delivery: Delivery) -> Delivery:
        """The source file that a correction goes back to."""
        while delivery.parent:
            delivery = self.deliveries[delivery.parent]
        return delivery

    def first_stretch(self, delivery: Delivery) -> Delivery:
        """The delivery with the first rows of the file that a correction, or a later stretch, goes back to."""
        return stretches_of(self.deliveries, self.origin(delivery))[0]

    @property
    def next_arrival(self) -> int:
        return max((max(delivery.arrival, delivery.seen) for delivery in self.deliveries.values()), default=0) + 1

    def find(self, text: str, preferred: Iterable[State] = (State.ACCEPTED,)) -> Delivery:
        """The delivery that an id, the start of one, a path or a file's name stands for."""
        if text.lower() in self.deliveries:
            return self.deliveries[text.lower()]
        ending = "/" + text.removeprefix("./")
        named = [each for each in self.deliveries.values() if not each.parent and f"/{each.where}".endswith(ending)]
        named = named or [e for e in self.deliveries.values() if not e.parent and f"/{e.path}".endswith(ending)]
        found = named or [
            each
            for each in self.deliveries.values()
            if len(text) >= 6 and (each.digest.startswith(text.lower()) or each.delivery.startswith(text.lower()))
        ]
        found = next(filter(None, ([each for each in found if each.state is state] for state in preferred)), found)
        extended = {each.extends for each in found}
        found = [each for each in found if each.delivery not in extended]
        if len(found) != 1:
            several = ", ".join(first_of([delivery.delivery for delivery in found]))
            problem = f"names several deliveries: {several}" if found else "names no delivery"
            raise SluiceError(f"{text} {problem}. Give an id from `sluice status`, or from the table deliveries.")
        return found[0]

    def settled_version(self, table: Table) -> int:
        """Or a later one with the same rows."""
        version = self._lake.deliveries.mark(table.name)
        if version is None and (last := next((e for e in self._lake.deliveries.history() if e.run_id), None)):
            # An earlier release kept its marks only where a checkpoint may drop them.
            version = next((commit.version for commit in table.history() if commit.at <= last.at), None)
        return ABSENT if version is None else table.newest_alike(version)

    @property
    def links_mark(self) -> int | None:
        """Tells which rows of other feeds the accepted deliveries were tagged with."""
        return self._lake.deliveries.mark("links")

    def places(self) -> dict[str, int]:
        """When each file first came, however long it was held. One that replaces another takes that one's place."""
        first = {event.delivery: event.last_seen for event in reversed(self.events)}

        def place(name: str) -> int:
            found, coming = set(), [name]
            while coming:
                found.add(name := coming.pop())
                each = self.deliveries[name]
                coming += () if SAME_NAME in each.stopped_by else set(each.replaces) - found
            return min(first[name] for name in found)

        return {name: place(self.origin(each).delivery) for name, each in self.deliveries.items()}

    def record(self, author: Author, changed: Iterable[Delivery], links_mark: int | None = None) -> list[Delivery]:
        """Record new states, and with them settle the present versions of the tables."""
        now, first, silver = datetime.now(UTC), len(self.events) + 1, self._lake.silver.version
        events = [
            replace(new, event=number, run_id=author.run_id, user=author.user, recorded_at=now, silver_version=silver)
            for number, new in enumerate(changed, first)
        ]
        known = self.deliveries
        marks = {table.name: table.version for table in self._lake.row_tables}
        self._records.append(author, events, marks=marks if links_mark is None else marks | {"links": links_mark})
        self.events.extend(events)
        known.update((event.delivery, event) for event in events)
        return events
