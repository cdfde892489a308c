"""The columns of a table or query, each marked if it may show a sensitive value. This needs no SQL parser."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Marks:
    columns: tuple[tuple[str | None, bool], ...]  # None stands for any number of columns whose names are not known
    is_in_order: bool = True

    @staticmethod
    def of(columns: Mapping[str, bool]) -> Marks:
        return Marks(tuple((name.casefold(), is_marked) for name, is_marked in columns.items()))

    @staticmethod
    def unknown(is_marked: bool) -> Marks:
        return Marks(((None, is_marked),), is_in_order=False)

    @property
    def has_any(self) -> bool:
        return any(is_marked for _, is_marked in self.columns)

    def named(self, name: str | None) -> list[bool]:
        return [is_marked for own, is_marked in self.columns if own == name]

    def shows(self, name: str) -> bool:
        return any(self.named(name.casefold()) or self.named(None) or [self.has_any])

    def renamed(self, names: Sequence[str]) -> Marks:
        return Marks(tuple(zip(map(str.casefold, names), self._by_position(len(names)), strict=True)))

    def beside(self, other: Marks) -> Marks:
        """As in a union: its own names, and the values of both."""
        theirs = other._by_position(len(self.columns)) if self.is_in_order else [other.has_any] * len(self.columns)
        pairs = zip(self.columns, theirs, strict=True)
        return Marks(tuple((name, own or their) for (name, own), their in pairs), self.is_in_order)

    def cleared(self, safe: Collection[str]) -> Marks:
        names = [name.casefold() for name in safe]
        return Marks((*((name, False) for name in names), *(each for each in self.columns if each[0] not in names)))

    def _by_position(self, count: int) -> list[bool]:
        is_known = self.is_in_order and len(self.columns) == count
        return [is_marked for _, is_marked in self.columns] if is_known else [self.has_any] * count
