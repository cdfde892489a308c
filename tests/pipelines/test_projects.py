import shutil

import duckdb
import pytest

import sluice as api
from sluice.lakehouse.engines.sail import SailEngine
from tests.erasure.search import found_under
from tests.feeds import Project, sluice

NOTE = ("--note", "why")
ORDERS = """
feed: orders
source: landing/orders
key: [shop, id]
changes: {sequence: [seq], delete_when: amount = 0}
columns: {shop: string, id: int, seq: int, amount: int, email: {type: string, sensitive: true}}
gates:
  input.sane: {measure: max(amount), max: 1000}
gold:
  by_shop:
    sql: select shop, sum(amount) as amount from current group by 1
    partition: {column: shop}
"""
REFUNDS = """
feed: refunds
source: landing/refunds
columns: {store: string, order_id: bigint, amount: int}
lookups:
  orders: {feed: orders, table: current, key: [shop, id]}
  sold: {feed: orders, table: by_shop, key: shop}
rules:
  unknown_order: {column: [store, order_id], lookup: orders}
gold:
  net:
    sql: select shop, sold.amount - coalesce(refunded, 0) as net from sold left join refunded on store = shop
  refunded:
    sql: select store, sum(amount) as refunded from silver group by 1
    partition: {column: store}
"""
MAILS = "  mails: {sql: select upper(email) as mail from silver join orders on id = order_id and shop = store}\n"
NOTES = "feed: notes\nsource: landing/notes\ncolumns: {text: string}\n"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, {"orders": ORDERS, "refunds": REFUNDS, "notes": NOTES})


def order(project, name, *lines):
    project["orders"].land(f"orders/{name}", "\n".join(["shop,id,seq,amount,email", *lines]))


def refund(project, name, *lines):
    project["refunds"].land(f"refunds/{name}", "\n".join(["store,order_id,amount", *lines]))


def net(project):
    return dict(project["refunds"].rows("gold/net", "shop", "net"))


def statuses(result):
    return {name: each.get("held_back_by") or each["status"] for name, each in result.summary["feeds"].items()}


def test_a_refund_waits_for_its_order_and_gold_follows_both_feeds_on_one_engine(project, monkeypatch):
    starts, start = [], SailEngine._start
    monkeypatch.setattr(SailEngine, "_start", lambda engine: starts.append(1) or start(engine))
    order(project, "1.csv", "n,1,1,10,", "s,2,1,20,")
    project("run")
    assert net(project) == {"n": 10, "s": 20} and len(starts) == 1
    refund(project, "1.csv", "n,1,3", "n,2,4")
    project("run")
    assert project["refunds"].sql("select order_id, reason from quarantine") == [(2, "unknown_order")]
    order(project, "2.csv", "n,2,1,30,")
    project["orders"]("run")
    assert project("status", "--json").json["feeds"]["refunds"]["gold"][0]["is_behind"] == ["orders/gold/by_shop"]
    project("audit verify")
    assert "1 row moved from quarantine to silver" in project("run").err
    assert net(project) == {"n": 33, "s": 20} and project("run").status == "unchanged"

    events = project["refunds"].table("ledger/deliveries").num_rows
    order(project, "3.csv", "s,9,1,1,")
    project("run")
    assert net(project)["s"] == 21 and project["refunds"].table("ledger/deliveries").num_rows == events
    [newest] = project["refunds"]("audit history", "--table", "net", "--limit", "1", "--json").json
    assert newest["facts"]["lookups/sold_version"] == str(project["orders"].version("gold/by_shop"))
    assert newest["facts"]["gold/refunded_version"] == str(project["refunds"].version("gold/refunded"))
    steps = project["refunds"]("audit trace", "--gold", "net", "--where", "shop = 'n'", "--json").json
    found = [(each["feed"], each["file"][-5:], each["silver_rows"], each["behind"]) for each in steps]
    exact = "these gold rows"
    assert found == [("orders", "1.csv", 1, exact), ("orders", "2.csv", 1, exact), ("refunds", "1.csv", 2, exact)]


