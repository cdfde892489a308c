"""Which partitions of a gold table a build covers."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from deltalake.exceptions import DeltaError

from gold.definition import Definition
from gold.silver_rows import silver_at
from lakehouse import storage
from lakehouse.contract.types import sql_type
from lakehouse.engines.queries import collect, planning, running
from lakehouse.errors import SluiceError
from lakehouse.expressions import enclosed, is_in, literal, mentioned, quoted
from lakehouse.lake import DELIVERY
from lakehouse.ledger.deliveries import State
from lakehouse.run import Run
from lakehouse.table import partition_text

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Values = frozenset[str | None]  # partition values, as Delta writes them
_DAY_OF_A_COLUMN = re.compile(
    r"\s*(?:(?:to_date|date)\(\s*(\w+)\s*\)|cast\(\s*(\w+)\s+as\s+date\s*\))\s*", re.IGNORECASE
)


@dataclass(frozen=True)
class Backfill:
    first: date | None = None
    last: date | None = None


@dataclass(frozen=True)
class Scope:
    touched: Values | None  # None: the whole table
    # What output gates see, by period. None: all that was built.
    periods: dict[str | None, Values | None] = field(default_factory=lambda: {None: None})


@dataclass(frozen=True)
class Partitioning:
    run: Run
    gold: Definition
    kind: pa.DataType

    @property
    def source(self) -> str:
        assert self.gold.spec.partition
        source = self.run.contract.for_engines(self.gold.spec.partition.source)
        return f"cast({enclosed(source)} as {sql_type(self.kind)})"

    def gold_rows(self, rows: DataFrame, values: Values) -> DataFrame:
        assert self.gold.spec.partition
        return rows.where(self._has(quoted(self.gold.spec.partition.column), values))

    def silver_rows(self, silver: DataFrame, values: Values) -> DataFrame:
        assert self.gold.spec.partition
        day_of = _DAY_OF_A_COLUMN.fullmatch(self.gold.spec.partition.source)
        column = self.run.contract.columns.get(day_of[1] or day_of[2]) if day_of else None
        days = [date.fromisoformat(value) for value in values if value] if self.kind == pa.date32() else []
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
        return silver.where(self._has(self.source, values))

    def _has(self, expression: str, values: Values) -> str:
        typed = (
            f"cast({literal(value)} as {sql_type(self.kind)})"
            for value in sorted(values - {None}, key=str)
            if value is not None
        )
        return is_in(expression, typed) + (f" or {expression} is null" if None in values else "")

    def values_by_delivery(self, version: int, deliveries: Collection[str] | None) -> dict[str, set[str | None]]:
        found: dict[str, set[str | None]] = defaultdict(set)
        if deliveries is not None and not deliveries:
            return found
        silver = silver_at(self.run, version, deliveries, mentioned(self.source, self.run.contract.columns))
        for delivery, value in self.distinct(silver, DELIVERY):
            found[delivery].add(partition_text(value))
        return found

    def distinct(self, silver: DataFrame, *beside: str) -> list[tuple[Any, ...]]:
        place = self.run.contract.place("gold", self.gold.name, "partition", "from")
        with planning(place):
            values = silver.selectExpr(*beside, f"{self.source} as _value").distinct()
            _ = values.schema
        with running(place):
            return collect(values)


def scope_of(partitioning: Partitioning, built_from: int | None, backfill: Backfill | None) -> Scope:
    """The partitions of every silver row that came or went since gold was built."""
    run, silver = partitioning.run, partitioning.run.lake.silver
    period_of = {each.delivery: each.period for each in run.ledger.in_state(State.ACCEPTED)}
    change = None if built_from is None else _change(run, built_from)
    if built_from is None or change is None or backfill == Backfill():
        periods = set(period_of.values())
        if len(periods) <= 1:
            return Scope(None, dict.fromkeys(periods or [None]))
        return Scope(None, _by_period(partitioning.values_by_delivery(silver.version, None), period_of, periods))

    came, went = change
    periods = {run.ledger.deliveries[name].period for name in came | went} & set(period_of.values()) - {None}
    members = {name for name, period in period_of.items() if period in periods}
    now = partitioning.values_by_delivery(silver.version, None if backfill else came | members)
    before = partitioning.values_by_delivery(built_from, went)
    touched = _union(now[name] for name in came) | _union(before.values())
    if backfill:
        published = {file.partition for file in partitioning.gold.table.files()}
        touched |= _between(partitioning, _union([*now.values(), published]), backfill)
        periods |= {period_of.get(name) for name, values in now.items() if values & touched} - {None}
    return Scope(touched, _by_period(now, period_of, periods) if run.contract.period else {None: None})


def _change(run: Run, since: int) -> tuple[set[str], set[str]] | None:
    """The deliveries whose silver files came, and went. None if the old rows can no longer be read."""
    silver = run.lake.silver
    try:
        old, new = set(silver.files(since)), set(silver.files())
    except DeltaError:
        return None
    if not all(storage.info(f"{silver.uri}/{file.path}").is_file for file in old - new):
        return None
    return {file.partition or "" for file in new - old}, {file.partition or "" for file in old - new}


def _by_period(
    values: dict[str, set[str | None]], period_of: dict[str, str | None], periods: set[str | None]
) -> dict[str | None, Values | None]:
    return {
        period: _union(found for name, found in values.items() if period_of.get(name) == period)
        for period in sorted(periods, key=str)
    }


def _between(partitioning: Partitioning, values: Values, backfill: Backfill) -> Values:
    if not pa.types.is_temporal(partitioning.kind):
        raise SluiceError(f"gold/{partitioning.gold.name} is not partitioned by day. Leave out --from and --to.")
    first, last = backfill.first or date.min, backfill.last or date.max
    return frozenset(value for value in values if value and first <= date.fromisoformat(value[:10]) <= last)


def _union(sets: Iterable[Collection[str | None]]) -> Values:
    return frozenset(value for values in sets for value in values)
