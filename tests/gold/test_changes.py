import os
import random
from collections import Counter, defaultdict
from datetime import date

import pytest
from deltalake import CommitProperties, DeltaTable

from sluice.gold.states import build
from tests.erasure.search import found_under
from tests.feeds import Feed
from tests.promises.shop_model import states

NOTE = ("--note", "why")
CHANGES = """
feed: orders
key: [id]
changes: {sequence: [seq], delete_when: "op = 'D'", history: true}
columns: {op: string, id: int, seq: int, day: int, amount: int}
rules:
  low: {expect: amount > 0}
  far: {expect: seq < 1000}
gold:
  daily:
    sql: select day, sum(amount) as total from current group by 1
    partition: {column: day}
    reconcile:
      recon.total: {gold: sum(total), current: sum(amount)}
"""
SNAPSHOTS = r"""
feed: people
key: [id]
changes: {snapshot: as_of, history: true}
columns:
  as_of: {type: date, from_path: 'of_(.{10})'}
  id: int
  tier: string
rules:
  no_tier: {column: tier, not_null: true}
"""


@pytest.fixture
def orders(tmp_path):
    return Feed(tmp_path, CHANGES)


@pytest.fixture
def people(tmp_path):
    return Feed(tmp_path, SNAPSHOTS)


def send(feed, name, *lines, expect=0):
    feed.land(name, "\n".join(["op,id,seq,day,amount", *lines]))
    return feed.run(expect=expect)


def snapshot(feed, day, *lines, name="", more=(), expect=0):
    feed.land(f"{name}of_2024-03-{day:02}.csv", "\n".join(["id,tier", *lines]))
    return feed.run(*more, expect=expect)


def history(feed, column="amount"):
    rows = feed.rows("history", "id", column, "_valid_from", "_valid_to")
    return [tuple(each.day if isinstance(each, date) else each for each in row) for row in rows]


def open_reasons(feed):
    return feed.sql("select id, reason from quarantine where status = 'open' order by all")


def files(feed, table):
    return set(DeltaTable(feed.root / table).file_uris())


def test_a_late_update_does_not_revive_a_deleted_key_and_a_later_insert_does(orders):
    send(orders, "1.csv", "I,1,1,1,10", "D,1,5,,", "I,2,1,1,7")
    send(orders, "2.csv", "U,1,3,1,11")
    assert orders.rows("current", "id") == [(2,)]
    send(orders, "3.csv", "I,1,9,2,12", "U,2,2,1,7")
    assert history(orders) == [(1, 10, 1, 3), (1, 11, 3, 5), (1, 12, 9, None), (2, 7, 1, None)]
    assert orders.rows("current", "id", "seq") == [(1, 9), (2, 2)]
    assert orders.rows("gold/daily", "day", "total") == [(1, 7), (2, 12)]
    orders("withdraw", "1.csv", *NOTE)
    assert history(orders) == [(1, 11, 3, 9), (1, 12, 9, None), (2, 7, 2, None)]
    orders("audit verify")


def test_a_delete_needs_its_key_and_sequence_and_nothing_else(orders):
    send(orders, "1.csv", "I,1,1,1,1", "D,1,2,x,-5", "D,1,2,,", "D,2,,,", "D,,3,,", "D,3,5000,,", "D,4,x,,", "U,5,,1,1")
    assert orders.rows("current") == []
    expected = [(2, "missing_sequence"), (3, "far"), (4, "invalid_value:seq"), (5, "missing_sequence")]
    assert open_reasons(orders) == [*expected, (None, "missing_key")]


@pytest.mark.parametrize("order", [("U,1,2,1,20", "U,1,2,1,30"), ("U,1,2,1,30", "U,1,2,1,20")])
def test_two_changes_of_one_key_and_sequence_both_wait_until_a_steward_decides(orders, order):
    send(orders, "1.csv", "I,1,1,1,10", order[0])
    assert "1 row moved from silver to quarantine: 1 now fail conflicting_change" in send(orders, "2.csv", order[1]).err
    assert orders.rows("current", "amount") == [(10,)] and open_reasons(orders) == [(1, "conflicting_change")] * 2
    send(orders, "3.csv", "U,1,2,1,20", "I,2,1,1,1")
    assert len(open_reasons(orders)) == 3
    orders("quarantine dismiss", "--where", "amount = 30", *NOTE)
    assert history(orders)[:2] == [(1, 10, 1, 2), (1, 20, 2, None)] and not open_reasons(orders)
    assert orders.rows("gold/daily", "total") == [(21,)]
    orders("audit verify")


