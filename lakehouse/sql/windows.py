"""What may follow an aggregate's name: DISTINCT, FILTER and OVER."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sluice.lakehouse.sql.casts import cast, opaque
from sluice.lakehouse.sql.functions import resolve
from sluice.lakehouse.sql.functions.aggregates import SUM_OF_DOUBLES
from sluice.lakehouse.sql.functions.logic import comparable, condition
from sluice.lakehouse.sql.functions.signatures import placeholders
from sluice.lakehouse.sql.tree import Aggregate, Call, Expr, Literal, Sort, Window
from sluice.lakehouse.sql.types import BIGINT, DATE, DOUBLE, Unsupported, array

Bound = str | tuple[Expr, str]  # such as "current row", or a distance and "preceding"
Span = tuple[str, Bound, Bound]
_FROM_THE_START = "unbounded preceding"


def modified(call: Expr, args: Sequence[Expr], change: Callable[[Aggregate], Expr]) -> Expr:
    """A call is made of one or more of Sail's aggregates. Those inside its arguments are not its own."""
    inner = {part for arg in args for part in arg.walk() if isinstance(part, Aggregate)}
    changed = call.rewritten(
        lambda part: part if part in inner else change(part) if isinstance(part, Aggregate) else None
    )
    if changed == call:
        raise Unsupported("DISTINCT, FILTER or OVER after what is no aggregate")
    return changed


def distinct(aggregate: Aggregate) -> Expr:
    if len(aggregate.args) != 1 or aggregate.sees_nulls:
        raise Unsupported("DISTINCT in this aggregate")
    form = aggregate.form.replace("(", "(distinct ", 1)
    return replace(aggregate, form=form, args=(comparable(aggregate.args[0]),))


def filtered(test: Expr, aggregate: Aggregate) -> Expr:
    if aggregate.sees_nulls or not aggregate.args:
        raise Unsupported("FILTER on this aggregate")
    *others, last = aggregate.args
    if last.type.name == "boolean":
        return replace(aggregate, args=(*others, resolve("when", [test, last])))
    return replace(aggregate, args=(*others, Call(last.type, "case when @0 then @1 end", (condition(test), last))))


def windowed(keys: Sequence[Expr], order: Sequence[Sort], span: Span | None, aggregate: Aggregate) -> Expr:
    if "distinct" in aggregate.form or (aggregate.needs_window and not order):
        raise Unsupported(
            "DISTINCT in a window" if order or not aggregate.needs_window else "a window without ORDER BY"
        )
    if span is None:
        span = ("range", _FROM_THE_START, "current row") if order else ("rows", _FROM_THE_START, "unbounded following")
    if span[0] == "range" and not (isinstance(span[1], str) and isinstance(span[2], str)):
        order = [_measured(order, [bound[0] for bound in span[1:] if not isinstance(bound, str)])]
    ranked = [comparable(each.key) for each in order]
    first = len(aggregate.args)
    sorts = ", ".join(f"@{first + index} {each.direction}" for index, each in enumerate(order))
    clauses = [
        f"partition by {placeholders(len(keys), first + len(order))}" if keys else "",
        f"order by {sorts}" if order else "",
        f"{span[0]} between {_bound(span[1])} and {_bound(span[2])}",
    ]
    over, args = f" over ({' '.join(clauses)})", (*aggregate.args, *ranked, *map(comparable, keys))
    is_picked = aggregate.needs_order or aggregate.needs_window or aggregate.form.startswith(("min", "max"))
    if span[1] != _FROM_THE_START and aggregate.form.startswith("collect"):
        raise Unsupported("this aggregate over a frame that moves")
    if aggregate.type != DOUBLE or span[1] == _FROM_THE_START or is_picked:
        return Window(aggregate.type, aggregate.form + over, args, len(keys))
    # Sail takes a row that leaves the frame out of the total again, and doubles keep a trace of it.
    if aggregate.form != SUM_OF_DOUBLES:
        raise Unsupported("this aggregate over a frame that moves")
    values = Call(DOUBLE, "coalesce(@0, 0D)", args[:1])
    listed = Window(array(DOUBLE), "collect_list(@0)" + over, (values, *args[1:]), len(keys))
    form = f"case when @1 > 0 then aggregate({opaque('@0')}, 0D, (_sum, _next) -> _sum + _next) end"
    return Call(DOUBLE, form, (listed, Window(BIGINT, "count(@0)" + over, args, len(keys))))


def _measured(order: Sequence[Sort], distances: list[Expr]) -> Sort:
    """The key of a RANGE, as a count of what its distances count."""
    key, kinds = order[0].key if len(order) == 1 else None, [each.type for each in distances]
    if key and key.type.is_time and all(kind.is_duration for kind in kinds):
        return replace(order[0], key=resolve("unix_micros", [key]))
    if key and (key.type.is_whole or key.type == DATE) and all(kind.is_whole for kind in kinds):
        return replace(order[0], key=cast(resolve("unix_date", [key]) if key.type == DATE else key, BIGINT))
    raise Unsupported("this RANGE in a window")


def _bound(bound: Bound) -> str:
    if isinstance(bound, str):
        return bound
    distance, side = bound
    if not (isinstance(distance, Literal) and isinstance(distance.value, int)):
        raise Unsupported("a frame whose ends are not written out")
    return f"{abs(distance.value)} {side if distance.value >= 0 else {'preceding': 'following'}.get(side, 'preceding')}"
