"""Numbers, as they are written in text."""

import contextlib
import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from sluice.lakehouse.tables.arrays import map_distinct, only_where, text_bytes

_SYMBOLS = "$€£¥₹"
_NUMBER = re.compile(r"(?P<sign>[+-]?)(?P<whole>[\d.,' ]*?)(?:MARK(?P<part>\d*))?(?:[eE](?P<power>[+-]?\d{1,3}))?")
_PATTERNS = {mark: re.compile(_NUMBER.pattern.replace("MARK", re.escape(mark)), re.ASCII) for mark in ".,"}
_GROUPED = re.compile(r"\d*|[1-9]\d{0,2}([.,' ])(?:\d{3}\1)*\d{3}|[1-9]\d?(?:,\d\d)+,\d{3}", re.ASCII)
_EITHER_WAY = r"^[^\d.,]*[1-9]\d{0,2}MARK\d{3}[^\d.,eE]*$"
_LAST_MARK = r"^[^\pLMARK]*MARK\d+(?:[eE][+-]?\d+)?[^\pL\d.,]*$"
_EXACT_IN_A_DOUBLE = 2**53


@dataclass(frozen=True)
class NumberSpelling:
    mark: str | None = "."  # None: a value that reads two ways is not read
    symbol: str = ""
    groups_with_points: bool = True


@dataclass
class NumberEvidence:
    """What a column's values say of the way that they are written."""

    values: int = 0
    marks: Counter[str] = field(default_factory=Counter)
    either_way: Counter[str] = field(default_factory=Counter)
    symbols: Counter[str] = field(default_factory=Counter)
    first_line: int = 0

    def add(self, text: pa.Array, lines: pa.Array, doubt_points: bool) -> None:
        self.values += len(text) - text.null_count
        content = text_bytes(text)
        for symbol in (symbol for symbol in _SYMBOLS if symbol.encode() in content):
            self.symbols[symbol] += pc.match_substring(text, symbol).true_count
        for mark in (mark for mark in ".," if mark.encode() in content):
            if mark == "." and not doubt_points:
                continue
            either_way = pc.match_substring_regex(text, _EITHER_WAY.replace("MARK", f"\\{mark}"))
            last = pc.match_substring_regex(text, _LAST_MARK.replace("MARK", f"\\{mark}"))
            self.either_way[mark] += either_way.true_count
            self.marks[mark] += pc.and_not(last, either_way).true_count
            if either_way.true_count and not self.first_line:
                self.first_line = lines.filter(either_way)[0].as_py()

    @property
    def symbol(self) -> str:
        """A currency symbol is dropped only where most of the column has it."""
        return next((symbol for symbol, count in self.symbols.items() if 2 * count > self.values), "")


def leading_mark(marks: Counter[str]) -> str | None:
    return None if marks["."] == marks[","] else max(".,", key=marks.__getitem__)


def parse_numbers(text: pa.Array, kind: pa.DataType, spelling: NumberSpelling) -> pa.Array:
    """Null where a value is not exactly a number of that type. `text` is trimmed."""
    if kind == pa.float32():
        return to_float32(parse_numbers(text, pa.float64(), spelling))
    if spelling.mark == "." and _is_plain(text):
        with contextlib.suppress(pa.ArrowInvalid):
            return text.cast(kind)
    usual = only_where(pc.match_substring_regex(text, _usual_form(kind, spelling.mark)), text)
    if pa.types.is_integer(kind):
        usual = pc.replace_substring_regex(usual, r"[.,]0+$", "")
    elif spelling.mark == ",":
        usual = pc.replace_substring(usual, ",", ".")
    others = only_where(usual.is_null(), text)
    return pc.coalesce(usual.cast(kind), map_distinct(others, lambda value: _exact(value, kind, spelling), kind))


def to_float32(doubles: pa.Array) -> pa.Array:
    singles = doubles.cast(pa.float32(), safe=False)
    reads_back = pc.equal(singles.cast(pa.string()).cast(pa.float64()), doubles)
    return only_where(pc.or_(reads_back, pc.equal(singles.cast(pa.float64()), doubles)), singles)


def _is_plain(text: pa.Array) -> bool:
    """Short values of digits, points and minus signs, which Arrow either converts exactly or refuses."""
    return not text_bytes(text).translate(None, b"0123456789.-") and (pc.max(pc.binary_length(text)).as_py() or 0) < 16


def _usual_form(kind: pa.DataType, mark: str | None) -> str:
    """Values that are sure to fit."""
    if pa.types.is_integer(kind):
        whole, part = len(str(2 ** (kind.bit_width - 1))) - 1, "0{1,2}"
    elif pa.types.is_decimal(kind):
        whole, part = kind.precision - kind.scale, rf"\d{{1,{kind.scale}}}" if kind.scale else "0"
    else:
        whole, part = 15, r"\d{1,40}"
    digits = rf"\d{{1,{whole}}}" if whole else "0"
    return rf"^-?{digits}(\{mark}{part})?$" if mark else rf"^-?{digits}$"


def _exact(text: str, kind: pa.DataType, spelling: NumberSpelling) -> Decimal | int | float | None:
    number = _read(text, spelling)
    if number is None:
        return None
    if pa.types.is_floating(kind):
        value = float(number)
        is_a_long_id = abs(value) >= _EXACT_IN_A_DOUBLE and number.as_tuple().exponent == 0 and value != number
        return None if not math.isfinite(value) or is_a_long_id or (value == 0) != (number == 0) else value
    scale = getattr(kind, "scale", 0)
    numerator, denominator = number.as_integer_ratio()
    units, remainder = divmod(numerator * 10**scale, denominator)
    # A spreadsheet turns a long id into 1.23457E+15. The lost digits are not zeros.
    was_shortened = (
        number.adjusted() >= 11 and int(number.as_tuple().exponent) > 0 and len(number.as_tuple().digits) > 3
    )
    if remainder or was_shortened:
        return None
    if pa.types.is_integer(kind):
        return units if -(2 ** (kind.bit_width - 1)) <= units < 2 ** (kind.bit_width - 1) else None
    return Decimal(f"{units}E-{scale}") if abs(units) < 10**kind.precision else None


def _read(text: str, spelling: NumberSpelling) -> Decimal | None:
    if len(text) > 400:
        return None
    if not text.isascii():
        # Full-width digits and narrow spaces are folded. Superscripts and fractions are not digits.
        if any(unicodedata.category(char) == "No" for char in text):
            return None
        text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2019", "'")
    text = re.sub(r"^([+-]) +", r"\1", text.replace(spelling.symbol, "", 1).strip())
    if text.endswith("-") or (text.startswith("(") and text.endswith(")")):
        text = "-" + (text[:-1] if text.endswith("-") else text[1:-1]).strip()
    if spelling.mark:
        return _read_with(text, spelling.mark, spelling.groups_with_points)
    readings = {_read_with(text, mark, True) for mark in ".,"} - {None}
    return readings.pop() if len(readings) == 1 else None


def _read_with(text: str, mark: str, groups_with_points: bool) -> Decimal | None:
    match = _PATTERNS[mark].fullmatch(text)
    if not match or not (match["whole"] or match["part"]):
        return None
    whole = match["whole"]
    if mark in whole or not _GROUPED.fullmatch(whole) or ("." in whole and not (groups_with_points or match["part"])):
        return None
    digits = re.sub(r"\D", "", whole)
    return Decimal(f"{match['sign']}{digits or 0}.{match['part'] or ''}E{match['power'] or 0}")
