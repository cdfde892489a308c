"""An edit to the way files are read gives what a clean lake gives, from the raw form alone."""

import io
import shutil
import tarfile
from datetime import date
from pathlib import Path

import openpyxl
import pytest

from tests.feeds import Feed

NOTE = ("--note", "why")


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "before", "after"),
    [
        ("v\n01/02/2024\n", "{type: date, format: month_first}}", "{type: date, format: day_first}}"),
        ("v\n2024-02-01 00:30\n", "timestamp}", "{type: timestamp, zone: Europe/Berlin}}"),
        ("v\n17-JUN-55\n", "date}", "{type: date, first_year: 1930}}"),
        ("v\n1.50\n300\n", "double}", "tinyint}"),
        ("v\n1.234\n", "double}", "double}\nread: {decimal: ','}"),
        ("v\nNA\n", "string}\nread: {nulls: NA}", "{type: string, nulls: []}}\nread: {nulls: NA}"),
        ("v\n a \n", "string}", "string}\nread: {trim: false}"),
        ("v\nщи\n".encode("cp1251"), "string}", "string}\nread: {encoding: cp1251}"),
        ('v\n"a\\\\b"\n', "string}", "string}\nread: {escape: '\\'}"),
        ('{"a": [{"v": 1}], "b": [{"v": 2}, {"v": 3}]}', "int}\nread: {records: a}", "int}\nread: {records: b}"),
        (workbook(A=[["v"], [1]], B=[["v"], [2]]), "int}\nread: {sheet: A}", "int}\nread: {sheet: B}"),
    ],
    ids=range(11),
)
def test_an_edit_equals_a_clean_lake(tmp_path, content, before, after):
    edited, clean = (
        Feed(tmp_path / name, f"feed: f\ncolumns: {{v: {text}\n") for name, text in (("a", before), ("b", after))
    )
    for feed in (edited, clean):
        feed.land("file", content)
        feed.run()
    assert edited.rows("silver") != clean.rows("silver")
    (edited.landing / "file").unlink()
    edited.edit(before, after)
    edited.run()
    assert edited.rows("silver") == clean.rows("silver") and edited.rows("bronze") == clean.rows("bronze")
    edited("audit verify")


def dated(folder):
    columns = "{day: {type: date, format: month_first}, n: {type: int, aliases: count}}"
    feed = Feed(folder, f"feed: f\ncolumns: {columns}\nrules: {{low: {{expect: n > 0}}}}\n")
    feed.land("1.csv", "day,count\n01/02/2024,-1\n03/04/2024,x\n")
    feed.run()
    return feed


def test_a_correction_keeps_its_edited_cells_and_the_others_follow_the_edit(tmp_path):
    feed = dated(tmp_path)
    feed("redrive", "--where", "n = -1", "--set", "n = 1", *NOTE)
    feed("redrive", "--where", "true", "--set", "n = 2", "day = '2024-05-06'", *NOTE)
    feed.edit("month_first", "day_first")
    feed.run()
    assert feed.rows("silver", "day", "n") == [(date(2024, 2, 1), 1), (date(2024, 5, 6), 2)]
    feed("audit verify")


@pytest.mark.parametrize(("old", "cause"), [(", format: month_first", "ambiguous"), (", aliases: count", "lacks n")])
def test_an_edit_that_makes_a_published_file_unreadable_is_refused(tmp_path, old, cause):
    feed = dated(tmp_path)
    before = feed.version("bronze")
    feed.edit(old, "")
    said = feed.run(expect=1).err
    assert "1.csv" in said and cause in said and feed.version("bronze") == before


def test_a_dismissed_line_may_stop_being_a_row(tmp_path):
    feed = Feed(tmp_path, "feed: f\ncolumns: {a: int, b: int}\nread: {header: false}\n")
    feed.land("1.csv", "x,y\n1,2\n")
    feed.run()
    feed("quarantine dismiss", "--where", "true", *NOTE)
    feed.edit("{a: int, b: int}\nread: {header: false}", "{x: int, y: int}")
    feed.run()
    assert feed.rows("silver", "x", "y") == [(1, 2)] and not feed.rows("quarantine")
    feed("audit verify")


