import pytest

import sluice
from tests.feeds import Feed

NOTE = ("--note", "why")
CONTRACT = """
feed: f
source: landing/{period}.csv
period: {column: day, every: month}
columns: {day: date, n: int}
gold: {total: {sql: select sum(n) as n from silver}}
"""


@pytest.fixture
def feed(tmp_path):
    feed = Feed(tmp_path, CONTRACT)
    for n, month in enumerate(("2023-11", "2023-12", "2024-01", "2024-02")):
        feed.land(f"{month}.csv", f"day,n\n{month}-15,{10**n}\n")
    return feed


def statuses(result):
    return [each["status"] for each in result.summary["periods"].values()]


def test_a_period_that_is_stopped_or_missing_holds_back_no_other(feed):
    feed.land("2023-12.csv", "day,n\n2024-05-15,10\n")
    result = feed("run", "--period", "2023-11..2024-01", expect=2)
    assert statuses(result) == ["published", "aborted", "published"] and result.out.count("RUN_SUMMARY") == 1
    assert result.summary["failed_critical"] == ["input.own_period"] and feed.column("gold/total", "n") == [101]
    result = feed("run", "--period", "2024-03", "--period", "2024-1..2024-2", expect=1)
    assert statuses(result) == ["failed", "unchanged", "published"] and feed.column("gold/total", "n") == [1101]
    feed("status", "--check", expect=1)
    feed("run", "--period", "2023-12", "--waive", "input.own_period", *NOTE)
    assert feed.column("gold/total", "n") == [1111]


def test_layer_by_layer_and_from_python(feed):
    for layer in ("bronze", "silver", "gold"):
        feed(layer, "--period", "2023-11..2023-12", "--files", feed.landing / "{period}.csv")
    assert feed.column("gold/total", "n") == [11]
    assert sluice.run(feed.contract, lake=feed.lake, period=["2024-01", "2024-02"]).counts.good == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--period", "2024-02..2024-01"], "Swap them"),
        (["--period", "1024-01..2024-01"], "up to 1,000 periods"),
        (["--period", "2024-01..2024-02", "--files", "."], "{period}"),
    ],
)
def test_refusals(feed, arguments, cause):
    assert cause in feed("run", *arguments, expect=1).err and not feed.lake.exists()


def test_two_empty_periods_are_two_deliveries(feed):
    feed.land("none.csv", "day,n\n")
    for month in ("2024-01", "2024-02", "2024-01"):
        feed("run", "--period", month, "--files", feed.landing / "none.csv")
    assert feed.sql("select period, state from deliveries order by 1") == [
        ("2024-01", "accepted"),
        ("2024-02", "accepted"),
    ]


def test_a_replaced_or_withdrawn_file_of_a_period_comes_back(feed):
    [first] = feed("run", "--period", "2024-01").summary["deliveries"]
    feed.land("2024-01.csv", "day,n\n2024-01-16,7\n").rename(feed.landing / "other.csv")
    feed("run", "--period", "2024-01", "--files", feed.landing / "other.csv")
    assert feed("withdraw", first["delivery"], "--undo", *NOTE).summary["counts"]["left"] == 1
    feed("withdraw", first["delivery"], *NOTE)
    feed("withdraw", first["delivery"], "--undo", *NOTE)
    assert feed.column("gold/total", "n") == [100]
    feed("audit verify")


def test_a_withdrawn_file_stays_out_when_its_period_runs_again(feed):
    feed.land("jan/a.csv", "day,n\n2024-01-01,1\n")
    test = feed.land("jan/test.csv", "day,n\n2024-01-02,900\n")
    command = "run", "--period", "2024-01", "--files", test.parent
    feed(*command)
    feed("withdraw", "test.csv", *NOTE)
    assert "stays out" in feed(*command).err and feed.column("gold/total", "n") == [1]
    feed.land("jan/a.csv", "day;n\n2024-01-01;1\n").rename(test.with_name("saved.csv"))
    feed(*command)
    assert "name that one" in feed("withdraw", "saved.csv", *NOTE, expect=1).err


def test_a_day_may_be_cut_in_the_zone_of_its_column(tmp_path):
    columns = "{at: {type: timestamp, zone: America/Los_Angeles}}"
    feed = Feed(tmp_path, f"feed: f\nperiod: {{column: at, every: day}}\ncolumns: {columns}\n")
    feed.land("a.csv", "at\n2024-03-01 20:00\n")
    feed.run("--period", "2024-02-29", expect=2)
    feed.run("--period", "2024-03-01")
