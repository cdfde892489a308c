import math
import os
import random
import shutil
import subprocess
import time

import pyarrow.parquet as pq
import pytest

from tests.erasure.search import found_under
from tests.feeds import SLUICE, payments_csv, revenue
from tests.promises.crashing import LONG, contents, crash_at
from tests.promises.linked import email, land_customers, land_orders, land_refunds, linked_feeds

pytestmark = pytest.mark.thorough
NOTE = ("--note", "why")
CARD = "4111222233334444"
FEW_POINTS, SEED = 2, os.environ.get("SLUICE_SEED", "0")


def first_run(feed):
    feed.land("1.csv", payments_csv(("a", 1, 1), ("b", -2, 1), ("c", 3, 2)))
    feed.land("2.csv", payments_csv(("a", 4, 1), ("d", 5, 3)))
    feed.land("no_keys.csv", payments_csv(("", 1, 1)))
    feed.land("page.csv", "<html>")
    return "run", "--files", feed.landing


def replacement(feed):
    feed(*first_run(feed))
    feed.land("1.csv", payments_csv(("c", 6, 4), ("f", -7, 4), ("a", 1, 1)))
    return "run", "--files", feed.landing


def known_names(feed):
    """One file grows, one moves and is followed by another, and one is held."""
    feed.land("3.csv", payments_csv(("x", 1, 1), ("y", 1, 1)))
    feed(*first_run(feed))
    feed.land("1.csv", (feed.landing / "1.csv").read_text() + "e,6,2024-03-04T12:00:00Z\n")
    (feed.landing / "2.csv").rename(feed.landing / "archived.csv")
    feed.land("2.csv", payments_csv(("d", 7, 3), ("g", 8, 3)))
    feed.land("3.csv", payments_csv(("y", 1, 1), ("z", 1, 1)))
    return "run", "--files", feed.landing


def bringing_back(feed):
    feed(*replacement(feed))
    [(replaced,)] = feed.sql("select delivery from deliveries where state = 'superseded'")
    return "withdraw", replaced, "--undo", *NOTE


def new_columns(feed):
    feed(*first_run(feed))
    feed.edit("  amount: decimal(18,2)\n", "  amount: decimal(20,3)\n  seen: {type: timestamp_ntz, optional: true}\n")
    return "run", "--files", feed.landing


def redrive(feed):
    feed(*first_run(feed))
    return "redrive", "--reason", "amount_not_positive", "--set", "amount = -amount", *NOTE


def dismissal(feed):
    feed(*first_run(feed))
    return "quarantine dismiss", "--where", "true", *NOTE


def withdrawal(feed):
    feed(*redrive(feed))
    return "withdraw", "1.csv", *NOTE


def stopped_by_gold(feed):
    feed.edit("    reconcile:", "    gates: {output.cap: {measure: max(revenue), max: 100}}\n    reconcile:")
    feed(*first_run(feed))
    feed.land("1.csv", payments_csv(("a", 999, 1), ("c", -7, 4)))
    feed.land("3.csv", payments_csv(("g", 8, 5)))
    return "run", "--files", feed.landing


def erasure(feed):
    feed.edit("\nalerts:", "  cards: {sql: select card_number as card from silver}\n\nalerts:")
    head = "transaction_id,amount,paid_at,customer_id,card_number\n"
    feed.land("1.csv", f"{head}a,1,2024-03-01,C1,{CARD}\nb,-2,2024-03-01,C1,{CARD}\nc,3,2024-03-02,C2,5\n")
    feed.run()
    feed("redrive", "--where", "true", "--set", "amount = 2", "--note", f"about {CARD}")
    return "erase", "--subject", "customer_id=C1", *NOTE


def corrected_month(feed):
    feed.run("--period", "2024Q1")
    pq.write_table(pq.read_table(feed.months[2]).slice(0, 3000), feed.months[2])
    return "run", "--files", feed.landing, "--period", "2024Q1"


def rewinder(feed):
    """A function that puts the lake back as it is now."""
    saved = feed.folder / "saved"
    feed.lake.mkdir(exist_ok=True)
    shutil.copytree(feed.lake, saved)

    def rewind():
        shutil.rmtree(feed.lake)
        shutil.copytree(saved, feed.lake)

    return rewind


def check_commit_points(feed, command, *more):
    """All of them in the long form, and else a few that are spread evenly. `feed` may be a project."""
    rewind = rewinder(feed)
    with crash_at(None) as every:
        feed(*command, *more)
    clean = contents(feed)
    # Just before a commit, all is as just after the one before, but for files that no table names.
    step = 1 if LONG else 2 * math.ceil(len(every) / 2 / FEW_POINTS)
    for point in range(random.Random(f"{SEED} {every}").randrange(0, step, 2), len(every), step):
        rewind()
        with crash_at(point) as passed:
            feed(*command, *more)
        assert len(passed) == point + 1
        feed(*command, *more)
        assert contents(feed) == clean, f"after a crash at point {point}, in {passed[-1]}"
        assert command[0] != "erase" or not found_under(feed.lake, [CARD, email(1)])
        assert all("running" not in each.column("ledger/runs", "status") for each in getattr(feed, "feeds", [feed]))
        feed("audit verify")
    return len(every)


