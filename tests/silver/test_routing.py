from tests.feeds import Feed, payments_csv, revenue


def feed_with(tmp_path, more, rows):
    feed = Feed(tmp_path, "feed: f\ncolumns:\n  id: string\n  a: int\n  b: int\n" + more)
    feed.land("a.csv", "id,a,b\n" + rows)
    return feed


def test_reasons_come_in_order_and_a_rule_is_not_blamed_for_a_value_that_did_not_convert(tmp_path):
    rules = "rules:\n  a_low: {expect: a > 0}\n  b_low: {expect: b > 0, allow_null: true}\n"
    feed = feed_with(tmp_path, rules, "ok,1,\nboth,0,0\nnull,,1\nbad,x,0\ncut,1\n")
    assert feed.run().counts == (5, 1, 4)
    assert feed.rows("quarantine", "_line", "is_valid", "reason", "reasons") == [
        (3, False, "a_low", ["a_low", "b_low"]),
        (4, False, "a_low", ["a_low"]),
        (5, False, "invalid_value:a", ["invalid_value:a", "b_low"]),
        (6, False, "malformed_record", ["malformed_record"]),
    ]


def test_text_that_looks_like_a_rescued_key_does_not_make_a_row_invalid(tmp_path):
    feed = Feed(tmp_path, "feed: f\ncolumns: {a: int}\n")
    feed.land("a.jsonl", '{"a": 1, "note": "{\\"a\\":1,\\"a\\":2,", "x,\\"a": "1"}\n')
    assert feed.run().counts == (1, 1, 0)


def test_a_rule_that_raises_costs_its_row(tmp_path):
    rules = "rules:\n  ratio: {expect: a / b > 0, allow_null: true}\n  numeric: {expect: cast(id as int) > 0}\n"
    rules += "  loud: {expect: \"if(a = 13, raise_error('no'), 'fine') = 'fine'\"}\n"
    feed = feed_with(tmp_path, rules, "1,1,1\n2,1,0\nx,1,1\n4,13,1\n5,1,\n")
    feed.run()
    assert feed.column("silver", "id") == ["1", "5"]
    assert feed.rows("quarantine", "id", "reason") == [("2", "ratio"), ("4", "loud"), ("x", "numeric")]


def test_a_rule_that_the_engine_refuses_is_named(tmp_path):
    feed = feed_with(tmp_path, "rules:\n  odd: {expect: no_such_function(a)}\n", "1,1,1\n")
    assert "contract.yaml:7: rules.odd" in feed.run(expect=1).err


def test_a_share_of_no_rows_and_a_null_measure_fail(tmp_path):
    feed = feed_with(tmp_path, "gates:\n  input.share: {measure: count_if(not is_valid) / count(*), max: 0.5}\n", "")
    feed.land("b.csv", "id,a,b\nx,1,1\n")
    result = feed.run()
    assert [(gate["observed"], gate["passed"]) for gate in result.summary["gates"][:2]] == [(None, False), (0, True)]
    assert feed.states() == [("a.csv", "held"), ("b.csv", "accepted")]


def test_keys_within_and_across_files(payments):
    payments.land("1.csv", payments_csv(("a", 1, 1), ("a", 1, 1), ("a", 2, 1), ("b", -1, 1), ("", 1, 1), ("", 1, 1)))
    payments.land("2.csv", payments_csv(("a", 1, 1), ("b", 5, 2)))
    payments.run()
    payments.land("3.csv", payments_csv(("b", 5, 2), ("a", 9, 1), ("late", 3, 1)))
    assert payments.run().counts == (3, 1, 2)
    assert revenue(payments) == {1: "4.00", 2: "5.00"}
    assert payments.sql(
        "select reason, status, count(*), count(distinct quarantine_id) from quarantine group by all order by 1"
    ) == [
        ("amount_not_positive", "open", 1, 1),
        ("duplicate_key", "open", 2, 2),
        ("duplicate_row", "dismissed", 3, 3),
        ("missing_transaction_id", "open", 2, 2),
    ]


def test_a_key_of_two_columns_may_hold_a_null(tmp_path):
    feed = feed_with(tmp_path, "key: [id, a]\n", "x,,1\nx,,2\nx,1,1\n,,1\n,,1\n")
    feed.run()
    feed.land("b.csv", "id,a,b\nx,,1\n")
    feed.run()
    assert feed.rows("quarantine", "b", "reason") == [(1, "duplicate_row"), (2, "duplicate_key")]


def test_withdrawing_a_delivery_gives_its_keys_to_the_next_in_line(payments):
    payments.land("1.csv", payments_csv(("a", 1, 1), ("b", 1, 3)))
    payments.land("2.csv", payments_csv(("a", 2, 2)))
    payments.run()
    assert "--note" in payments("withdraw", "1.csv", expect=1).err
    payments("withdraw", "1.csv", "--note", "sent by mistake")
    assert revenue(payments) == {2: "2.00"}
    assert payments.table("quarantine").num_rows == 0
    assert payments.run().status == "unchanged"
    payments("withdraw", "1.csv", "--undo", "--note", "it was right")
    assert revenue(payments) == {2: "2.00", 3: "1.00"}


def test_a_held_delivery_claims_no_key_and_a_waiver_releases_it(payments):
    payments.edit("gates:\n", "gates:\n  input.total: {measure: sum(amount), max: 100}\n")
    payments.land("1.csv", payments_csv(("a", 1, 1), ("big", 500, 1)))
    payments.land("2.csv", payments_csv(("a", 2, 2)))
    assert payments.run().summary["failed_critical"] == ["input.total"]
    assert revenue(payments) == {2: "2.00"}
    result = payments.run("--waive", "input.total", "--note", "year end")
    assert result.gate("input.total")["waived"]
    assert revenue(payments) == {1: "500.00", 2: "2.00"}
    assert payments.sql("select waived, note from runs where note is not null") == [(["input.total"], "year end")]


def test_a_new_rule_rewrites_only_the_deliveries_that_it_affects(payments):
    payments.land("1.csv", payments_csv(("a", 1, 1)))
    payments.land("2.csv", payments_csv(("b", 200, 2), ("c", 2, 2)))
    payments.run()
    payments.edit("rules:\n", "rules:\n  huge: {expect: amount < 1000}\n")
    assert payments.run().status == "unchanged"
    payments.edit("amount < 1000", "amount < 100")
    assert payments.run().summary["counts"]["buckets"] == 1
    assert revenue(payments) == {1: "1.00", 2: "2.00"}


def test_a_feed_may_have_a_status_column(tmp_path):
    feed = Feed(tmp_path, "feed: f\ncolumns: {status: string}\nrules:\n  odd: {column: status, one_of: [paid]}\n")
    feed.land("a.csv", "status\npaid\npiad\n")
    feed.run()
    assert feed.rows("quarantine", "status", "source_status") == [("open", "piad")]
    feed("redrive", "--where", "source_status = 'piad'", "--set", "status = 'paid'", "--note", "typo")
    assert feed.column("silver", "status") == ["paid", "paid"]
    feed("audit verify")
