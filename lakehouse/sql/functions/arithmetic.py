"""The arithmetic operators. Sail lets whole numbers wrap round, and cuts quotients short."""

from sluice.lakehouse.sql.casts import alike, cast, narrowed, opaque
from sluice.lakehouse.sql.functions import times
from sluice.lakehouse.sql.functions.logic import operands
from sluice.lakehouse.sql.functions.signatures import Functions, placeholders
from sluice.lakehouse.sql.literals import fits, literal, zero
from sluice.lakehouse.sql.tree import Call, Cast, Expr, Literal
from sluice.lakehouse.sql.types import (
    BIGINT,
    BITS,
    DOUBLE,
    MAX_DIGITS,
    STRING,
    TINYINT,
    VOID,
    Type,
    Unsupported,
    decimal,
)

functions = Functions()


def numbers(one: Expr, other: Expr) -> tuple[Expr, Expr]:
    """Both of one type, or else both decimals."""
    one, other = operands(one, other)
    if one.type.is_exact and other.type.is_exact and (one.type.is_decimal or other.type.is_decimal):
        return cast(one, one.type.as_decimal), cast(other, other.type.as_decimal)
    one, other = alike(one, other)
    if one.type != VOID and not one.type.is_number:
        raise Unsupported(f"two of {one.type}")
    return as_number(one), as_number(other)


def as_number(value: Expr) -> Expr:
    if not (value.type.is_number or value.type in (STRING, TINYINT, VOID)):
        raise Unsupported(f"{value.type} in the place of a number")
    return value if value.type.is_number else cast(value, DOUBLE)


def wide(form: str, scale: int) -> str:
    """Sail computes in 76 digits if asked to, which holds any exact result."""
    return f"cast({form} as decimal(76,{scale}))"


def _verb(lenient: bool) -> str:
    return "try_cast" if lenient else "cast"


def _is_about_time(*values: Expr) -> bool:
    return any(value.type.is_time or value.type.name == "interval" for value in values)


def combine(operator: str, lenient: bool, one: Expr, other: Expr) -> Expr:
    if _is_about_time(one, other) and not lenient:
        return times.combine(operator, one, other)
    one, other = pair = numbers(one, other)
    kind = one.type
    if kind.is_floating:
        return Call(kind, f"(@0 {operator} @1)", pair)
    if kind.is_whole:
        most = _most(one) * _most(other) if operator == "*" else _most(one) + _most(other)
        room = "bigint" if fits(most, BIGINT) else "decimal(19,0)"
        form = f"(cast(@0 as {room}) {operator} cast(@1 as {room}))"
        if fits(most, kind):
            return Call(kind, f"(@0 {operator} @1)", pair)
        return Call(kind, narrowed(form, kind, _verb(lenient)), pair, raises=not lenient)
    if operator == "*":
        scale, whole = kind.scale + other.type.scale, kind.whole_digits + other.type.whole_digits + 1
    else:
        scale, whole = max(kind.scale, other.type.scale), max(kind.whole_digits, other.type.whole_digits) + 1
    result = decimal(whole + scale, scale)
    if whole + scale <= MAX_DIGITS:
        return Call(result, f"cast(@0 {operator} @1 as {result})", pair)
    form = f"({wide('@0', kind.scale)} {operator} {wide('@1', other.type.scale)})"
    return Call(result, narrowed(form, result, _verb(lenient)), pair, raises=not lenient)


def _most(value: Expr) -> int:
    if isinstance(value, Literal):
        return abs(value.value or 0)
    is_widened = isinstance(value, Cast) and value.args[0].type.is_whole
    return min(int(2 ** (BITS[value.type.name] - 1)), *([_most(value.args[0])] if is_widened else [2**63]))


for _operator, _name in {"+": "try_add", "-": "try_subtract", "*": "try_multiply"}.items():
    functions.add(_operator, combine, _operator, False)
    functions.add(_name, combine, _operator, True)


@functions.named("-")
def minus(one: Expr, other: Expr | None = None) -> Expr:
    return negative(one) if other is None else combine("-", False, one, other)


@functions.named("negative")
def negative(value: Expr) -> Expr:
    if value.type.name == "interval":
        return Call(value.type, "(- @0)", (value,))
    value = as_number(value)
    return combine("-", False, zero(value.type), value) if value.type.is_whole else Call(value.type, "(- @0)", (value,))


functions.named("positive")(as_number)


@functions.named("abs")
def absolute(value: Expr) -> Expr:
    value = value if value.type.name == "interval" else as_number(value)
    if value.type.is_whole:
        return Call(value.type, narrowed("abs(cast(@0 as decimal(19,0)))", value.type), (value,), raises=True)
    return Call(value.type, "abs(@0)", (value,))


