"""How a gold table's partitions relate to silver's rows."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from typing import TYPE_CHECKING

import pyarrow as pa

from sluice.gold.model import GoldModel
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.contract.types import sql_type
from sluice.lakehouse.engines.queries import collect, planning, running
from sluice.lakehouse.engines.user_sql import Tables, row_type, scalar
from sluice.lakehouse.sql.amendments import Meaning
from sluice.lakehouse.sql.partitions import Locality, locality
from sluice.lakehouse.sql.scope import View
from sluice.lakehouse.sql.text import enclosed, is_in, literal, quoted
from sluice.lakehouse.tables.lake import DELIVERY
from sluice.lakehouse.tables.table import partition_text

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Values = frozenset[str | None]  # partition values, as Delta writes them
_DAY_OF_A_COLUMN = re.compile(
    r"\s*(?:(?:to_date|date)\(\s*(\w+)\s*\)|cast\(\s*(\w+)\s+as\s+date\s*\))\s*", re.IGNORECASE
)


@dataclass(frozen=True)
class Partitioning:
    contract: Contract
    gold: GoldModel
    column: pa.Field
    source: str | None  # the column's value for a row of the table that gold reads
    why_whole: str | None  # why a partition cannot be built from its own silver rows, if so

    @staticmethod
    def of(contract: Contract, gold: GoldModel, schema: pa.Schema, tables: Tables) -> Partitioning | None:
        if not (spec := gold.spec.partition) or gold.hides_its_partitions:
            return None
        found = Locality(spec.source, "a function may look across partitions")
        if not gold.driver:
            found = Locality(None, "its rows do not come from just one of silver, current and history")
        elif gold.spec.sql and not gold.function:
            views = {name: View(name, row_type(rows)) for name, rows in tables.items()}
            found = locality(gold.spec.sql, spec.column, spec.source, views, gold.driver)
        if others := [each.table for each in gold.spec.reconcile.values() if each.table != gold.driver]:
            found = Locality(found.source, found.why_not or f"it is reconciled with {others[0]}")
        return Partitioning(contract, gold, schema.field(spec.column), found.source, found.why_not)

    @property
    def notice(self) -> str | None:
        return self.why_whole and f"{self.gold.table.name} is rebuilt whole on every change, because {self.why_whole}."

    def gold_rows(self, rows: DataFrame, values: Values) -> DataFrame:
        return rows.where(self._has(quoted(self.column.name), values))

    def source_rows(self, silver: DataFrame, values: Values) -> DataFrame:
        day_of = _DAY_OF_A_COLUMN.fullmatch(self.source or "")
        column = self.contract.silver_columns.get(day_of[1] or day_of[2]) if day_of else None
        days = [date.fromisoformat(value) for value in values if value] if self.column.type == pa.date32() else []
        if (
            day_of
            and column
            and column.type.startswith("timestamp")
            and days
            and None not in values
            and max(days) < date.max
        ):
            # File statistics cannot see through the function, so the same days are also asked for as a range.
            low, high = (f"cast('{day}' as {column.type})" for day in (min(days), max(days) + timedelta(1)))
            name = quoted(day_of[1] or day_of[2])
            silver = silver.where(f"{name} >= {low} and {name} < {high}")
        return silver.where(self._has(self._value_in(silver), values))

    def values_in(self, rows: DataFrame) -> Values:
        with planning(self._place):
            values = rows.selectExpr(self._value_in(rows)).distinct()
        with running(self._place):
            return frozenset(partition_text(value) for (value,) in collect(values))

    def values_by_delivery(self, silver: DataFrame) -> dict[str, set[str | None]]:
        with planning(self._place):
            values = silver.selectExpr(DELIVERY, f"{self._value_in(silver)} as _value").distinct()
        found: dict[str, set[str | None]] = defaultdict(set)
        with running(self._place):
            for delivery, value in collect(values):
                found[delivery].add(partition_text(value))
        return found

    @property
    def _place(self) -> str:
        return self.contract.place("gold", self.gold.name, "partition", "from")

    def _value_in(self, silver: DataFrame) -> str:
        """As in a rule, so that it does not raise on a row that gold's SQL leaves out."""
        assert self.source
        with planning(self._place):
            return scalar(f"cast({enclosed(self.source)} as {sql_type(self.column.type)})", silver, {}, Meaning.CHECK)

    def _has(self, expression: str, values: Values) -> str:
        known = sorted(value for value in values if value is not None)
        typed = (f"cast({literal(value)} as {sql_type(self.column.type)})" for value in known)
        return is_in(expression, typed) + (f" or {expression} is null" if None in values else "")
