import csv
import subprocess

import openpyxl
import pyarrow.parquet as pq
import pytest

from tests.feeds import SLUICE, Feed, payments_csv, revenue

NOTE = ("--note", "checked with the vendor")


@pytest.fixture
def feed(payments):
    payments.land("1.csv", payments_csv(("a", 1, 1), ("b", "ERROR", 1), ("c", -3, 2), ("d", -4, 2)))
    payments.run()
    return payments


def edited_export(feed, name, amounts):
    path = feed.folder / name
    feed("quarantine export", path)
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows({**row, "amount": amounts.get(row["transaction_id"], row["amount"])} for row in rows)
    return path


def test_gold_grows_by_exactly_the_corrections_once(feed):
    fixes = edited_export(feed, "fixes.csv", {"b": "20.25", "c": "-30"})
    assert feed("redrive", fixes, *NOTE).counts == (2, 1, 1)
    assert revenue(feed) == {1: "21.25"}
    assert feed.sql("select transaction_id, amount, status, _corrects is null, _note from quarantine order by all") == [
        ("b", None, "redriven", True, NOTE[1]),
        ("c", "-30.00", "open", False, None),
        ("c", "-3.00", "redriven", True, NOTE[1]),
        ("d", "-4.00", "open", True, None),
    ]
    assert feed("redrive", fixes, *NOTE).status == "unchanged"
    feed("redrive", "--where", "transaction_id = 'c'", "--set", "amount = -amount", *NOTE)
    assert revenue(feed) == {1: "21.25", 2: "30.00"}
    assert [step["is_in"][:20] for step in feed("audit trace", "c", "--json").json] == ["quarantine, redriven"] * 2 + [
        "silver"
    ]
    feed("audit verify")


def test_two_stewards_at_once_add_a_row_once(tmp_path):
    gold = "gold:\n  t: {sql: select count(*) as n from silver}\n"
    feed = Feed(tmp_path, "feed: f\ncolumns: {transaction_id: string, amount: int}\n" + gold)
    feed.land("1.csv", "transaction_id,amount\nb,x\n")
    feed.run()
    files = [edited_export(feed, f"{amount}.csv", {"b": amount}) for amount in ("2", "3")]
    stewards = [subprocess.Popen([SLUICE, *feed.arguments("redrive", path, *NOTE)]) for path in files]
    assert [steward.wait() for steward in stewards] == [0, 0]
    assert feed.column("gold/t", "n") == [1]


@pytest.mark.parametrize("name", ["1.csv", "1_corrected.csv"])
def test_the_vendors_own_correction_does_not_double_the_stewards(feed, name):
    feed("redrive", edited_export(feed, "fixes.csv", {"b": "2"}), *NOTE)
    feed.land(name, payments_csv(("a", 1, 1), ("b", 2, 1), ("c", 3, 2)))
    feed.run()
    assert revenue(feed) == {1: "3.00", 2: "3.00"}
    feed("audit verify")


def test_a_rule_that_is_relaxed_later_does_not_let_a_closed_row_through(feed):
    feed("redrive", "--where", "amount = -3", "--set", "amount = 3", "transaction_id = 'c2'", *NOTE)
    feed("quarantine dismiss", "--where", "amount = -4", *NOTE)
    feed.edit("amount > 0", "amount > -100")
    feed.run()
    assert feed.column("silver", "transaction_id") == ["a", "c2"]
    assert feed.rows("quarantine", "transaction_id", "status") == [("b", "open"), ("c", "redriven"), ("d", "dismissed")]


def test_rows_are_redriven_unchanged_after_a_rule_is_fixed(feed):
    feed.edit("amount > 0", "amount <> 0")
    assert feed("redrive", "--reason", "amount_not_positive", *NOTE).counts == (2, 2, 0)
    assert revenue(feed) == {1: "1.00", 2: "-7.00"}


def test_withdrawing_a_correction_opens_its_original_again(feed):
    [correction] = feed("redrive", "--reason", "invalid_value", "--set", "amount = 2", *NOTE).summary["deliveries"][:1]
    feed("withdraw", correction["delivery"], *NOTE)
    assert revenue(feed) == {1: "1.00"}
    assert set(feed.column("quarantine", "status")) == {"open"}


def test_corrections_meet_the_gates_and_a_dry_run_says_so_without_writing(feed):
    feed.edit("gates:\n", "gates:\n  input.largest: {measure: max(amount), max: 100}\n")
    before, fix = feed.bytes_under(""), ("--where", "amount < 0", "--set", "amount = if(amount = -3, 300, 0)")
    preview = feed("redrive", *fix, "--dry-run", "--json").json
    assert feed.bytes_under("") == before
    assert (preview["rows"], preview["passing"], preview["still_bad"]) == (2, 1, {"amount_not_positive": 1})
    assert [(change["before"], change["after"]) for change in preview["changes"]] == [
        ("-4.00", "0.00"),
        ("-3.00", "300.00"),
    ]
    assert preview["gold"][-1] == {
        "table": "gold/daily_revenue",
        "measure": "sum(revenue)",
        "before": None,
        "after": "300.00",
    }
    assert not preview["gates"][0]["passed"]
    feed("redrive", *fix, *NOTE, expect=2)
    assert set(feed.column("quarantine", "status")) == {"open"} and revenue(feed) == {1: "1.00"}
    feed("redrive", *fix, *NOTE, "--waive", "input.largest")
    assert revenue(feed) == {1: "1.00", 2: "300.00"}


