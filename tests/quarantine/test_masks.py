"""A sensitive value shows in no output until it is revealed, and nothing is computed from its mask."""

import itertools
import random
import re
import shlex

import pytest
import yaml

import sluice
from sluice.lakehouse.sql.lineage import marks_of
from sluice.lakehouse.sql.marks import Marks
from tests import feeds
from tests.feeds import Feed
from tests.promises.crashing import LONG

CARD, MAIL = "zq41119876zq", "zq55501234zq"
CONTRACT = """
feed: f
key: [id]
columns:
  id: string
  shop: string
  card: {type: string, sensitive: true}
  amount: int
lookups:
  shops: {path: shops.csv, key: code, columns: {code: string, town: string, mail: {type: string, sensitive: true}}}
rules:
  positive: {expect: amount > 0}
"""
NOTE = ("--note", "why")


def feed_with(folder, gold=None):
    feed = Feed(folder, CONTRACT + (yaml.safe_dump({"gold": gold}) if gold else ""))
    (folder / "shops.csv").write_text(f"code,town,mail\ns1,Leeds,{MAIL}\n")
    feed.land("1.csv", f"id,shop,card,amount,extra\na,s1,{CARD},5,\nb,s1,{CARD},-5,{CARD}\nc,s1,{CARD},ERROR,\n")
    return feed


def shows_a_secret(text):
    return bool(re.search("41119876|67891114|55501234|43210555", text))


class Queries:
    """Queries of two text columns, a and b, that pass values on in every way that comes to mind."""

    def __init__(self, seed):
        self.chance, self.names = random.Random(seed), (f"t{number}" for number in itertools.count())

    def value(self, *columns):
        x, y = self.chance.choices(columns, k=2)
        forms = [x, x, x, x, "'k'", f"upper({x})", f"reverse({x})", f"concat({x}, {y})", f"coalesce({x}, {y})"]
        forms += [f"named_struct('f', {x}).f", f"array({x}, {y})[1]", f"map('k', {x})['k']", f"max({x}) over ()"]
        forms += [f"transform(array({x}), v -> lower(v))[0]", f"case when {y} is null then 'k' else {x} end"]
        forms += [f"cast(count({x}) over () as string)", "(select max(mail) from shops)"]
        return self.chance.choice(forms)

    def query(self, depth):
        t, value = next(self.names), self.value
        if not depth:
            rows = self.chance.choice(["silver join shops on shop = code", "shops cross join silver"])
            columns = ("id", "shop", "town", "silver.id", "card", "shops.mail")
            return f"select {value(*columns)} as a, {value(*columns)} as b from {rows}"
        inner, other = self.query(depth - 1), self.query(0)
        return self.chance.choice(
            [
                f"select {value('a', 'b')} as a, {value(f'{t}.a', 'b')} as b from ({inner}) {t}",
                f"select * from ({inner}) {t}",
                f"select {t}.* from ({inner}) as {t}(b, a)",
                f"with {t}(b, a) as ({inner}) select a, b from {t}",
                f"with {t} as ({inner}) select b as a, a as b from {t}",
                f"select * from ({inner}) {t} union all select b, a from ({other}) {t}",
                f"select 'k' as a, 'k' as b union select * from ({inner}) {t}",
                f"select a, max(b) as b from ({inner}) {t} group by a",
                f"select s.x as a, s.y as b from (select named_struct('x', b, 'y', a) as s from ({inner}) {t}) {t}",
                f"select v as a, b from ({inner}) {t} lateral view explode(array(a)) e as v",
                f"select explode(array(b)) as a, a as b from ({inner}) {t}",
                f"select {t}.a, o.b from ({inner}) {t} cross join ({other}) o",
            ]
        )


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(20 if LONG else 1))
def test_a_planted_secret_is_in_no_output_of_generated_gold(tmp_path, seed):
    queries = Queries(seed)
    gold = {
        f"g{number}": {
            "sql": (sql := queries.query(number % 3)),
            "reconcile": {"recon.top": {"gold": "max(b)", "silver": f"max((select max(b) from ({sql}) q))"}},
            "gates": {f"output.top{number}": {"measure": "max(a)", "max": 1, "level": "warn"}},
            **({"partition": {"column": "a"}} if number % 2 else {}),
        }
        for number in range(9)
    }
    feed = feed_with(tmp_path, gold)
    mend = ("redrive", "--reason", "positive", "--set", "amount = 5")
    results = [feed("check", "--files", feed.landing), feed.run(), feed(*mend, "--dry-run"), feed(*mend, *NOTE)]
    results += (feed(each, "--json") for each in ("status", "quarantine list", "audit history", "audit verify"))
    results += [feed("audit history", "--html"), feed("audit prove", "last")]
    tables = [*gold, "bronze", "silver", "quarantine", "shops", "runs", "delivery_events"]
    results += (feed("sql", f"from {name}", "--as-of", f"{name}=0") for name in tables)
    results += (shown := [feed("sql", f"from {name}") for name in tables])
    assert not [result for result in results if shows_a_secret(result.out + result.err)]
    assert not shows_a_secret(" ".join(map(str, feed.lake.rglob("*"))))
    assert not any(shows_a_secret(path.read_text()) for path in feed.lake.rglob("_delta_log/*.json"))
    assert sum(shows_a_secret(feed("sql", f"from {name}", "--reveal").out) for name in gold) >= 3
    assert any(re.search(r"(?im)(^| )(leeds|s1|k)( |$)", each.out) for each in shown[: len(gold)])


