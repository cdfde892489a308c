"""The deliveries of a run are the whole of one period, and replace what was published for it."""

from collections.abc import Collection, Mapping, Sequence

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import GateScope, ScopeKind
from sluice.lakehouse.ledger.arrivals import Arrivals, Rows
from sluice.lakehouse.ledger.deliveries import SET_ASIDE, Delivery, State
from sluice.lakehouse.run import Run
from sluice.silver.modes.base import Group, LoadMode, Request

_LEFT_OUT = "Other files were given for its period."


def require_one_period(run: Run) -> None:
    """A waiver is given for what someone has looked at."""
    held = sorted({each.period for each in run.ledger.in_state(State.HELD) if each.period and run.waives(each)})
    if len(held) > 1 and not run.period:
        raise SluiceError(f"This waiver would release {', '.join(held)}. Say which with --period.")


class PeriodMode(LoadMode):
    needs_every_delivery = gates_hold_for_good = True

    def propose(self, arrivals: Arrivals, rows: Rows) -> None:
        run, given = self.run, dict[str, str]()
        assert run.period
        for path, sight in arrivals.sights.items():
            delivery = arrivals.delivery_at(path)
            assert delivery
            if delivery.state is State.WITHDRAWN and delivery.period == run.period.name:
                command = run.command_line("withdraw", delivery.delivery, "--undo", "--note", "WHY")
                ending = (
                    "enters again, since it was named" if sight.is_named else f"stays out. To bring it back: {command}"
                )
                run.tell(f"warning: {path} was withdrawn, and {ending}")
                if not sight.is_named:
                    continue
            if (first := given.setdefault(delivery.delivery, path)) != path:
                run.tell(f"{path} holds the same rows as {first}: given twice, they count once.")
            elif delivery.state is State.ACCEPTED and delivery.period != run.period.name:
                raise SluiceError(
                    f"{path} is already published for {delivery.period}, and its rows must not count twice. "
                    f"Leave it out, or take it back: {run.command_line('withdraw', delivery.delivery, '--note', 'WHY')}"
                )
            elif delivery.state is not State.ACCEPTED and delivery.rows is not None:
                arrivals.propose(arrivals.see(delivery, sight), period=run.period.name, replaces=[])
        for delivery in run.ledger.in_state(State.PENDING, State.ACCEPTED, *SET_ASIDE):
            if delivery.period != run.period.name or delivery.parent:
                continue
            is_left_out = delivery.delivery not in given
            if delivery.state is State.ACCEPTED and delivery.leaving != is_left_out:
                arrivals.change(delivery, leaving=is_left_out)
            elif delivery.state is not State.ACCEPTED and is_left_out:
                arrivals.change(delivery, state=State.SUPERSEDED, cause=_LEFT_OUT)

    def brought_back(self, arrivals: Arrivals, rows: Rows, old: Delivery) -> Request:
        """A file that was replaced comes with the others that its period then had. A withdrawn one joins today's."""
        ledger, files = self.run.ledger, [old]
        own = [each for each in ledger.deliveries.values() if each.period == old.period and not each.parent]
        assert old.period
        if old.state is State.HELD:
            return Request([each for each in own if each.state in SET_ASIDE], periods=frozenset([old.period]))
        published = [each for each in ledger.events if each.delivery == old.delivery and each.state is State.ACCEPTED]
        leaving = []
        if old.state is State.SUPERSEDED and published:
            then = {n for n, e in ledger.as_of(published[-1].silver_version).items() if e.state is State.ACCEPTED}
            files = [each for each in own if each.delivery in then and each.state is State.SUPERSEDED]
            leaving = [each for each in own if each.delivery not in then and each.state is State.ACCEPTED]
        names = [each.delivery for each in leaving]
        return Request([arrivals.propose(each, copy_of=None, replaces=names) for each in files])

    def waiting(self, named: Collection[str] | None) -> Request:
        run, ledger = self.run, self.run.ledger
        require_one_period(run)
        states = (State.PENDING, State.HELD) if run.waivers else (State.PENDING,)
        given = [each for each in ledger.deliveries.values() if each.state in states or each.leaving]
        periods = {run.period.name} if run.period else {e.period for e in given if e.period and not e.parent}
        files = [each for each in ledger.in_state(State.PENDING, *SET_ASIDE) if each.period in periods]
        corrections = [each for each in ledger.in_state(State.PENDING) if each.parent]
        return Request([*(each for each in files if not each.parent), *corrections], periods=frozenset(periods))

    def displaced(self, files: Sequence[Delivery], request: Request) -> Mapping[str, str]:
        replaced = request.periods & {each.period for each in files if not each.leaving}
        undone = {
            name: "Its period's earlier files were brought back." for e in request.arriving for name in e.replaces
        }
        return undone | {each.delivery: _LEFT_OUT for each in files if each.leaving and each.period in replaced}

    def measured_together(self, groups: Sequence[Group]) -> list[Sequence[Group]]:
        return [[group] for group in groups]  # Periods differ in their bounds.

    def scope_of(self, group: Group) -> GateScope:
        return GateScope(ScopeKind.PERIOD, group.name)

    def is_the_runs_own(self, groups: Collection[str | None]) -> bool:
        return self.run.period is not None and self.run.period.name in groups

    def counted(self, accepted: Sequence[Delivery], changed: Sequence[Delivery]) -> list[Delivery]:
        if not self.run.period:
            return [*accepted, *(each for each in changed if each.state in (State.PENDING, State.HELD))]
        known = self.run.ledger.in_state(State.ACCEPTED, State.PENDING, State.HELD)
        given = [each for each in known if each.period == self.run.period.name and not each.leaving]
        return [each for each in given if each.state is State.ACCEPTED or not each.parent]
