"""Aggregates and window functions, each made of those of Sail's that are right."""

from sluice.lakehouse.sql.casts import cast, error, implicit, narrowed
from sluice.lakehouse.sql.functions import nested
from sluice.lakehouse.sql.functions.arithmetic import as_number, quotient, wide
from sluice.lakehouse.sql.functions.logic import case, comparable, condition, connect, is_not_null
from sluice.lakehouse.sql.functions.signatures import Functions, placeholders
from sluice.lakehouse.sql.literals import NULL, literal, whole_of
from sluice.lakehouse.sql.tree import Aggregate, Call, Expr, Grouping, Literal, Unordered
from sluice.lakehouse.sql.types import (
    BIGINT,
    BOOLEAN,
    DOUBLE,
    INT,
    MAX_DIGITS,
    STRING,
    TINYINT,
    VOID,
    Type,
    Unsupported,
    array,
    decimal,
)

functions = Functions()
SUM_OF_DOUBLES = "sum(@0)"


@functions.named("count")
def count(first: Expr, *others: Expr) -> Expr:
    if not others:
        return Aggregate(BIGINT, "count(@0)", (cast(first, INT) if first.type == VOID else first,))
    values = (first, *others)
    names = ", ".join(f"'f{index}', @{index}" for index in range(len(values)))
    row = Call(Type("row"), f"named_struct({names})", tuple(map(comparable, values)))
    whole = connect("and", list(map(is_not_null, values)))
    return Aggregate(BIGINT, "count(@0)", (Call(row.type, "case when @0 then @1 end", (whole, row)),))


functions.named("count_if")(lambda test: count(case(test, literal(1))))


def _exact_sum(value: Expr) -> Expr:
    """With room for any sum, since Sail's wraps round."""
    kind = value.type.as_decimal
    given = cast(value, kind) if kind.precision + 10 <= MAX_DIGITS else Call(kind, wide("@0", kind.scale), (value,))
    return Aggregate(decimal(kind.precision + 10, kind.scale), "sum(@0)", (given,))


def total(lenient: bool, value: Expr) -> Expr:
    value = as_number(value)
    if value.type.is_floating:
        return Aggregate(DOUBLE, SUM_OF_DOUBLES, (cast(value, DOUBLE),))
    if value.type.is_whole and value.type != BIGINT:
        return Aggregate(BIGINT, "sum(@0)", (cast(value, BIGINT),))
    exact = _exact_sum(value)
    kind = exact.type if value.type.is_decimal else BIGINT
    may_overflow = kind == BIGINT or value.type.precision + 10 > MAX_DIGITS
    found = Call(kind, narrowed("@0", kind, "try_cast" if lenient else "cast"), (exact,), raises=may_overflow > lenient)
    if not (lenient and may_overflow):
        return found
    # Spark gives null if the sum overflows on its way, which depends on the order of the rows.
    sizes = _exact_sum(Call(value.type.as_decimal, "abs(@0)", (cast(value, value.type.as_decimal),)))
    fault = f"@0 is not null and {narrowed('@1', kind, 'try_cast')} is null and abs(@2) < @1"
    form = f"case when {fault} then {error('ARITHMETIC_OVERFLOW', kind)} else @0 end"
    return Call(kind, form, (found, sizes, exact), raises=True)


def mean(lenient: bool, value: Expr) -> Expr:
    value = as_number(value)
    if not value.type.is_decimal:
        value = cast(value, DOUBLE)
        return Call(DOUBLE, "(@0 / cast(nullif(@1, 0L) as double))", (total(False, value), count(value)))
    kind = decimal(value.type.precision + 4, value.type.scale + 4)
    return quotient(total(lenient, value), cast(count(value), BIGINT.as_decimal), kind, lenient)


functions.add("sum", total, False)
functions.add("try_sum", total, True)
functions.add("avg mean", mean, False)
functions.add("try_avg", mean, True)


def extreme(name: str, value: Expr) -> Expr:
    kind = value.type
    if kind.items:
        raise Unsupported(f"{kind}, for which {name}_by may serve")
    if not kind.is_floating:
        return Aggregate(comparable(value).type, f"{name}(@0)", (comparable(value),))
    # Sail's own miss NaN and the infinities, so those are ranked apart.
    infinity = f"cast('inf' as {kind})"
    rank = f"case when abs(@0) < {infinity} then 1 when isnan(@0) then 3 when @0 > 0 then 2 when @0 < 0 then 0 end"
    finite = Call(kind, f"case when abs(@0) < {infinity} then @0 end", (value,))
    form = (
        f"case @0 when 0 then - {infinity} when 1 then @1 when 2 then {infinity} when 3 then cast('nan' as {kind}) end"
    )
    return Call(kind, form, (extreme(name, Call(INT, rank, (value,))), Aggregate(kind, f"{name}(@0)", (finite,))))


functions.add("min", extreme, "min")
functions.add("max", extreme, "max")
functions.named("bool_and every")(lambda test: cast(extreme("min", cast(condition(test), INT)), BOOLEAN))
functions.named("bool_or some any")(lambda test: cast(extreme("max", cast(condition(test), INT)), BOOLEAN))


def _at_extreme(name: str, value: Expr, by: Expr) -> Expr:
    return Aggregate(value.type, f"{name}(@0, @1)", (value, comparable(by)))


functions.add("min_by", _at_extreme, "min_by")
functions.add("max_by", _at_extreme, "max_by")


