import json

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from tests.erasure.search import found_under
from tests.erasure.shop import ANN, BOB, ERASE, HEAD, NOTE, VALUES, busy_shop, revenue, shop
from tests.feeds import Feed, sluice

pytestmark = pytest.mark.thorough
SENSITIVE = "{type: string, sensitive: true}"


def places(feed):
    return feed.column("silver", "id"), feed.rows("quarantine", "quarantine_id", "status", "reasons")


def test_the_values_go_from_every_file_and_all_else_stays(tmp_path):
    feed = busy_shop(tmp_path)
    before, folders = places(feed), {name.split("/")[1] for name, _ in found_under(feed.lake, VALUES)}
    assert folders == {"bronze", "silver", "quarantine", "lookups", "gold", "ledger"}
    result = feed(*ERASE)
    assert found_under(feed.lake, VALUES) == set()
    assert not any(value in result.out + result.err for value in VALUES)
    assert revenue(feed) == {"gold": 45, "plain": 61} and places(feed) == before
    assert feed.rows("gold/by_email") == [("BOB@EXAMPLE.COM", "Bob Stone", 61), (None, None, 45)]
    assert feed.rows("silver", "customer", "email", "card")[0] == ("CUST-ANN7", None, None)
    kept = [json.loads(text) for text in feed.column("bronze", "_rescued") if text]
    assert sorted(each["_malformed"] for each in kept if "_malformed" in each) == ["", "", "b2,CUST-BOB8,cut"]
    assert {"street": "gift for erased"} in kept and {"#erased": "subject", "amount": "ERROR"} in kept
    counts = {
        "subjects": 1,
        "bronze_rows": 10,
        "silver_rows": 4,
        "quarantine_rows": 5,
        "lookup_rows": 1,
        "raw_forms": 4,
    }
    assert counts.items() <= result.summary["erased"].items()
    assert all(text in result.err for text in (str(feed.landing / "1.csv"), "people.csv", "exports"))
    [(user, note, named_by)] = feed.sql("select user, note, named_by from erasures where finished_at is not null")
    assert user and (note, named_by) == ("ticket 7", ["customer"])
    assert "CUST-ANN7" not in str(feed.sql("from erasures") + feed.sql("from runs"))
    feed("audit verify")
    assert feed.run().status == "unchanged"


def test_only_the_versions_that_held_them_stop_being_readable(tmp_path):
    feed = busy_shop(tmp_path)
    feed.land("no_emails.csv", f"{HEAD}b9,CUST-BOB8,,,1\n")
    stopped = feed.run(expect=2).summary["run_id"]
    feed(*ERASE)
    history = feed("audit history", "--json", "--limit", 100).json
    gone = {(each["table"], each["version"]) for each in history if each["erased_by"]}
    assert {version for table, version in gone if table == "silver"} == {1, 2, 3}
    assert {version for table, version in gone if table == "gold/by_email"} == {0, 1, 2, 3}
    assert not any(table == "gold/by_tier" for table, _ in gone) and "erased by" in feed("audit history").out
    for each in history:
        name = each["table"].rpartition("/")[2]
        result = feed(
            "sql", f"from {name}", "--as-of", f"{name}={each['version']}", expect=int(bool(each["erased_by"]))
        )
        assert not each["erased_by"] or "can no longer be read" in result.err
    for run_id in feed.column("ledger/runs", "run_id"):
        assert feed("audit prove", run_id, "--json").json["holds"]
    assert "left gold unchanged" in feed("audit prove", stopped).out
    assert "can no longer be read" in feed("gold", "--restore", 1, "--table", "by_email", *NOTE, expect=1).err
    feed("gold", "--restore", 1, "--table", "by_tier", *NOTE)
    feed("audit verify")
    feed.run()
    assert revenue(feed) == {"gold": 45, "plain": 61}