def test_the_preview_of_a_redrive_counts_the_rival_that_it_frees(orders):
    send(orders, "1.csv", "I,1,1,1,10", "U,1,2,1,20", "U,1,2,1,30")
    command = "redrive", "--where", "amount = 30", "--set", "seq = 0", *NOTE
    [total] = (each for each in orders(*command, "--dry-run", "--json").json["gold"] if each["measure"] == "sum(total)")
    orders(*command)
    assert (total["before"], total["after"]) == (10, 20) and orders.rows("gold/daily", "total") == [(20,)]
    assert history(orders) == [(1, 10, 1, 2), (1, 20, 2, None), (1, 30, 0, 1)]


def test_a_reused_name_with_later_changes_of_the_same_keys_adds(orders):
    send(orders, "export.csv", "I,1,1,1,10")
    send(orders, "export.csv", "U,1,2,1,20")
    assert history(orders) == [(1, 10, 1, 2), (1, 20, 2, None)]


def test_a_column_that_marks_deletes_and_says_more_still_opens_states(tmp_path):
    feed = Feed(tmp_path, CHANGES.replace("op = 'D'", "op = 'cancelled'").replace("true}", "true, ignore: day}"))
    send(feed, "1.csv", "open,1,1,1,5", "open,1,2,2,5", "paid,1,3,2,5", "cancelled,1,4,2,5")
    assert history(feed, "op") == [(1, "open", 1, 3), (1, "paid", 3, 4)]


def test_only_the_files_and_partitions_of_changed_keys_are_written_again(orders, monkeypatch):
    monkeypatch.setattr(build, "FILE_ROWS", 100)
    send(orders, "1.csv", *(f"I,{key},1,{key // 100},1" for key in range(1000)))
    before = {name: files(orders, name) for name in ("current", "history", "gold/daily")}
    send(orders, "2.csv", "U,150,2,7,5")
    assert len(before["current"]) == 10
    assert [len(own - files(orders, name)) for name, own in before.items()] == [1, 1, 2]
    assert dict(orders.rows("gold/daily", "day", "total")) == dict.fromkeys(range(10), 100) | {1: 99, 7: 105}
    orders("audit verify")


