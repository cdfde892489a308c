"""A contract's SQL as each engine is given it."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from sqlglot import exp

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.sql import printing
from sluice.lakehouse.sql.amendments import Meaning
from sluice.lakehouse.sql.parsing import parse, written
from sluice.lakehouse.sql.queries import bind_query, scope_of
from sluice.lakehouse.sql.scalars import bind
from sluice.lakehouse.sql.scope import Field, Frame, Statement, View
from sluice.lakehouse.sql.tree import ONE_ROW, Column, Expr, Refused
from sluice.lakehouse.sql.types import UNKNOWN, Type, Unsupported


class Untranslatable(SluiceError):
    """Its message lacks only the place in the contract."""


@dataclass(frozen=True)
class Source:
    """A query over `tables`, or an expression over one `row`, in which subqueries may read them."""

    sql: str
    meaning: Meaning
    tables: Mapping[str, View]
    row: Type | None = None

    def bound(
        self, type_in_spark: Callable[[str], Type] = lambda _: UNKNOWN
    ) -> tuple[exp.Expr, Statement, Frame | Expr]:
        node = parse(self.sql)
        statement = Statement(
            {name.casefold(): view for name, view in self.tables.items()}, self.meaning, type_in_spark
        )
        if self.row is None:
            found: Frame | Expr = bind_query(node, scope_of(statement))
        else:
            columns = zip(self.row.labels, self.row.items, strict=True)
            fields = tuple(Field(name, Column.named(name, kind)) for name, kind in columns)
            found = bind(node, scope_of(statement, Frame(ONE_ROW, fields)))
        require_known_tables(statement)
        return node, statement, found


def require_known_tables(statement: Statement) -> None:
    if statement.strangers:
        raise untracked(statement.strangers[0])


def untracked(table: str) -> Untranslatable:
    return Untranslatable(
        f"It reads {table}, whose changes Sluice cannot follow. Read only the feed's tables and its lookups: "
        "declare that table under lookups, as another feed's or as a file."
    )


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except (Unsupported, RecursionError) as error:
        what = error if isinstance(error, Unsupported) else "SQL that is nested so deeply"
        raise Untranslatable(
            f"Sail is not shown to give what Spark gives for {what}. Write it another way, or use --engine spark."
        ) from None


def for_sail(source: Source) -> tuple[str, list[Type]]:
    """The SQL, and the types that Spark gives its results."""
    with refusing():
        _, _, found = source.bound()
        if isinstance(found, Frame):
            return printed(found), [each.column.type for each in found.shown]
        _raise(printing.refusal([], found))
        return printing.expression(found), [found.type]


def printed(frame: Frame) -> str:
    _raise(printing.refusal([frame.relation]))
    return printing.query(frame)


def _raise(refused: Refused | None) -> None:
    if refused:
        raise Untranslatable(refused.reason) if refused.is_a_mistake else Unsupported(refused.reason)


def for_spark(source: Source, type_in_spark: Callable[[str], Type]) -> str:
    """As it was written, but for its amendments."""
    try:
        node, statement, _ = source.bound(type_in_spark)
    except (Unsupported, RecursionError):
        return source.sql  # Spark has the last word on syntax.
    if not statement.amended:
        return source.sql
    root, now = exp.Paren(this=node), dict[int, exp.Expr]()

    def put(text: str, place: exp.Expr, *args: exp.Expr) -> exp.Expr:
        template = exp.Paren(this=parse(text))
        holes = list(template.find_all(exp.Column))
        place.replace(template)
        for hole in holes:
            hole.replace(exp.Paren(this=args[int(hole.name[1:])]))
        now[id(place)] = template
        return template

    def current(part: exp.Expr) -> exp.Expr:
        return current(now[id(part)]) if id(part) in now else part

    # Inner calls were bound first.
    for call, args, amendment in statement.amended.values():
        for position, text in amendment.arguments.items():
            put(text, current(args[position]), current(args[position]))
        if amendment.call:
            call = put(amendment.call, call, *map(current, args))
        while amendment.result and isinstance(call.parent, exp.Window | exp.Filter) and call.arg_key == "this":
            call = call.parent
        if amendment.result:
            put(amendment.result, call, call)
    return written(root.this)
