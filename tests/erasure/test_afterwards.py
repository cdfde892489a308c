"""Edits and deliveries that come after an erasure, and what must not be taken for a subject."""

import io
import json

import openpyxl
import pytest

from tests.erasure.search import found_under
from tests.feeds import Feed

CONTRACT = """
feed: f
same_name: adds
columns:
  who: int
  name: {type: string, sensitive: true}
  email: {type: string, sensitive: true}
  amount: int
gold:
  totals: {sql: select sum(amount) as total from silver}
"""
HEAD = "who,name,email,amount,memo\n"
ROWS = "0042,José Müller,jo@x.org,10,hello\n7,Bob Stone,bob@x.org,20,for JOSÉ MÜLLER\n"
VALUES = ["José Müller", "JOSÉ MÜLLER", "jo@x.org"]
NOTE = ("--note", "why")


def erased(folder, more="", contract=CONTRACT):
    feed = Feed(folder, contract)
    feed.land("1.csv", HEAD + ROWS + more)
    feed.run()
    feed.told = feed("erase", "--subject", "who=0042", *NOTE).err
    return feed


@pytest.mark.parametrize(
    "edit",
    [
        ("  amount: int\n", "  amount: int\n  memo: string\n"),
        ("sensitive: true}\n  email", "sensitive: false}\n  email"),
    ],
)
def test_a_copy_and_a_file_that_grew_are_known_after_an_edit(tmp_path, edit):
    feed = erased(tmp_path)
    feed.edit(*edit)
    feed.land("copy.csv", (HEAD + ROWS).replace(",", ";"))
    feed.run()
    feed.land("1.csv", (HEAD + ROWS).replace(",", "\t") + "8\t\t\t1\t\n")
    feed.run()
    assert feed.rows("gold/totals") == [(31,)] and feed.column("silver", "name") == ["Bob Stone", None, None]


def test_an_id_is_known_again_once_it_keeps_its_zeros(tmp_path):
    feed = erased(tmp_path)
    feed.edit("who: int", "who: string")
    feed.land("2.csv", HEAD + "0042,José Müller,jo@x.org,1,\n420,Other Person,,1,\n")
    feed.run()
    assert found_under(feed.lake, VALUES) == set() and "Other Person" in feed.column("silver", "name")


def test_keys_that_differ_in_letter_case_stay_apart(tmp_path):
    feed = erased(tmp_path, "42,,Jo@X.org,5,\n", CONTRACT + "key: [email]\n")
    feed("silver", "--rebuild")
    assert feed.column("silver", "amount") == [10, 20, 5]
    feed("audit verify")


def test_money_does_not_move_between_groups_unasked(tmp_path):
    sql = "select if(email like 'j%', 'j', 'other') as kind, sum(amount) as total from silver group by 1"
    feed = Feed(tmp_path, CONTRACT + f'  kinds: {{sql: "{sql}", safe: kind}}\n')
    feed.land("1.csv", HEAD + ROWS + "8,,jan@x.org,5,\n")
    feed.run()
    assert feed("erase", "--subject", "who=42", *NOTE, expect=2).summary["failed_critical"] == ["erase.totals"]


def test_malformed_lines_in_other_spellings(tmp_path):
    feed = erased(tmp_path, "00042,Müller, J.,old@y.org,20,x,y\n")
    feed.land("2.jsonl", '{"who": 9, "amount": 1}\n' + json.dumps({"name": "José Müller", "email": "new@y.org"})[:-1])
    feed.run()
    assert found_under(feed.lake, [*VALUES, "old@y.org", "new@y.org"]) == set()


def test_a_longer_address_is_another(tmp_path):
    others = ["mary.jo@x.org", "jo@x.org.uk"]
    feed = erased(tmp_path, f"8,,,1,{others[0]} and {others[1]}\n9,{others[0]}\n10,,,1,ask jo@x.org.\n")
    assert {text for text in feed.column("bronze", "_rescued") if "@" in text or "ask" in text} == {
        f'{{"memo":"{others[0]} and {others[1]}"}}',
        f'{{"_malformed":"9,{others[0]}"}}',
        '{"memo":"ask erased."}',
    }
    assert "2 are malformed lines or rows of others" in feed.told


def test_a_row_without_an_id_is_known_by_its_address(tmp_path):
    feed = erased(tmp_path, ",J. Müller,jo@x.org,1,\n")
    feed.land("2.csv", HEAD + ",Jo M.,JO@x.org,2,\n")
    feed.run()
    assert found_under(feed.lake, [*VALUES, "J. Müller", "Jo M."]) == set() and feed.rows("gold/totals") == [(33,)]
    feed.land("3.csv", HEAD + "99,José Müller,,2,\n")
    assert "under another id" in feed.run().err


@pytest.mark.parametrize("comes_later", [False, True])
def test_a_sheet_that_is_named_after_the_subject(tmp_path, comes_later):
    book = openpyxl.Workbook()
    book.active.title = "José Müller"
    for row in (HEAD.strip().split(","), [7, "Bob Stone", "", 4, ""]):
        book.active.append(row)
    book.save(content := io.BytesIO())
    if not comes_later:
        Feed(tmp_path, CONTRACT).land("2.xlsx", content.getvalue())
    feed = erased(tmp_path)
    feed.land("2.xlsx", content.getvalue())
    feed.edit("amount: int", "amount: bigint")
    assert not feed.run().summary["moves"]
    assert found_under(feed.lake, [*VALUES, "Jos\\u00e9"]) == set() and feed.rows("gold/totals") == [(34,)]


def test_a_subject_who_has_left_the_lookup(tmp_path):
    lookup = "lookups: {people: {path: p.csv, key: who, columns: {who: int, phone: {type: string, sensitive: true}}}}\n"
    feed = Feed(tmp_path, CONTRACT + lookup)
    for number, people in enumerate(["7,\n42,030 5550 1999\n", "7,\n"]):
        (tmp_path / "p.csv").write_text("who,phone\n" + people)
        feed.land(f"{number}.csv", f"{HEAD}7,,,{number},call 030 5550 1999\n")
        feed.run()
    feed("erase", "--subject", "who=42", *NOTE)
    assert found_under(feed.lake, ["5550 1999"]) == set()


def test_a_verdict_outlasts_its_rules_name(tmp_path):
    feed = erased(tmp_path, "42,,nowhere,5,\n", CONTRACT + "rules:\n  odd: {expect: email like '%@%'}\n")
    for old, new, total in (
        ("odd:", "strange:", 30),
        ("strange:", "no_address:", 30),
        ("email like '%@%'", "amount > 0", 35),
    ):
        feed.edit(old, new)
        feed.run()
        assert feed.rows("gold/totals") == [(total,)]


def test_an_address_that_others_have_too_names_nobody(tmp_path):
    feed = erased(tmp_path, "42,,none@shop.org,1,\n8,,none@shop.org,1,\n,A Guest,none@shop.org,1,\n")
    assert "A Guest" in feed.column("silver", "name") and "2 rows of others share" in feed.told
