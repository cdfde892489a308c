import json
import os
import pty
import re
import signal
import subprocess
import sys

import pytest

from tests.feeds import SLUICE, payments_csv, process, revenue, sluice


def test_the_demo_needs_no_java(tmp_path):
    result = process(SLUICE, "demo", cwd=tmp_path, env={"PATH": "", "HOME": str(tmp_path)})
    assert "published" in result.out and re.search(r"input.volume +critical +61,000", result.out)
    assert " 312,000 " in result.out and " 0.000229508 " in result.out and "--lake" not in result.out + result.err
    assert "(aborted) left gold unchanged" in result.out
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--nonsense"], "unrecognized"),
        ([], "Say which with --period"),
        (["--period", "2024-01"], "not a quarter"),
        (["--period", "2024Q1"], "has no source"),
        (["--period", "2024Q1", "--files", "nothing*.parquet"], "No file found"),
        (["--period", "2024Q1", "--lookup", "zones=nothing.csv"], "Cannot read the lookup zones"),
        (["--waive", "input.volum", "--note", "x"], "Did you mean input.volume"),
    ],
)
def test_a_usage_error_exits_with_one_and_still_ends_in_a_summary(taxi, arguments, said):
    result = taxi("run", *arguments, expect=1)
    assert said in result.err and result.status == "failed"


def test_an_empty_lake_is_named(payments):
    for command in ("status", "quarantine summary", "audit history", "audit verify", "gold"):
        assert "holds no feed payments" in payments(command, expect=1).err
    assert "Cannot read the contract" in sluice("run", "nothing.yaml", expect=1).err


def test_missing_java_is_said_in_one_line(payments):
    payments.land("1.csv", payments_csv(("a", 1, 1)))
    arguments = payments.arguments("run", "--files", payments.landing, "--engine", "spark")
    said = process(SLUICE, *arguments, env={"PATH": ""}, expect=1).summary["message"]
    assert said.startswith("Spark needs Java 17") and "\n" not in said


def test_questions_and_idle_runs_start_no_engine(payments):
    payments.land("1.csv", payments_csv(("a", 1, 1), ("b", -1, 1)))
    payments.run()
    payments.run()
    commands = [
        *(payments.arguments(name) for name in ("status", "quarantine summary", "quarantine list", "audit history")),
        payments.arguments("sql", "select * from silver"),
        payments.arguments("audit prove", "last"),
        payments.arguments("run", "--files", payments.landing),
        payments.arguments("maintain"),
    ]
    script = f"import sys; from sluice.pipelines.cli.main import main; assert not any(map(main, {commands!r}))\n"
    # An engine starts in another thread, and two threads cannot import pyspark at once.
    script += "import sluice.gold.publish, sluice.pipelines.run.stewarding, sluice.silver.route.commit\n"
    process(sys.executable, "-c", script + "assert not {'pyspark', 'pysail'} & set(sys.modules)")


def test_a_terminal_shows_progress_and_no_escape_from_a_file(payments):
    payments.land("1.csv", "transaction_id,amount,paid_at,\x1b[31mred\na,1,2024-03-01,x\n")
    reader, writer = pty.openpty()
    with subprocess.Popen([SLUICE, *payments.arguments("run", "--files", payments.landing)], stderr=writer):
        os.close(writer)
        shown = b""
        while b"published" not in shown:
            shown += os.read(reader, 4096)
    os.close(reader)
    assert b" ... " in shown and b"\x1b[31m" not in shown and b"\\x1b[31mred" in shown


def test_a_watch_that_has_grown_hands_over_to_a_fresh_process(payments, monkeypatch):
    monkeypatch.setenv("SLUICE_WATCH_GROWTH_MB", "0")
    payments.land("payments/1.csv", payments_csv(("a", 1, 1)))
    command = [SLUICE, *payments.arguments("watch", "--settle", "0s")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watch:
        assert '"published"' in watch.stdout.readline()
        assert '"unchanged"' in watch.stdout.readline()
        watch.terminate()
        assert watch.stderr.read().count("Watching") == 2
    assert watch.returncode == 0


def test_watch_takes_what_lands_waits_for_a_writer_and_stops_cleanly(payments):
    (payments.landing / "payments").mkdir()
    with subprocess.Popen([SLUICE, *payments.arguments("watch", "--settle", "50ms")], stdout=subprocess.PIPE) as watch:
        try:

            def next_run():
                summary = json.loads(watch.stdout.readline().removeprefix(b"RUN_SUMMARY "))
                return summary["status"], summary["counts"]["input"]

            assert next_run() == ("unchanged", 0)
            with open(payments.landing / "payments/slow.csv", "w") as slow:
                slow.write(payments_csv(("a", 1, 1)))
                slow.flush()
                payments.land("payments/broken.csv", "<html>")
                assert next_run() == ("aborted", 0)
                payments.land("payments/1.csv", payments_csv(("b", 2, 2)))
                assert next_run() == ("published", 1)
                slow.write("c,3,2024-03-01\n")
            assert next_run() == ("published", 2)
        finally:
            watch.send_signal(signal.SIGTERM)
        assert watch.stdout.read() == b""
    assert watch.returncode == 0
    assert revenue(payments) == {1: "4.00", 2: "2.00"}


def test_the_summary_file_tells_of_this_run_also_when_it_cannot_start(payments):
    path = payments.folder / "out/summary.json"
    payments.land("1.csv", payments_csv(("a", 1, 1)))
    assert payments.run("--summary-file", path).summary | {"exit_code": 0} == json.loads(path.read_text())
    payments.edit("columns:", "colums:")
    payments.run("--summary-file", path, expect=1)
    assert json.loads(path.read_text())["status"] == "failed"
