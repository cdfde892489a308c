"""Which deliveries enter and leave silver, and which must be tagged again because of it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import Delivery, State
from sluice.lakehouse.run import Run


@dataclass(frozen=True)
class Request:
    arriving: Sequence[Delivery] = ()
    leaving: Sequence[Delivery] = ()  # each in the state that it leaves in
    periods: frozenset[str] = frozenset()  # those whose files were given anew
    returning: Sequence[Delivery] = ()  # they were published before, and meet no gate


@dataclass(frozen=True)
class Group:
    """What an input gate measures at once: a period, or a file with its corrections."""

    name: str
    members: list[Delivery]
    is_new: bool  # a file of it comes or goes
    is_corrected: bool


@dataclass(frozen=True)
class Plan:
    current: Mapping[str, Delivery]  # what silver and quarantine will hold, in order of arrival
    arriving: list[Delivery]
    leaving: list[Delivery]
    to_tag: list[Delivery]
    to_judge: list[Group] = field(default_factory=list)

    @property
    def involved(self) -> dict[str, Delivery]:
        """The deliveries whose rows are read."""
        judged = (member for group in self.to_judge for member in group.members)
        return {delivery.delivery: delivery for delivery in (*self.to_tag, *judged)}

    @property
    def is_empty(self) -> bool:
        return not (self.to_tag or self.leaving or self.to_judge)


def waiting(run: Run) -> Request:
    """What bronze left for silver, and what was held but may pass now."""
    ledger = run.ledger
    if not run.contract.period:
        held = [
            delivery
            for delivery in ledger.in_state(State.HELD)
            if delivery.rows is not None
            and not delivery.parent
            and (
                not (delivery.judged_with or "").startswith(run.gates_digest)
                or set(delivery.stopped_by) & set(run.waivers)
            )
        ]
        return Request([*held, *ledger.in_state(State.PENDING)])
    states = (State.PENDING, State.HELD) if run.waivers else (State.PENDING,)
    given = [delivery for delivery in ledger.deliveries.values() if delivery.state in states or delivery.leaving]
    periods = {run.period.name} if run.period else {each.period for each in given if each.period and not each.parent}
    files = [each for each in ledger.in_state(State.PENDING, State.HELD, State.REJECTED) if each.period in periods]
    corrections = [delivery for delivery in ledger.in_state(State.PENDING) if delivery.parent]
    return Request([*(each for each in files if not each.parent), *corrections], periods=frozenset(periods))


def make_plan(run: Run, request: Request) -> Plan:
    accepted = run.ledger.in_state(State.ACCEPTED)
    _require_same_periods(run, accepted)
    entering = _with_their_corrections(run, list(request.arriving))
    numbered = [replace(each, arrival=number) for number, each in enumerate(entering, run.ledger.next_arrival)]
    # What returns takes its old place in the order, and with it its keys.
    returning = _with_their_corrections(run, list(request.returning))
    in_order = sorted((*accepted, *returning, *numbered), key=lambda delivery: delivery.arrival)
    current = {delivery.delivery: delivery for delivery in in_order}
    leaving = _leaving(run, request, current)
    current = {name: delivery for name, delivery in current.items() if name not in leaving}
    arriving = [delivery for delivery in (*returning, *numbered) if delivery.delivery in current]

    to_judge = _groups_to_judge(run, request, current, arriving)
    to_tag = _affected(run, current, arriving, list(leaving.values()))
    if run.contract.key:
        # Their gates see which of their rows repeat a key.
        to_tag |= {member.delivery for group in to_judge for member in group.members}
    return Plan(
        current, arriving, list(leaving.values()), [d for name, d in current.items() if name in to_tag], to_judge
    )


def _require_same_periods(run: Run, accepted: list[Delivery]) -> None:
    for name in {delivery.period for delivery in accepted}:
        try:
            period = run.period_named(name)
        except SluiceError:
            period = None
        if (period and period.name) != name or bool(name) != bool(run.contract.period):
            raise SluiceError(
                f"{run.contract.place('period')}: The lake holds this feed under another kind of period, or none. "
                "Change the contract back, or start a new lake."
            )


def _with_their_corrections(run: Run, entering: list[Delivery]) -> list[Delivery]:
    """Corrections that left with a delivery come back with it."""
    names = {delivery.delivery for delivery in entering}
    for correction in run.ledger.in_state(State.SUPERSEDED) if entering else ():
        if correction.parent in names and correction.delivery not in names:
            names.add(correction.delivery)
            entering.append(
                replace(correction, period=next(d.period for d in entering if d.delivery == correction.parent))
            )
    return entering


def _leaving(run: Run, request: Request, current: Mapping[str, Delivery]) -> dict[str, Delivery]:
    leaving = {delivery.delivery: delivery for delivery in request.leaving}
    newest = {each.path: each for each in current.values() if not each.parent and each.delivery not in leaving}
    for name, delivery in current.items():
        if name in leaving:
            continue
        if delivery.parent:
            # In order of arrival, a parent's fate is known before its correction's.
            if delivery.parent in leaving or delivery.parent not in current:
                was_live = delivery.state is not State.PENDING
                state = State.SUPERSEDED if was_live else State.HELD
                leaving[name] = replace(delivery, state=state, cause="The delivery that it corrects has left.")
        elif run.contract.period:
            if delivery.leaving and delivery.period in request.periods:
                leaving[name] = replace(
                    delivery, state=State.SUPERSEDED, cause="Other files were given for its period."
                )
        elif (successor := newest[delivery.path]) is not delivery:
            leaving[name] = replace(delivery, state=State.SUPERSEDED, cause=f"{successor.delivery} took its place.")
    return leaving


def _affected(run: Run, current: Mapping[str, Delivery], arriving: list[Delivery], leaving: list[Delivery]) -> set[str]:
    names = {delivery.delivery for delivery in arriving}
    names |= {name for name, delivery in current.items() if delivery.tagged_with != run.rules_digest}
    names |= {each.parent for each in (*arriving, *leaving) if each.parent and each.parent in current}
    if run.contract.key and arriving:
        first = min(delivery.arrival for delivery in arriving)
        names |= {name for name, delivery in current.items() if delivery.arrival > first}
    if run.contract.key and leaving:
        # A row that repeated a key may now be the first to have it.
        first = min(delivery.arrival for delivery in leaving)
        names |= {name for name, delivery in current.items() if delivery.duplicates and delivery.arrival > first}
        # A row whose correction leaves may pass today's rules, and take its key from any later row.
        reopened = [current[each.parent].arrival for each in leaving if each.parent and each.parent in current]
        names |= {name for name, delivery in current.items() if reopened and delivery.arrival > min(reopened)}
    return names


def _groups_to_judge(
    run: Run, request: Request, current: Mapping[str, Delivery], arriving: list[Delivery]
) -> list[Group]:
    members: dict[str, list[Delivery]] = defaultdict(list)
    for delivery in current.values():
        members[group_of(run, delivery)].append(delivery)
    gated = {delivery.delivery for delivery in request.arriving} & {delivery.delivery for delivery in arriving}
    shrinking = {each.period for each in run.ledger.in_state(State.ACCEPTED) if each.leaving} & request.periods
    groups = []
    for name, group in members.items():
        is_new = name in shrinking or any(each.delivery in gated and not each.parent for each in group)
        is_corrected = any(each.delivery in gated and each.parent for each in group)
        has_new_rules = any(each.state is State.ACCEPTED and each.tagged_with != run.rules_digest for each in group)
        has_new_gates = name in request.periods and any(each.judged_with != run.gates_digest for each in group)
        if is_new or is_corrected or has_new_rules or has_new_gates:
            groups.append(Group(name, group, is_new, is_corrected))
    return groups


def group_of(run: Run, delivery: Delivery) -> str:
    return delivery.period or run.ledger.origin(delivery).delivery
