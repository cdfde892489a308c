"""What Spark gives, on Sail. `tests/comparison` takes these values from Spark itself, and needs Java."""

import pytest

from tests.feeds import Feed

TYPES = {"d": "decimal(9,2)", "i": "int", "x": "double"}
ENGINES = ["sail", pytest.param("spark", marks=pytest.mark.spark)]
KNOWN = {
    "case when d < 0 then 0 else d end": "10.05",
    "if(d < 0, 0, d)": "10.05",
    "case when i < 0 then 0.0 else d * 1.085432 end": "10.90859160",
    "i * day(date'2024-01-31')": "3100000000",
    "weekday(date'2024-03-31')": "6",
    "extract(dow from date'2024-03-31')": "1",
    "timestampdiff(day, timestamp'2024-01-01 23:00', timestamp'2024-01-02 01:00')": "0",
    "round(x, 2)": "1.01",
    "cast(x as decimal(18,2))": "1.01",
    "try_cast('1e3' as decimal(9,2))": "1000.00",
    "cast(x * 1e7 as string)": "1.0049999999999998E7",
    "regexp_replace('USD', '(U)', '$1_')": "U_SD",
    r"'é' rlike '\\w'": "False",
    "initcap('a.b')": "A.b",
    "isnan(cast(null as double))": "False",
    "array_contains(array(1, null), 7)": "None",
    "nullif(i, 100000000) ^ nullif(i, 100000000)": "None",
    "cast(d as int) = 10": "True",
    "cast(round(ln(x), 4) as string)": "0.005",
    "'O''Neil'": "O'Neil",
    "sum(cast(d as int)) over () + sum(cast(d as double)) over ()": "20.05",
}


@pytest.mark.parametrize("engine", ENGINES)
def test_what_sail_alone_gets_wrong(tmp_path, engine):
    sql = f"select {', '.join(f'{text} as c{n}' for n, text in enumerate(KNOWN))} from silver"
    feed = Feed(tmp_path, f"feed: f\ncolumns: {TYPES}\ngold:\n  t:\n    sql: |\n      {sql}\n")
    feed.land("1.csv", "d,i,x\n10.05,100000000,1.005\n")
    feed.run("--engine", engine)
    assert dict(zip(KNOWN, map(str, feed.rows("gold/t")[0]), strict=True)) == KNOWN


@pytest.mark.parametrize("engine", ENGINES)
def test_overflow_costs_the_row_in_a_rule_and_the_delivery_in_a_gate_or_in_gold(tmp_path, engine):
    feed = Feed(
        tmp_path,
        """
        feed: f
        columns: {a: bigint, b: bigint, c: bigint}
        rules: {small: {expect: "coalesce(a * a, 0) < 100"}}
        gates: {input.b: {measure: sum(b), max: 100}}
        gold: {t: {sql: select sum(c) as c from silver}}
        """,
    )
    most = 2**63 - 1
    feed.land("1.csv", f"a,b,c\n1,1,1\n{2**32},1,1\n2,1,1\n")
    feed.land("2.csv", f"a,b,c\n1,{most},1\n1,{most},1\n")
    feed.land("3.csv", f"a,b,c\n1,1,{most}\n")
    assert feed.run("--engine", engine).summary["failed_critical"] == ["input.b", "output.computable"]
    assert feed.states() == [("1.csv", "accepted"), ("2.csv", "held"), ("3.csv", "held")]
    assert feed.column("quarantine", "a") == [2**32] and feed.column("gold/t", "c") == [2]


def test_a_sum_that_may_overflow_on_its_way_is_an_error(tmp_path):
    feed = Feed(tmp_path, "feed: f\ncolumns: {a: bigint}\ngold: {t: {sql: select try_sum(a) as a from silver}}\n")
    feed.land("1.csv", f"a\n{2**62}\n{2**62}\n-5\n")
    assert "ARITHMETIC_OVERFLOW" in feed.run(expect=2).err


@pytest.mark.thorough
def test_many_rows_that_overflow_cost_no_other_row(tmp_path):
    feed = Feed(tmp_path, "feed: f\ncolumns: {a: bigint, i: int}\nrules: {r: {expect: a * a + i * i > 0}}\n")
    feed.land("1.csv", "a,i\n" + "".join(f"{2**40 if n % 5 else 1},100000\n" for n in range(2000)))
    assert feed.run().counts == (2000, 400, 1600)


