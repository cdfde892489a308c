"""An incremental build equals a full one. The oracle is DuckDB, over the rows that were delivered."""

import random
from datetime import datetime

import duckdb
import pyarrow as pa
import pytest
import yaml

from tests.feeds import Feed
from tests.promises.crashing import LONG

COLUMNS = {"id": "int", "at": "timestamp_ntz", "shop": "int", "amount": "int"}
TOWNS = [(1, "north"), (2, "south"), (4, "nowhere")]
# SQL that Spark and DuckDB read alike. Each step takes and gives the columns p, id, shop and amount.
PARTITIONS = ["cast(`at` as date)", "cast(`at` + interval 5 hours as date)", "month(`at`)", "shop", "id % 2"]
WITHIN = [
    "select * from @ where amount > 2",
    "select p, min(id) as id, shop, sum(amount) as amount from @ group by p, shop",
    "select p, 0 as id, 1 as shop, sum(amount) as amount from @ group by 1 having count(*) > 1",
    "select p, id, shop, sum(amount) over (partition by p order by id) as amount from @",
    "select * from @ qualify rank() over (partition by shop, p order by id desc) = 1",
    "select distinct p, id % 2 as id, shop, amount from @",
    "select p, id, shop, amount + length(town) as amount from @ join towns on shop = code",
    "select p, id, code as shop, amount from towns right join @ on shop = code",
    "select * from @ where shop in (select code from towns)",
    "select * from @ union all select p, id, shop, -amount from @ where shop = 1",
]
ACROSS = [
    "select p, id, shop, sum(amount) over (order by p nulls first) as amount from @",
    "select p, id, shop, amount - sum(amount) over () as amount from @",
    "select p, id, shop, count(*) over (partition by shop) as amount from @",
    "select * from @ qualify rank() over (partition by id order by p desc nulls last) = 1",
    "select max(p) as p, id, 1 as shop, sum(amount) as amount from @ group by id",
    "select p, 0 as id, shop, sum(amount) as amount from @ group by rollup(p, shop) having count(*) > 0",
    "select * from @ where amount >= (select avg(amount) from silver)",
    "select * from @ where id not in (select id from silver where shop = 2)",
    "select * from @ order by amount nulls last, p nulls last, id nulls last, shop nulls last limit 3",
    "select p, id, code as shop, amount from towns left join @ on shop = code",
    "select a.p, a.id, a.shop, b.amount from @ a join @ b on a.id = b.id",
    "select * from @ union all select max(p), 0, 0, sum(amount) from @",
    "select * from @ union all select null, id, shop, amount from @",
]


def generated(chance):
    first = chance.choice(PARTITIONS)
    steps = [chance.choice(WITHIN if chance.random() < 0.7 else ACROSS) for _ in range(chance.randint(1, 3))]
    named = [f"s0 as (select {first} as p, id, shop, amount from silver)"]
    named += [f"s{n + 1} as ({step.replace('@', f's{n}')})" for n, step in enumerate(steps)]
    given = chance.choice([{}, {}, {"from": first}, {"from": chance.choice(PARTITIONS)}])
    return {"sql": f"with {', '.join(named)} select * from s{len(steps)}", "partition": {"column": "p", **given}}


def feed_with(folder, gold):
    towns = {"path": "towns.csv", "key": "code", "columns": {"code": "int", "town": "string"}}
    feed = Feed(
        folder,
        yaml.safe_dump(
            {"feed": "f", "same_name": "replaces", "columns": COLUMNS, "lookups": {"towns": towns}, "gold": gold}
        ),
    )
    (folder / "towns.csv").write_text("code,town\n" + "".join(f"{code},{town}\n" for code, town in TOWNS))
    return feed


