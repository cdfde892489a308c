"""Random sequences of everything that can happen to a feed, against the model."""

import multiprocessing
import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.feeds import Feed
from tests.promises.crashing import LONG, crash_at
from tests.promises.model import STOPS_GOLD, Model

CONTRACT = """
feed: f
key: [id]
columns:
  id: string
  amount: int
  day: date
rules:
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
"""
KEYS = st.sampled_from(["a", "b", "c", None])
ROWS = st.lists(st.tuples(KEYS, st.sampled_from([1, 2, 3, -1, "x"]), st.integers(1, 3)), min_size=1, max_size=4)
# Under a key of its own, so that it does reach silver.
STOPPING = st.tuples(st.uuids().map(str), st.sampled_from(STOPS_GOLD), st.integers(1, 3))
DELIVERED = st.one_of(ROWS, ROWS, ROWS, st.builds(lambda rows, row: [*rows, row], ROWS, STOPPING))
PATHS = st.sampled_from(["1.csv", "2.csv", "3.csv"])
CRASHES = st.none() | st.integers(0, 19)
PICK = st.integers(0, 50)
NOTE = ("--note", "why")
STEPS = Counter()


def day_of(date):
    return (date.month - 1) * 100 + date.day


class Machine(RuleBasedStateMachine):
    contract = CONTRACT

    def __init__(self):
        super().__init__()
        self.feed, self.model, self.extras = Feed(Path(tempfile.mkdtemp()), self.contract), Model(), 0

    def teardown(self):
        try:
            if (self.feed.root / "ledger").exists() and not sys.exception():
                self.feed("audit verify")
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
        lines = [(key or "", amount, f"2024-{day // 100 + 1:02}-{day % 100:02}") for key, amount, day in rows]
        return self.feed.land(
            path, "".join(delimiter.join(map(str, line)) + "\n" for line in [("id", "amount", "day"), *lines])
        )

    def delivery_of(self, file):
        """The ledger and the model agree on the order of arrival."""
        accepted = self.feed.sql("select delivery from deliveries where state = 'accepted' order by arrival")
        return accepted[self.model.current.index(file)][0]

    @precondition(lambda self: self.model.current)
    @rule(pick=PICK, crash=CRASHES)
    def withdraw(self, pick, crash):
        file = self.model.current[pick % len(self.model.current)]
        self.do(crash, "withdraw", self.delivery_of(file), *NOTE)
        self.model.remove(file, "withdrawn")

    def open_rows(self, pick):
        """Those of one key in one delivery, and the condition that picks them."""
        rows = [row for key in "abc" for row in self.model.open_rows(key)]
        file, _, (key, _, _) = rows[pick % len(rows)]
        chosen = [row for row in self.model.open_rows(key) if row[0] is file]
        return chosen, f"id = '{key}' and _delivery = '{self.delivery_of(file)}'"

    @precondition(lambda self: any(map(self.model.open_rows, "abc")))
    @rule(pick=PICK, amount=st.sampled_from([1, 2, 5, -1]), crash=CRASHES)
    def redrive(self, pick, amount, crash):
        chosen, where = self.open_rows(pick)
        self.do(crash, "redrive", "--where", where, "--set", f"amount = {amount}", *NOTE)
        self.model.correct(chosen, amount)

    @precondition(lambda self: any(map(self.model.open_rows, "abc")))
    @rule(pick=PICK, amount=st.sampled_from(STOPS_GOLD), crash=CRASHES)
    def redrive_what_gold_stops(self, pick, amount, crash):
        chosen, where = self.open_rows(pick)
        if self.model.is_free(chosen[0][2][0]):
            self.do(crash, "redrive", "--where", where, "--set", f"amount = {amount}", *NOTE)

    @precondition(lambda self: any(map(self.model.open_rows, "abc")))
    @rule(pick=PICK, crash=CRASHES)
    def dismiss(self, pick, crash):
        chosen, where = self.open_rows(pick)
        self.do(crash, "quarantine dismiss", "--where", where, *NOTE)
        chosen[0][0].dismissed |= {position for _, position, _ in chosen}

    @precondition(lambda self: self.model.current)
    @rule(floor=st.integers(-2, 2), adds_a_column=st.booleans(), crash=CRASHES)
    def change_the_contract(self, floor, adds_a_column, crash):
        self.feed.edit(f"amount > {self.model.floor}}}", f"amount > {floor}}}")
        self.model.floor = floor
        if adds_a_column:
            self.extras += 1
            self.feed.edit("  day: date\n", f"  day: date\n  extra{self.extras}: {{type: int, optional: true}}\n")
            self.feed.contract.write_text(self.feed.contract.read_text().replace("amount: int", "amount: bigint"))
        self.follow_the_contract(crash)

    @invariant()
    def tables_equal_the_model(self):
        feed, model = self.feed, self.model
        if not (feed.root / "silver").exists():
            assert not model.current
            return
        assert (
            Counter((key, n, day_of(day)) for key, n, day in feed.rows("silver", "id", "amount", "day"))
            == model.silver()
        )
        gold = feed.rows("gold/daily", "day", "total") if (feed.root / "gold").exists() else []
        assert {day_of(day): total for day, total in gold} == model.gold()
        states = dict(
            sorted(
                (event, (name, state))
                for event, name, state in feed.rows("ledger/deliveries", "event", "delivery", "state")
            )
        )
        accepted = {name for name, state in dict(states.values()).items() if state == "accepted"}
        rows = feed.rows("quarantine", "_delivery", "id", "amount", "day", "status")
        assert (
            Counter((key, n, day_of(day), status) for name, key, n, day, status in rows if name in accepted)
            == model.quarantine()
        )
        assert all(status != "open" for name, *_, status in rows if name not in accepted)


