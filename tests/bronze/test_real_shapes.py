"""Workbooks, archives, wrappers and the other shapes in which files come."""

import gzip
import io
import json
import zipfile
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sluice.bronze.formats.records import Unreadable
from sluice.bronze.typed_rows import MissingColumns
from sluice.lakehouse.contract.model import Column
from tests.bronze.test_formats import CLEAN, COLUMNS, RECORDS, ROWS, parquet, read
from tests.bronze.test_retype import workbook
from tests.feeds import Feed

HEAD, ONE, TWO = CLEAN.splitlines(keepends=True)
CELLS = [["ID", "Amount", "Day"], ["007", 1234.5, date(2024, 3, 14)], ["Café €", 0.1 + 0.2 + 1.7, datetime(2024, 3, 1)]]


def archive(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as file:
        for name, text in members.items():
            file.writestr(name.replace("_", ".").replace("..MACOSX", "__MACOSX/"), text)
    return content.getvalue()


def values(rows):
    return [tuple(row[name] for name in COLUMNS) for row in rows]


SAME = {
    "zstd": (pa.compress(CLEAN.encode(), "zstd", asbytes=True), {}),
    "zip": (archive(a_csv=CLEAN, README_txt="Hello", __MACOSXa_csv="junk"), {}),
    "zip of two": (archive(a_csv=HEAD + ONE, b_csv=(HEAD + TWO).replace(",", ";")), {}),
    "zip with odd names and a copy": (archive(_a_csv=HEAD + ONE, license_csv=HEAD + TWO, z_csv=HEAD + TWO), {}),
    "zip of gzip": (archive(a_gz=gzip.compress(CLEAN.encode())), {}),
    "workbook": (workbook(Notes=[["Made by hand"]], Rows=[["Payments"], [], *CELLS]), {}),
    "workbook under another mark": (workbook(Rows=CELLS), {"decimal": ","}),
    "workbook with text cells": (workbook(Rows=[CELLS[0], ["007", "1.234,50", "14.03.2024"], CELLS[2]]), {}),
    "workbook without a header": (workbook(Rows=CELLS[1:]), {"header": False}),
    "sheet": (workbook(Old=CELLS[:2], New=CELLS), {"sheet": "new"}),
    "workbook in a zip": (archive(a_xlsx=workbook(Rows=CELLS)), {}),
    "wrapper": (json.dumps({"page": 1, "data": {"rows": RECORDS}}, indent=1), {"records": "data.rows"}),
    "pages": ("\n".join(json.dumps({"rows": [record]}) for record in RECORDS), {"records": "rows"}),
    "objects end to end": ("".join(map(json.dumps, RECORDS)), {}),
    "no header": (ONE + TWO, {"header": False}),
    "no header, tabs": ((ONE + TWO).replace(",", "\t"), {"header": False}),
    "a header after all": (CLEAN, {"header": False}),
    "spaced signs": (HEAD + '007,"+ $1,234.50",2024-03-14\nCafé €,+ $2,2024-03-01\n', {}),
}


@pytest.mark.parametrize("name", SAME)
def test_it_gives_the_clean_result(tmp_path, name):
    rows = read(tmp_path, SAME[name][0], "file", **SAME[name][1])
    assert values(rows) == ROWS and not any(row["_rescued"] for row in rows)
    assert rows[0]["_line"] < rows[1]["_line"]


@pytest.mark.parametrize(
    ("content", "reading", "cause"),
    [
        (workbook(Jan=CELLS, Feb=CELLS), {}, "Jan, Feb could each hold the rows"),
        (workbook(Jan=CELLS), {"sheet": "Feb"}, "no sheet Feb"),
        (workbook(Jan=CELLS)[:-100], {}, "cut short"),
        (archive(a_csv=CLEAN, a_xlsx=workbook(A=CELLS)), {}, "several kinds"),
        (archive(a_csv=CLEAN, b_csv="x,y\n1,2\n"), {}, "b.csv"),
        (archive(a_zip=archive(a_csv=CLEAN)), {}, "within another"),
        (pa.compress(CLEAN.encode(), "zstd", asbytes=True)[:-5], {}, "cut short"),
        (json.dumps({"id": 7, "payouts": RECORDS}), {}, "Set read.records to payouts"),
        ('{"error": "denied"}', {"records": "rows"}, "no array rows"),
        (workbook(Jan=[CELLS[0], ["a", "=1+2", None]]), {}, "never computed"),
        (HEAD + "North,3,\na,1,\nb,2,\nSouth,4,\nc,4,\nGrand Total,7,\n", {}, "pivot table"),
        (HEAD + "a,1,24-03-15\nb,1,24-03-16\n", {}, "may begin with the year"),
    ],
    ids=range(12),
)
def test_it_is_refused_with_its_cause(tmp_path, content, reading, cause):
    with pytest.raises((Unreadable, MissingColumns), match=cause):
        read(tmp_path, content, "file", **reading)


def test_a_cell_with_an_error_costs_its_row(tmp_path):
    [row] = read(tmp_path, workbook(A=[CELLS[0], ["a", "#DIV/0!", date(2024, 3, 1)]]))
    assert (row["_rescued"], row["_line"]) == ('{"amount":"#DIV/0!"}', 2)


@pytest.mark.parametrize("reading", [{}, {"escape": "\\"}])
def test_backslash_escapes(tmp_path, reading):
    ids = ['"pipe 12\\" long"', '"say \\"hi\\", twice"', '"tube 3\\""', '"C:\\temp\\\\"']
    rows = read(tmp_path, HEAD + "".join(f"{each},1,2024-03-01\n" for each in ids), **reading)
    assert [row["id"] for row in rows] == ['pipe 12" long', 'say "hi", twice', 'tube 3"', "C:\\temp\\"]


@pytest.mark.parametrize(
    ("lines", "malformed"),
    [
        ('"hose,1,2024-03-01\nclamp,2,2024-03-01\npipe 12",4,2024-03-01\n', 3),
        ('"hose,1,2024-03-01\npipe 12",4,2024-03-01\n', 2),
        ('"Smith, John, Jr\nLeeds",4,2024-03-01\n', 0),
    ],
)
def test_stray_quotes_swallow_no_row(tmp_path, lines, malformed):
    rows = read(tmp_path, HEAD + lines + ONE)
    assert [bool(row["_rescued"]) for row in rows] == [*([True] * malformed or [False]), False]


@pytest.mark.parametrize(
    ("ending", "rows"),
    [
        ("Transactions Total,35.00,", 3),
        ("Gesamtsumme,35,", 3),
        ("All stores,$35.00,", 3),
        (",35,", 3),
        ("Subtotal,35,\nVAT,7,\nGrand total,42,", 4),
        ("Zusammen,35,\nExported by a robot,,", 4),
        ("T4,35,2024-03-01", 4),
        ("Total Energies,6,2024-03-01", 4),
        ("Refund,6,", 4),
        ("Total Energies,7,", 4),
        ("Total,35,2024-03-01", 3),
        ("Total,35,3 items", 3),
        ("Total,35,\nAverage,11.67,", 3),
        ("North Total,35,\nT4,6,2024-03-01\nSouth Total,6,\nGrand Total,41,", 4),
    ],
)
def test_totals_under_any_label_are_no_row(tmp_path, ending, rows):
    text = HEAD + "".join(f"T{n},{amount},2024-03-01\n" for n, amount in enumerate((10, 5, 20))) + ending
    assert sum("_malformed" not in (row["_rescued"] or "") for row in read(tmp_path, text)) == rows


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("id,amount,day\nTotal,30,\na,10,2024-03-01\nb,20,2024-03-01\n", 2),
        ("day,id,amount\n2024-03-01,a,10\n2024-03-02,b,20\n2024-03-03,,30\n", 3),
        ("id,day,n,amount\nann,2024-03-01,1,10\nbob,2024-03-01,1,12.50\ncat,,2,31\n", 3),
        ("id,amount,day\nShell,5,2024-03-01\nTotal Energies,5,2024-03-01\nEsso,5,2024-03-01\n", 3),
    ],
)
def test_totals_are_told_from_rows_by_their_sum(tmp_path, text, rows):
    assert sum("_malformed" not in (row["_rescued"] or "") for row in read(tmp_path, text)) == rows


