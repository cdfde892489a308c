"""Every kind of file loses the values, before or after it lands, and can still be typed again."""

import gzip
import io
import json
import random
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sluice.lakehouse.erasure.fingerprints import Fingerprints
from tests.erasure.search import found_under
from tests.feeds import Feed

CONTRACT = """
feed: f
columns:
  who: string
  email: {type: string, sensitive: true}
  born: {type: date, sensitive: true}
  code: int
"""
NAMES = ["who", "email", "born", "code", "phone"]
ROWS = [["C1", "ann@x.org", "25/12/1980", "007", "5550199"], ["C2", "zoë@x.org", "01/02/1990", "008", "5550288"]]
VALUES = ["ann@x.org", "25/12/1980", "1980, 12, 25", "5550199"]
ERASE = ("erase", "--subject", "who=C1", "--note", "why")


def text(mark=",", rows=ROWS):
    return "".join(mark.join(row) + "\r\n" for row in [NAMES, *rows])


def records():
    return [dict(zip(NAMES, row, strict=True)) for row in ROWS]


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name.replace("_", "."), member)
    return content.getvalue()


def workbook(rows):
    book = openpyxl.Workbook()
    for row in [NAMES, *rows]:
        book.active.append(row)
    book.create_sheet("remarks").append(["ask C1 at ann@x.org"])
    book.save(content := io.BytesIO())
    return content.getvalue()


def parquet():
    rows = pa.Table.from_pylist([each | {"phone": {"home": [each["phone"]]}} for each in records()])
    pq.write_table(rows.set_column(1, "email", rows["email"].dictionary_encode()), content := io.BytesIO())
    return content.getvalue()


FILES = {
    "title.csv": lambda: "Sent by ann@x.org\n\n" + text(";"),
    "wide.tsv": lambda: text("\t").encode("utf-16"),
    "windows.csv.gz": lambda: gzip.compress(text().encode("cp1252")),
    "lines.jsonl": lambda: "\n".join(map(json.dumps, records())),
    "wrapped.json": lambda: json.dumps({"asked_by": "ann@x.org", "items": records()}),
    "two.zip": lambda: zipped(a_csv=text(), b_csv=text(rows=[]), readme_txt="ann@x.org"),
    "book.xlsx": lambda: workbook(ROWS),
    "nested.parquet": parquet,
}


@pytest.mark.parametrize("comes_later", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_a_file_is_typed_again_from_its_blanked_cells(tmp_path, name, comes_later):
    feed = Feed(tmp_path, CONTRACT + "read: {records: items}\n" * (name == "wrapped.json"))
    if comes_later:
        feed.run()
        feed(*ERASE)
    feed.land(name, FILES[name]())
    assert feed.run().counts == (2, 2, 0)
    if not comes_later:
        feed(*ERASE)
    (feed.landing / name).unlink()
    feed.edit("code: int", "code: string")
    feed.run()
    rows = [tuple(map(str, row)) for row in feed.rows("silver", "who", "email", "born", "code")]
    assert rows == [("C1", "None", "None", "007"), ("C2", "zoë@x.org", "1990-02-01", "008")]
    assert found_under(feed.lake, VALUES) == set() and found_under(feed.root / "bronze/_raw", ["5550288"])
    feed("audit verify")


def test_a_sheet_that_is_not_read_goes(tmp_path):
    feed = Feed(tmp_path, CONTRACT)
    feed.land("book.xlsx", workbook([["C2", "bob@x.org", "1990-02-01", "8", ""]]))
    feed.run()
    assert feed(*ERASE).summary["erased"]["raw_forms"] == 1
    assert found_under(feed.lake, VALUES) == set()
    feed.edit("columns:", "read: {sheet: remarks}\ncolumns:")
    assert "An erasure left only its cells" in feed.run(expect=1).err


def test_a_file_that_grows_and_its_copies(tmp_path):
    feed, others = Feed(tmp_path, CONTRACT), [[f"D{n}", "", "1990-01-01", str(n), ""] for n in range(4)]
    rows = [*others[:2], ROWS[0], *others[2:]]
    for count in (2, 3, 4):
        feed.land("log.csv", text(rows=rows[:count]))
        feed.run()
    feed.land("copy.csv", text(rows=rows[:4]))
    feed.land("copy.tsv", text("\t", rows[:4]))
    feed.run()
    feed(*ERASE)
    feed.land("log.csv", text(rows=rows))
    assert feed.run().counts == (1, 1, 0)
    feed.edit("code: int", "code: bigint")
    feed.run()
    assert feed.column("silver", "who") == ["C1", "D0", "D1", "D2", "D3"]
    assert found_under(feed.lake, VALUES) == set()
    feed("audit verify")


@pytest.mark.parametrize("seed", range(5))
def test_fingerprints_find_what_a_plain_search_finds(seed):
    chance = random.Random(seed)
    words = ["".join(chance.choices("abcé12", k=chance.choice([1, 2, 7, 8, 9, 17, 40]))) for _ in range(40)]
    wanted, cells = set(words[:15]), [chance.choices(words, k=chance.randrange(4)) for _ in range(300)]
    texts = pa.array(["cut", *(chance.choice(",; \t").join(cell) or None for cell in cells)])[1:]
    prints = Fingerprints(b"key").of(wanted)
    assert prints.equals(texts).tolist() == [len(cell) == 1 and cell[0] in wanted for cell in cells]
    assert prints.within(texts).tolist() == [bool(wanted.intersection(cell)) for cell in cells]
    assert not Fingerprints(b"key").of(["17"]).within(pa.array(["17.50", "2024-03-17", "117", "9:17:00"])).any()
