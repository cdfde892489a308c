"""Dates and times, as they are written in text."""

import contextlib
import re
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from sluice.lakehouse.tables.arrays import only_where, text_bytes

WALL_CLOCK, INSTANT = pa.timestamp("us"), pa.timestamp("us", "UTC")
MOST_YEARS_AHEAD = 5  # of a two-digit year, in a column that does not give its first

_ISO_DAY, _ISO_TIME = r"^\d{4}-\d\d-\d\d", r"[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_ISO_FORMS = {WALL_CLOCK: rf"{_ISO_DAY}({_ISO_TIME})?$", INSTANT: rf"{_ISO_DAY}{_ISO_TIME}(Z|[+-]\d\d:\d\d)$"}
_TWO_SMALL_NUMBERS = r"^(?:[A-Za-z]+,? )?(?P<first>\d\d?)(?:[/-]|\. ?)(?P<second>\d\d?)(?:[/-]|\. ?)\d\d"
_THREE_SHORT_NUMBERS = r"^(?P<first>\d\d)[-/.]\d\d[-/.](?P<last>\d\d)(?:$|[ T])"
_SHORT_YEAR = r"^(?:\d\d?|[A-Za-z]+)[-/. ]+\w+,?[-/. ]+(?P<year>\d\d)(?:$|[ T,])"
_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 9)} | {"sept": 9}
_DAYS = (
    r"(?P<year>\d{4})(?:[-/.年])(?P<month>\d\d?|[a-z]+)(?:[-/.月])(?P<day>\d\d?)日?",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    r"(?P<first>\d\d?)(?:[/-]|\. ?)(?P<second>\d\d?)(?:[/-]|\. ?)(?P<year>\d{4}|\d\d)",
    r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?P<month>[a-z]+)[.,]?[-/ ]?(?P<year>\d{4}|\d\d)",
    r"(?P<month>[a-z]+)\.?[-/ ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[-/ ](?P<year>\d{4}|\d\d)",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    r"(?:(?:t|,? +(?:at )?)(?P<clock>\d\d?:\d\d(?::\d\d)?|\d{6})(?:[.,](?P<fraction>\d+))? ?(?P<half>[ap]m)?"
    r" ?(?P<utc>z|utc|gmt)? ?(?P<offset>[+-]\d\d(?::?[0-5]\d)?)?)?"
)
_SPELLINGS = [re.compile(_WEEKDAY + day + _TIME, re.ASCII) for day in _DAYS]
_COUNTS = {
    "epoch_seconds": (datetime(1970, 1, 1, tzinfo=UTC), 10**6),
    "epoch_millis": (datetime(1970, 1, 1, tzinfo=UTC), 10**3),
    "spreadsheet_serial": (datetime(1899, 12, 30), 86_400 * 10**6),
}


@dataclass
class DateEvidence:
    """Whether a column puts the day or the month first."""

    values: int = 0
    day_first: int = 0
    month_first: int = 0
    either_way: int = 0
    first_line: int = 0
    far_years: int = 0
    ends: tuple[set[int], set[int]] = field(default_factory=lambda: (set(), set()))  # of three short numbers

    def add(self, text: pa.Array, lines: pa.Array) -> None:
        self.values += len(text) - text.null_count
        if not text_bytes(pc.binary_slice(text.cast(pa.binary()), 0, 4)).translate(None, b"0123456789"):
            return  # Every value begins with its year.
        years = pc.struct_field(pc.extract_regex(text, _SHORT_YEAR), "year").cast(pa.int16())
        last = datetime.now(UTC).year + MOST_YEARS_AHEAD - 2000
        self.far_years += pc.and_(pc.greater(years, last), pc.less(years, 69)).true_count
        short = pc.extract_regex(text, _THREE_SHORT_NUMBERS).drop_null()
        for seen, name in zip(self.ends, ("first", "last"), strict=True):
            seen.update(pc.struct_field(short, name).unique().cast(pa.int8()).to_pylist())
        parts = pc.extract_regex(text, _TWO_SMALL_NUMBERS)
        first, second = (pc.struct_field(parts, name).cast(pa.int8()) for name in ("first", "second"))
        small_first, small_second = pc.less_equal(first, 12), pc.less_equal(second, 12)
        self.day_first += pc.and_not(pc.and_(small_second, pc.less_equal(first, 31)), small_first).true_count
        self.month_first += pc.and_not(pc.and_(small_first, pc.less_equal(second, 31)), small_second).true_count
        either_way = pc.and_(pc.and_(small_first, small_second), pc.not_equal(first, second))
        self.either_way += either_way.true_count
        if either_way.true_count and not self.first_line:
            self.first_line = lines.filter(either_way)[0].as_py()

    @property
    def may_begin_with_the_year(self) -> bool:
        """As in 24-03-15 and 24-03-16, which would else be one day of two years."""
        first, last = self.ends
        return (
            0 < len(first) < len(last) and min(first) > 12 and max(first) <= date.today().year % 100 and max(last) < 32
        )

    @property
    def format(self) -> str | None:
        """A few typing errors do not undo the evidence. A column that mixes both orders has none."""
        if self.day_first > 10 * self.month_first:
            return "day_first"
        return "month_first" if self.month_first > 10 * self.day_first else None


