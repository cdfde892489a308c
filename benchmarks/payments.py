"""Feeds without a period: large, many, old, bad, wide and watched."""

import itertools
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa

import sluice
from benchmarks import inputs
from benchmarks.bench import PAYMENTS, ROOT, SLUICE, Bench, require_agreement
from benchmarks.timing import Cost, median

AGED_RUNS = 2000


def large_csv(bench: Bench) -> None:
    file = inputs.payments_csv(bench.work / "5m.csv", 5_000_000, 1)
    ours = bench.first_run("csv", PAYMENTS, "--files", file)
    peer = [sys.executable, ROOT / "benchmarks/peers/on_dataframely.py", "payments", file, bench.work / "csv-peer"]
    theirs = bench.fresh("csv-peer", peer)
    require_agreement(bench.work / "csv/payments", bench.work / "csv-peer", "daily_revenue")
    bench.at_most("5M-row CSV with a key", ours, theirs, "dataframely", 0.67)
    share = ours.megabytes / theirs.megabytes
    bench.report("its memory", "", "dataframely", f"{share:.2f}x the memory", "under 0.5x", share < 0.5)
    lines = bench.first_run("lines", PAYMENTS, "--files", inputs.payments_json(bench.work / "5m.jsonl", 5_000_000, 1))
    require_agreement(bench.work / "lines/payments", bench.work / "csv-peer", "daily_revenue")
    bench.at_most("the same rows as JSON Lines", lines, ours, "the CSV", 1.3)


def huge_csv(bench: Bench) -> None:
    if not (file := bench.work / "5gb.csv").exists():
        with file.open("wb") as whole:
            for seed in itertools.takewhile(lambda _: whole.tell() < 5 * 10**9, itertools.count()):
                part = inputs.csv(bench.work / "part.csv", inputs.payments(2_000_000, seed)).read_bytes()
                whole.write(part.partition(b"\n")[2] if seed else part)
    cost = bench.first_run("huge", PAYMENTS, "--files", file, repeats=1)
    bench.report("a CSV of 5 GB, with a key", cost, "", "", "under 1.5 GB", cost.megabytes * 2**20 < 1.5e9)


def small_files(bench: Bench) -> None:
    for number in range(1000):
        inputs.payments_csv(bench.work / f"small/{number}.csv", 1000, number)
    bench.under(
        "1,000 files of 1,000 rows", bench.first_run("many", PAYMENTS, "--files", bench.work / "small", repeats=1), 15
    )


def known_files(bench: Bench) -> None:
    folder, lake = bench.work / "known", bench.work / "known-lake"
    command: list[object] = [SLUICE, "run", PAYMENTS, "--files", folder, "--lake", lake]
    if not lake.exists():
        for number in range(10_000):
            inputs.payments_csv(folder / f"{number}.csv", 5, number, 0)
        median(command, 1)
    bench.under("nothing new among 10,000 files", median(command, 5), 1)


def _age(work: Path, first: int) -> None:
    for number in range(first, first + 100):
        day = number // 20
        file = inputs.payments_csv(work / f"aging/{number}.csv", 5000, 10_000 + number, days=range(day, day + 1))
        assert sluice.run(PAYMENTS, files=[file], lake=work / "aging-lake").exit_code == 0


def aged(bench: Bench) -> None:
    """Making the lake takes half an hour, once per work folder."""
    if not (bench.work / "aged").exists():
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            list(pool.map(_age, [bench.work] * (AGED_RUNS // 100), range(0, AGED_RUNS, 100)))
        (bench.work / "aging-lake").rename(bench.work / "aged")
    # Making the lake fills quarantine fast enough for the hourly alert, which is not what is timed here.
    subprocess.run([SLUICE, "status", PAYMENTS, "--check", "--lake", bench.work / "aged"], capture_output=True, env={})
    file = inputs.payments_csv(bench.work / "one_more.csv", 1000, 7, days=range(99, 100))
    first, later = (
        bench.first_run("young", PAYMENTS, "--files", file),
        bench.on_a_copy("aged", [SLUICE, "run", PAYMENTS, "--files", file]),
    )
    bench.at_most("1,000 rows after 2,000 runs and 10M keys", later, first, "the first run", 2)
    for command in (["status"], ["audit", "history"]):
        bench.under(
            f"{' '.join(command)} there", median([SLUICE, *command, PAYMENTS, "--lake", bench.work / "aged"], 5), 1
        )


def bad_rows(bench: Bench) -> None:
    def run(name: str, rows: int, bad_share: float) -> Cost:
        return bench.first_run(
            name, PAYMENTS, "--files", inputs.payments_csv(bench.work / f"{name}.csv", rows, 3, bad_share)
        )

    bench.at_most("1.1M rows, 95% bad", run("bad", 1_100_000, 0.95), run("clean", 1_100_000, 0), "clean", 2)
    for command in (["quarantine", "summary"], ["quarantine", "list"], ["audit", "history"]):
        cost = median([SLUICE, *command, PAYMENTS, "--lake", bench.work / "bad"], 5)
        bench.under(f"{' '.join(command)}, 1M rows in quarantine", cost, 1)
    run("all-bad", 100_000, 1)
    redrive = bench.on_a_copy(
        "all-bad", [SLUICE, "redrive", PAYMENTS, "--where", "true", "--set", "amount = -amount", "--note", "x"]
    )
    bench.at_most("re-drive of 100,000", redrive, run("all-clean", 100_000, 0), "a clean file", 2)


def shapes(bench: Bench) -> None:
    """Files of about the size of a million payments, in other shapes."""
    usual = inputs.payments_csv(bench.work / "usual.csv", 1_000_000, 4)
    base, text, random = (
        bench.first_run("usual", PAYMENTS, "--files", usual),
        PAYMENTS.read_text(),
        np.random.default_rng(0),
    )

    def variant(work: str, contract: str, file: Path) -> None:
        (bench.work / "variant.yaml").write_text(contract)
        bench.at_most(
            work, bench.first_run("variant", bench.work / "variant.yaml", "--files", file), base, "1M payments", None
        )

    wide = inputs.payments(70_000, 5)
    for number in range(195):
        wide = wide.append_column(f"c{number}", pa.array(random.integers(0, 10_000, len(wide))))
    columns = "".join(f"  c{number}: int\n" for number in range(195))
    variant(
        "200 columns", text.replace("columns:\n", "columns:\n" + columns), inputs.csv(bench.work / "wide.csv", wide)
    )
    long = inputs.payments(6500, 6)
    long = long.set_column(1, "customer_id", pa.array([random.bytes(5000).hex() for _ in range(len(long))]))
    variant("strings of 10 kB", text, inputs.csv(bench.work / "long.csv", long))
    rules = "".join(
        f"  r{number}: {{expect: \"amount <> {number} and customer_id <> 'C{number}'\"}}\n" for number in range(47)
    )
    variant("50 rules", text.replace("rules:\n", "rules:\n" + rules), usual)


def watched(bench: Bench) -> None:
    folder = bench.work / "watched"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "in").mkdir(parents=True)
    command, waits = [SLUICE, "watch", PAYMENTS, "--files", folder / "in", "--lake", folder / "lake"], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as watch:
        assert watch.stdout and watch.stdout.readline()
        for number in range(7):
            inputs.payments_csv(folder / f"in/{number}.csv", 1000, number)
            landed = time.perf_counter()
            assert '"published"' in watch.stdout.readline()
            waits.append(time.perf_counter() - landed)
        watch.terminate()
    bench.under(
        f"1,000 rows to gold under watch: the worst of 7, median {statistics.median(waits):.2f} s",
        Cost(max(waits), 0),
        2,
    )
