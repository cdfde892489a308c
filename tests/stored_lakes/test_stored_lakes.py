"""What an earlier release stored opens whole, carries on and verifies. Format 1 is commit 14c2d4a."""

import tarfile
from pathlib import Path

import pytest

from tests.erasure.search import found_under
from tests.feeds import Feed

pytestmark = pytest.mark.thorough
NOTE = ("--note", "why")


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format_*.tar.gz")), ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")

    def feed(name):
        return Feed(tmp_path, tmp_path / f"{name}.yaml")

    feed.format = int(request.param.name.removeprefix("format_").partition(".")[0])
    return feed


def texts(feed, table, *columns):
    return sorted(" ".join(map(str, row)) for row in feed.rows(table, *columns))


def test_a_feed_with_a_key(stored):
    orders = stored("orders")
    assert texts(orders, "silver", "id", "amount") == ["a 10.05", "b 2.50", "d 4.00", "f 0.20"]
    assert [state for name, state in orders.states() if name in ("2.csv", "3.csv")] == [
        "accepted",
        "superseded",
        "held",
    ]
    statuses = ["a open", "b redriven", "c dismissed", "e open", "e superseded"]
    assert sorted(" ".join(row) for row in orders.sql("select id, status from quarantine")) == statuses
    for (run_id,) in orders.sql("select run_id from runs"):
        orders("audit prove", run_id)

    if stored.format == 1:
        # Its gold lost the cents of one table and the running total of another, and is rebuilt once.
        assert orders("audit verify", expect=1).out.count("An earlier release built it") == 2
        assert orders("run").summary["read_back"].keys() == {"daily", "sales", "running"}
    assert texts(orders, "gold/sales", "sales") == ["16.75"]
    assert texts(orders, "gold/running", "to_date") == ["12.55", "16.55", "16.75"]
    assert orders("run").status == "unchanged"
    orders("audit verify")
    assert texts(orders, "quarantine", "id", "status") == statuses
    orders.land("5.csv", "id,day,shop,amount\nd,2024-03-04,1,5\ng,2024-03-01,1,0.01\n")
    assert orders.run().counts == (2, 1, 1)
    orders("redrive", "--where", "id = 'e'", "--set", "amount = 1", *NOTE)
    orders("withdraw", "4.csv", *NOTE)
    assert texts(orders, "gold/daily", "day", "town", "revenue") == [
        "2024-03-01 Leeds 10.06",
        "2024-03-01 York 2.50",
        "2024-03-02 York 5.00",
    ]
    assert orders.rows("silver", "id", version=0) == [("a",), ("d",)]
    orders("maintain")
    orders("audit verify")


def test_raw_forms_and_known_names(stored):
    if stored.format == 1:
        pytest.skip("Format 1 has neither.")
    log = stored("log")
    log.edit("month_first", "day_first")
    log("run", "--same-name", "adds")
    assert texts(log, "silver", "day") == ["2024-02-01", "2024-04-03", "2024-06-05"]
    log("audit verify")


def test_the_rebuild_does_not_judge_again_what_was_published(stored):
    if stored.format > 1:
        pytest.skip("Only format 1 is rebuilt.")
    orders = stored("orders")
    orders.edit("    reconcile:", "    gates: {output.cap: {measure: max(revenue), max: 5}}\n    reconcile:")
    orders.land("5.csv", "id,day,shop,amount\ng,2024-03-08,1,4\n")
    orders.land("6.csv", "id,day,shop,amount\nh,2024-03-09,1,6\n")
    orders.run()
    assert texts(orders, "gold/daily", "revenue") == ["0.20", "10.05", "2.50", "4.00", "4.00"]


def test_a_feed_with_a_period(stored):
    readings = stored("readings")
    days = ["2024-01-01 1.5", "2024-01-21 2.5", "2024-02-01 4.0"]
    assert texts(readings, "gold/daily", "day", "kwh") == days
    readings("audit verify")
    assert readings("run", "--period", "2024-01").counts == (3, 2, 1)
    assert texts(readings, "gold/daily", "day", "kwh") == days
    readings.land("b.csv", "meter,at,kwh\nm1,2024-02-02 08:00,6\n")
    readings.run("--period", "2024-02")
    assert texts(readings, "gold/daily", "day", "kwh") == [*days[:2], "2024-02-02 6.0"]
    readings("audit verify")


def test_a_person_is_erased_from_it(stored):
    orders = stored("orders")
    orders("run")
    orders("erase", "--subject", "id=a", *NOTE)
    assert set(orders.column("bronze", "card")) == {None} and not found_under(
        orders.root, [",4111,", "'4111'", ",4111\n"]
    )
    assert texts(orders, "gold/sales", "sales") == ["16.75"]
    orders("audit verify")


def test_its_erasures_still_hold(stored):
    if stored.format < 3:
        pytest.skip("Format 3 brought them.")
    people = stored("people")
    people.land("2.csv", "email,born,visits\nAnn@example.org,1980-12-25,3\n")
    people.edit("visits: int", "visits: bigint")
    people.run()
    assert texts(people, "silver", "email", "born", "visits") == [
        "None None 1",
        "None None 3",
        "bob@example.org 1990-02-01 2",
    ]
    assert not found_under(people.root, ["ann@"])
    people("audit verify")


def test_changes_snapshots_and_their_link_carry_on(stored):
    if stored.format < 3:
        pytest.skip("Format 3 brought them.")
    tiers, carts = stored("tiers"), stored("carts")
    assert texts(carts, "gold/by_tier") == ["gold 2.50"] and carts("run").status == "unchanged"
    tiers.land("3.csv", "customer,day,tier\n1,2024-03-09,gold\n2,2024-03-09,plain\n4,2024-03-09,plain\n")
    carts.land("2.csv", "id,seq,op,customer,cents\n1,2,U,1,200\n2,0,I,2,5\n")
    for feed in (tiers, carts):
        feed.run()
        feed("audit verify")
    assert texts(carts, "gold/by_tier") == ["gold 2.50", "plain 0.30"]
    assert texts(carts, "history", "id", "amount", "_valid_to")[:3] == ["1 1.00 2", "1 2.00 3", "1 2.50 None"]
