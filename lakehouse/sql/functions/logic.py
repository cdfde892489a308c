"""Comparisons, connectives and conditionals."""

from collections.abc import Sequence
from datetime import date, datetime

from sluice.lakehouse.sql.casts import alike, cast, error, implicit
from sluice.lakehouse.sql.functions.signatures import Functions, placeholders
from sluice.lakehouse.sql.literals import NULL, literal, zero
from sluice.lakehouse.sql.tree import Call, Expr, Literal
from sluice.lakehouse.sql.types import (
    BOOLEAN,
    DATE,
    INT,
    STRING,
    TINYINT,
    VOID,
    Type,
    Unsupported,
    common_type,
    decimal,
)

functions = Functions()


def comparable(value: Expr) -> Expr:
    """Spark knows one zero and one NaN. Sail goes by the bits, and puts a NaN with a sign below every number."""
    kind = value.type
    if kind.is_floating and not (isinstance(value, Literal) and value.value):
        return Call(kind, f"(nanvl(@0, cast('nan' as {kind})) + cast(0 as {kind}))", (value,))
    if kind.items and kind.holds("float", "double", "map"):
        raise Unsupported(f"a comparison of {kind}")
    return cast(value, INT) if kind == VOID else value


def operands(one: Expr, other: Expr) -> tuple[Expr, Expr]:
    """Beside a decimal, a whole number that is written out has only the digits that it shows."""

    def beside(value: Expr, partner: Expr) -> Expr:
        is_written = isinstance(value, Literal) and value.is_written and value.value is not None
        if partner.type.is_decimal and is_written and value.type.is_whole and value.type != TINYINT:
            assert isinstance(value, Literal)
            return cast(value, decimal(len(str(abs(value.value))), 0))
        return value

    return beside(one, other), beside(other, one)


def compare(operator: str, one: Expr, other: Expr) -> Expr:
    return Call(BOOLEAN, f"(@0 {operator} @1)", tuple(map(comparable, alike(*operands(one, other)))))


for _operator in ("=", "<>", "<", "<=", ">", ">="):
    functions.add(_operator, compare, _operator)
functions.add("==", compare, "=")
functions.add("!=", compare, "<>")


@functions.named("<=> equal_null")
def same(one: Expr, other: Expr) -> Expr:
    """By two equalities, because a join on <=> loses rows on Sail."""
    one, other = map(comparable, alike(*operands(one, other)))
    if one.type.items:
        return Call(BOOLEAN, "coalesce(@0 = @1, @0 is null and @1 is null)", (one, other))
    form = "((@0 is null) = (@1 is null) and coalesce(@0, @2) = coalesce(@1, @2))"
    return Call(BOOLEAN, form, (one, other, _filler(one.type)))


def _filler(kind: Type) -> Expr:
    if kind.is_time:
        return literal(date(1970, 1, 1) if kind == DATE else datetime(1970, 1, 1), kind)
    return {"string": literal(""), "boolean": literal(False)}.get(kind.name) or zero(kind)


@functions.named("in")
def among(value: Expr, first: Expr, *others: Expr) -> Expr:
    value, *listed = map(comparable, alike(value, first, *others))
    known = [each for each in listed if isinstance(each, Literal) and each.value is not None]
    if len(known) < len(listed):
        return connect("or", [Call(BOOLEAN, "(@0 = @1)", (value, each)) for each in listed])
    # Sail merges two lists on one column without regard to nulls, unless a call hides them.
    return Call(BOOLEAN, f"(cast(@0 in ({placeholders(len(listed), 1)}) as int) = 1)", (value, *listed))


@functions.named("between")
def between(value: Expr, low: Expr, high: Expr) -> Expr:
    return connect("and", [compare(">=", value, low), compare("<=", value, high)])


def condition(value: Expr) -> Expr:
    return implicit(value, BOOLEAN)