def test_nothing_brings_them_back_and_no_rule_minds_the_blanks(tmp_path):
    feed = busy_shop(tmp_path)
    feed("quarantine export", tmp_path / "old.csv", "--reveal")
    [(replaced,)] = feed.sql("select delivery from deliveries where state = 'superseded'")
    feed(*ERASE)
    before = places(feed)
    assert "Not edited" in feed("redrive", tmp_path / "old.csv", *NOTE).err
    feed("silver", "--rebuild")
    feed("gold", "--rebuild")
    feed.edit("  amount: int\n", "  amount: bigint\n  town: {type: string, optional: true}\n")
    feed.edit("amount > 0", "amount >= 1")
    feed.run()
    feed("maintain", "--repair")
    assert places(feed) == before and revenue(feed) == {"gold": 45, "plain": 61}

    feed.land("1.csv", (feed.landing / "1.csv").read_text() + f"a8,{ANN},1000,Hidden Lane\na9,{ANN},-1,\n")
    feed.land("3.csv", f"{HEAD}a10,{ANN},2000\n")
    feed.land("4.csv", f"id,customer\n{ANN}\n")
    (tmp_path / "people.csv").write_text((tmp_path / "people.csv").read_text() + "CUST-NEW9,New Name,plain\n")
    assert "blanked" in feed.run().err
    assert revenue(feed) == {"gold": 3045, "plain": 61}
    assert feed.sql("select reason from quarantine where id = 'a9'") == [("no_email",)]
    feed("redrive", "--where", "id = 'a3'", "--set", "amount = 3", "email = 'ann@example.com'", "--note", "Ann Miller")
    feed("withdraw", replaced, "--undo", *NOTE)
    assert revenue(feed) == {"gold": 3118, "plain": 221}
    assert found_under(feed.lake, VALUES) == set()
    feed("audit verify")


def test_a_dry_run_writes_nothing_and_counts_the_same(tmp_path):
    feed = busy_shop(tmp_path)
    before = feed.bytes_under(".")
    dry = feed("erase", "--subject", "customer=CUST-ANN7", "--dry-run", "--json")
    assert feed.bytes_under(".") == before and "Would erase 1 subject" in dry.err
    real = feed(*ERASE).summary["erased"]
    assert all(dry.json["erased"][name] == real[name] for name in real.keys() - {"files", "versions"})


@pytest.mark.parametrize(("kind", "ann", "bob"), [("string", "CUST-ANN7", "CUST-BOB8"), ("int", "73105928", "8")])
def test_a_sensitive_id_still_joins_counts_and_keeps_rows_apart(tmp_path, kind, ann, bob):
    column = f"{{type: {kind}, sensitive: true}}"
    feed = Feed(
        tmp_path,
        f"""
        feed: f
        key: [who, day]
        columns: {{who: {column}, day: int, amount: int}}
        lookups: {{people: {{path: people.csv, key: id, columns: {{id: {column}, tier: string}}}}}}
        gold:
          g:
            sql: select tier, count(distinct who) as heads, sum(amount) as total from silver s
              join people p on s.who = p.id group by 1
        """,
    )
    (tmp_path / "people.csv").write_text(f"id,tier\n{ann},a\n{bob},a\n")
    feed.land("1.csv", f"who,day,amount\n{ann},1,1\n{bob},1,2\n{ann},2,4\n")
    feed.run()
    feed("erase", "--subject", f"who={ann}", "--subject", f"who={bob}", "--note", f"asked by {ann}")
    assert feed.rows("gold/g") == [("a", 2, 7)]
    feed.land("2.csv", f"who,day,amount\n{ann},2,4\n{ann},3,8\n")
    assert feed.run().counts == (2, 1, 1)
    feed("silver", "--rebuild")
    feed("gold")
    assert feed.rows("gold/g") == [("a", 2, 15)] and found_under(feed.lake, [ann]) == set()
    feed("audit verify")


def test_an_erasure_that_would_change_a_total_is_stopped(tmp_path):
    feed = shop(tmp_path)
    feed.edit(
        "code group by 1\n    reconcile:\n      recon.revenue: {gold: sum(revenue), silver: sum(amount)}",
        "code where card like '4%' group by 1",
    )
    feed.land("1.csv", f"{HEAD}a,{ANN},10\nb,{BOB},20\n")
    feed.run()
    result = feed(*ERASE, expect=2)
    assert result.summary["failed_critical"] == ["erase.totals"] and "Nothing was erased" in result.err
    assert revenue(feed) == {"gold": 10} and "ann@example.com" in feed.column("silver", "email")
    feed(*ERASE, "--waive", "erase.totals")
    assert revenue(feed) == {} and found_under(feed.lake, VALUES) == set()


