import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.feeds import Feed

NOTE = ("--note", "why")
KEYLESS = "feed: f\ncolumns: {id: string, n: int}\nrules: {low: {expect: n > 0}}\n"
KEYED = KEYLESS + "key: [id]\n"
CAPPED = "gates: {input.cap: {measure: 'coalesce(max(n), 0)', max: 100}}\n"


def text_of(rows):
    return "id,n\n" + "".join(f"{row[0]},{row[1:]}\n" for row in rows.split())


def send(feed, rows, *arguments, name="export.csv", expect=0):
    feed.land(name, text_of(rows))
    return feed.run(*arguments, expect=expect)


def silver(feed):
    return " ".join(f"{key}{n}" for key, n in feed.rows("silver", "id", "n"))


def held(feed):
    return [each["delivery"] for each in feed.run().summary["held"]]


@pytest.mark.parametrize(
    ("contract", "first", "second", "expected"),
    [
        (KEYED, "a1 b2", "c3", "a1 b2 c3"),
        (KEYED, "a1 b2", "b5 c3 a1", "a1 b5 c3"),
        (KEYED, "a1 b-2", "a5", "a5"),
        (KEYED, "a-1", "c3", "c3"),
        (KEYED, "a1 b2", "b2 c3", None),
        (KEYED, "a1 b2", "a1", None),
        (KEYLESS, "a1 a1", "a1 a1 a1", "a1 a1 a1"),
        (KEYLESS, "a1 b2 c3 d4", "a1 b9 c3 d9", "a1 b9 c3 d9"),
        (KEYLESS, "a1 b2 c3", "a1 b9 c9", None),
        (KEYLESS, "a1", "b2", None),
        (KEYLESS, "a1", "", "a1"),
        (KEYLESS + "same_name: adds", "a1 b2", "a1 b9", "a1 a1 b2 b9"),
        (KEYLESS + "same_name: adds", "a1", "a1 b2", "a1 b2"),
        (KEYED + "same_name: replaces", "a1", "b2", "b2"),
    ],
)
def test_new_rows_under_a_known_name(tmp_path, contract, first, second, expected):
    feed = Feed(tmp_path, contract)
    send(feed, first)
    before = silver(feed)
    result = send(feed, second, expect=0 if expected else 2)
    assert silver(feed) == (expected or before)
    if not expected:
        assert result.summary["failed_critical"] == ["input.same_name"]
        assert "--same-name replaces" in result.err and "--same-name adds" in result.err
    feed("audit verify")


