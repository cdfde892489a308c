"""What bronze asks of a source: deliveries, each with an identity and rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sluice.lakehouse.contract.model import Column, Reading
from sluice.lakehouse.engines.base import Engine
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import Author

if TYPE_CHECKING:
    from sluice.bronze.typed_rows import TypedFile


@dataclass(frozen=True)
class Offer(ABC):
    """It travels to the executor that lands it."""

    path: str  # its name within the source
    digest: str  # of its content

    @abstractmethod
    def read(self, columns: dict[str, Column], reading: Reading, allow_missing: bool) -> TypedFile: ...

    @abstractmethod
    def confirm_unchanged(self) -> None:
        """Raises if what was read may not be what the digest stands for."""

    @property
    def file(self) -> str | None:
        """Where its very bytes lie, if they might enter bronze as they are."""
        return None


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
    @abstractmethod
    def offers(self, lake: Lake, engine: Engine, author: Author) -> Sequence[Offer | SluiceError]:
        """In order of arrival. An error stands in for a delivery that cannot be had now."""