def test_what_was_stored_before_the_mark_goes_too(tmp_path):
    """Statistics, partition values, an observed maximum, a file's name, a dropped table and a delete by hand."""
    feed = Feed(
        tmp_path,
        """
        feed: f
        key: [email]
        columns: {email: string, n: int}
        gates: {input.first: {measure: min(email), max: 1, level: warn}}
        gold:
          parts: {sql: "select email, n from silver", partition: {column: email}}
          dropped: {sql: select email from silver}
        """,
    )
    feed.land("zq7ann@x.org.csv", "email,n\nzq7ann@x.org,1\n")
    feed.land("2.csv", "email,n\nzz@x.org,2\n")
    feed.run()
    feed("maintain")
    DeltaTable(feed.root / "silver").delete("email = 'zq7ann@x.org'")
    feed("maintain", "--repair")
    feed.edit("email: string", f"email: {SENSITIVE}")
    feed.edit("dropped: {sql: select email from silver}", "")
    command = ("erase", "--subject", "email=ZQ7ann@X.org", *NOTE)
    assert "gold/parts is behind" in feed(*command, expect=1).err
    feed("gold")
    feed(*command)
    assert found_under(feed.lake, ["zq7ann"]) == set()
    assert sorted(feed.column("gold/parts", "n")) == [1, 2]
    assert "Rename it" in feed.run(expect=1).err
    (feed.landing / "zq7ann@x.org.csv").rename(feed.landing / "1.csv")
    feed.run()
    assert sorted(feed.column("silver", "n")) == [1, 2] and found_under(feed.lake, ["zq7ann"]) == set()
    assert [each["name"] for each in feed("audit verify", "--json", expect=1).json["checks"] if each["problems"]] == [
        "commits"
    ]


def test_a_row_that_a_steward_gave_to_the_subject_is_theirs(tmp_path):
    feed = shop(tmp_path)
    feed.land("1.csv", f"{HEAD}a,{ANN.replace('ANN7', 'ANN')},10\nb,{BOB},20\n")
    feed.run()
    feed("redrive", "--reason", "stranger", "--set", "customer = 'CUST-ANN7'", *NOTE)
    feed(*ERASE)
    feed("silver", "--rebuild")
    assert found_under(feed.lake, VALUES) == set() and revenue(feed) == {"gold": 10, "plain": 20}


def test_others_keep_what_they_share_and_lose_only_the_subjects_name(tmp_path):
    feed = Feed(
        tmp_path, f"feed: f\ncolumns: {{payer: {SENSITIVE}, payee: {SENSITIVE}, card: {SENSITIVE}, memo: string}}\n"
    )
    feed.land(
        "1.csv",
        "payer,payee,card,memo\nann@x.org,bob@x.org,4111111111,\nbob@x.org,ann@x.org,4111111111,for ann@x.org\n",
    )
    feed.run()
    result = feed("erase", "--subject", "payer=ann@x.org", *NOTE)
    assert "share a subject's card" in result.err and "memo is not sensitive" in result.err
    assert feed.rows("silver", "payer", "payee", "card") == [("bob@x.org", None, "4111111111"), (None, None, None)]
    feed.edit("memo: string", f"memo: {SENSITIVE}")
    assert "erase` again" in feed("audit verify", expect=1).out
    feed("erase", "--subject", "payer=ann@x.org", *NOTE)
    assert found_under(feed.lake, ["ann@x.org"]) == set() and "4111111111" in feed.column("silver", "card")


def test_a_column_that_is_marked_later_goes_with_the_next_erasure(tmp_path):
    feed = Feed(tmp_path, f"feed: f\ncolumns: {{email: {SENSITIVE}, town: string}}\n")
    feed.land("1.csv", "email,town\nann@x.org,Zennor\nbob@x.org,Leeds\n")
    feed.run()
    feed("erase", "--subject", "email=ann@x.org", *NOTE)
    feed.edit("town: string", f"town: {SENSITIVE}")
    feed("erase", "--subject", "email=ann@x.org", *NOTE)
    assert found_under(feed.lake, ["Zennor"]) == set() and "Leeds" in feed.column("silver", "town")


