"""A bound query or expression as SQL for Sail."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator

from sluice.lakehouse.sql.scope import Frame
from sluice.lakehouse.sql.text import quoted
from sluice.lakehouse.sql.tree import (
    Aggregate,
    Column,
    Explode,
    Expr,
    Extend,
    Filter,
    Group,
    Grouping,
    Join,
    Limit,
    Refused,
    Relation,
    Scan,
    Sort,
    Subquery,
    Union,
    Unordered,
    Window,
)
from sluice.lakehouse.sql.types import UNKNOWN, Unsupported

MAX_CHARACTERS = 2_000_000
_UNORDERED = (
    "first, last, listagg or a collected list over rows in no set order "
    "(min_by, max_by, any_value, sort_array or a window with ORDER BY may serve)"
)
_PLACEHOLDER = re.compile(r"@(\d+)")


def refusal(relations: Iterable[Relation], *values: Expr) -> Refused | None:
    """The first thing that Sail may not run. What looks like a mistake comes last, since it may follow from another."""
    parts = [part for value in values for part in value.walk()]
    relations = [*relations, *(part.relation for part in parts if isinstance(part, Subquery) and part.relation)]
    parts += (part for relation in relations for step in relation.walk() for part in step.parts)
    found = [part for part in parts if isinstance(part, Refused)]
    if any(isinstance(part, Unordered) for part in parts):
        found.append(Refused(UNKNOWN, reason=_UNORDERED))
    nameless = Refused(UNKNOWN, reason="a column of this type") if found else None
    return min((part for part in reversed(found) if part.reason), key=lambda part: part.is_a_mistake, default=nameless)


def query(frame: Frame) -> str:
    for each in frame.shown:
        if each.column.type.holds("interval", "unknown"):
            raise Unsupported(f"the column {each.name} of type {each.column.type}")
    needed = [*(each.column for each in frame.shown), *(each.key for each in frame.order)]
    columns = ", ".join(f"{each.column.form} as {quoted(each.name)}" for each in frame.shown)
    return (
        f"select {columns or '1 as _nothing'} from ({_Printer().relation(frame.relation, needed)}){_order(frame.order)}"
    )


def expression(value: Expr) -> str:
    return _Printer().expression(value)


def _order(order: Collection[Sort]) -> str:
    sorts = {each.key.form: each.direction for each in reversed(list(order))}
    keys = dict.fromkeys(each.key.form for each in order)
    return " order by " + ", ".join(f"{key} {sorts[key]}" for key in keys) if order else ""


def _columns_in(values: Iterable[Expr]) -> Iterator[Expr]:
    for part in (part for value in values for part in value.walk()):
        if isinstance(part, Subquery) and part.relation:
            yield from (inner for step in part.relation.walk() for inner in step.parts if isinstance(inner, Column))
        elif isinstance(part, Column):
            yield part


class _Printer:
    def __init__(self) -> None:
        self._numbers = itertools.count()

    def expression(self, value: Expr, is_planned: bool = False) -> str:
        if isinstance(value, Aggregate | Window | Grouping) and not is_planned:
            raise Unsupported("an aggregate or a window in this place")
        if isinstance(value, Subquery) and value.relation:
            return value.form.replace("@q", self.relation(value.relation, [value.column] if value.column else []))
        if not value.args:
            return value.form
        args = [self.expression(arg) for arg in value.args]
        return _within_limit(_PLACEHOLDER.sub(lambda match: args[int(match[1])], value.form))

    def relation(self, step: Relation, wanted: Iterable[Expr]) -> str:
        """A SELECT of those of the `wanted` columns that it has. Like Spark, it computes no other."""
        wanted = set(wanted)
        shown = {column.form: column.form for column in step.columns if column in wanted}

        def source(relation: Relation, *values: Expr) -> str:
            return f"({self.relation(relation, [*wanted, *_columns_in(values)])})"

        match step:
            case Scan():
                shown |= {column.form: quoted(name) for column, name in step.stored if column in wanted}
                rest = step.table
            case Group():
                added = {column: value for column, value in step.added if column in wanted}
                shown |= {column.form: self.expression(value, True) for column, value in added.items()}
                shown = shown or {f"_n{next(self._numbers)}": "count(1)"}
                keys = f" group by {', '.join(key.form for key in step.keys)}" if step.keys else ""
                rest = source(step.source, *step.keys, *added.values()) + keys
            case Explode():
                [(item, values)] = step.added
                shown[item.form], rest = f"explode({values.form})", source(step.source, values)
            case Extend():
                if not (added := {column: value for column, value in step.added if column in wanted}):
                    return self.relation(step.source, wanted)
                shown |= {column.form: self.expression(v, isinstance(v, Window)) for column, v in added.items()}
                if any(value.may_raise for value in added.values()):
                    # Sail computes a select before the filter under it, if it passes the filter's columns unchanged.
                    shown = {
                        name: f"greatest({v}, {v})" if v.startswith("_c") and v.isidentifier() else v
                        for name, v in shown.items()
                    }
                rest = source(step.source, *added.values())
            case Join():
                left, right = (source(side, step.condition) for side in (step.source, step.right))
                rest = f"{left} {step.how} join {right} on {self.expression(step.condition)}"
            case Filter():
                rest = f"{source(step.source, step.condition)} where {self.expression(step.condition)}"
            case Limit():
                count = "" if step.count is None else f" limit {step.count}"
                rows = source(step.source, *(each.key for each in step.order))
                rest = f"{rows}{_order(step.order)}{count} offset {step.offset}"
            case Union():
                rest = f"({' union all '.join(self._branch(step, *branch, wanted) for branch in step.branches)})"
        return _within_limit(self._select(shown, rest))

    def _branch(self, step: Union, branch: Relation, columns: tuple[Column, ...], wanted: Collection[Expr]) -> str:
        pairs = {output: column for output, column in zip(step.output, columns, strict=True) if output in wanted}
        shown = {output.form: column.form for output, column in pairs.items()}
        return self._select(shown, f"({self.relation(branch, [*pairs.values(), *wanted])})")

    def _select(self, shown: dict[str, str], rest: str) -> str:
        listed = (name if name == text else f"{text} as {name}" for name, text in shown.items())
        return f"select {', '.join(listed) or f'1 as _n{next(self._numbers)}'} from {rest}"


def _within_limit(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise Unsupported("SQL of this size")
    return text
