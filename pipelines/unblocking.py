"""A run that gold's gates stopped leaves its rows in silver. They must not block the runs that follow."""

from dataclasses import replace

from gold.definition import SILVER_VERSION, last_build
from lakehouse.ledger.deliveries import Delivery, State
from lakehouse.ledger.runs import RunRecord, Status
from lakehouse.run import Run
from lakehouse.table import ABSENT
from silver.plan import Request


def taking_back_stopped_deliveries(run: Run) -> Request | None:
    """Those deliveries leave silver and are held, and what they replaced comes back."""
    stopped = next((record for record in reversed(run.log.runs) if _gold_stops(record)), None)
    if not stopped or not run.findings.accepted:
        return None
    builds = [last_build(table) for table in run.lake.gold.values()]
    published = run.ledger.as_of(
        max(int(build.facts.get(SILVER_VERSION, ABSENT)) if build else ABSENT for build in builds)
    )
    then = run.ledger.as_of(stopped.table_versions["silver"]["after"] or 0)

    def was_accepted(name: str, states: dict[str, Delivery]) -> bool:
        return name in states and states[name].state is State.ACCEPTED

    own = {delivery.delivery for delivery in run.findings.accepted}
    own_periods = {delivery.period for delivery in run.findings.accepted} - {None}
    cause = f"Gold's gates stopped run {stopped.run_id}, and later deliveries were waiting."
    held = [
        replace(each, state=State.HELD, stopped_by=_gold_stops(stopped), cause=cause, judged_with=run.gates_digest)
        for each in run.ledger.in_state(State.ACCEPTED)
        if was_accepted(each.delivery, then) and not was_accepted(each.delivery, published)
        if each.delivery not in own and each.period not in own_periods
    ]
    places = {each.period or each.path for each in held if not each.parent}
    returning = [
        each
        for each in run.ledger.in_state(State.SUPERSEDED)
        if was_accepted(each.delivery, published) and not each.parent and (each.period or each.path) in places
    ]
    return Request(leaving=held, returning=returning) if held else None


def _gold_stops(record: RunRecord) -> list[str]:
    gates = record.gate_results if record.status is Status.ABORTED else []
    stops = (gate for gate in gates if not gate["passed"] and not gate["waived"] and gate["level"] == "critical")
    return [gate["rule"] for gate in stops if (gate["scope"] or "").startswith("gold/")]
