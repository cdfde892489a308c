"""Whether gold was published in time for the contract's daily deadline."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from sluice.gold.model import last_build
from sluice.lakehouse.tables.lake import Lake


@dataclass(frozen=True)
class Freshness:
    deadline: datetime  # the last one that has passed
    since: datetime
    published: datetime | None  # of the gold table that is furthest behind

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
    builds = [last_build(table) for table in lake.gold.values() or [lake.silver]]
    published = min(build.at for build in builds if build) if all(builds) else None
    return Freshness(datetime.combine(day, spec.by, zone), since, published)
