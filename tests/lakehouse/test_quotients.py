import pytest

from lakehouse.quotients import with_settled_quotients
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
    ],
)
def test_what_is_no_quotient_of_decimals_is_left_as_written(sql):
    assert with_settled_quotients(sql, lambda: TYPES) == sql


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


def test_rules_and_gates_see_small_quotients(tmp_path):
    checks = "rules: {r: {expect: d / i > 0}}\ngates: {g: {measure: max(d / i), min: 0.00000001}}"
    feed = Feed(tmp_path, f"feed: f\ncolumns: {TYPES}\n{checks}\n")
    feed.land("1.csv", "d,i,x\n0.01,1000000,1\n1,0,1\n")
    assert feed.run().counts == (2, 1, 1)
