"""Generated inputs. Each is made once per work folder."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from sluice.pipelines.demo.sample_trips import month_of_trips

# The rows and the stray pickups of the real first quarter of 2024.
QUARTER = {"2024-01": (2_964_624, 15), "2024-02": (3_007_526, 2), "2024-03": (3_582_628, 4)}


def quarter(folder: Path, times: int = 1, seed: int = 0) -> Path:
    if not folder.exists():
        folder.mkdir(parents=True)
        for month, (rows, strays) in QUARTER.items():
            parts = (month_of_trips(month, rows, strays, seed + part) for part in range(times))
            with pq.ParquetWriter(
                folder / f"{month}.parquet", month_of_trips(month, 1).schema, compression="zstd"
            ) as file:
                for part in parts:
                    file.write_table(part)
    return folder


def payments(rows: int, seed: int, bad_share: float = 0.001, days: range = range(30)) -> pa.Table:
    """Ids are random, so that no reader can skip files by them."""
    random = np.random.default_rng(seed)

    def text(prefix: str, numbers: np.ndarray) -> pa.Array:
        return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")

    cents = random.integers(1, 50_000, rows) * np.where(random.random(rows) < bad_share, -1, 1)
    seconds = np.sort(random.integers(days.start * 86_400, days.stop * 86_400, rows))
    return pa.table(
        {
            "transaction_id": text("T", random.integers(10**17, 10**18, rows)),
            "customer_id": text("C", random.integers(0, 200_000, rows)),
            "amount": pa.array(cents / 100).cast(pa.decimal128(18, 2), safe=False),
            "currency": pa.array(["USD", "EUR", "GBP"]).take(random.integers(0, 3, rows)),
            "paid_at": pa.array(seconds + 1_704_067_200, pa.timestamp("s", "UTC")),
        }
    )


def csv(path: Path, rows: pa.Table) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.csv.write_csv(rows, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    return path


def payments_csv(path: Path, rows: int, seed: int, bad_share: float = 0.001, days: range = range(30)) -> Path:
    return path if path.exists() else csv(path, payments(rows, seed, bad_share, days))


def payments_json(path: Path, rows: int, seed: int) -> Path:
    """The amount is a number, and the rest is text."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w") as file:
            for batch in payments(rows, seed).to_batches(100_000):
                for key, customer, amount, currency, at in zip(
                    *(e.cast(pa.string()).to_pylist() for e in batch), strict=True
                ):
                    file.write(
                        f'{{"transaction_id": "{key}", "customer_id": "{customer}", "amount": {amount}, '
                        f'"currency": "{currency}", "paid_at": "{at}"}}\n'
                    )
    return path
