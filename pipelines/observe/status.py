"""The state of a feed at a glance, from the ledger alone."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime

from sluice.gold.model import SILVER_VERSION, has_moved_on, last_build, versions_in
from sluice.lakehouse.ledger.deliveries import Delivery, Ledger, State
from sluice.lakehouse.ledger.runs import RunLog, RunRecord
from sluice.lakehouse.links import readable_links
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import ABSENT
from sluice.pipelines.observe.freshness import Freshness, freshness


@dataclass(frozen=True)
class GoldStatus:
    table: str
    version: int | None
    rows: int
    published_at: datetime | None
    silver_version: int | None
    is_behind_silver: bool
    is_behind: list[str]  # other inputs that have moved on since


@dataclass(frozen=True)
class FeedStatus:
    feed: str
    states: dict[str, int]
    accepted_rows: int
    good: int
    quarantined: int
    recent: list[Delivery]
    set_aside: list[Delivery]
    gold: list[GoldStatus]
    runs: list[RunRecord]  # newest first
    freshness: Freshness | None


def feed_status(lake: Lake, most: int = 10) -> FeedStatus:
    lake.require_a_run()
    ledger = Ledger(lake)
    accepted = ledger.in_state(State.ACCEPTED)
    gold, links, built = [], readable_links(lake), {table.name: table for table in lake.built_tables}
    for table in lake.built_tables:
        build = last_build(table)
        silver = int(build.facts[SILVER_VERSION]) if build and SILVER_VERSION in build.facts else None
        is_behind = lake.silver.version != ABSENT and has_moved_on(lake.silver, silver)
        rows = sum(file.rows or 0 for file in table.files())
        then = readable_links(lake, facts := build.facts if build else {})
        moved = [e.address for name, e in links.items() if f"lookups/{name}" in facts and then[name].digest != e.digest]
        own = versions_in(facts).items()
        moved += (name for name, at in own if name in built and has_moved_on(built[name], at))
        version, at = (table.version, build.at) if build else (None, None)
        gold.append(GoldStatus(table.name, version, rows, at, silver, is_behind, moved))
    return FeedStatus(
        lake.contract.feed,
        dict(Counter(delivery.state.value for delivery in ledger.deliveries.values())),
        sum(delivery.rows or 0 for delivery in accepted),
        sum(delivery.good for delivery in accepted),
        sum(delivery.quarantined for delivery in accepted),
        sorted(ledger.deliveries.values(), key=lambda delivery: -delivery.event)[:most],
        ledger.in_state(State.HELD, State.REJECTED),
        gold,
        RunLog(lake).runs[::-1][:most],
        freshness(lake, datetime.now(UTC)),
    )
