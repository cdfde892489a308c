"""What stewards and engineers do to any feed, and the comparison of its tables with the model."""

import shutil
import sys
import tempfile
from collections import Counter
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tests.erasure.search import found_under
from tests.feeds import Feed
from tests.promises.crashing import crash_at
from tests.promises.model import STOPS_GOLD, Model, Row

CONTRACT = """
feed: f
columns:
  id: string
  amount: int
  batch: int
  sent: {type: timestamp, format: day_first, zone: UTC}
  day: date
  person: int
  email: {type: string, sensitive: true}
rules:
  no_email: {expect: email is not null}
  no_id: {expect: id is not null}
  low: {expect: amount > 0}
gates:
  input.keys: {measure: count(id), min: 1}
gold:
  daily:
    sql: select day, sum(amount) as total, min(1 / (amount - 77)) as raises from silver group by 1
    partition: {column: day, from: day}
    reconcile:
      recon.total: {gold: sum(total), silver: sum(amount)}
    gates:
      output.cap: {measure: 'coalesce(max(total), 0)', max: 1000}
  people:
    sql: select upper(email) as email, count(*) as n from silver group by 1
"""
DAYS = st.integers(1, 3)
ROW = st.builds(Row, st.sampled_from(["a", "b", "c", None]), st.sampled_from([1, 2, 3, -1, "x"]), DAYS, st.just(0))
ROWS = st.lists(ROW, min_size=1, max_size=4)
# Under a key of its own, so that it does reach silver.
STOPPING = st.builds(Row, st.uuids().map(str), st.sampled_from(STOPS_GOLD), DAYS, st.just(0))
DELIVERED = st.one_of(ROWS, ROWS, ROWS, st.builds(lambda rows, row: [*rows, row], ROWS, STOPPING))
CRASHES = st.none() | st.integers(0, 19)
PICK = st.integers(0, 50)
NOTE = ("--note", "why")
STEPS = Counter()


def email(person):
    return f"person{person}@example.org"


def one_of(items, pick):
    return list(items)[pick % len(items)]


