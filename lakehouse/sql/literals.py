"""Values that stand in the SQL itself."""

import re
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from sluice.lakehouse.sql.tree import Expr, Literal
from sluice.lakehouse.sql.types import (
    BIGINT,
    BITS,
    BOOLEAN,
    DOUBLE,
    INT,
    MAX_DIGITS,
    MICROS,
    MONTHS,
    STRING,
    VOID,
    Type,
    Unsupported,
    decimal,
    interval,
)

NULL = Literal(VOID, "null")
_UNITS = {"week": (7 * MICROS["day"], "day"), "millisecond": (1000, "second"), "microsecond": (1, "second")}
_UNITS |= {unit: (size, unit) for unit, size in (MICROS | MONTHS).items()}


def literal(value: Any, kind: Type | None = None) -> Literal:
    kind = kind or {bool: BOOLEAN, int: INT, float: DOUBLE, str: STRING}[type(value)]
    return Literal(kind, _spelled(value, kind), value=value)


def _spelled(value: Any, kind: Type) -> str:
    if value is None:
        return "null" if kind == VOID else f"cast(null as {kind.on_sail})"
    if kind == STRING:
        return "'" + re.sub(r"[\\'\x00-\x1f]", lambda match: f"\\u{ord(match[0]):04x}", value) + "'"
    if kind == BOOLEAN or (kind == INT and value >= 0):
        return str(value).lower()
    if isinstance(value, date):
        return f"{kind} '{value.replace(tzinfo=None) if isinstance(value, datetime) else value}'"
    return f"cast('{value:{'f' if kind.is_decimal else ''}}' as {kind.on_sail})"


def zero(kind: Type) -> Literal:
    return literal(Decimal(0) if kind.is_decimal else 0.0 if kind.is_floating else 0, kind)


def fits(value: int, kind: Type) -> bool:
    return -(1 << BITS[kind.name] - 1) <= value < 1 << BITS[kind.name] - 1


def number(text: str) -> Literal:
    if "e" in text.lower():
        return literal(float(text))
    if "." not in text and fits(int(text), BIGINT):
        return literal(int(text), INT if fits(int(text), INT) else BIGINT)
    return exact(Decimal(text))


def exact(value: Decimal) -> Literal:
    whole, _, places = f"{value:f}".lstrip("-").partition(".")
    precision = max(len(whole.lstrip("0")) + len(places), 1)
    if precision > MAX_DIGITS:
        raise Unsupported(f"a number of over {MAX_DIGITS} digits")
    return literal(value, decimal(precision, len(places)))


def span(text: str) -> Literal:
    """An interval such as `1 day 2 hours`."""
    parts = re.findall(r"([+-]?\d+(?:\.\d{1,6}(?=\s*second))?)\s*([a-z]+?)s?\b|(\S)", text.lower())
    units = {_UNITS[unit][1] for _, unit, _ in parts if unit in _UNITS}
    if not parts or any(unit not in _UNITS for _, unit, _ in parts) or (units & set(MONTHS) and units & set(MICROS)):
        raise Unsupported(f"the interval {text}")
    ordered = [unit for unit in (*MONTHS, *MICROS) if unit in units]
    size = sum(int(Decimal(count) * _UNITS[unit][0]) for count, unit, _ in parts)
    return literal(size, interval(ordered[0], ordered[-1]))


def text_of(argument: Expr, what: str) -> str:
    if not (isinstance(argument, Literal) and isinstance(argument.value, str)):
        raise Unsupported(f"{what} that is not written out")
    return argument.value


def whole_of(argument: Expr, what: str) -> int:
    if not (isinstance(argument, Literal) and argument.type.is_whole and argument.value is not None):
        raise Unsupported(f"{what} that is not written out")
    return int(argument.value)
