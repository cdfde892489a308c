"""Spark's casts. Every operand is cast here, so that Sail's own widening never comes into play."""

import contextlib
import re
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal

from sluice.lakehouse.sql.literals import fits, literal, zero
from sluice.lakehouse.sql.tree import Call, Cast, Expr, Literal, Variable
from sluice.lakehouse.sql.types import (
    BIGINT,
    BINARY,
    BITS,
    BOOLEAN,
    DATE,
    DOUBLE,
    FLOAT,
    INT,
    MICROS,
    MONTHS,
    STRING,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    VOID,
    Type,
    Unsupported,
    common_type,
)

_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?", re.ASCII)
_MALFORMED = "CAST_INVALID_INPUT"
# Their last digit differs between Java and Rust, and text shows it.
_INEXACT = re.compile(r"\b(cbrt|exp|expm1|ln|log1p|log10|log2|pow|a?(sin|cos|tan)[h2]?|degrees|radians)\(")
_BLANKS = "".join(map(chr, range(33)))
_WITH_EXPONENT = "^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)[eE](-[0-9]+|[+]?0*[0-3]?[0-9])$"


def cast(value: Expr, to: Type, lenient: bool = False) -> Expr:
    """A `lenient` cast gives null where it fails."""
    if value.type == to:
        return value
    if to.holds("unknown") or value.type.holds("unknown"):
        raise Unsupported("this type")
    if value.type == VOID and value.may_raise:
        return Cast(to, f"cast(cast(@0 as string) as {to.on_sail})", (value,))
    if value.type == VOID or (isinstance(value, Literal) and value.value is None):
        return replace(literal(None, to), is_written=False)
    if isinstance(value, Literal) and (folded := _folded(value, to)) is not None:
        return replace(literal(folded, to), is_written=False)
    if value.type == STRING and to != BINARY:
        parsed = _from_text(value, to)
        return parsed if lenient else or_raise(parsed, _MALFORMED, value)
    if to == STRING:
        return _to_text(value)
    return _converted(value, to, lenient)


def is_spelled_right(value: Expr, to: Type) -> bool:
    """Whether it is a literal whose cast cannot fail."""
    return isinstance(value, Literal) and (value.value is None or _folded(value, to) is not None)


def implicit(value: Expr, to: Type) -> Expr:
    """What Spark does to the argument of a function."""
    kind = value.type
    is_alike = (kind.is_number and to.is_number) or (kind.is_time and to.is_time)
    if kind in (to, VOID) or is_alike or (STRING in (kind, to) and not (kind.items or to.items)):
        return cast(value, to)
    raise Unsupported(f"{kind} in the place of {to}")


def alike(*values: Expr) -> list[Expr]:
    kind = common_type(value.type for value in values)
    return [cast(value, kind) for value in values]


def or_raise(result: Expr, condition: str, *inputs: Expr) -> Expr:
    """`result` is null where the work failed, or an input is null."""
    given = " and ".join(f"@{index} is not null" for index in range(1, len(inputs) + 1))
    form = f"coalesce(@0, case when {given} then {error(condition, result.type)} end)"
    return Call(result.type, form, (result, *inputs), raises=True)


def parsed_as(result: Expr, text: Expr) -> Type | None:
    """The type to which a call casts this argument from text, if it does."""
    casts = (part for part in result.walk(lambda part: part is not text) if _MALFORMED in part.form)
    return next((part.type for part in casts if part is not text and part.args[1] is text), None)


def error(condition: str, kind: Type) -> str:
    return f"cast(raise_error('[{condition}]') as {kind.on_sail})"


def _folded(value: Literal, to: Type) -> object:
    given = value.value
    if value.type.is_exact and to == DOUBLE:
        return float(given)
    if value.type.is_whole and to.is_whole and fits(given, to):
        return given
    if value.type.is_exact and to.is_decimal and value.type.scale <= to.scale and abs(given) < 10**to.whole_digits:
        return Decimal(given)
    if value.type == STRING and to.is_decimal and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", given):
        is_exact = len(given.partition(".")[2]) <= to.scale and abs(int(Decimal(given))) < 10**to.whole_digits
        return Decimal(given) if is_exact else None
    if to.is_time and (isinstance(given, date) or (value.type == STRING and _ISO.fullmatch(given))):
        with contextlib.suppress(ValueError):
            moment = datetime.fromisoformat(str(given))
            return moment.date() if to == DATE else moment
    return None


