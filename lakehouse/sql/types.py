"""Spark's types, and how it widens them in ANSI mode."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sluice.lakehouse.sql.text import quoted

MAX_DIGITS = 38
BITS = {"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}
MICROS = {"day": 86_400_000_000, "hour": 3_600_000_000, "minute": 60_000_000, "second": 1_000_000}
MONTHS = {"year": 12, "month": 1}
_DIGITS = {"tinyint": 3, "smallint": 5, "int": 10, "bigint": 20}
_TIMES = ("date", "timestamp_ntz", "timestamp")
_JSON_NAMES = {"byte": "tinyint", "short": "smallint", "integer": "int", "long": "bigint"}


class Unsupported(Exception):
    """Sail is not shown to give what Spark gives for this. The message names it."""


@dataclass(frozen=True)
class Type:
    name: str
    precision: int = 0
    scale: int = 0
    items: tuple["Type", ...] = ()  # of an array, a map or a struct
    labels: tuple[str, ...] = ()  # a struct's field names, or an interval's first and last unit

    def __str__(self) -> str:
        if self.is_decimal:
            return f"decimal({self.precision},{self.scale})"
        if self.name == "interval":
            return f"interval {' to '.join(dict.fromkeys(self.labels))}"
        return self._nested([str(item) for item in self.items])

    @property
    def on_sail(self) -> str:
        """An interval is a count of microseconds or of months there."""
        if self.name == "interval":
            return "bigint"
        return self._nested([item.on_sail for item in self.items]) if self.items else str(self)

    def _nested(self, items: list[str]) -> str:
        if self.name == "struct":
            items = [f"{quoted(label)}:{item}" for label, item in zip(self.labels, items, strict=True)]
        return f"{self.name}<{','.join(items)}>" if items else self.name

    @property
    def is_whole(self) -> bool:
        return self.name in BITS

    @property
    def is_decimal(self) -> bool:
        return self.name == "decimal"

    @property
    def is_exact(self) -> bool:
        return self.is_whole or self.is_decimal

    @property
    def is_floating(self) -> bool:
        return self.name in ("float", "double")

    @property
    def is_number(self) -> bool:
        return self.is_exact or self.is_floating

    @property
    def is_time(self) -> bool:
        return self.name in _TIMES

    @property
    def is_duration(self) -> bool:
        return self.name == "interval" and self.labels[0] in MICROS

    @property
    def whole_digits(self) -> int:
        return self.as_decimal.precision - self.scale

    @property
    def as_decimal(self) -> "Type":
        return self if self.is_decimal else decimal(_DIGITS[self.name], 0)

    def holds(self, *names: str) -> bool:
        return self.name in names or any(item.holds(*names) for item in self.items)


UNKNOWN, VOID, BOOLEAN, STRING, BINARY = map(Type, ("unknown", "void", "boolean", "string", "binary"))
TINYINT, SMALLINT, INT, BIGINT, FLOAT, DOUBLE = map(Type, (*BITS, "float", "double"))
DATE, TIMESTAMP_NTZ, TIMESTAMP = map(Type, _TIMES)
SIMPLE = {
    kind.name: kind
    for kind in (VOID, BOOLEAN, STRING, BINARY, TINYINT, SMALLINT, INT, BIGINT, FLOAT, DOUBLE, *map(Type, _TIMES))
}


def decimal(precision: int, scale: int) -> Type:
    return Type("decimal", min(precision, MAX_DIGITS), min(scale, MAX_DIGITS))


def array(item: Type) -> Type:
    return Type("array", items=(item,))


def interval(first: str, last: str) -> Type:
    return Type("interval", labels=(first, last))


DURATION = interval("day", "second")


def from_json(stated: Any) -> Type:
    """From the JSON of an engine's schema."""
    if isinstance(stated, str):
        if stated.startswith("decimal("):
            return decimal(*map(int, stated[8:-1].split(",")))
        return SIMPLE.get(_JSON_NAMES.get(stated, stated), UNKNOWN)
    if stated["type"] == "struct":
        items, labels = [field["type"] for field in stated["fields"]], [field["name"] for field in stated["fields"]]
        return Type("struct", items=tuple(map(from_json, items)), labels=tuple(labels))
    parts = [stated[key] for key in ("elementType", "keyType", "valueType") if key in stated]
    return Type(stated["type"], items=tuple(map(from_json, parts))) if parts else UNKNOWN


def common_type(kinds: Iterable[Type]) -> Type:
    return functools.reduce(_wider, kinds, VOID)


def _wider(one: Type, other: Type) -> Type:
    if one == other or VOID in (one, other):
        return other if one == VOID else one
    if one.is_whole and other.is_whole:
        return max(one, other, key=lambda kind: BITS[kind.name])
    if one.is_exact and other.is_exact:
        # Where 38 digits do not hold both, Spark gives up places.
        whole = max(one.whole_digits, other.whole_digits)
        scale = min(max(one.scale, other.scale), MAX_DIGITS - whole)
        return decimal(whole + scale, scale)
    if one.is_number and other.is_number:
        return DOUBLE
    if one.is_time and other.is_time:
        return max(one, other, key=lambda kind: _TIMES.index(kind.name))
    if one.name == other.name == "interval" and one.is_duration == other.is_duration:
        units = [unit for unit in (*MONTHS, *MICROS) if unit in one.labels + other.labels]
        return interval(units[0], units[-1])
    rest = other if one == STRING else one
    if STRING in (one, other) and (rest.is_number or rest.is_time or rest == BOOLEAN):
        return BIGINT if rest.is_whole else DOUBLE if rest.is_number else rest
    if one.items and (one.name, one.labels) == (other.name, other.labels):
        return Type(one.name, items=tuple(map(_wider, one.items, other.items)), labels=one.labels)
    raise Unsupported(f"a mix of {one} and {other}")
