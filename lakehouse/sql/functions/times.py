"""Dates, timestamps and intervals, in UTC. On Sail an interval is a count of microseconds or of months."""

import re
from zoneinfo import available_timezones

from sluice.lakehouse.sql.casts import alike, cast, error, floor_div, implicit, narrowed, or_raise
from sluice.lakehouse.sql.functions.signatures import Functions, as_time
from sluice.lakehouse.sql.literals import literal, text_of
from sluice.lakehouse.sql.tree import Call, Expr
from sluice.lakehouse.sql.types import (
    BIGINT,
    DATE,
    DOUBLE,
    DURATION,
    INT,
    MICROS,
    STRING,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    TINYINT,
    VOID,
    Type,
    Unsupported,
    decimal,
    interval,
)

functions = Functions(f"""
year(date) -> int
quarter(date) -> int
month(date) -> int
dayofmonth day(date) -> int
dayofyear(date) -> int
weekofyear(date) -> int
dayofweek(date) -> int
weekday(date) -> int = pmod(dayofweek(@0) + 5, 7)
dayname(date) -> string
monthname(date) -> string
hour(time) -> int
minute(time) -> int
second(time) -> int
last_day(date) -> date
add_months(date, int) -> date
datediff date_diff(date, date) -> int = unix_date(@0) - unix_date(@1)
unix_date(date) -> int
date_from_unix_date(int) -> date
unix_micros(time) -> bigint
unix_millis(time) -> bigint = {floor_div("unix_micros(@0)", 1000)}
unix_seconds(time) -> bigint = {floor_div("unix_micros(@0)", 1_000_000)}
timestamp_micros(bigint) -> timestamp
""")

_SIZES = {"microsecond": 1, "millisecond": 1000, **MICROS, "dayofyear": MICROS["day"], "week": 7 * MICROS["day"]}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_TRUNCATIONS = {"yyyy": "year", "yy": "year", "mon": "month", "mm": "month", "dd": "day"}
_FIELDS = {
    **dict.fromkeys(("year", "y", "years", "yr", "yrs"), "year"),
    **dict.fromkeys(("quarter", "qtr"), "quarter"),
    **dict.fromkeys(("month", "mon", "mons", "months"), "month"),
    **dict.fromkeys(("week", "w", "weeks"), "weekofyear"),
    **dict.fromkeys(("day", "d", "days"), "day"),
    **dict.fromkeys(("dayofweek", "dow"), "dayofweek"),
    **dict.fromkeys(("dayofweek_iso", "dow_iso"), "dow_iso"),
    **dict.fromkeys(("hour", "h", "hours", "hr", "hrs"), "hour"),
    **dict.fromkeys(("minute", "m", "min", "mins", "minutes"), "minute"),
    **dict.fromkeys(("second", "s", "sec", "seconds", "secs"), "second"),
    "doy": "dayofyear",
    "yearofweek": "yearofweek",
}
_SHOWN = re.compile(r"yyyy|yy|M{1,4}|dd?|D|DDD|HH?|hh?|mm?|ss?|S{1,6}|E{1,4}|Q|a|'[^']+'|[-/:., _]+")
_YEAR = "([0-9]{4}|-[0-9]{4})"
_READ = {"yyyy": _YEAR, "SSS": "([0-9]{1,3})", "SSSSSS": "([0-9]{1,6})"}
_READ |= dict.fromkeys(("yy", "MM", "dd", "HH", "mm", "ss"), "([0-9]{2})") | dict.fromkeys("MdHms", "0*([0-9]{1,2})")
_FULL = "yyyy-MM-dd HH:mm:ss"


def _call(name: str, *args: Expr) -> Expr:
    return functions.by_name[name](*args)


for _names, _kind, _form in (
    ("current_date curdate", DATE, "current_date()"),
    ("current_timestamp now", TIMESTAMP, "current_timestamp()"),
    ("localtimestamp", TIMESTAMP_NTZ, "cast(current_timestamp() as timestamp_ntz)"),
):
    functions.add(_names, lambda kind, form: Call(kind, form, reads_the_clock=True), _kind, _form)


def _micros(value: Expr) -> Expr:
    return _call("unix_micros", value)


