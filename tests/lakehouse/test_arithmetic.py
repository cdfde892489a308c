import pytest

from lakehouse.arithmetic import with_settled_arithmetic
from tests.feeds import Feed

TYPES = {"d": "decimal(9,2)", "i": "int", "x": "double"}


@pytest.mark.parametrize(
    "sql",
    [
        "d + 1",
        "count_if(d > 0) / count(*)",
        "avg(i) / 1.5",
        "d / x",
        "d / 1e3",
        "sqrt(d) / 2",
        "select d / 2 from (select x as d from silver)",
        "'1.5/2' = cast(d as string)",
        "d / (",
        "date_add(current_date, i + 1)",
        "current_date + (i - 1) * 7",
        "date_sub(current_date, i * 7)",
        "i * x",
    ],
)
def test_other_arithmetic_is_left_as_written(sql):
    assert with_settled_arithmetic(sql, lambda: TYPES) == sql


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select sum(d / 3) as v from silver", "0.6666666666"),
        ("select sum(d) / count(*) as v from silver", "0.6666666667"),
        ("select avg(-d) as v from silver", "-0.6666666667"),
        ("select mean(d) filter (where i = 1) as v from silver", "0.6666666667"),
        ("select distinct avg(d) over () as v from silver", "0.6666666667"),
        ("select avg(distinct d) as v from silver", "0.5000000000"),
        ("select try_divide(sum(i), 4.5) as v from silver", "0.6666666667"),
        ("select sum(try_divide(x + 1, x - 1)) as v from silver", "5.0"),
        ("with t as (select sum(d) as d, count(*) as n from silver) select d / n as v from t", "0.6666666667"),
    ],
)
def test_quotients_in_gold_have_ten_places(tmp_path, sql, expected):
    feed = Feed(tmp_path, f"feed: f\ncolumns: {TYPES}\ngold:\n  t:\n    sql: {sql}\n")
    feed.land("1.csv", "d,i,x\n1,1,1\n1,1,2\n0,1,3\n")
    feed.run()
    assert list(map(str, feed.column("gold/t", "v"))) == [expected]


def test_ints_do_not_wrap_round(tmp_path):
    checks = "rules: {r: {expect: i > 0 and i + i > 0}}\ngates: {g: {measure: min(i * 2), min: 1}}"
    gold = "gold:\n  t:\n    sql: select sum(i * i) as v, sum(x + i * i) as w, sum(i * 4 / 2.0) as h from silver"
    feed = Feed(tmp_path, f"feed: f\ncolumns: {TYPES}\n{checks}\n{gold}\n")
    feed.land("1.csv", "d,i,x\n1,2000000000,0\n")
    assert feed.run().counts == (1, 1, 0)
    assert feed.rows("gold/t") == [(4 * 10**18, 4e18, 4 * 10**9)]


@pytest.mark.parametrize(
    "sql", ["select col as v from (select explode(array(i)) from silver)", "select id + 1 as v from range(1)"]
)
def test_gold_may_read_columns_that_the_engine_names(tmp_path, sql):
    feed = Feed(tmp_path, f"feed: f\ncolumns: {TYPES}\ngold:\n  t:\n    sql: {sql}\n")
    feed.land("1.csv", "d,i,x\n1,1,1\n")
    feed.run()
    assert feed.column("gold/t", "v") == [1]


def test_rules_and_gates_see_small_quotients(tmp_path):
    checks = "rules: {r: {expect: d / i > 0}}\ngates: {g: {measure: max(d / i), min: 0.00000001}}"
    feed = Feed(tmp_path, f"feed: f\ncolumns: {TYPES}\n{checks}\n")
    feed.land("1.csv", "d,i,x\n0.01,1000000,1\n1,0,1\n")
    assert feed.run().counts == (2, 1, 1)
