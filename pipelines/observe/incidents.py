"""What deserves an alert, and its words. An alert holds counts, ids and commands, and no value from a row."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta

from sluice.lakehouse.contract.model import digest_of
from sluice.lakehouse.ledger.alerts import GROWTH, Alert
from sluice.lakehouse.ledger.deliveries import Delivery, Ledger, State
from sluice.lakehouse.ledger.runs import Command, RunLog, Status
from sluice.lakehouse.run import command_line
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import Author
from sluice.lakehouse.wording import counted, first_of
from sluice.pipelines.observe.alerts import new_alert, raise_alerts, send_unrecorded
from sluice.pipelines.observe.freshness import freshness
from sluice.pipelines.run.failures import explain
from sluice.pipelines.run.summary import Summary

_HOUR = timedelta(hours=1)
_SET_ASIDE = "set_aside"
_LISTED = 10


def alert_on(
    lake: Lake, author: Author, command: Command | None, summary: Summary | None, tell: Callable[[str], None]
) -> None:
    """With no run, this is the check that cron makes. Whatever goes wrong here fails no run."""

    def find(known: dict[str, Alert]) -> Iterator[Alert]:
        now = datetime.now(UTC)
        if summary is None:
            yield from _stale(lake, now)
            yield from _died(lake)
        # From the ledger and not from the summary, so that a run that died before its alert is made up for.
        if summary is None or summary.status is not Status.UNCHANGED:
            ledger = Ledger(lake)
            yield from _growth(lake, ledger, known, now)
            yield from _set_aside(lake, ledger, known)
        # A steward who mistypes a command is at the keyboard, and needs no page.
        if summary and command and command.is_unattended:
            yield from _stopped(lake, summary)

    try:
        raise_alerts(lake, author, find, tell)
    except Exception as error:
        tell(f"warning: Alerts were not recorded. {explain(error)}")
        if summary and command and command.is_unattended:
            send_unrecorded(lake, list(_stopped(lake, summary, has_a_ledger=False)))


def _growth(lake: Lake, ledger: Ledger, known: dict[str, Alert], now: datetime) -> Iterator[Alert]:
    limit, since = lake.contract.alerts.quarantine_growth if lake.contract.alerts else None, now - _HOUR
    if limit is None or any(name.startswith(GROWTH) and alert.raised_at > since for name, alert in known.items()):
        return
    grown, before, last = 0, dict[str, int](), 0
    for event in (event for event in ledger.events if event.state is State.ACCEPTED):
        if event.recorded_at and event.recorded_at > since and event.quarantined > before.get(event.delivery, 0):
            grown, last = grown + event.quarantined - before.get(event.delivery, 0), event.event
        before[event.delivery] = event.quarantined
    if grown <= limit:
        return
    from sluice.lakehouse.reader.duckdb_reader import Reader
    from sluice.quarantine.queries import by_reason, first_ids
    from sluice.quarantine.selection import Selection

    # A row is stamped a moment before its run reaches the ledger.
    start = (since - timedelta(minutes=1)).replace(microsecond=0)
    reader, selection = Reader(lake), Selection(status=None, since=start)
    where = f"_quarantined_at >= '{start:%Y-%m-%d %H:%M:%S}'"
    export = command_line(lake, "quarantine export", "bad_rows.csv", "--status", "all", "--where", where)
    lines = [
        f"{counted(grown, 'row')} entered quarantine in the last hour. The alert line is {limit:,}.",
        "",
        *first_of([f"{row['reason']}: {row['rows']:,} ({row['status']})" for row in by_reason(reader, selection)], 20),
        "",
        f"First ids: {', '.join(first_ids(reader, selection, _LISTED))}",
        f"Export them all: {export}",
    ]
    yield new_alert(
        f"{GROWTH}:{last}", f"{lake.contract.feed}: quarantine grew by {counted(grown, 'row')}", "\n".join(lines)
    )


def _set_aside(lake: Lake, ledger: Ledger, known: dict[str, Alert]) -> Iterator[Alert]:
    if not (lake.contract.alerts and lake.contract.alerts.set_aside) or lake.contract.period:
        return
    told = max((int(name.partition(":")[2]) for name in known if name.startswith(_SET_ASIDE)), default=0)
    first: dict[str, Delivery] = {}
    for event in ledger.events:
        if event.state in (State.HELD, State.REJECTED) and not event.parent:
            first.setdefault(event.delivery, event)
    aside = {each.delivery for each in ledger.in_state(State.HELD, State.REJECTED)}
    if new := [event for event in first.values() if event.event > told and event.delivery in aside]:
        lines = first_of([f"{event.label} ({event.state}, {event.delivery}): {event.cause}" for event in new])
        title = f"{lake.contract.feed}: {counted(len(new), 'file')} set aside"
        body = "\n".join([*lines, "", f"See them all: {command_line(lake, 'quarantine summary')}"])
        yield new_alert(f"{_SET_ASIDE}:{new[-1].event}", title, body)


def _stopped(lake: Lake, summary: Summary, has_a_ledger: bool = True) -> Iterator[Alert]:
    spec = lake.contract.alerts
    if not (spec and spec.stopped_run and summary.exit_code):
        return
    by_files = [each for each in summary.deliveries if each.state in (State.HELD, State.REJECTED) and not each.period]
    explained = {gate for each in by_files for gate in each.stopped_by}
    if spec.set_aside and by_files and summary.status is Status.ABORTED and explained >= set(summary.failed_critical):
        return  # The files' own alert says it.
    # It is the same incident until a run ends well.
    loads = [run for run in RunLog(lake).runs if run.command.is_unattended] if has_a_ledger else []
    last_good = next((run.run_id for run in reversed(loads) if run.status.exit_code == 0), "")
    cause = summary.failed_critical or re.sub(r"[0-9a-fT-]{8,}|\d+", "", summary.message or "")
    body = f"{summary.message}\n\nRun: {summary.run_id}\nProof: {command_line(lake, 'audit prove', summary.run_id)}"
    yield new_alert(
        f"{summary.status}:{digest_of(last_good, cause)}", f"{lake.contract.feed}: run {summary.status}", body
    )


def _died(lake: Lake) -> Iterator[Alert]:
    """It could not say so itself."""
    for run in RunLog(lake).seen_from_outside()[-1:]:
        if run.died and lake.contract.alerts and lake.contract.alerts.stopped_run:
            body = f"{run.message}\n\nRun: {run.run_id}\nProof: {command_line(lake, 'audit prove', run.run_id)}"
            yield new_alert(f"died:{run.run_id}", f"{lake.contract.feed}: {run.command} died", body)


def _stale(lake: Lake, now: datetime) -> Iterator[Alert]:
    if (state := freshness(lake, now)) and not state.is_fresh:
        last = f"{state.published.astimezone(state.deadline.tzinfo):%Y-%m-%d %H:%M}" if state.published else "never"
        title = f"{lake.contract.feed}: gold is not fresh by {state.deadline:%H:%M %Z}"
        body = f"Gold was due by {state.deadline:%F %H:%M}. Last new delivery: {last}.\n{command_line(lake, 'status')}"
        yield new_alert(f"stale:{state.deadline:%Y-%m-%d}", title, body)
