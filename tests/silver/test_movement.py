from tests.feeds import Feed
from tests.promises.crashing import crash_at

NOTE = ("--note", "why")
CONTRACT = """
feed: f
columns: {code: string, n: int}
lookups: {codes: {path: codes.csv, key: code, columns: {code: string}}}
rules: {unknown: {column: code, lookup: codes}, low: {expect: n > 1}}
gold: {total: {sql: select sum(n) as n from silver}}
"""


def started(folder):
    feed = Feed(folder, CONTRACT)
    (folder / "codes.csv").write_text("code\na\nb\n")
    feed.land("1.csv", "code,n\na,1\na,5\nb,7\nc,20\n")
    feed.run()
    return feed


def moved(result):
    return tuple(result.summary["counts"][name] for name in ("left", "to_quarantine", "to_silver"))


def test_an_edit_says_how_many_rows_moved_each_way_and_why(tmp_path):
    feed = started(tmp_path)
    feed.edit("n > 1", "n < 6")
    result = feed.run()
    assert moved(result) == (1, 1, 1)
    assert "1 row moved from silver to quarantine: 1 now fail low." in result.err
    assert "1 row moved from quarantine to silver: 1 no longer fail low." in result.err
    assert moved(feed.run()) == (0, 0, 0)


def test_the_next_run_says_what_a_dead_one_moved(tmp_path):
    feed = started(tmp_path)
    feed.edit("n > 1", "n > 6")
    with crash_at(10) as passed:
        feed.run()
    assert passed[-1] == "gold/total"
    assert moved(feed.run()) == (1, 1, 0)


def test_a_lookup_may_gain_keys_and_is_stopped_if_it_would_take_published_rows(tmp_path):
    feed = started(tmp_path)
    (tmp_path / "codes.csv").write_text("code\na\nb\nc\n")
    assert moved(feed.run()) == (0, 0, 1)
    (tmp_path / "codes.csv").write_text("code\nc\n")
    feed("gold", "--rebuild")
    for _ in range(2):
        assert feed.run(expect=2).gate("input.lookup_change")["observed"] == 2
    assert feed.column("gold/total", "n") == [32]
    assert moved(feed.run("--waive", "input.lookup_change", *NOTE)) == (2, 2, 0)
    assert feed.column("gold/total", "n") == [20] and feed.run().status == "unchanged"
