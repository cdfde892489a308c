"""A query inside an expression."""

from sqlglot import exp

from sluice.lakehouse.sql.functions import resolve
from sluice.lakehouse.sql.literals import literal
from sluice.lakehouse.sql.scope import Scope
from sluice.lakehouse.sql.tree import Expr, Filter, Refused, Relation, Subquery
from sluice.lakehouse.sql.types import BOOLEAN, UNKNOWN, Unsupported


def bind(node: exp.Expr, scope: Scope, sought: Expr | None) -> Expr:
    query = node.args["query"] if sought else node.this if isinstance(node, exp.Exists) else node
    frame = scope.bind_query(query, Scope(scope.statement, scope.bind_query, outer=scope, tables=scope.tables))
    if isinstance(node, exp.Exists):
        return _exists(frame.relation)
    if frame.is_open or UNKNOWN in (
        each.type for each in (*(field.column for field in frame.shown), sought or literal(0))
    ):
        return Refused(UNKNOWN, args=(_exists(frame.relation), *filter(None, [sought])))
    if len(frame.shown) != 1:
        raise Unsupported("a subquery of several columns")
    column = frame.shown[0].column
    if not sought:
        return Subquery(column.type, "(@q)", relation=frame.relation, column=column)

    if sought.type.is_floating or column.type.is_floating:
        raise Unsupported("IN with a subquery of doubles")

    def has(test: Expr) -> Expr:
        return _exists(Filter(frame.relation, test))

    found = has(resolve("=", [sought, column]))
    if not _is_negated(node):
        return found
    # Spark answers false where it does not know, also for NOT IN.
    unknown = resolve("and", [resolve("isnull", [sought]), _exists(frame.relation)])
    return resolve("or", [found, unknown, has(resolve("isnull", [column]))])


def _exists(relation: Relation) -> Expr:
    return Subquery(BOOLEAN, "exists (@q)", relation=relation)


def _is_negated(node: exp.Expr) -> bool:
    negations, above = 0, node.parent
    while isinstance(above, exp.Not | exp.And | exp.Or | exp.Paren):
        negations, above = negations + isinstance(above, exp.Not), above.parent
    return bool(negations % 2)