def _converted(value: Expr, to: Type, lenient: bool) -> Expr:
    kind = value.type

    def by(form: str, raises: bool = False) -> Expr:
        return Cast(to, form.replace("CAST", "try_cast" if lenient else "cast"), (value,), raises=raises > lenient)

    if kind.is_floating and to.is_decimal:
        rounded = _double_as_decimal(cast(value, DOUBLE), to)
        finite = Call(DOUBLE, "case when abs(@0) < cast('inf' as double) then @0 end", (cast(value, DOUBLE),))
        return rounded if lenient else or_raise(rounded, "NUMERIC_VALUE_OUT_OF_RANGE", finite)
    if kind.is_decimal and to.is_floating:
        # Sail divides the digits by a power of ten, which is exact only while a double holds both.
        slow = f"cast(cast(@0 as string) as {to})"
        if to == FLOAT or kind.scale > 15:
            return by(slow)
        small = f"abs(@0) < {literal(Decimal(10 ** (15 - kind.scale)), kind).form}"
        return by("cast(@0 as double)" if kind.precision <= 15 else f"if({small}, cast(@0 as double), {slow})")
    if kind.is_number and to.is_number and (to.is_floating or _holds_all(to, kind)):
        return by(f"cast(@0 as {to})")
    if kind.is_number and to.is_number:
        return by(narrowed("@0", to, "CAST"), raises=True)
    if (kind, to) == (TIMESTAMP_NTZ, TIMESTAMP):
        return by("timestamp_micros(unix_micros(@0))")  # It takes half the time of Sail's cast.
    if kind.is_time and to.is_time:
        return by(f"cast(@0 as {to})")
    if kind == BOOLEAN and to.is_number:
        return cast(Cast(INT, "cast(@0 as int)", (value,)), to, lenient)
    if kind.is_number and to == BOOLEAN:
        return Cast(to, "(@0 <> @1)", (value, zero(kind)))
    if kind == TIMESTAMP and to.is_whole:
        return cast(Cast(BIGINT, floor_div("unix_micros(@0)", 1_000_000), (value,)), to, lenient)
    if kind == TIMESTAMP and to == DOUBLE:
        return by("(cast(unix_micros(@0) as double) / 1e6)")
    if kind.is_whole and to == TIMESTAMP:
        return Cast(to, "timestamp_seconds(@0)", (cast(value, BIGINT),), raises=True)
    if kind.name == "interval" and to.is_whole:
        return cast(Cast(BIGINT, f"(@0 div {(MICROS | MONTHS)[kind.labels[1]]}L)", (value,)), to, lenient)
    if kind.name == "interval" and to == common_type([kind, to]):
        return by("@0")
    if (kind, to) == (STRING, BINARY):
        return by("cast(@0 as binary)")
    if kind.name == to.name == "array":
        item = Variable(kind.items[0], f"_e{len(str(kind))}")
        return Cast(to, f"transform({opaque('@0')}, @1 -> @2)", (value, item, cast(item, to.items[0], lenient)))
    raise Unsupported(f"a cast from {kind} to {to}")


def narrowed(form: str, to: Type, verb: str = "cast") -> str:
    """Sail drops a bare cast that is compared with a constant, even one that rounds. It does not look into a call."""
    return f"greatest({verb}({form} as {to}), cast(null as {to}))"


def opaque(form: str) -> str:
    """The same value, which Sail neither folds nor moves. It loses track of a lambda when it does."""
    return f"if(rand() < 2, {form}, null)"


def floor_div(form: str, divisor: int) -> str:
    return f"(({form} - pmod({form}, {divisor}L)) div {divisor}L)"


def _holds_all(to: Type, kind: Type) -> bool:
    if to.is_whole:
        return kind.is_whole and BITS[kind.name] <= BITS[to.name]
    return kind.is_exact and to.scale >= kind.scale and to.whole_digits >= kind.whole_digits


def _double_as_decimal(value: Expr, to: Type) -> Expr:
    """Spark rounds the digits that it would print. Sail rounds a product, which is the same far from a half."""
    exact = _text_as_decimal(Call(STRING, "cast(@0 as string)", (value,)), to)
    if to.scale > 14:
        return exact
    scaled = f"(@0 * 1e{to.scale})"
    clear = Call(BOOLEAN, f"(abs({scaled} - rint({scaled})) + abs(@0) * 4e{to.scale - 15} < 0.45D)", (value,))
    return Call(to, f"case when @0 then try_cast(@1 as {to}) else @2 end", (clear, value, exact))


def _text_as_decimal(text: Expr, to: Type) -> Expr:
    """Sail reads no exponent, so the point is moved in the text."""
    power = "greatest(least(try_cast(regexp_replace(@0, '.*[eE]', '') as int), 99), -99)"
    point = f"cast(99 + length(regexp_extract(@0, '^[+-]?([0-9]*)', 1)) + {power} as string)"
    zeros = "0" * 99
    digits = f"regexp_replace(@0, '^([+-]?)([0-9]*)[.]?([0-9]*).*', '${{1}}{zeros}${{2}}${{3}}{zeros}')"
    moved = f"regexp_replace({digits}, concat('^([+-]?[0-9]{{', {point}, '}})(.{{0,{to.scale + 1}}}).*'), '$1.$2')"
    return Call(to, narrowed(f"if(@0 rlike @1, {moved}, @0)", to, "try_cast"), (text, literal(_WITH_EXPONENT)))


