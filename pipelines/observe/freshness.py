"""Whether a new delivery reached gold in time for the contract's daily deadline."""

import itertools
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from sluice.gold.model import SILVER_VERSION, last_build
from sluice.lakehouse.ledger.deliveries import Ledger, State
from sluice.lakehouse.links import readable_links
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import ABSENT, Table


@dataclass(frozen=True)
class Freshness:
    deadline: datetime  # the last one that has passed
    since: datetime
    published: datetime | None  # when its newest delivery reached the table that is furthest behind

    @property
    def is_fresh(self) -> bool:
        return self.published is not None and self.published >= self.since


def freshness(lake: Lake, now: datetime) -> Freshness | None:
    spec = lake.contract.alerts and lake.contract.alerts.fresh
    if not spec:
        return None
    zone = ZoneInfo(spec.zone)
    day = now.astimezone(zone).date()
    if now < datetime.combine(day, spec.by, zone):
        day -= timedelta(days=1)
    since = datetime.combine(day if spec.since < spec.by else day - timedelta(days=1), spec.since, zone)
    return Freshness(datetime.combine(day, spec.by, zone), since, last_news(lake))


def last_news(lake: Lake) -> datetime | None:
    """A re-drive, a rebuild or a restore makes a new version, and brings no news."""
    ledger, tables = Ledger(lake), lake.gold.values() or lake.states.values() or [lake.silver]
    times = [_news_in(lake, ledger, table) for table in tables]
    return min(filter(None, times)) if all(times) else None


def _news_in(lake: Lake, ledger: Ledger, table: Table) -> datetime | None:
    if not (build := last_build(table)):
        return None
    if not ledger.deliveries:  # It is made of other feeds' tables.
        upstream = (_news_in(link.lake, Ledger(link.lake), link.table) for link in readable_links(lake).values())
        return min(build.at, max(filter(None, upstream), default=build.at))
    then = ledger.as_of(int(build.facts.get(SILVER_VERSION, lake.silver.version)))
    held = {ledger.origin(each).delivery for each in then.values() if each.state is State.ACCEPTED and each.good}
    first = {e.delivery: e for e in reversed(ledger.events) if e.state is State.ACCEPTED and e.delivery in held}
    newest = max(first.values(), key=lambda each: each.event, default=None)
    if not (newest and (accepted_at := newest.recorded_at)):
        return None
    since = itertools.takewhile(lambda commit: commit.at >= accepted_at, table.history())
    with_it = (each.at for each in since if int(each.facts.get(SILVER_VERSION, ABSENT)) >= newest.silver_version)
    # If it had no good row at first, no version came of it.
    return min(with_it, default=accepted_at) if newest.good else accepted_at
