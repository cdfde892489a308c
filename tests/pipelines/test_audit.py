import hashlib
import json
import re
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.feeds import payments_csv, revenue

GOLD = "gold/daily_revenue"


@pytest.fixture
def feed(payments):
    payments.run_ids = []
    files = [[("a", 1, 1), ("b", -2, 1), ("z", 9, 9)], [("", 1, 1)], [("c", 3, 1), ("d", 4, 2)]]
    for number, rows in enumerate(files):
        payments.land(f"{number}.csv", payments_csv(*rows))
        payments.run_ids.append(payments.run(expect=None).summary["run_id"])
    return payments


def test_history_joins_each_version_to_its_run(feed):
    versions = feed("audit history", "--table", "gold", "--json").json
    assert [(each["version"], each["run_id"], each["gates_passed"]) for each in versions] == [
        (1, feed.run_ids[2], 4),
        (0, feed.run_ids[0], 4),
    ]
    assert versions[0]["files"] == [str(feed.landing / "2.csv")]
    assert feed.sql(f"select text from contracts where contract_digest = '{versions[0]['contract']}'") == [
        (feed.contract.read_text(),)
    ]
    assert feed.sql("select status from runs order by started_at") == [("published",), ("aborted",), ("published",)]
    assert feed.sql("select sum(revenue) from daily_revenue", "--as-of", "daily_revenue=0") == [("10.00",)]


def test_the_evidence_page_stands_alone_and_escapes_what_users_wrote(feed):
    feed("withdraw", "2.csv", "--note", "<script>alert(1)</script>")
    page = feed("audit history", "--html").out
    assert all(run_id in page for run_id in feed.run_ids)
    assert "<script" not in page and "&lt;script&gt;" in page and "://" not in page


def test_any_past_run_can_be_proved_also_after_upkeep(feed):
    feed("maintain")
    stopped, changed = (feed("audit prove", run_id, "--json").json for run_id in feed.run_ids[1:])
    assert stopped["unchanged"] and stopped["tables"][0]["rows_after"] == 2
    assert not changed["unchanged"] and "changed gold/daily_revenue" in changed["verdict"]
    assert [changed["tables"][0][name] for name in ("rows_added", "rows_removed")] == [2, 1]


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[40] ^= 1
    path.write_bytes(content)


def first_file(feed, table):
    added = (
        json.loads(line).get("add")
        for line in (feed.root / table / f"_delta_log/{0:020}.json").read_text().splitlines()
    )
    return feed.root / table / next(filter(None, added))["path"]


@pytest.mark.parametrize(
    ("tamper", "said"),
    [
        (lambda f: write_deltalake(f.root / GOLD, f.table(GOLD).slice(0, 1), mode="append"), f"{GOLD} version 2"),
        (lambda f: DeltaTable(f.root / "silver").delete("transaction_id = 'a'"), "silver version 2"),
        (lambda f: flip_a_byte(first_file(f, "silver")), "silver version 0: .* was altered"),
        (lambda f: flip_a_byte(first_file(f, "bronze")), "bronze version 0: .* was altered"),
        (lambda f: first_file(f, GOLD).unlink(), f"{GOLD} version 0: .* is missing"),
        (lambda f: DeltaTable(f.root / "ledger/runs").delete("status = 'aborted'"), "ledger/runs version .* no run"),
    ],
    ids=["gold appended", "silver deleted", "silver byte", "bronze byte", "old gold file", "ledger"],
)
def test_verify_names_the_table_and_version_that_was_tampered_with(feed, tamper, said):
    assert "The promises hold" in feed("audit verify").out
    tamper(feed)
    assert re.search(said, feed("audit verify", expect=1).out)


def forge(feed, name, change):
    """Swap a file's rows inside the commit that added it, under a name that fits its digest."""
    old = first_file(feed, name)
    sink = pa.BufferOutputStream()
    pq.write_table(change(pq.read_table(old, partitioning=None)), sink)
    new = old.with_name(f"part-{hashlib.sha256(sink.getvalue()).hexdigest()[:32]}.parquet")
    new.write_bytes(sink.getvalue())
    for entry in (feed.root / name / "_delta_log").glob("*.json"):
        text = entry.read_text().replace(old.name, new.name)
        entry.write_text(text.replace(f'"size":{old.stat().st_size},', f'"size":{new.stat().st_size},'))


