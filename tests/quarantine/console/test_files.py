"""A file that is set aside has a way out on its page."""

import pytest

from tests.feeds import PAYMENTS, Feed, payments_csv, revenue
from tests.quarantine.console.steward import Steward, words

MODEST = {
    "input.modest": PAYMENTS.replace("gates:\n", "gates:\n  input.modest: {measure: max(amount), max: 100}\n"),
    "output.modest": PAYMENTS.replace(
        "    reconcile:", "    gates: {output.modest: {measure: max(revenue), max: 100}}\n    reconcile:"
    ),
}
MONTHLY = """
feed: monthly
period: {column: day, every: month}
columns: {day: date, amount: int}
gates: {input.volume: {measure: count(*), min: 3}}
"""


@pytest.mark.parametrize("gate", MODEST)
def test_a_waiver_lets_in_the_file_on_the_page_and_no_other(tmp_path, gate):
    feed = Feed(tmp_path, MODEST[gate])
    for day, amount in ((1, 1), (2, 200), (3, 400)):
        feed.land(f"{day}.csv", payments_csv((f"t{day}", amount, day)))
        feed.run(expect=0 if day == 1 else 2)
    steward = Steward(feed)
    page = steward.file_set_aside()
    assert f"Waive {gate}" in words(page) and "400.00" in words(page)
    assert "1 row reached silver" in steward.decide(page, "waive")
    assert revenue(feed) == {1: "1.00", 3: "400.00"}
    assert "since the page was read" in steward.decide(page, "withdraw", 400)
    assert "Withdrawn" in steward.decide(steward.file_set_aside(), "withdraw")
    assert revenue(feed) == {1: "1.00", 3: "400.00"} and not steward.notices()
    assert feed.sql("select note from runs where len(waived) > 0") == [("why",)]


@pytest.mark.parametrize(("action", "totals"), [("adds", {1: "3.00", 2: "4.00"}), ("replaces", {1: "2.00", 2: "4.00"})])
def test_the_steward_says_what_new_rows_under_a_known_name_mean(payments, action, totals):
    payments.land("export.csv", payments_csv(("a", 1, 1), ("b", 2, 1)))
    payments.run()
    payments.land("export.csv", payments_csv(("b", 2, 1), ("c", 4, 2)))
    payments.run(expect=2)
    steward = Steward(payments)
    page = steward.file_set_aside()
    assert words(page.select_one(".ways a")) not in words(page.h1)
    steward.decide(page, action)
    assert revenue(payments) == totals and payments.run().status == "unchanged" and not steward.notices()


def test_a_file_that_lacks_a_column_can_be_waived_and_an_unreadable_one_withdrawn(payments):
    payments.land("1.csv", "transaction_id,amount\na,1\n")
    payments.run(expect=2)
    steward = Steward(payments)
    assert "1 row went to quarantine" in steward.decide(steward.file_set_aside(), "waive")
    payments.land("2.parquet", b"PAR1 not really PAR1")
    payments.run(expect=2)
    assert [each["value"] for each in steward.file_set_aside().select("[name=action]")] == ["withdraw"]


def test_an_aborted_period_lists_the_files_that_it_was_given_and_can_be_waived(tmp_path):
    feed = Feed(tmp_path, MONTHLY)
    files = [feed.land(f"{day}.csv", f"day,amount\n2024-03-0{day},{day}\n") for day in (1, 2, 3, 4)]
    feed("run", "--period", "2024-03", "--files", *files[:3])
    run_id = feed("run", "--period", "2024-03", "--files", files[0], files[3], expect=2).summary["run_id"]
    steward = Steward(feed)
    short = words(steward.get("/runs").select_one("tbody code"))
    listed = steward.get(f"/runs/{short}").select("section:last-of-type tbody tr")
    left_out = {words(row.a): "left out" in words(row) for row in listed}
    assert left_out == {"1.csv": False, "2.csv": True, "3.csv": True, "4.csv": False}
    assert short == run_id[-8:]
    steward.decide(steward.file_set_aside(), "waive")
    assert feed.column("silver", "amount") == [1, 4]


def test_a_withdrawn_file_stays_out_of_its_period_although_it_was_never_read(tmp_path):
    feed = Feed(tmp_path, MONTHLY.replace("min: 3", "min: 1"))
    feed.land("good.csv", "day,amount\n2024-03-01,5\n")
    feed.land("junk.csv", "dy,amount\n2024-03-01,7\n")
    feed.run("--period", "2024-03", expect=2)
    steward = Steward(feed)
    steward.decide(steward.file_set_aside(), "withdraw")
    assert "stays out" in feed.run("--period", "2024-03").err and feed.column("silver", "amount") == [5]


def test_gold_that_a_gate_keeps_behind_a_waived_file_is_an_alarm(tmp_path):
    feed = Feed(
        tmp_path, MODEST["output.modest"].replace("gates:\n", "gates:\n  input.few: {measure: count(*), max: 1}\n")
    )
    feed.edit("    partition: {column: day, from: to_date(paid_at)}\n", "")
    feed.land("1.csv", payments_csv(("a", 500, 1)))
    feed.run("--waive", "output.modest", "--note", "why")
    feed.land("2.csv", payments_csv(("b", 1, 1), ("c", 1, 1)))
    feed.land("3.csv", "other,columns\n1,2\n")
    told = feed.run(expect=2).err
    assert "2.csv" in told and "3.csv" in told
    feed("withdraw", "3.csv", "--note", "why")
    steward = Steward(feed)
    steward.decide(steward.file_set_aside(), "waive", 409)
    assert "It is stopped by output.modest" in feed("status", "--check", expect=1).err
    assert feed.sql("select command from runs order by started_at desc limit 1") == [("release",)]
