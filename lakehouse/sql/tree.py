"""Typed expressions and relations. A type is the one that Spark gives, and a form is SQL for Sail."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from sluice.lakehouse.sql.text import quoted
from sluice.lakehouse.sql.types import Type

_NUMBERS = itertools.count()


@dataclass(frozen=True, eq=False)
class Expr:
    type: Type
    form: str = ""  # @0, @1 and so on stand for the arguments. It never holds a user's text
    args: tuple[Expr, ...] = ()
    raises: bool = field(default=False, kw_only=True)

    # Expressions share their parts, so these are worked out once for each.
    @cached_property
    def _identity(self) -> tuple[Any, ...]:
        return (type(self), *(getattr(self, each.name) for each in fields(self)))

    @cached_property
    def _hash(self) -> int:
        return hash(self._identity)

    @cached_property
    def may_raise(self) -> bool:
        return self.raises or any(arg.may_raise for arg in self.args)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Expr) and self._hash == other._hash and self._identity == other._identity
        )

    def walk(self, into: Callable[[Expr], bool] = lambda _: True) -> Iterator[Expr]:
        seen, coming = set(), [self]
        while coming:
            if (node := coming.pop()) not in seen:
                seen.add(node)
                yield node
                coming += reversed(node.args) if into(node) else ()

    def rewritten(self, change: Callable[[Expr], Expr | None]) -> Expr:
        """From the top down. What `change` replaces is not looked into."""
        done: dict[Expr, Expr] = {}

        def visit(node: Expr) -> Expr:
            if node not in done:
                done[node] = change(node) or (replace(node, args=tuple(map(visit, node.args))) if node.args else node)
            return done[node]

        return visit(self)


@dataclass(frozen=True, eq=False)
class Column(Expr):
    """Its form is its name, which no other column has."""

    @staticmethod
    def new(kind: Type) -> Column:
        return Column(kind, f"_c{next(_NUMBERS)}")

    @staticmethod
    def named(name: str, kind: Type) -> Column:
        return Column(kind, quoted(name))


@dataclass(frozen=True, eq=False)
class Variable(Expr):
    """The parameter of a lambda."""


@dataclass(frozen=True, eq=False)
class Literal(Expr):
    value: Any = None
    is_written: bool = True  # and not the result of a cast: Spark types the two differently


@dataclass(frozen=True, eq=False)
class Call(Expr):
    reads_the_clock: bool = False


@dataclass(frozen=True, eq=False)
class Cast(Call):
    pass


@dataclass(frozen=True, eq=False)
class Unordered(Call):
    """Its one argument depends on the order in which rows come, and Sail's is not Spark's."""

    @staticmethod
    def of(value: Expr) -> Expr:
        return Unordered(value.type, "@0", (value,))

    @staticmethod
    def within(value: Expr) -> Expr:
        return value.args[0] if isinstance(value, Unordered) else value


@dataclass(frozen=True, eq=False)
class Aggregate(Expr):
    """Rows in which the last argument is null do not count, unless it `sees_nulls`."""

    sees_nulls: bool = False
    needs_order: bool = False
    needs_window: bool = False


@dataclass(frozen=True, eq=False)
class Window(Expr):
    keys: int = 0  # how many of the last arguments it is partitioned by


@dataclass(frozen=True, eq=False)
class Grouping(Expr):
    """1 where its argument is rolled up, and else 0."""


@dataclass(frozen=True, eq=False)
class Subquery(Expr):
    """Its form holds the query as @q."""

    relation: Relation | None = None
    column: Column | None = None


@dataclass(frozen=True, eq=False)
class Refused(Expr):
    """Only Spark may run it."""

    reason: str = ""
    is_a_mistake: bool = False  # which Spark refuses too


@dataclass(frozen=True)
class Sort:
    key: Expr
    direction: str  # such as "desc nulls last"


Named = tuple[tuple[Column, Expr], ...]


@dataclass(frozen=True, eq=False)
class Relation:
    @property
    def sources(self) -> list[Relation]:
        return [value for value in vars(self).values() if isinstance(value, Relation)]

    @property
    def expressions(self) -> list[Expr]:
        return []

    @property
    def columns(self) -> list[Column]:
        return [column for source in self.sources for column in source.columns]

    def walk(self) -> Iterator[Relation]:
        """With the relations of its subqueries."""
        yield self
        for source in (*self.sources, *self.subqueries):
            yield from source.walk()

    @property
    def parts(self) -> Iterator[Expr]:
        return (part for expression in self.expressions for part in expression.walk())

    @property
    def subqueries(self) -> list[Relation]:
        return [part.relation for part in self.parts if isinstance(part, Subquery) and part.relation]


@dataclass(frozen=True, eq=False)
class Scan(Relation):
    """Of a view, or of SQL that reads none."""

    table: str
    stored: tuple[tuple[Column, str], ...]

    @property
    def columns(self) -> list[Column]:
        return [column for column, _ in self.stored]


@dataclass(frozen=True, eq=False)
class Extend(Relation):
    source: Relation
    added: Named

    @property
    def expressions(self) -> list[Expr]:
        return [expression for _, expression in self.added]

    @property
    def columns(self) -> list[Column]:
        return [*self.source.columns, *(column for column, _ in self.added)]


@dataclass(frozen=True, eq=False)
class Explode(Extend):
    """One row for each element of the one array that it adds."""


@dataclass(frozen=True, eq=False)
class Group(Extend):
    keys: tuple[Column, ...]

    @property
    def columns(self) -> list[Column]:
        return [*self.keys, *(column for column, _ in self.added)]


@dataclass(frozen=True, eq=False)
class Filter(Relation):
    source: Relation
    condition: Expr

    @property
    def expressions(self) -> list[Expr]:
        return [self.condition]


@dataclass(frozen=True, eq=False)
class Join(Filter):
    right: Relation
    how: str  # inner, left, right, full, left semi or left anti

    @property
    def columns(self) -> list[Column]:
        return self.source.columns if self.how in ("left semi", "left anti") else super().columns


@dataclass(frozen=True, eq=False)
class Union(Relation):
    branches: tuple[tuple[Relation, tuple[Column, ...]], ...]
    output: tuple[Column, ...]

    @property
    def sources(self) -> list[Relation]:
        return [branch for branch, _ in self.branches]

    @property
    def columns(self) -> list[Column]:
        return list(self.output)


@dataclass(frozen=True, eq=False)
class Limit(Relation):
    source: Relation
    order: tuple[Sort, ...]
    count: int | None
    offset: int = 0


ONE_ROW = Scan("(select 1)", ())