def _checked(operator: str, one: Expr, other: Expr, kind: Type = BIGINT) -> Expr:
    form = narrowed(f"(cast(@0 as decimal(19,0)) {operator} cast(@1 as decimal(19,0)))", BIGINT)
    return Call(kind, form, (one, other), raises=True)


def _later(value: Expr, micros: Expr) -> Expr:
    return cast(Call(TIMESTAMP, "timestamp_micros(@0 + @1)", (_micros(value), micros)), as_time(value).type)


def _months_later(value: Expr, months: Expr) -> Expr:
    day = Call(DATE, "add_months(@0, cast(@1 as int))", (cast(value, DATE), months))
    return day if value.type == DATE else cast(_later(day, _time_of_day(value)), value.type)


def _time_of_day(value: Expr) -> Expr:
    return Call(BIGINT, f"pmod(@0, {MICROS['day']}L)", (_micros(value),))


def combine(operator: str, one: Expr, other: Expr) -> Expr:
    """+, - and * where a time or an interval takes part."""
    if (operator == "+" and other.type.is_time) or (operator == "*" and one.type.is_whole):
        one, other = other, one
    left, right = one.type, other.type
    if operator == "*" and left.name == "interval" and right.is_whole:
        return _checked("*", one, other, DURATION if left.is_duration else interval("year", "month"))
    if operator != "*" and left.name == right.name == "interval":
        one, other = alike(one, other)
        return _checked(operator, one, other, one.type)
    if operator == "-" and left.is_time and right.is_time:
        return Call(
            interval("day", "day") if left == right == DATE else DURATION, "(@0 - @1)", (_micros(one), _micros(other))
        )
    if operator != "*" and left == DATE and right.is_whole:
        return _days_later(operator, one, other)
    if operator != "*" and left.is_time and right.name == "interval":
        amount = Call(BIGINT, f"(0L {operator} @0)", (other,))
        if not right.is_duration:
            return _months_later(one, amount)
        return cast(_later(one, amount), DATE) if (left, right.labels[1]) == (DATE, "day") else _later(one, amount)
    raise Unsupported(f"{left} and {right}")


def _days_later(operator: str, day: Expr, days: Expr) -> Expr:
    if days.type == BIGINT or not (days.type.is_whole or days.type == VOID):
        raise Unsupported(f"days of type {days.type}")
    return Call(DATE, f"date_from_unix_date(unix_date(@0) {operator} @1)", (implicit(day, DATE), cast(days, INT)))


functions.add("date_add dateadd", _days_later, "+")
functions.add("date_sub", _days_later, "-")


@functions.named("timestampadd")
def timestamp_add(unit: Expr, count: Expr, value: Expr) -> Expr:
    name, count, value = text_of(unit, "a unit").lower(), implicit(count, BIGINT), as_time(value)
    if name not in _SIZES | _MONTHS:
        raise Unsupported(f"the unit {name}")
    amount = _checked("*", count, literal((_SIZES | _MONTHS)[name], BIGINT))
    return _months_later(value, amount) if name in _MONTHS else _later(value, amount)


@functions.named("timestampdiff")
def timestamp_diff(unit: Expr, start: Expr, end: Expr) -> Expr:
    """Whole units that have passed. Sail counts the boundaries between the two."""
    name, start, end = text_of(unit, "a unit").lower(), as_time(start), as_time(end)
    if name in _SIZES and name != "dayofyear":
        return Call(BIGINT, f"((@1 - @0) div {_SIZES[name]}L)", (_micros(start), _micros(end)))
    if name not in _MONTHS:
        raise Unsupported(f"the unit {name}")
    # Every month counts as 32 days, so that a month is whole when its day and time come round.
    position = f"((cast(year(@0) as bigint) * 12 + month(@0)) * 32 + day(@0)) * {MICROS['day']}L + @1"
    ends = tuple(Call(BIGINT, f"({position})", (cast(each, DATE), _time_of_day(each))) for each in (start, end))
    return Call(BIGINT, f"((@1 - @0) div {_MONTHS[name] * 32 * MICROS['day']}L)", ends)


