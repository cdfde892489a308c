"""The taxi and payments pipelines in dataframely, Polars and delta-rs.

Usage: on_dataframely.py taxi LANDING ZONES LAKE MIN_ROWS | payments FILE LAKE
"""

import sys
from datetime import datetime

import dataframely as dy
import polars as pl


class Trips(dy.Schema):
    VendorID = dy.Int32(nullable=True)
    tpep_pickup_datetime = dy.Datetime(nullable=False, min=datetime(2024, 1, 1), max_exclusive=datetime(2024, 4, 1))
    tpep_dropoff_datetime = dy.Datetime(nullable=True)
    passenger_count = dy.Int64(nullable=True)
    trip_distance = dy.Float64(nullable=True)
    RatecodeID = dy.Int64(nullable=True)
    store_and_fwd_flag = dy.String(nullable=True)
    PULocationID = dy.Int32(nullable=False)
    DOLocationID = dy.Int32(nullable=True)
    payment_type = dy.Int64(nullable=True)
    fare_amount = dy.Float64(nullable=True)
    extra = dy.Float64(nullable=True)
    mta_tax = dy.Float64(nullable=True)
    tip_amount = dy.Float64(nullable=True)
    tolls_amount = dy.Float64(nullable=True)
    improvement_surcharge = dy.Float64(nullable=True)
    total_amount = dy.Float64(nullable=True)
    congestion_surcharge = dy.Float64(nullable=True)
    Airport_fee = dy.Float64(nullable=True)


class Payments(dy.Schema):
    transaction_id = dy.String(primary_key=True)
    customer_id = dy.String(nullable=True)
    amount = dy.Decimal(18, 2, nullable=False, min_exclusive=0)
    currency = dy.String(nullable=True)
    paid_at = dy.Datetime(nullable=False, time_zone="UTC")


def split(schema: type[dy.Schema], bronze: pl.DataFrame, lake: str) -> pl.DataFrame:
    silver, failures = schema.filter(bronze, cast=True)
    assert len(silver) + len(failures) == len(bronze)
    silver.write_delta(f"{lake}/silver")
    failures.invalid().write_delta(f"{lake}/quarantine")
    return silver


def publish(gold: pl.DataFrame, path: str, day: str, counted: str, expected: tuple[object, ...]) -> None:
    assert gold.select(pl.sum(counted, "revenue")).row(0) == expected
    gold.write_delta(path, delta_write_options={"partition_by": [day]})
    assert pl.scan_delta(path).select(pl.sum(counted, "revenue")).collect().row(0) == expected


def taxi(landing: str, zones_file: str, lake: str, min_rows: str) -> None:
    bronze, zones = pl.read_parquet(f"{landing}/*.parquet"), pl.read_csv(zones_file).cast({"LocationID": pl.Int32})
    bronze.write_delta(f"{lake}/bronze")
    assert len(bronze) >= int(min_rows) and bronze["PULocationID"].is_in(zones["LocationID"].implode()).all()
    silver, at = split(Trips, bronze, lake), pl.col("tpep_pickup_datetime")
    cents = pl.col("total_amount").cast(pl.Decimal(18, 2))
    gold = (
        silver.lazy()
        .group_by("PULocationID", pickup_hour=at.dt.truncate("1h"), pickup_date=at.dt.date())
        .agg(trips=pl.len().cast(pl.Int64), revenue=cents.sum())
        .join(zones.lazy(), left_on="PULocationID", right_on="LocationID")
        .collect()
    )
    publish(gold, f"{lake}/gold/zone_hour", "pickup_date", "trips", silver.select(pl.len(), cents.sum()).row(0))


def payments(file: str, lake: str) -> None:
    types = {"amount": pl.Decimal(18, 2), "paid_at": pl.Datetime("us", "UTC")}
    bronze = pl.read_csv(file, schema_overrides=types)
    bronze.write_delta(f"{lake}/bronze")
    assert bronze["transaction_id"].count()
    silver = split(Payments, bronze, lake)
    gold = silver.group_by("currency", day=pl.col("paid_at").dt.date()).agg(
        payments=pl.len().cast(pl.Int64), revenue=pl.sum("amount")
    )
    publish(gold, f"{lake}/gold/daily_revenue", "day", "payments", silver.select(pl.len(), pl.sum("amount")).row(0))


if __name__ == "__main__":
    if sys.argv[1] == "taxi":
        taxi(*sys.argv[2:])
    else:
        payments(*sys.argv[2:])