@pytest.mark.parametrize(
    ("sql", "marked"),
    [
        ("select id a, count(distinct card) b, count(*) filter (where card > '') c from t group by 1", ""),
        ("select sum(pay) a, count(card) + max(pay) b, sum(n) over (partition by card) c from t", "ab"),
        ("select avg(if(card is null, 1, 0)) a, timestampdiff(day, at, at) b, sum(n) c from t", ""),
        ("select card x, upper(x) a, n b, n c from t", "a"),
        ("select * from t as q(b, a, c, d, e)", "ac"),
        ("select s.* from (select struct(card as a, id as b, n as c) s from t)", "abc"),
        ("select max(struct(*)) a, 1 b, identifier('card') c from t", "ac"),
        ("select k a, n b, 1 c from t join u on t.card = u.k", "a"),
        ("select k a, 1 b, 1 c from u where k in (select card from t)", "a"),
        ("select inline(array(struct(id, card))), 1 c from t", "ab"),
        ("select 1 a, 1 b, 1 c union all select * from t join (select card from t) using (card)", "abc"),
        ("with u as (select card k from t) select k a, 1 b, 1 c from u", "a"),
        ("with recursive r as (select card a from t union all select a from r) select * from r", "abc"),
        ("select * from t unpivot (a for b in (card, id))", "abc"),
        ("select transform(card) using 'cat' as a, b, c from t", "abc"),
        ("select a, b from identifier('t')", "abc"),
        ("this is no SQL (", "abc"),
    ],
)
def test_lineage_fails_closed(sql, marked):
    tables = {"t": {"id": False, "card": True, "pay": True, "n": False, "at": False}, "u": {"k": False}}
    marks = marks_of(sql, {name: Marks.of(columns) for name, columns in tables.items()})
    assert "".join(filter(marks.shows, "abc")) == marked


def test_safe_uncovers_only_what_todays_sql_made(tmp_path):
    feed = feed_with(tmp_path, {"g": {"sql": "select card as tail, amount from silver"}})
    feed.run()
    feed.edit("select card as tail, amount from silver", "select right(card, 4) as tail, amount from silver")
    feed.edit("    sql:", "    safe: [tail]\n    sql:")
    assert feed.sql("from g") == [("***", 5)]
    feed.run()
    assert feed.sql("from g") == [("76zq", 5)] and feed.sql("from g", "--as-of", "g=0") == [("***", 5)]
    feed("gold", "--restore", 0, *NOTE)
    assert feed.sql("from g") == [("***", 5)]
    feed.edit("[tail]", "[tale]")
    assert "Did you mean tail" in feed("gold", expect=1).err