def connect(word: str, parts: Sequence[Expr]) -> Expr:
    """Balanced, because a long chain is deep enough to overflow a planner's stack."""
    if len(parts) == 1:
        return condition(parts[0])
    left, right = connect(word, parts[: len(parts) // 2]), connect(word, parts[len(parts) // 2 :])
    if not right.may_raise:
        return Call(BOOLEAN, f"(@0 {word} @1)", (left, right))
    # Spark spares the right side the rows that the left one decides.
    decided = int(word == "or")
    rest = f"when {1 - decided} then cast(@1 as int) else nullif(cast(@1 as int), {1 - decided})"
    return Call(BOOLEAN, f"(case cast(@0 as int) when {decided} then {decided} {rest} end = 1)", (left, right))


functions.named("and")(lambda first, *others: connect("and", [first, *others]))
functions.named("or")(lambda first, *others: connect("or", [first, *others]))


@functions.named("not !")
def negated(value: Expr) -> Expr:
    return Call(BOOLEAN, "(not @0)", (condition(value),))


@functions.named("isnull")
def is_null(value: Expr) -> Expr:
    return Call(BOOLEAN, "(@0 is null)", (value,))


@functions.named("isnotnull")
def is_not_null(value: Expr) -> Expr:
    return negated(is_null(value))


@functions.named("when")
def case(first: Expr, then: Expr, *rest: Expr) -> Expr:
    """Conditions and results in turn, and at the end the result for all other rows."""
    parts = [first, then, *rest, *([] if len(rest) % 2 else [NULL])]
    results = alike(*parts[1::2], parts[-1])
    parts[1::2], parts[-1], parts[:-1:2] = results[:-1], results[-1], map(condition, parts[:-1:2])
    # Sail turns a boolean CASE into AND and OR, which spare no row.
    result = "cast(@{} as int)" if results[0].type == BOOLEAN else "@{}"
    whens = " ".join(f"when @{index} then {result.format(index + 1)}" for index in range(0, len(parts) - 1, 2))
    form = f"case {whens} else {result.format(len(parts) - 1)} end"
    return Call(results[0].type, f"({form} = 1)" if results[0].type == BOOLEAN else form, tuple(parts))


functions.named("if")(lambda test, then, otherwise: case(test, then, otherwise))
functions.named("nvl2")(lambda value, then, otherwise: case(is_not_null(value), then, otherwise))


@functions.named("coalesce")
def coalesce(first: Expr, *others: Expr) -> Expr:
    values = alike(first, *others)
    if values[0].type == BOOLEAN:
        return Call(BOOLEAN, "(@0 = 1)", (coalesce(*(cast(value, INT) for value in values)),))
    return Call(values[0].type, f"coalesce({placeholders(len(values))})", tuple(values))


@functions.named("nullif")
def null_if(value: Expr, other: Expr) -> Expr:
    return case(compare("=", value, other), NULL, value)


functions.named("nvl ifnull")(lambda value, otherwise: coalesce(value, otherwise))
functions.named("zeroifnull")(lambda value: coalesce(value, literal(0)))
functions.named("nullifzero")(lambda value: null_if(value, literal(0)))


def _extreme(name: str, first: Expr, second: Expr, *others: Expr) -> Expr:
    kinds = {value.type for value in (first, second, *others)} - {VOID}
    if (STRING in kinds and len(kinds) > 1) or common_type(kinds).items:
        raise Unsupported(f"a mix of {' and '.join(sorted(map(str, kinds)))}")
    values = tuple(map(comparable, alike(first, second, *others)))
    return Call(values[0].type, f"{name}({placeholders(len(values))})", values)


functions.add("greatest", _extreme, "greatest")
functions.add("least", _extreme, "least")


@functions.named("raise_error")
def raise_error(message: Expr) -> Expr:
    """Its message may quote a row, and is left out."""
    return Call(VOID, error("USER_RAISED_EXCEPTION", INT), raises=True)


@functions.named("assert_true")
def assert_true(test: Expr, message: Expr = NULL) -> Expr:
    form = f"case when @0 then cast(null as int) else {error('USER_RAISED_EXCEPTION', INT)} end"
    return Call(VOID, form, (condition(test),), raises=True)
