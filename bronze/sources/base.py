"""What bronze asks of a source: deliveries, each with an identity and content."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import GateResult
from sluice.lakehouse.run import Run


@dataclass(frozen=True)
class Offer(ABC):
    """It travels to the executor that lands it."""

    path: str
    name: str  # its place within the source, which outlasts a move of the whole
    digest: str  # of its content
    is_fresh: bool  # no earlier run saw it at that path

    @abstractmethod
    def open(self) -> pa.NativeFile: ...

    @abstractmethod
    def confirm_unchanged(self) -> None:
        """Raises if what was read may not be what the digest stands for."""

    @property
    def file(self) -> str | None:
        """Where its very bytes lie, if they might enter bronze as they are."""
        return None

    @property
    def is_named(self) -> bool:
        """Whether the user gave this very one, and not a place in which it lies."""
        return False


class Incomplete(SluiceError):
    """A delivery that is still being written."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return f"{self.path} is still being written. Run again when it is complete."


def changed(path: str) -> SluiceError:
    return SluiceError(f"{path} changed or vanished while Sluice was reading it. Run again when it is complete.")


class Source(ABC):
    goes_on_from_its_last = False  # so an offer that is passed over would never come again

    @property
    def roots(self) -> Sequence[str]:
        """What stands before the names of its offers."""
        return ()

    @abstractmethod
    def offers(self, run: Run) -> Sequence[Offer | SluiceError | GateResult]:
        """In order of arrival. An error stands in for one that cannot be had now, a gate for those that are lost."""