def test_merged_cells(tmp_path):
    rows = [CELLS[0], ["a", 1, date(2024, 3, 1)], ["b", 2], ["c", 4, date(2024, 3, 2)], ["d", None, date(2024, 3, 2)]]
    book, content = openpyxl.load_workbook(io.BytesIO(workbook(A=rows))), io.BytesIO()
    book["A"].merge_cells("C2:C3"), book["A"].merge_cells("B4:B5"), book.save(content)
    found = [(row["id"], row["day"] and row["day"].day) for row in read(tmp_path, content.getvalue())]
    assert found == [("a", 1), ("b", 1), ("c", 2), (None, None)]


def test_a_word_for_no_value_is_kept_and_a_column_may_have_its_own(tmp_path):
    columns = {"a": Column(type="string"), "b": Column(type="string", nulls=[]), "c": Column(type="int", nulls=["-"])}
    [row] = read(tmp_path, "a,b,c\nNA,NA,-\n", columns=columns, nulls=["NA"])
    assert (row["a"], row["b"], row["c"], row["_rescued"]) == (None, "NA", None, '{"a#null":"NA"}')


@pytest.mark.parametrize("form", [None, "%d-%b-%y"])
@pytest.mark.parametrize(
    ("first_year", "years"), [(None, [None, 1985, 2024]), (1930, [1968, 1985, 2024]), (2000, [2068, 2085, 2024])]
)
def test_two_digit_years(tmp_path, form, first_year, years):
    columns = {"d": Column(type="date", format=form, first_year=first_year)}
    rows = read(tmp_path, "d\n17-JUN-68\n21-SEP-85\n01-JAN-24\n", columns=columns)
    assert [row["d"] and row["d"].year for row in rows] == years


