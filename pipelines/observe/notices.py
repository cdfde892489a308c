"""What keeps a feed from being healthy. `status` and the console show the same notices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import SET_ASIDE, Ledger, State
from sluice.lakehouse.ledger.runs import Command, RunLog, RunRecord, Status
from sluice.lakehouse.links import readable_links
from sluice.lakehouse.run import command_line
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.wording import counted, first_of
from sluice.pipelines.observe.freshness import Freshness

_WHOLE = (Command.RUN, Command.WATCH)


class Urgency(StrEnum):
    ATTENTION = "attention"
    ALARM = "alarm"  # It fails `status --check`.


@dataclass(frozen=True)
class Notice:
    urgency: Urgency
    text: str
    run_id: str | None = None
    blocks_loads: bool = False


def last_load(runs: Sequence[RunRecord], ledger: Ledger) -> RunRecord | None:
    """The newest load, or the newest that was stopped and has not been made good. A steward's work hides none."""
    loads = [run for run in reversed(runs) if run.command.is_unattended]
    went_well = set[Command]()
    for run in loads:
        if run.status.exit_code == 0:
            went_well.add(run.command)
        elif run.is_stopped and _still_stands(run, went_well, ledger):
            return run
    return next((run for run in loads if not run.is_stopped), None)


def _still_stands(run: RunRecord, went_well_since: set[Command], ledger: Ledger) -> bool:
    aside = [file["delivery"] for file in run.files if file["state"] in SET_ASIDE and not file["parent"]]
    if aside and run.status is Status.ABORTED:
        return any(name in ledger.deliveries and ledger.deliveries[name].state in SET_ASIDE for name in aside)
    layers = {Command.BRONZE, Command.SILVER, Command.GOLD} if run.command in _WHOLE else {run.command}
    return went_well_since.isdisjoint(_WHOLE) and not layers <= went_well_since


def of_the_loads(runs: Sequence[RunRecord], load: RunRecord | None) -> Iterator[Notice]:
    if load and load.is_stopped:
        gates = ", ".join(dict.fromkeys(gate.rule for gate in load.gate_results if gate.stops))
        ending = "died" if load.died else f"was stopped by {gates}" if load.status is Status.ABORTED else "failed"
        advice = " Run it again: nothing is lost." * load.died
        yield Notice(Urgency.ALARM, f"The load of {load.started_at:%F %H:%M} UTC {ending}.{advice}", load.run_id)
    if runs and (last := runs[-1]).died and last != load:
        yield Notice(Urgency.ALARM, f"The last {last.command} died. The next run finishes or undoes it.", last.run_id)


def of_the_feeds_read(lake: Lake) -> Iterator[Notice]:
    """A feed that is held back makes no run of its own."""
    for feed, other in {link.lake.contract.feed: link.lake for link in readable_links(lake).values()}.items():
        loads = [run for run in RunLog(other).seen_from_outside() if run.command.is_unattended]
        if loads and loads[-1].is_stopped and loads[-1] == last_load(loads, Ledger(other)):
            yield Notice(Urgency.ATTENTION, f"The last load of {feed}, which this feed reads, did not end well.")


def of_the_deliveries(lake: Lake, ledger: Ledger, is_running: bool) -> Iterator[Notice]:
    if aside := [each.label for each in ledger.files_set_aside]:
        yield Notice(Urgency.ALARM, f"{counted(len(aside), 'file')} held or rejected: {', '.join(first_of(aside))}.")
    if (pending := ledger.in_state(State.PENDING)) and not is_running:
        rows = counted(sum(each.rows or 0 for each in pending), "row")
        commands = f"{command_line(lake, 'silver')} && {command_line(lake, 'gold')}"
        yield Notice(Urgency.ATTENTION, f"Landed in bronze only: {rows}. To take them on: {commands}")


def of_the_contract(lake: Lake, runs: Sequence[RunRecord]) -> Iterator[Notice]:
    """A run that its contract keeps from starting leaves no record."""
    applied = (run for run in reversed(runs) if run.command in (*_WHOLE, Command.GOLD) and not run.status.exit_code)
    if (last := next(applied, None)) and last.contract_digest == lake.contract.digest:
        return
    from sluice.lakehouse.contract.sql_names import check_sql_names

    try:
        check_sql_names(lake.contract)
    except SluiceError as error:
        yield Notice(Urgency.ALARM, f"No run can start. {error}", blocks_loads=True)
    else:
        if last:
            yield Notice(Urgency.ATTENTION, "The contract was edited, and no load has followed the edit yet.")


def of_freshness(state: Freshness | None) -> Iterator[Notice]:
    if state and not state.is_fresh:
        zone = state.deadline.tzinfo
        last = f"The last came {state.published.astimezone(zone):%F %H:%M}." if state.published else "None ever has."
        yield Notice(Urgency.ALARM, f"No new delivery reached gold for {state.deadline:%F %H:%M %Z}. {last}")
