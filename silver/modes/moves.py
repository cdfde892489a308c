"""Following files that have moved, so that each name stands for the delivery that last lay there."""

from collections import defaultdict

from sluice.lakehouse import storage
from sluice.lakehouse.ledger.arrivals import Arrivals, Kinship, Rows, Sight
from sluice.lakehouse.ledger.deliveries import Delivery, State
from sluice.lakehouse.run import Run


class Moves:
    def __init__(self, run: Run, arrivals: Arrivals, rows: Rows) -> None:
        self._run, self._arrivals, self._rows, self._landed = run, arrivals, rows, set(arrivals.landed)
        self.lying: dict[str, list[Sight]] = defaultdict(list)  # by delivery
        for path, sight in arrivals.sights.items():
            if delivery := arrivals.delivery_at(path):
                self.lying[delivery.delivery].append(sight)

    def follow(self) -> None:
        for name, sights in self.lying.items():
            delivery = self._arrivals.known[name]
            if all(sight.path != delivery.where for sight in sights):
                self._follow_the_bytes(delivery, sights)
        new = [self._arrivals.known[name] for name in self._arrivals.landed if name in self.lying]
        for sight in (sight for each in new for sight in self.lying[each.delivery]):
            place = self._arrivals.other_place_of(sight)
            if place and storage.real(place) == storage.real(sight.path):
                self._arrivals.move_all(place, sight)
        if new:
            self._follow_what_grew(new)

    def _follow_the_bytes(self, old: Delivery, sights: list[Sight]) -> None:
        to, is_offered = (
            next((each for each in sights if each.name == old.name), sights[0]),
            old.where in self._arrivals.sights,
        )
        is_the_same_name = to.name == old.name and old.root not in self._arrivals.roots
        if not is_offered and (is_the_same_name or storage.real(old.where) == storage.real(to.path)):
            if old.state is not State.SUPERSEDED or not storage.exists(old.root):
                self._arrivals.move_all(old.where, to)
            return
        has_left = is_offered or not storage.exists(old.where)
        if has_left and old.state is not State.SUPERSEDED and not self._is_a_backup(old, to):
            self._move_one(old, to)

    def _is_a_backup(self, old: Delivery, copy: Sight) -> bool:
        """The file itself went on growing. Without a key, its first rows would count twice."""
        new = self._arrivals.delivery_at(old.where)
        if self._run.contract.row_key or not (new and new.rows and old.is_current and new.delivery in self._landed):
            return False
        is_like_it = old.is_in_cells or new.first_row == old.first_row or new.rows == old.skips + (old.rows or 0)
        evidence = self._rows.weigh(old, new) if is_like_it else None
        if evidence and evidence.kinship is Kinship.GREW and evidence.known_rows > 1:
            return True
        if evidence and evidence.kinship in (Kinship.GREW, Kinship.CORRECTS):
            command = self._run.command_line("withdraw", old.delivery, "--note", "WHY")
            self._run.tell(
                f"warning: {new.label} is much like {copy.path}, and both count. If that is a backup: {command}"
            )
        return False

    def _follow_what_grew(self, new: list[Delivery]) -> None:
        """A file grew, and was moved or copied before a run saw it, as a log is rotated."""
        arrivals, by_first_row = self._arrivals, defaultdict[str | None, list[Delivery]](list)
        extended = {each.extends for each in arrivals.known.values() if each.is_current}
        for each in arrivals.ledger.in_state(State.PENDING, State.ACCEPTED):
            if each.first_row and each.delivery not in self.lying and each.delivery not in extended:
                by_first_row[each.first_row].append(arrivals.known[each.delivery])
                # Since an edit, the first row of one with blanks may lack a value that its file has.
                by_first_row[None] += [arrivals.known[each.delivery]] * (each.is_in_cells and not each.sent_checksum)
        for delivery in (each for each in new if each.rows and each.where in arrivals.sights):
            candidates = by_first_row[delivery.first_row] or by_first_row[None]
            if any(each.where == delivery.where for each in candidates):
                continue
            for old in candidates[:-4:-1]:
                there = arrivals.delivery_at(old.where)
                if there and there.first_row == old.first_row:
                    if self._grew(old, delivery) and self._grew(delivery, there):
                        self._run.tell(f"{delivery.label} is {there.label} as it once was, and is not counted again.")
                        arrivals.change(
                            delivery, state=State.SUPERSEDED, cause=f"{there.delivery} begins with its rows."
                        )
                elif (there or not storage.exists(old.where)) and self._grew(old, delivery):
                    self._move_one(old, arrivals.sights[delivery.where])
                    candidates.remove(old)
                    break

    def _grew(self, old: Delivery, new: Delivery) -> bool:
        evidence = self._rows.weigh(old, new) if new.rows else None
        return bool(evidence and evidence.kinship is Kinship.GREW)

    def _move_one(self, old: Delivery, to: Sight) -> None:
        stretches, there = {each.delivery for each in self._arrivals.stretches(old)}, self._arrivals.at(old.where)
        if any(each.is_current and each.extends in stretches and each.delivery not in stretches for each in there):
            return  # This is a copy of the file as it once was.
        for each in there:
            if each.delivery in stretches:
                self._arrivals.change(each, place=to.path, name=to.name)
            elif (
                old.is_current
                and each.last_seen < old.last_seen
                and each.is_current
                and each.delivery not in self.lying
            ):
                self._arrivals.change(each, has_vacated=True)
