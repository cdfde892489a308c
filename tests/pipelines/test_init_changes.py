import json

import pytest
import yaml

from tests.feeds import Feed, sluice


def initialised(tmp_path, files):
    (tmp_path / "landing").mkdir()
    for name, lines in files.items():
        (tmp_path / "landing" / name).write_text("\n".join(lines) + "\n")
    told = sluice("init", tmp_path / "landing", "--feed", "orders", "--output", tmp_path / "orders.yaml").err
    feed = Feed(tmp_path, tmp_path / "orders.yaml")
    feed.run()
    return feed, yaml.safe_load(feed.contract.read_text()), told


def envelope(op, key, at, state, source):
    row = {"id": key, "customer_id": 7, "status": state, "amount": "1.50"}
    before = {"id": key} if op == "d" else row | {"status": "old"} if op == "u" else None
    return {"before": before, "after": None if op == "d" else row, "source": source(at), "op": op, "ts_ms": 1}


@pytest.mark.parametrize(
    ("source", "wrapped"),
    [
        (lambda at: {"connector": "postgresql", "lsn": at, "ts_ms": 1709251200000}, False),
        (lambda at: {"connector": "mysql", "file": f"bin.{at + 999991:06}", "pos": 4, "row": 0}, True),
    ],
)
def test_debezium_envelopes(tmp_path, source, wrapped):
    events = [("r", 1, 1, "new"), ("c", 2, 2, "new"), ("u", 1, 10, "sent"), ("u", 1, 8, "paid"), ("d", 2, 9, None)]
    records = (envelope(*each, source) for each in events)
    lines = [json.dumps({"schema": {"type": "struct"}, "payload": each} if wrapped else each) for each in records]
    feed, contract, told = initialised(tmp_path, {"1.jsonl": lines})
    assert contract["key"] == ["id"] and "Debezium" in told
    assert feed.rows("current", "id", "status") == [("1", "sent")] and feed.table("history").num_rows == 4
    assert feed.column("gold/totals", "row_count") == [1]


def test_dms_files_with_a_full_load_and_a_key_of_two_columns(tmp_path):
    full = ["loaded,order_id,line,amount", *(f"2024-03-01 00:00:00,{key},1.00" for key in ("1,1", "1,2", "2,1", "2,2"))]
    changes = ["Op,loaded,order_id,line,amount", "U,2024-03-02 10:00:00,1,2,5.00", "D,2024-03-02 11:00:00,2,1,"]
    feed, contract, _ = initialised(tmp_path, {"LOAD00000001.csv": full, "20240302-110001.csv": changes})
    assert contract["changes"]["sequence"] == ["loaded"]
    rows = feed.sql("select order_id, line, amount::int from current order by all")
    assert rows == [("1", 1, 1), ("1", 2, 5), ("2", 2, 1)]


def test_dms_files_without_a_header_or_a_time(tmp_path):
    feed, contract, told = initialised(
        tmp_path, {"1.csv": ["I,101,Leeds,4", "I,102,York,5", "U,101,Hull,4", "D,102,York,5"]}
    )
    assert "sequence" not in contract["changes"] and "order of files and lines" in told
    assert feed.rows("current", "column_2", "column_3") == [(101, "Hull")]


def test_a_column_called_op_is_not_enough(tmp_path):
    assert "changes" not in initialised(tmp_path, {"1.csv": ["op,id", "add,1", "sub,2"]})[1]


def test_debezium_with_a_column_called_op_a_second_load_a_truncate_and_another_table(tmp_path):
    def event(op, at, table="orders"):
        record = envelope(op, 1, at, "new", lambda at: {"lsn": at, "table": table})
        return json.dumps(record | {"after": record["after"] | {"op": "own", "amount": f"{at}.50"}})

    feed, contract, _ = initialised(tmp_path, {"1.jsonl": [event("c", 1), event("r", 2)]})
    assert contract["key"] == ["id"] and feed.rows("current", "own_op") == [("own",)]
    feed.land("2.jsonl", event("t", 3))
    feed.land("3.jsonl", event("u", 4, "refunds"))
    assert set(feed.run(expect=2).summary["failed_critical"]) == {"input.no_truncate", "input.one_table"}
    assert "2 tables" in sluice("init", feed.landing, "--output", "-", expect=1).err
    feed.edit(
        "columns:\n",
        "columns:\n  mail: {type: string, from: after.mail, sensitive: true}\n"
        "  was: {type: string, from: before.mail}\n",
    )
    assert "Add sensitive" in feed.run(expect=1).err


def test_a_business_time_beside_the_operation_is_no_sequence(tmp_path):
    lines = ["Op,order_date,id,amount", "I,2024-03-05 10:00:00,1,5.00", "U,2024-03-01 10:00:00,1,7.00"]
    assert initialised(tmp_path, {"1.csv": lines})[0].sql("select amount::int from current") == [(7,)]
