"""Calendar periods, such as 2024Q1."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from sluice.lakehouse.errors import SluiceError

Every = Literal["day", "month", "quarter", "year"]
MAX_PERIODS = 1000

_SPELLINGS: dict[Every, tuple[str, str]] = {
    "day": (r"(\d{4})-?(\d\d)-?(\d\d)", "2024-01-31"),
    "month": (r"(\d{4})[-/M]?(\d\d?)", "2024-01"),
    "quarter": (r"(\d{4})[- ]?Q(\d)", "2024Q1"),
    "year": (r"(\d{4})", "2024"),
}


@dataclass(frozen=True)
class Period:
    name: str
    start: date
    end: date  # the first day after it

    @staticmethod
    def parse(text: str, every: Every) -> "Period":
        pattern, example = _SPELLINGS[every]
        match = re.fullmatch(pattern, text.strip(), re.IGNORECASE)
        try:
            if match:
                return _period(every, *map(int, match.groups()))
        except (ValueError, OverflowError):
            pass
        raise SluiceError(f"{text!r} is not a {every}. Write it like --period {example}.")


def periods_in(texts: Iterable[str], every: Every) -> list[Period]:
    """Each text is a period, or FIRST..LAST."""
    found: dict[Period, None] = {}
    for text in texts:
        first, is_a_range, last = text.partition("..")
        period, end = Period.parse(first, every), Period.parse(last if is_a_range else first, every)
        if period.start > end.start:
            raise SluiceError(f"In --period {text}, {period.name} is after {end.name}. Swap them.")
        found[period] = None
        while period != end and len(found) <= MAX_PERIODS:
            day = period.end
            part = (day.month + 2) // 3 if every == "quarter" else 1 if every == "year" else day.month
            found[period := _period(every, day.year, part, day.day)] = None
    if len(found) > MAX_PERIODS:
        raise SluiceError(f"One command takes up to {MAX_PERIODS:,} periods. Split the range.")
    return list(found)


def _period(every: Every, year: int, part: int = 1, day: int = 1) -> Period:
    if every == "day":
        start = date(year, part, day)
        return Period(start.isoformat(), start, start + timedelta(days=1))
    months, name = {"month": (1, f"{year}-{part:02}"), "quarter": (3, f"{year}Q{part}"), "year": (12, str(year))}[every]
    start = date(year, (part - 1) * months + 1, 1)
    years, month = divmod(start.month - 1 + months, 12)
    return Period(name, start, date(year + years, month + 1, 1))
