"""Figures that were computed independently, with DuckDB, from public files."""

from collections import Counter
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from tests.feeds import ROOT, Feed

YELLOW = yaml.safe_dump(
    {
        "feed": "yellow",
        "columns": yaml.safe_load((ROOT / "conf/taxi.yaml").read_text())["columns"],
        "rules": {"old": {"expect": "year(tpep_pickup_datetime) >= 2024"}},
    }
)


def test_green_quarter(tmp_path, shared):
    feed, months = Feed(tmp_path, shared / "contracts/green.yaml"), sorted((shared / "data/green").iterdir())
    result = feed("run", "--period", "2023Q1", "--files", *months)
    assert (*result.counts, result.summary["counts"]["buckets"]) == (205_064, 205_059, 5, 56_806)
    assert len(set(feed.column("gold/zone_hour", "pickup_date"))) == 90
    assert sum(feed.column("gold/zone_hour", "revenue")) == Decimal("4510485.43")
    before = feed.bytes_under("gold")
    assert (
        feed("run", "--period", "2023Q1", "--files", *months[:2], expect=2).gate("input.volume")["observed"] == 133_020
    )
    for name, cause in (("cut_off.parquet", "cut short"), ("access_denied.parquet", "error page")):
        stopped = feed("run", "--period", "2023Q1", "--files", *months, shared / "data/broken" / name, expect=2)
        assert name in stopped.err and cause in stopped.err
    assert feed.bytes_under("gold") == before


def test_cafe_sales_beside_broken_files(tmp_path, shared):
    feed = Feed(tmp_path, shared / "contracts/cafe.yaml")
    feed.land("zero.csv", "")
    assert feed.run("--files", shared / "data/broken", shared / "data/sales").counts == (10_000, 8436, 1564)
    reasons = {row["reason"]: row["rows"] for row in feed("quarantine summary", "--json").json["reasons"]}
    assert (reasons["invalid_value:amount"], reasons["amount_not_positive"]) == (329, 173)
    assert feed.sql("select count(*), sum(revenue) from daily_sales") == [(365, "75165.00")]
    assert [state for _, state in feed.states()].count("rejected") == 4


def test_yellow_samples(tmp_path, shared):
    feed = Feed(tmp_path, YELLOW)
    found = feed("run", "--files", shared / "data/yellow").summary["deliveries"]
    assert [(each["rows"], each["quarantined"]) for each in found] == [(10_000, 10), (0, 0), (10_000, 0), (5000, 0)]
    total = f"select sum(total_amount::decimal(18, 2)) from silver where _delivery = '{found[0]['delivery']}'"
    assert feed.sql(total) == [("262740.86",)]


def declared(kind):
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if kind == pa.uint64():
        return "decimal(20,0)"
    tests = {"bigint": pa.types.is_integer, "double": pa.types.is_floating, "timestamp_ntz": pa.types.is_timestamp}
    return next((name for name, test in tests.items() if test(kind)), "boolean" if kind == pa.bool_() else "string")


@pytest.mark.parametrize("number", range(9))
def test_parquet_of_every_kind_gives_the_values_that_pyarrow_reads(tmp_path, shared, number):
    path = sorted((shared / "data/parquet-testing").iterdir())[number]
    rows = pq.read_table(path)
    columns = {field.name: declared(field.type) for field in rows.schema if not pa.types.is_nested(field.type)}
    feed = Feed(tmp_path, yaml.safe_dump({"feed": "f", "columns": columns}))
    feed("run", "--files", path)

    def plain(value):
        return value.decode() if isinstance(value, bytes) else None if value != value else value

    expected = [tuple(map(plain, row.values())) for row in rows.select(list(columns)).to_pylist()]
    bronze = feed.sql("select count(*) from bronze") if rows.num_rows else [(0,)]
    assert bronze == [(rows.num_rows,)]
    found = feed.rows("silver", *columns) + feed.rows("quarantine", *columns)
    assert Counter(found) == Counter(expected)