def test_many_subjects_in_a_folder_of_feeds(tmp_path):
    for name, column in (("a", "Customer"), ("b", "customer"), ("c", "other")):
        (tmp_path / f"{name}.yaml").write_text(f"feed: {name}\ncolumns: {{{column}: int, email: {SENSITIVE}}}\n")
        (tmp_path / f"{name}.csv").write_text(f"{column},email\n" + "".join(f"{n},p{n}@x.org\n" for n in range(3000)))
        sluice("run", tmp_path / f"{name}.yaml", "--files", tmp_path / f"{name}.csv", "--lake", tmp_path / "lake")
    (tmp_path / "whom.csv").write_text("CUSTOMER\n" + "".join(f"{n:05}\n" for n in range(0, 4000, 2)))
    result = sluice("erase", tmp_path, "--subjects", tmp_path / "whom.csv", "--lake", tmp_path / "lake", *NOTE)
    assert "500 subjects matched no row" in result.err and "feed c names none" in result.err
    for name, step in (("a", 2), ("b", 2), ("c", 1)):
        left = set(Feed(tmp_path, tmp_path / f"{name}.yaml").column("silver", "email")) - {None}
        assert left == {f"p{n}@x.org" for n in range(step - 1, 3000, step)}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("--subject", "custmer=C1", *NOTE), "Did you mean customer"),
        (("--subject", "ann@example.com", *NOTE), "takes a column and a value"),
        (("--subject", "customer= ", *NOTE), "is empty"),
        (("--subject", "email=***", *NOTE), "masked"),
        (("--subject", "amount=ann@example.com", *NOTE), "is no int"),
        (("--subject", "customer=C1"), "--note"),
        (("--subjects", "people.csv", *NOTE), "must fill one column"),
        (NOTE, "Say whom"),
    ],
)
def test_what_is_unclear_is_refused_without_quoting_it(tmp_path, monkeypatch, arguments, said):
    monkeypatch.chdir(tmp_path)
    result = shop(tmp_path)("erase", *arguments, expect=1)
    assert said in result.err and "ann@" not in result.err + result.out


def test_a_feed_does_not_go_on_if_it_could_not_know_them_again(tmp_path):
    feed = Feed(tmp_path, f"feed: f\ncolumns:\n  who: string\n  email: {SENSITIVE}\n")
    feed.land("1.csv", "who,email\n007,ann@x.org\n")
    feed.run()
    feed("erase", "--subject", "who=007", *NOTE)
    feed.land("2.csv", "who,email\n7,ann@y.org\n8,\n")
    feed.edit("  who: string\n", "")
    assert "Subjects were erased by who" in feed.run(expect=1).err
    feed.edit("columns:\n", "columns:\n  person: {type: int, aliases: who}\n")
    feed.run()
    assert feed.rows("silver", "person", "email") == [(7, None), (7, None), (8, None)]
    next((feed.root / "bronze/_erased").iterdir()).unlink()
    feed.land("3.csv", "who,email\n7,ann@z.org\n")
    assert "Put it back" in feed.run(expect=1).err
    assert found_under(feed.lake, ["ann@"]) == set()


def test_files_that_differ_only_in_erased_values_both_count_and_copies_do_not(tmp_path):
    feed = Feed(tmp_path, f"feed: f\ncolumns: {{email: {SENSITIVE}, amount: int}}\n")
    feed.land("1.csv", "email,amount\nann@x.org,5\n")
    feed.run()
    feed("erase", "--subject", "email=ann@x.org", "--subject", "email=cy@x.org", *NOTE)
    feed.land("2.csv", "email,amount\ncy@x.org,5\n")
    feed.land("3.csv", "email;amount\nann@x.org;5\n")
    feed.run()
    assert feed.states() == [("1.csv", "accepted"), ("2.csv", "accepted"), ("3.csv", "superseded")]
    feed.edit("amount: int", "amount: bigint")
    feed.land("4.csv", "email,amount\nbob@x.org,5\n")
    feed.run()
    assert feed.column("silver", "email") == ["bob@x.org", None, None]


def test_a_sensitive_value_in_a_path_is_not_recorded(tmp_path):
    feed = Feed(tmp_path, f"feed: f\ncolumns: {{email: {SENSITIVE}, n: int}}\n")
    feed.land("email=ann@x.org/1.csv", "n\n1\n")
    result = feed.run(expect=1)
    assert "gives email, which is sensitive" in result.err and "ann@" not in result.err + result.out
    assert found_under(feed.lake, ["ann@"]) == set()


def test_a_file_that_entered_byte_for_byte(tmp_path):
    feed = shop(tmp_path)
    feed.land("1.csv", f"{HEAD}a,{ANN},10\nb,{BOB},20\n")
    feed.run()
    rows = feed.table("silver").drop_columns("_delivery")
    feed = shop(tmp_path / "again")
    pq.write_table(rows, feed.landing / "1.parquet")
    feed.run()
    feed(*ERASE)
    assert found_under(feed.lake, VALUES) == set() and revenue(feed) == {"gold": 10, "plain": 20}
    feed("audit verify")