class Additions(Machine):
    @initialize(rows=ROWS)
    def start(self, rows):
        self.deliver("1.csv", rows, None)

    @rule(path=PATHS, rows=DELIVERED, crash=CRASHES)
    def deliver(self, path, rows, crash, delimiter=","):
        self.do(crash, "run", "--files", self.write(path, rows, delimiter))
        self.model.add(path, rows)

    @rule(contents=st.lists(DELIVERED, min_size=2, max_size=3), crash=CRASHES)
    def deliver_together(self, contents, crash):
        files = [(f"{STEPS[type(self)]}-{number}.csv", rows) for number, rows in enumerate(contents)]
        self.do(crash, "run", "--files", *(self.write(*file) for file in files))
        for file in files:
            self.model.add(*file)

    @rule(pick=PICK, path=st.none() | PATHS, delimiter=st.sampled_from(",;"), crash=CRASHES)
    def repeat(self, pick, path, delimiter, crash):
        files = [file for file in self.model.files.values() if file.rows[0][0] != "unreadable"]
        file = files[pick % len(files)]
        self.deliver(path or file.path, file.rows, crash, delimiter)

    @rule(path=PATHS, crash=CRASHES)
    def corrupt(self, path, crash):
        self.do(crash, "run", "--files", self.feed.land(path, b"PAR1 cut"))
        self.model.add(path, None)

    def follow_the_contract(self, crash):
        self.do(crash, "silver")
        self.do(None, "gold")


class Periods(Machine):
    contract = CONTRACT + "period: {column: day, every: month}\n"

    @initialize(contents=st.lists(ROWS, min_size=1, max_size=3))
    def start(self, contents):
        self.given = []
        self.deliver(0, contents, None, None)

    def command(self, month, contents):
        files = [self.write(f"{month}/{number}.csv", rows) for number, rows in enumerate(contents)]
        return "run", "--period", f"2024-{month + 1:02}", "--files", *files

    @rule(
        month=st.integers(0, 1), contents=st.lists(ROWS, min_size=1, max_size=3), crash=CRASHES, before=st.none() | ROWS
    )
    def deliver(self, month, contents, crash, before):
        contents = [[(key, amount, month * 100 + day % 100) for key, amount, day in rows] for rows in contents]
        if (
            before
            and not any(file.period == month for file in self.model.current)
            and any(row[0] for rows in contents for row in rows)
        ):
            # A run for other files dies, and is never tried again.
            with crash_at(crash):
                self.feed(
                    *self.command(month, [[(key, amount, month * 100 + 9) for key, amount, _ in before]]), expect=None
                )
        self.given.append((month, contents))
        self.do(crash, *self.command(month, contents))
        self.model.replace_period(month, [("", rows) for rows in contents])

    @rule(pick=PICK, swap=st.none() | DELIVERED, crash=CRASHES)
    def repeat_or_replace_one_file(self, pick, swap, crash):
        month, contents = self.given[pick % len(self.given)]
        self.deliver(month, [*contents[:-1], swap or contents[-1]], crash, None)

    @rule(pick=PICK, crash=CRASHES)
    def corrupt(self, pick, crash):
        month, contents = self.given[pick % len(self.given)]
        self.do(crash, *self.command(month, contents), self.feed.land("cut.parquet", b"PAR1 cut"))

    def follow_the_contract(self, crash):
        # A period that a withdrawal left without any key would stop the change.
        self.do(crash, "silver", "--period", "2030-01", "--waive", "input.keys", *NOTE)
        self.do(None, "gold")


def explore(machine, number):
    examples = settings(
        max_examples=16 if LONG else 5,
        stateful_step_count=20 if LONG else 12,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(number)(machine), settings=examples)
    return STEPS[machine]


@pytest.mark.parametrize("number", range(4 if LONG else 1))
@pytest.mark.parametrize("machine", [Additions, Periods])
def test_the_tables_equal_one_clean_pass(machine, number):
    # In a process of its own, because Sail keeps some memory after every run.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        commands = pool.submit(explore, machine, number).result()
    print(f"{commands} commands")
    assert commands >= (200 if LONG else 30)