@functions.named("months_between")
def months_between(end: Expr, start: Expr) -> Expr:
    months = "cast((year(@0) - year(@1)) * 12 + month(@0) - month(@1) as double)"
    seconds = "cast((day(@0) - day(@1)) * 86400L + @2 div 1000000L - @3 div 1000000L as double)"
    is_whole = "day(@0) = day(@1) or (@0 = last_day(@0) and @1 = last_day(@1))"
    form = f"if({is_whole}, {months}, cast(floor(({months} + {seconds} / 2678400D) * 1e8 + 0.5D) as double) / 1e8)"
    both = as_time(end), as_time(start)
    return Call(DOUBLE, form, (*(cast(each, DATE) for each in both), *map(_time_of_day, both)))


def _unit(unit: Expr, known: set[str]) -> str:
    name = text_of(unit, "a unit").lower()
    if (name := _TRUNCATIONS.get(name, name)) not in known:
        raise Unsupported(f"the unit {name}")
    return name


@functions.named("trunc")
def truncated_date(value: Expr, unit: Expr) -> Expr:
    return Call(DATE, f"trunc(@0, '{_unit(unit, {*_MONTHS, 'week'})}')", (implicit(value, DATE),))


@functions.named("date_trunc")
def truncated_time(unit: Expr, value: Expr) -> Expr:
    name = _unit(unit, {*_MONTHS, *_SIZES} - {"dayofyear"})
    value = as_time(value)
    return cast(Call(value.type, f"date_trunc('{name}', @0)", (value,)), TIMESTAMP)


@functions.named("extract date_part datepart")
def extract(field: Expr, value: Expr) -> Expr:
    name = _FIELDS.get(text_of(field, "a field").lower())
    if name is None or (value.type.name == "interval" and not (value.type == DURATION and name in MICROS)):
        raise Unsupported(f"the field {text_of(field, 'a field')} of {value.type}")
    if name == "second":
        micros = value if value.type == DURATION else _time_of_day(as_time(value))
        return Call(decimal(8, 6), "cast(cast(@0 % 60000000L as decimal(8,0)) * 0.000001 as decimal(8,6))", (micros,))
    if value.type == DURATION:
        kind, within = {"day": (INT, ""), "hour": (TINYINT, " % 24"), "minute": (TINYINT, " % 60")}[name]
        return Call(kind, f"cast((@0 div {MICROS[name]}L){within} as {kind})", (value,))
    if name in ("dow_iso", "yearofweek"):
        form = "(@1 + 1)" if name == "dow_iso" else "year(date_from_unix_date(unix_date(@0) + 3 - @1))"
        return Call(INT, form, (implicit(value, DATE), _call("weekday", value)))
    return _call(name, value)


@functions.named("next_day")
def next_day(value: Expr, day: Expr) -> Expr:
    days = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
    name = text_of(day, "a day").lower()
    for number in (number for number, known in enumerate(days) if name in (known, known[:2], known[:3])):
        return _days_later("+", value, Call(INT, f"(pmod({number + 6} - @0, 7) + 1)", (_call("weekday", value),)))
    raise Unsupported(f"the day {name}")


def _made_date(lenient: bool, year: Expr, month: Expr, day: Expr) -> Expr:
    parts = tuple(implicit(part, INT) for part in (year, month, day))
    text = "concat(lpad(cast(@0 as string), 4, '0'), '-', cast(@1 as string), '-', cast(@2 as string))"
    made = Call(DATE, f"try_cast(case when @0 between 0 and 9999 then {text} end as date)", parts)
    return made if lenient else or_raise(made, "DATETIME_FIELD_OUT_OF_BOUNDS", *parts)


functions.add("make_date", _made_date, False)


def _from_count(size: int, count: Expr) -> Expr:
    if not count.type.is_whole:
        raise Unsupported(str(count.type))
    return _call("timestamp_micros", _checked("*", count, literal(size)))


functions.add("timestamp_seconds", _from_count, 1_000_000)
functions.add("timestamp_millis", _from_count, 1000)


