"""Made-up taxi trips and zones that fit conf/taxi.yaml, for the demo, the tests and the benchmarks."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ZONES = 265


def write_zones(path: Path) -> Path:
    path.write_text("LocationID,Zone\n" + "".join(f"{zone},Zone {zone}\n" for zone in range(1, ZONES + 1)))
    return path


def write_month(folder: Path, month: str, rows: int, strays: int = 0, seed: int = 0) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"yellow_tripdata_{month}.parquet"
    pq.write_table(month_of_trips(month, rows, strays, seed), path, compression="zstd")
    return path


def month_of_trips(month: str, rows: int, strays: int = 0, seed: int = 0) -> pa.Table:
    """In rough order of pickup. `strays` of them are picked up in 2009, and one claims 312,000 miles."""
    random = np.random.default_rng([seed, *map(int, month.split("-"))])
    start, end = (np.array([month], "datetime64[M]") + np.array([0, 1], "timedelta64[M]")).astype("datetime64[s]")
    seconds = np.sort(random.integers(0, (end - start).astype(int), rows))
    pickup = start + np.clip(seconds + random.integers(-900, 900, rows), 0, seconds.max(initial=0)).astype(
        "timedelta64[s]"
    )
    pickup[random.choice(rows, strays, replace=False)] = np.datetime64("2009-01-01T00:10:00")
    miles = random.gamma(1.3, 2.4, rows).round(2)
    fare = (3 + 0.7 * np.ceil(miles * 5 + random.integers(0, 10, rows))).round(2)
    miles[:1] = 312_000
    by_card, unknown = random.random(rows) < 0.8, random.random(rows) < 0.07

    def sometimes(amount: float, share: float) -> np.ndarray:
        return amount * (random.random(rows) < share)

    def zones() -> np.ndarray:
        return ((random.geometric(0.05, rows) * 37) % ZONES + 1).astype("int32")

    charges = {
        "fare_amount": fare,
        "extra": sometimes(1, 0.3) + sometimes(2.5, 0.35),
        "mta_tax": np.full(rows, 0.5),
        "tip_amount": (fare * random.integers(0, 7, rows) * 0.05 * by_card).round(2),
        "tolls_amount": sometimes(6.94, 0.07),
        "improvement_surcharge": np.ones(rows),
    }
    surcharges = {"congestion_surcharge": sometimes(2.5, 0.9), "Airport_fee": sometimes(1.75, 0.08)}
    vendors, ride = (1 + (random.random(rows) < 0.75)).astype("int32"), random.gamma(2, 450, rows).astype("int64")
    return pa.table(
        {
            "VendorID": vendors,
            "tpep_pickup_datetime": pickup.astype("datetime64[us]"),
            "tpep_dropoff_datetime": (pickup + ride.astype("timedelta64[s]")).astype("datetime64[us]"),
            "passenger_count": pa.array(np.minimum(random.geometric(0.72, rows), 6), mask=unknown),
            "trip_distance": miles,
            "RatecodeID": pa.array(np.minimum(random.geometric(0.94, rows), 6), mask=unknown),
            "store_and_fwd_flag": pa.array(["N", "Y"]).take(pa.array(1 * (random.random(rows) < 0.005), mask=unknown)),
            "PULocationID": zones(),
            "DOLocationID": zones(),
            "payment_type": np.where(by_card, 1, 2),
            **charges,
            "total_amount": np.sum([*charges.values(), *surcharges.values()], axis=0).round(2),
            **{name: pa.array(values, mask=unknown) for name, values in surcharges.items()},
        }
    )