def expected(sql, rows):
    database = duckdb.connect()
    database.register("silver", pa.table(dict(zip(COLUMNS, zip(*rows, strict=True), strict=True))))
    database.register("towns", pa.table(dict(zip(("code", "town"), zip(*TOWNS, strict=True), strict=True))))
    return sorted(database.sql(sql.replace("`", '"')).fetchall(), key=repr)


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(40 if LONG else 2))
def test_gold_equals_its_sql_over_all_rows_after_every_change(tmp_path, seed):
    chance = random.Random(seed)
    gold = {f"t{number}": generated(chance) for number in range(8)}
    feed, files, rebuilt_whole = feed_with(tmp_path, gold), {}, ""
    for step in range(6):
        name = f"{chance.randrange(4)}.csv"
        if name in files and len(files) > 1 and chance.random() < 0.4:
            feed("withdraw", name, "--note", "why")
            del files[name]
        else:
            moments = [datetime(2024, chance.randint(1, 2), chance.randint(1, 2), hour) for hour in (1, 12, 22)]
            shops = [1, 2, chance.choice([3, None])]
            files[name] = [
                (chance.randrange(4), at, shop, step * 3 + chance.randrange(3))
                for at, shop in zip(moments, chance.sample(shops, 3), strict=True)
            ]
            lines = (",".join("" if value is None else str(value) for value in row) for row in files[name])
            rebuilt_whole += feed("run", "--files", feed.land(name, "\n".join([",".join(COLUMNS), *lines]))).err
        rows = [row for each in files.values() for row in each]
        for table, spec in gold.items():
            assert feed.rows(f"gold/{table}", "p", "id", "shop", "amount") == expected(spec["sql"], rows), spec
    assert all(rebuilt_whole.count(f"gold/{table} is rebuilt whole") <= 1 for table in gold)
    assert rebuilt_whole.count("is rebuilt whole") < len(gold)


@pytest.mark.parametrize("steps", [WITHIN, ACROSS], ids=["within", "across"])
def test_check_says_which_tables_are_rebuilt_whole(tmp_path, steps):
    first = "(select cast(`at` as date) as p, id, shop, amount from silver)"
    gold = {f"t{n}": {"sql": step.replace("@", first), "partition": {"column": "p"}} for n, step in enumerate(steps)}
    assert feed_with(tmp_path, gold)("check").err.count("is rebuilt whole") == (len(steps) if steps is ACROSS else 0)


@pytest.mark.parametrize(
    "sql",
    [
        "select to_date(s.at) as p, count(*) as n from silver s group by 1",
        "with d as (select to_date(`at`) as day from silver) "
        "select trunc(day, 'month') as p, count(*) as n from d group by p",
    ],
)
def test_a_derived_from_rebuilds_only_what_was_touched(tmp_path, sql):
    feed = feed_with(tmp_path, {"t": {"sql": sql, "partition": {"column": "p"}}})
    feed.land("1.csv", "id,at,shop,amount\n1,2024-01-01,1,1\n2,2024-02-01,1,1\n")
    feed.run()
    feed.land("2.csv", "id,at,shop,amount\n3,2024-02-01,1,1\n")
    assert feed.run().summary["counts"]["buckets"] == 1
    assert feed.column("gold/t", "n") == [1, 2]


def test_the_gates_of_a_table_that_is_rebuilt_whole_see_the_partitions_that_changed(tmp_path):
    sql = "select shop as p, sum(amount) as own, sum(sum(amount)) over (order by shop) as so_far from silver group by 1"
    gates = {"output.own": {"measure": "max(own)", "max": 10}, "output.so_far": {"measure": "max(so_far)", "max": 60}}
    feed = feed_with(tmp_path, {"t": {"sql": sql, "partition": {"column": "p"}, "gates": gates}})

    def run(shop, amount, *more, expect=0):
        feed.land(f"{shop}.csv", f"id,at,shop,amount\n1,2024-01-01,{shop},{amount}\n")
        return feed.run(*more, expect=expect).summary["failed_critical"]

    run(1, 50, "--waive", "output.own", "--note", "why")
    assert run(3, 8) == []
    assert run(2, 5, expect=2) == ["output.so_far"]