@pytest.mark.parametrize("seed", range(2))
def test_many_files_and_a_key_of_two_columns_give_the_states_of_the_model(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(build, "FILE_ROWS", 40)
    monkeypatch.setattr(build, "_TASK_ROWS", 150)
    text = CHANGES.replace("[id]", "[day, id]").replace("id: int", "id: string")
    feed, chance, events = Feed(tmp_path, text), random.Random(seed), defaultdict(dict)
    places = chance.sample([(day, f"é{key}", at) for day in (1, 2) for key in range(90) for at in range(6)], 700)
    for number, size in enumerate([400, 3, 200, 1, 96]):
        lines, own, places = [], places[:size], places[size:]
        for day, key, at in own:
            amount = chance.choice([None, 1, 1, 2])
            events[day, key][at] = amount and (amount,)
            lines.append(f"{'U' if amount else 'D'},{key},{at},{day},{amount or ''}")
        send(feed, f"{number}.csv", *lines)
        current, expected = states(events)
        found = feed.rows("history", "day", "id", "amount", "_valid_from", "_valid_to")
        assert Counter(((day, key), *rest) for day, key, *rest in found) == expected
        assert sorted(feed.rows("current", "day", "id", "amount")) == sorted((*k, *v) for k, v in current.items())
    feed("audit verify")


def test_without_a_sequence_a_change_keeps_the_place_at_which_it_first_came(tmp_path):
    feed = Feed(tmp_path, CHANGES.replace("sequence: [seq], ", ""))
    feed.land("9.csv", "op,id,seq,day,amount\nI,1,0,1,1\nU,1,0,1,-2\nU,1,0,1,3\n")
    send(feed, "10.csv", "U,1,0,1,4")
    feed("redrive", "--where", "true", "--set", "amount = -20", *NOTE)
    feed("redrive", "--where", "true", "--set", "amount = 2", *NOTE)
    expected = [(1, 1, 1, 2), (1, 2, 2, 3), (1, 3, 3, 4), (1, 4, 4, None)]
    assert history(feed) == expected
    feed("withdraw", "9.csv", *NOTE)
    feed("withdraw", "9.csv", "--undo", *NOTE)
    assert history(feed) == expected
    feed("audit verify")


@pytest.mark.parametrize(("names", "age"), [(("31-01.csv", "01-02.csv"), 60), (("monday.csv", "friday.csv"), 0)])
def test_files_are_not_put_in_an_order_by_guess(tmp_path, names, age):
    feed = Feed(tmp_path, CHANGES.replace("sequence: [seq], ", ""))
    older, newer = (feed.land(name, f"op,id,seq,day,amount\nU,1,0,1,{at}\n") for at, name in enumerate(names, 1))
    os.utime(older, (older.stat().st_mtime - age,) * 2)
    assert "oldest first" in feed.run(expect=1).err
    feed("run", "--files", older, newer)
    assert feed.run().status == "unchanged" and feed.rows("current", "amount") == [(2,)]


def test_without_a_sequence_rows_that_come_again_are_not_taken_for_a_repeat(tmp_path):
    feed = Feed(tmp_path, CHANGES.replace("sequence: [seq], ", ""))
    feed.land("LOAD00000001.csv", "op,id,seq,day,amount\nU,1,0,1,10\nU,1,0,1,20")
    send(feed, "1.csv", "U,1,0,1,20", "U,1,0,1,10")
    assert "not counted again" in send(feed, "2.csv", "U,1,0,1,20", "U,1,0,1,10").err
    assert feed.rows("current", "amount") == [(10,)]
    assert "--same-name adds" in send(feed, "3.csv", "U,1,0,1,10", "U,1,0,1,20", expect=2).err
    feed.run("--same-name", "adds")
    assert feed.rows("current", "amount") == [(20,)]


def test_a_snapshot_deletes_nothing_while_a_part_of_it_is_set_aside(people):
    snapshot(people, 1, "1,a", "2,a", "3,a")
    people.land("p2_of_2024-03-02.csv", "<html>")
    assert "may be a part of it" in snapshot(people, 2, "1,a", "2,a", name="p1_").err
    assert len(people.rows("current")) == 3
    people("withdraw", "p2_of_2024-03-02.csv", *NOTE)
    assert len(people.rows("current")) == 2


def test_an_erasure_takes_all_changes_of_a_record_and_keeps_its_key_whole(tmp_path):
    columns = "op: string, email: {type: string, sensitive: true},"
    by_id = Feed(tmp_path / "id", CHANGES.replace("op: string,", columns))
    by_mail = Feed(
        tmp_path / "mail", by_id.contract.read_text().replace("[id]", "[email]\nderive: {email: lower(email)}")
    )
    for feed, first in ((by_id, "old@example.org"), (by_mail, "Ann@example.org")):
        feed.land(
            "1.csv", f"op,id,seq,day,amount,email\nI,1,1,1,10,{first}\nU,1,2,1,10,ann@example.org\nI,2,1,1,20,b@c.de"
        )
        feed.run()
        feed("erase", "--subject", "email=ann@example.org", *NOTE)
        feed.land("2.csv", "op,id,seq,day,amount,email\nU,1,3,1,11,ANN@example.org\n")
        feed.run()
        assert feed.rows("gold/daily", "total") == [(31,)] and not found_under(feed.lake, ["@example.org"])


def test_an_absent_key_is_deleted_and_one_in_quarantine_keeps_its_state(people):
    snapshot(people, 1, "1,a", "2,a", "3,a", "4,a")
    snapshot(people, 5, "1,b", "2,", "3,a")
    assert history(people, "tier") == [
        (1, "a", 1, 5),
        (1, "b", 5, None),
        (2, "a", 1, None),
        (3, "a", 1, None),
        (4, "a", 1, 5),
    ]
    snapshot(people, 3, "1,a", "2,c", "4,a")
    people("redrive", "--where", "true", "--set", "tier = 'd'", *NOTE)
    assert [each for each in history(people, "tier") if each[0] in (2, 3)] == [
        *((2, "a", 1, 3), (2, "c", 3, 5), (2, "d", 5, None)),
        *((3, "a", 1, 3), (3, "a", 5, None)),
    ]
    people("audit verify")


def test_a_row_whose_key_cannot_be_read_keeps_its_snapshot_from_deleting(people):
    snapshot(people, 1, "1,a", "2,a", "3,a", "4,a")
    assert "deletes no key" in snapshot(people, 2, "1,a", "2,a,and more", "3,a").err
    assert len(people.rows("current")) == 4
    people("redrive", "--where", "true", "--set", "id = 2", "tier = 'b'", *NOTE)
    assert people.rows("current", "id", "tier") == [(1, "a"), (2, "b"), (3, "a")]


def test_a_snapshot_that_deletes_over_half_is_held_and_the_next_one_is_not(people):
    snapshot(people, 1, "1,a", "2,a", "3,a", "4,a")
    stopped = snapshot(people, 2, "1,a", expect=2)
    assert stopped.gate("snapshot.mass_delete")["observed"] == 3 and people.version("current") == 0
    assert "unchanged" in people("audit prove", "last").out
    snapshot(people, 3, "1,a", "2,a")
    assert people.rows("current", "id") == [(1,), (2,)] and ("of_2024-03-02.csv", "held") in people.states()
    people.run("--waive", "snapshot.mass_delete", *NOTE)
    assert (2, "a", 1, 2) in history(people, "tier")


def test_a_corrected_snapshot_that_is_cut_short_is_stopped_too(people):
    snapshot(people, 1, "1,a", "2,a", "3,a")
    snapshot(people, 2, "1,a", "2,a", "3,b")
    snapshot(people, 2, "1,c", more=("--same-name", "replaces"), expect=2)
    assert people.rows("current", "tier") == [("a",), ("a",), ("b",)]
    people("audit verify")


def test_a_new_snapshot_reads_none_of_the_earlier_ones(people, monkeypatch):
    snapshot(people, 1, "1,a", "2,a")
    snapshot(people, 2, "1,a", "2,b")
    read, deal = [], build.tasks.deal
    monkeypatch.setattr(build.tasks, "deal", lambda task: read.extend(task.parts) or deal(task))
    snapshot(people, 3, "1,c", "2,b")
    assert sum("/silver/" in piece.uri for piece, _ in read) == 1
    assert history(people, "tier") == [(1, "a", 1, 3), (1, "c", 3, None), (2, "a", 1, 2), (2, "b", 2, None)]


def test_verify_finds_a_current_table_that_is_not_what_silver_gives(orders):
    send(orders, "1.csv", "I,1,1,1,10", "I,2,1,1,10")
    facts = next(iter(DeltaTable(orders.root / "current").history()))

    told = {name: facts[name] for name in ("sluice", "userMetadata")}
    DeltaTable(orders.root / "current").delete("id = 2", commit_properties=CommitProperties(told))
    assert "current version 1 differs in 1 row" in orders("audit verify", expect=1).out


def test_current_and_history_are_masked_and_erased(tmp_path):
    text = CHANGES.replace("op: string,", "op: string, email: {type: string, sensitive: true},")
    feed = Feed(tmp_path, text + "  mails: {sql: select upper(email) as mail from history}\n")
    for number, rows in enumerate(
        ["I,1,1,1,10,ann@example.org\nI,2,1,1,1,bo@example.org", "U,1,2,1,20,ann@example.org"]
    ):
        feed.land(f"{number}.csv", f"op,id,seq,day,amount,email\n{rows}")
        feed.run()
    for query in ("from current", "from history", "from mails"):
        assert "example" not in feed("sql", query).out.lower()
    feed("erase", "--subject", "id=1", *NOTE)
    assert not found_under(feed.lake, ["ann@example.org"]) and found_under(feed.root / "history", ["bo@example.org"])
    assert history(feed) == [(1, 10, 1, 2), (1, 20, 2, None), (2, 1, 1, None)]
    feed("audit verify")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("key: [id]", "", "need a key"),
        ("[seq]", "[op]", "10 would come before 9"),
        ("[seq]", "[id]", "given twice"),
        ("[seq]", "[sek]", "Did you mean seq"),
        ("[seq]", "[seq], snapshot: day", "either sequence or snapshot"),
        ("key: [id]", "key: [id]\nread: {explode: lines}", "explode it in gold"),
        ("op = 'D'", "op", "true or false"),
        ("op: string", "op: {type: string, sensitive: true}", "an erasure could delete"),
        ("  daily:", "  history:", "has this name"),
        ("current: sum", "curent: sum", "Did you mean current"),
    ],
)
def test_changes_that_make_no_sense_are_refused(tmp_path, old, new, said):
    assert said in Feed(tmp_path, CHANGES.replace(old, new))("check", expect=1).err
