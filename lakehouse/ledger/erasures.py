"""The record of erasures: who, when, why and how much, and never of whom."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.records import Records
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import Author, Table

if TYPE_CHECKING:
    from sluice.lakehouse.erasure.erased import Erased


@dataclass(frozen=True)
class Erasure:
    number: int
    run_id: str
    user: str
    started_at: datetime
    note: str
    contract_digest: str
    named_by: list[str]  # columns
    subjects: int
    bronze_rows: int
    silver_rows: int
    quarantine_rows: int
    lookup_rows: int
    raw_forms: int
    deliveries: list[str]
    finished_at: datetime | None = None
    files: list[str] = field(default_factory=list)  # TABLE/NAME of those that were deleted
    versions: list[str] = field(default_factory=list)  # TABLE FIRST LAST, of those that needed them
    follows: list[str] = field(default_factory=list)  # FEED NUMBER, of the erasures in feeds that it reads

    @property
    def spans(self) -> list[tuple[str, range]]:
        return [(name, range(int(first), int(last) + 1)) for name, first, last in map(str.split, self.versions)]

    def tables_without(self, version: int) -> set[str]:
        """Those whose version of that number it made unreadable."""
        return {name for name, span in self.spans if version in span}


class Erasures:
    def __init__(self, lake: Lake) -> None:
        self._lake, self._records, self.feed = lake, Records(lake.erasures, Erasure), lake.contract.feed

    @cached_property
    def all(self) -> list[Erasure]:
        return sorted(self._records.read(), key=lambda each: each.number)

    @property
    def count(self) -> int:
        return self._lake.erasures.mark("count") or 0

    @property
    def unfinished(self) -> Erasure | None:
        return self.all[-1] if self._lake.erasures.mark("open") else None

    def erased(self) -> Erased | None:
        if not self.count:
            return None
        from sluice.lakehouse.erasure.erased import Erased

        return Erased.load(self._lake, self.count)

    def record(self, author: Author, erasure: Erasure) -> None:
        """In place of what was recorded of it before."""
        marks = {"count": erasure.number, "open": int(not erasure.finished_at)}
        self._records.replace(author, erasure, lambda each: each.number == erasure.number, marks)
        for cache in ("all", "_files"):
            self.__dict__.pop(cache, None)

    @cached_property
    def _files(self) -> set[str]:
        return {name for each in self.all for name in each.files}

    def deleted(self, table: Table, path: str) -> bool:
        return file_name(table, path) in self._files

    def of_version(self, table: Table, version: int) -> Erasure | None:
        """The one since which that version cannot be read."""
        return next((each for each in self.all if table.name in each.tables_without(version)), None)

    def tables_without(self, version: int) -> set[str]:
        return {name for each in self.all for name in each.tables_without(version)}

    def require_readable(self, table: Table, version: int) -> None:
        if erasure := self.of_version(table, version):
            raise SluiceError(
                f"Version {version} of {table.name} held values that run {erasure.run_id} erased, and can no longer "
                "be read. `sluice audit history` shows the versions that can."
            )


def file_name(table: Table, path: str) -> str:
    """Without its folder, whose name may be a value."""
    return f"{table.name}/{os.path.basename(path)}"