def _dividing(kind: Type, form: str, one: Expr, other: Expr, lenient: bool, overflows: bool = False) -> Expr:
    """Spark does not mind the zero under a null."""
    if isinstance(other, Literal) and other.value:
        return Call(kind, form, (one, other), raises=overflows > lenient)
    guard = "@1 <> @2" if lenient else "@1 <> @2 or @0 is not null"
    guarded = form.replace("@1", f"case when {guard} then @1 end")
    # Sail would not compute a divisor that may raise under a null that it can foresee.
    one = Call(one.type, opaque("@0"), (one,)) if other.may_raise else one
    return Call(kind, guarded, (one, other, zero(other.type)), raises=not lenient)


def quotient_type(one: Type, other: Type) -> Type:
    whole = min(MAX_DIGITS, one.whole_digits + other.scale)
    scale = min(MAX_DIGITS, max(6, one.scale + other.precision + 1))
    if (excess := whole + scale - MAX_DIGITS) > 0:
        scale -= excess // 2 + 1
        whole = MAX_DIGITS - scale
    return decimal(whole + scale, scale)


def quotient(one: Expr, other: Expr, result: Type, lenient: bool = False) -> Expr:
    """Sail keeps four places more than the dividend has. One beyond the result's is enough to round by."""
    form = f"({wide('@0', max(one.type.scale, result.scale - 3))} / {wide('@1', other.type.scale)})"
    return _dividing(result, narrowed(form, result, _verb(lenient)), one, other, lenient, overflows=True)


def divide(lenient: bool, one: Expr, other: Expr) -> Expr:
    if _is_about_time(one, other):
        raise Unsupported(f"{one.type} and {other.type}")
    one, other = numbers(one, other)
    if one.type.is_decimal:
        return quotient(one, other, quotient_type(one.type, other.type), lenient)
    return _dividing(DOUBLE, "(@0 / @1)", cast(one, DOUBLE), cast(other, DOUBLE), lenient)


functions.add("/", divide, False)
functions.add("try_divide", divide, True)


@functions.named("div")
def whole_quotient(one: Expr, other: Expr) -> Expr:
    one, other = numbers(one, other)
    if not one.type.is_exact:
        raise Unsupported(str(one.type))
    form = f"({wide('@0', one.type.scale)} / {wide('@1', other.type.scale)})"
    if one.type.is_whole:
        one, other, form = cast(one, BIGINT), cast(other, BIGINT), "(@0 div @1)"
    return _dividing(BIGINT, narrowed(form, BIGINT), one, other, False, overflows=True)


def remainder(is_positive: bool, lenient: bool, one: Expr, other: Expr) -> Expr:
    one, other = numbers(one, other)
    kind, left, right = one.type, "@0", "@1"
    if kind.is_decimal:
        scale = max(kind.scale, other.type.scale)
        whole = min(kind.whole_digits, other.type.whole_digits)
        kind, left, right = decimal(whole + scale, scale), wide(left, scale), wide(right, scale)
    form = f"({left} % {right})"
    if is_positive:
        form = f"case when {form} < 0 then ({form} + {right}) % {right} else {form} end"
    return _dividing(kind, f"cast({form} as {kind})", one, other, lenient)


functions.add("% mod", remainder, False, False)
functions.add("try_mod", remainder, False, True)
functions.add("pmod", remainder, True, False)


def _bitwise(form: str, one: Expr, other: Expr) -> Expr:
    given = alike(one, other)
    if not given[0].type.is_whole:
        raise Unsupported(str(given[0].type))
    # Sail simplifies x ^ x and the like without regard to nulls.
    return Call(given[0].type, f"case when @0 is not null and @1 is not null then {form} end", tuple(given))


for _operator in "&|^":
    functions.add(_operator, _bitwise, f"(@0 {_operator} @1)")
# Sail takes ~ for a minus sign when it simplifies.
functions.named("~")(lambda value: _bitwise("(@0 ^ @1)", value, literal(-1, TINYINT)))


def _shift(name: str, value: Expr, by: Expr) -> Expr:
    if not (value.type.is_whole and by.type.is_whole):
        raise Unsupported(f"{value.type} and {by.type}")
    value = alike(value, literal(0))[0]
    return Call(value.type, f"{name}({placeholders(2)})", (value, cast(by, literal(0).type)))


functions.add("shiftleft <<", _shift, "shiftleft")
functions.add("shiftright >>", _shift, "shiftright")
