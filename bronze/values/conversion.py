"""Converting a column to its declared type. A value that does not convert exactly comes out null."""

import contextlib
import json
import math
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.values.dates import INSTANT, WALL_CLOCK, parse_times
from sluice.bronze.values.numbers import NumberSpelling, parse_numbers, to_float32
from sluice.lakehouse.contract.model import Column
from sluice.lakehouse.contract.types import is_number, is_text
from sluice.lakehouse.tables.arrays import map_distinct, only_where, text_bytes, trimmed

_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0"), False
)
# The years 1 to 9999, in microseconds: what every reader of the tables can show.
_FIRST_MICRO, _LAST_MICRO = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6 - 1
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


@dataclass(frozen=True)
class Spelling:
    """How one file writes one column."""

    number: NumberSpelling = field(default_factory=NumberSpelling)
    date_format: str | None = None


def present(values: pa.Array, column: Column, nulls: list[str]) -> pa.Array:
    """The values that say something: blanks, and the contract's words for no value, become null."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if isinstance(values.type, pa.BaseExtensionType):
        values = as_text(values)
    if not is_text(values.type):
        return values
    text = values.cast(pa.string())
    if column.type != "string":
        text = trimmed(text)
    return only_where(pc.invert(pc.is_in(text, pa.array(nulls, pa.string()))), text) if nulls else text


def convert(values: pa.Array, column: Column, spelling: Spelling) -> pa.Array:
    """`values` come from `present`."""
    have, want = values.type, column.arrow
    if values.null_count == len(values):
        return pa.nulls(len(values), want)
    if pa.types.is_floating(have):
        values = _finite(values)
    if pa.types.is_temporal(want) and (pa.types.is_timestamp(have) or pa.types.is_date(have)):
        return _as_time(_in_microseconds(values), column)
    if have == want:
        return values
    if pa.types.is_floating(have) and pa.types.is_floating(want):
        return values.cast(want) if want == pa.float64() else to_float32(values.cast(pa.float64()))
    if _arrow_checks_the_cast(values, want):
        with contextlib.suppress(pa.ArrowInvalid):
            return values.cast(want)
    if _is_binary(have):
        values = map_distinct(values, _decoded, pa.string())
    elif have != pa.string():
        # Through text, a double converts as it is printed: 0.1 is one tenth.
        values, spelling = as_text(values), Spelling(date_format=spelling.date_format)
    return _from_text(values, column, spelling)


def _arrow_checks_the_cast(values: pa.Array, want: pa.DataType) -> bool:
    have = values.type
    if pa.types.is_integer(have):
        return is_number(want)
    if pa.types.is_decimal(have):
        return bool(pa.types.is_decimal(want))
    # Beyond 2**53 a double's digits are not the digits that someone wrote.
    return bool(have == pa.float64() and pa.types.is_integer(want) and (pc.max(pc.abs(values)).as_py() or 0) < 2**53)


def _from_text(text: pa.Array, column: Column, spelling: Spelling) -> pa.Array:
    if column.type == "string":
        return text
    if column.type == "boolean":
        return map_distinct(text, lambda word: _TRUTH.get(word.lower()), pa.bool_())
    if is_number(column.arrow):
        return parse_numbers(text, column.arrow, spelling.number)
    parsed = parse_times(text, spelling.date_format, column.first_year)
    readings = [_as_time(_in_microseconds(times), column) for times in parsed]
    return pc.coalesce(*readings) if len(readings) > 1 else readings[0]


def _finite(values: pa.Array) -> pa.Array:
    if values.type == pa.float16():
        values = values.cast(pa.float32())
    # One sum is the cheapest way to learn that no value is NaN or infinite.
    return values if math.isfinite(pc.sum(values).as_py()) else only_where(pc.is_finite(values), values)


def _in_microseconds(times: pa.Array) -> pa.Array:
    if pa.types.is_date(times.type):
        times = times.cast(pa.timestamp("ms"))
    ticks, per_second = times.view(pa.int64()), _PER_SECOND[times.type.unit]
    if per_second > 10**6:
        micros = pc.divide(ticks, 1000)
        ticks = only_where(pc.equal(pc.multiply(micros, 1000), ticks), micros)
    else:
        factor = 10**6 // per_second
        low, high, bounds = _FIRST_MICRO // factor, _LAST_MICRO // factor, pc.min_max(ticks).as_py()
        if (bounds["min"] or 0) < low or (bounds["max"] or 0) > high:
            ticks = only_where(pc.and_(pc.greater_equal(ticks, low), pc.less_equal(ticks, high)), ticks)
        ticks = pc.multiply(ticks, factor) if factor > 1 else ticks
    return ticks.view(INSTANT if times.type.tz else WALL_CLOCK)


def _as_time(times: pa.Array, column: Column) -> pa.Array:
    if times.type == column.arrow:
        return times
    if times.type == INSTANT:
        times = pc.local_timestamp(times.cast(pa.timestamp("us", column.zone)))
    if column.type == "date":
        days = times.cast(pa.date32(), safe=False)
        return only_where(pc.equal(days.cast(WALL_CLOCK), times), days)
    if column.type == "timestamp_ntz":
        return times
    if column.zone == "UTC":
        return times.cast(INSTANT)
    # Around a clock change, a wall-clock time is two instants or none.
    early, late = (pc.assume_timezone(times, column.zone, ambiguous=e, nonexistent=e) for e in ("earliest", "latest"))
    return only_where(pc.equal(early, late), early).cast(INSTANT)


def as_text(values: pa.Array) -> pa.Array:
    """Any value as text that says all of it, the same on every machine."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if _is_binary(values.type):
        return map_distinct(values, lambda raw: _decoded(raw) or ("0x" + raw.hex() if raw else ""), pa.string())
    if pa.types.is_nested(values.type) or isinstance(values.type, pa.BaseExtensionType):
        return pa.array([None if value is None else _as_json(value) for value in values.to_pylist()], pa.string())
    text = values.cast(pa.string())
    if pa.types.is_floating(values.type) and b"e+" in text_bytes(text):
        # A whole number is written out, since it may be an id.
        is_whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), float(2**53)))
        return pc.coalesce(only_where(is_whole, values).cast(pa.int64(), safe=False).cast(pa.string()), text)
    return text


def comparable(values: pa.Array) -> pa.Array:
    """Arrow neither compares nor hashes nested values."""
    return as_text(values) if pa.types.is_nested(values.type) else values


def _as_json(value: Any) -> str:
    if not isinstance(value, list | dict):
        return str(value)
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


def _is_binary(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind)


def _decoded(raw: bytes) -> str | None:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return None
