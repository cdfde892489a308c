"""Changes, snapshots and linked feeds as plain Python: one pass over what is current, with no memory of any order."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple


class Change(NamedTuple):
    order: int | None
    at: int | None
    op: str
    customer: int
    day: int
    quantity: int | str  # "x" does not convert


class Listing(NamedTuple):
    customer: int | None
    at: int
    tier: str  # "?" fails a rule


class Refund(NamedTuple):
    refund: int
    order: int
    amount: int


@dataclass(eq=False)
class File:
    name: str
    rows: list  # as stewards have left them. A dismissed one stays, with its position in `dismissed`
    dismissed: set = field(default_factory=set)


def standing(files):
    return [(file, at, row) for file in files for at, row in enumerate(file.rows) if at not in file.dismissed]


def settled(files, is_good, key, state):
    """One row for each key whose good rows agree, and the open rows."""
    claims, bad = defaultdict(list), []
    for each in standing(files):
        (claims[key(each[2])] if is_good(each[2]) else bad).append(each)
    agreed = {name: len({state(row) for *_, row in own}) == 1 for name, own in claims.items()}
    good = [claims[name][0][2] for name in claims if agreed[name]]
    return good, bad + [each for name in claims if not agreed[name] for each in claims[name]]


def states(events):
    """`events` give, for each key, its times with the state that it then has, or None."""
    current, history = {}, []
    for key, own in events.items():
        state = since = None
        for at, new in sorted(own.items()):
            if new != state:
                history += [(key, *state, since, at)] if state else []
                state, since = new, at
        if state:
            current[key] = state
            history.append((key, *state, since, None))
    return current, Counter(history)


class Shop:
    def __init__(self):
        self.files = {"orders": [], "customers": [], "refunds": []}

    def changes(self):
        def is_good(row):
            is_sound = row.op == "D" or (row.quantity != "x" and row.quantity > 0)
            return row.order is not None and row.at is not None and is_sound

        return settled(self.files["orders"], is_good, lambda row: row[:2], lambda row: row.op == "D" or row)

    def orders(self):
        events = defaultdict(dict)
        for row in self.changes()[0]:
            events[row.order][row.at] = None if row.op == "D" else (row.customer, row.day, 5 * row.quantity)
        return states(events)

    def listings(self):
        return settled(self.files["customers"], lambda r: r.customer and r.tier != "?", lambda r: r[:2], lambda r: r)

    def customers(self):
        return states(self._customer_events())

    def _customer_events(self):
        good, still_open = self.listings()
        listed = {row[:2] for file in self.files["customers"] for row in file.rows}
        in_doubt = {row.at for *_, row in still_open if not row.customer}
        events = defaultdict(dict)
        for customer in {row.customer for row in good}:
            for at in {row.at for row in good} - in_doubt:
                if (customer, at) not in listed:
                    events[customer][at] = None
        for row in good:
            events[row.customer][row.at] = (row.tier,)
        return events

    def deletes_too_many(self, at):
        def alive(until):
            events = self._customer_events()
            return states({key: {t: s for t, s in own.items() if t <= until} for key, own in events.items()})[0].keys()

        return 2 * len(alive(at - 1) - alive(at)) > len(alive(at - 1))

    def refunds(self):
        known = self.orders()[0]
        rows = standing(self.files["refunds"])
        bad = [each for each in rows if each[2].amount <= 0 or each[2].order not in known]
        return [each[2] for each in rows if each not in bad], bad

    def open_rows(self, feed):
        return {"orders": self.changes, "customers": self.listings, "refunds": self.refunds}[feed]()[1]

    def daily(self):
        totals = Counter()
        for _, day, total in self.orders()[0].values():
            totals[day] += total
        return dict(totals)

    def net(self):
        totals, history = Counter(), self.customers()[1]
        for order, (customer, day, total) in self.orders()[0].items():
            tiers = (t for c, t, start, end in history if c == customer and start <= day and (end is None or day < end))
            totals[next(tiers, None)] += total - sum(row.amount for row in self.refunds()[0] if row.order == order)
        return dict(totals)
