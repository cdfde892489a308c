"""The taxi pipeline in plain PySpark and delta-spark, or with spark-expectations doing the validation.

Usage: taxi_on_pyspark.py LANDING ZONES LAKE MIN_ROWS plain|tuned|expectations
"""

import sys
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

SETTINGS = Path(__file__).parents[2] / "conf" / "spark.properties"
NEEDED = ("spark.jars.packages", "spark.sql.extensions", "spark.sql.catalog.spark_catalog", "spark.driver.memory")
IN_WINDOW = "tpep_pickup_datetime >= timestamp_ntz'2024-01-01' and tpep_pickup_datetime < timestamp_ntz'2024-04-01'"


def start(lake: str, is_tuned: bool) -> SparkSession:
    lines = [line.split(None, 1) for line in SETTINGS.read_text().splitlines() if line and line[0] != "#"]
    settings = {name: value for name, value in lines if is_tuned or name in NEEDED}
    settings |= {"spark.sql.session.timeZone": "UTC", "spark.sql.warehouse.dir": lake}
    return SparkSession.builder.config(map=dict(settings)).getOrCreate()


def split(spark: SparkSession, bronze: DataFrame, lake: str, min_rows: int) -> None:
    reason = F.when(F.col("PULocationID").isNull(), "null_pickup_zone")
    reason = reason.when(~F.coalesce(F.expr(IN_WINDOW), F.lit(False)), "pickup_outside_window")
    tagged = bronze.withColumn("reason", reason).withColumn("is_valid", F.col("reason").isNull())
    [totals] = tagged.agg(F.count("*"), F.count_if(F.col("PULocationID").isNull()), F.max("trip_distance")).collect()
    assert totals[0] >= min_rows and totals[1] == 0
    tagged.where("is_valid").drop("is_valid", "reason").write.format("delta").save(f"{lake}/silver")
    tagged.where("not is_valid").write.format("delta").save(f"{lake}/silver_error")


def split_by_expectations(spark: SparkSession, bronze: DataFrame, min_rows: int) -> None:
    from spark_expectations.config.user_config import Constants
    from spark_expectations.core.expectations import SparkExpectations, WrappedDataFrameWriter

    checks = [
        ("row_dq", "null_pickup_zone", "PULocationID", "PULocationID is not null", "drop"),
        ("row_dq", "pickup_outside_window", "tpep_pickup_datetime", IN_WINDOW, "drop"),
        ("agg_dq", "volume", "VendorID", f"count(*) > {min_rows - 1}", "fail"),
        ("agg_dq", "distance_range", "trip_distance", "max(trip_distance) < 200", "ignore"),
    ]
    rules = spark.createDataFrame(
        [
            ("taxi", "default.silver", *check, "validity", check[1], True, False, True, False, 0, "@", False, "medium")
            for check in checks
        ],
        "product_id string, table_name string, rule_type string, rule string, column_name string, expectation string, "
        "action_if_failed string, tag string, description string, enable_for_source_dq_validation boolean, "
        "enable_for_target_dq_validation boolean, is_active boolean, enable_error_drop_alert boolean, "
        "error_drop_threshold int, query_dq_delimiter string, enable_querydq_custom_output boolean, priority string",
    )
    writer = WrappedDataFrameWriter().mode("append").format("delta")
    expectations = SparkExpectations(
        product_id="taxi",
        rules_df=rules,
        stats_table="default.dq_stats",
        stats_table_writer=writer,
        target_and_error_table_writer=writer,
        stats_streaming_options={Constants.se_enable_streaming: False},
    )
    expectations.with_expectations(target_table="default.silver", write_to_table=True)(lambda: bronze)()


def main(landing: str, zones_file: str, lake: str, min_rows: str, kind: str) -> None:
    spark = start(lake, kind == "tuned")

    def read(name: str) -> DataFrame:
        return spark.read.format("delta").load(f"{lake}/{name}")

    spark.read.parquet(landing).write.format("delta").save(f"{lake}/bronze")
    zones = spark.read.csv(zones_file, header=True).select(F.col("LocationID").cast("int"), "Zone")
    bronze = read("bronze")
    assert bronze.join(zones, bronze.PULocationID == zones.LocationID, "left_anti").count() == 0
    if kind == "expectations":
        split_by_expectations(spark, bronze, int(min_rows))
    else:
        split(spark, bronze, lake, int(min_rows))

    silver, cents = read("silver"), F.col("total_amount").cast("decimal(18,2)")
    [cleaned] = silver.agg(F.count("*"), F.sum(cents)).collect()
    assert cleaned[0] + read("silver_error").count() == bronze.count()
    hour, day = F.date_trunc("hour", "tpep_pickup_datetime").cast("timestamp_ntz"), F.to_date("tpep_pickup_datetime")
    gold = (
        silver.join(F.broadcast(zones), silver.PULocationID == zones.LocationID, "inner")
        .groupBy("PULocationID", "Zone", hour.alias("pickup_hour"), day.alias("pickup_date"))
        .agg(F.count("*").alias("trips"), F.sum(cents).alias("revenue"))
        .repartition("pickup_date")  # Otherwise each of 200 tasks writes a file for each day.
        .cache()
    )
    sums = F.sum("trips"), F.sum("revenue")
    assert tuple(gold.agg(*sums).collect()[0]) == tuple(cleaned)
    gold.write.format("delta").partitionBy("pickup_date").save(f"{lake}/gold/zone_hour")
    assert tuple(read("gold/zone_hour").agg(*sums).collect()[0]) == tuple(cleaned)


if __name__ == "__main__":
    main(*sys.argv[1:])
