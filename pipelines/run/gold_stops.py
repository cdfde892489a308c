"""When gold's gates fail, the deliveries at fault leave silver and are held, so that they stop nothing else."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from sluice.gold.model import Model
from sluice.lakehouse.contract.model import digest_of
from sluice.lakehouse.gates import GateResult
from sluice.lakehouse.ledger.deliveries import Ledger, State
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.run import Run
from sluice.lakehouse.stops import stopped
from sluice.silver.layer import update_silver
from sluice.silver.modes import mode_of
from sluice.silver.modes.base import Request
from sluice.silver.modes.period import require_one_period

if TYPE_CHECKING:
    from sluice.gold.gates import Trial
    from sluice.gold.suspects import Suspect

NOBODY_AT_FAULT = "Gold is untouched. No new delivery is at fault, so check the contract and the lookups."


def release(run: Run, models: Sequence[Model], named: Collection[str] | None) -> Outcome:
    """What gold held is tried again under a waiver, or when its SQL, its function or a lookup has changed."""
    if named is None:
        require_one_period(run)
    held = [
        each
        for each in run.ledger.in_state(State.HELD)
        if each.is_held_by_gold and not each.parent and (not run.period or each.period == run.period.name)
        if run.tries_again(each, each.judged_with != _judged_with(run, models), named)
    ]
    periods = frozenset(each.period for each in held if each.period)
    return update_silver(run, Request(held, periods=periods)) if held else Outcome()


def hold_those_at_fault(run: Run, models: Sequence[Model], trials: Sequence[Trial]) -> Outcome:
    """It stops the run, unless there is something left to publish."""
    from sluice.gold.gates import results_of
    from sluice.gold.suspects import blame

    found, results = blame(run, models, trials), results_of(trials)
    if not found.at_fault:
        return stopped(run.contract.feed, Outcome(results), NOBODY_AT_FAULT)
    is_news = bool(run.period or run.note) or not all(_was_held_before(run.ledger, each) for each in found.at_fault)
    at_fault = {suspect.last_step(run.ledger): failed for suspect, failed in found.at_fault.items()}
    is_more_left = found.cleared or at_fault.keys() != found.at_fault.keys()
    taken_back = _take_back(run, models, at_fault)
    stops = [_naming(run, suspect, result) for suspect, failed in at_fault.items() for result in failed]
    periods = {each.period for suspect in found.at_fault for each in (*suspect.came, *suspect.went)}
    if is_news and (mode_of(run).is_the_runs_own(periods) or not is_more_left):
        gates = [*(result for result in results if not result.stops), *stops]
        return taken_back + stopped(run.contract.feed, Outcome(gates), "Gold is untouched, and silver is as it was.")
    return taken_back + Outcome(stops)


def _judged_with(run: Run, models: Sequence[Model]) -> str:
    inputs = [model.digest_with_inputs for model in models], [lookup.digest for lookup in run.lookups.values()]
    return f"{run.gates_digest}:{digest_of(inputs)}"


def _was_held_before(ledger: Ledger, suspect: Suspect) -> bool:
    """It was tried again unasked, and has been reported."""
    names = {each.delivery for each in suspect.came}
    return any(event.is_held_by_gold for event in ledger.events if event.delivery in names)


def _take_back(run: Run, models: Sequence[Model], at_fault: dict[Suspect, list[GateResult]]) -> Outcome:
    held = []
    for suspect, results in at_fault.items():
        names = {each.delivery for each in suspect.came}
        rules, cause = list(dict.fromkeys(result.rule for result in results)), "; ".join(map(str, results))
        # Corrections leave with their delivery, and come back with it.
        for each in (each for each in suspect.came if each.parent not in names):
            judged = _judged_with(run, models)
            held.append(replace(each, state=State.HELD, stopped_by=rules, cause=cause, judged_with=judged))
    returning = [each for suspect in at_fault for each in suspect.went if not each.parent]
    # They were left out of their period's newest files, and go if those pass one day.
    request = Request(leaving=held, returning=[replace(each, leaving=bool(each.period)) for each in returning])
    return update_silver(run, request) + Outcome(set_aside=held)


def _naming(run: Run, suspect: Suspect, result: GateResult) -> GateResult:
    lines = [f"Held, and taken out of silver: {suspect.label}"]
    if result.advice and not result.advice.startswith("See the rows"):
        lines.append(result.advice)
    if names := ", ".join(f"'{each.delivery}'" for each in suspect.came):
        lines.append(f"See the rows: {run.command_line('sql', f'select * from bronze where _delivery in ({names})')}")
    return replace(result, advice="\n".join(lines))
