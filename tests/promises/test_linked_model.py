"""Random work on changes, snapshots and linked feeds, with crashes. After each step, every table equals the model."""

import itertools
import json
import os
import random
from collections import Counter

import pytest

from tests.erasure.search import found_under
from tests.promises.crashing import LONG, crash_at
from tests.promises.linked import email, land_customers, land_orders, land_refunds, lines_of, linked_feeds
from tests.promises.shop_model import Change, File, Listing, Refund, Shop

pytestmark = pytest.mark.thorough
SEED = int(os.environ.get("SLUICE_SEED", 0))
NOTE, LEAVING = ("--note", "why"), ("--waive", "input.lookup_change")


class Story:
    def __init__(self, folder, seed):
        self.project, self.model, self.chance = linked_feeds(folder), Shop(), random.Random(seed)
        self.numbers, self.erased, self.withdrawn, self.told = itertools.count(1), set(), [], []

    def do(self, target, *command, codes=(0,)):
        self.told.append(command)
        result = None
        with crash_at(self.chance.choice([None, self.chance.randrange(40)])):
            result = target(*command, expect=None)
        result = result or target(*command, expect=None)
        assert result.code in codes, result.err
        return result

    def add(self, feed, land, name, rows):
        self.told.append((name, rows))
        land(self.project, name, rows)
        self.model.files[feed].append(File(name, rows))

    def deliver_changes(self):
        pick, sent = self.chance.choice, [row for file in self.model.files["orders"] for row in file.rows]
        for _ in range(pick([1, 1, 2])):
            keys = ((pick([1, 2, 3, 4] * 4 + [None]), pick([*range(9), None])) for _ in range(pick([2, 3, 5])))
            rows = [
                Change(*key, pick("IUUUD"), pick([1, 2]), pick([2, 6]), pick([1, 1, 1, 2, -1, "x"])) for key in keys
            ]
            rows += self.chance.sample(sent, min(len(sent), pick([0, 1, 2])))
            self.add("orders", land_orders, f"{next(self.numbers)}.jsonl", rows)

    def deliver_a_snapshot(self):
        pick, files = self.chance.choice, self.model.files["customers"]
        at = pick([max((file.rows[0].at for file in files), default=0) + 1] * 2 + [pick(range(1, 8))])
        keys = self.chance.sample([1, 2, 3, 4], pick([1, 3, 3, 4, 4])) + [None] * (self.chance.random() < 0.2)
        rows = [Listing(key, at, pick("aaab?")) for key in keys]
        self.add("customers", land_customers, name := f"{next(self.numbers)}_day{at}.csv", rows)
        if at in {row.at for row in self.model.listings()[0]} and self.model.deletes_too_many(at):
            result = self.do(self.project["customers"], "run", codes=(0, 2))
            assert (name, "held") in self.project["customers"].states(), result.err
            self.do(self.project["customers"], "run", "--waive", "snapshot.mass_delete", *NOTE)

    def deliver_refunds(self):
        pick = self.chance.choice
        rows = [Refund(next(self.numbers), pick([1, 2, 3, 4]), pick([1, 2, -1])) for _ in range(2)]
        self.add("refunds", land_refunds, f"{next(self.numbers)}.csv", rows)

    def open_row(self):
        """Its feed, its file, the places there of all rows like it, and the condition that picks them."""
        found = [(feed, *each) for feed in self.model.files for each in self.model.open_rows(feed)]
        feed, file, _, row = self.chance.choice(found)
        alike = [at for own, at, other in self.model.open_rows(feed) if own is file and other[:2] == row[:2]]
        key = {
            "orders": f"id is not distinct from {row[0] or 'null'} and seq is not distinct from {json.dumps(row[1])}",
            "customers": f"id = '{f'C{row[0]}' if row[0] else 'none'}'",
            "refunds": f"id = {row[0]}",
        }
        return feed, file, alike, f"{key[feed]} and ends_with(_source_file, '/{file.name}')"

    def redrive(self):
        feed, file, places, where = self.open_row()
        at, order, waiver = self.chance.randrange(9), self.chance.choice([1, 2, 3, 4]), LEAVING
        sets, mended = {
            "orders": (
                [f"id = {order}", f"seq = {at}", f"lines = '{json.dumps(lines_of(2))}'"],
                {"order": order, "at": at, "quantity": 2},
            ),
            "customers": (["tier = 'B'"], {"tier": "b"}),
            "refunds": (["amount = 3"], {"amount": 3}),
        }[feed]
        waiver = ("--waive", "snapshot.mass_delete") if feed == "customers" else LEAVING
        # A scheduler may repeat a command, but a steward would look first.
        [[ids]] = self.project[feed].sql(
            f"select list(quarantine_id) from quarantine where status = 'open' and {where}"
        )
        assert len(ids) == len(places)
        self.do(self.project[feed], "redrive", "--where", f"quarantine_id in {ids}", "--set", *sets, *waiver, *NOTE)
        for place in places:
            file.rows[place] = file.rows[place]._replace(**mended)

    def dismiss(self):
        feed, file, places, where = self.open_row()
        self.do(self.project[feed], "quarantine dismiss", "--where", where, *NOTE)
        file.dismissed.update(places)

    def withdraw(self):
        feed, file = self.chance.choice([(feed, file) for feed, files in self.model.files.items() for file in files])
        self.do(self.project[feed], "withdraw", file.name, *LEAVING, *NOTE)
        self.model.files[feed].remove(file)

    def erase(self):
        customer = self.chance.choice([1, 2])
        if self.do(self.project["customers"], "erase", "--subject", f"id=C{customer}", *NOTE):
            listed = (row.customer for file in self.model.files["customers"] for row in file.rows)
            self.erased.update({customer}.intersection(listed))

    def step(self):
        steps = [self.deliver_changes] * 4 + [self.deliver_a_snapshot] * 4 + [self.deliver_refunds] * 2
        if any(map(self.model.open_rows, self.model.files)):
            steps += [self.redrive] * 4 + [self.dismiss] * 2 + [self.withdraw] * 2 + [self.erase]
        self.chance.choice(steps)()
        self.do(self.project, "run", *LEAVING, *NOTE)

    def rows(self, feed, table, *columns):
        return (
            self.project[feed].rows(table, *columns)
            if (self.project.lake / feed / table / "_delta_log").exists()
            else []
        )

    def check(self):
        model, bounds = self.model, ("_valid_from", "_valid_to")
        for feed, (current, history), columns in (
            ("orders", model.orders(), ("id", "customer", "day", "total")),
            ("customers", model.customers(), ("id", "tier")),
        ):
            assert Counter(self.rows(feed, "current", *columns)) == Counter((k, *v) for k, v in current.items())
            assert Counter(self.rows(feed, "history", *columns, *bounds)) == history
        assert Counter(self.rows("refunds", "silver", "id", "order_id", "amount")) == Counter(model.refunds()[0])
        assert dict(self.rows("orders", "gold/daily", "day", "total")) == model.daily()
        assert dict(self.rows("refunds", "gold/net", "tier", "net")) == model.net()
        for feed in model.files:
            assert self.rows(feed, "quarantine", "status").count(("open",)) == len(model.open_rows(feed)), feed


@pytest.mark.parametrize("seed", range(SEED, SEED + (12 if LONG else 1)))
def test_changes_snapshots_and_linked_feeds_equal_one_clean_pass(tmp_path, seed):
    story = Story(tmp_path, seed)
    try:
        for _ in range(30 if LONG else 10):
            story.step()
            story.check()
        story.project("audit verify")
        assert not found_under(story.project.lake, list(map(email, story.erased)))
    finally:
        print(*story.told, sep="\n")
