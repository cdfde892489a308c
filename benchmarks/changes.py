"""Changes into many keys, derived columns, and a folder of feeds."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake

from benchmarks import inputs
from benchmarks.bench import PAYMENTS, ROOT, SLUICE, Bench
from benchmarks.timing import Cost

ACCOUNTS = """
feed: accounts
key: [id]
columns: {id: bigint, seq: bigint, owner: string, balance: bigint}
changes: {sequence: seq, history: true}
rules: {overdrawn: {expect: balance >= 0}}
"""


def _accounts(path: Path, ids: np.ndarray, seq: int) -> Path:
    random = np.random.default_rng(seq)
    owners = pa.array(random.integers(0, 200_000, len(ids))).cast(pa.string())
    columns = {
        "id": ids,
        "seq": np.full(len(ids), seq),
        "owner": owners,
        "balance": random.integers(0, 10**6, len(ids)),
    }
    pq.write_table(pa.table(columns), path)
    return path


def _loaded(bench: Bench, keys: int) -> tuple[Path, Path]:
    bench.work.mkdir(parents=True, exist_ok=True)
    (contract := bench.work / "accounts.yaml").write_text(ACCOUNTS)
    first = _accounts(bench.work / f"accounts{keys}.parquet", np.arange(keys), 1)
    cost = bench.first_run(f"accounts{keys}", contract, "--files", first, repeats=1)
    bench.report(f"the first load of {keys:,} keys, with history", cost, "", "", "", None)
    return contract, first


def _changed(bench: Bench, contract: Path, keys: int, count: int) -> tuple[Cost, Path]:
    """The keys are drawn evenly, so that every file holds some."""
    file = _accounts(bench.work / "changes.parquet", np.random.default_rng(0).choice(keys, count, replace=False), 2)
    return bench.on_a_copy(f"accounts{keys}", [SLUICE, "run", contract, "--files", file]), file


def merged(bench: Bench) -> None:
    def total(table: Path) -> int:
        return int(pa.table(DeltaTable(table).scan(["balance"]))[0].to_numpy().sum())

    contract, first = _loaded(bench, 5_000_000)
    ours, file = _changed(bench, contract, 5_000_000, 100_000)
    our_total = total(bench.work / "copy/accounts/current")
    shutil.rmtree(bench.work / "merged", ignore_errors=True)
    write_deltalake(bench.work / "merged", pq.read_table(first))
    theirs = bench.on_a_copy("merged", [sys.executable, ROOT / "benchmarks/peers/merge_on_delta_rs.py", file])
    if our_total != total(bench.work / "copy"):
        raise SystemExit("Sluice and the MERGE disagree.")
    bench.at_most("100,000 changes into 5M keys, with history", ours, theirs, "a bare delta-rs MERGE", 2)


def many_keys(bench: Bench) -> None:
    few, many = (_changed(bench, _loaded(bench, keys)[0], keys, 1000)[0] for keys in (5_000_000, 50_000_000))
    bench.at_most("1,000 changes into 50M keys", many, few, "into 5M", 2)


def derived(bench: Bench) -> None:
    file, contract = inputs.payments_csv(bench.work / "usual.csv", 1_000_000, 4), bench.work / "derived.yaml"
    contract.write_text(PAYMENTS.read_text() + "derive: {currency: upper(currency), cents: amount * 100}\n")
    plain, ours = (bench.first_run("usual", each, "--files", file) for each in (PAYMENTS, contract))
    bench.at_most("1M payments with two derived columns", ours, plain, "without", None)


def twenty_feeds(bench: Bench) -> None:
    folder = bench.work / "twenty"
    for number in range(20):
        inputs.payments_csv(folder / f"in{number}/1.csv", 10_000, number)
        text = PAYMENTS.read_text().replace("feed: payments", f"feed: p{number}")
        (folder / f"p{number}.yaml").write_text(text.replace("landing/payments", f"in{number}"))
    one, every = (bench.first_run("feeds", each) for each in (folder / "p0.yaml", folder))
    bench.at_most("a folder of 20 feeds of 10,000 rows", every, one, "one of them", None)
