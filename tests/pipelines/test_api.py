import contextlib
import sys
from datetime import date

import pytest

import sluice
from sluice.lakehouse.engines.choice import choose_engine
from tests.feeds import ROOT, Feed, payments_csv, process, revenue

TRIPS = """
feed: trips
period: {column: day, every: month}
columns: {id: int, zone: int, day: date, tip: {type: int, optional: true}}
lookups:
  zones: {path: zones.csv, key: code, columns: {code: int, name: string}}
rules:
  unknown_zone: {column: zone, lookup: zones}
  outside: {expect: "day >= :period_start and day < :period_end"}
  negative_tip: {column: tip, min: 0, allow_null: true}
gold:
  by_zone:
    function: trips_gold:by_zone
    reconcile:
      recon.trips: {gold: sum(trips), silver: count(*)}
"""
GOLD = """
from pyspark.sql import functions as F

def by_zone(silver, lookups):
    named = silver.join(lookups["zones"], F.col("zone") == F.col("code"), "inner")
    return named.groupBy("name").agg(F.count("*").alias("trips"))
"""
ROWS = [(1, 1, date(2024, 3, 1)), (2, 9, date(2024, 3, 2)), (3, 9, date(2024, 4, 1))]
REASONS = [(1, True, None), (2, False, ["unknown_zone"]), (3, False, ["unknown_zone", "outside"])]


@pytest.fixture
def trips(tmp_path):
    (tmp_path / "zones.csv").write_text("code,name\n1,Airport\n2,Harbour\n")
    (tmp_path / "trips_gold.py").write_text(GOLD)
    feed = Feed(tmp_path, TRIPS)
    feed.land("a.csv", "id,zone,day\n" + "".join(f"{key},{zone},{day}\n" for key, zone, day in ROWS))
    return feed


@pytest.fixture(scope="module")
def session():
    with contextlib.closing(choose_engine("sail")) as engine:
        yield engine.session


@pytest.fixture
def rows(session):
    return session.createDataFrame(ROWS, "id int, zone int, day date")


def verdicts(tagged):
    return sorted((row.id, row.is_valid, row.reasons) for row in tagged.collect())


def test_run_gives_the_summary_and_prints_nothing(payments, capsys):
    file = payments.land("a.csv", payments_csv(("a", 5, 1), ("b", -1, 1)))
    summary = sluice.run(payments.contract, file, lake=payments.lake)
    assert (summary.status, summary.counts.good, summary.counts.quarantined) == (sluice.Status.PUBLISHED, 1, 1)
    assert revenue(payments) == {1: "5.00"}
    assert (
        sluice.run(sluice.load_contract(payments.contract), [file], lake=payments.lake).status
        is sluice.Status.UNCHANGED
    )
    assert capsys.readouterr() == ("", "")


def test_a_gate_shows_in_the_summary_and_can_be_waived(payments):
    file = payments.land("a.csv", payments_csv(("", 5, 1)))
    stopped = sluice.run(payments.contract, file, lake=payments.lake)
    assert (stopped.exit_code, stopped.failed_critical) == (2, ["input.key_present"])
    waived = sluice.run(payments.contract, file, lake=payments.lake, waive=stopped.failed_critical, note="known")
    assert waived.status is sluice.Status.PUBLISHED


def test_gold_from_the_function_that_the_contract_names_or_the_caller_gives(trips):
    def by_number(silver, lookups):
        return silver.groupBy("zone").count().withColumnRenamed("count", "trips")

    def loses_rows(silver, lookups):
        return by_number(silver.where("id < 0"), lookups)

    def run(**more):
        return sluice.run(trips.contract, trips.landing, lake=trips.lake, period="2024-03", **more)

    assert run().status is sluice.Status.PUBLISHED
    assert trips.rows("gold/by_zone") == [("Airport", 1)]
    assert run(gold={"by_zone": loses_rows}).failed_critical == ["recon.trips"]
    assert run(gold={"by_zone": by_number}).status is sluice.Status.PUBLISHED
    assert trips.rows("gold/by_zone") == [(1, 1)]


def test_run_refuses_what_cannot_start(payments, session):
    with pytest.raises(sluice.SluiceError, match="Cannot read the contract"):
        sluice.run(payments.folder / "absent.yaml", lake=payments.lake)
    with pytest.raises(sluice.SluiceError, match="no engine flink"):
        sluice.run(payments.contract, lake=payments.lake, engine="flink")
    with pytest.raises(sluice.SluiceError, match="Spark Connect"):
        sluice.run(payments.contract, lake=payments.lake, engine=session)
    assert not payments.lake.exists()


def test_tag_takes_lookups_and_period_from_the_contract(trips, rows):
    tagged = sluice.tag(rows, trips.contract, period="2024-03")
    assert tagged.columns == ["id", "zone", "day", "is_valid", "reason", "reasons"]
    assert verdicts(tagged) == REASONS


def test_tag_with_a_lookup_frame_doubles_no_row(trips, rows, session):
    zones = session.createDataFrame([(9,), (9,)], "code int")
    tagged = sluice.tag(rows, trips.contract, period="2024-03", lookups={"zones": zones})
    assert verdicts(tagged) == [(1, False, ["unknown_zone"]), (2, True, None), (3, False, ["outside"])]


def test_tag_with_a_lookup_in_a_subquery(trips, rows):
    trips.edit("{column: zone, lookup: zones}", "{expect: zone <= (select max(code) from zones)}")
    assert verdicts(sluice.tag(rows, trips.contract, period="2024-03")) == REASONS


@pytest.mark.parametrize(
    ("change", "asked", "told"),
    [
        (lambda rows: rows, {"period": None}, "Say which with `period`"),
        (lambda rows: rows.withColumnRenamed("zone", "zona"), {}, "read zone.*Did you mean zona"),
        (lambda rows: rows.selectExpr("*", "1 as Reason"), {}, "has a column reason already"),
        (lambda rows: rows, {"lookups": {"zone": "x.csv"}}, "no lookup zone. Did you mean zones"),
    ],
)
def test_tag_refusals(trips, rows, change, asked, told):
    with pytest.raises(sluice.SluiceError, match=told):
        sluice.tag(change(rows), trips.contract, **{"period": "2024-03", **asked})


OWN_SESSION = """
import datetime, sys
from pyspark.sql import SparkSession
import sluice

properties, contract, landing, lake = sys.argv[1:]
settings = dict(line.strip().split(None, 1) for line in open(properties) if line.strip() and line[0] != "#")
spark = SparkSession.builder.config(map=settings).config("spark.sql.session.timeZone", "Asia/Tokyo").getOrCreate()
summary = sluice.run(contract, landing, lake=lake, period="2024-03", engine=spark)
tagged = sluice.tag(spark.createDataFrame({rows}, "id int, zone int, day date"), contract, period="2024-03")
verdicts = sorted((row.id, row.is_valid, row.reasons) for row in tagged.collect())
print((summary.status.value, summary.message, spark.conf.get("spark.sql.session.timeZone"), verdicts))
"""


@pytest.mark.spark
def test_on_a_session_of_ones_own_which_stays_as_it_was(trips):
    arguments = (ROOT / "conf/spark.properties", trips.contract, trips.landing, trips.lake)
    result = process(sys.executable, "-c", OWN_SESSION.format(rows=ROWS), *arguments)
    assert result.out.splitlines()[-1] == repr(("published", None, "Asia/Tokyo", REASONS))
    assert trips.rows("gold/by_zone") == [("Airport", 1)]
    assert trips.column("ledger/runs", "engine") == ["spark"]
