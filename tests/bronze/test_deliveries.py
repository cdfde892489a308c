from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.feeds import Feed, payments_csv

PLAIN = "feed: f\ncolumns:\n  id: string\n  n: int\n"


def test_the_same_bytes_or_rows_are_not_counted_twice(tmp_path):
    feed = Feed(tmp_path, PLAIN)
    feed.land("a.csv", "id,n\na,1\nb,2\n")
    feed.run()
    feed.land("copy.csv", "id,n\na,1\nb,2\n")
    feed.land("saved_again.csv", "N;ID\r\n2.0;b\r\n1;a\r\n")
    assert feed.run().status == "unchanged"
    feed.land("same_sums_other_rows.csv", "id,n\na,2\nb,1\n")
    feed.run()
    assert feed.rows("silver", "id", "n") == [("a", 1), ("a", 2), ("b", 1), ("b", 2)]


def test_markers_hidden_and_temporary_names_are_ignored_and_an_open_file_waits(payments):
    for name in ("_SUCCESS", ".a.csv.crc", "b.csv.tmp", "c.csv.part", "~$d.csv", "_temporary/0/e.csv", "f.done"):
        payments.land(name, payments_csv((name, 1, 1)))
    with open(payments.landing / "slow.csv", "w") as slow:
        slow.write(payments_csv(("a", 1, 1)))
        slow.flush()
        result = payments("run", "--files", payments.landing, payments.landing / "*.csv*")
        assert result.status == "unchanged" and "still being written" in result.err
    assert payments.run().counts == (1, 1, 0)


def test_a_bad_file_is_set_aside_once_and_tried_again_when_its_bytes_or_the_columns_change(payments):
    payments.land("empty.csv", "")
    payments.land("dates.csv", "transaction_id,amount,paid_at\na,1,01/02/2024\n")
    assert payments.run(expect=2).summary["failed_critical"] == ["input.readable"]
    assert payments.run().status == "unchanged"
    payments.edit("type: timestamp\n", "type: timestamp\n    format: day_first\n")
    assert payments.run().counts == (1, 1, 0)
    assert payments.column("gold/daily_revenue", "day") == [date(2024, 2, 1)]
    payments.land("empty.csv", payments_csv(("b", 1, 1)))
    assert payments.run().counts == (1, 1, 0)
    assert payments.states() == [("dates.csv", "accepted"), ("empty.csv", "accepted"), ("empty.csv", "superseded")]


def test_a_file_with_the_contracts_schema_enters_byte_for_byte_unless_a_value_is_invalid(tmp_path):
    feed = Feed(tmp_path, "feed: f\ncolumns: {x: double}\n")
    pq.write_table(pa.table({"x": [1.0, None]}), feed.landing / "good.parquet")
    pq.write_table(pa.table({"x": [2.0, float("nan"), float("-inf")]}), feed.landing / "nan.parquet")
    assert feed.run().counts == (5, 3, 2)
    for table in ("bronze", "silver"):
        stored = [path.read_bytes() for path in (feed.root / table).glob("_delivery=*/*.parquet")]
        assert (feed.landing / "good.parquet").read_bytes() in stored
    assert feed.rows("quarantine", "_line", "reason", "_rescued") == [
        (2, "invalid_value:x", '{"x":"nan"}'),
        (3, "invalid_value:x", '{"x":"-inf"}'),
    ]


def test_a_contract_may_gain_a_column_a_rule_and_a_wider_type(tmp_path):
    feed = Feed(tmp_path, PLAIN + "gold:\n  total: {sql: select sum(n) as n from silver}\n")
    feed.land("a.csv", "id;n;Paid On;fee\na;1;13/02/2024;1,5\nb;3000000000;01/02/2024;1.234\nc;2;soon;2\nd;x;;\n")
    pq.write_table(pa.table({"id": ["e"], "n": pa.array([5], pa.int32())}), feed.landing / "b.parquet")
    result = feed.run()
    assert result.counts == (5, 3, 2) and "kept in _rescued: Paid On, fee" in result.err
    ids = feed.column("quarantine", "quarantine_id")

    feed.edit("  n: int\n", "  n: bigint\n  paid_on: date\n  fee: decimal(9,2)\n  at: timestamp_ntz\n")
    feed.run()
    assert [
        (id, n, day and day.isoformat(), fee) for id, n, day, fee in feed.rows("silver", "id", "n", "paid_on", "fee")
    ] == [
        ("a", 1, "2024-02-13", 1.5),
        ("b", 3_000_000_000, "2024-02-01", 1234),
        ("e", 5, None, None),
    ]
    assert feed.rows("quarantine", "id", "reason") == [("c", "invalid_value:paid_on"), ("d", "invalid_value:n")]
    assert set(ids) & set(feed.column("quarantine", "quarantine_id"))

    feed.edit("gold:", "rules:\n  small: {expect: n < 100}\ngold:")
    feed.run()
    assert feed.column("gold/total", "n") == [6]
    assert feed.rows("silver", "id", version=0) == [("a",), ("c",), ("e",)]
    feed("audit verify")


def test_a_dropped_column_is_kept_and_any_type_gives_what_arrived(tmp_path):
    feed = Feed(tmp_path, PLAIN)
    path = feed.land("a.csv", "id,n\na,007\n")
    feed.run()
    path.unlink()
    feed.edit("n: int", "n: string")
    feed.run()
    assert feed.column("silver", "n") == ["007"]
    feed.edit("  n: string\n", "")
    feed.run()
    assert feed.rows("bronze", "id", "_rescued") == [("a", '{"n":"007"}')]


@pytest.mark.parametrize(
    ("zones", "cause"),
    [("1,A\n2,B\n1,C\n", "1 is repeated, on lines 2 and 4"), ("1,A\nx,B\n", "invalid LocationID"), ("", "no rows")],
)
def test_a_faulty_lookup_is_refused(taxi, zones, cause):
    path = taxi.folder / "zones.csv"
    path.write_text("LocationID,Zone\n" + zones)
    result = taxi.run("--period", "2024Q1", "--lookup", f"zones={path}", expect=1)
    assert cause in result.err and str(path) in result.err
    assert not (taxi.root / "silver").exists()
