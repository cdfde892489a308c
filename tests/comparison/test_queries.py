"""Clauses and DataFrame methods, which the generated expressions do not reach."""

import random
from datetime import date
from decimal import Decimal

import pytest
from pyspark.sql import Window as W
from pyspark.sql import functions as F

from sluice.lakehouse.sql.amendments import Meaning
from tests.comparison import values
from tests.comparison.engines import Verdict, outcome, verdict

pytestmark = pytest.mark.spark

QUERIES = """
select g + 1 as a, a * 2 as b from t
select g as k, sum(m1) as m1 from t group by k having m1 > 0 and sum(m1) < 1000
select i1 as g, count(*) as n from t group by i1 having g > 1 order by g desc limit 2
select g + 1 as g, count(*) as n from t group by g having g > 2
select g, s3, sum(m1) as m from t group by all order by all limit 4 offset 1
select g, b1, count(*) as n, grouping(b1) as r from t group by cube(g, b1)
select g, b1, count(*) as n from t group by g, b1 with rollup
select g, b1, count(*) as n from t group by grouping sets ((g), (g, b1), ())
select g, b1, s3, count(*) as n from t group by g, rollup(b1, s3)
select count(*) as n, sum(m1) as m, max(x1) as x, avg(i1) as i from t where id < 0
select a, b, count(*) as n from (select g as a, g as b from t) group by grouping sets ((a), (b))
select i1 ^ i1 as a, i1 & 0 as b, (i1 & i2) | i1 as c, i1 * 0 as d, i1 % 1 as e, i1 - i1 as f, i1 = i1 as g from t
select m1 / 1 as a, x1 * 0 as b, pow(x1, 0) as c, log(x1, 1) as d, b1 or not b1 as e, s1 rlike '.*' as f from t
select count(*) as n from t having count(*) > 1
select count(distinct g) as a, count(distinct s3) as b, sum(distinct i1) as c, count(*) as d from t
select sum(cast(m1 as int)) over () as a, sum(cast(m1 as double)) over () as b, sum(m1) over () as c from t
select sum((i3 + g) * n) as a, sum(i3 + g * n) as b, max(cast(m1 as int)) as c, max(m1) as d from t
select g, sum(sum(m1)) over (order by g) as running, sum(m1) / sum(sum(m1)) over () as share from t group by g
select id, sum(m1) over w as a, rank() over w as b from t window w as (partition by g order by id)
select * except (x1, x2, f1, j) from t
select a.*, b.k from (select id, g from t) a left join (select 1 as g, 'x' as k) b on a.g = b.g
select * from (select id, g from t) a full join (select 1 as g, 'x' as k union all select 9, 'y') b using (g)
select g, a.g as l, b.g as r from (select g from t) a right join (select 9L as g) b using (g)
select * from (select id, g from t) natural join (select 2 as g, 'x' as k)
select id from t left anti join (select 1 as k) on g = k
select id from t left semi join (values (1), (1), (2)) v(k) on g = k and id > k
select a.id, b.id as other from t a, t b where a.id = b.id + 1 and a.m1 > b.m1
select a.id, b.id as other from t a join t b on a.d1 between b.d1 and b.d2 and a.g = b.g
select a.id, b.id as other from t a join t b on a.s3 is not distinct from b.s3 and a.g <=> b.g
with a(k, m) as (select g, sum(m1) from t group by 1), b as (select * from a) select * from a join b using (k)
select id, (select count(*) from t u where u.g = t.g) as n from t
select id from t where exists (select 1 from t u where u.g = t.g and u.id > t.id)
select id from t where not exists (select 1 from t u where u.g = t.i1)
select id, g in (select i1 from t) as a, g not in (select i1 from t where i1 is not null) as b from t
select id, not (g in (select i1 from t) or b1) as a from t
select id, explode(split(s1, ',')) as part from t
select id + col as v from range(1, 7, 2), explode(array(1, 2))
select g, m1 / g as v from t where g <> 1 and 1 / (g - 1) > 0
select n, 10 / n as v from (select count(*) - count(g) as n from t group by s3 having n > 0)
select id from t where s1 like 'a%' or s1 rlike '^U' or initcap(s1) = 'Eur'
(select g from t order by id limit 3) union all (select 1.5 from t order by id desc limit 1) order by 1 limit 3
select 'it''s' as a, "say ""hi"" \\t" as b, r'\\d' as c, 'a' 'b' as d, -2147483648 as e, 1L * m1 as f from t
select d1 - interval 1 day 2 hours as a, array(5, 6)[1] as b from t
select /*+ broadcast(b) */ a.id from t a join t b on a.id = b.g distribute by id
"""
FUNCTIONS = [
    lambda t: t.groupBy("g").agg(F.sum(F.when(t.m1 < 0, 0).otherwise(t.m1)).alias("v"), F.avg("m1"), F.count("*")),
    lambda t: t.select("id", (t.m1 / t.m3).alias("q"), (t.m1 * 0.19).alias("d"), (t.m1 * Decimal("0.19")).alias("m")),
    lambda t: t.groupBy(F.date_trunc("month", "ts1").alias("month")).sum("m1").withColumnRenamed("sum(m1)", "m"),
    lambda t: t.groupBy("g").count().orderBy(F.desc("count"), "g").limit(2),
    lambda t: t.rollup("g", "b1").agg(F.countDistinct("s1").alias("n"), F.sum_distinct("i1").alias("i")),
    lambda t: t.withColumn("m1", F.round("m1", 1)).withColumn("n2", F.col("m1") + 1).select("id", "m1", "n2"),
    lambda t: t.select("id", F.sum("m1").over(W.partitionBy("g").orderBy("id").rowsBetween(-1, 0)).alias("v")),
    lambda t: t.select("id", F.lag("s1", 1, "-").over(W.partitionBy("g").orderBy(t.id.desc())).alias("v")),
    lambda t: t.select("id", F.count("*").over(W.partitionBy("g").orderBy("i1").rangeBetween(-5, 2)).alias("v")),
    lambda t: t.select("id", "g").where("m1 > 0").orderBy("i1", "id").limit(3),
    lambda t: t.where(t.s1.isin("USD", "a") | t.s1.like("e%") | ~t.d1.between(date(2024, 1, 1), t.d2)).select("id"),
    lambda t: t.join(t.groupBy("g").agg(F.max("m1").alias("top")), "g", "left").select("id", "g", "top"),
    lambda t: (lambda k: t.join(k, t.g == k.k).drop(k.k).select(t["id"], "n2"))(t.selectExpr("g k", "n n2").distinct()),
    lambda t: t.alias("a").join(t.alias("b"), F.col("a.g").eqNullSafe(F.col("b.i1"))).select("a.id", F.col("b.n")),
    lambda t: t.select("g", "m1").unionByName(t.select(t.i1.alias("m1")), allowMissingColumns=True),
    lambda t: t.select("g").subtract(t.select("i1")).union(t.select("n").intersectAll(t.select("g"))),
    lambda t: t.select("id", "m1", "x1", "s1", "b1").fillna(7).fillna({"s1": "?"}).dropna(),
    lambda t: t.select("g", "b1").dropDuplicates(["g", "b1"]).toDF("a", "b").repartition(2),
    lambda t: t.select(F.explode(F.split("s1", ",")).alias("p"), t.x1.cast("decimal(9,2)"), t.s1.try_cast("int")),
    lambda t: t.select(F.create_map(F.lit("a"), F.lit(1.5))[t.s1].alias("r"), F.struct("g", "n").n.alias("n")),
    lambda t: t.select((t.m1 / F.lit(t.agg(F.sum(F.when(t.b1, 0).otherwise(t.m1))).first()[0])).alias("share")),
    lambda t: t.select([name for name, kind in t.withColumn("z", t.m1 / 3).drop("id").dtypes[:-1] if kind == "int"]),
    lambda t: t.join(t.sparkSession.createDataFrame([(1, "one")], "g int, word string"), "g").select("id", "word"),
    lambda t: t.cache().createOrReplaceTempView("own") or t.sparkSession.sql("select weekday(d1) as v from own"),
    lambda t: t.select(F.transform(F.array("i1", "g"), lambda each: each * 1.5).alias("a"), F.expr("-g as minus")),
    lambda t: t.withColumn("copy", t.g).fillna({"copy": 9}).select("g", "copy"),
    lambda t: t.select("id", "m1").withColumn("gross", t.m1).drop(t.m1),
    lambda t: t.select("id", "i1").withColumn("i1", t.i1 * 100).where(t.i1 > 5),
    lambda t: t.select(
        F.lit(t.isEmpty()).alias("e"), F.lit(t.limit(0).isEmpty()).alias("f"), F.locate("a", "s1").alias("l")
    ),
    lambda t: t.select("id", F.nth_value("m1", 2).over(W.partitionBy("g").orderBy("id")).alias("v")),
    lambda t: under_one_name(t, "g = 1").union(under_one_name(t, "g = 2")).union(t.select("id")),
]


def under_one_name(rows, test):
    rows.where(test).createOrReplaceTempView("t")
    return rows.sparkSession.sql("select id from t").union(rows.sparkSession.table("t").select("id"))


@pytest.fixture(scope="module")
def table(engines):
    return engines.load(values.rows(random.Random(0), 24, with_edges=False))


@pytest.mark.parametrize("sql", QUERIES.strip().splitlines())
def test_a_query(engines, table, sql):
    for meaning in (Meaning.SPARK, Meaning.GOLD):
        assert engines.compare(sql, table, meaning) == (Verdict.SAME, "")


@pytest.mark.parametrize("number", range(len(FUNCTIONS)))
def test_a_function(engines, table, number):
    def on(engine, rows):
        return outcome(lambda: engine.call(lambda tables: FUNCTIONS[number](tables["t"]), {"t": rows}))

    spark, sail = on(engines.spark, table[0]), on(engines.sail, table[1])
    assert verdict(spark, sail) == (Verdict.SAME, "")
    assert spark.types == sail.types and spark.rows
