"""The promises as plain Python. The model is told what each sender meant, and knows nothing of names or evidence."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

STOPS_GOLD = (9000, 77)  # amounts that fail a gate on gold, and that make its SQL raise


class Row(NamedTuple):
    key: str | None
    amount: int | str  # "x" does not convert
    day: int
    batch: int = 0


@dataclass(eq=False)
class Delivery:
    rows: list
    parent: "Delivery | None" = None
    period: int | None = None
    dismissed: set = field(default_factory=set)
    corrects: list = field(default_factory=list)  # positions in the parent


def is_stopped(rows):
    return any(row.amount in STOPS_GOLD for row in rows) or not any(row.key for row in rows)


class Model:
    def __init__(self, has_a_key):
        self.has_a_key = has_a_key
        self.floor = 0  # an amount must be above it
        self.current = []  # the first to have a key keeps it
        self.left = []  # corrections that left with their parent
        self.by_rows = {}

    def add(self, *deliveries):
        entering = list(deliveries)
        for correction in list(self.left):
            if correction.parent in entering:
                self.left.remove(correction)
                entering.append(correction)
        self.current += entering

    def remove(self, *deliveries):
        gone = list(deliveries)
        for other in self.current:
            if other.parent in gone and other not in gone:
                gone.append(other)
        self.left += gone[len(deliveries) :]
        self.current = [other for other in self.current if other not in gone]

    def replace(self, old, new):
        """Both are the stretches of a file. The new file stands where the old one stood."""
        before = self.current[: self.current.index(old[0])]
        self.remove(*old)
        self.add(*new)
        self.current.remove(new[0])
        self.current.insert(sum(each in self.current for each in before), new[0])

    def replace_period(self, period, contents):
        known = (self.by_rows.setdefault(tuple(sorted(rows, key=repr)), Delivery(rows)) for rows in contents)
        files = list(dict.fromkeys(known))
        members = [*files, *(each for each in (*self.current, *self.left) if each.parent and origin(each) in files)]
        rows = [row for each in members for at, row in enumerate(each.rows) if not self.is_corrected(each, at, members)]
        if is_stopped(rows):
            return
        self.remove(*(each for each in self.current if each.period == period and each not in files))
        self.add(*(each for each in files if each not in self.current))
        for each in files:
            each.period = period

    def is_corrected(self, delivery, position, among=None):
        return any(other.parent is delivery and position in other.corrects for other in among or self.current)

    def fates(self):
        """For each current row: its delivery, its position, its values, and `silver` or its status in quarantine."""
        first = {}
        for delivery in self.current:
            for position, row in enumerate(delivery.rows):
                if self.is_corrected(delivery, position):
                    fate = "redriven"
                elif position in delivery.dismissed:
                    fate = "dismissed"
                elif not row.key or row.amount == "x" or row.amount <= self.floor:
                    fate = "open"
                elif self.has_a_key and row.key in first:
                    fate = "dismissed" if first[row.key] == row else "open"
                else:
                    first[row.key], fate = row, "silver"
                yield delivery, position, row, fate

    def open_rows(self):
        return [(each, position, row) for each, position, row, fate in self.fates() if fate == "open" and row.key]

    def correct(self, chosen, amount):
        rows = [row._replace(amount=amount) for _, _, row in chosen]
        parent, positions = chosen[0][0], [position for _, position, _ in chosen]
        # The same edits of the same rows are one correction, whose own rows stay as stewards left them.
        correction = self.by_rows.setdefault((parent, *positions, amount), Delivery(rows, parent, corrects=positions))
        self.left = [each for each in self.left if each is not correction]
        self.add(correction)

    def is_free(self, key):
        return not self.has_a_key or all(row.key != key for row in self.silver())

    def published(self):
        return {(each, position): row for each, position, row, fate in self.fates() if fate == "silver"}

    def silver(self):
        return Counter(self.published().values())

    def quarantine(self):
        bad = ((row, fate) for *_, row, fate in self.fates() if fate != "silver")
        return Counter((row._replace(amount=None) if row.amount == "x" else row, fate) for row, fate in bad)

    def gold(self):
        totals = Counter()
        for row in self.silver().elements():
            totals[row.day] += row.amount
        return dict(totals)


def origin(delivery):
    return origin(delivery.parent) if delivery.parent else delivery
