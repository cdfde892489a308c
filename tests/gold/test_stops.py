"""One bad delivery stops only itself."""

import pytest

from tests.feeds import Feed

NOTE = ("--note", "why")
CONTRACT = """
feed: f
key: [id]
columns: {id: string, day: date, shop: string, amount: int, qty: int}
rules:
  positive: {expect: amount > 0}
gold:
  total: {sql: select sum(amount) as amount from silver}
  daily:
    sql: select day, sum(amount) as revenue, sum(amount) / sum(qty) as price from silver group by 1
    partition: {column: day}
    gates:
      output.cap: {measure: max(revenue), max: 100}
      output.not_empty: {measure: count(*), min: 1}
  shops:
    sql: select trim(both '_' from shop) as shop, count(*) as n from silver group by 1
    partition: {column: shop}
"""
BAD = {"a gate": ("z", 9, 999, 1, "a"), "an error": ("z", 9, 1, 0, "a"), "an empty partition": ("z", 9, 1, 1, "_")}


@pytest.fixture
def feed(tmp_path):
    return Feed(tmp_path, CONTRACT)


def land(feed, name, *rows):
    """Each row is an id, a day, an amount, and perhaps a quantity and a shop."""
    full = (row + (1, "a")[len(row) - 3 :] for row in rows)
    lines = (f"{key},2024-03-{day:02},{amount},{qty},{shop}\n" for key, day, amount, qty, shop in full)
    return feed.land(name, "id,day,amount,qty,shop\n" + "".join(lines))


def revenue(feed):
    found = {day.day: amount for day, amount in feed.rows("gold/daily", "day", "revenue")}
    assert feed.column("gold/total", "amount") == [sum(found.values()) or None]
    return found


def held(feed):
    return [name for name, state in feed.states() if state == "held"]


@pytest.mark.parametrize("kind", BAD)
def test_alone_it_is_named_and_held_and_later_ones_publish(feed, kind):
    land(feed, "1.csv", ("a", 1, 1))
    feed.run()
    before, path = feed.bytes_under("gold"), land(feed, "2.csv", BAD[kind], ("b", 1, 5))
    stopped = feed.run(expect=2)
    assert f"Held, and taken out of silver: {path}" in stopped.err and stopped.counts == (2, 0, 0)
    assert feed.bytes_under("gold") == before and feed.column("silver", "id") == ["a"]
    assert feed.run().status == "unchanged"
    land(feed, "3.csv", ("c", 3, 3))
    assert feed.run().counts == (1, 1, 0)
    assert revenue(feed) == {1: 1, 3: 3} and held(feed) == ["2.csv"]
    feed("audit verify")


@pytest.mark.parametrize("engine", ["sail", pytest.param("spark", marks=pytest.mark.spark)])
def test_good_ones_that_come_with_it_publish_also_in_a_first_run_by_layers(feed, engine):
    for day in range(1, 6):
        land(feed, f"{day}.csv", (f"k{day}", day, 999 if day == 2 else day, 0 if day == 5 else 1))
    feed("bronze", "--files", feed.landing)
    feed("silver")
    result = feed("gold", "--engine", engine)
    assert "set aside" in result.err and sorted(result.summary["failed_critical"]) == [
        "output.cap",
        "output.computable",
    ]
    assert revenue(feed) == {1: 1, 3: 3, 4: 4} and held(feed) == ["2.csv", "5.csv"]
    feed("gold", "--waive", "output.cap", *NOTE)
    assert revenue(feed) == {1: 1, 2: 999, 3: 3, 4: 4} and held(feed) == ["5.csv"]


def test_what_it_replaced_comes_back_with_its_keys_and_corrections(feed):
    land(feed, "1.csv", ("a", 1, 1), ("b", 1, -2))
    land(feed, "2.csv", ("a", 2, 50))
    feed.run()
    feed("redrive", "--where", "id = 'b'", "--set", "amount = 2", *NOTE)
    rows = feed.rows("silver")
    land(feed, "1.csv", ("c", 1, 999))
    feed.run("--same-name", "replaces", expect=2)
    assert feed.rows("silver") == rows and revenue(feed) == {1: 3}
    assert feed.sql("select id from quarantine where status = 'open'") == [("a",)]
    feed("audit verify")
    feed.run("--waive", "output.cap", *NOTE)
    assert revenue(feed) == {1: 999, 2: 50}


def test_of_two_versions_that_wait_neither_displaces_the_published_one(feed):
    land(feed, "1.csv", ("a", 1, 1))
    feed.run()
    for amount in (998, 999):
        land(feed, "1.csv", ("a", 1, amount))
        feed("bronze", "--files", feed.landing)
    assert feed.run(expect=2).summary["counts"]["left"] == 0
    assert feed.column("silver", "amount") == [1] and revenue(feed) == {1: 1}