def test_a_published_row_does_not_leave_unasked_when_its_order_does(project):
    order(project, "1.csv", "n,1,1,10,", "n,2,1,5,")
    refund(project, "1.csv", "n,1,3")
    project("run")
    order(project, "2.csv", "n,1,2,0,")
    assert "history" in project("run", expect=2).err and net(project) == {"n": 12}
    assert project["refunds"]("gold", expect=2).gate("input.lookup_change") and net(project) == {"n": 12}
    assert project("run", "--waive", "input.lookup_change", *NOTE).summary["counts"]["left"] == 1
    assert net(project) == {"n": 5}


def test_a_stopped_or_broken_feed_holds_back_only_what_reads_it(project):
    order(project, "1.csv", "n,1,1,5000,")
    project["notes"].land("notes/1.csv", "text\nhello\n")
    assert statuses(project("run", expect=2)) == {"notes": "published", "orders": "aborted", "refunds": "orders"}
    assert not (project.lake / "refunds").exists()
    project["orders"].edit("columns:", "colums:")
    project["notes"].land("notes/2.csv", "text\nagain\n")
    result = project("run", expect=1)
    assert statuses(result) == {"notes": "published", "refunds": "orders"} and "orders.yaml" in result.err


def test_cycles_are_refused_in_a_folder_in_a_lake_and_in_gold(project):
    order(project, "1.csv", "n,1,1,10,")
    project("run")
    project["orders"].edit("gates:", "lookups: {back: {feed: refunds, table: silver}}\ngates:")
    for target in (project, project["orders"]):
        assert "orders reads refunds reads orders" in target("run", expect=1).err
    project["refunds"].edit("from silver group", "from silver, net group")
    assert "net reads refunded reads net" in project["refunds"]("check", expect=1).err


def test_a_column_or_a_subquery_with_the_name_of_a_gold_table_is_no_cycle(project):
    sql = "with net as (select store, amount as net from silver) select store, sum(net) as refunded from net group by 1"
    project["refunds"].edit("select store, sum(amount) as refunded from silver group by 1", sql)
    order(project, "1.csv", "n,1,1,10,")
    refund(project, "1.csv", "n,1,3")
    assert api.run(project.folder, lake=project.lake).feeds["refunds"].status == "published" and net(project) == {
        "n": 7
    }


def test_check_tries_a_folder_with_and_without_files_and_writes_nothing(project):
    assert project("check").out.count("is valid") == 3
    order(project, "1.csv", "n,1,1,10,")
    refund(project, "1.csv", "n,1,3", "n,2,4")
    assert project("check", "--json").json["feeds"]["refunds"]["counts"]["good"] == 1
    assert "holds no feed orders" in project["refunds"]("check", expect=1).err and not project.lake.exists()
    project["orders"]("run")
    assert project["refunds"]("check", "--json").json["counts"]["good"] == 1


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("table: current", "table: history", "has no table history"),
        ("[shop, id]", "[shop, ids]", "Did you mean id"),
        ("[store, order_id]", "order_id", "one column for each"),
        ("order_id: bigint", "order_id: string", "Give them one type"),
        ("table: by_shop", "table: silver", "a join would double rows"),
    ],
)
def test_a_lookup_that_does_not_fit_is_refused(project, old, new, said):
    order(project, "1.csv", "n,1,1,10,", "n,1,2,11,")
    refund(project, "1.csv", "n,1,3")
    project["refunds"].edit(old, new)
    assert said in project("run", expect=1).err


def test_a_file_may_have_a_key_of_several_columns_too(tmp_path):
    text = REFUNDS.partition("  sold:")[0].replace(
        "feed: orders, table: current", "path: o.csv, columns: {shop: string, id: int}"
    )
    project = Project(tmp_path, {"refunds": text + "rules: {unknown: {column: [store, order_id], lookup: orders}}"})
    (tmp_path / "o.csv").write_text("shop,id\nn,1\ns,1\ns,2\n")
    refund(project, "1.csv", "n,1,3", "n,2,4")
    assert project("run").counts == (2, 1, 1)


