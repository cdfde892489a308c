from datetime import date

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from tests.feeds import Feed, payments_csv, revenue

Q1 = ("--period", "2024Q1")


@pytest.mark.parametrize(
    ("old", "new"),
    [("= LocationID", "= LocationID and LocationID <> 38"), ("= LocationID", "in (LocationID, LocationID + 1)")],
    ids=["drops", "doubles"],
)
def test_sql_that_drops_or_doubles_rows_is_stopped_and_cannot_be_waived(taxi, old, new):
    taxi.run(*Q1)
    before = taxi.bytes_under("gold")
    taxi.edit(old, new)
    stopped = taxi.run(*Q1, expect=2)
    assert stopped.summary["failed_critical"][:2] == ["recon.trips_equal_cleaned", "recon.revenue_equal_cleaned"]
    assert "Gold is untouched" in stopped.err and "--waive" not in stopped.err
    assert "cannot be waived" in taxi.run(*Q1, "--waive", "recon.trips_equal_cleaned", "--note", "x", expect=1).err
    assert taxi.bytes_under("gold") == before


def test_wall_clock_times_stay_wall_clock_times(taxi):
    taxi.run(*Q1)
    assert taxi.table("gold/zone_hour").schema.field("pickup_hour").type == pa.timestamp("us")


def test_a_backfill_rebuilds_its_days_and_a_changed_lookup_all_of_gold_alone(taxi):
    taxi.run(*Q1)
    rows = taxi.rows("gold/zone_hour")
    backfill = taxi("gold", "--rebuild", "--from", "2024-02-01", "--to", "2024-02-02")
    days = taxi.column("gold/zone_hour", "pickup_date")
    assert backfill.summary["counts"]["buckets"] == days.count(date(2024, 2, 1)) + days.count(date(2024, 2, 2))
    assert taxi.rows("gold/zone_hour") == rows and taxi.version("gold/zone_hour") == 1

    zones = taxi.folder / "taxi_zone_lookup.csv"
    zones.write_text(zones.read_text().replace("Zone 38\n", "Harbour\n"))
    taxi.run(*Q1)
    assert "Harbour" in taxi.column("gold/zone_hour", "Zone")
    assert taxi.version("silver") == 0


def test_a_late_row_rebuilds_its_own_day_only(payments):
    payments.land("1.csv", payments_csv(("a", 1, 1), ("b", 2, 2)))
    payments.run()
    payments.land("2.csv", payments_csv(("late", 4, 1)))
    assert payments.run().summary["counts"]["buckets"] == 1
    assert revenue(payments) == {1: "5.00", 2: "2.00"}


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("string", ["a/b", "a b%", "a-b", "O'Neil \\ é", "2024", ""]),
        ("timestamp", ["2024-03-10 02:30:00", "2024-03-10 02:30:00.5", ""]),
        ("timestamp_ntz", ["2024-03-10 02:30:00", ""]),
        ("boolean", ["true", "false", ""]),
        ("decimal(5,2)", ["1.50", "-2", ""]),
    ],
)
def test_any_value_can_be_a_partition(tmp_path, kind, values):
    gold = "gold:\n  t:\n    sql: select p, sum(n) as n from silver group by 1\n    partition: {column: p, from: p}\n"
    feed = Feed(tmp_path, f"feed: f\ncolumns:\n  p: {kind}\n  n: int\n{gold}")
    for n in (1, 2):
        feed.land(f"{n}.csv", "p,n\n" + "".join(f"{value},{n}\n" for value in values))
        feed.run()
    assert feed.rows("gold/t", "p", "n") == [(p, 3) for p in sorted(set(feed.column("silver", "p")), key=repr)]
    assert feed.sql("select count(distinct p), sum(n)::int from t") == [(len(values) - 1, 3 * len(values))]
    feed("withdraw", "1.csv", "--note", "x")
    assert feed.column("gold/t", "n") == [2] * len(values)


def test_no_gold_table_is_published_until_all_pass(payments):
    other = (
        "  total:\n    sql: select sum(amount) as s from silver\n    gates: {output.small: {measure: max(s), max: 5}}\n"
    )
    payments.edit("\nalerts:", other + "\nalerts:")
    payments.land("1.csv", payments_csv(("a", 9, 1)))
    payments.run(expect=2)
    assert not (payments.root / "gold").exists()
    payments.run("--waive", "output.small", "--note", "checked")
    assert payments.column("gold/total", "s") == [9] and revenue(payments) == {1: "9.00"}


def test_a_restore_is_recorded_and_the_next_run_catches_up(payments):
    for number in (1, 2):
        payments.land(f"{number}.csv", payments_csv((f"k{number}", number, number)))
        payments.run()
    payments("gold", "--restore", 0, "--note", "report is frozen")
    assert revenue(payments) == {1: "1.00"}
    [latest] = payments("audit history", "--limit", 1, "--json").json
    assert (latest["command"], latest["note"], latest["facts"]["silver_version"]) == (
        "restore",
        "report is frozen",
        "0",
    )
    payments("audit verify")
    assert "no version 9" in payments("gold", "--restore", 9, "--note", "x", expect=1).err
    payments.run()
    assert revenue(payments) == {1: "1.00", 2: "2.00"}


@pytest.mark.parametrize("engine", ["sail", pytest.param("spark", marks=pytest.mark.spark)])
def test_silver_is_read_from_before_its_last_checkpoint(payments, engine):
    def deliver(day, command):
        payments(command, "--files", payments.land("1.csv", payments_csv(("a", day, day))))

    for day in (1, 2, 3, 4):
        deliver(day, "run")
    deliver(5, "bronze")
    payments("silver")
    DeltaTable(payments.root / "silver").create_checkpoint()
    payments("audit verify", "--engine", engine)
    payments("gold", "--engine", engine)
    assert revenue(payments) == {5: "5.00"}
