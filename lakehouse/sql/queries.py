"""Binding a query: its tables, joins and set operations."""

import functools
from collections.abc import Callable
from dataclasses import replace

from sqlglot import exp

from sluice.lakehouse.sql import frames, selects
from sluice.lakehouse.sql.calls import as_call
from sluice.lakehouse.sql.literals import whole_of
from sluice.lakehouse.sql.parsing import require_only, written
from sluice.lakehouse.sql.scalars import bind, bind_condition
from sluice.lakehouse.sql.scope import Field, Frame, Scope, Statement, View
from sluice.lakehouse.sql.tree import ONE_ROW, Column, Refused, Scan
from sluice.lakehouse.sql.types import BIGINT, UNKNOWN, Unsupported

_ENDING = ("with_", "order", "limit", "offset")
_CLAUSES = ("expressions", "from_", "joins", "laterals", "where", "group", "having", "qualify", "windows", "distinct")
_WITHOUT_EFFECT = ("hint", "sort", "cluster", "distribute")
_MAKING_ROWS = ("range", "explode", "explode_outer", "posexplode", "posexplode_outer", "inline", "stack")


def scope_of(statement: Statement, frame: Frame | None = None) -> Scope:
    return Scope(statement, bind_query, frame)


def bind_query(node: exp.Expr, scope: Scope) -> Frame:
    if ctes := node.args.get("with_"):
        for cte in ctes.expressions:
            scope = replace(scope, tables={**scope.tables, cte.alias.casefold(): _named_query(cte, scope)})
    return _or_refused(_query, node, scope)


def _named_query(cte: exp.Expr, scope: Scope) -> Callable[[], Frame]:
    if cte.parent and cte.parent.args.get("recursive"):
        itself = functools.partial(frames.refused, Refused(UNKNOWN, reason="WITH RECURSIVE"))
        scope = replace(scope, tables={**scope.tables, cte.alias.casefold(): itself})
    # Each use gets columns of its own.
    return lambda: frames.renamed(bind_query(cte.this, scope), None, cte.alias_column_names)


def _or_refused(step: Callable[[exp.Expr, Scope], Frame], node: exp.Expr, scope: Scope) -> Frame:
    try:
        return step(node, scope)
    except Unsupported as refusal:
        return frames.refused(Refused(UNKNOWN, reason=str(refusal)))


def _only(node: exp.Expr, frame: Frame, *known: str) -> Frame:
    """Refused after its parts were bound, so that they are amended and their tables seen."""
    try:
        require_only(node, *known)
    except Unsupported as refusal:
        return frames.refused(Refused(UNKNOWN, reason=str(refusal)), frame)
    return frame


def _query(node: exp.Expr, scope: Scope) -> Frame:
    match node:
        case exp.Select():
            source = node.args.get("from_")
            rows = _with_joins(node, _source(source.this, scope) if source else Frame(ONE_ROW, ()), scope)
            found = selects.select(node, rows, scope)
            found = _only(node.args["distinct"], found) if node.args.get("distinct") else found
            if any(node.args.get(clause) for clause in ("sort", "cluster")) and node.args.get("limit"):
                raise Unsupported("SORT BY with LIMIT")
            return _only(node, found, *_CLAUSES, *_ENDING, *_WITHOUT_EFFECT)
        case exp.SetOperation():
            left, right = bind_query(node.this, scope), bind_query(node.expression, scope)
            found = combined(node.key, not node.args.get("distinct"), left, right)
            return _only(
                node, selects.sorted_and_limited(node, found, scope), "this", "expression", "distinct", *_ENDING
            )
        case exp.Subquery() | exp.Paren():
            found = selects.sorted_and_limited(node, bind_query(node.this, scope), scope)
            return _only(node, found, "this", "alias", "joins", "laterals", *_ENDING)
        case exp.Values():
            rows_of_values = [
                [(f"col{n}", bind(value, scope)) for n, value in enumerate(row.expressions, 1)]
                for row in node.expressions
            ]
            return frames.union([frames.projected(Frame(ONE_ROW, ()), items) for items in rows_of_values])
        case exp.Table():
            return _source(node, scope)
    raise Unsupported(written(node)[:60])


def combined(operation: str, keeps_repeats: bool, left: Frame, right: Frame) -> Frame:
    if operation != "union":
        return frames.compared(left, right, operation == "intersect", keeps_repeats)
    both = frames.union([left, right])
    return both if keeps_repeats or both.is_open else frames.distinct(both)


