"""Deliveries add up. New bytes at a known path take the place of the old."""

from collections.abc import Collection, Mapping, Sequence

from sluice.lakehouse.gates import GateScope, ScopeKind
from sluice.lakehouse.ledger.arrivals import Arrivals
from sluice.lakehouse.ledger.deliveries import SET_ASIDE, Delivery, State
from sluice.silver.modes.base import Group, LoadMode, Request


class AddMode(LoadMode):
    needs_every_delivery = gates_hold_for_good = False

    def propose(self, arrivals: Arrivals) -> None:
        proposed = set()
        for path in arrivals.digests:
            if (delivery := arrivals.delivery_at(path)) is None or delivery.delivery in proposed:
                continue
            if delivery.rows is not None and (delivery.delivery in arrivals.landed or arrivals.is_back(path, delivery)):
                arrivals.propose(delivery, path, None)
                proposed.add(delivery.delivery)
            # What never passed gives way at once. What is in silver stays until the new bytes pass the gates.
            is_current = delivery.state is State.ACCEPTED and delivery.path == path
            for earlier in arrivals.at_path.get(path, ()):
                gives_way = earlier.state in SET_ASIDE or (earlier.state is State.PENDING and is_current)
                if earlier.delivery != delivery.delivery and gives_way:
                    arrivals.change(earlier, state=State.SUPERSEDED, cause="Its path holds other bytes now.")

    def takes_the_place_of(self, new: Delivery, earlier: Delivery, arrivals: Arrivals) -> bool:
        return earlier.path == new.path

    def waiting(self, named: Collection[str] | None) -> Request:
        run = self.run
        held = [
            each
            for each in run.ledger.in_state(State.HELD)
            if each.rows is not None and not each.parent
            if run.tries_again(each, not (each.judged_with or "").startswith(run.gates_digest), named)
        ]
        return Request([*held, *run.ledger.in_state(State.PENDING)])

    def displaced(self, files: Sequence[Delivery], request: Request) -> Mapping[str, str]:
        newest = {each.path: each.delivery for each in files}
        return {e.delivery: f"{newest[e.path]} took its place." for e in files if newest[e.path] != e.delivery}

    def measured_together(self, groups: Sequence[Group]) -> list[Sequence[Group]]:
        return [groups] if groups else []

    def scope_of(self, group: Group) -> GateScope:
        return GateScope(ScopeKind.FILE, self.run.ledger.deliveries[group.name].path)

    def is_the_runs_own(self, groups: Collection[str | None]) -> bool:
        return False

    def counted(self, accepted: Sequence[Delivery], changed: Sequence[Delivery]) -> list[Delivery]:
        return [*accepted, *(each for each in changed if each.state in (State.PENDING, State.HELD))]
