import contextlib
import gzip
import json
import os
import resource
import shutil
import subprocess
import sys
import zlib

import pytest

from sluice.bronze import landing
from sluice.lakehouse.storage.lock import locked
from tests.feeds import SLUICE, Feed, payments_csv, process, revenue

pytestmark = pytest.mark.thorough
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="It takes root to mount a small disk.")


def test_a_second_run_says_who_holds_the_lock_and_another_feed_goes_on(payments, tmp_path):
    payments.land("1.csv", payments_csv(("a", 1, 1)))
    other = Feed(tmp_path / "other", "feed: other\ncolumns: {amount: int}\n")
    other.lake = payments.lake
    with locked(str(payments.root / "_lock"), "run 42 of a colleague", 0):
        assert "locked by run 42 of a colleague" in payments.run("--wait", "200ms", expect=1).err
        other("run", "--files", payments.landing, "--wait", "0s")
    assert payments.run("--wait", "0s").status == "published"


def test_racing_runs_all_land_once_and_a_reader_sees_only_whole_versions(payments):
    payments.land("0.csv", payments_csv(*((f"first{day}", 1, day) for day in range(1, 21))))
    payments.run()
    files = [
        payments.land(f"{n}.csv", payments_csv(*((f"k{n}-{day}", 1, day) for day in range(1, 21)))) for n in (1, 2)
    ]
    runs = [subprocess.Popen([SLUICE, *payments.arguments("run", "--files", file)]) for file in (*files, *files)]
    while any(run.poll() is None for run in runs):
        seen = revenue(payments)
        assert len(seen) == 20 and len(set(seen.values())) == 1
    assert [run.returncode for run in runs] == [0] * 4
    assert set(revenue(payments).values()) == {"3.00"}
    payments("audit verify")


def test_a_row_that_routing_loses_is_caught_before_any_commit(payments, monkeypatch):
    monkeypatch.setattr("sluice.silver.route.split._without", lambda rows, positions: rows.slice(2))
    payments.land("1.csv", payments_csv(("a", 1, 1), ("b", -1, 1), ("c", 1, 1)))
    assert payments.run(expect=2).summary["failed_critical"] == ["recon.good_plus_quarantined"]
    assert not (payments.root / "silver/_delta_log").exists()


@pytest.mark.parametrize("vanishes", [False, True])
def test_an_input_that_changes_during_the_run_fails_it_and_lands_nothing(payments, monkeypatch, vanishes):
    path, read = payments.land("1.csv", payments_csv(("a", 1, 1))), landing.read_typed

    def after_a_change(*arguments):
        path.unlink() if vanishes else path.write_text(payments_csv(("a", 2, 1)))
        return read(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(landing, "read_typed", after_a_change)
        assert f"{path} changed or vanished" in payments.run(expect=1).err
    assert not (payments.root / "bronze/_delta_log").exists()
    path.write_text(payments_csv(("a", 3, 1)))
    payments.run()
    assert revenue(payments) == {1: "3.00"}


@contextlib.contextmanager
def small_disk(folder):
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("This machine does not let a test mount a small disk.")
    try:
        yield lambda options: subprocess.run(["mount", "-o", f"remount,{options}", folder], check=True)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@needs_root
def test_a_full_disk_and_an_unwritable_lake_fail_clearly_and_lose_nothing(taxi):
    with small_disk(taxi.lake) as remount:
        remount("ro")
        assert "Read-only file system" in taxi.run("--period", "2024Q1", expect=1).err
        failures = 0
        for kilobytes in (8, 30, 150, 330, 420, 560, 700, 900, 1100):
            remount(f"rw,size={kilobytes}k")
            result = taxi.run("--period", "2024Q1", expect=None)
            assert result.code == 0 or (result.code == 1 and "The disk is full" in result.err), result.err
            failures += result.code
            remount("size=8m")
            taxi.run("--period", "2024Q1")
            assert sum(taxi.column("gold/zone_hour", "trips")) == 9594
            taxi("audit verify")
            shutil.rmtree(taxi.root)
        assert failures >= 6


def bomb():
    packer = zlib.compressobj(9, wbits=31)
    return (packer.compress(b"1" * 2**26) + packer.flush()) * 40


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("line.csv", lambda: b"id\n" + b"x" * (17 << 20), "Line 2 is over the limit of 16 MiB"),
        ("line.jsonl", lambda: b'{"id": "' + b"x" * (17 << 20) + b'"}', "Line 1 is over the limit of 16 MiB"),
        ("wide.csv", lambda: b"id" + b",c" * 100_000 + b"\n", "the limit is 2,000"),
        ("deep.json", lambda: gzip.compress(b'[{"id":' + b"[" * 10**6), "too deep"),
        ("bomb.csv.gz", bomb, "over the limit of 2 GiB"),
    ],
    ids=["long line", "long record", "columns", "nesting", "unpacked size"],
)
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path, name, content, said):
    path = Feed(tmp_path, "feed: f\ncolumns: {id: string}\n").land(name, content())
    # The reader alone: an engine reserves address space that it never uses.
    script = (
        "import json, sys; from sluice.bronze.typed_rows import *\n"
        "try: list(read_typed(sys.argv[1], {'id': Column(type='string')}, Reading()).tables())\n"
        "except Unreadable as error: print(json.dumps(str(error)))"
    )

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (768 << 20, 768 << 20))

    environment = {**os.environ, "ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"}
    assert said in json.loads(process(sys.executable, "-c", script, path, preexec_fn=cap, env=environment).out)
