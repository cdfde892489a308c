"""Arrays, maps and structs."""

from sluice.lakehouse.sql.casts import alike, cast, error, implicit, opaque
from sluice.lakehouse.sql.functions.logic import case, comparable, compare, condition
from sluice.lakehouse.sql.functions.signatures import Functions, placeholders
from sluice.lakehouse.sql.literals import literal, text_of
from sluice.lakehouse.sql.tree import Call, Expr, Literal
from sluice.lakehouse.sql.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    INT,
    MICROS,
    STRING,
    VOID,
    Type,
    Unsupported,
    array,
    common_type,
)

functions = Functions("""
array_join(array<string>, string) -> string
array_join(array<string>, string, string) -> string = case when @2 is not null then array_join(@0, @1, @2) end
""")
LAMBDA, LAMBDA_OF_TWO = "(@0 -> @1)", "((@0, @1) -> @2)"
MAP = "map"
_DAILY, _MONTHLY = ("interval day", MICROS["day"]), ("interval month", 1)


def item_type(value: Expr) -> Type:
    if value.type.name != "array":
        raise Unsupported(f"{value.type} in the place of an array")
    return value.type.items[0]


def _of_simple_items(value: Expr) -> Type:
    if (kind := item_type(value)).is_floating or kind.items:
        raise Unsupported(str(value.type))
    return kind


@functions.named("array")
def made_array(first: Expr, *others: Expr) -> Expr:
    items = alike(first, *others)
    if items[0].type == VOID:
        raise Unsupported("nothing but nulls")
    return Call(array(items[0].type), f"array({placeholders(len(items))})", tuple(items))


@functions.named("named_struct")
def made_struct(name: Expr, value: Expr, *others: Expr) -> Expr:
    parts = (name, value, *others)
    labels, items = tuple(text_of(part, "a name") for part in parts[::2]), tuple(part.type for part in parts[1::2])
    if len(labels) != len(items) or VOID in items:
        raise Unsupported("a field without a type")
    return Call(Type("struct", items=items, labels=labels), f"named_struct({placeholders(len(parts))})", parts)


@functions.named("map")
def made_map(key: Expr, value: Expr, *others: Expr) -> Expr:
    parts = [key, value, *others]
    parts[::2], parts[1::2] = alike(*parts[::2]), alike(*parts[1::2])
    keys = [each.value for each in parts[::2] if isinstance(each, Literal) and each.value is not None]
    if len(set(keys)) * 2 != len(parts):
        raise Unsupported("keys that are not written out, or are repeated")
    return Call(Type(MAP, items=(parts[0].type, parts[1].type)), f"map({placeholders(len(parts))})", tuple(parts))


@functions.named("size cardinality array_size")
def size(value: Expr) -> Expr:
    item_type(value)
    return Call(INT, "case when @0 is not null then cast(size(@0) as int) end", (value,))


def field(value: Expr, name: str) -> Expr:
    for label, kind in zip(value.type.labels, value.type.items, strict=False):
        if label.casefold() == name.casefold():
            return Call(kind, "case when @0 is not null then (@0)[@1] end", (value, literal(label)))
    raise Unsupported(f"the field {name} of {value.type}")


def element(first: int, lenient: bool, value: Expr, key: Expr) -> Expr:
    """Counting from `first`. From 1, a negative position counts from the end."""
    if value.type.name == "struct" and not first:
        return field(value, text_of(key, "a field"))
    if value.type.name == MAP and value.form.startswith("map(") and not value.may_raise:
        tests = (compare("=", key, known) for known in value.args[::2])
        position = case(*(part for index, test in enumerate(tests) for part in (test, literal(index))))
        return element(0, True, made_array(*value.args[1::2]), position)
    if value.type.name == MAP:
        raise Unsupported("a map that is not written out in its place")
    kind, position = item_type(value), cast(implicit(key, INT), BIGINT)
    if lenient and isinstance(position, Literal) and ((position.value or 0) < 0 or value.form.startswith("array(")):
        # Sail would foresee a null, and skip whatever may raise beside it.
        position = Call(BIGINT, opaque("@0"), (position,))
    inside = "abs(@1) between 1 and size(@0)" if first else "@1 between 0 and size(@0) - 1"
    fault = "@1 = 0" if first and lenient else "false" if lenient else "@1 is not null"
    found = f"try_element_at(@0, cast(coalesce(nullif(@1 + {1 - first}, 0L), 1L) as int))"
    outside = f"when @0 is not null and {fault} then {error('INVALID_ARRAY_INDEX', kind)}"
    # Spark computes the array even for a position that no array has.
    first_of_all = f"when size({opaque('@0')}) < -1 then null " if value.may_raise else ""
    return Call(
        kind, f"case {first_of_all}when {inside} then {found} {outside} end", (value, position), raises=fault != "false"
    )


