"""Frames and Delta tables as sources. Kafka's tests need a broker, and are in tests/engines."""

import shutil
from datetime import date
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import sluice
from tests.feeds import PAYMENTS, Feed, revenue

FROM_DELTA = PAYMENTS.replace("source: landing/payments", "source: {delta: upstream}")
ACCOUNTS = """
feed: accounts
source: {delta: upstream}
key: [id]
columns: {id: int, balance: int, change_type: string}
changes: {delete_when: "change_type = 'delete'"}
rules: {overdrawn: {expect: balance >= 0}}
gold: {total: {sql: select sum(balance) as balance from current}}
"""
FEED_ON = {"delta.enableChangeDataFeed": "true"}


def paid(*rows):
    ids, amounts, days = zip(*rows, strict=True)
    days = [date(2024, 3, day) for day in days]
    return pa.table({"transaction_id": ids, "amount": [Decimal(str(each)) for each in amounts], "paid_at": days}).cast(
        pa.schema([("transaction_id", pa.string()), ("amount", pa.decimal128(9, 3)), ("paid_at", pa.date32())])
    )


def append(feed, rows, **options):
    write_deltalake(feed.folder / "upstream", rows, mode="append", **options)
    return DeltaTable(feed.folder / "upstream")


def give(feed, frame, batch_id):
    return sluice.run(feed.contract, frame, batch_id=batch_id, lake=feed.lake)


def test_a_retry_of_a_batch_adds_nothing_and_equal_rows_of_another_batch_count(tmp_path):
    feed, rows = Feed(tmp_path, PAYMENTS.replace("key: [transaction_id]\n", "")), paid(("a", 1, 1), ("b", -2, 1))
    first = give(feed, rows, 0)
    assert (first.counts.good, first.counts.quarantined) == (1, 1)
    assert [give(feed, same, 0).status for same in (rows, rows.to_pandas(), rows.take([1, 0]))] == ["unchanged"] * 3
    assert give(feed, rows.slice(0, 0), 1).status == "unchanged"
    give(feed, rows, 2)
    assert revenue(feed) == {1: "2.00"} and feed.table("quarantine").num_rows == 2
    feed("audit verify")


def test_a_frame_keeps_every_digit_or_the_row_is_quarantined(payments):
    give(payments, paid(("a", "1.005", 1), ("b", "1.25", 1)), "x")
    assert revenue(payments) == {1: "1.25"} and payments.column("quarantine", "transaction_id") == ["a"]


def test_other_rows_under_a_used_batch_id_replace_nothing(payments):
    give(payments, paid(("a", 1, 1), ("b", 2, 1)), 0)
    again = give(payments, paid(("a", 4, 1), ("b", 8, 1)), 0)
    assert again.status == "aborted" and revenue(payments) == {1: "3.00"}


def test_a_frame_needs_a_batch_id(payments):
    with pytest.raises(sluice.SluiceError, match="batch_id"):
        give(payments, paid(("a", 1, 1)), None)


def test_a_delta_table_is_read_version_by_version_and_compaction_adds_nothing(tmp_path):
    feed = Feed(tmp_path, FROM_DELTA)
    append(feed, paid(("a", 1, 1), ("b", -2, 1)), partition_by=["paid_at"])
    append(feed, paid(("c", 4, 2)))
    assert feed("run").counts == (3, 2, 1)
    append(feed, paid(("d", 8, 2))).optimize.compact()
    append(feed, paid(("e", 16, 3)))
    assert feed("run").counts == (2, 2, 0)
    DeltaTable(tmp_path / "upstream").optimize.z_order(["amount"])
    assert feed("run").status == "unchanged"
    assert revenue(feed) == {1: "1.00", 2: "12.00", 3: "16.00"}
    feed("audit verify")


def test_a_delete_upstream_is_refused_by_a_feed_without_changes(tmp_path):
    feed = Feed(tmp_path, FROM_DELTA)
    upstream = append(feed, paid(("a", 1, 1), ("b", 2, 1)), configuration=FEED_ON)
    feed("run")
    upstream.delete("transaction_id = 'a'")
    append(feed, paid(("c", 4, 1)))
    assert "updates or deletes rows" in feed("run", expect=1).err
    assert revenue(feed) == {1: "3.00"}


def test_updates_and_deletes_come_by_the_change_data_feed(tmp_path):
    feed = Feed(tmp_path, ACCOUNTS)
    upstream = append(feed, pa.table({"id": [1, 2, 3], "balance": [10, 20, 30]}), configuration=FEED_ON)
    feed("run")
    upstream.update({"balance": "11"}, predicate="id = 1")
    upstream.delete("id = 2")
    upstream.update({"balance": "12"}, predicate="id = 1")
    feed("run")
    assert feed.rows("current", "id", "balance") == [(1, 12), (3, 30)]
    write_deltalake(tmp_path / "upstream", pa.table({"id": [3, 4], "balance": [31, 40]}), mode="overwrite")
    feed("run")
    assert feed.rows("current", "id", "balance") == [(3, 31), (4, 40)] and feed.rows("gold/total") == [(71,)]
    feed("audit verify")