class Machine(RuleBasedStateMachine):
    more = ""

    def __init__(self):
        super().__init__()
        self.feed, self.model = Feed(Path(tempfile.mkdtemp()), CONTRACT + self.more), Model("key:" in self.more)
        self.extras, self.format, self.zone = 0, "day_first", "UTC"
        self.was_published, self.have_left, self.withdrawn = {}, 0, []
        self.is_count_exact, self.erased = True, set()

    def teardown(self):
        try:
            if (self.feed.root / "ledger").exists() and not sys.exception():
                self.feed("audit verify")
                assert not found_under(self.feed.lake, list(map(email, self.erased)))
        finally:
            shutil.rmtree(self.feed.folder)

    def do(self, crash, *command):
        """With a crash, the command is tried again, as a scheduler or a steward would."""
        STEPS[type(self)] += 1
        result = None
        with crash_at(crash):
            result = self.feed(*command, expect=None)
        result = result or self.feed(*command, expect=None)
        assert result.code in (0, 2), result.err

    def write(self, path, rows, delimiter=","):
        lines = [("id", "amount", "batch", "sent", "day", "person", "email")]
        for key, amount, day, batch in rows:
            date = f"2024-{day // 100 + 1:02}-{day % 100:02}"
            lines.append(
                (key or "", amount, batch, f"{batch % 12 + 1:02}/02/2024 00:30", date, batch % 3, email(batch % 3))
            )
        return self.feed.land(path, "".join(delimiter.join(map(str, line)) + "\n" for line in lines))

    def stored(self, key, amount, day, batch, sent, person, address):
        """A row of the tables as the model has it. Its time must be what today's contract makes of its text."""
        day_of_month, month = (batch % 12 + 1, 2)[:: 1 if self.format == "day_first" else -1]
        assert sent == datetime(2024, month, day_of_month, 0, 30, tzinfo=ZoneInfo(self.zone))
        assert (person, address) == (batch % 3, None if person in self.erased else email(person))
        return Row(key, amount, (day.month - 1) * 100 + day.day, batch)

    def ledger(self):
        events = sorted(self.feed.rows("ledger/deliveries", "event", "delivery", "state", "arrival", "stopped_by"))
        return {name: rest for _, name, *rest in events}

    def accepted(self):
        ledger = self.ledger()
        return sorted((name for name in ledger if ledger[name][0] == "accepted"), key=lambda name: ledger[name][1])

    def id_of(self, delivery):
        """The ledger and the model agree on the order."""
        return self.accepted()[self.model.current.index(delivery)]

    @precondition(lambda self: self.model.current)
    @rule(pick=PICK, crash=CRASHES)
    def withdraw(self, pick, crash):
        delivery = one_of(self.model.current, pick)
        self.withdrawn.append((delivery, self.id_of(delivery)))
        self.do(crash, "withdraw", self.withdrawn[-1][1], *NOTE)
        self.model.remove(delivery)

    def open_rows(self, pick):
        """Those of one key in one delivery, and the condition that picks them."""
        delivery, _, row = one_of(self.model.open_rows(), pick)
        chosen = [each for each in self.model.open_rows() if each[0] is delivery and each[2].key == row.key]
        return chosen, f"id = '{row.key}' and _delivery = '{self.id_of(delivery)}'"

    @precondition(lambda self: self.model.open_rows())
    @rule(pick=PICK, amount=st.sampled_from([1, 2, 5, -1]), crash=CRASHES)
    def redrive(self, pick, amount, crash):
        chosen, where = self.open_rows(pick)
        self.do(crash, "redrive", "--where", where, "--set", f"amount = {amount}", *NOTE)
        self.model.correct(chosen, amount)

    @precondition(lambda self: self.model.open_rows())
    @rule(pick=PICK, amount=st.sampled_from(STOPS_GOLD), crash=CRASHES)
    def redrive_what_gold_stops(self, pick, amount, crash):
        chosen, where = self.open_rows(pick)
        if self.model.is_free(chosen[0][2].key):
            self.do(crash, "redrive", "--where", where, "--set", f"amount = {amount}", *NOTE)

    @precondition(lambda self: self.model.open_rows())
    @rule(pick=PICK, crash=CRASHES)
    def dismiss(self, pick, crash):
        chosen, where = self.open_rows(pick)
        self.do(crash, "quarantine dismiss", "--where", where, *NOTE)
        chosen[0][0].dismissed |= {position for _, position, _ in chosen}

    @precondition(lambda self: self.model.current)
    @rule(floor=st.integers(-2, 2), adds_a_column=st.booleans(), crash=CRASHES)
    def change_a_rule(self, floor, adds_a_column, crash):
        self.feed.edit(f"amount > {self.model.floor}}}", f"amount > {floor}}}")
        self.model.floor = floor
        if adds_a_column:
            self.extras += 1
            self.feed.edit("  day: date\n", f"  day: date\n  extra{self.extras}: {{type: int, optional: true}}\n")
            self.feed.contract.write_text(self.feed.contract.read_text().replace("amount: int", "amount: bigint"))
        self.follow_the_contract(crash)

    @precondition(lambda self: self.model.current)
    @rule(
        form=st.sampled_from(["day_first", "month_first"]),
        zone=st.sampled_from(["UTC", "Europe/Berlin", "Asia/Kolkata"]),
        crash=CRASHES,
    )
    def change_format_and_zone(self, form, zone, crash):
        self.feed.edit(f"format: {self.format}, zone: {self.zone}", f"format: {form}, zone: {zone}")
        self.format, self.zone = form, zone
        self.follow_the_contract(crash)

    @precondition(lambda self: self.model.current)
    @rule(person=st.integers(0, 2), crash=CRASHES | st.integers(20, 32))
    def erase(self, person, crash):
        """It moves no row, so the model need not hear of it."""
        self.do(crash, "erase", "--subject", f"person={person}", *NOTE)
        self.erased.add(person)

    def follow_the_contract(self, crash):
        # A period that a withdrawal left without any key would stop the change.
        self.do(crash, "silver", *self.spared)
        self.do(None, "gold")
        # Between the two layers, silver held what gold then stopped again.
        self.is_count_exact = not any("output." in "".join(gates) for _, _, gates in self.ledger().values())

    @invariant()
    def tables_equal_the_model(self):
        feed, model, columns = self.feed, self.model, ("id", "amount", "day", "batch", "sent", "person", "email")
        if not (feed.root / "silver").exists():
            assert not model.current
            return
        assert Counter(self.stored(*row) for row in feed.rows("silver", *columns)) == model.silver()
        gold = feed.rows("gold/daily", "day", "total") if (feed.root / "gold").exists() else []
        assert {(day.month - 1) * 100 + day.day: total for day, total in gold} == model.gold()
        accepted, rows = self.accepted(), feed.rows("quarantine", "_delivery", "status", *columns)
        current = ((self.stored(*row), status) for name, status, *row in rows if name in accepted)
        assert Counter(current) == model.quarantine()
        assert all(status != "open" for name, status, *_ in rows if name not in accepted)

    @invariant()
    def every_row_that_left_was_announced(self):
        published = self.model.published()
        self.have_left, self.was_published = self.have_left + len(self.was_published.keys() - published), published
        announced = sum(self.feed.column("ledger/runs", "rows_left"))
        assert announced == self.have_left if self.is_count_exact else announced >= self.have_left
        self.have_left, self.is_count_exact = announced, True
