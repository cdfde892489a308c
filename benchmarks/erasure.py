"""Erasing subjects, and what later deliveries pay for it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import inputs
from benchmarks.bench import PAYMENTS, SLUICE, Bench
from benchmarks.timing import median
from sluice.pipelines.demo.story import write_small_contract

NOTE = ("--note", "benchmark")


def from_the_quarter(bench: Bench) -> None:
    """The trips get one of 200,000 riders each, so the subject is in all three files."""
    contract, landing = write_small_contract(bench.work / "riders", shrink=1), bench.work / "riders" / "landing"
    contract.write_text(
        contract.read_text().replace("\ncolumns:\n", "\ncolumns:\n  rider: {type: bigint, sensitive: true}\n")
    )
    if not landing.exists():
        landing.mkdir()
        for month in inputs.quarter(bench.work / "quarter").iterdir():
            trips = pq.read_table(month)
            riders = np.random.default_rng(0).integers(0, 200_000, trips.num_rows)
            pq.write_table(trips.add_column(0, "rider", pa.array(riders)), landing / month.name, compression="zstd")
    full = bench.first_run("with-riders", contract, "--period", "2024Q1", "--files", landing)
    erased = bench.on_a_copy("with-riders", [SLUICE, "erase", contract, "--subject", "rider=7", *NOTE])
    bench.at_most("erasing one subject from the quarter", erased, full, "the full run", 1)


def from_a_csv(bench: Bench) -> None:
    def with_cards(name: str, seed: int) -> object:
        rows = inputs.payments(1_000_000, seed)
        cards = pc.binary_join_element_wise("4111-0000-", pc.utf8_lpad(rows["customer_id"], 7, "0"), "")
        return inputs.csv(bench.work / name, rows.append_column("card_number", cards))

    first, second, subjects = with_cards("cards1.csv", 1), with_cards("cards2.csv", 2), bench.work / "subjects.csv"
    subjects.write_text("customer_id\n" + "".join(f"C{number}\n" for number in range(0, 200_000, 200)))
    full = bench.first_run("cards", PAYMENTS, "--files", first)
    erasing: list[object] = [SLUICE, "erase", PAYMENTS, "--subjects", subjects, *NOTE]
    bench.at_most("erasing 1,000 subjects from 1M payments", bench.on_a_copy("cards", erasing), full, "their run", None)
    before = bench.on_a_copy("cards", [SLUICE, "run", PAYMENTS, "--files", second])
    median([*erasing, "--lake", bench.work / "cards"], 1)
    after = bench.on_a_copy("cards", [SLUICE, "run", PAYMENTS, "--files", second])
    bench.at_most("the next 1M, with their rows among them", after, before, "with no erasure", None)
