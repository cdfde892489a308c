"""What every reader gives, and the limits that they all keep."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sluice.lakehouse.contract.references import MAX_COLUMNS
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.tables.lake import MALFORMED

MAX_TEXT_BYTES = 2 * 2**30
MAX_LINE_BYTES = 16 * 2**20
MAX_NESTING = 64


class Unreadable(SluiceError):
    """The file's content cannot be read. The message gives the cause and the way out, and no value from it."""


class NeedsSetting(Unreadable):
    """It can be read once `read` has this key, for which `value` is the likeliest."""

    def __init__(self, message: str, key: str, value: str, left_out: str) -> None:
        super().__init__(message)
        self.key, self.value, self.left_out = key, value, left_out


@dataclass(frozen=True)
class Chunk:
    columns: dict[str, pa.Array]
    lines: pa.Array
    malformed: pa.Array | None = None  # the text of each record that could not be split into columns
    # Cells that the file itself types, as plain text. No spelling applies to them, and `columns` has nulls there.
    stated: dict[str, pa.Array] = field(default_factory=dict)

    def cells(self, name: str) -> pa.Array:
        values = self.columns[name]
        return pc.coalesce(values.cast(pa.string()), self.stated[name]) if name in self.stated else values


@dataclass(frozen=True)
class Source:
    names: Sequence[str] | None  # None where each record has fields of its own
    chunks: Callable[[Collection[str] | None], Iterable[Chunk]]  # given the columns that must be there
    text_names: Sequence[str]
    delimiter: str | None = None
    notes: list[str] = field(default_factory=list)
    reading: dict[str, str | bool] = field(
        default_factory=dict
    )  # settings of `read` that it was read with, said or found
    member: str = ""  # its name in a zip archive
    member_digest: str = ""
    # By name, how columns were found to be spelled before an erasure blanked some of their cells.
    spellings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Expected:
    """What the caller looks for in a file."""

    score: Callable[[Sequence[str]], float]  # how much these cells look like the header
    names: Sequence[str] = ()  # of the cells, where there is no header
    least: int = 0  # how many of those a row must have
    enough: float = float("inf")  # a score that no title has, so that the search for the header may end


def distinct_names(names: Sequence[str]) -> list[str]:
    """Names for columns that have none, or share one. `#` keeps them from matching a declared column."""
    refuse_too_many_columns(len(names))
    seen = Counter([MALFORMED, ""])
    result = []
    for position, name in enumerate(names, 1):
        result.append(f"{name}#{position}" if seen[name] else name)
        seen[name] += 1
    return result


def refuse_too_many_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise Unreadable(f"It has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Export fewer columns.")


def too_large() -> Unreadable:
    return Unreadable(
        f"Its text is over the limit of {MAX_TEXT_BYTES >> 30} GiB. Deliver plain CSV or JSON Lines, or Parquet."
    )


def line_too_long(line: int) -> Unreadable:
    return Unreadable(
        f"Line {line:,} is over the limit of {MAX_LINE_BYTES >> 20} MiB. Put each record on its own line."
    )