functions.add("[]", element, 0, False)
functions.add("get", element, 0, True)
functions.add("element_at", element, 1, False)
functions.add("try_element_at", element, 1, True)


def _lambda(value: Expr, function: Expr) -> tuple[Expr, Expr, Expr]:
    if function.form != LAMBDA or function.args[0].type != item_type(value):
        raise Unsupported("this second argument")
    return value, function.args[0], function.args[1]


@functions.named("transform")
def transform(value: Expr, function: Expr) -> Expr:
    return Call(array(function.type), f"transform({opaque('@0')}, @1 -> @2)", _lambda(value, function))


@functions.named("filter")
def kept(value: Expr, function: Expr) -> Expr:
    value, item, test = _lambda(value, function)
    return Call(value.type, f"filter({opaque('@0')}, @1 -> coalesce(@2, false))", (value, item, condition(test)))


@functions.named("aggregate reduce")
def folded(value: Expr, start: Expr, function: Expr) -> Expr:
    if function.form != LAMBDA_OF_TWO or not start.type == function.type == function.args[0].type or start.type.items:
        raise Unsupported(f"a start of type {start.type} and steps of type {function.type}")
    form = f"aggregate({opaque('@0')}, cast(@1 as {start.type}), (@2, @3) -> cast(@4 as {start.type}))"
    return Call(start.type, form, (value, start, *function.args))


def _quantified(decisive: bool, value: Expr, function: Expr) -> Expr:
    value, item, test = _lambda(value, function)
    ranks = Call(
        array(INT),
        f"transform({opaque('@0')}, @1 -> coalesce(cast(@2 as int) * 2, 1))",
        (value, item, condition(test)),
    )
    rank = f"coalesce(array_{'max' if decisive else 'min'}(@0), {0 if decisive else 2})"
    return Call(BOOLEAN, f"(case when @0 is not null then nullif({rank}, 1) end = 2)", (ranks,))


functions.add("exists", _quantified, True)
functions.add("forall", _quantified, False)


@functions.named("array_contains")
def array_contains(value: Expr, wanted: Expr) -> Expr:
    kind = common_type([_of_simple_items(value), wanted.type])
    if kind.is_floating or (kind == STRING) != (STRING in (item_type(value), wanted.type)) or wanted.type == VOID:
        raise Unsupported(f"{value.type} and {wanted.type}")
    has_no_null = "size(array_compact(@0)) = size(@0)"
    found = f"case when @1 is null then null when array_contains(@0, @1) then 1 when {has_no_null} then 0 end"
    return Call(BOOLEAN, f"({found} = 1)", (cast(value, array(kind)), cast(wanted, kind)))


def concatenated(*values: Expr) -> Expr:
    given = tuple(alike(*values))
    present = " and ".join(f"@{index} is not null" for index in range(len(given)))
    return Call(given[0].type, f"case when {present} then concat({placeholders(len(given))}) end", given)


def _rearranged(form: str, value: Expr) -> Expr:
    _of_simple_items(value)
    return Call(value.type, f"case when @0 is not null then {form} end", (value,))


functions.add("array_distinct", _rearranged, "array_distinct(@0)")
functions.add("array_compact", _rearranged, "array_compact(@0)")
functions.add("array_sort", _rearranged, "array_sort(@0)")


@functions.named("sort_array")
def sort_array(value: Expr, ascending: Expr | None = None) -> Expr:
    order = ascending or literal(True)
    if not (isinstance(order, Literal) and order.type == BOOLEAN):
        raise Unsupported("an order that is not written out")
    return _rearranged(f"sort_array(@0, {order.form})", value)


for _name in ("array_min", "array_max"):
    functions.add(_name, lambda name, value: Call(_of_simple_items(value), f"{name}(@0)", (value,)), _name)


@functions.named("sequence")
def sequence(first: Expr, last: Expr, step: Expr | None = None) -> Expr:
    first, last = alike(first, last)
    stride = (str(step.type), step.value) if isinstance(step, Literal) else step or _DAILY
    if first.type.is_whole and step is None:
        return Call(array(first.type), "sequence(@0, @1)", (comparable(first), last))
    if first.type != DATE or stride not in (_DAILY, _MONTHLY):
        raise Unsupported(f"this step for {first.type}")
    days = f"transform({opaque('sequence(unix_date(@0), unix_date(@1))')}, _day -> date_from_unix_date(_day))"
    if stride == _MONTHLY:
        months = opaque("sequence(0, (year(@1) - year(@0)) * 12 + month(@1) - month(@0))")
        days = f"filter(transform({months}, _month -> add_months(@0, _month)), _day -> _day <= @1)"
    backwards = f"when @0 > @1 then {error('ILLEGAL_SEQUENCE_BOUNDARIES', array(DATE))} " if step else ""
    return Call(
        array(DATE),
        f"case {backwards}when @0 is not null and @1 is not null then {days} end",
        (first, last),
        raises=True,
    )