def _zoned(name: str, value: Expr, zone: Expr) -> Expr:
    named = text_of(zone, "a zone")
    if offset := re.fullmatch(r"([+-])(0\d|1[0-4]):([0-5]\d)", named):
        minutes = (int(offset[2]) * 60 + int(offset[3])) * (1 if (offset[1] == "+") == name.startswith("from") else -1)
        return _later(implicit(value, TIMESTAMP), literal(minutes * MICROS["minute"], BIGINT))
    if named not in ("UTC", "GMT", "CET", "EET", "WET") and not ("/" in named and named in available_timezones()):
        raise Unsupported(f"the zone {named}")
    return Call(TIMESTAMP, f"{name}(@0, @1)", (implicit(value, TIMESTAMP), zone))


functions.add("from_utc_timestamp", _zoned, "from_utc_timestamp")
functions.add("to_utc_timestamp", _zoned, "to_utc_timestamp")


@functions.named("convert_timezone")
def convert_timezone(first: Expr, second: Expr, third: Expr | None = None) -> Expr:
    source, target, value = (first, second, third) if third else (literal("UTC"), first, second)
    instant = _zoned("to_utc_timestamp", implicit(value, TIMESTAMP_NTZ), source)
    return cast(_zoned("from_utc_timestamp", instant, target), TIMESTAMP_NTZ)


@functions.named("date_format")
def date_format(value: Expr, pattern: Expr) -> Expr:
    text = text_of(pattern, "a format")
    for run in re.finditer(r"'[^']+'|(.)\1*", text, re.DOTALL):
        if not _SHOWN.fullmatch(run[0]):
            raise Unsupported(f"{run[0]} in a format")
    return Call(STRING, "date_format(@0, @1)", (implicit(value, TIMESTAMP), pattern))


@functions.named("from_unixtime")
def from_unixtime(seconds: Expr, pattern: Expr | None = None) -> Expr:
    return date_format(_from_count(1_000_000, implicit(seconds, BIGINT)), pattern or literal(_FULL))


def _shape(pattern: str) -> tuple[str, int]:
    """What Spark takes for a format, as a regular expression whose groups are what Sail must be given."""
    if re.search("(?<![A-Za-z])[MdHms](?![MdHms])[yS]|(?<![A-Za-z])([MdHms])(?!\\1)[MdHms]", pattern):
        raise Unsupported("a field of no set width before another in a format")
    parts = []
    for run in re.finditer(r"'([A-Za-z]+)'|([A-Za-z])\2*|.", pattern, re.DOTALL):
        if run[0] not in _READ and not (run[1] or run[0] in "-/:., _"):
            raise Unsupported(f"{run[0]} in a format")
        parts.append(_READ.get(run[0]) or f"({run[1] or f'[{run[0]}]'})")
    return f"^{''.join(parts)}$", len(parts)


def _parsed(kind: Type, lenient: bool, value: Expr, pattern: Expr | None = None) -> Expr:
    if pattern is None or value.type.is_time:
        return cast(value, kind, lenient)
    shape, parts = _shape(text_of(pattern, "a format"))
    text, kept = implicit(value, STRING), "".join(f"${{{group}}}" for group in range(1, parts + 1))
    too_far = f"when @0 rlike @4 then {error('YEAR_TOO_FAR', STRING)}"
    form = f"try_to_timestamp(case {too_far} when @0 rlike @2 then regexp_replace(@0, @2, @3) end, @1)"
    far = shape.replace(_YEAR, "([+-][0-9]{5,})") if _YEAR in shape else ".^"
    found = cast(Call(TIMESTAMP, form, (text, pattern, *map(literal, (shape, kept, far)))), kind)
    return found if lenient else or_raise(found, "CANNOT_PARSE_TIMESTAMP", text)


functions.add("to_date", _parsed, DATE, False)
functions.add("try_to_date", _parsed, DATE, True)
functions.add("to_timestamp to_timestamp_ltz", _parsed, TIMESTAMP, False)
functions.add("try_to_timestamp", _parsed, TIMESTAMP, True)
functions.add("to_timestamp_ntz", _parsed, TIMESTAMP_NTZ, False)


@functions.named("unix_timestamp to_unix_timestamp")
def unix_timestamp(value: Expr | None = None, pattern: Expr | None = None) -> Expr:
    moment = _parsed(TIMESTAMP, False, value or _call("now"), pattern or literal(_FULL))
    return Call(BIGINT, "(@0 div 1000000L)", (_micros(moment),))
