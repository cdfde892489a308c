"""When gold's gates fail, the deliveries at fault leave silver and are held, so that they stop nothing else."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from sluice.gold.model import Model
from sluice.lakehouse.contract.model import digest_of
from sluice.lakehouse.gates import GateResult
from sluice.lakehouse.ledger.deliveries import Delivery, State
from sluice.lakehouse.run import Run
from sluice.lakehouse.stops import stop
from sluice.silver.plan import Request
from sluice.silver.requests import settle

if TYPE_CHECKING:
    from sluice.gold.gates import Trial
    from sluice.gold.suspects import Suspect

NOBODY_AT_FAULT = "Gold is untouched. No new delivery is at fault, so check the contract and the lookups."


def release(run: Run, tables: Sequence[Model]) -> None:
    """What gold held is tried again under a waiver, or when its SQL, its function or a lookup has changed."""
    held = [
        each
        for each in run.ledger.in_state(State.HELD)
        if _was_held_by_gold(each) and not each.parent and (not run.period or each.period == run.period.name)
        if each.judged_with != _judged_with(run, tables) or set(each.stopped_by) & set(run.waivers)
    ]
    if held:
        settle(run, Request(held, periods=frozenset(each.period for each in held if each.period)))


def hold_those_at_fault(run: Run, tables: Sequence[Model], trials: Sequence[Trial]) -> None:
    """Stops the run, unless there is something left to publish."""
    from sluice.gold.gates import stops_among
    from sluice.gold.suspects import blame

    found = blame(run, trials)
    if not found.at_fault:
        run.findings.gates += (result for trial in trials for result in trial.results)
        raise stop(run, stops_among(trials), NOBODY_AT_FAULT)
    is_news = bool(run.period or run.note) or not all(_was_held_before(run, each) for each in found.at_fault)
    _take_back(run, tables, found.at_fault)
    stops = [_naming(run, suspect, result) for suspect, results in found.at_fault.items() for result in results]
    is_own_period = any(
        run.period and each.period == run.period.name for s in found.at_fault for each in s.came + s.went
    )
    if is_news and (is_own_period or not found.cleared):
        passed = (result for trial in trials for result in trial.results if not result.stops)
        run.findings.gates += (*passed, *stops)
        raise stop(run, stops, "Gold is untouched, and silver is as it was.")
    run.findings.gates += stops


def _judged_with(run: Run, tables: Sequence[Model]) -> str:
    return f"{run.gates_digest}:{digest_of([gold.digest for gold in tables])}"


def _was_held_by_gold(event: Delivery) -> bool:
    return event.state is State.HELD and ":" in (event.judged_with or "")


def _was_held_before(run: Run, suspect: Suspect) -> bool:
    """It was tried again unasked, and has been reported."""
    names = {each.delivery for each in suspect.came}
    return any(_was_held_by_gold(event) for event in run.ledger.events if event.delivery in names)


def _take_back(run: Run, tables: Sequence[Model], at_fault: dict[Suspect, list[GateResult]]) -> None:
    held = []
    for suspect, results in at_fault.items():
        names = {each.delivery for each in suspect.came}
        rules, cause = list(dict.fromkeys(result.rule for result in results)), "; ".join(map(str, results))
        # Corrections leave with their delivery, and come back with it.
        for each in (each for each in suspect.came if each.parent not in names):
            judged = _judged_with(run, tables)
            held.append(replace(each, state=State.HELD, stopped_by=rules, cause=cause, judged_with=judged))
    returning = [each for suspect in at_fault for each in suspect.went if not each.parent]
    # They were left out of their period's newest files, and go if those pass one day.
    settle(run, Request(leaving=held, returning=[replace(each, leaving=bool(each.period)) for each in returning]))
    run.findings.set_aside += held
    run.findings.accepted = [each for each in run.findings.accepted if _is_accepted(run, each)]


def _is_accepted(run: Run, delivery: Delivery) -> bool:
    return run.ledger.deliveries[delivery.delivery].state is State.ACCEPTED


def _naming(run: Run, suspect: Suspect, result: GateResult) -> GateResult:
    lines = [f"Held, and taken out of silver: {suspect.label}"]
    if result.advice and not result.advice.startswith("See the rows"):
        lines.append(result.advice)
    if names := ", ".join(f"'{each.delivery}'" for each in suspect.came):
        lines.append(f"See the rows: {run.command_line('sql', f'select * from bronze where _delivery in ({names})')}")
    return replace(result, advice="\n".join(lines))
