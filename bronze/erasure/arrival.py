"""A file's rows on their way into bronze, without the values that its feed has erased."""

from collections.abc import Iterator

import pyarrow as pa

from sluice.bronze.copies import Checksum
from sluice.bronze.erasure.blanking import Blanking, with_changes
from sluice.bronze.typed_rows import TypedFile
from sluice.lakehouse.contract.model import schema_of
from sluice.lakehouse.wording import counted


class BlankedRows:
    """Its figures are those of the last pass over the rows."""

    def __init__(self, typed: TypedFile, blanking: Blanking | None) -> None:
        self._typed, self._blanking = typed, blanking
        self._begin()

    def _begin(self) -> None:
        self.blanked, self._shared, self.as_sent = 0, 0, Checksum(schema_of(self._typed.columns))

    def tables(self) -> Iterator[pa.Table]:
        self._begin()
        for rows in self._typed.tables():
            if self._blanking:
                changes = self._blanking.changes(self.as_sent.add(rows))
                rows = with_changes(rows, changes)
                self.blanked, self._shared = self.blanked + len(changes), self._shared + self._blanking.shared(rows)
            yield rows

    def include(self, later: "BlankedRows") -> None:
        """The figures of a pass over other rows of the same file."""
        self.blanked, self._shared = self.blanked + later.blanked, self._shared + later._shared
        self.as_sent.include(later.as_sent)
        self._typed.notes.extend(note for note in later._typed.notes if note not in self._typed.notes)

    @property
    def part(self) -> str | None:
        part = self._typed.part
        return self._blanking.erased.traces.loose.scrubbed(part) if self._blanking and part else part

    @property
    def notes(self) -> list[str]:
        cells = counted(self._shared, "sensitive cell")
        shared = (
            f"An erased value stands in {cells} under another id, and stays. If it is the same person, erase that id."
        )
        return [*self._typed.notes, *([shared] if self._shared else [])]
