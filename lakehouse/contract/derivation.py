"""The derived columns of a contract: their types, what they are made of, and whether they are sensitive."""

import json
from dataclasses import dataclass

from deltalake import Schema
from sqlglot import exp

from sluice.lakehouse.contract.model import DELETED, Column, Contract, Derived, schema_of
from sluice.lakehouse.contract.types import canonical_type
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.sql.amendments import Meaning
from sluice.lakehouse.sql.functions import aggregates
from sluice.lakehouse.sql.lineage import marks_of
from sluice.lakehouse.sql.marks import Marks
from sluice.lakehouse.sql.parsing import parse
from sluice.lakehouse.sql.text import enclosed, mentioned, uses_period
from sluice.lakehouse.sql.translation import Source
from sluice.lakehouse.sql.tree import Expr, Refused
from sluice.lakehouse.sql.types import Type, Unsupported, from_json

_VARYING = {"now", "curdate", "localtimestamp", "rand", "randn", "random", "randstr", "uniform", "uuid", "shuffle"}
_VARYING |= {"monotonically_increasing_id", "input_file_name", "spark_partition_id", "session_user"}
_VARYING |= {f"current_{each}" for each in ("date", "time", "timestamp", "timezone", "user")}


@dataclass(frozen=True)
class Step:
    name: str
    sql: str
    column: Column
    sources: frozenset[str]  # the columns that arrive, of which it is made
    through: frozenset[str]  # itself, and the earlier steps that it reads
    keys: tuple[str, ...]  # its place in the contract

    @property
    def reason(self) -> str:
        """Of a row on which it fails."""
        return f"cannot_derive:{self.keys[-1]}"


def steps_of(contract: Contract) -> list[Step]:
    stated: dict[str, tuple[Derived, tuple[str, ...]]] = {n: (e, ("derive", n)) for n, e in contract.derive.items()}
    if contract.changes and contract.changes.delete_when:
        stated[DELETED] = Derived(sql=contract.changes.delete_when), ("changes", "delete_when")
    columns, steps = dict(contract.columns), dict[str, Step]()
    for name, (derived, keys) in stated.items():
        try:
            kind = _type_of(derived.sql, columns)
        except ValueError as error:
            raise SluiceError(f"{contract.place(*keys)}: {error}") from None
        if name == DELETED and kind != "boolean":
            raise SluiceError(f"{contract.place(*keys)}: This must be true or false, as op = 'D' is.")
        read = mentioned(derived.sql, columns)
        sources = frozenset(source for each in read for source in (steps[each].sources if each in steps else [each]))
        through = frozenset([name, *(step for each in read if each in steps for step in steps[each].through)])
        # Masks go by name, in bronze and silver alike.
        is_marked = (name in columns and columns[name].sensitive) or (not derived.safe and _shows(derived.sql, columns))
        columns[name] = Column(type=kind, sensitive=is_marked)
        steps[name] = Step(name, derived.sql, columns[name], sources, through, keys)
    return list(steps.values())


def _shows(sql: str, columns: dict[str, Column]) -> bool:
    marks = Marks.of({name: column.sensitive for name, column in columns.items()})
    return marks.has_any and marks_of(f"select {enclosed(sql)} as _value from _row", {"_row": marks}).has_any


def _type_of(sql: str, columns: dict[str, Column]) -> str:
    """By Spark's rules and with no engine, so that silver has one shape on both."""
    try:
        _require_one_row(sql)
        found = Source(sql, Meaning.GOLD, {}, _row_type(columns)).bound()[2]
    except (Unsupported, RecursionError) as error:
        what = error if isinstance(error, Unsupported) else "SQL that is nested so deeply"
        raise ValueError(f"Sluice cannot follow {what}. Write it another way.") from None
    assert isinstance(found, Expr)
    for mistake in (part for part in found.walk() if isinstance(part, Refused) and part.is_a_mistake):
        unknown = (each.name for each in parse(sql).find_all(exp.Column) if not mentioned(each.name, columns))
        raise ValueError(mistake.reason + did_you_mean(next(unknown, ""), columns) * ("mean" not in mistake.reason))
    try:
        return canonical_type(str(found.type))
    except ValueError:
        causes = [part.reason for part in found.walk() if isinstance(part, Refused) and part.reason]
        what = f"Sluice does not know the type of {causes[-1].rstrip('.')}. " if causes else ""
        raise ValueError(f"{what}Say which type this has, as in cast(... as string).") from None


def _require_one_row(sql: str) -> None:
    """The same row must always give the same value, or silver would change with no delivery."""
    for node in parse(sql).walk():
        name = node.name.lower() if isinstance(node, exp.Anonymous | exp.Column) else ""
        is_a_call = isinstance(node, exp.Anonymous)
        if isinstance(node, exp.Query | exp.Window) or (is_a_call and name in aggregates.functions.by_name):
            raise ValueError("This sees one row, and no other rows or lookups. Join or add up in gold.")
        is_now = node.key.startswith("current") or (name.startswith("current_") and name in _VARYING)
        if is_now or (is_a_call and (name in _VARYING or (name == "unix_timestamp" and not node.expressions))):
            raise ValueError("This gives other values from one run to the next. Work it out in gold.")
    if uses_period(sql):
        raise ValueError(":period_start and :period_end are for rules and gates.")


def _row_type(columns: dict[str, Column]) -> Type:
    return from_json(json.loads(Schema.from_arrow(schema_of(columns)).to_json()))
