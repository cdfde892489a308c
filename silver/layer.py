"""From a request to the commits: tag, gate, route, reconcile."""

from dataclasses import replace

from sluice.lakehouse.gates import GateResult
from sluice.lakehouse.ledger.deliveries import Delivery, State
from sluice.lakehouse.run import Run
from sluice.lakehouse.stops import UNTOUCHED, stop
from sluice.lakehouse.tables.lookups import keep_lookups
from sluice.silver.gates.judgement import Judgement, judge_plan
from sluice.silver.plan import Plan, Request, group_of, make_plan
from sluice.silver.route.commit import Routed, accounted, commit_routed, route
from sluice.silver.tag.rows import TaggedRows


def admit(run: Run, request: Request) -> None:
    keep_lookups(run)
    tagged, judgement = _past_the_gates(run, request)
    if tagged.plan.is_empty:
        return
    routed = route(run, tagged.plan, judgement, tagged.closed)
    result = accounted(run, tagged.plan, routed)
    run.findings.gates.append(result)
    if result.stops:
        raise stop(run, [result], UNTOUCHED)
    commit_routed(run, routed)
    left = [replace(delivery, leaving=False) for delivery in tagged.plan.leaving]
    run.record([*left, *_accepted(run, tagged.plan, judgement, routed)])
    run.findings.accepted += (
        run.ledger.deliveries[delivery.delivery] for delivery in tagged.plan.arriving if not request.returning
    )


def _past_the_gates(run: Run, request: Request) -> tuple[TaggedRows, Judgement]:
    """Set aside what a gate stops and judge the rest again, since one delivery's keys bear on another's rows."""
    failures: list[GateResult] = []
    while True:
        tagged = TaggedRows(run, make_plan(run, request))
        judgement = judge_plan(tagged)
        if not judgement.stopped:
            run.findings.gates += (result for results in judgement.gates.values() for result in results)
            return tagged, judgement
        stopped = judgement.stopped[:1] if judgement.has_repeats else judgement.stopped
        held = _hold(run, request, {group: judgement.gates[group] for group in stopped})
        # A file that was tried again unasked, because the contract changed, has been reported before.
        retried = {d.delivery for d in request.arriving if d.state is State.HELD and not (d.period or run.waivers)}
        results = [result for group in stopped if group not in retried for result in judgement.gates[group]]
        run.findings.gates += results
        run.findings.set_aside += (delivery for delivery in held if delivery.delivery not in retried)
        failures += (result for result in results if result.stops)
        is_accepted_data = set(stopped) - {group_of(run, delivery) for delivery in held} - request.periods
        request = replace(
            request,
            arriving=[each for each in request.arriving if group_of(run, each) not in stopped],
            periods=request.periods - set(stopped),
        )
        if failures and (is_accepted_data or not request.arriving or (run.period and run.period.name in stopped)):
            raise stop(run, failures, UNTOUCHED)


def _hold(run: Run, request: Request, results: dict[str, list[GateResult]]) -> list[Delivery]:
    held = []
    for delivery in request.arriving:
        if failed := [result for result in results.get(group_of(run, delivery), ()) if result.stops]:
            cause = "; ".join(str(replace(result, scope=None)) for result in failed)
            delivery = replace(delivery, stopped_by=[result.rule for result in failed], cause=cause)
            held.append(replace(delivery, state=State.HELD, judged_with=run.gates_digest))
    if held:
        run.record(held)
    return held


def _accepted(run: Run, plan: Plan, judgement: Judgement, routed: Routed) -> list[Delivery]:
    deliveries = plan.involved | {delivery.delivery: delivery for delivery in routed.tagged}
    accepted = []
    for delivery in deliveries.values():
        if results := judgement.gates.get(group_of(run, delivery)):
            delivery = replace(delivery, waived=sorted({*delivery.waived, *(r.rule for r in results if r.waived)}))
        delivery = replace(delivery, tagged_with=run.rules_digest, judged_with=run.gates_digest)
        accepted.append(replace(delivery, state=State.ACCEPTED, stopped_by=[], cause=None))
    return accepted