def test_a_malformed_line_is_shown_and_can_be_filled_in(tmp_path):
    feed = Feed(tmp_path, "feed: f\ncolumns: {id: string, n: int}\n")
    feed.land("1.csv", "id,n\na,1,2\n")
    feed.run()
    assert "a,1,2" in feed("quarantine list").out
    feed("redrive", "--reason", "malformed_record", *NOTE)
    assert feed.table("silver").num_rows == 0
    feed("redrive", "--reason", "malformed_record", "--set", "id = 'a'", "n = 12", *NOTE)
    assert feed.rows("silver", "id", "n") == [("a", 12)]


AWKWARD = [
    "007",
    "12345678901234567890",
    "=1+1",
    "+49 30",
    "-x",
    "@SUM(A1)",
    "'quoted",
    "3/4",
    "MAR1",
    "TRUE",
    "1E5",
    "é\nü",
]
SHEET = """
feed: f
columns: {text: string, n: bigint, x: double, at: timestamp, day: date, fix: int, card: {type: string, sensitive: true}}
"""


def as_a_spreadsheet_saves(cell):
    """What opening a CSV file and saving it again does to a cell."""
    assert not cell.startswith(("=", "+", "@")), "this would run as a formula"
    if len(cell) >= 10 and cell[4] == cell[7] == "-":
        return f"{int(cell[5:7])}/{int(cell[8:10])}/{cell[2:4]}"
    try:
        return f"{float(cell):.11G}".replace(".", ",")
    except ValueError:
        return cell


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet"])
def test_unedited_cells_come_back_from_a_spreadsheet_unchanged(tmp_path, kind):
    feed, path = Feed(tmp_path, SHEET), tmp_path / f"fixes.{kind}"
    with open(feed.landing / "1.csv", "w", newline="") as file:
        rows = [
            (text, 2**62 + 1, 0.1 + 0.2, "2024-03-04T05:06:07.000008Z", "2024-03-04", "bad", "0042") for text in AWKWARD
        ]
        csv.writer(file).writerows([("text", "n", "x", "at", "day", "fix", "card"), *rows])
    feed.run()
    kept = ("text", "n", "x", "at", "day", "card")
    originals = feed.rows("quarantine", *kept)
    feed("quarantine export", path)
    if kind == "csv":
        with open(path, encoding="utf-8-sig", newline="") as file:
            saved = [
                ["1" if cell == "bad" else as_a_spreadsheet_saves(cell) for cell in row] for row in csv.reader(file)
            ]
        with open(path, "w", encoding="cp1252", newline="") as file:
            csv.writer(file, delimiter=";").writerows(saved)
    elif kind == "xlsx":
        book = openpyxl.load_workbook(path)
        for cell in (cell for row in book.active.iter_rows() for cell in row if cell.value is not None):
            assert cell.data_type == "s" and cell.number_format == "@"
            if cell.value == "bad":
                cell.value = 1
        book.save(path)
    else:
        table = pq.read_table(path)
        pq.write_table(table.drop_columns("fix").append_column("fix", [[1] * len(AWKWARD)]), path)
    assert feed("redrive", path, *NOTE).counts == (len(AWKWARD), len(AWKWARD), 0)
    assert feed.rows("silver", *kept) == originals


def test_spaces_after_the_separators_are_no_edits(tmp_path):
    feed, path = Feed(tmp_path, SHEET), tmp_path / "fixes.csv"
    feed.land("1.csv", "text,n,x,at,day,fix,card\n007,1,,2024-03-04 05:06,2024-03-04,bad,0042\n")
    feed.run()
    feed("quarantine export", path)
    path.write_text(path.read_text().replace('"bad"', "1").replace('"', "").replace(",", " , "))
    assert feed("redrive", path, "--dry-run", "--json").json["cells_changed"] == 1
    feed("redrive", path, *NOTE)
    assert feed.rows("silver", "text", "x", "fix", "card") == [("007", None, 1, "0042")]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("quarantine_id", "id", "no column quarantine_id"),
        ("amount,", "amuont,", "Did you mean amount"),
        ("-4,", "-5,", "repeats an earlier id"),
        ("'2024-03-02 12:00:00+00", "03/02/2024", "two ways"),
    ],
)
def test_a_faulty_file_of_fixes_names_its_cause(feed, old, new, said):
    path = edited_export(feed, "fixes.csv", {"b": "2"})
    path.write_text(path.read_text().replace(old, new))
    assert said in feed("redrive", path, *NOTE, expect=1).err
    assert "may hold someone's edits" in feed("quarantine export", path, expect=1).err
    assert revenue(feed) == {1: "1.00"}


def test_a_condition_cannot_reach_rows_outside_its_reason(feed):
    feed("quarantine dismiss", "--reason", "invalid_value", "--where", "false) or (true", *NOTE, expect=1)
    feed("redrive", "--reason", "invalid_value", "--set", "amount = 1), '') as amount, coalesce((2", *NOTE, expect=1)
    assert set(feed.column("quarantine", "status")) == {"open"}
