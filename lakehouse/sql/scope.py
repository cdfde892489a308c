"""The names that an expression can see."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from sluice.lakehouse.errors import did_you_mean
from sluice.lakehouse.sql.amendments import Amendment, Meaning
from sluice.lakehouse.sql.tree import Column, Expr, Refused, Relation, Sort
from sluice.lakehouse.sql.types import UNKNOWN, Type


@dataclass(frozen=True)
class Field:
    name: str
    column: Column
    table: str | None = None
    is_hidden: bool = False  # only its table's name reaches it, as after a join by USING
    plans: tuple[int, ...] = ()  # the DataFrames that it has been a column of, the latest first


@dataclass(frozen=True)
class Frame:
    relation: Relation
    fields: tuple[Field, ...]
    order: tuple[Sort, ...] = ()
    is_open: bool = False  # part of it was refused, so it may have other columns

    @property
    def shown(self) -> list[Field]:
        return [each for each in self.fields if not each.is_hidden]


@dataclass(frozen=True)
class View:
    name: str  # in the engine's session
    schema: Type


@dataclass
class Statement:
    """What all parts of one piece of SQL share."""

    tables: Mapping[str, View | Callable[[], Frame]]  # by their names in lower case
    meaning: Meaning
    type_in_spark: Callable[[str], Type] = lambda _: UNKNOWN  # of a call that is refused here
    amended: dict[int, tuple[exp.Expr, list[exp.Expr], Amendment]] = field(default_factory=dict)
    strangers: list[str] = field(default_factory=list)  # tables that it reads, and may not


@dataclass(frozen=True)
class Scope:
    statement: Statement
    bind_query: Callable[[exp.Expr, Scope], Frame]
    frame: Frame | None = None
    outer: Scope | None = None
    tables: Mapping[str, Callable[[], Frame]] = field(default_factory=dict)  # from WITH
    windows: Mapping[str, exp.Expr] = field(default_factory=dict)
    variables: Mapping[str, Expr] = field(default_factory=dict)
    aliases: Sequence[tuple[str, Expr]] = ()
    hides_alias: Callable[[Column], bool] = lambda _: True

    def find(self, parts: Sequence[str], plan: int | None = None) -> tuple[Expr, Sequence[str]]:
        """What a dotted name begins with, and the struct fields that follow."""
        first, fields = parts[0].casefold(), self.frame.fields if self.frame else ()
        if first in self.variables:
            return self.variables[first], parts[1:]
        if plan is not None:
            own = [each for each in fields if plan in each.plans and each.name.casefold() == first]
            if not own and self.outer:
                return self.outer.find(parts, plan)
            nearest = min((each.plans.index(plan) for each in own), default=0)
            return _only([each.column for each in own if each.plans.index(plan) == nearest], parts, fields), parts[1:]
        if len(parts) > 1:
            wanted = (first, parts[1].casefold())
            if found := [each.column for each in fields if (each.table, each.name.casefold()) == wanted]:
                return _only(found, parts, fields), parts[2:]
        columns = [each.column for each in fields if each.name.casefold() == first and not each.is_hidden]
        aliased = [value for name, value in self.aliases if name.casefold() == first]
        if columns and not (aliased and not self.hides_alias(columns[0])):
            return _only(columns, parts, fields), parts[1:]
        if self.frame and self.frame.is_open:
            return Refused(UNKNOWN), ()
        if self.outer and not aliased and not isinstance((outside := self.outer.find(parts))[0], Refused):
            return outside
        return _only(aliased, parts, fields), parts[1:]


def _only(found: Sequence[Expr], parts: Sequence[str], fields: Sequence[Field]) -> Expr:
    if len(set(found)) == 1:
        return found[0]
    name = ".".join(parts)
    if found:
        return mistake(f"Two columns are called {name}. Put the table's name before it.")
    known = [each.name for each in fields if each.name != parts[-1]]
    return mistake(f"Unknown column {name}.{did_you_mean(parts[-1], known)}")


def mistake(message: str) -> Refused:
    return Refused(UNKNOWN, reason=message, is_a_mistake=True)
