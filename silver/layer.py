"""The silver layer: plan, tag, gate, route, reconcile, commit."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from sluice.lakehouse.gates import GateResult
from sluice.lakehouse.ledger.deliveries import Delivery, State
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.run import Run
from sluice.lakehouse.stops import UNTOUCHED, refusal, stopped
from sluice.lakehouse.tables.lookups import keep_lookups
from sluice.silver.modes.base import Request
from sluice.silver.plan import Plan, group_of, make_plan

if TYPE_CHECKING:
    from sluice.silver.gates.judgement import Judgement
    from sluice.silver.route.commit import Routed


def update_silver(run: Run, request: Request) -> Outcome:
    unread = [delivery for delivery in request.arriving if delivery.rows is None]
    if unread and request.periods <= {delivery.period for delivery in unread}:
        return stopped(run.contract.feed, Outcome(list(map(refusal, unread))), UNTOUCHED)
    request = _without_the_periods_of(unread, request)
    if make_plan(run, request).is_empty:
        return Outcome()
    # Tagging and routing are slow to import, and a run with nothing new does without them.
    from sluice.silver.gates.lookup_change import check_lookups
    from sluice.silver.route.commit import accounted, commit_routed, route

    judgement, gated = _past_the_gates(run, request)
    if gated.stop or (plan := judgement.plan).is_empty:
        return gated
    of_lookups = check_lookups(run, judgement)
    if any(result.stops for result in of_lookups):
        return gated + stopped(run.contract.feed, Outcome(of_lookups), UNTOUCHED)
    keep_lookups(run.lake, run.lookups, run.author)
    routed = route(run, judgement)
    if (reconciled := accounted(run.lake, plan, routed)).stops:
        return gated + stopped(run.contract.feed, Outcome([reconciled]), UNTOUCHED)
    commit_routed(run, routed)
    for released in (each for each in plan.arriving if each.state is State.HELD):
        run.tell(f"{released.label} was held, and has now entered silver.")
    left = [replace(each, leaving=False) for each in plan.leaving]
    run.ledger.record(run.author, [*request.staying, *left, *_accepted(run, plan, judgement, routed)], run.links_mark)
    new = [] if request.returning else [run.ledger.deliveries[each.delivery] for each in plan.arriving]
    return gated + Outcome([*of_lookups, reconciled], accepted=new)


def _without_the_periods_of(unread: list[Delivery], request: Request) -> Request:
    """A period is not whole while one of its files is not in bronze."""
    broken = {delivery.period for delivery in unread}
    arriving = [each for each in request.arriving if each.parent or each.period not in broken]
    return replace(request, arriving=arriving, periods=request.periods - broken)


def _past_the_gates(run: Run, request: Request) -> tuple[Judgement, Outcome]:
    """Set aside what a gate stops and judge the rest again, since one delivery's keys bear on another's rows."""
    from sluice.silver.gates.judgement import judge_plan
    from sluice.silver.tag.rows import TaggedRows

    outcome = Outcome()
    while (judgement := judge_plan(TaggedRows(run, make_plan(run, request)))).stopped:
        groups = judgement.stopped[:1] if judgement.has_repeats else judgement.stopped
        held = _hold(run, request, {group: judgement.gates[group] for group in groups})
        # A file that was tried again unasked, because the contract changed, has been reported before.
        retried = {d.delivery for d in request.arriving if d.state is State.HELD and not (d.period or run.waivers)}
        fresh = {group_of(run.ledger, each) for each in held if each.delivery not in retried}
        silent = {group_of(run.ledger, each) for each in held} - fresh
        results = [result for group in groups if group not in silent for result in judgement.gates[group]]
        outcome += Outcome(results, set_aside=[each for each in held if each.delivery not in retried])
        is_accepted_data = set(groups) - {group_of(run.ledger, delivery) for delivery in held} - request.periods
        arriving = [each for each in request.arriving if group_of(run.ledger, each) not in groups]
        request = replace(request, arriving=arriving, periods=request.periods - set(groups))
        has_failed = any(result.stops for result in outcome.gates)
        if has_failed and (is_accepted_data or not arriving or judgement.plan.mode.is_the_runs_own(groups)):
            return judgement, stopped(run.contract.feed, outcome, UNTOUCHED)
    return judgement, outcome + Outcome([result for results in judgement.gates.values() for result in results])


def _hold(run: Run, request: Request, results: dict[str, list[GateResult]]) -> list[Delivery]:
    held = []
    for delivery in request.arriving:
        if failed := [result for result in results.get(group_of(run.ledger, delivery), ()) if result.stops]:
            cause = "; ".join(str(replace(result, scope=None)) for result in failed)
            delivery = replace(delivery, stopped_by=[result.rule for result in failed], cause=cause)
            held.append(replace(delivery, state=State.HELD, judged_with=run.gates_digest))
    if held:
        run.record(held)
    return held


def _accepted(run: Run, plan: Plan, judgement: Judgement, routed: Routed) -> list[Delivery]:
    deliveries = plan.involved | {delivery.delivery: delivery for delivery in routed.tagged}
    accepted, lookups = [], [f"{name}={lookup.digest}" for name, lookup in run.lookups.items()]
    for name, delivery in deliveries.items():
        if results := judgement.gates.get(group_of(run.ledger, delivery)):
            delivery = replace(delivery, waived=sorted({*delivery.waived, *(r.rule for r in results if r.waived)}))
        delivery = replace(delivery, tagged_with=run.rules_digest, judged_with=run.gates_digest, lookups=lookups)
        delivery, before = (
            replace(delivery, state=State.ACCEPTED, stopped_by=[], cause=None),
            run.ledger.deliveries[name],
        )
        # The ledger would else grow by all deliveries whenever another feed moves on.
        is_as_before = not results and before == replace(delivery, judged_with=before.judged_with)
        accepted += [] if plan.is_relinked and is_as_before else [delivery]
    return accepted
