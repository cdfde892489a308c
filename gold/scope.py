"""Which partitions of a gold table a build covers, and which of them its gates see."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING

import pyarrow as pa

from sluice.gold.difference import differing_rows
from sluice.gold.model import GoldModel
from sluice.gold.partitioning import Partitioning, Values
from sluice.gold.silver_rows import Silver
from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import SILVER
from sluice.lakehouse.engines.queries import collect, running
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.sql.text import mentioned, quoted
from sluice.lakehouse.tables.pieces import of_deliveries
from sluice.lakehouse.tables.table import files_or_none, partition_text

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

ByDelivery = Mapping[str, set[str | None]]


@dataclass(frozen=True)
class Backfill:
    first: date | None = None
    last: date | None = None


@dataclass(frozen=True)
class Scope:
    touched: Values | None = None  # None: the whole table
    # What output gates see, by period. None: all that was built.
    periods: dict[str | None, Values | None] = field(default_factory=lambda: {None: None})


@dataclass(frozen=True)
class Change:
    """The deliveries whose silver files came, and went, since a version."""

    since: int
    came: set[str]
    went: set[str]


def change_since(silver: Silver, version: int | None) -> Change | None:
    """None if there is no version, or its rows can no longer be read."""
    table = silver.run.lake.silver
    version = None if version is None else table.newest_alike(version)
    if version is None or (files := files_or_none(table, version)) is None:
        return None
    old, new = set(files), silver.files
    if not all(storage.info(f"{table.uri}/{file.path}").is_file for file in old - new):
        return None
    return Change(version, {file.partition or "" for file in new - old}, {file.partition or "" for file in old - new})


def rebuilt_scope(
    gold: GoldModel, partitioning: Partitioning | None, silver: Silver, change: Change | None, rows: DataFrame
) -> Scope:
    """Of a table that was built whole."""
    if not gold.spec.gates or (gold.driver != SILVER and not (partitioning and change)):
        return Scope()
    return (
        _changed_scope(partitioning, silver, change, rows)
        if partitioning and change
        else _whole_scope(partitioning, silver)
    )


def _whole_scope(partitioning: Partitioning | None, silver: Silver) -> Scope:
    periods = silver.periods
    if not (partitioning and partitioning.source):
        return Scope()
    if len(periods) <= 1:
        return Scope(None, dict.fromkeys(periods or [None]))
    return Scope(None, _by_period(partitioning.values_by_delivery(silver.rows), silver, periods))


def touched_scope(partitioning: Partitioning, silver: Silver, change: Change, backfill: Backfill | None) -> Scope:
    """The partitions of every silver row that came or went."""
    run, periods = silver.run, _periods_in(change, silver)
    wanted = change.came | {name for name, each in silver.deliveries.items() if each.period in periods}
    now: ByDelivery = {}
    if backfill or wanted:
        now = partitioning.values_by_delivery(silver.rows if backfill else silver.rows.where(of_deliveries(wanted)))
    touched = _union(now.get(name, ()) for name in change.came)
    if change.went:
        needed = mentioned(partitioning.source or "", run.contract.silver_columns)
        touched |= _union(
            partitioning.values_by_delivery(
                run.engine.read_version(run.lake.silver, change.since, change.went, needed)
            ).values()
        )
    if backfill:
        published = {file.partition for file in partitioning.gold.table.files()}
        touched |= _between(partitioning, _union([*now.values(), published]), backfill)
        periods |= _periods_with(touched, now, silver)
    return Scope(touched, _by_period(now, silver, periods) if silver.periods else {None: None})


def moved_scope(partitioning: Partitioning, rows: DataFrame, moved: DataFrame, backfill: Backfill | None) -> Scope:
    """The partitions that the `moved` rows of current or history have left, or entered."""
    touched = partitioning.values_in(moved)
    if backfill:
        published = {file.partition for file in partitioning.gold.table.files()}
        touched |= _between(partitioning, partitioning.values_in(rows) | published, backfill)
    return Scope(touched)


def _changed_scope(partitioning: Partitioning, silver: Silver, change: Change, rows: DataFrame) -> Scope:
    """The table is rebuilt whole, and its gates see the partitions that came out otherwise than they are."""
    run, table = silver.run, partitioning.gold.table
    has_periods = silver.periods and partitioning.gold.driver == SILVER
    if has_periods and not partitioning.source:
        return Scope()
    with running(table.name):
        differing = differing_rows(run.engine.read_table(table.uri, table.version), rows, partitioning.column.name)
        values = collect(differing.select(quoted(partitioning.column.name)).distinct())
    changed = frozenset(partition_text(value) for (value,) in values)
    if not has_periods:
        return Scope(None, {None: changed} if changed else {})
    now = partitioning.values_by_delivery(silver.rows)
    return Scope(None, _by_period(now, silver, _periods_in(change, silver) | _periods_with(changed, now, silver)))


def _periods_in(change: Change, silver: Silver) -> set[str | None]:
    known = {**silver.run.ledger.deliveries, **silver.deliveries}
    return {known[name].period for name in change.came | change.went} & silver.periods


def _periods_with(values: Values, now: ByDelivery, silver: Silver) -> set[str | None]:
    return {silver.deliveries[name].period for name, found in now.items() if found & values} - {None}


def _by_period(values: ByDelivery, silver: Silver, periods: set[str | None]) -> dict[str | None, Values | None]:
    return {
        period: _union(found for name, found in values.items() if silver.deliveries[name].period == period)
        for period in sorted(periods, key=str)
    }


def _between(partitioning: Partitioning, values: Values, backfill: Backfill) -> Values:
    if not pa.types.is_temporal(partitioning.column.type):
        raise SluiceError(f"gold/{partitioning.gold.name} is not partitioned by day. Leave out --from and --to.")
    first, last = backfill.first or date.min, backfill.last or date.max
    return frozenset(value for value in values if value and first <= date.fromisoformat(value[:10]) <= last)


def _union(sets: Iterable[Collection[str | None]]) -> Values:
    return frozenset(value for values in sets for value in values)
