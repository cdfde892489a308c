"""Random sequences of everything that can happen to a feed, against the model."""

import hashlib
import itertools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, precondition, rule, run_state_machine_as_test

from tests.promises.crashing import LONG, crash_at
from tests.promises.machine import CRASHES, DELIVERED, NOTE, PICK, ROWS, STEPS, Machine, one_of
from tests.promises.model import Delivery, is_stopped

pytestmark = pytest.mark.thorough
SEED = int(os.environ.get("SLUICE_SEED", "0"))


@dataclass
class File:
    """What a sender has in mind under one name."""

    stretches: list
    before: "File | None" = None  # the version that it corrects

    @property
    def rows(self):
        return [row for each in self.stretches for row in each.rows]


class Habits(Machine):
    """Sluice must do what the sender meant. It may ask first only where the files cannot show what that was."""

    more, spared = "key: [id]\n", ()

    @initialize(rows=ROWS)
    def start(self, rows):
        self.files, self.batches = {}, itertools.count(1)
        self.send_new_files([[*rows, rows[0]._replace(key="a")]], None)

    def written_now(self, rows, has_new_keys=False):
        batch = next(self.batches)
        return [row._replace(batch=batch, key=row.key and row.key + str(batch) * has_new_keys) for row in rows]

    def whole_files(self):
        return [name for name, file in self.files.items() if all(each in self.model.current for each in file.stretches)]

    def take_in(self, crash, path=None, answer=None):
        """Whether it asked."""
        self.do(crash, "run", "--files", self.feed.landing)
        state = path and self.ledger().get(hashlib.sha256(path.read_bytes()).hexdigest()[:16])
        if asks := bool(state and state[0] == "held" and "input.same_name" in state[2]):
            self.tables_equal_the_model()
            self.feed("status", "--check", expect=1)
            assert answer, "It asked, although the files show what is meant."
            self.do(crash, *answer)
        return asks

    def saying(self, meaning):
        return "run", "--files", self.feed.landing, "--same-name", meaning

    @rule(contents=st.lists(DELIVERED, min_size=1, max_size=3), crash=CRASHES)
    def send_new_files(self, contents, crash):
        new = {f"{rows[0].batch:03}.csv": rows for rows in map(self.written_now, contents)}
        for name, rows in new.items():
            self.write(name, rows)
        self.take_in(crash)
        for name, rows in new.items():
            self.arrived(name, rows)

    def arrived(self, name, rows):
        if not is_stopped(rows):
            self.files[name] = File([Delivery(rows)])
            self.model.add(*self.files[name].stretches)

    @precondition(lambda self: self.files)
    @rule(pick=PICK, rows=DELIVERED, crash=CRASHES)
    def reuse_a_name(self, pick, rows, crash):
        name, rows = one_of(self.files, pick), self.written_now(rows, has_new_keys=True)
        self.take_in(crash, self.write(name, rows), None if self.model.has_a_key else self.saying("adds"))
        self.arrived(name, rows)

    @precondition(lambda self: self.whole_files())
    @rule(pick=PICK, rows=DELIVERED, is_rotated=st.booleans(), crash=CRASHES)
    def grow(self, pick, rows, is_rotated, crash):
        name, rows = one_of(self.whole_files(), pick), self.written_now(rows)
        file = self.files[name]
        if is_rotated and not is_stopped([*file.rows, *rows]) and self.lies_there(name):
            (self.feed.landing / name).unlink()
            self.files[name := f"rotated/{rows[0].batch}.csv"] = self.files.pop(one_of(self.whole_files(), pick))
        self.take_in(crash, self.write(name, [*file.rows, *rows]))
        if not is_stopped([*file.rows, *rows]):
            self.files[name] = File([*file.stretches, Delivery(rows)])
            self.model.add(self.files[name].stretches[-1])

    @precondition(lambda self: self.whole_files())
    @rule(pick=PICK, at=PICK, amount=st.sampled_from([4, -3, 9000]), drops_a_row=st.booleans(), crash=CRASHES)
    def correct(self, pick, at, amount, drops_a_row, crash):
        file = self.files[name := one_of(self.whole_files(), pick)]
        rows, at = file.rows, at % len(file.rows)
        [rows[at]] = self.written_now([rows[at]._replace(amount=amount)])
        if amount == 9000:
            rows[at : at + 1] = [rows[at]._replace(amount=4), rows[at]._replace(key=f"big{rows[at].batch}")]
        elif drops_a_row := drops_a_row and at > 0 and len(rows) > 2 and self.is_published(file, 1):
            del rows[0]
        is_clear = not drops_a_row and (self.model.has_a_key or len(rows) == len(file.rows) > 1)
        self.take_in(crash, self.write(name, rows), None if is_clear else self.saying("replaces"))
        if not is_stopped(rows):
            self.files[name] = File([Delivery(rows)], file if len(rows) == len(file.rows) else None)
            self.model.replace(file.stretches, self.files[name].stretches)

    @precondition(lambda self: any(self.files[name].before for name in self.whole_files()))
    @rule(pick=PICK, crash=CRASHES)
    def send_the_version_before(self, pick, crash):
        file = self.files[name := one_of([name for name in self.whole_files() if self.files[name].before], pick)]
        self.take_in(crash, self.write(name, file.before.rows), self.saying("replaces"))
        self.files[name] = File(file.before.stretches, file)
        self.model.replace(file.stretches, file.before.stretches)

    @precondition(lambda self: self.whole_files())
    @rule(pick=PICK, rows=ROWS, crash=CRASHES)
    def roll_a_window(self, pick, rows, crash):
        file = self.files[name := one_of(self.whole_files(), pick)]
        if not (
            len(set(file.rows)) == len(file.rows) > 1 and self.is_published(file, 0) and self.is_published(file, 1)
        ):
            return
        rows = [*file.rows[1:], *self.written_now(rows, has_new_keys=True)]
        path = self.write(name, rows)
        # Without a key, adding would double rows and replacing would lose some.
        refusing = "withdraw", hashlib.sha256(path.read_bytes()).hexdigest()[:16], *NOTE
        if self.model.has_a_key and file.rows[0].key in (row.key for row in rows):
            self.write(name, file.rows)
        else:
            assert self.take_in(crash, path, self.saying("adds") if self.model.has_a_key else refusing)
            if self.model.has_a_key:
                self.arrived(name, rows)

    def is_published(self, file, position):
        places = [(each, at) for each in file.stretches for at in range(len(each.rows))]
        return places[position] in self.model.published()

    def lies_there(self, name):
        return self.write(".meant", self.files[name].rows).read_bytes() == (self.feed.landing / name).read_bytes()

    @precondition(lambda self: self.whole_files())
    @rule(pick=PICK, rows=DELIVERED, runs_between=st.booleans(), crash=CRASHES)
    def archive_and_send_the_next(self, pick, rows, runs_between, crash):
        name, rows = one_of(self.whole_files(), pick), self.written_now(rows)
        if self.lies_there(name):
            self.files[archived := f"archive/{rows[0].batch}.csv"] = self.files.pop(name)
            (self.feed.landing / "archive").mkdir(exist_ok=True)
            (self.feed.landing / name).rename(self.feed.landing / archived)
            if runs_between:
                self.take_in(crash)
            self.take_in(crash, self.write(name, rows))
            self.arrived(name, rows)

    @rule(runs_at_once=st.booleans(), crash=CRASHES)
    def move_the_folder(self, runs_at_once, crash):
        self.feed.landing = self.feed.landing.rename(self.feed.folder / f"landing{next(self.batches)}")
        if runs_at_once:
            self.take_in(crash)

    @precondition(lambda self: self.whole_files())
    @rule(pick=PICK, is_renamed=st.booleans(), delimiter=st.sampled_from(",;"), crash=CRASHES)
    def send_again(self, pick, is_renamed, delimiter, crash):
        file = self.files[name := one_of(self.whole_files(), pick)]
        path = self.write(f"again{next(self.batches)}.csv" if is_renamed else name, file.rows, delimiter)
        if not is_renamed or self.lies_there(name):  # Otherwise it would be a move.
            self.take_in(crash)
        if is_renamed:
            path.unlink()

    @precondition(lambda self: self.files)
    @rule(pick=PICK, crash=CRASHES)
    def corrupt(self, pick, crash):
        self.feed.land(one_of(self.files, pick), b"PAR1 cut")
        self.take_in(crash)

    @precondition(lambda self: any(not each.parent for each, _ in self.withdrawn))
    @rule(crash=CRASHES)
    def bring_back(self, crash):
        delivery, name = next(each for each in self.withdrawn if not each[0].parent)
        self.withdrawn.remove((delivery, name))
        if any(file.stretches == [delivery] for file in self.files.values()):
            self.do(crash, "withdraw", name, "--undo", *NOTE)
            self.model.add(delivery)


