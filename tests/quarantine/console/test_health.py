"""Health is green only when the feed is, on the page and in `status --check` alike."""

import signal
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.lakehouse.tables.lake import Lake
from sluice.quarantine.console import growth
from tests.engines.servers import eventually
from tests.feeds import SLUICE, Feed, payments_csv
from tests.quarantine.console.steward import Steward, words

NOTE = ("--note", "why")


def let_a_deadline_pass(feed):
    """All that was delivered so far came before its window."""
    now = datetime.now(UTC)
    window = f'since: "{now:%T.%f}", by: "{now + timedelta(microseconds=1):%T.%f}", zone: UTC'
    feed.edit('by: "06:00", zone: America/New_York', window)


def test_only_a_new_delivery_makes_gold_fresh(payments):
    payments.land("1.csv", payments_csv(("a", 1, 1), ("b", -2, 1)))
    payments.run()
    payments.land("2.csv", payments_csv(("c", -4, 1)))
    payments.run()
    let_a_deadline_pass(payments)
    steward = Steward(payments)
    for command in (
        ("redrive", "--where", "true", "--set", "amount = 2", *NOTE),
        ("gold", "--restore", 0, *NOTE),
        ("gold", "--rebuild"),
    ):
        assert payments(*command).status == "published"
        assert steward.tiles()[0] == "Stale"
    checked = payments("status", "--check", expect=1)
    assert "No new delivery reached gold" in checked.err and "alert: payments: gold is not fresh" in checked.err

    payments.land("3.csv", payments_csv(("d", 8, 1)))
    payments.run()
    assert steward.tiles()[0] == "Fresh" and not steward.notices()
    payments("status", "--check")
    payments("gold", "--restore", 0, *NOTE)
    assert steward.tiles()[0] == "Stale"


def test_a_stopped_load_shows_until_it_is_made_good(payments):
    payments.land("1.csv", payments_csv(("a", 1, 1), ("b", -2, 1)))
    payments.run()
    payments.land("2.csv", payments_csv(("", 1, 1)))
    payments.run(expect=2)
    steward = Steward(payments)
    for command in (("quarantine dismiss", "--where", "true", *NOTE), ("maintain",), ("gold",)):
        payments(*command)
        assert steward.tiles()[1] == "Aborted" and "was stopped by input.key_present" in steward.notices()
    payments("withdraw", "2.csv", *NOTE)
    assert not steward.notices()

    payments("run", "--files", payments.folder / "none.csv", expect=1)
    payments("maintain")
    assert steward.tiles()[1] == "Failed" and "failed" in payments("status", "--check", expect=1).err
    payments.run()
    payments("status", "--check")


def test_a_killed_run_has_died(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import pathlib, time\ndef build(silver, lookups):\n    pathlib.Path(__file__).with_name('reached').touch()\n"
        "    time.sleep(600)\n"
    )
    feed = Feed(tmp_path, "feed: f\ncolumns: {id: int}\ngold: {g: {function: 'slow:build'}}\nalerts: {}\n")
    feed.land("1.csv", "id\n1\n")
    steward = Steward(feed)
    with subprocess.Popen([SLUICE, *feed.arguments("run", "--files", feed.landing)]) as run:
        try:
            eventually((tmp_path / "reached").exists)
            assert steward.tiles()[1] == "Running" and not steward.notices()
        finally:
            run.send_signal(signal.SIGKILL)
    assert steward.tiles()[1] == "Died" and "died" in words(steward.get("/runs").select_one("tbody .badge"))
    assert "alert: f: run died" in feed("status", "--check", expect=1).err
    assert "(failed) left gold unchanged" in feed("audit prove", "last").out


@pytest.mark.parametrize(
    ("step", "tile", "said", "code"),
    [
        (lambda feed: feed.edit("amount > 0", "amuont > 0"), "Blocked", "Unknown column amuont", 1),
        (lambda feed: feed("bronze", "--files", feed.landing), "Behind", "Landed in bronze only: 1 row", 0),
        (lambda feed: feed.edit("amount > 0", "amount > 5"), "Fresh", "The contract was edited", 0),
    ],
)
def test_what_leaves_no_run_behind_gets_a_notice(payments, step, tile, said, code):
    payments.land("1.csv", payments_csv(("a", 1, 1)))
    payments.run()
    payments.land("2.csv", payments_csv(("b", 1, 1)))
    step(payments)
    steward = Steward(payments)
    assert steward.tiles()[0] == tile and said in steward.notices()
    assert said in payments("status", "--check", expect=code).err


def test_an_alert_that_fired_between_two_bars_shows_on_the_chart(payments):
    for name in "ab":
        payments.land(f"{name}.csv", payments_csv(*((f"{name}{n}", -1, 1) for n in range(70))))
        payments.run()
    page = Steward(payments).get("/")
    assert "quarantine grew by 140 rows" in words(page.select_one(".chart circle.fired"))
    assert "quarantine grew by 140 rows" in words(page.select_one(".legend"))

    reader = Reader(Lake(payments.lake, load_contract(payments.contract)))
    later = growth.growth(reader, growth.SPANS["hours"], datetime.now(UTC) + timedelta(hours=3))
    assert [len(bar.alerts) for bar in later.bars if bar.alerts] == [1] and not later.bars[-1].alerts


def test_a_feed_with_no_lake_has_a_page(payments):
    steward = Steward(payments)
    assert "holds no feed payments yet. To start it: sluice run" in words(steward.get("/"))
    assert {steward.client.get(path).location for path in ("/quarantine", "/runs", "/gold/daily_revenue")} == {"/"}
    assert not payments.lake.exists()
