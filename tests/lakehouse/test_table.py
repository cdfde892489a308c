from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from deltalake import CommitProperties, DeltaTable, Transaction
from deltalake.exceptions import DeltaError

from sluice.lakehouse.ledger.records import Records
from sluice.lakehouse.ledger.runs import RunRecord, Status
from sluice.lakehouse.tables.data_files import Layout, write_files
from sluice.lakehouse.tables.table import FORMAT_VERSION, Author, Table
from tests.feeds import payments_csv


def test_a_second_writer_fails_instead_of_rebasing(tmp_path):
    layout, author = Layout(str(tmp_path), pa.schema([("n", pa.int64())])), Author("run", "me")
    Table("t", layout.uri, 7).commit(author, layout, [])
    one, other = Table("t", layout.uri, 7), Table("t", layout.uri, 7)
    assert one.version == other.version == 0
    one.commit(author, layout, write_files(layout, None, [pa.table({"n": [1]})]))
    with pytest.raises(DeltaError):
        other.commit(author, layout, write_files(layout, None, [pa.table({"n": [2]})]))
    assert pa.table(DeltaTable(tmp_path).scan())["n"].to_pylist() == [1]


def test_every_table_carries_its_format_its_retention_and_the_run(payments):
    payments.land("a.csv", payments_csv(("a", 1, 1)))
    run_id = payments.run().summary["run_id"]
    logs = list(payments.root.rglob("_delta_log"))
    assert len(logs) >= 6
    for table in (DeltaTable(log.parent) for log in logs):
        assert table.transaction_version("sluice.format") == FORMAT_VERSION
        assert table.metadata().configuration["delta.deletedFileRetentionDuration"] == "interval 2557 days"
        assert table.metadata().configuration["delta.logRetentionDuration"] == "interval 2557 days"
        assert {commit["userMetadata"] for commit in table.history()} == {run_id}


def test_a_table_of_a_later_format_is_left_alone(payments):
    payments.land("a.csv", payments_csv(("a", 1, 1)))
    payments.run()
    table = DeltaTable(payments.root / "silver")
    later = CommitProperties(app_transactions=[Transaction("sluice.format", FORMAT_VERSION + 1)])
    table.create_write_transaction([], "append", table.schema(), ["_delivery"], commit_properties=later)
    assert "Upgrade Sluice" in payments.run(expect=1).err


def test_the_ledger_stays_in_few_files_and_loses_no_run(payments):
    for _ in range(45):
        payments.run()
    assert len(DeltaTable(payments.root / "ledger/runs").file_uris()) <= 17
    assert payments.column("ledger/runs", "status") == ["unchanged"] * 45


def test_a_ledger_record_of_any_size_comes_back_whole(tmp_path):
    records = Records(Table("runs", str(tmp_path), 7), RunRecord)
    at = datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC)
    small = RunRecord("1", "run", Status.FAILED, "é", "", "d", at)
    large = replace(small, ended_at=at.replace(microsecond=7), waived=["a", ""], good=2**40, gates="x" * 5_000_000)
    records.append(Author("1", "someone"), [small, large])
    assert records.read() == [small, large]
