import grp
import os
import re
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.feeds import PAYMENTS, Feed

SECRET = "4111SECRET1111"
FILE = (
    "transaction_id,amount,paid_at,card_number,remark\n"
    f"good,1,2024-03-01,5500,\n{SECRET},{SECRET},2024-03-01,{SECRET},{SECRET}\n{SECRET},cut\n"
)
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="It takes root to act as another user.")


@pytest.fixture
def public_folder():
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


def can_read(folder, **groups):
    files = [str(path) for path in folder.rglob("*") if path.is_file()]
    assert files
    reads = [subprocess.run(["cat", path], user=65534, group=65534, capture_output=True, **groups) for path in files]
    [verdict] = {read.returncode == 0 for read in reads}
    return verdict


@needs_root
@pytest.mark.parametrize("has_stewards", [False, True])
def test_another_user_reads_gold_and_silver_and_nothing_restricted(public_folder, has_stewards):
    group = next(group for group in grp.getgrall() if group.gr_gid not in (0, 65534))
    more = f"quarantine: {{root: vault, group: {group.gr_name}}}\n" if has_stewards else ""
    feed = Feed(public_folder, PAYMENTS + more)
    feed.land("1.csv", FILE)
    feed.run()
    (public_folder / "out").mkdir()
    feed("quarantine export", public_folder / "out/rows.xlsx")
    quarantine = public_folder / "vault/payments/quarantine" if has_stewards else feed.root / "quarantine"
    for name in ("gold", "silver", "ledger/runs"):
        assert can_read(feed.root / name, extra_groups=[])
    for folder in (feed.root / "bronze", quarantine, public_folder / "out"):
        assert not can_read(folder, extra_groups=[])
        assert can_read(folder, extra_groups=[group.gr_gid]) == has_stewards


def test_a_secret_in_a_bad_row_is_nowhere_but_in_the_restricted_data_files(payments):
    payments.land("1.csv", FILE)
    payments.land("headless.csv", f"{SECRET},1,2024-03-01\n")
    results = [
        payments.run(),
        payments("redrive", "--where", "true", "--set", "amount = transaction_id::int", "--note", "x", expect=1),
        payments("redrive", "--where", "true", "--note", "x"),
        payments("maintain"),
        *(payments(command) for command in ("status", "quarantine summary", "audit verify")),
        payments("audit history", "--html"),
    ]
    assert not any(SECRET in result.out + result.err for result in results)
    holders = set()
    for path in (path for path in payments.lake.rglob("*") if path.is_file()):
        text = (
            str(pq.read_table(path, partitioning=None).to_pylist()) if path.suffix == ".parquet" else path.read_text()
        )
        if SECRET in text:
            holders.add((path.relative_to(payments.root).parts[0], path.parent.name.partition("=")[0]))
    assert holders == {("bronze", "_delivery"), ("bronze", "_raw"), ("quarantine", "_delivery")}
    assert stat.S_IMODE((payments.root / "_scratch").stat().st_mode) == 0o700


def test_an_engines_error_does_not_quote_the_row(payments):
    payments.edit("sum(amount) as revenue", "sum(cast(transaction_id as int)) as revenue")
    payments.land("1.csv", f"transaction_id,amount,paid_at\n{SECRET},1,2024-03-01\n")
    result = payments.run(expect=2)
    assert "gold.daily_revenue" in result.err and SECRET not in result.err + result.out
    assert SECRET not in str(payments.sql("from delivery_events") + payments.sql("from runs"))


def test_sensitive_columns_are_masked_until_a_recorded_reveal(payments):
    payments.edit("\nalerts:", "  cards: {sql: select upper(card_number) as card from silver}\n\nalerts:")
    payments.edit("gates:\n", "gates:\n  input.card: {measure: max(cast(card_number as int)), max: 1, level: warn}\n")
    payments.land(
        "1.csv",
        "transaction_id,amount,paid_at,card_number,other\na,1,2024-03-01,5500,\nb,ERROR,2024-03-01,5500,5500\nc,5500\n",
    )
    assert payments.run().gate("input.card")["observed"] == "***"
    asks = [
        ("quarantine list", "--json"),
        *(("sql", f"select * exclude (_delivery) from {table}") for table in ("bronze", "silver")),
        ("sql", "select card from cards"),
    ]
    for ask in asks:
        assert "5500" not in re.sub(r"q-\w+|/\S+", "", payments(*ask).out)
    assert payments("quarantine list", "--json").json[0]["amount"] == "ERROR"
    assert "Add --reveal" in payments("quarantine list", "--where", "card_number = '5500'", expect=1).err
    assert (
        "masked"
        in payments("redrive", "--where", "true", "--set", "currency = card_number", "--note", "x", expect=1).err
    )
    assert not (payments.root / "ledger/reveals").exists()
    for ask in asks:
        assert "5500" in payments(*ask, "--reveal").out
    assert payments.sql("select command from reveals order by revealed_at") == [("quarantine list",)] + [("sql",)] * 3


@pytest.mark.parametrize(
    "query", ["copy (select 1) to 'x.csv'", "select 1; select 2", "from read_text('/etc/hostname')"]
)
def test_sql_only_reads_the_feed(payments, query):
    payments.run()
    assert "error:" in payments("sql", query, expect=1).err


def test_a_gate_or_a_reconciliation_on_gold_shows_no_sensitive_value(tmp_path):
    feed = Feed(
        tmp_path,
        """
        feed: f
        columns: {salary: {type: int, sensitive: true}}
        gold:
          t:
            sql: select max(salary) as top from silver
            reconcile: {recon.top: {gold: max(top), silver: max(salary)}}
            gates: {output.top: {measure: max(top), max: 1, level: warn}}
        """,
    )
    feed.land("1.csv", "salary\n876543219\n")
    result = feed.run()
    assert result.gate("recon.top")["passed"]
    assert "543219" not in (result.out + result.err + str(feed.sql("from runs"))).replace(",", "")


@pytest.mark.parametrize(
    "now", ["pan: {type: string, sensitive: true, aliases: card}", "other: {type: int, sensitive: false}"]
)
def test_a_column_stays_masked_after_it_is_renamed_or_dropped(tmp_path, now):
    feed = Feed(tmp_path, "feed: f\ncolumns:\n  n: int\n  card: {type: string, sensitive: true}\n")
    feed.land("1.csv", f"n,card\n1,{SECRET}\nx,{SECRET}\n")
    feed.run()
    feed.edit("card: {type: string, sensitive: true}", now)
    feed.run()
    shown = [feed("sql", f"from {name}", "--as-of", f"{name}=0") for name in ("silver", "quarantine")]
    assert all("***" in each.out and SECRET not in each.out for each in (*shown, feed("quarantine list")))
