import shlex
from datetime import date, datetime

import duckdb
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from sluice.pipelines.demo.sample_trips import month_of_trips, write_month
from tests.feeds import sluice

Q1 = ("--period", "2024Q1")
GOLD = ("PULocationID", "Zone", "pickup_hour", "trips", "revenue")


def expected_gold(feed, files):
    query = f"""
        select PULocationID, Zone, date_trunc('hour', tpep_pickup_datetime), count(*), sum(total_amount::decimal(18, 2))
        from read_parquet({list(map(str, files))})
        join '{feed.folder}/taxi_zone_lookup.csv' on PULocationID = LocationID
        where year(tpep_pickup_datetime) = 2024 group by all"""
    return sorted(duckdb.sql(query).fetchall(), key=repr)


def test_a_quarter_is_published_and_gold_equals_an_independent_query(taxi):
    result = taxi.run(*Q1)
    assert result.status == "published" and result.counts == (9600, 9594, 6)
    assert (result.summary["rules"], result.summary["rules_passed"]) == (10, 9)
    assert not result.gate("input.distance_range")["passed"]
    assert taxi.rows("gold/zone_hour", *GOLD) == expected_gold(taxi, taxi.months)
    strays = [row + 1 for row, at in enumerate(pq.read_table(taxi.months[0])[1].to_pylist()) if at.year == 2009]
    assert taxi.sql(f"select _line from quarantine where _source_file = '{taxi.months[0]}' order by 1") == [
        (n,) for n in strays
    ]


def test_a_short_march_is_stopped_and_changes_no_byte(taxi):
    taxi.run(*Q1)
    before = taxi.bytes_under("gold", "silver", "quarantine")
    short = write_month(taxi.folder / "other", "2024-03", 100)
    stopped = taxi("run", *Q1, "--files", *taxi.months[:2], short, expect=2)
    assert stopped.status == "aborted" and stopped.summary["failed_critical"] == ["input.volume"]
    assert "observed 6,500, expected at least 9,000" in stopped.err and "untouched" in stopped.err
    assert taxi.bytes_under("gold", "silver", "quarantine") == before
    assert "left gold unchanged" in taxi("audit prove", stopped.summary["run_id"]).out
    for line in (line for line in stopped.err.splitlines() if "See the rows" in line):
        assert "VendorID" in sluice(*shlex.split(line.partition("sluice ")[2])).out

    again = taxi.run(*Q1)
    assert again.status == "unchanged" and again.counts == (9600, 9594, 6)
    assert all(span["before"] == span["after"] for span in again.summary["versions"].values())


def test_a_corrected_march_replaces_the_old_one_alone(taxi):
    taxi.run(*Q1)
    before = taxi.bytes_under("bronze", "silver")
    march = pq.read_table(taxi.months[2])
    pq.write_table(march.filter(pc.field("tpep_pickup_datetime") < datetime(2024, 3, 31)), taxi.months[2])
    result = taxi.run(*Q1)
    assert len([path for path in taxi.bytes_under("bronze", "silver").keys() - before if path.endswith("parquet")]) == 2
    assert date(2024, 3, 31) not in taxi.column("gold/zone_hour", "pickup_date")
    assert taxi.rows("gold/zone_hour", *GOLD) == expected_gold(taxi, taxi.months)
    assert result.gate("output.revenue_range")["observed"] == float(sum(taxi.column("gold/zone_hour", "revenue")))
    assert sorted(taxi.column("quarantine", "status")) == ["open"] * 6 + ["superseded"] * 2


@pytest.mark.parametrize(
    ("fault", "code", "said"),
    [
        ("renamed", 2, "lacks total_amount (closest: total_amt)"),
        ("missing", 2, "no rows for 2024-02"),
        ("same bytes", 0, "given twice"),
        ("saved again", 0, "same rows"),
        ("both versions", 2, "given twice"),
        ("cut short", 2, "cut short"),
        ("unknown zone", 2, "input.referential_zone"),
    ],
)
def test_a_faulty_quarter_names_its_cause_and_leaves_gold(taxi, fault, code, said):
    taxi.run(*Q1)
    before, february, extra = taxi.bytes_under("gold", "silver"), taxi.months[1], taxi.landing / "extra.parquet"
    rows = pq.read_table(february)
    {
        "renamed": lambda: pq.write_table(rows.rename_columns({"total_amount": "total_amt"}), february),
        "missing": february.unlink,
        "same bytes": lambda: extra.write_bytes(february.read_bytes()),
        "saved again": lambda: pq.write_table(rows.sort_by("fare_amount"), extra, compression="gzip"),
        "both versions": lambda: pq.write_table(month_of_trips("2024-02", 3100, seed=5), extra),
        "cut short": lambda: february.write_bytes(february.read_bytes()[:5000]),
        "unknown zone": lambda: pq.write_table(rows.set_column(7, "PULocationID", pc.add(rows[7], 1000)), february),
    }[fault]()
    for _ in range(2):
        assert said in taxi.run(*Q1, expect=code).err
    taxi("silver", *Q1, expect=code)
    assert taxi.bytes_under("gold", "silver") == before


def test_layers_run_one_at_a_time_and_a_waiver_is_recorded(taxi):
    taxi("bronze", *Q1, "--files", *taxi.months[:2])
    taxi("silver", *Q1, expect=2)
    assert "--note" in taxi("silver", *Q1, "--waive", "input.volume", expect=1).err
    taxi("silver", "--waive", "input.volume", "--note", "March is late")
    taxi("gold")
    assert taxi.rows("gold/zone_hour", *GOLD) == expected_gold(taxi, taxi.months[:2])
    assert taxi("audit history", "--table", "silver", "--json").json[0]["waived"] == ["input.volume"]


def test_periods_stand_side_by_side_and_one_that_gold_stopped_blocks_no_other(taxi):
    taxi.run(*Q1)
    rich = pq.read_table(taxi.months[2])
    pq.write_table(rich.set_column(16, "total_amount", pc.multiply(rich[16], 100)), taxi.folder / "rich.parquet")
    stopped = taxi("run", *Q1, "--files", *taxi.months[:2], taxi.folder / "rich.parquet", expect=2)
    assert stopped.summary["failed_critical"] == ["output.revenue_range"]
    second = [write_month(taxi.folder / "q2", f"2024-0{month}", 3200) for month in (4, 5, 6)]
    assert taxi("run", "--period", "2024Q2", "--files", *second).counts == (9600, 9600, 0)
    assert taxi.rows("gold/zone_hour", *GOLD) == expected_gold(taxi, taxi.months + second)
    assert "already published for 2024Q1" in taxi.run("--period", "2024Q3", expect=1).err
    taxi("audit verify")


def test_a_tighter_gate_judges_the_same_files_again(taxi):
    taxi.run(*Q1)
    taxi.edit("min: 9000\n", "min: 20000\n")
    assert taxi.run(*Q1, expect=2).summary["failed_critical"] == ["input.volume"]


def test_a_stray_is_corrected_into_its_period(taxi):
    taxi.run(*Q1)
    fix = "tpep_pickup_datetime = '2024-02-01 08:00'"
    result = taxi("redrive", "--reason", "pickup_outside_window", "--set", fix, "--note", "clock was reset")
    assert result.counts == (6, 6, 0) and result.gate("input.volume")["observed"] == 9600
    assert sum(taxi.column("gold/zone_hour", "trips")) == 9600
    assert taxi.run(*Q1).status == "unchanged"
    taxi("audit verify")
