"""Binding one SELECT over rows that are bound already."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from sluice.lakehouse.sql import frames
from sluice.lakehouse.sql.functions import nested, resolve
from sluice.lakehouse.sql.literals import literal, whole_of
from sluice.lakehouse.sql.parsing import require_only, written
from sluice.lakehouse.sql.scalars import bind, bind_condition, sort_by
from sluice.lakehouse.sql.scope import Frame, Scope, mistake
from sluice.lakehouse.sql.tree import Column, Explode, Expr, Filter, Limit, Refused, Sort
from sluice.lakehouse.sql.types import UNKNOWN, Unsupported

Items = list[tuple[str, Expr]]
_EXPLODING = ("explode", "explode_outer")
MAX_GROUPING_SETS = 256


def select(node: exp.Expr, frame: Frame, scope: Scope) -> Frame:
    scope = replace(scope, frame=frame, windows={each.name.casefold(): each for each in node.args.get("windows") or ()})
    if node.args.get("where"):
        frame = frames.where(frame, bind_condition(node.args["where"].this, scope))
    items, exploding = _items(node, scope)
    scope = replace(scope, aliases=items)
    keys, sets = _keys(node.args["group"], items, scope) if node.args.get("group") else ([], None)
    # After grouping, a column that is no key gives way to an alias of its name.
    is_grouped = bool(node.args.get("group") or node.args.get("having")) or frames.has_aggregates(v for _, v in items)
    later = replace(scope, hides_alias=lambda column: not is_grouped or column in keys)
    having, qualify = (
        bind_condition(node.args[clause].this, later) if node.args.get(clause) else literal(True)
        for clause in ("having", "qualify")
    )
    order = _order(node, items, replace(scope, hides_alias=lambda _: False))
    values = [having, qualify, *(value for _, value in items), *(each.key for each in order)]
    if is_grouped:
        relation, values = frames.grouped(frame, keys, sets, values)
        frame = replace(frame, relation=Filter(relation, values[0]) if node.args.get("having") else relation, order=())
    relation, [qualify, *values] = frames.with_windows(frame.relation, values[1:])
    frame = replace(frame, relation=Filter(relation, qualify) if node.args.get("qualify") else relation)
    items = [(name, value) for (name, _), value in zip(items, values, strict=False)]
    order = [replace(each, key=key) for each, key in zip(order, values[len(items) :], strict=True)]
    for position, is_outer in exploding.items():
        frame, column = exploded(frame, items[position][1], is_outer)
        items[position] = items[position][0], column
    result = frames.projected(frame, items)
    result = replace(result, is_open=frame.is_open and any(each.is_star for each in node.expressions))
    if node.args.get("distinct") and not result.is_open:
        result = frames.distinct(result)
        shown = {value: each.column for (_, value), each in zip(items, result.fields, strict=False)}
        order = [replace(each, key=each.key.rewritten(shown.get)) for each in order]
    return limited(node, frames.ordered(result, order) if order else result, scope)


def _items(node: exp.Expr, scope: Scope) -> tuple[Items, dict[int, bool]]:
    """The columns, and the positions of those that are arrays to explode."""
    items: Items = []
    exploding = {}
    for item in node.expressions:
        inner, aliased = item.unalias(), replace(scope, aliases=tuple(items))
        if item.is_star and not isinstance(inner, exp.Query):
            items += _starred(item, scope)
        elif isinstance(inner, exp.Anonymous) and inner.name.lower() in _EXPLODING and len(inner.expressions) == 1:
            exploding[len(items)] = inner.name.lower() != "explode"
            items.append((item.alias or "col", bind(inner.expressions[0], aliased)))
        else:
            items.append((name_of(item), bind(inner, aliased)))
    return items, exploding


def name_of(item: exp.Expr) -> str:
    inner = item
    while isinstance(inner, exp.Paren | exp.Cast):
        inner = inner.this
    if isinstance(inner, exp.Alias | exp.Column | exp.Dot):
        return inner.alias_or_name
    return written(item).replace("`", "").replace("count(*)", "count(1)")


def _starred(item: exp.Expr, scope: Scope) -> Items:
    assert scope.frame
    star, table = item.this if isinstance(item, exp.Column) else item, item.text("table").casefold()
    require_only(star, "except_")
    fields = [each for each in scope.frame.fields if each.table == table] if table else scope.frame.shown
    if table and not fields and not scope.frame.is_open:
        value = bind(exp.column(table), scope)
        if value.type.name != "struct":
            return [(table, mistake(f"Unknown table {table}."))]
        return [(label, nested.field(value, label)) for label in value.type.labels]
    left_out = [bind(each, scope) for each in star.args.get("except_") or ()]
    unknown: Items = [("", each) for each in left_out if not isinstance(each, Column) and not scope.frame.is_open]
    return [(each.name, each.column) for each in fields if each.column not in left_out] + unknown


def exploded(frame: Frame, values: Expr, is_outer: bool) -> tuple[Frame, Expr]:
    if values.type.name != "array":
        return frame, Refused(UNKNOWN, args=(values,), reason=f"explode of {values.type}")
    if is_outer:
        one_null = resolve("array", [literal(None, values.type.items[0])])
        values = resolve("if", [resolve(">", [resolve("size", [values]), literal(0)]), values, one_null])
    relation, columns = frames.extended(frame.relation, [values])
    item = Column.new(values.type.items[0])
    return replace(frame, relation=Explode(relation, ((item, columns[values]),))), item


def _positioned(node: exp.Expr, items: Items, scope: Scope) -> Expr:
    if isinstance(node, exp.Literal) and node.is_int and not (scope.frame and scope.frame.is_open):
        is_there = 1 <= int(node.name) <= len(items)
        return items[int(node.name) - 1][1] if is_there else mistake(f"There is no column at position {node.name}.")
    return bind(node, scope)


def _keys(group: exp.Expr, items: Items, scope: Scope) -> tuple[list[Expr], list[list[Expr]] | None]:
    require_only(group, "expressions", "all", "rollup", "cube", "grouping_sets")
    if group.args.get("all"):
        varying = (value for _, value in items if any(isinstance(part, Column) for part in value.walk()))
        return [value for value in varying if not frames.has_aggregates([value])], None

    def together(node: exp.Expr) -> list[Expr]:
        members = node.expressions if isinstance(node, exp.Tuple) else [node.unnest()]
        return [_positioned(member, items, scope) for member in members]

    def choices(node: exp.Expr, members: Sequence[exp.Expr]) -> list[list[Expr]]:
        if not isinstance(node, exp.Rollup | exp.Cube | exp.GroupingSets):
            return [together(node)]
        if isinstance(node, exp.GroupingSets):
            return [choice for member in members for choice in choices(member, member.expressions)]
        units = list(map(together, members))
        picks: Iterator[Sequence[list[Expr]]] = (units[:size] for size in range(len(units) + 1))
        if isinstance(node, exp.Cube):
            picks = (pick for size in range(len(units) + 1) for pick in itertools.combinations(units, size))
        return [[key for unit in pick for key in unit] for pick in itertools.islice(picks, MAX_GROUPING_SETS + 1)]

    trailing = [each for clause in ("rollup", "cube", "grouping_sets") for each in group.args.get(clause) or ()]
    if trailing:
        factors = [choices(each, each.expressions or group.expressions) for each in trailing]
    else:
        factors = [choices(each, each.expressions) for each in group.expressions]
    picks = itertools.islice(itertools.product(*factors), MAX_GROUPING_SETS + 1)
    sets = [[key for part in pick for key in part] for pick in picks]
    if len(sets) > MAX_GROUPING_SETS:
        raise Unsupported(f"over {MAX_GROUPING_SETS} grouping sets")
    has_sets = trailing or group.find(exp.Rollup, exp.Cube, exp.GroupingSets)
    return list(dict.fromkeys(key for each in sets for key in each)), sets if has_sets else None


def _order(node: exp.Expr, items: Items, scope: Scope) -> list[Sort]:
    sorts = node.args["order"].expressions if node.args.get("order") else []
    if len(sorts) == 1 and isinstance(sorts[0].this, exp.Var):
        return [sort_by(sorts[0], value) for _, value in items]
    return [sort_by(each, _positioned(each.this, items, scope)) for each in sorts]


def sorted_and_limited(node: exp.Expr, frame: Frame, scope: Scope) -> Frame:
    """What follows a set operation, or a query in parentheses."""
    order = _order(node, [(each.name, each.column) for each in frame.shown], replace(scope, frame=frame))
    return limited(node, frames.ordered(frame, order) if order else frame, scope)


def limited(node: exp.Expr, frame: Frame, scope: Scope) -> Frame:
    clauses = [node.args.get(name) for name in ("limit", "offset")]
    for clause in filter(None, clauses):
        require_only(clause, "expression")
    count, offset = (clause and whole_of(bind(clause.expression, scope), "a LIMIT") for clause in clauses)
    return replace(frame, relation=Limit(frame.relation, frame.order, count, offset or 0)) if any(clauses) else frame
