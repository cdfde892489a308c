"""The taxi quarter: against the peers, ten times as large, corrected, and asked about."""

import functools
import subprocess
import sys
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import inputs
from benchmarks.bench import ROOT, SLUICE, Bench, require_agreement, size_of
from benchmarks.timing import Cost, median
from sluice.pipelines.demo.story import write_small_contract

PEERS = ROOT / "benchmarks" / "peers"
Q1 = ("--period", "2024Q1")


class Quarter:
    def __init__(self, bench: Bench) -> None:
        self.bench, self.contract = bench, write_small_contract(bench.work / "taxi", shrink=1)
        self.landing = inputs.quarter(bench.work / "quarter")

    @functools.cached_property
    def on_sail(self) -> Cost:
        return self.bench.first_run("sail", self.contract, *Q1, "--files", self.landing)

    def peer(self, name: str, command: list[object], *kind: str, repeats: int | None = None) -> Cost:
        work = self.bench.work
        given = [self.landing, self.contract.with_name("taxi_zone_lookup.csv"), work / name, 9_000_000]
        cost = self.bench.fresh(name, [*command, *given, *kind], repeats)
        require_agreement(work / "sail" / "taxi", work / name, "zone_hour")
        return cost

    def faster(self, work: str, ours: Cost, name: str, theirs: Cost, target: float | None) -> None:
        ratio = theirs.seconds / ours.seconds
        aim, is_met = (f"{target}x faster", ratio >= target) if target else ("", None)
        self.bench.report(work, ours, f"{name}: {theirs}", f"{ratio:.2f}x faster", aim, is_met)


def polars(quarter: Quarter) -> None:
    ours, theirs = quarter.on_sail, quarter.peer("dataframely", [sys.executable, PEERS / "on_dataframely.py", "taxi"])
    quarter.faster("quarter on Sail", ours, "dataframely", theirs, 1.7)
    share = ours.megabytes / theirs.megabytes
    quarter.bench.report("its memory", "", "dataframely", f"{share:.2f}x the memory", "under 0.5x", share < 0.5)


def spark(quarter: Quarter) -> None:
    """One try each, since these take minutes."""
    bench, on_sail, script = quarter.bench, quarter.on_sail, PEERS / "taxi_on_pyspark.py"
    ours = bench.first_run("spark", quarter.contract, *Q1, "--files", quarter.landing, "--engine", "spark", repeats=1)
    require_agreement(bench.work / "sail" / "taxi", bench.work / "spark" / "taxi", "zone_hour")
    plain, tuned = (quarter.peer(kind, [sys.executable, script], kind, repeats=1) for kind in ("plain", "tuned"))
    expectations = quarter.peer("expectations", [_own_python(bench.work), script], "expectations", repeats=1)
    quarter.faster("quarter on Sail", on_sail, "plain PySpark", plain, 23)
    quarter.faster("quarter on Sail", on_sail, "Sluice on Spark", ours, 5)
    quarter.faster("quarter on Spark", ours, "plain PySpark", plain, 3.3)
    quarter.faster("quarter on Spark", ours, "PySpark with our settings", tuned, None)
    quarter.faster("quarter on Spark", ours, "spark-expectations", expectations, 2.7)
    size = size_of(bench.work / "spark") / size_of(bench.work / "plain")
    bench.report("its lake", "", "plain PySpark", f"{size:.2f}x the size", "at most 1.2x", size <= 1.2)


def _own_python(work: Path) -> Path:
    """spark-expectations pins an older sqlglot than Sluice needs."""
    python = work / "expectations-venv" / "bin" / "python"
    if not python.exists():
        packages = ["spark-expectations", "jinja2", "pyspark[connect]==4.2.0", "delta-spark==4.4.1", "pandas<3"]
        subprocess.run(["uv", "venv", "-q", "--python", sys.executable, python.parents[1]], check=True)
        subprocess.run(["uv", "pip", "install", "-q", "--compile-bytecode", "--python", python, *packages], check=True)
    return python


def later_runs(quarter: Quarter) -> None:
    bench, full, lake = quarter.bench, quarter.on_sail, ("--lake", quarter.bench.work / "sail")
    *kept, march = sorted(quarter.landing.iterdir())
    trips, corrected = pq.read_table(march), bench.work / "corrected_march.parquet"
    pq.write_table(trips.set_column(10, "fare_amount", pc.add(trips["fare_amount"], 1)), corrected, compression="zstd")
    again = bench.on_a_copy("sail", [SLUICE, "run", quarter.contract, *Q1, "--files", *kept, corrected])
    bench.at_most("one corrected month of three", again, full, "the full run", 0.5)
    verified = median([SLUICE, "audit", "verify", quarter.contract, *lake], bench.repeats)
    bench.at_most("audit verify", verified, full, "the full run", 1)
    bench.under("nothing new", median([SLUICE, "run", quarter.contract, *Q1, "--files", quarter.landing, *lake], 5), 1)
    bench.under("--help", median([SLUICE, "--help"], 5), 0.3)
    bench.under("status", median([SLUICE, "status", quarter.contract, *lake], 5), 1)


def tenfold(quarter: Quarter) -> None:
    bench, full, contract = quarter.bench, quarter.on_sail, quarter.contract.with_name("tenfold.yaml")
    contract.write_text(quarter.contract.read_text().replace("max: 500000000", "max: 5000000000"))
    cost = bench.first_run("tenfold", contract, *Q1, "--files", inputs.quarter(bench.work / "quarter10", 10), repeats=1)
    bench.at_most("ten times the quarter", cost, full, "the quarter", 11)
    bench.report("its memory", f"{cost.megabytes:,.0f} MB", "", "", "under 2 GB", cost.megabytes < 2048)