def test_a_copy_that_differs_under_the_new_types_is_counted(tmp_path):
    feed = Feed(tmp_path, "feed: f\ncolumns: {v: int}\n")
    feed.land("1.csv", "v\n7\n"), feed.land("2.csv", "v\n007\n")
    feed.run()
    shutil.rmtree(feed.landing), feed.landing.mkdir()
    feed.edit("int", "string")
    feed.run()
    assert feed.column("silver", "v") == ["007", "7"]


def test_files_with_the_same_bytes_count_once_their_paths_have_a_meaning(tmp_path):
    feed = Feed(tmp_path, "feed: f\ncolumns: {n: int}\n")
    paths = [feed.land(f"sales_{store}.csv", "n\n5\n") for store in ("north", "south")]
    assert feed.run().counts == (1, 1, 0)
    for path in paths:
        path.unlink()
    feed.edit("n: int", "n: bigint")
    assert feed.run().counts == (0, 0, 0)
    feed.edit("n: bigint", "n: bigint, store: {type: string, from_path: 'sales_([a-z]+)'}")
    feed.run()
    assert feed.rows("silver", "store", "n") == [("north", 5), ("south", 5)]
    feed("audit verify")


def test_format_1_is_not_taken_by_a_contract_for_another_source(format_1):
    feed = format_1("orders")
    feed.edit("source: orders", "source: landing")
    assert "belongs to a contract that reads orders" in feed("run", expect=1).err
    feed("run", "--take-over")


def test_an_altered_raw_form_is_found_and_never_read(tmp_path):
    feed = dated(tmp_path)
    [raw] = (feed.root / "bronze/_raw").iterdir()
    stray = raw.with_name("left_by_a_dead_run")
    stray.write_text("x")
    feed("maintain")
    assert raw.read_bytes() == (feed.landing / "1.csv").read_bytes() and not stray.exists()
    raw.write_text("day,count\n01/02/2024,5\n03/04/2024,6\n")
    assert "was altered" in feed("audit verify", expect=1).out
    feed.edit("type: int", "type: bigint")
    assert "was altered" in feed.run(expect=1).err


@pytest.fixture
def format_1(tmp_path):
    with tarfile.open(Path(__file__).parent.parent / "stored_lakes/format_1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return lambda name: Feed(tmp_path, tmp_path / f"{name}.yaml")


def test_format_1_takes_the_raw_forms_from_the_source(format_1):
    feed = format_1("readings")
    feed.edit("at: timestamp_ntz", "at: {type: timestamp, zone: America/New_York}")
    feed("silver")
    assert sorted(at.hour for at in feed.column("silver", "at")) == [4, 13, 13, 13]


def test_format_1_refuses_an_edit_that_needs_a_file_which_is_gone(format_1):
    feed = format_1("orders")
    away = (feed.folder / "orders/1.csv").rename(feed.folder / "away.csv")
    feed.edit("shop: int", "shop: bigint")
    feed("run")
    feed.edit("  amount: decimal(18,2)", "  amount: decimal(9,2)")
    said = feed("run", expect=1).err
    assert "Deliver them again" in said and "orders/1.csv" in said and "4.csv" not in said
    feed("run", "--files", away)
    assert [str(amount) for amount in feed.column("gold/sales", "sales")] == ["16.75"]
    feed("audit verify")
    [(replaced,)] = feed.sql("select delivery from deliveries where state = 'superseded'")
    assert "cannot be typed" in feed("withdraw", replaced, "--undo", *NOTE, expect=1).err


def test_format_1_knows_a_file_that_grew_and_moved(format_1):
    feed = format_1("orders")
    feed.edit("key: [id]\n", "")
    path = (feed.folder / "orders/2.csv").rename(feed.folder / "orders/rotated.csv")
    path.write_text(path.read_text() + "z,2024-03-02,2,1.00,\n")
    assert "grew by 1 row" in feed("run").err and feed.column("silver", "id").count("d") == 1
