"""Which deliveries enter and leave silver, and which must be tagged again because of it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import Delivery, Ledger, State
from sluice.lakehouse.run import Run
from sluice.silver.modes import mode_of
from sluice.silver.modes.base import Group, LoadMode, Request


@dataclass(frozen=True)
class Plan:
    mode: LoadMode
    current: Mapping[str, Delivery]  # what silver and quarantine will hold, in order of arrival
    arriving: list[Delivery]
    leaving: list[Delivery]
    to_tag: list[Delivery]
    to_judge: list[Group] = field(default_factory=list)
    is_relinked: bool = False  # a table of another feed, which the rules read, has moved on

    def with_the_rivals_of(self, contradicted: set[str]) -> "Plan":
        """Any dismissed repeat may be a twin of a change that is now in conflict."""
        names = contradicted | {each.delivery for each in self.to_tag}
        return replace(self, to_tag=[each for name, each in self.current.items() if name in names or each.duplicates])

    @property
    def involved(self) -> dict[str, Delivery]:
        """The deliveries whose rows are read."""
        judged = (member for group in self.to_judge for member in group.members)
        return {delivery.delivery: delivery for delivery in (*self.to_tag, *judged)}

    @property
    def is_empty(self) -> bool:
        return not (self.to_tag or self.leaving or self.to_judge)


def make_plan(run: Run, request: Request) -> Plan:
    staying = {delivery.delivery: delivery for delivery in request.staying}
    accepted = [staying.get(each.delivery, each) for each in run.ledger.in_state(State.ACCEPTED)]
    _require_same_periods(run, accepted)
    entering = _with_their_corrections(run.ledger, list(request.arriving))
    numbered = _numbered(run.ledger, accepted, entering)
    # What returns takes its old place in the order, and with it its keys.
    returning = _with_their_corrections(run.ledger, list(request.returning))
    in_order = sorted((*accepted, *returning, *numbered), key=lambda delivery: delivery.arrival)
    current = {delivery.delivery: delivery for delivery in in_order}
    mode = mode_of(run)
    leaving = _leaving(mode, request, current)
    current = {name: delivery for name, delivery in current.items() if name not in leaving}
    arriving = [delivery for delivery in (*returning, *numbered) if delivery.delivery in current]

    to_judge = _groups_to_judge(run, request, current, arriving)
    is_relinked = bool(current) and run.links_mark not in (None, run.ledger.links_mark)
    to_tag = set(current) if is_relinked else _affected(run, current, arriving, list(leaving.values()))
    if run.contract.row_key:
        # Their gates see which of their rows repeat a key.
        to_tag |= {member.delivery for group in to_judge for member in group.members}
    conflicting = {name: each for name, each in current.items() if each.conflicts}
    if to_tag or leaving or not all(each.bad_lines for each in conflicting.values()):
        # Their rows are in quarantine, and still claim their keys.
        to_tag |= conflicting.keys()
    tagged = [delivery for name, delivery in current.items() if name in to_tag]
    return Plan(mode, current, arriving, list(leaving.values()), tagged, to_judge, is_relinked)


def _numbered(ledger: Ledger, accepted: list[Delivery], entering: list[Delivery]) -> list[Delivery]:
    """A file that replaces another takes its place in the order, and so keeps its keys from later files."""
    places = {each.delivery: each.arrival for each in accepted}
    for number, each in enumerate(entering, ledger.next_arrival):
        inherited = (places[name] for name in each.replaces if name in places and not each.period)
        places[each.delivery] = min(inherited, default=number)
    return [replace(each, arrival=places[each.delivery]) for each in entering]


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


def _with_their_corrections(ledger: Ledger, entering: list[Delivery]) -> list[Delivery]:
    """Corrections that left with a delivery come back with it."""
    names = {delivery.delivery for delivery in entering}
    for correction in ledger.in_state(State.SUPERSEDED) if entering else ():
        if correction.parent in names and correction.delivery not in names and not correction.is_mistyped:
            names.add(correction.delivery)
            entering.append(
                replace(correction, period=next(d.period for d in entering if d.delivery == correction.parent))
            )
    return entering


def _leaving(mode: LoadMode, request: Request, current: Mapping[str, Delivery]) -> dict[str, Delivery]:
    leaving = {delivery.delivery: delivery for delivery in request.leaving}
    displaced = mode.displaced([d for d in current.values() if not d.parent and d.delivery not in leaving], request)
    # In order of arrival, a parent's fate is known before its correction's.
    for name, delivery in current.items():
        if name in displaced:
            leaving[name] = replace(delivery, state=State.SUPERSEDED, cause=displaced[name])
        elif name not in leaving and delivery.parent and (delivery.parent in leaving or delivery.parent not in current):
            state = State.HELD if delivery.state is State.PENDING else State.SUPERSEDED
            leaving[name] = replace(delivery, state=state, cause="The delivery that it corrects has left.")
    return leaving


def _affected(run: Run, current: Mapping[str, Delivery], arriving: list[Delivery], leaving: list[Delivery]) -> set[str]:
    names = {delivery.delivery for delivery in arriving}
    names |= {name for name, delivery in current.items() if delivery.tagged_with != run.rules_digest}
    names |= {each.parent for each in (*arriving, *leaving) if each.parent and each.parent in current}
    if run.contract.row_key and arriving:
        first = min(delivery.arrival for delivery in arriving)
        names |= {name for name, delivery in current.items() if delivery.arrival > first}
    if run.contract.row_key and leaving:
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
        members[group_of(run.ledger, delivery)].append(delivery)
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


def group_of(ledger: Ledger, delivery: Delivery) -> str:
    return delivery.period or ledger.first_stretch(delivery).delivery
