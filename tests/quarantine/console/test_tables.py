"""Gold with filters, totals, a chart and a download. A folder of feeds, and a key's timeline."""

import csv
import io

import pytest

from tests.feeds import Feed, Project
from tests.quarantine.console.steward import Steward, words

SALES = """
feed: sales
columns: {day: date, shop: string, till: int, amount: "decimal(9,2)", mail: {type: string, sensitive: true}}
gold:
  daily:
    sql: |
      select day, shop, till, count(*) as sales, count(distinct amount) as prices, avg(amount) as mean,
             max(mail) as mail, cast(sum(amount) as decimal(12,2)) as revenue
      from silver group by 1, 2, 3
"""
ROWS = [(1, "north", "1.25"), (1, "north", "2.00"), (1, "=1+1", "4.00"), (3, "north", "-8.00"), (4, "south", "16.00")]
CUSTOMERS = """
feed: customers
source: customers
key: [id]
columns: {id: int, seq: int, tier: string, op: string}
changes: {sequence: seq, delete_when: "op = 'D'", history: true}
rules: {unknown_tier: {column: tier, one_of: [gold, basic]}}
"""
ORDERS = """
feed: orders
source: orders
columns: {customer: int, amount: int}
lookups: {customers: {feed: customers, table: current, key: id}}
gold: {by_tier: {sql: "select tier, sum(amount) as amount from silver join customers on customer = id group by 1"}}
"""


@pytest.fixture(scope="module")
def sales(tmp_path_factory):
    feed = Feed(tmp_path_factory.mktemp("sales"), SALES)
    lines = (f"2024-03-0{day},{shop},7,{amount},al@example.com\n" for day, shop, amount in ROWS)
    feed.land("1.csv", "day,shop,till,amount,mail\n" + "".join(lines))
    feed.run()
    return Steward(feed)


@pytest.mark.parametrize(
    ("query", "totals", "bars"),
    [
        ({}, ["4", "5", "15.25"], {"01": "7.25", "03": "-8.00", "04": "16.00"}),
        ({"first": "2024-03-02", "last": "2024-03-03"}, ["1", "1", "-8.00"], {"03": "-8.00"}),
        (
            {"column": "shop", "value": "north", "measure": "sales"},
            ["2", "3", "-4.75"],
            {"01": "2", "03": "1"},
        ),
        ({"where": "revenue > 10", "first": ""}, ["1", "1", "16.00"], {"04": "16.00"}),
    ],
)
def test_totals_and_the_chart_follow_the_filter_and_sum_only_what_adds_up(sales, query, totals, bars):
    page = sales.get("/gold/daily", **query, size=1)
    assert list(map(words, page.select(".totals dt"))) == ["Rows", "Total sales", "Total revenue"]
    assert list(map(words, page.select(".totals dd"))) == totals and ("filtered" in words(page.h1)) == bool(query)
    assert {words(bar)[8:10]: words(bar).rpartition(" ")[2] for bar in page.select(".chart rect")} == bars


def test_a_download_has_all_rows_that_match_masked_and_as_text(sales):
    link = sales.get("/gold/daily", last="2024-03-01", size=1).find("a", string="Download 2 rows as CSV")
    response = sales.client.get(link["href"])
    assert "daily-v0-filtered.csv" in response.headers["Content-Disposition"]
    rows = list(csv.DictReader(io.StringIO(response.data.decode("utf-8-sig"))))
    assert [(row["shop"], row["revenue"], row["mail"]) for row in rows] == [
        ("'=1+1", "4.00", "***"),
        ("north", "3.25", "***"),
    ]


@pytest.mark.parametrize("path", ["/gold/daily", "/gold/daily/download"])
@pytest.mark.parametrize(
    ("query", "said"),
    [
        ({"column": "mail", "value": "al@example.com"}, "Reveal the sensitive values"),
        ({"value": "north"}, "Choose a column"),
        ({"first": "March"}, "first is not valid"),
        ({"where": "revenue >"}, "The query is not valid"),
    ],
)
def test_a_filter_that_cannot_be_applied_shows_no_rows(sales, path, query, said):
    page = sales.get(path, 400, **query)
    assert said in words(page) and not page.select("tbody")


@pytest.fixture
def shop(tmp_path):
    project = Project(tmp_path, {"customers": CUSTOMERS, "orders": ORDERS})
    for name, text in (
        ("customers", "id,seq,tier,op\n1,3,gold,U\n1,1,basic,I\n1,5,,D\n1,7,basic,I\n1,9,glod,U\n2,1,basic,I\n"),
        ("orders", "customer,amount\n1,5\n"),
    ):
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.csv").write_text(text)
    return project


def test_a_folder_shows_each_feeds_health_and_who_reads_whom(shop):
    steward = Steward(shop)

    def health():
        return [words(badge) for badge in steward.get("/").select(".feeds header .badge")]

    assert health() == ["needs someone"] * 2
    shop("run")
    assert health() == ["healthy"] * 2
    assert list(map(words, steward.get("/").select(".graph .edge"))) == ["orders reads customers"]

    steward.base = "/feeds/customers"
    steward.send("redrive", **steward.all_that_match(), sets=[{"column": "tier", "sql": "'gold'"}], note="A typo")
    steward.base = ""
    assert health() == ["healthy", "has work waiting"]
    assert "Behind customers/current" in words(steward.get("/feeds/orders/"))

    shop("run")
    (shop.folder / "customers/2.csv").write_text("other,columns\n1,2\n")
    shop("run", expect=2)
    assert health() == ["needs someone", "has work waiting"]

    (shop.folder / "broken.yaml").write_text("feed: [")
    assert "broken.yaml" in words(steward.get("/").select_one(".notice"))
    links = {
        each["href"] for path in ("/", "/feeds/customers/", "/feeds/orders/") for each in steward.get(path).select("a")
    }
    assert {steward.client.get(link).status_code for link in links if link.startswith("/")} == {200}


def test_a_keys_history_is_a_timeline(shop):
    shop["customers"]("run")
    steward = Steward(shop["customers"])
    [row] = steward.rows()
    link = steward.get(f"/quarantine/{row['data-id']}").find("a", string="All that came with its key")
    page = steward.get(link["href"])
    assert list(map(words, page.select("#states h3"))) == ["From 1", "From 3", "From 5: deleted", "From 7, and still"]
    assert "tiergold" in map(words, page.select("#states .changed"))
    assert list(map(words, page.select("#arrivals .badge"))) == [
        *["in silver"] * 4,
        "in quarantine, open: unknown_tier",
    ]
    assert "No row has this key" in words(steward.get("/keys", key="one"))