def test_one_that_a_later_one_makes_good_is_not_held(feed):
    land(feed, "1.csv", ("a", 1, 10, 0))
    land(feed, "2.csv", BAD["an error"])
    land(feed, "3.csv", ("b", 1, 10, 4))
    feed.run()
    assert revenue(feed) == {1: 20} and held(feed) == ["2.csv"]
    land(feed, "4.csv", ("c", 9, 1))
    feed.run()
    feed("withdraw", "2.csv", "--undo", *NOTE)
    assert revenue(feed) == {1: 20, 9: 2}


def test_mended_sql_or_a_mended_lookup_releases_it(tmp_path):
    feed = Feed(
        tmp_path,
        """
        feed: f
        columns: {shop: int, n: int}
        lookups: {shops: {path: shops.csv, key: code, columns: {code: int}}}
        gold:
          t:
            sql: select sum(10 / n) as v, count(*) as rows from silver join shops on shop = code
            reconcile: {recon.rows: {gold: sum(rows), silver: count(*)}}
        """,
    )
    (tmp_path / "shops.csv").write_text("code\n1\n")
    for number, row in enumerate(("1,1", "2,1", "1,0")):
        feed.land(f"{number}.csv", f"shop,n\n{row}\n")
    feed.run()
    assert held(feed) == ["1.csv", "2.csv"]
    (tmp_path / "shops.csv").write_text("code\n1\n2\n")
    feed.run()
    assert held(feed) == ["2.csv"] and feed.rows("gold/t") == [(20.0, 2)]
    feed.edit("10 / n", "try_divide(10, n)")
    feed.run()
    assert feed.rows("gold/t") == [(20.0, 3)]


def test_sql_that_fails_on_published_rows_holds_nothing(feed):
    land(feed, "1.csv", ("a", 1, 1))
    feed.run()
    feed.edit("sum(qty) as", "sum(qty - 1) as")
    land(feed, "2.csv", ("b", 2, 2, 2))
    assert "No new delivery is at fault" in feed.run(expect=2).err and not held(feed)
    feed.edit("sum(qty - 1) as", "sum(qty) as")
    feed.run()
    assert revenue(feed) == {1: 1, 2: 2}


def test_a_stopped_period_keeps_its_earlier_files_and_holds_no_other_back(tmp_path):
    feed = Feed(tmp_path, CONTRACT + "period: {column: day, every: day}\n")

    def run(day, *rows, more=(), expect=0):
        feed("run", "--period", f"2024-03-0{day}", "--files", land(feed, f"{day}.csv", *rows), *more, expect=expect)

    run(1, ("a", 1, 1))
    run(1, ("a", 1, 999), expect=2)
    run(2, ("b", 2, 2))
    assert revenue(feed) == {1: 1, 2: 2}
    run(1, ("a", 1, 999), expect=2)
    feed("gold", "--period", "2024-03-01", "--waive", "output.cap", *NOTE)
    assert revenue(feed) == {1: 999, 2: 2}
    feed("audit verify")


@pytest.mark.parametrize(("edit", "gate"), [("amount = 999", "output.cap"), ("qty = 0", "output.computable")])
def test_a_redrive_that_gold_would_stop_changes_nothing_and_the_dry_run_says_so(feed, edit, gate):
    land(feed, "1.csv", ("a", 1, 1), ("b", 2, -1))
    feed.run()
    before = feed.bytes_under("bronze", "silver", "quarantine", "gold", "ledger/deliveries")
    sets = ["--set", edit, *(["--set", "amount = 1"] if "qty" in edit else [])]
    fix = ("redrive", "--where", "id = 'b'", *sets)
    assert f"would be stopped by:\n  {gate}" in feed(*fix, "--dry-run").out
    assert feed(*fix, *NOTE, expect=2).summary["failed_critical"] == [gate]
    assert feed.bytes_under("bronze", "silver", "quarantine", "gold", "ledger/deliveries") == before
    feed("redrive", "--where", "id = 'b'", "--set", "amount = 2", *NOTE)
    assert revenue(feed) == {1: 1, 2: 2}


def test_a_withdrawal_may_empty_a_partition_or_the_table_and_is_stopped_whole_by_anything_else(feed):
    land(feed, "1.csv", ("a", 1, 1, 0))
    land(feed, "2.csv", ("b", 1, 2))
    land(feed, "3.csv", ("c", 3, 3))
    feed.run()
    feed("withdraw", "3.csv", *NOTE)
    assert "Nothing was withdrawn" in feed("withdraw", "2.csv", *NOTE, expect=2).err
    assert revenue(feed) == {1: 3} and feed.column("silver", "id") == ["a", "b"]
    for name in ("1.csv", "2.csv"):
        feed("withdraw", name, *NOTE)
    assert revenue(feed) == {}


def test_a_table_that_cannot_be_written_leaves_the_others_uncommitted(feed):
    land(feed, "1.csv", ("a", 1, 1))
    feed.run()
    (feed.root / "gold/shops/shop=b").write_text("in the way")
    land(feed, "2.csv", ("b", 2, 2, 1, "b"))
    feed.run(expect=1)
    assert revenue(feed) == {1: 1} and not held(feed)


