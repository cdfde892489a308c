"""Deliveries add up, unless one is shown or said to take the place of an earlier one of its name."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from sluice.lakehouse.contract.model import SameName
from sluice.lakehouse.gates import SAME_NAME, GateScope, ScopeKind
from sluice.lakehouse.ledger.arrivals import Arrivals, Rows, Sight
from sluice.lakehouse.ledger.deliveries import Delivery, State
from sluice.silver.modes.base import Group, LoadMode, Request
from sluice.silver.modes.known_names import KnownNames
from sluice.silver.modes.moves import Moves


class AddMode(LoadMode):
    needs_every_delivery = gates_hold_for_good = False

    def propose(self, arrivals: Arrivals, rows: Rows) -> None:
        moves, names = Moves(self.run, arrivals, rows), KnownNames(self.run, arrivals, rows)
        moves.follow()
        landed = {name: arrivals.known[name] for name in arrivals.landed}
        due = [*self._released(arrivals), *(each for each in landed.values() if each.state is State.PENDING)]
        for sight in arrivals.sights.values():
            if (known := arrivals.delivery_at(sight.path)) and known.delivery not in landed:
                due += self._seen_again(arrivals, names, known, sight)
                self._let_go(arrivals, names.overwritten_by(known, sight, moves.lying))
        for name in dict.fromkeys(each.delivery for each in sorted(due, key=lambda each: each.last_seen)):
            if (delivery := arrivals.known[name]).rows is None:
                continue
            if delivery.state is not State.ACCEPTED:
                names.decide(delivery)
            names.clear_the_way_for(arrivals.known[name])

    def _let_go(self, arrivals: Arrivals, deliveries: Sequence[Delivery]) -> None:
        for each in (each for each in deliveries if each.state is State.ACCEPTED):
            arrivals.change(each, leaving=True)

    def _released(self, arrivals: Arrivals) -> Iterator[Delivery]:
        """Those held for their name, once it is said what they mean, or both files lie side by side."""
        lying = {each.delivery: each.where for each in map(arrivals.delivery_at, arrivals.sights) if each}
        for held in (arrivals.known[each.delivery] for each in self.run.ledger.in_state(State.HELD)):
            is_given = held.where in arrivals.sights or held.root in arrivals.roots
            is_said = self.run.contract.same_name or (self.run.same_name and (is_given or not arrivals.sights))
            is_apart = held.delivery in lying and any(
                lying.get(name, held.where) != held.where for name in held.replaces
            )
            is_by_name = any(arrivals.known[name].name != held.name for name in held.replaces)
            if SAME_NAME in held.stopped_by and not held.is_mistyped and (is_said or (is_apart and is_by_name)):
                yield held

    def _seen_again(self, arrivals: Arrivals, names: KnownNames, old: Delivery, sight: Sight) -> Iterator[Delivery]:
        """Known bytes count anew only if they come back to a name that other bytes have had since."""
        here = arrivals.at(sight.path) if old.where == sight.path or old.state is State.SUPERSEDED else []
        later = [each for each in here if each.last_seen > old.last_seen]
        may_return = old.state is State.SUPERSEDED and later and not old.is_mistyped
        if may_return and (old.where == sight.path or names.successor_of(old) in here):
            yield arrivals.see(old, sight)
        elif grown := [each for each in later if each.extends == old.delivery and each.is_current]:
            if (self.run.same_name or self.run.contract.same_name) is SameName.REPLACES:
                self._let_go(arrivals, grown)
                return
            self.run.tell(
                f"warning: {sight.path} is shorter than it was. The rows that it lost stay. "
                "To take them out, run again with --same-name replaces."
            )
        elif later and old.state is State.ACCEPTED:
            for each in (each for each in later if each.state is State.PENDING and old.delivery in each.replaces):
                arrivals.change(each, state=State.SUPERSEDED, cause="The bytes that it was to replace came back.")
            yield arrivals.see(old, sight)
        elif sight.is_fresh and old.state in (State.SUPERSEDED, State.WITHDRAWN):
            command = self.run.command_line("withdraw", old.delivery, "--undo", "--note", "WHY")
            self.run.tell(
                f"{sight.path} holds a delivery that is {old.state}, and stays out. To bring it back: {command}"
            )

    def brought_back(self, arrivals: Arrivals, rows: Rows, old: Delivery) -> Request:
        KnownNames(self.run, arrivals, rows).bring_back(old)
        return Request([each for each in arrivals.changed.values() if each.state is State.PENDING])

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
        arriving = {each.delivery for each in request.arriving}
        causes = {old: f"{e.delivery} took its place." for e in files if e.delivery in arriving for old in e.replaces}
        causes |= {each.delivery: "Its file now holds other rows." for each in files if each.leaving}
        # Rows by which the replaced file has grown since go with it.
        for each in sorted(files, key=lambda each: each.skips):
            if each.extends in causes and each.delivery not in arriving:
                causes.setdefault(each.delivery, causes[each.extends])
        return causes

    def measured_together(self, groups: Sequence[Group]) -> list[Sequence[Group]]:
        return [groups] if groups else []

    def scope_of(self, group: Group) -> GateScope:
        return GateScope(ScopeKind.FILE, self.run.ledger.deliveries[group.name].where)

    def is_the_runs_own(self, groups: Collection[str | None]) -> bool:
        return False

    def counted(self, accepted: Sequence[Delivery], changed: Sequence[Delivery]) -> list[Delivery]:
        return [*accepted, *(each for each in changed if each.state in (State.PENDING, State.HELD))]
