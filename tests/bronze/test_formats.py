import codecs
import csv
import gzip
import io
import json
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice.bronze.formats import delimited
from sluice.bronze.formats.records import Unreadable
from sluice.bronze.typed_rows import MissingColumns, read_typed
from sluice.lakehouse.contract.model import Column, Reading

COLUMNS = {"id": Column(type="string"), "amount": Column(type="decimal(10,2)"), "day": Column(type="date")}
ROWS = [("007", Decimal("1234.50"), date(2024, 3, 14)), ("Café €", Decimal("2.00"), date(2024, 3, 1))]
CLEAN = "id,amount,day\n007,1234.50,2024-03-14\nCafé €,2,2024-03-01\n"
RECORDS = [{"id": "007", "amount": 1234.5, "day": "2024-03-14"}, {"ID": "Café €", "day": "2024-03-01", "amount": "2"}]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def read(folder, content, name="f.csv", columns=COLUMNS, **reading):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    tables = read_typed(str(folder / name), columns, Reading(**reading)).tables()
    return [row for table in tables for row in table.to_pylist()]


def parquet(table):
    sink = io.BytesIO()
    pq.write_table(table, sink)
    return sink.getvalue()


SAME = {
    "clean.csv": CLEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf16_big_endian.csv": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "utf32.csv": CLEAN.encode("utf-32"),
    "windows.CSV": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "no_last_break.csv": CLEAN.rstrip(),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "two_members.gz": gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
    "german.csv": "sep=;\nID;Amount;Day\n007;1.234,5;14.03.2024\nCafé €;2,00;01.03.2024\n",
    "american.csv": 'id,amount,day\n007,"$1,234.50",3/14/2024\nCafé €,$2.00,3/1/2024\n',
    "titled.csv": 'Payments by day\n"Exported: 1 March, 10:00"\n\n' + CLEAN,
    "gaps.csv": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing.csv": CLEAN.replace("\n", ",,\n"),
    "trailing_rows_only.csv": CLEAN.replace("4\n", "4,\n"),
    "trailing_header_only.csv": CLEAN.replace("day\n", "day,,\n"),
    "spaced.csv": ' Day , I_D, AMOUNT\n2024-03-14, "007", 1234.5\n2024-03-01, Café € , 2.0\n',
    "piped.txt": CLEAN.replace(",", "|"),
    "lines.jsonl": LINES,
    "lines_without_a_suffix": "\n" + LINES.replace("\n", ",\r\n\n"),
    "array.json": json.dumps(RECORDS, indent=2),
    "one_line_array.json.gz": gzip.compress(json.dumps(RECORDS).encode()),
    "pretty.json": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "text.parquet": parquet(pa.table({"ID": ["007", "Café €"], "amount": [1234.5, 2], "day": ["14/3/24", "1/3/24"]})),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, name):
    rows = read(tmp_path, SAME[name], name)
    assert [(row["id"], row["amount"], row["day"], row["_rescued"]) for row in rows] == [(*row, None) for row in ROWS]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("f.csv", "", "empty"),
        ("f.parquet", "", "empty"),
        ("f.csv", "<html><body>503</body></html>", "XML or HTML"),
        ("f.xlsx", b"PK\x03\x04rest", "cut short"),
        ("f.parquet", SAME["text.parquet"][:-30], "cut short"),
        ("f.parquet", b"PAR1" + b"\xff" * 60 + SAME["text.parquet"][64:], "damaged"),
        ("f.csv.gz", SAME["packed.csv.gz"][:-12], "cut short"),
        ("f.json", SAME["array.json"][:-1], "cut short"),
        ("f.json", SAME["array.json"][:-9], "line 10"),
        ("f.jsonl", CLEAN, "no JSON object"),
        ("f.csv", CLEAN.encode() + "é,1,2024-03-01\n".encode("cp1252"), "mixes UTF-8"),
        ("f.csv", CLEAN.encode("utf-16-le"), "not text"),
        ("f.csv", CLEAN.encode("utf-16")[:-1], "not text"),
        ("f.csv", codecs.BOM_UTF8 + CLEAN.encode("cp1252"), "not text"),
        ("f.csv", b"id,amount,day\n\x81,1,2024-03-01\n", "not text"),
        ("f.csv", codecs.BOM_UTF8, "empty"),
        ("f.csv", codecs.BOM_UTF16_LE, "empty"),
        ("f.csv", "id,amount,day\na,1,01/02/2024\n", "line 2.*format: day_first"),
        ("f.csv", "id;amount;day\na;1.234;2024-01-02\n", "read.decimal"),
        ("f.csv", "id,amount,Amount,day\na,1,2,2024-01-02\n", "Two of its columns match amount"),
        ("f.csv", "id,amount,amount,day\na,1,2,2024-01-02\n", "Two of its columns match amount"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, name, content, cause):
    with pytest.raises(Unreadable, match=cause):
        read(tmp_path, content, name)