@pytest.mark.parametrize("engine", ENGINES)
def test_in_a_rule_what_does_not_convert_is_null(tmp_path, engine):
    failing = "s > 5", "int(s) = 1", "to_date(s) > '2024-01-01'", "split(s, '-')[1] = 'b'", "1 % i = 0", "1 div i = 0"
    rules = "".join(f'  r{n}: {{expect: "({text}) is null"}}\n' for n, text in enumerate(failing))
    feed = Feed(tmp_path, f"feed: f\ncolumns: {{s: string, i: int}}\nrules:\n{rules}")
    feed.land("1.csv", "s,i\nx,0\n")
    assert feed.run("--engine", engine).counts == (1, 1, 0)


@pytest.mark.parametrize(
    ("part", "named"),
    [
        (
            "rules: {r: {expect: bit_count(i) > 0}}",
            "rules.r: Sail is not shown to give what Spark gives for the function bit_count",
        ),
        ("rules: {r: {column: i, pattern: '(?!0).*'}}", "(?! in a pattern"),
        (r"rules: {r: {column: i, pattern: '\b1'}}", r"\b in a pattern"),
        ("gold: {t: {sql: 'select string(1 + ln(x)) as v from silver'}}", "that is not rounded"),
        (
            "gates: {g: {measure: kurtosis(i), max: 1}}",
            "gates.g: Sail is not shown to give what Spark gives for the function kurtosis",
        ),
        ("gold: {t: {sql: 'select to_json(struct(x)) as j from silver'}}", "the function to_json"),
        *(
            (f"gold: {{t: {{sql: 'select {text} as v from silver'}}}}", "rows in no set order")
            for text in (
                "last(d)",
                "first(d) over (partition by i)",
                "collect_list(d)[0]",
                "array_distinct(array_agg(d))",
                "size(first(array(d)))",
                "collect_set(i) over (order by d)",
                "listagg(i)",
            )
        ),
        ("gold: {t: {sql: 'select i from silver tablesample (1 percent)'}}", "SAMPLE"),
    ],
)
def test_check_refuses_by_name_what_is_not_shown_to_be_right(tmp_path, part, named):
    said = Feed(tmp_path, f"feed: f\ncolumns: {TYPES}\n{part}\n")("check", expect=1).err
    assert named in said and "--engine spark" in said


@pytest.mark.spark
def test_spark_runs_what_sail_refuses_with_the_contracts_arithmetic(tmp_path):
    sql = "select sum(d) / sum(bit_count(i) + 2) as v, max(bit_count(i) * 2000000000) as w from silver"
    feed = Feed(tmp_path, f"feed: f\ncolumns: {TYPES}\ngold:\n  t:\n    sql: {sql}\n")
    feed.land("1.csv", "d,i,x\n2,15,1\n")
    feed.run(expect=1)
    feed.run("--engine", "spark")
    assert list(map(str, feed.rows("gold/t")[0])) == ["0.3333333333", "8000000000"]


@pytest.mark.thorough
def test_long_sql_runs_and_deep_sql_is_refused(tmp_path):
    long = " or ".join(f"i = {n}" for n in range(2000)) + f" or i in ({', '.join(map(str, range(5000)))})"
    wide = " + ".join(["d"] * 60)
    cases = " ".join(f"when i = {n} then {n}.5" for n in range(500))
    gold = f"gold: {{t: {{sql: 'select {wide} as a, case {cases} end as b from silver'}}}}"
    feed = Feed(tmp_path, f"feed: f\ncolumns: {TYPES}\nrules: {{r: {{expect: '{long}'}}}}\n{gold}\n")
    feed.land("1.csv", "d,i,x\n1,7,1\n1,-1,1\n")
    assert feed.run().counts == (2, 1, 1)
    assert list(map(str, feed.rows("gold/t")[0])) == ["60.00", "7.5"]
    feed.edit(wide, " + ".join(["d"] * 3000))
    assert "nested so deeply" in feed.run(expect=1).err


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
