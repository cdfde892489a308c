"""Rounding, and the functions of doubles."""

from sluice.lakehouse.sql.casts import cast, implicit, narrowed
from sluice.lakehouse.sql.functions.arithmetic import as_number, wide
from sluice.lakehouse.sql.functions.signatures import Functions
from sluice.lakehouse.sql.literals import literal, whole_of
from sluice.lakehouse.sql.tree import Call, Expr
from sluice.lakehouse.sql.types import BIGINT, DOUBLE, Unsupported, decimal

_PLAIN = "sqrt cbrt exp expm1 sin cos tan asin acos atan sinh cosh tanh degrees radians"
_NAN, _INFINITY = "cast('nan' as double)", "cast('inf' as double)"
_ONE_NAN = f"nanvl(@0, {_NAN})"
functions = Functions(
    "".join(f"{name}(double) -> double\n" for name in _PLAIN.split())
    + f"""\
pi() -> double
e() -> double
ln log(double) -> double = ln({_ONE_NAN})
log10(double) -> double = log10({_ONE_NAN})
log2(double) -> double = log2({_ONE_NAN})
log1p(double) -> double = log1p({_ONE_NAN})
log(double, double) -> double = ln(nanvl(@1, {_NAN})) * if(@0 = 1D, {_INFINITY}, 1D / nullif(ln({_ONE_NAN}), 0D))
pow power(double, double) -> double = case when isnan(@1) or (abs(@0) = 1D and abs(@1) = {_INFINITY}) then @0 * {_NAN}
    when abs(@0) = 0D and @1 < 0D then pow(if(cast(@0 as string) = '0.0', 1D, -1D) * {_INFINITY}, - @1)
    else pow(@0, @1) end
atan2(double, double) -> double = atan2(@0 + 0D, @1 + 0D)
sign signum(double) -> double
isnan(double) -> boolean = coalesce(isnan(@0), false)
nanvl(double, double) -> double = case when isnan(@0) then @1 else @0 end
factorial(int) -> bigint = factorial(case when @0 between 0 and 20 then @0 end)
bin(bigint) -> string
"""
)


def _rounded(to_even: bool, value: Expr, places: Expr | None = None) -> Expr:
    value, count = as_number(value), whole_of(places or literal(0), "a number of places")
    kind = value.type
    if abs(count) > 15 + 23 * kind.is_exact:
        raise Unsupported(f"{count} places")
    if kind.is_floating:
        return cast(_rounded_double(cast(value, DOUBLE), count, to_even), kind)
    result = kind
    if kind.is_decimal:
        scale = min(kind.scale, max(count, 0))
        result = decimal(max(kind.whole_digits + 1, 1 - count) + scale, scale)
    if count >= kind.scale:
        return cast(value, result)
    if count >= 0 and not to_even:
        return Call(result, narrowed("@0", result), (value,), raises=kind.whole_digits == result.whole_digits)
    given, unit = wide("@0", kind.scale), wide(f"'{10**-count:.{max(count, 0)}f}'", kind.scale)
    rest = f"({given} % {unit})"
    is_odd = f"abs({given} % ({unit} + {unit})) >= {unit}" if to_even else "true"
    goes_up = f"abs({rest} + {rest}) > {unit} or (abs({rest} + {rest}) = {unit} and {is_odd})"
    form = f"({given} - {rest} + case when {goes_up} then if(@0 < 0, - {unit}, {unit}) else {unit} - {unit} end)"
    return Call(result, narrowed(form, result), (value,), raises=True)


def _rounded_double(value: Expr, places: int, to_even: bool) -> Expr:
    """Spark rounds the digits that it would print, so a half is the double that is nearest to one."""
    up, down = (f"{operator} 1e{abs(places)}" for operator in ("*/" if places >= 0 else "/*"))
    below = f"cast(floor(abs(@0) {up}) as double)"
    half = f"({below} + 0.5D) {down}"
    goes_up = f"abs(@0) > {half} or (abs(@0) = {half} and {below} % 2D = 1D)" if to_even else f"abs(@0) >= {half}"
    rounded = f"({below} + if({goes_up}, 1D, 0D)) {down} * if(@0 < 0D, -1D, 1D) + 0D"
    return Call(DOUBLE, f"case when abs(@0) {up} < 4e15 then {rounded} else @0 end", (value,))


functions.add("round", _rounded, False)
functions.add("bround", _rounded, True)
functions.named("rint")(lambda value: _rounded_double(implicit(value, DOUBLE), 0, True))


def _to_whole(name: str, value: Expr) -> Expr:
    value = as_number(value)
    if value.type.is_decimal:
        result = decimal(value.type.whole_digits + 1, 0) if value.type.scale else value.type
        return Call(result, f"cast({name}(@0) as {result})", (value,))
    if value.type == BIGINT:
        return value
    # Java's conversion stops at the ends of the range.
    ends = "when isnan(@0) then 0L when @0 > 0D then 9223372036854775807L when @0 < 0D then -9223372036854775807L - 1L"
    form = f"case when abs(@0) < 9223372036854775807D then {name}(@0) {ends} end"
    return Call(BIGINT, form, (cast(value, DOUBLE),))


functions.add("floor", _to_whole, "floor")
functions.add("ceil ceiling", _to_whole, "ceil")
