"""What the layers ask of a load mode."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from sluice.lakehouse.gates import GateScope
from sluice.lakehouse.ledger.arrivals import Arrivals, Rows
from sluice.lakehouse.ledger.deliveries import Delivery
from sluice.lakehouse.run import Run


@dataclass(frozen=True)
class Request:
    """A change of silver that is asked for."""

    arriving: Sequence[Delivery] = ()
    leaving: Sequence[Delivery] = ()  # each in the state that it leaves in
    periods: frozenset[str] = frozenset()  # those whose files were given anew
    returning: Sequence[Delivery] = ()  # they were published before, and meet no gate
    staying: Sequence[Delivery] = ()  # what was to take their place has been withdrawn


@dataclass(frozen=True)
class Group:
    """What an input gate measures at once: a period, or a file with its corrections."""

    name: str
    members: list[Delivery]
    is_new: bool  # a file of it comes or goes
    is_corrected: bool


class LoadMode(ABC):
    needs_every_delivery: bool  # One that is missing or refused stops the run, and is not just set aside.
    gates_hold_for_good: bool  # A group meets all its gates again after an edit, and not only on arrival.

    def __init__(self, run: Run) -> None:
        self.run = run

    @abstractmethod
    def propose(self, arrivals: Arrivals, rows: Rows) -> None:
        """Marks the deliveries that are to enter silver, and those that are to make way."""

    @abstractmethod
    def brought_back(self, arrivals: Arrivals, rows: Rows, old: Delivery) -> Request:
        """What it takes for a file that is held, replaced or withdrawn to enter silver."""

    @abstractmethod
    def waiting(self, named: Collection[str] | None) -> Request:
        """What bronze left for silver, and what was held but may pass now."""

    @abstractmethod
    def displaced(self, files: Sequence[Delivery], request: Request) -> Mapping[str, str]:
        """Of these deliveries, in order of arrival, those that leave silver, and why."""

    @abstractmethod
    def measured_together(self, groups: Sequence[Group]) -> list[Sequence[Group]]:
        """The groups whose gates one pass over the rows can serve."""

    @abstractmethod
    def scope_of(self, group: Group) -> GateScope: ...

    @abstractmethod
    def is_the_runs_own(self, groups: Collection[str | None]) -> bool:
        """Whether the run is about one of these groups, and so stops if that one is stopped."""

    @abstractmethod
    def counted(self, accepted: Sequence[Delivery], changed: Sequence[Delivery]) -> list[Delivery]:
        """The deliveries whose rows a run's summary counts."""
