"""Whether a query stays within a partition: each value of one output column comes from its own input rows alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sqlglot import exp

from sluice.lakehouse.sql import printing
from sluice.lakehouse.sql.amendments import Meaning
from sluice.lakehouse.sql.parsing import written
from sluice.lakehouse.sql.scope import Frame, View
from sluice.lakehouse.sql.translation import Source, Untranslatable
from sluice.lakehouse.sql.tree import (
    Call,
    Column,
    Explode,
    Expr,
    Extend,
    Group,
    Join,
    Limit,
    Relation,
    Scan,
    Subquery,
    Union,
    Window,
)
from sluice.lakehouse.sql.types import Unsupported

_KEEPING_THE_LEFT, _KEEPING_THE_RIGHT = ("inner", "left", "left semi", "left anti"), ("inner", "right")
_NOT_OF_A_ROW = "its partition does not follow from a silver row alone"


class _Crosses(Exception):
    """Says how a partition's rows depend on those of others."""


@dataclass(frozen=True)
class Locality:
    source: str | None  # Spark SQL that gives the partition of an input row
    why_not: str | None = None  # None if a partition can be built from its own input rows


def locality(sql: str, column: str, given: str | None, tables: Mapping[str, View], table: str) -> Locality:
    """`table` is the input that changes. `given` is a source that the user has stated."""
    view = tables[table]

    def bound(text: str) -> Expr | None:
        try:
            found = Source(text, Meaning.GOLD, {}, view.schema).bound()[2]
        except (Unsupported, Untranslatable):
            return None
        assert isinstance(found, Expr)
        return found

    try:
        node, _, frame = Source(sql, Meaning.GOLD, tables).bound()
        assert isinstance(frame, Frame)
        value = _of_a_row(frame, column, view)
        if any(isinstance(part, Window | Subquery) for part in value.walk()):
            raise _Crosses(_NOT_OF_A_ROW)
    except (Unsupported, RecursionError):
        return Locality(given, "its SQL is beyond what Sluice can follow")
    except _Crosses as crossing:
        return Locality(given, str(crossing))
    if given:
        return Locality(given, None if bound(given) == value else f"`from` is not what its SQL gives as {column}")
    found = next((text for text in _proposals(node) if bound(text) == value), None)
    return Locality(found, None if found else f"`from` is not given, and {column} is too indirect to derive it")


def _of_a_row(frame: Frame, column: str, view: View) -> Expr:
    if refused := printing.refusal([frame.relation]):
        raise _Crosses(f"Sluice cannot follow {refused.reason.rstrip('.')}")
    for step in frame.relation.walk():
        if any(isinstance(part, Call) and part.reads_the_clock for part in step.parts):
            raise _Crosses("it reads the clock")
        if any(_reads(inner, view) for inner in step.subqueries):
            raise _Crosses("a subquery reads rows of other partitions")
    [value] = (each.column for each in frame.shown if each.name == column)
    if value.type.is_floating or value.type.items:
        raise _Crosses(f"{column} is a {value.type}")
    return _traced(frame.relation, value, view)


def _reads(relation: Relation, view: View) -> bool:
    return any(isinstance(step, Scan) and step.table == view.name for step in relation.walk())


def _columns(value: Expr) -> set[Expr]:
    return {part for part in value.walk() if isinstance(part, Column)}


def _traced(step: Relation, value: Expr, view: View) -> Expr:
    """`value` in terms of an input row, if no step from here down puts rows of two values together."""
    if not (_reads(step, view) and _columns(value) <= set(step.columns)):
        raise _Crosses(_NOT_OF_A_ROW)
    match step:
        case Scan():
            return _named(step, value)
        case Limit():
            raise _Crosses("LIMIT picks among all partitions")
        case Group() | Explode():
            if isinstance(step, Group) and not (step.keys and _columns(value) <= set(step.keys)):
                raise _Crosses("it adds up rows of several partitions")
        case Extend():
            added: dict[Expr, Expr] = dict(step.added)
            found = _traced(step.source, value.rewritten(added.get), view)
            for window in (each for each in added.values() if isinstance(each, Window)):
                if not _follows_from(found, window.args[len(window.args) - window.keys :], step.source, view):
                    raise _Crosses("a window reaches into other partitions")
            return found
        case Join():
            return _traced_through_a_join(step, value, view)
        case Union():
            pairs = ((branch, dict[Expr, Expr](zip(step.output, own, strict=True))) for branch, own in step.branches)
            sources = {_traced(branch, value.rewritten(own.get), view) for branch, own in pairs}
            if len(sources) > 1:
                raise _Crosses("the sides of a union put a row into different partitions")
            return sources.pop()
    return _traced(step.sources[0], value, view)


def _follows_from(found: Expr, keys: tuple[Expr, ...], step: Relation, view: View) -> bool:
    known = {_spelled_out(step, key, view) for key in keys}
    return not any(isinstance(part, Column) and part not in known for part in found.walk(lambda p: p not in known))


def _spelled_out(relation: Relation, value: Expr, view: View) -> Expr:
    """In terms of an input row, as far as it follows from one. What a union gives stays a column of its own."""
    for step in relation.walk():
        if isinstance(step, Scan) and step.table == view.name:
            value = _named(step, value)
        elif type(step) is Extend:
            value = value.rewritten(dict[Expr, Expr](step.added).get)
    return value


def _named(scan: Scan, value: Expr) -> Expr:
    return value.rewritten(dict[Expr, Expr]((each, Column.named(name, each.type)) for each, name in scan.stored).get)


def _traced_through_a_join(step: Join, value: Expr, view: View) -> Expr:
    if _reads(step.source, view) and _reads(step.right, view):
        raise _Crosses("it joins silver to itself")
    side, kinds = (step.source, _KEEPING_THE_LEFT) if _reads(step.source, view) else (step.right, _KEEPING_THE_RIGHT)
    if step.how not in kinds:
        raise _Crosses("a join keeps the lookup's rows that no silver row meets")
    return _traced(side, value, view)


def _proposals(query: exp.Expr) -> Iterator[str]:
    """The query's own columns, with the aliases in them spelled out step by step. Each is then put to the proof."""
    items = [item for select in query.find_all(exp.Select) for item in select.expressions]
    aliases = {item.alias.casefold(): item.this for item in items if item.alias}

    def spelled_out(node: exp.Expr) -> exp.Expr:
        is_alias = isinstance(node, exp.Column) and node.name.casefold() in aliases
        return exp.Paren(this=aliases[node.name.casefold()].copy()) if is_alias else node

    def unqualified(node: exp.Expr) -> exp.Expr:
        return exp.Column(this=node.this.copy()) if isinstance(node, exp.Column) else node

    nodes = [item.unalias() for item in items if not item.is_star and not item.find(exp.Select, exp.Window)]
    for _ in range(3):
        yield from (written(node.transform(unqualified)) for node in nodes)
        nodes = [node.transform(spelled_out) for node in nodes]
    yield from (written(column) for column in query.find_all(exp.Identifier))