def test_masks_and_erasure_reach_the_gold_of_a_feed_that_looks_the_values_up(project):
    refunds = project["refunds"]
    refunds.contract.write_text(REFUNDS + MAILS)
    order(project, "1.csv", "n,1,1,10,ann@example.org", "n,2,1,10,bob@example.org")
    refund(project, "1.csv", "n,1,3", "n,2,3")
    project("run")
    assert set(refunds.sql("select mail from mails") + refunds.sql("select email from orders")) == {("***",)}
    assert "Followed the erasure" in project["orders"]("erase", "--subject", "id=1", *NOTE).err
    assert not found_under(project.lake, ["ann@example"]) and found_under(refunds.root, ["bob@example"])
    assert net(project) == {"n": 14} and "warning" not in project("audit verify").err


def test_feeds_that_are_joined_by_a_sensitive_column_stay_joined_after_an_erasure(tmp_path):
    columns = "columns: {email: {type: string, sensitive: true}, n: int}\n"
    sales = "lookups: {people: {feed: people, table: silver, key: email}}\n"
    sales += "rules: {known: {column: email, lookup: people}}\n"
    sales += "gold: {total: {sql: select sum(s.n * p.n) as total from silver s join people p on s.email = p.email}}"
    texts = {name: f"feed: {name}\nsource: landing/{name}\n{columns}" for name in ("people", "sales")}
    project = Project(tmp_path, texts | {"sales": texts["sales"] + sales})
    for feed in project.feeds:
        feed.land(f"{feed.root.name}/1.csv", "email,n\nann@example.org,2\nbob@example.org,3\n")
    project("run")
    command = "erase", "--subject", "email=ann@example.org", *NOTE
    assert "Give a folder" in project["people"](*command, expect=1).err
    project(*command)
    project("run")
    assert project["sales"].rows("gold/total") == [(13,)] and not found_under(project.lake, ["ann@example"])


PEOPLE = """
feed: people
source: landing/people
key: [cid]
columns: {cid: string, email: {type: string, sensitive: true}, tier: string}
gold: {contacts: {sql: "select cid, email as contact from silver"}}
"""
SALES = """
feed: sales
source: landing/sales
columns: {buyer: {type: string, sensitive: true}, street: {type: string, sensitive: true}, amount: int}
lookups: {people: {feed: people, table: silver}}
gold:
  by_tier: {sql: "select tier, sum(amount) as amount from silver left join people p on buyer = p.email group by 1"}
"""


def people_and_sales(tmp_path, sales, buyers=("ann@example.org", "bob@example.org")):
    project = Project(tmp_path, {"people": PEOPLE, "sales": sales})
    project["people"].land("people/1.csv", "cid,email,tier\nC1,ann@example.org,gold\nC2,bob@example.org,basic\n")
    project["sales"].land("sales/1.csv", "buyer,street,amount\n{},Rabbit Lane,10\n{},High Road,20\n".format(*buyers))
    project("run")
    return project


@pytest.mark.parametrize("subject", ["cid=C1", "email=ann@example.org", "buyer=ann@example.org"])
def test_a_subject_is_followed_along_the_joins_of_a_folder(tmp_path, subject):
    project = people_and_sales(tmp_path, SALES)
    project("erase", "--subject", subject, *NOTE)
    project("run")
    assert project["sales"].rows("gold/by_tier") == [("basic", 20), ("gold", 10)]
    assert not found_under(project.lake, ["ann@", "Rabbit"]) and found_under(project.lake, ["High Road"])
    project("audit verify")


def test_rows_that_name_a_subject_only_by_the_key_of_another_feed_are_theirs(tmp_path):
    sales = SALES.replace("buyer: {type: string, sensitive: true}", "buyer: string").replace("p.email", "p.cid")
    project = people_and_sales(tmp_path, sales, ["C1", "C2"])
    project("erase", "--subject", "email=ann@example.org", *NOTE)
    assert not found_under(project.lake, ["ann@", "Rabbit"]) and found_under(project.lake, ["High Road"])


