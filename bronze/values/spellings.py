"""Deciding, for one file, what only its values as a whole can tell: the decimal mark, and day or month first."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from sluice.bronze.values.conversion import Spelling
from sluice.bronze.values.dates import DateEvidence
from sluice.bronze.values.numbers import NumberEvidence, NumberSpelling, leading_mark
from sluice.lakehouse.contract.model import Column
from sluice.lakehouse.contract.types import is_number
from sluice.lakehouse.tables.arrays import text_bytes

Text = tuple[str, pa.Array, pa.Array]  # a column's name, some of its values, and their lines


@dataclass(frozen=True)
class Doubt:
    """Values that read two ways. They are never guessed at."""

    column: str
    message: str
    is_most: bool


@dataclass(frozen=True)
class Spellings:
    of: dict[str, Spelling]
    doubts: list[Doubt]


@dataclass
class Evidence:
    numbers: dict[str, NumberEvidence] = field(default_factory=lambda: defaultdict(NumberEvidence))
    dates: dict[str, DateEvidence] = field(default_factory=lambda: defaultdict(DateEvidence))
    has_commas: bool = False

    def add(self, later: "Evidence", lines_before: int) -> None:
        """Of the next part of the same file."""
        for own, theirs in ((self.numbers, later.numbers), (self.dates, later.dates)):
            for name, found in theirs.items():
                for part, value in vars(found).items():
                    so_far = getattr(own[name], part)
                    if part == "first_line":
                        value = so_far or (value and value + lines_before)
                    else:
                        value = tuple(map(set.union, so_far, value)) if part == "ends" else so_far + value
                    setattr(own[name], part, value)


def gathered_evidence(
    texts: Callable[[], Iterable[Text]], columns: dict[str, Column], usual_mark: str | None, has_commas: bool = False
) -> Evidence:
    """A point is in doubt once the file `has_commas` in any number."""
    has_commas = has_commas or any(
        is_number(columns[name].arrow) and b"," in text_bytes(text) for name, text, _ in texts()
    )
    found = Evidence(has_commas=has_commas)
    for name, text, lines in texts():
        if is_number(columns[name].arrow):
            found.numbers[name].add(text, lines, doubt_points=has_commas or usual_mark != ".")
        elif pa.types.is_temporal(columns[name].arrow) and not columns[name].format:
            found.dates[name].add(text, lines)
    return found


def decide(
    texts: Callable[[], Iterable[Text]] | Evidence,
    columns: dict[str, Column],
    stated_mark: str | None,
    usual_mark: str | None,
    is_one_locale: bool,
) -> Spellings:
    """`usual_mark` holds where there is no evidence. In `is_one_locale` files, one column speaks for the others."""
    found = texts if isinstance(texts, Evidence) else gathered_evidence(texts, columns, usual_mark)
    numbers, dates = found.numbers, found.dates
    shared = leading_mark(sum((evidence.marks for evidence in numbers.values()), Counter())) if is_one_locale else None
    spellings = {name: Spelling(date_format=column.format) for name, column in columns.items()}
    doubts = list(_date_doubts(dates, columns))
    for name, evidence in numbers.items():
        mark = (
            stated_mark or leading_mark(evidence.marks) or shared or (None if evidence.either_way[","] else usual_mark)
        )
        spellings[name] = Spelling(NumberSpelling(mark, evidence.symbol, is_one_locale))
        if mark is None and evidence.either_way.total():
            message = (
                f"Column {name} has numbers like 1,234 or 1.234, the first on line {evidence.first_line:,}, and "
                'nothing shows which is the decimal mark. Set read.decimal to "." or "," in the contract.'
            )
            doubts.append(Doubt(name, message, 2 * evidence.either_way.total() > evidence.values))
    spellings |= {name: Spelling(date_format=evidence.format) for name, evidence in dates.items()}
    return Spellings(spellings, doubts)


def _date_doubts(dates: dict[str, DateEvidence], columns: dict[str, Column]) -> Iterator[Doubt]:
    for name, evidence in dates.items():
        if evidence.may_begin_with_the_year:
            message = (
                f"Column {name} has ambiguous dates like 24-03-15, which may begin with the year or the day. "
                "Give the column a format such as '%y-%m-%d' or day_first in the contract."
            )
            yield Doubt(name, message, is_most=True)
        if evidence.far_years and not columns[name].first_year:
            message = (
                f"Column {name} has two-digit years that may lie far ahead or a century back. "
                "Give the column the first year that they can mean, such as first_year: 1930."
            )
            yield Doubt(name, message, is_most=False)
        if evidence.either_way and not evidence.format:
            message = (
                f"Column {name} has ambiguous dates like 01/02/2024, the first on line {evidence.first_line:,}. "
                "Give the column format: day_first or format: month_first in the contract."
            )
            doubts_most = 2 * evidence.either_way >= evidence.values
            yield Doubt(name, message, doubts_most)