@pytest.mark.parametrize(
    "scenario",
    [first_run, replacement, known_names, bringing_back, new_columns, redrive, dismissal, withdrawal, stopped_by_gold],
)
def test_a_rerun_after_a_crash_at_any_commit_equals_a_clean_run(payments, scenario):
    assert check_commit_points(payments, scenario(payments)) >= 8


def linked(folder):
    project = linked_feeds(folder)
    land_orders(project, "1.jsonl", [(1, 1, "I", 1, 2, 1), (2, 1, "I", 2, 2, 1), (2, 2, "U", 2, 6, "x")])
    land_customers(project, "day1.csv", [(1, 1, "a"), (2, 1, "a"), (3, 1, "a")])
    land_refunds(project, "1.csv", [(1, 1, 2), (2, 3, 1)])
    project("run")
    return project


def later_changes_and_a_snapshot(project):
    land_orders(project, "2.jsonl", [(3, 1, "I", 1, 6, 1), (1, 4, "U", 1, 6, 2), (2, 1, "I", 2, 2, 7)])
    land_customers(project, "day3.csv", [(1, 3, "b"), (2, 3, "?")])
    return ("run",)


def erasure_in_a_feed_that_is_read(project):
    return "erase", "--subject", f"email={email(1)}", *NOTE


@pytest.mark.parametrize("scenario", [later_changes_and_a_snapshot, erasure_in_a_feed_that_is_read])
def test_linked_feeds_survive_a_crash_at_any_commit(tmp_path, scenario):
    project = linked(tmp_path)
    assert check_commit_points(project, scenario(project)) >= 30


def test_an_erasure_survives_a_crash_at_any_commit(payments):
    assert check_commit_points(payments, erasure(payments)) >= 24


@pytest.mark.parametrize("table", ["ledger/erasures", "silver", "gold/cards"] if LONG else ["silver"])
def test_any_later_run_finishes_an_erasure_also_after_an_edit(payments, table):
    command, rewind = erasure(payments), rewinder(payments)
    with crash_at(None) as passed:
        payments(*command)
    rewind()
    with crash_at(passed.index(table) + 1):
        payments(*command)
    assert "has not finished" in payments("audit verify", expect=1).out
    payments.edit("  amount: decimal(18,2)", "  amount: decimal(20,2)")
    assert "Finished the erasure" in payments.run().err
    assert not found_under(payments.lake, [CARD]) and revenue(payments) == {1: "3.00", 2: "3.00"}
    payments("audit verify")


def test_a_period_survives_a_crash_at_any_commit(taxi):
    assert check_commit_points(taxi, corrected_month(taxi)) >= 16


@pytest.mark.spark
def test_a_full_run_on_spark_survives_a_crash_at_any_commit(payments):
    payments.land("1.csv", payments_csv(("a", 1, 1), ("b", -2, 1), ("c", 3, 2)))
    assert check_commit_points(payments, ("run", "--files", payments.landing), "--engine", "spark") >= 16


def test_rows_of_a_dead_run_do_not_outlive_other_files_for_the_period(taxi):
    good = taxi.months[2].read_bytes()
    command = corrected_month(taxi)
    published = taxi.rows("silver")
    with crash_at(None) as passed:
        rewind = rewinder(taxi)
        taxi(*command)
    rewind()
    with crash_at(passed.index("silver") + 1):
        taxi(*command)
    assert taxi.rows("silver") != published
    taxi.months[2].write_bytes(good)
    assert "Took back" in taxi(*command).err
    assert taxi.rows("silver") == published
    assert taxi.sql("select message from runs where status = 'failed'") == [("The process died before the run ended.",)]
    taxi("audit verify")


def test_a_lost_ledger_is_not_taken_for_a_crash(payments):
    payments(*first_run(payments))
    shutil.rmtree(payments.root / "ledger/deliveries")
    assert "Put the ledger back" in payments.run(expect=1).err
    assert payments.table("silver").num_rows == 3


@pytest.mark.parametrize(
    ("kind", "scenario"),
    [("payments", replacement), ("payments", redrive), ("payments", erasure), ("taxi", corrected_month)],
)
def test_real_kills_at_random_moments_lose_and_double_nothing(request, kind, scenario):
    feed = request.getfixturevalue(kind)
    command, chance = scenario(feed), random.Random(scenario.__name__)
    rewind, log = rewinder(feed), feed.root / "ledger/runs/_delta_log"

    def started():
        """A process that has entered the ledger. A kill before that would only hit its imports."""
        entries = len(list(log.iterdir()))
        child = subprocess.Popen(
            [SLUICE, *feed.arguments(*command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        while len(list(log.iterdir())) == entries and child.poll() is None:
            time.sleep(0.002)
        return child

    child, start = started(), time.monotonic()
    assert child.wait() == 0
    lifetime, clean, kills = time.monotonic() - start, contents(feed), 0
    while kills < (67 if LONG else 1):
        rewind()
        # Sometimes the run that recovers is killed too.
        for _ in range(chance.choice([1, 1, 2])):
            child = started()
            time.sleep(chance.uniform(0, lifetime))
            child.kill()
            kills += child.wait() == -9
        feed(*command, "--wait", "0s")
        assert contents(feed) == clean and not found_under(feed.lake, [CARD])
        feed("audit verify")
