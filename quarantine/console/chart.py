"""Rows that entered quarantine, over time and by first reason, against the contract's alert line."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.quarantine.queries import Selection, rows_sql
from sluice.quarantine.table import QUARANTINED_AT

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_COLOURS = 5
_OTHERS = "other reasons"


@dataclass(frozen=True)
class Span:
    label: str
    step: timedelta
    steps: int
    tick: str  # how a bar's time is written under it


SPANS = {"hours": Span("48 hours", _HOUR, 48, "%a %H:%M"), "days": Span("30 days", _DAY, 30, "%d %b")}


@dataclass(frozen=True)
class Bar:
    start: datetime
    rows: dict[str, int]  # by series

    @property
    def total(self) -> int:
        return sum(self.rows.values())


@dataclass(frozen=True)
class Chart:
    span: Span
    unit: str
    series: list[str]
    bars: list[Bar]
    alert_line: int | None

    @property
    def ticks(self) -> range:
        """Round numbers, from 0 to above every bar and the line."""
        highest = max(self.alert_line or 0, *(bar.total for bar in self.bars))
        step = next(size * 10**power for power in range(20) for size in (1, 2, 5) if size * 10**power * 5 > highest)
        return range(0, highest + step + 1, step)


def growth(reader: Reader, span: Span, now: datetime) -> Chart:
    alerts = reader.lake.contract.alerts
    line = alerts.quarantine_growth if alerts else None
    first = _floor(now, span.step) - span.step * (span.steps - 1)
    found = reader.rows(
        f"select epoch_ms({QUARANTINED_AT}) // 3600000 as hour, reason, count(*) as n "
        f"{rows_sql(reader, Selection(status=None, since=first))} group by all order by all"
    )
    totals: Counter[str] = Counter()
    for row in found:
        totals[row["reason"]] += row["n"]
    series = [reason for reason, _ in totals.most_common(_COLOURS)]
    hours: defaultdict[datetime, Counter[str]] = defaultdict(Counter)
    for row in found:
        name = row["reason"] if row["reason"] in series else _OTHERS
        hours[datetime.fromtimestamp(row["hour"] * 3600, UTC)][name] += row["n"]

    def bar(start: datetime) -> Bar:
        within = [rows for hour, rows in hours.items() if start <= hour < start + span.step]
        if line is None:
            return Bar(start, sum(within, Counter()))
        # The line is rows in an hour, so only an hour can be held against it.
        return Bar(start, max(within, key=lambda rows: sum(rows.values()), default=Counter()))

    unit = "per hour" if span.step == _HOUR else "per day" if line is None else "in each day's busiest hour"
    bars = [bar(first + span.step * number) for number in range(span.steps)]
    return Chart(span, unit, series + [_OTHERS] * (len(totals) > _COLOURS), bars, line)


def _floor(time: datetime, step: timedelta) -> datetime:
    return time - (time - datetime.fromtimestamp(0, UTC)) % step
