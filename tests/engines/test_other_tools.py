"""Real delta-spark keeps up, and reads, the tables that Sluice writes."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from deltalake import DeltaTable
from pyspark import inheritable_thread_target

import sluice
from sluice.lakehouse.engines.choice import choose_engine
from tests.engines.twins import assert_same_tables, twin
from tests.feeds import PAYMENTS, Feed, payments_csv, revenue

pytestmark = pytest.mark.spark
NOTE = ("--note", "why")
SALES = """
feed: sales
key: [id]
columns: {id: int, seq: int, shop: string, amount: int, at: timestamp}
changes: {sequence: seq}
rules: {negative: {expect: amount > 0}}
gold:
  by_shop:
    sql: select shop, sum(amount) as amount from current group by 1
    partition: {column: shop, from: shop}
"""
SHOPS = ["New York", "50% off", "a/b=c", "Zoë: #1+"]


def sales(*rows):
    return "id,seq,shop,amount,at\n" + "".join(
        f"{key},{seq},{SHOPS[key % 4]},{amount},2024-03-01T12:00:00Z\n" for key, seq, amount in rows
    )


@pytest.fixture
def spark():
    return choose_engine("spark").session


def keep_up(spark, feed):
    spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", "false")
    spark.conf.set("spark.databricks.delta.optimize.zorder.checkStatsCollection.enabled", "false")
    spark.conf.set("spark.databricks.delta.snapshotPartitions", "1")
    spark.conf.set("spark.sql.sources.parallelPartitionDiscovery.parallelism", "1")

    def of_table(folder):
        table, delta = f"delta.`{folder}`", DeltaTable(folder)
        fields = [each.name for each in delta.schema().fields if each.name not in delta.metadata().partition_columns]
        spark.sql(f"alter table {table} set tblproperties ('delta.setTransactionRetentionDuration' = '0 seconds')")
        spark.sql(f"optimize {table}")
        spark.sql(f"optimize {table} zorder by (`{'amount' if 'amount' in fields else fields[0]}`)")
        spark.sql(f"vacuum {table} retain 0 hours")
        spark._jvm.org.apache.spark.sql.delta.DeltaLog.forTable(spark._jsparkSession, str(folder)).checkpoint()

    with ThreadPoolExecutor(3) as pool:
        list(
            pool.map(inheritable_thread_target(spark)(of_table), (log.parent for log in feed.root.rglob("_delta_log")))
        )


def test_upkeep_of_every_table_between_runs_changes_nothing(tmp_path, spark):
    untouched = Feed(tmp_path, SALES)
    kept_up = twin(untouched, "kept up")

    def on_both(*command):
        assert untouched(*command).counts == kept_up(*command).counts
        assert_same_tables(untouched, kept_up)
        kept_up("audit verify")

    run = ("run", "--files", untouched.landing)
    untouched.land("1.csv", sales(*((key, 1, 40 - key) for key in range(44))))
    untouched.land("2.csv", sales((1, 2, 500), (2, 2, "x"), (50, 1, 7)))
    on_both(*run)
    keep_up(spark, kept_up)
    kept_up("audit verify")
    assert kept_up(*run).status == "unchanged"
    untouched.edit("amount > 0", "amount > 5")
    untouched.land("3.csv", sales((3, 2, 9), (50, 1, 7), (51, 1, 8)))
    on_both(*run)
    assert min(kept_up.column("silver", "amount")) == 6
    on_both("redrive", "--reason", "invalid_value", "--set", "amount = 60", *NOTE)
    on_both("withdraw", "2.csv", *NOTE)
    shown = spark.read.format("delta").load(str(kept_up.root / "gold/by_shop")).select("shop").collect()
    assert sorted(shop for (shop,) in shown) == sorted(SHOPS)
    kept_up("maintain")
    kept_up("audit verify")


def test_a_change_feed_reader_follows_a_correction_and_a_new_column(payments, spark):
    copies = {"silver": [], "gold/daily_revenue": []}

    def follow():
        for name, copy in copies.items():

            def apply(changes, _, copy=copy, amount="amount" if name == "silver" else "revenue"):
                for row in changes.orderBy("_commit_version", "_change_type").collect():
                    (copy.remove if row._change_type == "delete" else copy.append)(row[amount])

            stream = spark.readStream.format("delta").option("readChangeFeed", "true").load(str(payments.root / name))
            kept = str(payments.folder / "checkpoints" / name)
            query = stream.writeStream.foreachBatch(apply).option("checkpointLocation", kept)
            query.trigger(availableNow=True).start().awaitTermination()
        assert sorted(copies["silver"]) == sorted(payments.column("silver", "amount"))
        assert sorted(map(str, copies["gold/daily_revenue"])) == sorted(revenue(payments).values())

    payments.land("1.csv", payments_csv(("a", 1, 1), ("b", 2, 2), ("c", -4, 2)))
    payments.run()
    follow()
    payments.land("1.csv", payments_csv(("b", 20, 2), ("a", 1, 1), ("c", -4, 2)))
    payments.run()
    payments.edit("  currency:", "  fee: {type: int, optional: true}\n  currency:")
    payments.run()
    payments("redrive", "--where", "true", "--set", "amount = 4", *NOTE)
    follow()
    assert revenue(payments) == {1: "1.00", 2: "24.00"}


def test_spark_in_new_york_reads_a_timestamp_partition_and_the_catalogs_names(tmp_path, spark):
    feed = Feed(tmp_path, SALES.replace("shop, sum", "at, sum").replace("shop, from: shop", "at, from: at"))
    feed.land("1.csv", sales((1, 1, 5), (2, 1, -1)))
    for _ in range(2):
        feed.run("--engine", "spark", "--catalog", "shop")
    try:
        spark.conf.set("spark.sql.session.timeZone", "America/New_York")
        [(seconds,)] = spark.sql("select unix_timestamp(at) from shop.sales_by_shop").collect()
        assert seconds == datetime(2024, 3, 1, 12, tzinfo=UTC).timestamp()
        assert [row.id for row in spark.sql("select id from shop.sales_quarantine").collect()] == [2]
        other = twin(feed, "other")
        assert "names another table" in other.run("--engine", "spark", "--catalog", "shop", expect=1).err
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
        spark.sql("drop schema shop cascade")
    feed("audit verify")


def test_for_each_batch_counts_a_replayed_batch_once(tmp_path, spark):
    feed = Feed(tmp_path, PAYMENTS.replace("key: [transaction_id]\n", ""))
    feed.land("1.json", json.dumps({"transaction_id": "a", "amount": 1.25, "paid_at": "2024-03-01T23:30:00Z"}))
    stream = spark.readStream.schema("transaction_id string, amount decimal(9,2), paid_at timestamp")
    statuses = []

    def load(rows, batch_id):
        statuses.append(sluice.run(feed.contract, rows, batch_id=batch_id, lake=feed.lake, engine=spark).status)

    for attempt in "12":
        query = stream.json(str(feed.landing)).writeStream.foreachBatch(load).trigger(availableNow=True)
        query.option("checkpointLocation", str(tmp_path / attempt)).start().awaitTermination()
    assert statuses == ["published", "unchanged"] and revenue(feed) == {1: "1.25"}
