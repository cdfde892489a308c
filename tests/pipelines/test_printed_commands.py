"""Each command that a message offers is run as it is printed, by a shell's rules."""

import re
import shlex
import shutil

import pytest
from deltalake import DeltaTable

from tests.feeds import PAYMENTS, Feed, payments_csv, revenue, sluice
from tests.promises.crashing import crash_at

NOTE = ("--note", "why")
GATED = """
feed: sales
columns: {id: int, shop: string, amount: int, mail: {type: string, sensitive: true}}
lookups: {shops: {path: shops.csv, key: code, columns: {code: string}}}
rules: {negative: {expect: amount > 0}}
"""


@pytest.fixture
def payments(tmp_path):
    """In a folder that a shell would split."""
    return Feed(tmp_path / "it's a $feed", PAYMENTS)


def follow(text, expect=0):
    """Gives what the last of them printed."""
    commands = re.findall(r"(?:: |&& )sluice (.*?)(?= && |$)", text, re.MULTILINE)
    assert commands, text
    results = [sluice(*shlex.split(command), expect=expect) for command in commands]
    return results[-1].out + results[-1].err


@pytest.mark.parametrize(
    ("gate", "shown"),
    [
        ("{measure: \"count_if(trim(shop) <> '') + if(count(*) = 0, 1, 0)\", min: 3}", [35]),
        ("{measure: count_if(amount > 100) / count(*), max: 0.1}", [20]),
        ("{measure: count_if(amount > 100) + count_if(amount < 0), max: 0}", [10, 20, 35]),
        ("{measure: \"count_if(mail like '%@b')\", max: 0}", [20]),
        ("{measure: \"count_if(soundex(shop) = 'N630')\", max: 0}", [10, 20, 35]),
        ("{measure: max(amount), max: 100}", [20, 10, 35]),
        ("{column: shop, lookup: shops, max: 0}", [10, 20, 35]),
    ],
)
def test_see_the_rows_of_an_input_gate(tmp_path, gate, shown):
    feed = Feed(tmp_path, f"{GATED}gates: {{input.sane: {gate}}}")
    (tmp_path / "shops.csv").write_text("code\nnorth\n")
    feed.land("1.csv", "id,shop,amount,mail\n10,north,5,a@a\n20,south,500,b@b\n35,,1,c@c\n")
    assert [int(line.split()[0]) for line in follow(feed.run(expect=2).err).splitlines()[2:]] == shown


def test_see_the_rows_of_a_file_without_keys_or_one_that_gold_stops(payments):
    payments.land("1.csv", payments_csv(("", 777, 1)))
    assert "777.00" in follow(payments.run(expect=2).err)
    payments.edit("    reconcile:", "    gates: {output.cap: {measure: max(revenue), max: 100}}\n    reconcile:")
    payments.land("2.csv", payments_csv(("a", 888, 1)))
    assert "888.00" in follow(payments.run(expect=2).err)


def test_see_the_rows_of_gold_that_an_edit_stops(payments):
    payments.land("1.csv", payments_csv(("a", 888, 1)))
    payments.run()
    payments.edit("    reconcile:", "    gates: {output.cap: {measure: max(revenue), max: 100}}\n    reconcile:")
    assert "888.00" in follow(payments("gold", "--rebuild", expect=2).err)


def test_those_of_status(payments):
    payments.land("1.csv", payments_csv(("a", 1, 1)))
    payments("bronze", "--files", payments.landing)
    follow(payments("status").err)
    payments.land("2.csv", payments_csv(("b", 2, 1)))
    payments.run()
    payments("gold", "--restore", 0, *NOTE)
    follow(payments("status").err)
    assert revenue(payments) == {1: "3.00"} and not payments("status", "--check").err


def test_those_of_alerts(payments):
    payments.land("1.csv", payments_csv(("", 1, 1)))
    payments.run(expect=2)
    payments("run", "--files", payments.folder / "none.csv", expect=1)
    payments("status", "--check", expect=1)
    bodies = [re.sub(r"(?m)^sluice ", ": sluice ", body) for body in payments.column("ledger/alerts", "body")]
    assert len(bodies) == 3 and all(map(follow, bodies))


def test_bringing_back_a_withdrawn_file(payments):
    file = payments.land("1.csv", payments_csv(("a", 1, 1)))
    payments.run()
    payments("withdraw", "1.csv", *NOTE)
    file.rename(file.with_name("again.csv"))
    follow(payments.run().err)
    assert revenue(payments) == {1: "1.00"}


def test_those_of_a_period(tmp_path):
    feed = Feed(tmp_path, "feed: f\nperiod: {column: day, every: month}\ncolumns: {day: date}\n")
    feed.land("1.csv", "day\n2024-03-01\n")
    feed.run("--period", "2024-03")
    follow(feed.run("--period", "2024-04", expect=1).err)
    assert not feed.rows("silver")
    feed.land("2.csv", "day\n2024-03-02\n")
    follow(feed.run("--period", "2024-03").err)
    assert len(feed.rows("silver")) == 2


def test_repairing_taking_over_and_finishing_an_erasure(payments):
    payments.land("1.csv", "transaction_id,amount,paid_at,card_number\na,1,2024-03-01,4111222233334444\n")
    payments.run()
    DeltaTable(payments.root / "silver").delete()
    follow(payments.run(expect=1).err)

    other = Feed(payments.folder, shutil.copy(payments.contract, payments.folder / "other.yaml"))
    other.edit("source: landing/payments", "source: elsewhere")
    follow(other.run(expect=1).err)

    erase = ("erase", "--subject", "transaction_id=a", *NOTE)
    with crash_at(5):
        other(*erase)
    follow(other(*erase, "--dry-run", expect=1).err)
    assert revenue(other) == {1: "1.00"} and other.column("silver", "card_number") == [None]