def test_a_missing_column_is_named_with_the_closest_one(tmp_path):
    with pytest.raises(MissingColumns, match=r"amount \(closest: amnt\)"):
        read(tmp_path, CLEAN.replace("amount", "amnt"))


def test_a_malformed_line_costs_that_line_and_keeps_its_text_and_number(tmp_path):
    lines = [
        "id,amount,day",
        '"two\nlines, ""quoted""",1,2024-03-01',
        "short,2",
        '"stray,3,2024-03-01',
        '5" disk,4,2024-03-01',
        "long,5,2024-03-01,more",
        "id,amount,day",
        'open,6,"2024-03-01',
        "last,7,2024-03-01",
        "Total,28,",
    ]
    rows = read(tmp_path, "\n".join(lines).replace('5" disk', 'a 5"x disk'))
    good = {row["_line"]: row["id"] for row in rows if not row["_rescued"]}
    assert good == {2: 'two\nlines, "quoted"', 6: 'a 5"x disk', 10: "last"}
    bad = {row["_line"]: json.loads(row["_rescued"])["_malformed"] for row in rows if row["_rescued"]}
    assert bad == {4: lines[2], 5: lines[3], 7: lines[5], 8: lines[6], 9: lines[7], 11: lines[9]}


def test_json_keeps_every_digit_and_every_line(tmp_path):
    lines = [
        '{"id": 12345678901234567890, "amount": 1.005, "extra": {"a": [1.10, "x", null]}}',
        '{"id": "cut", "amo',
        '{"id": "a", "id": "b"}',
        "[1]",
        '{"id": "\\ud800"}',
        '{"id": "\\ud83d\\ude00", "amount": null}',
        '{"id": "deep", "extra": ' + "[" * 100_000 + "]" * 100_000 + "}",
    ]
    rows = read(tmp_path, "\n".join(lines), "f.jsonl")
    assert [row["id"] for row in rows] == ["12345678901234567890", None, None, None, None, "😀", None]
    assert json.loads(rows[0]["_rescued"]) == {"amount": "1.005", "extra": '{"a":[1.10,"x",null]}'}
    assert all(json.loads(rows[index]["_rescued"]) == {"_malformed": lines[index]} for index in (1, 2, 3, 4, 6))


def test_a_few_doubtful_values_cost_their_rows_and_not_the_file(tmp_path):
    rows = read(tmp_path, "id,amount,day\na,1,2024-03-01\nb,2,2024-03-01\nc,3,01/02/2024\n")
    assert [row["_rescued"] for row in rows] == [None, None, '{"day":"01/02/2024"}']


def test_the_order_of_day_and_month_is_decided_per_column_from_the_whole_file(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 16)
    columns = {"one": Column(type="date"), "other": Column(type="date")}
    rows = read(tmp_path, "one,other\n" + "01/02/2024,01/02/2024\n" * 9 + "13/02/2024,02/13/2024\n", columns=columns)
    assert (rows[0]["one"], rows[0]["other"]) == (date(2024, 2, 1), date(2024, 1, 2))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("value", ["é", "ÀÉÎÕÜ", "§¶†‡•©®±¤", "aÉbÈcÊ", "½\xa0€", "\x1b\x02é", "charset=cp1251 é"])