def test_a_table_that_was_made_again_or_vacuumed_is_not_read_past(tmp_path):
    feed = Feed(tmp_path, FROM_DELTA)
    append(feed, paid(("a", 1, 1)))
    feed("run")
    upstream = append(feed, paid(("b", 2, 1)))
    upstream.optimize.compact()
    upstream.vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert "VACUUM" in feed("run", expect=1).err
    (tmp_path / "upstream").rename(tmp_path / "old")
    append(feed, paid(("a", 1, 1)))
    assert "is not the table that this feed has read" in feed("run", expect=1).err
    assert revenue(feed) == {1: "1.00"}


def test_a_version_that_cannot_be_read_lets_no_later_one_pass_it(tmp_path):
    feed = Feed(tmp_path, ACCOUNTS)
    append(feed, pa.table({"id": [1], "balance": [1]}), configuration=FEED_ON)
    feed("run")
    append(feed, pa.table({"id": [2], "balance": [2]}))
    append(feed, pa.table({"id": [3], "balance": [4]}))
    (tmp_path / "upstream/_delta_log/00000000000000000001.json").rename(tmp_path / "away")
    feed("run", expect=None)
    assert feed.rows("gold/total") == [(1,)]


def accounts(*rows):
    return pa.table({"id": [key for key, _ in rows], "balance": [balance for _, balance in rows]})


def test_current_equals_the_table_whatever_a_version_does_to_rows(tmp_path):
    feed = Feed(tmp_path, ACCOUNTS.replace("'delete'\"}", "'delete'\", history: true}"))
    upstream = append(feed, accounts((1, 10), (2, 20), (3, 30)), configuration=FEED_ON)
    feed("run")
    upstream.update({"id": "12"}, predicate="id = 2")
    append(feed, accounts((3, 35))).delete("balance = 30")
    append(feed, accounts((1, 15))).delete("balance = 15")
    feed("run")
    assert feed.rows("current", "id", "balance") == [(1, 10), (12, 20), (3, 35)]
    states = feed.table("history").num_rows
    write_deltalake(tmp_path / "upstream", accounts((1, 10), (12, -20), (3, 35)), mode="overwrite")
    assert feed("run").counts == (3, 2, 1)
    assert feed.rows("gold/total") == [(65,)] and feed.table("history").num_rows == states


def test_a_delete_that_the_contract_would_not_know_is_refused(tmp_path):
    feed = Feed(tmp_path, ACCOUNTS.replace("'delete'", "'DELETE'"))
    upstream = append(feed, accounts((1, 10), (2, 20)), configuration=FEED_ON)
    feed("run")
    upstream.delete("id = 2")
    assert "change_type = 'delete'" in feed("run", expect=1).err


def test_a_table_that_was_restored_from_a_backup_is_not_read_past(tmp_path):
    feed = Feed(tmp_path, ACCOUNTS)
    append(feed, accounts((1, 1)))
    shutil.copytree(tmp_path / "upstream", tmp_path / "backup")
    append(feed, accounts((2, 2)))
    feed("run")
    shutil.rmtree(tmp_path / "upstream")
    (tmp_path / "backup").rename(tmp_path / "upstream")
    append(feed, accounts((3, 4)))
    append(feed, accounts((4, 8)))
    assert "has lost versions" in feed("run", expect=1).err


def test_a_waiver_releases_a_held_version(tmp_path):
    feed = Feed(tmp_path, ACCOUNTS + "gates: {input.small: {measure: max(balance), max: 100}}")
    append(feed, accounts((1, 200)))
    assert "--waive input.small" in feed("run", expect=2).err
    feed("run", "--waive", "input.small", "--note", "why")
    assert feed.rows("gold/total") == [(200,)]


@pytest.mark.parametrize(
    ("frame", "said"),
    [
        (pd.DataFrame([["a", "b"]], columns=["transaction_id"] * 2), "two columns transaction_id"),
        (pd.DataFrame({"customer_id": pd.period_range("2024-01", periods=1, freq="M")}), "column customer_id of"),
        (pd.DataFrame({"customer_id": pd.to_timedelta(["1h"])}), "column customer_id of"),
    ],
)
def test_a_frame_that_parquet_would_alter_is_refused(payments, frame, said):
    assert said in give(payments, frame, 0).message
