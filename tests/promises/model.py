"""The promises as plain Python: what the tables must hold, from one clean pass over the current deliveries."""

from collections import Counter
from dataclasses import dataclass, field

STOPS_GOLD = (9000, 77)  # amounts that fail a gate on gold, and that make its SQL raise


@dataclass(eq=False)
class File:
    path: str
    rows: list  # (key, amount, day). An amount of "x" does not convert
    parent: "File | None" = None
    state: str = "new"
    period: int | None = None
    dismissed: set = field(default_factory=set)
    corrects: list = field(default_factory=list)  # positions in the parent


def stops_gold(rows):
    return any(amount in STOPS_GOLD for _, amount, _ in rows)


class Model:
    def __init__(self):
        self.floor = 0  # an amount must be above it
        self.files = {}  # by their rows, in any order
        self.current = []  # in order of arrival
        self.left = []  # corrections that left with their parent

    def known(self, path, rows):
        return self.files.setdefault(tuple(sorted(rows, key=repr)), File(path, rows))

    def add(self, path, rows):
        """A file of a feed without a period. `rows` is None for one that cannot be read."""
        file = self.known(path, rows or [("unreadable", 0, 0)])
        here = [other for other in self.files.values() if other.path == path and other is not file]
        is_back = (
            file.state == "superseded" and file.path == path and any(o.state in ("accepted", "aside") for o in here)
        )
        for other in here:
            other.state = "superseded" if other.state == "aside" else other.state
        if file.state != "new" and not is_back:
            return
        if not rows or not any(key for key, _, _ in rows) or stops_gold(rows):
            file.state = "aside"
            return
        for other in (other for other in here if other.state == "accepted"):
            self.remove(other, "superseded")
        self.accept(file)

    def replace_period(self, period, contents):
        files = list(dict.fromkeys(self.known(path, rows) for path, rows in contents))
        members = [
            *files,
            *(file for file in (*self.current, *self.left) if file.parent and self.origin(file) in files),
        ]
        if any(stops_gold(file.rows) for file in files) or not any(
            key
            for file in members
            for at, (key, _, _) in enumerate(file.rows)
            if not self.is_corrected(file, at, members)
        ):
            return
        for file in [file for file in self.current if file.period == period and file not in files]:
            self.remove(file, "superseded")
        self.accept(*(file for file in files if file.state != "accepted"))
        for file in files:
            file.period = period

    def origin(self, file):
        return self.origin(file.parent) if file.parent else file

    def accept(self, *files):
        entering = list(files)
        for correction in list(self.left):
            if correction.parent in entering:
                self.left.remove(correction)
                entering.append(correction)
        for file in entering:
            file.state = "accepted"
        self.current += entering

    def remove(self, file, state):
        file.state, gone = state, [file]
        for other in self.current:
            if other.parent in gone:
                gone.append(other)
        self.left += gone[1:]
        self.current = [other for other in self.current if other not in gone]

    def is_corrected(self, file, position, among=None):
        return any(other.parent is file and position in other.corrects for other in among or self.current)

    def fates(self):
        """For each current row: its file, its position, its values, and `silver` or its status in quarantine."""
        first = {}
        for file in self.current:
            for position, row in enumerate(file.rows):
                key, amount, _ = row
                if self.is_corrected(file, position):
                    fate = "redriven"
                elif position in file.dismissed:
                    fate = "dismissed"
                elif not key or amount == "x" or amount <= self.floor:
                    fate = "open"
                elif key in first:
                    fate = "dismissed" if first[key] == row else "open"
                else:
                    first[key], fate = row, "silver"
                yield file, position, row, fate

    def open_rows(self, key):
        return [(file, position, row) for file, position, row, fate in self.fates() if fate == "open" and row[0] == key]

    def correct(self, chosen, amount):
        file = chosen[0][0]
        rows = [(key, amount, day) for _, _, (key, _, day) in chosen]
        self.accept(File(file.path, rows, file, corrects=[position for _, position, _ in chosen]))

    def is_free(self, key):
        return all(row[0] != key for row in self.silver())

    def silver(self):
        return Counter(row for _, _, row, fate in self.fates() if fate == "silver")

    def quarantine(self):
        return Counter(
            (row[0], None if row[1] == "x" else row[1], row[2], fate)
            for *_, row, fate in self.fates()
            if fate != "silver"
        )

    def gold(self):
        totals = Counter()
        for _, amount, day in self.silver().elements():
            totals[day] += amount
        return dict(totals)