def test_a_replacement_says_what_left_and_keeps_its_keys_from_later_files(tmp_path):
    feed = Feed(tmp_path, KEYED)
    send(feed, "a1 b2")
    send(feed, "a999", name="later.csv")
    stamp = (feed.landing / "export.csv").stat()
    os.utime(feed.land("export.csv", "id,n\na,3\nb,2\n"), ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    result = feed.run()
    assert silver(feed) == "a3 b2" and result.summary["counts"]["left"] == 2
    assert "2 rows left silver with" in result.err and "took its place" in result.err


def test_days_that_were_held_all_enter_once_the_contract_says_what_they_mean(tmp_path):
    feed = Feed(tmp_path, KEYLESS)
    for day, rows in enumerate(("a1", "b2", "c3")):
        send(feed, rows, expect=2 if day else 0)
    assert len(held(feed)) == 2 and "2 files still held" in feed.run().err
    feed("status", "--check", expect=1)
    feed.run("--waive", "input.same_name", *NOTE, expect=1)
    feed.edit("n > 0", "n > -5")
    assert feed.run().counts == (0, 0, 0)
    feed.edit("feed: f", "feed: f\nsame_name: adds")
    assert feed.run().counts == (2, 2, 0) and silver(feed) == "a1 b2 c3"
    feed("status", "--check")


def test_a_file_sent_under_the_wrong_name_enters_once_both_lie_side_by_side(tmp_path):
    feed = Feed(tmp_path, KEYLESS)
    send(feed, "a1", name="1.csv")
    send(feed, "b2", name="1.csv", expect=2)
    (feed.landing / "1.csv").rename(feed.landing / "2.csv")
    assert feed.run().status == "unchanged"
    send(feed, "a1", name="1.csv")
    assert silver(feed) == "a1 b2" and not held(feed)


@pytest.mark.parametrize("contract", [KEYED, KEYLESS])
def test_a_held_file_gives_way_to_its_correction_and_not_to_another_day(tmp_path, contract):
    feed = Feed(tmp_path, contract + CAPPED)
    send(feed, "a1 b999", expect=2)
    assert "gives way" in send(feed, "a1 b9").err and not held(feed)
    send(feed, "c999", name="daily.csv", expect=2)
    send(feed, "d4", name="daily.csv")
    assert len(held(feed)) == 1
    feed.edit("max: 100", "max: 1000")
    feed.run()
    if contract == KEYLESS:  # d4 may have been sent in its place.
        assert silver(feed) == "a1 b9 d4"
        feed.run("--same-name", "adds")
    assert silver(feed) == "a1 b9 c999 d4"


def test_days_that_could_not_be_read_enter_after_the_edit_although_they_were_overwritten(tmp_path):
    feed = Feed(tmp_path, KEYED)
    for text, code in (("id,count\na,1\n", 2), ("id,count\nb,2\n", 2), ("<html>", 2), ("id,n\nc,3\n", 0)):
        feed.land("export.csv", text)
        feed.run(expect=code)
    assert len(held(feed)) == 2
    feed.edit("n: int", "n: {type: int, aliases: count}")
    feed.run()
    assert silver(feed) == "a1 b2 c3" and not held(feed)


def test_a_file_that_grows_keeps_its_ids_and_is_judged_and_withdrawn_as_a_whole(tmp_path):
    feed = Feed(tmp_path, KEYLESS + "gates: {input.volume: {measure: count(*), min: 3}}\n")
    send(feed, "a1 b-2 c-3")
    feed("redrive", "--where", "id = 'b'", "--set", "n = 2", *NOTE)
    feed("quarantine dismiss", "--where", "true", *NOTE)
    ids = feed.rows("quarantine", "quarantine_id", "status")
    assert send(feed, "a1 b-2 c-3 d4").counts == (1, 1, 0)
    assert send(feed, "a1 b-2 c-3 d4 e5").counts == (1, 1, 0)
    assert sorted(path.stat().st_size for path in (feed.root / "bronze/_raw").iterdir()) == [4, 4, 19]
    assert "shorter than it was" in send(feed, "a1 b-2 c-3").err
    feed.edit("n: int", "n: bigint")
    feed.run()
    assert silver(feed) == "a1 b2 d4 e5" and feed.rows("quarantine", "quarantine_id", "status") == ids
    feed("audit verify")
    assert feed("withdraw", "export.csv", *NOTE).summary["counts"]["left"] == 4
    feed("withdraw", "export.csv", "--undo", *NOTE)
    assert silver(feed) == "a1 b2 d4 e5"


def test_files_that_grow_in_one_run_are_each_measured_whole(tmp_path):
    feed = Feed(tmp_path, KEYLESS + "gates: {input.volume: {measure: count(*), max: 2}}\n")
    for first, second in (("a1", "x1 y2"), ("a1 b2", "x1 y2 z3")):
        for name, rows in (("1.csv", first), ("2.csv", second)):
            feed.land(name, text_of(rows))
        feed.run()
    assert silver(feed) == "a1 b2 x1 y2" and len(held(feed)) == 1


def test_growth_is_seen_in_parquet_and_above_a_line_of_totals(tmp_path):
    feed = Feed(tmp_path, KEYLESS)
    for size in (2, 3):
        rows = pa.table({"id": list("abc"[:size]), "n": pa.array([1, 2, 4][:size], pa.int32())})
        pq.write_table(rows, feed.landing / "a.parquet")
        feed.land("b.csv", "id,n\n" + "".join(["x,1\n", "y,2\n", "z,4\n"][:size]) + f"Total,{2**size - 1}\n")
        feed.run()
    assert silver(feed) == "a1 b2 c4 x1 y2 z4"
    feed("audit verify")


@pytest.mark.parametrize("move", [os.rename, os.symlink])
def test_a_name_outlasts_a_folder_that_moves_as_the_file_changes(tmp_path, move):
    feed = Feed(tmp_path, KEYLESS)
    send(feed, "a1 b2", name="eu/x.csv")
    send(feed, "c1 d2", name="x.csv")
    move(feed.landing, moved := tmp_path / "moved")
    feed.landing = moved
    send(feed, "a1 b9", name="eu/x.csv")
    assert silver(feed) == "a1 b9 c1 d2"


@pytest.mark.parametrize("runs_between", [False, True])
@pytest.mark.parametrize(("contract", "rows"), [(KEYLESS, "a1 b2 c3"), (KEYLESS, "a1 b9"), (KEYED, "a1 b9")])
def test_an_archived_copy_of_the_next_version_is_that_version(tmp_path, contract, rows, runs_between):
    feed = Feed(tmp_path, contract)
    send(feed, "a1 b2")
    feed.land("archive/copy.csv", text_of(rows))
    if runs_between:
        feed.run()
    send(feed, rows)
    assert silver(feed) == rows
    feed("audit verify")


def test_backups_of_a_file_that_grows_or_is_corrected_count_for_nothing(tmp_path):
    feed = Feed(tmp_path, KEYLESS)
    send(feed, "a1 b2")
    feed.land("export - Copy.csv", text_of("a1 b2"))
    send(feed, "a1 b2 c3")
    feed.land("between.csv", text_of("a1 b2 c3 d4"))
    send(feed, "a1 b2 c3 d4 e5")
    feed.land("export.csv.bak", text_of("a1 b2 c3 d4 e5"))
    assert silver(feed) == "a1 b2 c3 d4 e5"
    send(feed, "a1 b2 c3 d4 e9")
    assert silver(feed) == "a1 b2 c3 d4 e9"


def test_a_line_that_was_read_half_written_is_completed(tmp_path):
    feed = Feed(tmp_path, KEYLESS + "same_name: adds\n")
    feed.land("export.csv", "id,n\na,1\nb,2")
    feed.run()
    send(feed, "a1 b200 c3")
    assert silver(feed) == "a1 b200 c3"


def test_snapshots_that_shrink_or_are_empty_replace_each_time(tmp_path):
    feed = Feed(tmp_path, KEYLESS + "same_name: replaces\n")
    for rows in ("a1", "", "b2", "b2 c3", "b2 c3 d4", "b2", "", "b2 c3"):
        send(feed, rows)
        assert silver(feed) == rows
    feed("audit verify")


def test_a_folder_that_is_gone_is_not_replaced_by_another_on_the_contracts_word(tmp_path):
    feed = Feed(tmp_path, KEYLESS + "same_name: replaces\nsource: [landing/north, landing/south]\n")
    feed.land("north/x.csv", text_of("a1 b2"))
    feed("run")
    shutil.rmtree(feed.landing / "north")
    feed.land("south/x.csv", text_of("a1 b9"))
    feed("run")
    shutil.rmtree(feed.landing / "south")
    feed.landing = tmp_path / "west"
    send(feed, "e5", name="x.csv", expect=2)
    assert feed.run().summary["deliveries"] == [] and silver(feed) == "a1 a1 b2 b9"
    feed("silver", "--same-name", "adds")
    assert silver(feed) == "a1 a1 b2 b9 e5"


def test_a_move_within_the_source_is_seen_by_a_run_for_one_file(tmp_path):
    feed = Feed(tmp_path, KEYLESS + "same_name: replaces\nsource: landing\n")
    send(feed, "a1")
    (feed.landing / "export.csv").rename(feed.landing / "monday.csv")
    feed("run", "--files", feed.land("export.csv", text_of("b2")))
    assert silver(feed) == "a1 b2"


def test_other_folders_may_use_the_same_name(tmp_path):
    feed = Feed(tmp_path, KEYLESS)
    for folder, rows, code in (("mon", "a1 b2", 0), ("tue", "c3 d4", 0), ("copy", "c3 d9", 2)):
        feed.landing = tmp_path / folder
        send(feed, rows, expect=code)
    assert silver(feed) == "a1 b2 c3 d4"
    feed.run("--same-name", "replaces")
    assert silver(feed) == "a1 b2 c3 d9"


def test_what_was_replaced_comes_back_beside_another_day_and_in_place_of_its_correction(tmp_path):
    feed = Feed(tmp_path, KEYLESS)
    [monday] = send(feed, "a1").summary["deliveries"]
    tuesday = send(feed, "b2 c3", "--same-name", "replaces").summary["deliveries"][0]
    send(feed, "b2 c9")
    shutil.rmtree(feed.landing)
    feed("withdraw", monday["delivery"], "--undo", *NOTE)
    assert silver(feed) == "a1 b2 c9"
    feed("withdraw", tuesday["delivery"], "--undo", *NOTE)
    assert silver(feed) == "a1 b2 c3"
    assert send(feed, "b2 c9").status == "unchanged"
    feed("audit verify")


def test_a_withdrawn_correction_comes_back_unless_its_rows_were_closed_since(tmp_path):
    feed = Feed(tmp_path, KEYLESS)
    send(feed, "a-1")
    name = feed("redrive", "--where", "true", "--set", "n = 1", *NOTE).summary["deliveries"][0]["delivery"]
    feed("withdraw", name, *NOTE)
    feed("withdraw", name, "--undo", *NOTE)
    assert silver(feed) == "a1"
    feed("withdraw", name, *NOTE)
    feed("redrive", "--where", "true", "--set", "n = 2", *NOTE)
    assert "closed since" in feed("withdraw", name, "--undo", *NOTE, expect=1).err and silver(feed) == "a2"


def test_files_that_differ_in_an_undeclared_column_or_hold_no_rows_are_no_copies(tmp_path):
    feed = Feed(tmp_path, KEYLESS)
    for name, text in {"1": "x,a,1\n", "2": "y,a,1\n", "sat": "", "sun": ""}.items():
        feed.land(f"{name}.csv", f"invoice,id,n\n{text}")
    assert feed.run().counts == (2, 2, 0)
    assert [state for _, state in feed.states()] == ["accepted"] * 4
    assert feed.run().summary["deliveries"] == []
