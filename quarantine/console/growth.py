"""Rows that entered quarantine, over time and by first reason, against the contract's alert line."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sluice.lakehouse.ledger.alerts import GROWTH
from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.pipelines.observe.alerts import known_alerts
from sluice.quarantine.console.chart import Bar, Chart
from sluice.quarantine.selection import Selection, rows_sql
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

    fired = [each for name, each in known_alerts(reader.lake).items() if name.startswith(GROWTH)]

    def bar(start: datetime) -> Bar:
        within = [rows for hour, rows in hours.items() if start <= hour < start + span.step]
        # The line is rows in an hour, so only an hour can be held against it.
        rows = sum(within, Counter[str]()) if line is None else max(within, key=Counter.total, default=Counter())
        # An alert looks at any 60 minutes, so it may fire between two bars that are under the line.
        own = (each for each in fired if start <= each.raised_at < start + span.step)
        said = [f"{each.raised_at:%a %d %b %H:%M}, {each.title.partition(': ')[2]}" for each in own]
        return Bar(start.strftime(span.tick), rows, said)

    unit = "per hour" if span.step == _HOUR else "per day" if line is None else "in each day's busiest hour"
    bars = [bar(first + span.step * number) for number in range(span.steps)]
    return Chart(f"rows {unit}, UTC", series + [_OTHERS] * (len(totals) > _COLOURS), bars, line)


def _floor(time: datetime, step: timedelta) -> datetime:
    return time - (time - datetime.fromtimestamp(0, UTC)) % step