def test_dates_of_sparks_legacy_calendar_are_read_as_spark_reads_them(tmp_path):
    # What Spark stores for 0001-01-01, 1500-01-01, 1582-10-04 and 1582-10-15.
    days = pa.array([-719_164, -171_655, -141_428, -141_427], pa.int32()).view(pa.date32())
    times = pa.array([datetime(1500, 1, 1), *[datetime(2024, 1, 1)] * 3])
    table = pa.table({"d": days, "t": times}, metadata={"org.apache.spark.legacyDateTime": ""})
    rows = read(tmp_path, parquet(table), columns={"d": Column(type="date"), "t": Column(type="timestamp_ntz")})
    assert [str(row["d"]) for row in rows] == ["0001-01-01", "1500-01-01", "1582-10-04", "1582-10-15"]
    assert [row["t"] is None for row in rows] == [True, False, False, False] and "legacy" in rows[0]["_rescued"]


def test_values_from_the_path_fill_columns_and_tell_equal_files_apart(tmp_path):
    as_of = r"{type: date, from_path: 'stock_(.*)\.parquet'}"
    feed = Feed(tmp_path / "stock_in", f"feed: f\ncolumns: {{n: 'decimal(9,2)', store: string, as_of: {as_of}}}\n")
    for store, day in (("a%2Fb", 1), ("c", 1), ("c", 2), ("__HIVE_DEFAULT_PARTITION__", 1)):
        feed.land(f"store={store}/stock_2024-03-0{day}.parquet", parquet(pa.table({"n": [1]})))
    pq.write_table(pa.table({"n": [1], "store": ["own"]}), feed.landing / "store=c/stock_2024-03-03.parquet")
    feed.land("store=c/other.csv", "n\n5\n")
    assert "Its path does not give as_of" in feed.run().err
    rows = [("a/b", 1), ("c", 1), ("c", 2), ("own", 3), (None, 1)]
    assert feed.rows("silver", "store", "as_of", "n") == [
        (store, date(2024, 3, day), Decimal(1)) for store, day in rows
    ]
    (feed.landing / "store=c/stock_2024-03-02.parquet").rename(feed.landing / "archived.parquet")
    assert feed.run().status == "unchanged"
    (feed.landing / "store=c/other.csv").rename(feed.landing / "store=c/stock_2024-03-04.parquet.csv")
    assert feed.run().counts == (1, 1, 0)


@pytest.mark.parametrize("ending", ["", ","])
def test_a_separator_that_pushes_an_empty_last_cell_along_does_not_shift_the_row(tmp_path, ending):
    feed = Feed(tmp_path, "feed: f\ncolumns: {id: string, amount: 'decimal(9,2)', note: string}\n")
    feed.land("1.csv", "id,amount,note\n" + "".join(f"{row}{ending}\n" for row in ("a,5,x", "b,1,234.50,", "c,7,")))
    feed.run()
    assert feed.column("silver", "id") == ["a", "c"] and feed.column("quarantine", "reason") == ["malformed_record"]
