"""What new rows under a known name mean. docs/deliveries.md has the table that this follows."""

from collections.abc import Container
from dataclasses import replace

from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import SameName
from sluice.lakehouse.gates import SAME_NAME
from sluice.lakehouse.ledger.arrivals import Arrivals, Evidence, Kinship, Rows, Sight
from sluice.lakehouse.ledger.deliveries import SET_ASIDE, Delivery, State
from sluice.lakehouse.run import Run
from sluice.lakehouse.wording import counted

_PROVEN = {Kinship.GREW: SameName.REPLACES, Kinship.CORRECTS: SameName.REPLACES, Kinship.OTHER_KEYS: SameName.ADDS}
WAYS_OUT = (
    "If it takes that one's place, run again with --same-name replaces. If it brings further rows, use "
    "--same-name adds. To settle it for good, set same_name in the contract."
)


class KnownNames:
    def __init__(self, run: Run, arrivals: Arrivals, rows: Rows) -> None:
        self._run, self._arrivals, self._rows = run, arrivals, rows
        self._stated = run.same_name or run.contract.same_name

    def decide(self, new: Delivery) -> None:
        """Proposes it, or holds it."""
        earlier = self.successor_of(new) or self._newest_before(new) or self._in_another_folder(new)
        says_something = new.rows or self._stated is SameName.REPLACES
        evidence = self._rows.weigh(earlier, new) if earlier and says_something else None
        if not (earlier and evidence):
            self._add(new)
        elif not ((is_a_file := storage.is_a_place(new.where)) or self._stated):
            self._hold(new, earlier, "A batch id came again with other rows, as it does when a stream starts anew.")
        elif evidence.kinship is Kinship.GREW and new.delivery in self._arrivals.landed and is_a_file:
            self._extend(earlier, new, evidence)
        elif new.raw_after == earlier.delivery:  # It was read while its last line was being written.
            self._replace(earlier, new)
        elif (meaning := self._meaning(evidence.kinship, earlier, new)) is SameName.ADDS:
            self._add(new)
        elif meaning is SameName.REPLACES:
            self._replace(earlier, new)
        else:
            self._hold(new, earlier, _unclear(evidence))

    def _meaning(self, kinship: Kinship, earlier: Delivery, new: Delivery) -> SameName | None:
        had_no_keys = self._run.contract.row_key and kinship is Kinship.OTHER_ROWS
        proven = _PROVEN.get(Kinship.OTHER_KEYS if had_no_keys else kinship)
        meaning = self._stated or proven
        if earlier.where == new.where:
            return SameName.ADDS if meaning is not SameName.ADDS and self._rows.lies_elsewhere(earlier) else meaning
        if not storage.exists(earlier.root):
            # That folder was moved, or was another day's. So the contract's word alone takes no rows out.
            return None if meaning is SameName.REPLACES and meaning not in (proven, self._run.same_name) else meaning
        # Folders by day, or by sender, reuse names too. Only what looks like a correction is in doubt there.
        is_in_doubt = proven is SameName.REPLACES and self._stated is not SameName.ADDS
        return self._run.same_name if is_in_doubt else SameName.ADDS

    def bring_back(self, old: Delivery) -> None:
        """In place of what corrected it, and else beside what is there."""
        other = self.successor_of(old) or next(reversed(self._currents(old)), None)
        is_in_doubt = SAME_NAME in old.stopped_by
        stated = self._stated if is_in_doubt else self._run.same_name
        is_open = is_in_doubt or stated or old.state is State.SUPERSEDED
        evidence = self._rows.weigh(other, old) if other and is_open else None
        if not (other and evidence):
            self._propose(old, None, [] if is_open else old.replaces)
        elif is_in_doubt and not stated and evidence.kinship is not Kinship.OTHER_KEYS:
            self._hold(old, other, _unclear(evidence))
        elif stated is SameName.REPLACES or (not stated and (self._covers(other, old) or self._covers(old, other))):
            self._propose(old, other)
        else:
            self._run.tell(f"{old.label} ({old.delivery}) comes back beside {other.delivery}, which stays.")
            self._propose(old, None)

    def _covers(self, old: Delivery, other: Delivery) -> bool:
        evidence = self._rows.weigh(old, other)
        return bool(evidence and evidence.kinship in (Kinship.GREW, Kinship.CORRECTS))

    def successor_of(self, old: Delivery) -> Delivery | None:
        """The last stretch of the file that is now in its place, if it was replaced."""
        if old.state is not State.SUPERSEDED:
            return None
        own = {each.delivery for each in self._arrivals.stretches(old)}
        # What is held for its name only notes the other, and has replaced nothing.
        names, known = set(own), [each for each in self._arrivals.known.values() if SAME_NAME not in each.stopped_by]
        while later := {e.delivery for e in known if names.intersection([*e.replaces, e.extends])} - names:
            names |= later
        found = [self._arrivals.known[name] for name in names - own]
        return max((each for each in found if each.is_current and each.rows), key=_order, default=None)

    def _currents(self, beside: Delivery, place: str | None = None) -> list[Delivery]:
        """A withdrawn stretch still counts as part of its file, so that its rows are not added again."""
        own = {each.delivery for each in self._arrivals.stretches(beside)}
        return [
            each
            for each in self._arrivals.at(place or beside.where)
            if each.delivery not in own and each.rows and not each.has_vacated
            if each.is_current or (each.state is State.WITHDRAWN and self._is_partly_current(each))
        ]

    def _is_partly_current(self, delivery: Delivery) -> bool:
        return any(each.is_current for each in self._arrivals.stretches(delivery))

    def _newest_before(self, new: Delivery, place: str | None = None) -> Delivery | None:
        return next((each for each in self._currents(new, place)[::-1] if each.last_seen < new.last_seen), None)

    def _in_another_folder(self, new: Delivery) -> Delivery | None:
        place = self._arrivals.other_place_of(Sight(new.where, new.name or "", new.delivery))
        return self._newest_before(new, place) if place else None

    def _take_the_name_of(self, earlier: Delivery, new: Delivery) -> None:
        if earlier.where != new.where and earlier.name == new.name:
            self._arrivals.move_all(earlier.where, Sight(new.where, new.name or "", new.delivery))

    def overwritten_by(self, known: Delivery, sight: Sight, lying: Container[str]) -> list[Delivery]:
        """The file that lay there, if these bytes are its next version, and have entered under another name."""
        if not sight.is_fresh or known.state is not State.ACCEPTED or known.where == sight.path:
            return []
        earlier = next(reversed(self._currents(known, sight.path)), None)
        if not earlier or earlier.delivery in lying or earlier.last_seen > known.last_seen:
            return []
        is_covered = self._stated is not SameName.ADDS and self._covers(earlier, known)
        return self._arrivals.stretches(earlier) if is_covered else []

    def _add(self, new: Delivery) -> None:
        newer = [each for each in self._currents(new) if each.last_seen > new.last_seen]
        if newer and not (self._stated or self._run.contract.row_key):
            self._hold(new, newer[-1], "That one came later, and may have been sent in its place.")
        else:
            self._propose(new, None)

    def _replace(self, earlier: Delivery, new: Delivery) -> None:
        newer = [each for each in self._currents(new) if each.last_seen > new.last_seen]
        if newer and self._stated:
            self._give_way(new, newer[-1])
        else:
            self._take_the_name_of(earlier, new)
            self._propose(new, self._arrivals.known[earlier.delivery])

    def _extend(self, earlier: Delivery, new: Delivery, evidence: Evidence) -> None:
        self._take_the_name_of(earlier, new)
        new = replace(self._rows.cut(new, evidence.known_rows), extends=earlier.delivery)
        self._run.tell(f"{new.label} grew by {counted(new.rows or 0, 'row')}. The others are not added again.")
        self._arrivals.propose(new, replaces=[])

    def _propose(self, new: Delivery, in_place_of: Delivery | None, replaces: list[str] | None = None) -> None:
        stretches = self._arrivals.stretches(new)
        if in_place_of:
            leaving = [each for each in self._arrivals.stretches(in_place_of) if each not in stretches]
            # One that is still pending may yet be stopped, and must not leave its forerunner in.
            before = [name for each in leaving if each.state is State.PENDING for name in each.replaces]
            replaces = [*before, *(each.delivery for each in leaving)]
        for each in stretches[:-1]:
            if each.state in (State.SUPERSEDED, State.HELD) or (each.state is new.state is State.WITHDRAWN):
                self._arrivals.propose(each, replaces=replaces or [], place=new.where, name=new.name)
                replaces = []
        self._arrivals.propose(new, replaces=replaces or [], copy_of=None)

    def _hold(self, new: Delivery, other: Delivery, why: str) -> None:
        cause = f"It has the name of the delivery {other.delivery}. {why} {WAYS_OUT}"
        if new.state is not State.HELD or new.cause != cause or not self._arrivals.sights:
            self._arrivals.change(new, state=State.HELD, stopped_by=[SAME_NAME], cause=cause, replaces=[other.delivery])

    def clear_the_way_for(self, new: Delivery) -> None:
        """What was set aside under its name gives way if it was sent again. Another day's file stays, and is named."""
        own = {each.delivery for each in self._arrivals.stretches(new)}
        for earlier in self._arrivals.at(new.where):
            if earlier.state not in SET_ASIDE or earlier.delivery in own or earlier.last_seen > new.last_seen:
                continue
            evidence = None if self._stated is SameName.REPLACES else self._rows.weigh(earlier, new)
            kinship, is_in_doubt = evidence.kinship if evidence else Kinship.CORRECTS, SAME_NAME in earlier.stopped_by
            has_no_keys = self._run.contract.row_key and kinship is Kinship.OTHER_ROWS and earlier.rows
            if kinship in (Kinship.GREW, Kinship.CORRECTS) or (
                not is_in_doubt and (has_no_keys or (kinship is Kinship.OVERLAPS and self._stated is None))
            ):
                self._give_way(earlier, new)
            elif kinship is not Kinship.OTHER_KEYS and earlier.rows and not (is_in_doubt or self._stated):
                # It must not slip in when its gate is eased: the later file may have been sent in its place.
                cause = f"{earlier.cause}. A later file, {new.delivery}, has its name. {WAYS_OUT}"
                self._arrivals.change(earlier, stopped_by=[*earlier.stopped_by, SAME_NAME], cause=cause, replaces=[])

    def _give_way(self, old: Delivery, new: Delivery) -> None:
        self._arrivals.change(old, state=State.SUPERSEDED, cause=f"It was sent again, as {new.delivery}.")
        self._run.tell(f"{old.label} ({old.delivery}) was set aside, and gives way to the bytes that are there now.")


def _unclear(evidence: Evidence) -> str:
    return f"{evidence.said}, so it may be a correction or another delivery."


def _order(delivery: Delivery) -> tuple[int, int]:
    return delivery.last_seen, delivery.skips
