"""An ODCS property as a column, and its constraints as rules."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.values.conversion import Spelling, convert
from sluice.lakehouse.contract.model import Column
from sluice.lakehouse.contract.types import is_number
from sluice.lakehouse.sql.text import literal
from sluice.pipelines.starter import meanings
from sluice.pipelines.starter.names import aliases, in_sql
from sluice.pipelines.starter.odcs_model import Property, TypeOptions

_LOGICAL = {"string": "string", "integer": "bigint", "number": "double", "boolean": "boolean", "date": "date"}
_PHYSICAL = {
    r"(tiny|small|big)?int(eger|\d+)?|long": "integer",
    r"decimal|numeric|number|double|float\d*|real": "number",
    r"bool(ean)?": "boolean",
    r"timestamp\w*|datetime\w*": "timestamp",
    r"date": "date",
    r"n?(var)?char|text|string|uuid": "string",
}
_WITH_A_ZONE = r"with (local )?time ?zone|offset|(?<!n)tz\b|'[a-z]+(/\w+)?'"
_OPEN_TO_ALL = ("", "public", "internal", "none", "unclassified")
_JAVA_FIELDS = {"yyyy": "%Y", "yy": "%y", "MM": "%m", "MMM": "%b", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}

Body = dict[str, Any]  # of a rule or a gate, as the contract has it


class NotCarried(Exception):
    """Sluice has no way to say this. The message gives the reason."""


def column_settings(name: str, given: Property, left: list[str]) -> dict[str, Any]:
    """What cannot be carried over is added to `left`."""
    kind, options = _type(name, given), given.logical_type_options
    if kind is None:
        left.append(f"{given.name}: its type {given.logical_type or given.physical_type or '(none)'}; it is a string")
    spellings = dict.fromkeys([given.name, given.physical_name or given.name])
    settings: dict[str, Any] = {
        "type": kind or "string",
        "aliases": [alias for each in spellings for alias in aliases(name, each)],
        "optional": not (given.required or given.primary_key),
        "sensitive": any(each.lower() not in _OPEN_TO_ALL for each in given.classifications),
    }
    if kind and kind.startswith(("date", "timestamp")):
        settings["zone"] = options.default_timezone
        try:
            settings["format"] = _date_format(options.format or "")
        except NotCarried as reason:
            left.append(f"{given.name}: {reason}")
    elif options.format and kind == "string":
        left.append(f"{given.name}: the format {options.format}")
    return settings


def _type(name: str, given: Property) -> str | None:
    physical, options = given.physical_type.lower(), given.logical_type_options
    implied = next((kind for pattern, kind in _PHYSICAL.items() if re.match(rf"({pattern})\b", physical)), "")
    logical = given.logical_type.lower() or implied
    # v3.0 has only `date`, also for times.
    if logical == "timestamp" or (logical == "date" and (implied == "timestamp" or "H" in (options.format or ""))):
        has_a_zone = options.timezone or options.default_timezone or re.search(_WITH_A_ZONE, physical)
        is_local = options.timezone is False or re.search("ntz|without|datetime", physical)
        return "timestamp_ntz" if is_local and not has_a_zone else "timestamp"
    if logical == "number" and (digits := re.fullmatch(r"(?:decimal|num\w+) ?\((\d+)(?:, ?(\d+))?\)", physical)):
        return f"decimal({digits[1]},{digits[2] or 0})"
    if logical in ("number", "") and re.fullmatch(r"(small)?money|decimal|numeric", physical):
        return "decimal(19,4)" if "money" in physical else "decimal(38,9)"
    if logical == "number" and not re.match("double|float|real", physical) and meanings.is_money(name):
        return "decimal(18,4)"
    return _LOGICAL.get(logical)


def _date_format(java: str) -> str | None:
    if not java or java.lower().startswith("yyyy-mm-dd"):
        return None  # ISO dates need no format.

    def translated(match: re.Match[str]) -> str:
        if match[1] is None and match[0] not in _JAVA_FIELDS:
            raise NotCarried(f"the date format {java}")
        return _JAVA_FIELDS[match[0]] if match[1] is None else match[1]

    if "yy" not in java:
        raise NotCarried(f"the date format {java}")
    return re.sub(r"'([^'%]*)'|([A-Za-z%])\2*", translated, java)


def constraints(name: str, kind: str, given: Property) -> Iterator[tuple[str, Callable[[], Body]]]:
    """Rules by name. Making one may raise NotCarried."""
    options = given.logical_type_options
    if given.required or given.primary_key:
        yield f"missing_{name}", lambda: {"column": name, "not_null": True}
    for side, (bound, is_strict) in _bounds(options).items():
        yield f"{name}_too_{'low' if side == 'min' else 'high'}", partial(_bound, name, kind, side, bound, is_strict)
    for label, sign, length in (("short", ">=", options.min_length), ("long", "<=", options.max_length)):
        if length is not None:
            yield (
                f"{name}_too_{label}",
                partial(dict, expect=f"length({in_sql(name)}) {sign} {length}", allow_null=True),
            )
    if pattern := options.pattern:
        yield f"{name}_malformed", lambda: {"column": name, "pattern": _whole_match(pattern), "allow_null": True}


def _bound(name: str, kind: str, side: str, bound: str, is_strict: bool) -> Body:
    if is_strict:
        return {
            "expect": f"{in_sql(name)} {'>' if side == 'min' else '<'} {value_sql(bound, kind)}",
            "allow_null": True,
        }
    return {
        "column": name,
        side: Decimal(bound) if kind != "string" and is_a_number(bound) else bound,
        "allow_null": True,
    }


def _bounds(options: TypeOptions) -> dict[str, tuple[str, bool]]:
    found = {}
    for side, bound, exclusive in (
        ("min", options.minimum, options.exclusive_minimum),
        ("max", options.maximum, options.exclusive_maximum),
    ):
        if exclusive and exclusive.lower() not in ("true", "false"):
            found[side] = exclusive, True
        elif bound is not None:
            found[side] = bound, (exclusive or "").lower() == "true"
    return found


def is_a_number(text: str) -> bool:
    return bool(re.fullmatch(r"-?\d{1,38}(\.\d{1,38})?", text, re.ASCII))


def value_sql(text: str, kind: str) -> str:
    if kind == "string":
        return literal(text)
    column = Column(type=kind)
    if is_number(column.arrow) and is_a_number(text):
        return text
    value = convert(pa.array([text.strip()]), column, Spelling())[0].as_py()
    if value is None:
        raise NotCarried(f"{text} is not a value of type {kind}")
    return f"cast({literal(str(value))} as {kind})"


def portable(pattern: str) -> str:
    try:
        pc.match_substring_regex(pa.array([""]), pattern)
    except pa.ArrowInvalid:
        raise NotCarried("its pattern is invalid, or looks around or back, which not every engine can") from None
    return pattern


def _whole_match(pattern: str) -> str:
    """An ODCS pattern may match anywhere in the value. Sluice's must match all of it."""
    is_anchored = re.fullmatch(r"\^[^|]*(?<!\\)\$", portable(pattern))
    return pattern if is_anchored else f"(?s:.*)(?:{pattern})(?s:.*)"