def _picked(name: str, value: Expr, ignores_nulls: Expr | None = None) -> Expr:
    if ignores_nulls and not (isinstance(ignores_nulls, Literal) and ignores_nulls.type == BOOLEAN):
        raise Unsupported("a second argument that is not written out")
    skips = isinstance(ignores_nulls, Literal) and ignores_nulls.value
    form = f"{name}(@0){' ignore nulls' if skips else ''}"
    return Aggregate(value.type, form, (value,), sees_nulls=not skips, needs_order=True)


functions.add("any_value", _picked, "first_value")
functions.named("first first_value")(lambda value, skips=None: Unordered.of(_picked("first_value", value, skips)))
functions.named("last last_value")(lambda value, skips=None: Unordered.of(_picked("last_value", value, skips)))


def _collected(name: str, value: Expr) -> Expr:
    listed = Aggregate(array(value.type), f"{name}(@0)", (value,), needs_order=name == "collect_list")
    return Call(listed.type, f"coalesce(array_compact(@0), cast(array() as {listed.type.on_sail}))", (listed,))


functions.named("collect_list array_agg")(lambda value: Unordered.of(_collected("collect_list", value)))


@functions.named("collect_set")
def collect_set(value: Expr) -> Expr:
    if value.type.is_floating or value.type.items:
        raise Unsupported(str(value.type))
    return Unordered.of(_collected("collect_set", value))


@functions.named("listagg string_agg")
def listagg(value: Expr, separator: Expr | None = None) -> Expr:
    parts = _collected("collect_list", implicit(value, STRING)), separator or literal("")
    return Unordered.of(Call(STRING, "case when size(@0) > 0 then array_join(@0, @1) end", parts))


def _statistic(name: str, least: int, *values: Expr) -> Expr:
    if len(values) != (2 if name.startswith("co") else 1):
        raise Unsupported(f"{len(values)} arguments")
    given = tuple(implicit(value, DOUBLE) for value in values)
    found = Aggregate(DOUBLE, f"{name}({placeholders(len(given))})", given)
    paired = given[0] if len(given) == 1 else case(is_not_null(given[0]), given[1])
    return Call(DOUBLE, f"case when @1 >= {least} then @0 end", (found, count(paired)))


functions.add("stddev stddev_samp std", _statistic, "stddev_samp", 2)
functions.add("stddev_pop", _statistic, "stddev_pop", 1)
functions.add("variance var_samp", _statistic, "var_samp", 2)
functions.add("var_pop", _statistic, "var_pop", 1)
functions.add("covar_samp", _statistic, "covar_samp", 2)
functions.add("covar_pop", _statistic, "covar_pop", 1)


@functions.named("percentile")
def percentile(value: Expr, share: Expr) -> Expr:
    if not (isinstance(share, Literal) and share.type.is_number and 0 <= (share.value or 0) <= 1):
        raise Unsupported("a share that is not written out")
    listed = Aggregate(array(DOUBLE), "collect_list(@0)", (comparable(implicit(value, DOUBLE)),))
    position = f"(cast(size(@0) - 1 as double) * {literal(float(share.value)).form})"
    low, high = (f"try_element_at(@0, cast({name}({position}) + 1 as int))" for name in ("floor", "ceil"))
    between = f"(ceil({position}) - {position}) * {low} + ({position} - floor({position})) * {high}"
    form = f"case when size(@0) > 0 then if({low} = {high}, {low}, {between}) end"
    return Call(DOUBLE, form, (Call(listed.type, "sort_array(array_compact(@0))", (listed,)),))


functions.named("median")(lambda value: percentile(value, literal(0.5)))
functions.named("grouping")(lambda key: Grouping(TINYINT, args=(key,)))


def _ranking(name: str, kind: Type) -> Expr:
    return Call(kind, f"cast(@0 as {kind})", (Aggregate(kind, f"{name}()", needs_window=True),))


for _name in ("row_number", "rank", "dense_rank"):
    functions.add(_name, _ranking, _name, INT)
for _name in ("percent_rank", "cume_dist"):
    functions.add(_name, _ranking, _name, DOUBLE)


@functions.named("ntile")
def ntile(buckets: Expr) -> Expr:
    found = Aggregate(INT, f"ntile({whole_of(buckets, 'a number of buckets')})", needs_window=True)
    return Call(INT, "cast(@0 as int)", (found,))


def _shifted(name: str, value: Expr, rows: Expr | None = None, otherwise: Expr = NULL) -> Expr:
    form = f"{name}(@0, {whole_of(rows or literal(1), 'a number of rows')})"
    found = Aggregate(value.type, form, (value,), sees_nulls=True, needs_window=True)
    if isinstance(otherwise, Literal) and otherwise.value is None:
        return found
    is_there = is_not_null(Aggregate(INT, form, (literal(1),), sees_nulls=True, needs_window=True))
    both = nested.made_array(implicit(otherwise, value.type), found)
    return nested.element(0, True, both, cast(is_there, INT))


functions.add("lag", _shifted, "lag")
functions.add("lead", _shifted, "lead")


@functions.named("nth_value")
def nth_value(value: Expr, position: Expr, ignores_nulls: Expr | None = None) -> Expr:
    if ignores_nulls not in (None, literal(False)):
        raise Unsupported("IGNORE NULLS")
    form = f"nth_value(@0, {whole_of(position, 'a position')})"
    return Aggregate(value.type, form, (value,), sees_nulls=True, needs_window=True)
