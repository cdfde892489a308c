"""The state of a feed at a glance, from the ledger alone."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from sluice.gold.model import SILVER_VERSION, has_moved_on, last_build, versions_in
from sluice.lakehouse.ledger.deliveries import SET_ASIDE, Delivery, Ledger, State
from sluice.lakehouse.ledger.runs import RunLog, RunRecord, Status
from sluice.lakehouse.links import readable_links
from sluice.lakehouse.run import command_line
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import ABSENT
from sluice.pipelines.observe import notices
from sluice.pipelines.observe.freshness import Freshness, freshness
from sluice.pipelines.observe.notices import Notice, Urgency


@dataclass(frozen=True)
class GoldStatus:
    table: str
    version: int | None
    rows: int
    published_at: datetime | None
    silver_version: int | None
    is_behind_silver: bool
    is_behind: list[str]  # other inputs that have moved on since

    @property
    def lags(self) -> bool:
        return self.is_behind_silver or bool(self.is_behind)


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
    last_load: RunRecord | None
    freshness: Freshness | None
    notices: list[Notice]  # alarms first

    @property
    def urgency(self) -> Urgency | None:
        return self.notices[0].urgency if self.notices else None


def feed_status(lake: Lake, most: int = 10) -> FeedStatus:
    runs, ledger = RunLog(lake).seen_from_outside(), Ledger(lake)
    accepted, gold = ledger.in_state(State.ACCEPTED), _built_tables(lake)
    load, fresh = notices.last_load(runs, ledger), freshness(lake, datetime.now(UTC))
    is_running = bool(runs) and runs[-1].status is Status.RUNNING
    found = [
        *notices.of_the_contract(lake, runs),
        *notices.of_the_loads(runs, load),
        *notices.of_the_deliveries(lake, ledger, is_running),
        *(notices.of_freshness(fresh) if runs else [_never_run(lake)]),
        *(() if is_running else _lagging(lake, gold, runs)),
        *notices.of_the_feeds_read(lake),
    ]
    return FeedStatus(
        lake.contract.feed,
        dict(Counter(delivery.state.value for delivery in ledger.deliveries.values())),
        sum(delivery.rows or 0 for delivery in accepted),
        sum(delivery.good for delivery in accepted),
        sum(delivery.quarantined for delivery in accepted),
        sorted(ledger.deliveries.values(), key=lambda delivery: -delivery.event)[:most],
        ledger.in_state(*SET_ASIDE),
        gold,
        runs[::-1][:most],
        load,
        fresh,
        sorted(found, key=lambda notice: notice.urgency is not Urgency.ALARM),
    )


def _never_run(lake: Lake) -> Notice:
    command = command_line(lake, "run", *["--period", "PERIOD"] * bool(lake.contract.period))
    command += "" if lake.contract.origin or lake.contract.links else " --files PATH"
    return Notice(Urgency.ALARM, f"{lake.root} holds no feed {lake.contract.feed} yet. To start it: {command}")


def _lagging(lake: Lake, gold: list[GoldStatus], runs: list[RunRecord]) -> Iterator[Notice]:
    if not (behind := [each for each in gold if each.lags]):
        return
    inputs = dict.fromkeys(name for each in behind for name in (*["silver"] * each.is_behind_silver, *each.is_behind))
    said = f"Behind {', '.join(inputs)}: {', '.join(each.table for each in behind)}"
    built = {each.table: each.published_at for each in behind}
    for run in (run for run in reversed(runs) if run.status is Status.ABORTED):
        stops = [gate for gate in run.gate_results if gate.stops and gate.scope and gate.scope.name in built]
        if gates := [e.rule for e in stops if e.scope and (built[e.scope.name] or run.started_at) <= run.started_at]:
            yield Notice(Urgency.ALARM, f"{said}. It is stopped by {', '.join(dict.fromkeys(gates))}.", run.run_id)
            return
    yield Notice(Urgency.ATTENTION, f"{said}. To catch up: {command_line(lake, 'gold')}")


def _built_tables(lake: Lake) -> list[GoldStatus]:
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
    return gold