def _from_text(value: Expr, to: Type) -> Expr:
    blanks = _BLANKS if to.is_decimal or to.is_floating else _BLANKS + "\x7f"
    text: Expr = Cast(STRING, "btrim(@0, @1)", (value, literal(blanks)))
    if to.is_decimal:
        digits = "".join(filter(str.isdecimal, map(chr, range(128, 0x10000))))  # Java reads those of any script.
        tables = literal(digits), literal("".join(str(int(digit)) for digit in digits))
        in_ascii = _text_as_decimal(Call(STRING, "translate(@0, @1, @2)", (text, *tables)), to)
        return Call(to, f"if(@0 rlike '^[-+.0-9]*$', try_cast(@0 as {to}), @1)", (text, in_ascii))
    if to.is_floating:
        return Call(to, f"try_cast(regexp_replace(@0, '([0-9.])[dDfF]$', '$1') as {to})", (text,))
    if to == BOOLEAN:
        yes, no = "('t', 'true', 'y', 'yes', '1')", "('f', 'false', 'n', 'no', '0')"
        return Call(to, f"case when lower(@0) in {yes} then true when lower(@0) in {no} then false end", (text,))
    if to == DATE:
        return _text_as_date(text)
    if to.is_time:
        # Spark takes a time without a day only if no blank comes before its T.
        text = Call(STRING, "if(@1 like 'T%' and @0 not like 'T%', null, @1)", (value, text))
    if to.is_whole or to.is_time:
        return Call(to, narrowed("@0", to, "try_cast"), (text,))
    raise Unsupported(f"a cast from string to {to}")


def _text_as_date(text: Expr) -> Expr:
    """Spark takes years of up to seven digits, which Sail reaches by whole cycles of the calendar."""
    shapes = "^([+-]?[0-9]{4,7}-[0-9]{1,2}-[0-9]{1,2})(?:[ T](?s:.*))?$|^([+-]?[0-9]{4,7}(?:-[0-9]{1,2})?)$|(?s:.+)"
    day = Call(STRING, "regexp_replace(@0, @1, '$1$2')", (text, literal(shapes)))
    year = "try_cast(regexp_extract(@0, '^[+-]?[0-9]+', 0) as bigint)"
    near = f"try_cast(regexp_replace(@0, '^[+-]?[0-9]+', cast(2000 + pmod({year}, 400L) as string)) as date)"
    far = f"date_from_unix_date(try_cast(unix_date({near}) + ({floor_div(year, 400)} - 5) * 146097L as int))"
    return Call(DATE, f"if(@0 rlike '^[+-]?[0-9]{{5}}', {far}, try_cast(@0 as date))", (day,))


def _to_text(value: Expr) -> Expr:
    kind = value.type
    if kind.is_floating:
        if any(_INEXACT.search(part.form) for part in value.walk(lambda part: "floor(" not in part.form)):
            raise Unsupported("text made of a logarithm, a power or an angle that is not rounded")
        return _double_as_text(value)
    if kind.is_exact or kind.is_time or kind == BOOLEAN:
        # Sail would turn a comparison of the text into one of the value.
        return Cast(STRING, "(cast(@0 as string) || '')", (value,))
    raise Unsupported(f"a cast from {kind} to string")


def _double_as_text(value: Expr) -> Expr:
    """As Java spells it: with an exponent below 0.001 and from ten million on."""
    text = Call(STRING, "cast(abs(@0) as string)", (value,))
    digits = "replace(split_part(@0, 'e', 1), '.', '')"
    kept = f"trim(both '0' from {digits})"
    zeros = f"(length({digits}) - length(trim(leading '0' from {digits})))"
    point = "length(split_part(split_part(@0, 'e', 1), '.', 1))"
    power = f"cast(coalesce(try_cast(split_part(@0, 'e', 2) as int), 0) + {point} - 1 - {zeros} as string)"
    form = f"concat(substr({kept}, 1, 1), '.', coalesce(nullif(substr({kept}, 2), ''), '0'), 'E', {power})"
    size = "abs(cast(@0 as double))"
    return Call(
        STRING,
        f"case when isnan(@0) or {size} = 0D or ({size} >= 1e-3 and {size} < 1e7) then cast(@0 as string) "
        f"else concat(if(cast(@0 as double) < 0D, '-', ''), if({size} = cast('inf' as double), 'Infinity', @1)) end",
        (value, Call(STRING, form, (text,))),
    )