def _source(node: exp.Expr, scope: Scope) -> Frame:
    frame = _or_refused(_table, node, scope) if isinstance(node, exp.Table) else bind_query(node, scope)
    is_a_join = isinstance(node, exp.Subquery) and isinstance(node.this, exp.Table) and not node.alias
    if not is_a_join:
        name = node.alias or (node.name if isinstance(node, exp.Table) else None)
        frame = frames.renamed(frame, name, node.alias_column_names)
    return _with_joins(node, frame, scope)


def _table(node: exp.Expr, scope: Scope) -> Frame:
    if isinstance(node.this, exp.Anonymous) and node.this.name.lower() in _MAKING_ROWS:
        return _made_rows(node.this, scope)
    frame = table_named(written(node).partition(" AS ")[0] if node.text("db") or not node.name else node.name, scope)
    return _only(node, frame, "this", "db", "catalog", "alias", "joins", "laterals")


def table_named(name: str, scope: Scope) -> Frame:
    found = scope.tables.get(name.casefold()) or scope.statement.tables.get(name.casefold())
    if found is None:
        scope.statement.strangers.append(name)
        return frames.refused(Refused(UNKNOWN))
    return frames.scan(found) if isinstance(found, View) else found()


def _made_rows(call: exp.Expr, scope: Scope) -> Frame:
    name, args = call.name.lower(), [bind(each, scope) for each in call.expressions]
    if name == "range":
        return counted([whole_of(arg, "a range") for arg in args[:3]])
    if name != "explode" or len(args) != 1:
        raise Unsupported(f"the function {name}")
    frame, item = selects.exploded(Frame(ONE_ROW, ()), args[0], False)
    return frames.projected(frame, [("col", item)])


def counted(ends: list[int]) -> Frame:
    column = Column.new(BIGINT)
    return Frame(Scan(f"range({', '.join(map(str, ends))})", ((column, "id"),)), (Field("id", column),))


def _with_joins(node: exp.Expr, frame: Frame, scope: Scope) -> Frame:
    for join in node.args.get("joins") or ():
        right, side, kind = _source(join.this, scope), join.text("side").lower(), join.text("kind").lower()
        how = f"{side or 'left'} {kind}" if kind in ("semi", "anti") else side or "inner"
        names = [each.name for each in join.args.get("using") or ()]
        if join.text("method").lower() == "natural":
            names = [
                each.name for each in frame.shown if each.name.casefold() in (f.name.casefold() for f in right.shown)
            ]
        if names and not (frame.is_open or right.is_open):
            frame = frames.joined_by_name(frame, right, how, names)
        else:
            frame = joined_on(frame, right, how, join.args.get("on"), scope)
        frame = _only(join, frame, "this", "side", "kind", "on", "using", "method")
    for view in node.args.get("laterals") or ():
        frame = _lateral(view, frame, scope)
    return frame


def joined_on(left: Frame, right: Frame, how: str, on: exp.Expr | None, scope: Scope) -> Frame:
    both = replace(scope, frame=frames.joined(left, right, "inner", []))
    return frames.joined(left, right, how, [bind_condition(part, both) for part in (_conjuncts(on) if on else ())])


def _conjuncts(test: exp.Expr) -> list[exp.Expr]:
    inner = test.unnest() if isinstance(test, exp.Paren) else test
    if isinstance(inner, exp.And) or (isinstance(inner, exp.Anonymous) and inner.name == "and"):
        return [part for side in as_call(inner)[1] for part in _conjuncts(side)]
    return [test]


def _lateral(view: exp.Expr, frame: Frame, scope: Scope) -> Frame:
    name, names = view.this.name.lower(), view.alias_column_names or ["col"]
    if name not in ("explode", "explode_outer") or len(names) != 1 or len(view.this.expressions) != 1:
        beside = frames.refused(Refused(UNKNOWN, reason=f"LATERAL VIEW {name}"))
        return frames.joined(frame, beside, "inner", [])
    values = bind(view.this.expressions[0], replace(scope, frame=frame))
    frame, item = selects.exploded(frame, values, name != "explode" or bool(view.args.get("outer")))
    relation, columns = frames.extended(frame.relation, [item])
    return replace(
        frame, relation=relation, fields=(*frame.fields, Field(names[0], columns[item], view.alias.casefold()))
    )