def test_no_feed_is_erased_if_the_gate_of_one_that_reads_it_would_stop(tmp_path):
    project = people_and_sales(
        tmp_path, SALES.partition("  by_tier")[0] + "  n: {sql: select count(email) as n from people}"
    )
    for more in (["--dry-run"], NOTE):
        assert "erase.totals" in project("erase", "--subject", "cid=C1", *more, expect=2).err
    assert ("ann@example.org",) in project["people"].rows("silver", "email")


def test_gold_stays_masked_when_the_table_that_it_was_built_from_changes_its_meaning(tmp_path):
    sales = SALES.replace("table: silver", "table: contacts").partition("  by_tier")[0]
    project = people_and_sales(tmp_path, sales + "  who: {sql: select contact from people}")
    project["people"].edit("email as contact", "tier as contact")
    project["people"]("run")
    assert set(project["sales"].sql("from who")) == {("***",)}
    project("run")
    assert set(project["sales"].sql("from who")) == {("gold",), ("basic",)}
    project["sales"]("gold", "--restore", "0", *NOTE)
    assert set(project["sales"].sql("from who")) == {("***",)}


def shop_by_duckdb(landing):
    """Net revenue by day and tier, straight from the files."""
    return duckdb.sql(f"""
        with changes as (
            select *, list_sum([try_cast(each.quantity as int) * each.price::decimal(10, 2) for each in lines]) as total
            from read_json('{landing}/orders/*', columns = {{op: 'text', order_id: 'bigint', updated_at: 'timestamp',
                ordered_at: 'timestamp', customer_id: 'text', status: 'text',
                lines: 'struct(quantity text, price double)[]'}})
            where op = 'D' or not list_contains([each.quantity for each in lines], 'two')
        ), newest as (from changes qualify row_number() over (partition by order_id order by updated_at desc) = 1),
        listed as (
            select regexp_extract(filename, '(.{{10}})\\.csv', 1)::date as day, customer_id, lower(tier) as tier
            from read_csv('{landing}/customers/*', filename = true)
        )
        select ordered_at::date as day, coalesce((
                select arg_max(tier, l.day) filter (tier <> 'n/a') from listed l
                where l.customer_id = upper(o.customer_id) and l.day <= ordered_at::date
                having max(l.day) = (select max(day) from listed where day <= ordered_at::date)
            ), 'unknown') as tier, count(*), sum(total), sum(total - coalesce(refunded, 0))
        from newest o left join (
            select order_id, sum(amount::decimal(10, 2)) as refunded from read_csv('{landing}/refunds/*')
            where amount > 0 group by 1
        ) using (order_id)
        where op <> 'D' and status <> 'cancelled' group by 1, 2
    """).fetchall()


def shop(folder):
    sluice("init", "--example", "shop", "--output", folder)
    return Project(folder, {})


@pytest.mark.thorough
def test_the_shop_equals_an_independent_query_whether_it_comes_at_once_or_backwards(tmp_path):
    at_once, backwards = shop(tmp_path / "one"), shop(tmp_path / "other")
    at_once("run")
    expected = sorted(shop_by_duckdb(at_once.folder / "landing"))
    assert sorted(at_once["refunds"].rows("gold/net_revenue")) == expected and sum(r[4] for r in expected) > 100_000
    later = (backwards.folder / "landing").rename(tmp_path / "later")
    for days in ("1[3-9]", "0[5-9]", "*"):
        for path in later.glob(f"*/*-03-{days}.*"):
            (backwards.folder / "landing" / path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.move(path, backwards.folder / "landing" / path.parent.name)
        backwards("run")
    for feed, table in (("refunds", "gold/net_revenue"), ("orders", "gold/daily_orders"), ("customers", "history")):
        assert backwards[feed].rows(table) == at_once[feed].rows(table)
    backwards("audit verify")