def parse_times(text: pa.Array, form: str | None, first_year: int | None = None) -> list[pa.Array]:
    """Arrays of wall-clock times and of instants. A value that can be read is in just one. `text` is trimmed."""
    if form and "%" in form:
        return _parse_each(text, form, first_year)
    first = next((value for scalar in text[:64] if (value := scalar.as_py())), "")
    for kind, pattern in _ISO_FORMS.items():
        if re.match(pattern, first):
            with contextlib.suppress(pa.ArrowInvalid):
                return [text.cast(kind)]
    found = []
    for kind, pattern in _ISO_FORMS.items():
        is_iso = pc.match_substring_regex(text, pattern)
        with contextlib.suppress(pa.ArrowInvalid):
            found.append(only_where(is_iso, text).cast(kind))
            text = only_where(pc.invert(is_iso), text)
    return found + _parse_each(text, form, first_year)


def _parse_each(text: pa.Array, form: str | None, first_year: int | None) -> list[pa.Array]:
    encoded = text.dictionary_encode()
    times = [_parse(value, form, first_year) for value in encoded.dictionary.to_pylist()]
    wall_clock = pa.array([None if not time or time.tzinfo else time for time in times], WALL_CLOCK)
    instants = pa.array([time if time and time.tzinfo else None for time in times], INSTANT)
    return [wall_clock.take(encoded.indices), instants.take(encoded.indices)]


def _parse(text: str, form: str | None, first_year: int | None) -> datetime | None:
    try:
        if form in _COUNTS and re.fullmatch(r"-?\d{1,15}(\.\d{1,20})?", text, re.ASCII):
            return _counted(Decimal(text), form)
        if form and "%" in form:
            with contextlib.suppress(ValueError):
                time = datetime.strptime(text, form)
                return time.replace(year=_whole_year(time.year % 100, first_year)) if "%y" in form else time
            # Exports of quarantine are in ISO, whatever the vendor writes.
            if not re.match(_ISO_DAY, text) or form.startswith("%Y-%d"):
                return None
        plain = " ".join(text.lower().split())
        match = next((found for spelling in _SPELLINGS if (found := spelling.fullmatch(plain))), None)
        return _assemble(match.groupdict(), form, first_year) if match else None
    except (ValueError, KeyError, OverflowError):
        return None


def _counted(count: Decimal, form: str) -> datetime | None:
    start, unit = _COUNTS[form]
    # A spreadsheet's fraction of a day is itself rounded, from whole seconds.
    micros = round(count * 86_400) * 10**6 if form == "spreadsheet_serial" else count * unit
    return start + timedelta(microseconds=int(micros)) if micros == int(micros) else None


def _whole_year(digits: int, first_year: int | None) -> int:
    if first_year:
        return first_year + (digits - first_year) % 100
    year = digits + (1900 if digits >= 69 else 2000)
    if year > datetime.now(UTC).year + MOST_YEARS_AHEAD:
        raise ValueError  # 55 is as likely a year of birth as of maturity.
    return year


def _assemble(parts: dict[str, str], form: str | None, first_year: int | None) -> datetime | None:
    if "first" in parts:
        first, second = int(parts["first"]), int(parts["second"])
        if form not in ("day_first", "month_first") and first != second and max(first, second) <= 12:
            return None
        day, month = (
            (first, second) if form == "day_first" or (form != "month_first" and first > 12) else (second, first)
        )
    else:
        day, month = (
            int(parts["day"]),
            int(parts["month"]) if parts["month"].isdigit() else _MONTH_NUMBERS[parts["month"]],
        )
    year = _whole_year(int(parts["year"]), first_year) if len(parts["year"]) == 2 else int(parts["year"])
    clock = parts["clock"] or "0:00"
    hour, minute, *seconds = map(int, clock.split(":") if ":" in clock else re.findall("..", clock))
    fraction = parts["fraction"] or ""
    if fraction[6:].strip("0") or (fraction and not seconds) or (parts["half"] and not 1 <= hour <= 12):
        return None
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    zone = UTC if parts["utc"] else None
    if offset := (parts["offset"] or "").replace(":", ""):
        zone = timezone(timedelta(hours=int(offset[:3]), minutes=int(offset[0] + (offset[3:] or "0"))))
    return datetime(year, month, day, hour, minute, sum(seconds), int(fraction[:6].ljust(6, "0")), zone)