def test_a_function_is_masked_but_for_what_is_declared_safe(tmp_path):
    feed = feed_with(tmp_path, {"g": {"sql": "select id as who, amount from silver", "safe": "amount"}})
    function = lambda silver, _: silver.selectExpr("card as who", "amount")  # noqa: E731
    assert sluice.run(feed.contract, feed.landing, lake=feed.lake, gold={"g": function}).exit_code == 0
    assert feed.sql("from g") == [("***", 5)]


def test_a_mark_that_comes_later_covers_gold_its_folders_and_older_versions(tmp_path):
    feed = feed_with(
        tmp_path, {"g": {"sql": "select shop as place, amount from silver", "partition": {"column": "place"}}}
    )
    feed.run()
    feed.edit("shop: string", "shop: {type: string, sensitive: true}")
    assert feed.sql("select place from g") == feed.sql("select shop from silver") == [("***",)]
    told = feed.run().err
    assert "is not partitioned" in told and "recorded openly" in told
    assert feed.run().status == "unchanged"
    assert feed.sql("select place from g", "--as-of", "g=0") == [("***",)]


def test_a_rename_keeps_the_mark_or_is_refused(tmp_path):
    feed = feed_with(tmp_path, {"g": {"sql": "select mail as contact from shops"}})
    feed.run()
    feed.edit("card: {type: string, sensitive: true}", "pan: {type: string, aliases: card}")
    assert "Add sensitive: true, or false" in feed.run(expect=1).err
    assert "Add sensitive" in feed("check", "--files", feed.landing, expect=1).err
    feed.edit("pan: {type: string,", "pan: {type: string, sensitive: true,")
    feed.edit("mail: {type: string,", "email: {type: string, aliases: mail,")
    feed.edit("select mail", "select email")
    for _ in ("before", "after"):
        for name in ("shops", "g", "silver", "quarantine"):
            assert not shows_a_secret(
                feed("sql", f"from {name}").out + feed("sql", f"from {name}", "--as-of", f"{name}=0").out
            )
        feed.run()


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    feed = feed_with(tmp_path_factory.mktemp("masks"))
    feed.run()
    return feed


@pytest.mark.parametrize(
    "query",
    [
        "from read_parquet('FILE')",
        "from 'FILE'",
        """with "FILE" as (from 'FILE') from "FILE" """,
        "select (select max(stats_max) from parquet_metadata('FILE'))",
        "from query('from read_blob(''FILE'')')",
        "summarize 'FILE'",
        "from duckdb_views",
    ],
)
def test_no_query_reads_a_file(loaded, query):
    query = query.replace("FILE", str(next((loaded.root / "quarantine").rglob("part-*.parquet"))))
    for command in (("sql", query), ("quarantine list", "--where", f"exists ({query})")):
        assert "is not valid" in loaded(*command, expect=1).err


@pytest.mark.parametrize(
    "query",
    [
        "select count(distinct card) from bronze",
        "select card, sum(amount) from bronze group by all",
        "select distinct * from silver",
        "select upper(x) from (select card as x from silver)",
        "with t(a, b) as (select card, id from silver) select len(a) from t",
        "select 1 from silver join bronze using (card)",
        "select s::varchar from silver s",
        "select max(columns(*)) from silver",
        "select _rescued ->> 'extra' from quarantine",
        "select town from shops order by mail",
        "select id, card from bronze order by 2 desc limit 1",
        "from silver order by all",
        "select count(distinct v) from (select id as v from silver union all select card from bronze)",
        "select count(*) from (select card from silver) natural join (select card from bronze)",
        "from (select card, shop, amount from bronze) pivot (sum(amount) for shop in ('s1'))",
        "summarize silver",
    ],
)
def test_a_query_that_would_compute_on_masks_is_refused(loaded, query):
    assert "Add --reveal" in loaded("sql", query, expect=1).err
    loaded("sql", query, "--reveal")


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("select count(card), count(*) filter (card is null) from bronze", [(3, 0)]),
        ("select max(_rescued ->> 'amount') from quarantine", [("ERROR",)]),
        ("with t as (from silver) select card, t.amount + 1 from t join shops on shop = code", [("***", 6)]),
        ("select distinct * exclude (card, _delivery) from silver", [("a", "s1", 5)]),
        ("select sum(amount)::int from (from bronze) where exists (from shops)", [(0,)]),
        ("select count(*) from range(3)", [(3,)]),
        ("select id, card from silver order by 1", [("a", "***")]),
        ("select count(*) from alerts, erasures", [(0,)]),
    ],
)
def test_masked_columns_may_be_shown_and_counted(loaded, query, rows):
    assert loaded.sql(query) == rows


