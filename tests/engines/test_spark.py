"""The shared set: what runs on Sail gives the same tables on Spark."""

import itertools
import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from sluice.lakehouse.engines.choice import choose_engine
from tests.bronze.test_nested import WHOLE, as_jsonl, line, order
from tests.engines.twins import BIN, assert_same_tables, spark_environment, submit, twin
from tests.erasure.search import found_under
from tests.erasure.shop import ANN, ERASE, HEAD, VALUES, busy_shop
from tests.feeds import SLUICE, Feed, Project, payments_csv, process, sluice
from tests.pipelines.test_projects import shop, shop_by_duckdb
from tests.pipelines.test_real_files import YELLOW
from tests.promises.crashing import LONG
from tests.quarantine.console.steward import work_a_day

pytestmark = pytest.mark.spark
SPARK, NOTE = ("--engine", "spark"), ("--note", "why")


def test_three_submits_in_new_york_equal_sail_and_each_engine_carries_on_the_others_lake(quarter):
    on_sail, period, months = quarter
    on_spark, in_new_york = twin(on_sail, "spark"), twin(on_sail, "new_york")
    arguments = ["--period", period, "--files", *months]
    on_sail("run", *arguments)
    process(SLUICE, *in_new_york.arguments("run", *arguments), env=spark_environment(TZ="America/New_York"))
    for layer in ("bronze", "silver", "gold"):
        result = submit(f"{layer}_job.py", *on_spark.arguments("", *arguments), TZ="America/New_York")
        assert result.status == "published"
    assert on_spark.sql("select distinct engine from runs") == [("spark",)]
    assert_same_tables(on_sail, on_spark)
    assert_same_tables(on_sail, in_new_york)

    march, corrected = pq.read_table(months[2]), on_sail.folder / "march.parquet"
    pq.write_table(march.slice(0, march.num_rows * 9 // 10), corrected)
    on_sail("run", *arguments[:-1], corrected, *SPARK)
    on_spark("run", *arguments[:-1], corrected)
    assert on_sail.version("gold/zone_hour") == 1
    assert_same_tables(on_sail, on_spark)
    on_sail("audit verify")
    on_spark("audit verify", *SPARK)


def test_keys_corrections_and_new_columns(payments):
    lakes = {payments: (), twin(payments, "with space"): SPARK}

    def on_both(*command):
        results = [feed(*command, *engine) for feed, engine in lakes.items()]
        assert_same_tables(*lakes)
        return results

    payments.edit("rules:\n", "rules:\n  ratio: {expect: 10 / (amount - 7) <> 0}\n")
    payments.edit("key: [transaction_id]", "key: [transaction_id, currency]")
    payments.land("1.csv", payments_csv(("a", 1, 1), ("a", 1, 1), ("a", 2, 1), ("b", "x", 2), ("c", 7, 2)) + "cut\n")
    payments.land("2.jsonl", '{"transaction_id": "d", "amount": 1e3, "date": "2024-03-10T02:30-05:00", "fee": 1.0}')
    payments.land("3.csv", payments_csv(("", 1, 1)))
    payments.land("4.csv", payments_csv())
    one, other = on_both("run", "--files", payments.landing)
    assert one.summary["gates"] == other.summary["gates"]
    payments.land("5.csv", payments_csv(("a", 3, 3), ("e", 4, 3)))
    on_both("run", "--files", payments.landing)
    fix = ("redrive", "--reason", "invalid_value", "--set", "amount = 5", *NOTE)
    previews = [feed(*fix, "--dry-run", "--json", *engine).json for feed, engine in lakes.items()]
    assert previews[0] == previews[1]
    on_both(*fix)
    payments.edit("  currency:", "  fee: {type: int, optional: true}\n  currency:")
    on_both("withdraw", "1.csv", *NOTE)


def test_the_real_samples(tmp_path, shared):
    for name, contract in (("sales", shared / "contracts/cafe.yaml"), ("yellow", YELLOW)):
        on_sail = Feed(tmp_path / name, contract)
        on_spark = twin(on_sail, "spark")
        on_sail("run", "--files", shared / "data" / name)
        on_spark("run", "--files", shared / "data" / name, *SPARK)
        assert_same_tables(on_sail, on_spark)


def test_gold_of_many_types_has_one_schema(tmp_path):
    sql = (
        "select s, date_trunc('day', at) as day, count(*) as n, sum(i) as i, avg(i) as mean, sum(d) as total, "
        "avg(d) as average, max(d) * 2 as twice, sum(d) / count(*) as share, sum(cast(x as decimal(9, 2))) as cents, "
        "round(max(d), 1) as rounded, year(max(at)) as y, datediff(max(at), min(at)) as days, "
        "sum(d / 1.19) as net, sum(d / (i + 1)) * max(d) as product, avg(d / 7) / sum(d) as nested, "
        "sum(i * 2000000000) as large, max(date_add(at, i + 1)) as later, "
        "sum(d / 3) * sum(d / 7) as of_quotients, sum(d) * sum(d) as square from silver group by 1, 2"
    )
    columns = "columns: {s: string, at: timestamp, i: int, d: 'decimal(9,2)', x: double}"
    on_sail = Feed(
        tmp_path, f"feed: f\n{columns}\ngold:\n  t:\n    sql: {sql}\n    partition: {{column: s, from: s}}\n"
    )
    on_spark = twin(on_sail, "spark")
    on_sail.land(
        "1.csv",
        "s,at,i,d,x\na/b c,2024-03-10 02:30,1,1.25,0.1\na/b c,2024-03-10 03:30,2,2.01,0.25\n,2024-01-01,1,1,1\n",
    )
    on_sail.run()
    on_spark.run(*SPARK)
    assert_same_tables(on_sail, on_spark)


def test_shuffle_files_are_closed_to_other_users():
    engine = choose_engine("spark")
    engine.session.range(9).repartition(2).collect()
    blocks = engine.session.sparkContext._jvm.org.apache.spark.SparkEnv.get().blockManager().diskBlockManager()
    shuffled = Path(blocks.getAllFiles().head().getPath())
    assert shuffled.parents[1].stat().st_mode & 0o777 == 0o700


PLAIN_READER = """
import json, sys
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
history = spark.sql(f"describe history delta.`{sys.argv[1]}/gold/daily_revenue`").orderBy("version").collect()
def read(table, version):
    return spark.read.format("delta").option("versionAsOf", version).load(f"{sys.argv[1]}/{table}")
print(json.dumps({
    "runs": [row.userMetadata for row in history],
    "silver": [row.operationParameters["silver_version"] for row in history],
    "revenue": [sorted(str(row.revenue) for row in read("gold/daily_revenue", v).collect()) for v in (0, 1)],
    "rows": [len(read(table, 0).collect()) for table in ("bronze", "silver", "quarantine", "ledger/deliveries")],
}))
"""


def test_plain_delta_spark_shows_the_runs_and_travels_in_time(payments):
    run_ids = []
    for number in (1, 2):
        payments.land(f"{number}.csv", payments_csv((f"k{number}", number, 1), ("bad", -number, 1)))
        run_ids.append(payments.run().summary["run_id"])
    payments("maintain")
    (payments.folder / "reader.py").write_text(PLAIN_READER)
    seen = json.loads(submit(payments.folder / "reader.py", payments.root).out.splitlines()[-1])
    assert seen == {"runs": run_ids, "silver": ["0", "1"], "revenue": [["1.00"], ["3.00"]], "rows": [2, 1, 1, 1]}


def test_a_stop_keeps_its_exit_code_and_missing_delta_is_said_in_one_line(payments):
    payments.land("1.csv", payments_csv(("", 1, 1)))
    arguments = payments.arguments("", "--files", payments.landing)
    script = sluice("path", "run_job.py").out.strip()
    assert (
        "Spark runs without Delta"
        in process(BIN / "spark-submit", script, *arguments, env=spark_environment(), expect=1).out
    )
    assert submit("run_job.py", *arguments, expect=2).summary["failed_critical"] == ["input.key_present"]


def test_an_erasure_gives_the_same_tables_on_both_engines(tmp_path):
    on_sail = busy_shop(tmp_path)
    on_spark = twin(on_sail, "spark")
    shutil.copytree(on_sail.lake, on_spark.lake)
    on_sail.land("3.csv", f"{HEAD}a10,{ANN},2000\na11,{ANN},-1\n")
    for feed, engine in ((on_sail, ()), (on_spark, ("--engine", "spark"))):
        feed(*ERASE, *engine)
        feed("silver", "--rebuild", *engine)
        feed.run(*engine)
    assert_same_tables(on_sail, on_spark)
    assert found_under(on_spark.lake, VALUES) == set()
    on_spark("audit verify", "--engine", "spark")


def test_nested_columns_give_the_same_tables_on_both_engines(tmp_path):
    on_sail = Feed(tmp_path, WHOLE)
    on_spark, good = twin(on_sail, "spark"), order("a", line(), line("y", 2))
    for number, records in enumerate([[good, order("b"), order("c", line(qty="x"))], [good, good | {"stock": {}}]]):
        on_sail.land(f"{number}.jsonl", as_jsonl(records))
        on_sail.run()
        on_spark.run("--engine", "spark")
    assert_same_tables(on_sail, on_spark)
    assert on_spark.table("quarantine").num_rows == 4
    on_sail("audit verify", "--engine", "spark")


def test_the_shop_layer_by_layer_equals_sail_and_an_independent_query(tmp_path):
    on_sail, on_spark = shop(tmp_path), Project(tmp_path, {})
    on_spark.lake = tmp_path / "spark"
    late = [path.rename(path.with_suffix(f"{path.suffix}.part")) for path in tmp_path.glob("landing/*/*-03-13.*")]
    for name, layer in itertools.product(("customers", "orders", "refunds"), ("bronze", "silver", "gold")):
        # Nine JVMs take five minutes to start.
        result = submit(f"{layer}_job.py", *on_spark[name].arguments("")) if LONG else on_spark[name](layer, *SPARK)
        assert result.status == "published"
    on_sail("run")
    for path in late:
        path.rename(path.with_suffix(""))
    on_sail("run")
    on_spark("run", *SPARK)
    for one, other in zip(on_sail.feeds, on_spark.feeds, strict=True):
        assert_same_tables(one, other)
    assert sorted(on_spark["refunds"].rows("gold/net_revenue")) == sorted(shop_by_duckdb(tmp_path / "landing"))
    on_sail["refunds"]("audit verify", *SPARK)


def test_the_console_does_its_jobs_on_spark(payments):
    assert work_a_day(payments, "spark") == "12.50"
    assert payments.sql("select distinct engine from runs where command <> 'run'") == [("spark",)]