@pytest.mark.parametrize(
    ("table", "column", "value", "failing"),
    [
        ("silver", "customer_id", "someone", {"accounted"}),
        ("silver", "transaction_id", "same", {"accounted", "once"}),
        (GOLD, "currency", "EUR", {"reconciled"}),
        ("quarantine", "status", "redriven", {"once"}),
    ],
)
def test_verify_recomputes_the_promises_where_the_log_looks_right(payments, table, column, value, failing):
    payments.land("1.csv", payments_csv(("a", 1, 1), ("b", 2, 1), ("c", -1, 1)))
    payments.run()
    forge(payments, table, lambda t: t.set_column(t.column_names.index(column), column, pa.repeat(value, t.num_rows)))
    assert {
        check["name"] for check in payments("audit verify", "--json", expect=1).json["checks"] if check["problems"]
    } == failing


def test_nothing_is_built_on_a_table_that_was_changed_by_hand_until_it_is_repaired(feed):
    DeltaTable(feed.root / "silver").delete("transaction_id = 'a'")
    assert "Version 2 of silver was not written by Sluice" in feed.run(expect=1).err
    feed("maintain", "--repair")
    flip_a_byte(first_file(feed, "silver"))
    assert "altered" in feed("audit verify", expect=1).out
    feed("silver", "--rebuild")
    feed.run()
    assert revenue(feed) == {1: "4.00", 2: "4.00", 9: "9.00"}
    # The commit that was made by hand stays in the history, and so in the report.
    checks = {check["name"]: check["problems"] for check in feed("audit verify", "--json", expect=1).json["checks"]}
    assert checks["commits"] and "altered" not in str(checks) and not checks["accounted"] + checks["reconciled"]


def test_a_gold_row_is_traced_to_its_files_and_corrections(feed):
    feed("redrive", "--where", "true", "--set", "amount = 2", "--note", "sign")
    steps = feed("audit trace", "--gold", "daily_revenue", "--where", "day = '2024-03-01'", "--json").json
    assert [(step["file"][-5:], step["silver_rows"], step["note"]) for step in steps] == [
        ("0.csv", 1, None),
        ("2.csv", 1, None),
        ("0.csv", 1, "sign"),
    ]
    [original] = feed.column("quarantine", "quarantine_id")
    assert [step["corrects"] for step in feed("audit trace", original, "--json").json] == [None, original]


def test_maintain_removes_orphans_and_what_is_older_than_the_window_and_nothing_else(feed):
    orphan = first_file(feed, "silver").with_name(f"part-{'0' * 32}.parquet")
    orphan.write_bytes(b"left by a dead run")
    feed("maintain")
    assert not orphan.exists()
    assert len(feed.rows(GOLD, version=0)) == 2
    feed("audit verify")

    entry = feed.root / GOLD / f"_delta_log/{1:020}.json"
    long_ago = int((time.time() - 2600 * 86_400) * 1000)
    entry.write_text(re.sub(r'"deletionTimestamp":\d+', f'"deletionTimestamp":{long_ago}', entry.read_text()))
    before = len(list((feed.root / GOLD).glob("day=*/*")))
    feed("maintain")
    assert len(list((feed.root / GOLD).glob("day=*/*"))) == before - 1
    assert revenue(feed) == {1: "4.00", 2: "4.00", 9: "9.00"}
    feed("audit verify")


def test_compaction_changes_no_row_and_makes_no_work_for_the_next_run(payments, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sluice.lakehouse.tables.data_files.FILE_BYTES", 1)
        patch.setattr("sluice.bronze.formats.delimited._BLOCK_BYTES", 1)
        payments.land("1.csv", payments_csv(("a", 1, 1), ("b", 2, 1), ("c", -3, 2), ("d", 3, 2)))
        payments.run()
    rows = payments.rows("silver")
    assert len(DeltaTable(payments.root / "silver").file_uris()) == 3
    payments("maintain")
    assert len(DeltaTable(payments.root / "silver").file_uris()) == 1 and payments.rows("silver") == rows
    assert payments.run().status == "unchanged"
    payments("audit verify")


def test_a_version_of_gold_names_the_files_and_waivers_of_earlier_layers(payments):
    payments.land("1.csv", payments_csv(("a", 1, 1)))
    payments.run()
    payments.land("2.csv", payments_csv(("", 1, 1)))
    payments.land("3.csv", payments_csv(("b", 1, 1)))
    payments("bronze", "--files", payments.landing)
    payments("silver", "--waive", "input.key_present", "--note", "why")
    run_id = payments("gold").summary["run_id"]
    [version] = payments("audit history", "--table", "gold", "--limit", 1, "--json").json
    assert sorted(path[-5:] for path in version["files"]) == ["2.csv", "3.csv"]
    assert (version["command"], version["waived"]) == ("gold", ["input.key_present"])
    page = payments("audit history", "--table", "gold", "--limit", 1, "--html").out
    assert "filtered. It lists only the newest 1 version of gold" in page
    assert "is filtered" not in payments("audit history", "--html").out
    assert run_id in payments("audit prove", run_id[-8:]).out