def test_text_that_is_no_prose_is_kept(tmp_path, value, encoding):
    rows = read(tmp_path, ("id,amount,day\n" + f"{value},1,2024-03-01\n" * 50).encode(encoding))
    assert [row["id"] for row in rows] == [value] * 50


@pytest.mark.parametrize(
    ("stated", "saved"),
    [
        ("latin1", "latin1"),
        ("macroman", "macroman"),
        ("cp037", "cp037"),
        ("utf-8-sig", "utf-8"),
        ("utf-8-sig", "utf-8-sig"),
        ("utf-16", "utf-16-le"),
        ("utf-16-be", "utf-16-be"),
        ("cp1251", "utf-16"),
    ],
)
def test_a_stated_encoding(tmp_path, stated, saved):
    [row] = read(tmp_path, "id,amount,day\nÃ©,1,2024-03-01\n".encode(saved), encoding=stated)
    assert row["id"] == "Ã©"


@pytest.mark.parametrize(("stated", "saved"), [("cp1251", "utf-8-sig"), ("utf-8", "cp1252"), ("ascii", "utf-8")])
def test_a_file_that_contradicts_the_stated_encoding_is_refused(tmp_path, stated, saved):
    with pytest.raises(Unreadable, match=f"not text in {stated}"):
        read(tmp_path, CLEAN.encode(saved), encoding=stated)


def test_one_letter_deep_in_a_large_file(tmp_path):
    def last_id(*ids):
        # Past 10 MB, charset-normalizer decodes in pieces.
        filler = b"id,amount,day\n" + (b"x" * 1000 + b",1,2024-03-01\n") * 11_000
        return read(tmp_path, filler + b"".join(each + b",1,2024-03-01\n" for each in ids))[-1]["id"]

    assert last_id("é".encode()) == last_id("é".encode("cp1252")) == "é"
    with pytest.raises(Unreadable, match="mixes UTF-8"):
        last_id("é".encode(), "é".encode("cp1252"))
    with pytest.raises(Unreadable, match="not text"):
        last_id(b"\x81")


def test_reading_settings(tmp_path):
    content = "id;amount;day\n Жук;1.234;NULL\n".encode("cp1251")
    [row] = read(tmp_path, content, encoding="cp1251", decimal=",", nulls=["NULL"])
    assert (row["id"], row["amount"], row["day"], row["_rescued"]) == ("Жук", 1234, None, None)


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.just("x"), *[st.text('ab,;"\n é', max_size=6).map("<{}>".format)] * 2), max_size=12),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([1, 20, 10_000]),
)
def test_any_well_formed_table_reads_back_whatever_the_block_size(tmp_path_factory, rows, delimiter, quoting, block):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows([("p", "q", "r"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_BLOCK_BYTES", block)
        found = read(
            tmp_path_factory.mktemp("csv"), text.getvalue(), columns=dict.fromkeys("pqr", Column(type="string"))
        )
    assert [(row["p"], row["q"], row["r"]) for row in found] == rows
    starts = [2 + sum(1 + "".join(row).count("\n") for row in rows[:index]) for index in range(len(rows))]
    assert [row["_line"] for row in found] == starts


def test_a_name_may_end_like_the_name_of_a_repeated_column(tmp_path):
    columns = {"a": Column(type="int"), "line": Column(type="int", aliases=["Line #2"])}
    assert read(tmp_path, "a,Line #2\n1,2\n", columns=columns)[0]["line"] == 2


def test_a_large_file_with_a_line_of_megabytes_keeps_its_order(tmp_path):
    texts = [f"row{number}" for number in range(300_000)]
    texts[100_000] = "x" * (3 << 20)
    for name, lines in (("long.csv", texts), ("short.csv", texts[100_001:] * 2)):
        (tmp_path / name).write_text("\n".join(["text", *lines]))
        tables = list(read_typed(str(tmp_path / name), {"text": Column(type="string")}, Reading()).tables())
        assert [text for table in tables for text in table["text"].to_pylist()] == lines
