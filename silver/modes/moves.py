"""Following files that have moved, so that each name stands for the delivery that last lay there."""

from collections import defaultdict

from sluice.lakehouse import storage
from sluice.lakehouse.ledger.arrivals import Arrivals, Kinship, Rows, Sight
from sluice.lakehouse.ledger.deliveries import Delivery, State


def follow_moves(arrivals: Arrivals, rows: Rows) -> None:
    lying: dict[str, list[Sight]] = defaultdict(list)
    for path, sight in arrivals.sights.items():
        if delivery := arrivals.delivery_at(path):
            lying[delivery.delivery].append(sight)
    for name, sights in lying.items():
        delivery = arrivals.known[name]
        if delivery.state is not State.SUPERSEDED and all(sight.path != delivery.where for sight in sights):
            _follow_the_bytes(arrivals, delivery, sights, lying)
    new = [arrivals.known[name] for name in arrivals.landed if name in lying]
    for sight in arrivals.sights.values():
        delivery = arrivals.delivery_at(sight.path)
        if delivery and (delivery.delivery in arrivals.landed or delivery.state is State.SUPERSEDED):
            _follow_the_folder(arrivals, sight)
    if new:
        _follow_what_grew(arrivals, rows, new, lying)


def _follow_the_bytes(arrivals: Arrivals, old: Delivery, sights: list[Sight], lying: dict[str, list[Sight]]) -> None:
    to = next((sight for sight in sights if sight.name == old.name), sights[0])
    is_gone = old.where in arrivals.sights or not storage.exists(old.where)
    if to.name == old.name:
        if old.where not in arrivals.sights:
            _move_all(arrivals, old.where, to)
            return
    elif storage.real(old.where) == storage.real(to.path):
        _move_all(arrivals, old.where, to)
        return
    if is_gone:
        _move_one(arrivals, old, to, lying)


def _follow_the_folder(arrivals: Arrivals, sight: Sight) -> None:
    """The file changed, and the whole source moved, between two runs."""
    is_known = any(each.delivery not in arrivals.landed for each in arrivals.at(sight.path))
    if not is_known and (place := arrivals.other_place_of(sight)) and arrivals.has_moved(place, sight):
        _move_all(arrivals, place, sight)


def _follow_what_grew(arrivals: Arrivals, rows: Rows, new: list[Delivery], lying: dict[str, list[Sight]]) -> None:
    """A file grew, and was moved before a run saw it, as a log is rotated."""
    by_first_row: dict[str | None, list[Delivery]] = defaultdict(list)
    extended = {each.extends for each in arrivals.known.values() if each.is_current}
    for each in arrivals.ledger.in_state(State.PENDING, State.ACCEPTED):
        if each.first_row and each.delivery not in lying and each.delivery not in extended:
            by_first_row[each.first_row].append(arrivals.known[each.delivery])
    for delivery in (each for each in new if each.rows and each.where in arrivals.sights):
        candidates = by_first_row[delivery.first_row]
        if any(each.where == delivery.where for each in candidates):
            continue
        for old in candidates[:-4:-1]:
            there = arrivals.delivery_at(old.where)
            is_gone = there.first_row != old.first_row if there else not storage.exists(old.where)
            if is_gone and (evidence := rows.weigh(old, delivery)) and evidence.kinship is Kinship.GREW:
                _move_one(arrivals, old, arrivals.sights[delivery.where], lying)
                candidates.remove(old)
                break


def _move_all(arrivals: Arrivals, place: str, to: Sight) -> None:
    for each in arrivals.at(place):
        arrivals.change(each, place=to.path, name=to.name)


def _move_one(arrivals: Arrivals, old: Delivery, to: Sight, lying: dict[str, list[Sight]]) -> None:
    stretches = {each.delivery for each in arrivals.stretches(old)}
    others = [each for each in arrivals.at(old.where) if each.delivery not in stretches]
    if any(each.is_current and each.extends in stretches for each in others):
        return  # This is a copy of the file as it once was. The file itself went on growing.
    for each in arrivals.at(old.where):
        if each.delivery in stretches:
            arrivals.change(each, place=to.path, name=to.name)
        elif old.is_current and each.is_current and each.last_seen < old.last_seen and each.delivery not in lying:
            arrivals.change(each, has_vacated=True)