def test_a_waiver_releases_only_the_files_that_the_run_names(feed):
    land(feed, "1.csv", ("a", 1, 1))
    wrong, real, also_real = (land(feed, f"{day}.csv", (f"k{day}", day, 999)) for day in (2, 3, 4))
    feed.run()
    waiver = ("--waive", "output.cap", *NOTE)
    assert f"{real} was held, and has now entered silver" in feed("run", "--files", real, *waiver).err
    feed("withdraw", also_real.name, "--undo", *waiver)
    wrong.unlink()
    feed.run(*waiver)
    assert revenue(feed) == {1: 1, 3: 999, 4: 999} and held(feed) == ["2.csv"]


def test_a_waiver_for_several_held_periods_must_name_one(tmp_path):
    feed = Feed(tmp_path, CONTRACT + "period: {column: day, every: day}\n")
    for day in (1, 2):
        feed("run", "--period", f"2024-03-0{day}", "--files", land(feed, f"{day}.csv", (f"k{day}", day, 999)), expect=2)
    for layer in ("silver", "gold"):
        assert "Say which with --period" in feed(layer, "--waive", "output.cap", *NOTE, expect=1).err


def test_a_withdrawn_file_does_not_come_back_by_its_held_version(feed):
    land(feed, "1.csv", ("a", 1, 1))
    feed.run()
    land(feed, "1.csv", ("a", 1, 999))
    feed.run(expect=2)
    feed("withdraw", "1.csv", *NOTE)
    feed.edit("max: 100", "max: 1000")
    feed.run("--waive", "output.not_empty", *NOTE)
    assert revenue(feed) == {}


def test_of_two_versions_that_gold_never_saw_the_good_one_publishes(feed):
    land(feed, "1.csv", ("a", 1, 1))
    feed.run()
    for amount in (2, 999):
        feed("bronze", "--files", land(feed, "1.csv", ("a", 1, amount)))
        feed("silver")
    assert feed("gold").summary["failed_critical"] == ["output.cap"]
    assert revenue(feed) == {1: 2}


@pytest.mark.parametrize(
    "table",
    [
        "{sql: 'from silver select n', gates: {g: {measure: count_if(n not in (select n from known)), max: 0}}}",
        "{function: 'own_known:known', reconcile: {recon.n: {gold: count(*), silver: count(*)}}}",
    ],
)
def test_a_mended_file_that_only_a_gate_or_a_function_reads_releases_it(tmp_path, table):
    lookups = "lookups: {known: {path: known.csv, key: n, columns: {n: int}}}" if "known)" in table else ""
    feed = Feed(tmp_path, f"feed: f\ncolumns: {{n: int}}\n{lookups}\ngold: {{t: {table}}}\n")
    known = f"open({str(tmp_path / 'known.csv')!r}).read().split()[1:]"
    (tmp_path / "own_known.py").write_text(f"def known(silver, _): return silver.where(silver.n.isin({known}))")
    (tmp_path / "known.csv").write_text("n\n1\n")
    for number in (1, 2):
        feed.land(f"{number}.csv", f"n\n{number}\n")
        feed.run(expect=2 * (number - 1))
    (tmp_path / "known.csv").write_text("n\n1\n2\n")
    feed.run()
    assert feed.column("gold/t", "n") == [1, 2]


def test_a_waiver_reaches_a_renamed_file_and_no_file_that_an_edit_would_try_again(feed):
    real, wrong = (land(feed, f"{day}.csv", (f"k{day}", day, 999)) for day in (1, 2))
    feed.run(expect=2)
    wrong.unlink()
    real.rename(real.with_name("confirmed.csv"))
    feed.edit("amount > 0", "amount > -1")
    feed.run("--waive", "output.cap", *NOTE)
    assert revenue(feed) == {1: 999}


def test_undo_by_name_takes_the_held_version(feed):
    for amount, code in ((1, 0), (999, 2)):
        land(feed, "1.csv", ("a", 1, amount))
        feed.run(expect=code)
    feed("withdraw", "1.csv", "--undo", "--waive", "output.cap", *NOTE)
    assert revenue(feed) == {1: 999}


@pytest.mark.parametrize("bad", [999, 5000], ids=["by gold", "by an input gate"])
def test_a_period_stays_as_published_when_a_file_of_its_held_resend_is_withdrawn(tmp_path, bad):
    more = "period: {column: day, every: month}\ngates: {input.cap: {measure: max(amount), max: 1000}}\n"
    feed = Feed(tmp_path, CONTRACT + more)
    run = ("run", "--period", "2024-03", "--files")
    feed(*run, land(feed, "a.csv", ("a", 1, 1)), land(feed, "b.csv", ("b", 2, 2)))
    feed(*run, land(feed, "a2.csv", ("a", 1, 5)), land(feed, "b2.csv", ("b", 2, bad)), expect=2)
    assert "no longer waits" in feed("withdraw", "b2.csv", *NOTE).err
    feed.edit("as price", "as price, count(*) as n")
    feed("silver")
    feed("gold")
    assert revenue(feed) == {1: 1, 2: 2}
    feed(*run, feed.landing / "a2.csv")
    assert revenue(feed) == {1: 5}