@pytest.mark.parametrize(
    "command",
    [
        ("redrive", "--reason", "positive", "--set", "card = regexp_replace(card, '[^0-9]', '', 'g')"),
        ("redrive", "--reason", "positive", "--set", "amount = len(card)"),
        ("redrive", "--reason", "positive", "--set", "shop = (select mail from shops)[4:]"),
        ("redrive", "--reason", "positive", "--set", "shop = trim(_rescued ->> 'extra', '*')"),
        ("redrive", "--where", "card <> 'x'"),
        ("quarantine dismiss", "--where", "card not like 'zq%'"),
    ],
)
def test_a_steward_changes_nothing_by_a_masked_value(loaded, command):
    before = loaded.bytes_under("bronze", "silver", "quarantine")
    assert "Add --reveal" in loaded(*command, *NOTE, expect=1).err
    assert loaded.bytes_under("bronze", "silver", "quarantine") == before


def test_a_gate_that_could_never_fail_is_refused(tmp_path):
    feed = feed_with(tmp_path)
    feed.edit("rules:", "gates:\n  input.usual: {measure: max(len(card)), near_median: {within: 10%}}\nrules:")
    assert "keeps no history" in feed.run(expect=1).err


@pytest.mark.parametrize("edits", [["contact: string"], ["e_mail: string"], ["", "email: string"]])
def test_no_rename_takes_a_mark_off_unasked(tmp_path, edits):
    contract = "feed: f\nread: {header: false}\ncolumns:\n  n: int\n  %s\n"
    feed = Feed(tmp_path, contract % "email: {type: string, sensitive: true}")
    feed.land("1.csv", "1,ann@x.org\n")
    for edit in edits:
        feed.run(expect=None)
        feed.contract.write_text(contract % edit)
    assert "Add sensitive: true, or false" in feed.run(expect=1).err
    assert "ann@" not in feed("sql", "from bronze").out


def test_cells_that_have_shifted_and_addresses_as_names_are_masked(tmp_path):
    feed = Feed(tmp_path, "feed: f\ncolumns: {id: string, pay: {type: int, sensitive: true}, day: date, n: int}\n")
    feed.land("1.csv", "id,pay,day,n\na,Jr,77709,1\nb,1,2024-03-01,ann@x.org\nc,1,2024-13-45 10:00:00,ERROR\n")
    feed.land("2.jsonl", '{"id": "d", "n": "x", "ann@x.org": 1}\n')
    said = "".join(each.out + each.err for each in (feed("check", "--files", feed.landing), feed.run()))
    rows = feed("quarantine list", "--json").json
    assert "ann@" not in said + str(rows)
    assert sorted((row["id"], row["day"], row["n"]) for row in rows) == [
        ("a", "***", "1"),
        ("b", "2024-03-01", "***"),
        ("c", "2024-13-45 10:00:00", "ERROR"),
        ("d", None, "x"),
    ]
    assert "Add --reveal" in feed("redrive", "--where", "true", "--set", "id = _rescued ->> 'n'", *NOTE, expect=1).err


def test_the_query_that_a_gate_prints_runs(tmp_path):
    feed = feed_with(tmp_path)
    feed.edit("rules:", "gates:\n  input.top: {measure: max(card), max: 1}\nrules:")
    [command] = re.findall("See the rows: sluice (.*)", feed.run(expect=2).err)
    assert CARD in feeds.sluice(*shlex.split(command)).out


def test_a_restored_version_is_not_traced_by_other_sql(tmp_path):
    feed = feed_with(tmp_path, {"g": {"sql": "select id as k, amount from silver"}})
    feed.run()
    feed.edit("id as k", "shop as k")
    feed.run()
    feed("gold", "--restore", 0, *NOTE)
    assert feed("audit trace", "--gold", "g", "--where", "k = 'a'", "--json").json[0]["silver_rows"] == 1