class HabitsWithoutAKey(Habits):
    more = ""


class Periods(Machine):
    more = "key: [id]\nperiod: {column: day, every: month}\n"
    spared = ("--period", "2030-01", "--waive", "input.keys", *NOTE)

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
        contents = [[row._replace(day=month * 100 + row.day % 100) for row in rows] for rows in contents]
        is_first = not any(each.period == month for each in self.model.current)
        if before and is_first and (crash or 99) < 12 and not is_stopped([row for rows in contents for row in rows]):
            # A run for other files dies, and is never tried again.
            with crash_at(crash):
                self.feed(*self.command(month, [[row._replace(day=month * 100 + 9) for row in before]]), expect=None)
        self.given.append((month, contents))
        self.do(crash, *self.command(month, contents))
        self.model.replace_period(month, contents)

    @rule(pick=PICK, swap=st.none() | DELIVERED, crash=CRASHES)
    def repeat_or_replace_one_file(self, pick, swap, crash):
        month, contents = one_of(self.given, pick)
        self.deliver(month, [*contents[:-1], swap or contents[-1]], crash, None)

    @rule(pick=PICK, crash=CRASHES)
    def corrupt(self, pick, crash):
        month, contents = one_of(self.given, pick)
        self.do(crash, *self.command(month, contents), self.feed.land("cut.parquet", b"PAR1 cut"))


def explore(machine, number):
    examples = settings(
        max_examples=16 if LONG else 2,
        stateful_step_count=20 if LONG else 14,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(number)(machine), settings=examples)
    return STEPS[machine]


@pytest.mark.parametrize("number", range(SEED, SEED + (3 if LONG else 1)))
@pytest.mark.parametrize("machine", [Habits, HabitsWithoutAKey, Periods])
def test_the_tables_equal_one_clean_pass(machine, number):
    # In a process of its own, because Sail keeps some memory after every run.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        commands = pool.submit(explore, machine, number).result()
    print(f"{commands} commands")
    assert commands >= (200 if LONG else 15)
