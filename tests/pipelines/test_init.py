import gzip
import json
import re
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from sluice.lakehouse.contract.loading import load_contract
from tests.bronze.test_real_shapes import archive
from tests.bronze.test_retype import workbook
from tests.feeds import ROOT, Feed, sluice

ORDERS = """Order ID,Zip,Quantity,Total Amount,Weight,Ordered On,E-mail
1001,02134,2,10.5,1.25,2024-03-01,ann@example.org
1002,10001,1,ERROR,0.5,2024-03-01,bob@example.org
1003,94105,3,7.25,2,2024-03-02,cy@example.org
1004,60601,UNKNOWN,3,1.125,2024-03-02,di@example.org
"""
ORDER_TYPES = {
    "order_id": "string",
    "Zip": "string",
    "Quantity": "bigint",
    "total_amount": "decimal(18,2)",
    "Weight": "double",
    "ordered_on": "date",
    "e_mail": "string",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def start(folder, **files):
    """A keyword such as a_csv is the file a.csv."""
    paths = [folder / ".".join(name.rsplit("_", 1)) for name in files]
    for path, content in zip(paths, files.values(), strict=True):
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return started(folder, *paths)


def started(folder, *paths):
    result = sluice("init", *paths, "--feed", "orders")
    feed = Feed(folder, folder / "orders.yaml")
    feed.said, feed.stated = result.err, load_contract(feed.contract)
    feed.types = {name: column.type for name, column in feed.stated.columns.items()}
    return feed


def test_the_contract_runs_as_written(folder):
    feed = start(folder, a_csv=ORDERS)
    assert feed.types == ORDER_TYPES
    assert (feed.stated.key, feed.stated.sensitive, feed.stated.source) == (["order_id"], ["e_mail"], ["a.csv"])
    assert "example.org" not in feed.contract.read_text()
    assert sluice("run", "orders.yaml").counts == (4, 2, 2)
    assert feed.column("silver", "Zip") == ["02134", "94105"]
    assert feed.column("quarantine", "reason") == ["invalid_value:Quantity", "invalid_value:total_amount"]
    assert feed.rows("gold/daily", "day", "row_count", "sum_total_amount") == [
        (date(2024, 3, 1), 1, Decimal("10.50")),
        (date(2024, 3, 2), 1, Decimal("7.25")),
    ]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("x", ["1", "2", "-3"], "bigint"),
        ("x", ["1", "2", "007"], "string"),
        ("x", ["1"] * 200 + ["2.5"], "double"),
        ("x", ["1.0", "2.0"], "double"),
        ("rider_count", ["1.0", "2.0"], "bigint"),
        ("customerID", ["17", "18"], "string"),
        ("x", ["12345678901234567", "1"], "string"),
        ("x", ["+4915112345678", "+12025550100"], "string"),
        ("price", ["3", "4"], "decimal(18,2)"),
        ("price", ["3.5", "0.1234"], "decimal(18,4)"),
        ("price", ["3.5", "0.30000000000000004"], "double"),
        ("tax_rate", ["0.1", "0.075"], "double"),
        ("x", ["$1,200.5", "$3"], "decimal(18,2)"),
        ("betrag", ["1.200,50", "3,10"], "decimal(18,2)"),
        ("x", ["ERROR", "UNKNOWN", "N/A", "5"], "bigint"),
        ("x", ["S", "M", "L", "10"], "string"),
        ("x", ["12", "12a", "14", "14b"], "string"),
        ("x", ["true", "False", "ERROR"], "boolean"),
        ("x", ["F", "F", "T"], "string"),
        ("x", ["2024-01-31", "UNKNOWN"], "date"),
        ("x", ["31 Jan 2024", "1 Feb 2024"], "date"),
        ("sale_date", ["20240131", "20240201"], "date"),
        ("x", ["20240131", "20240201"], "bigint"),
        ("x", ["2024-01-31 00:00", "2024-01-31"], "timestamp_ntz"),
        ("x", ["2024-01-31T10:00:00+02:00", "2024-01-31T10:00:00Z"], "timestamp"),
        ("x", ["", ""], "string"),
    ],
)
def test_types(folder, name, values, expected):
    feed = start(folder, a_tsv=f"label\t{name}\n" + "".join(f"row\t{value}\n" for value in values))
    assert feed.types[name] == expected


@pytest.mark.parametrize(
    "content",
    [
        "Orders of March\nExported by,Ann\n\n" + ORDERS,
        "Orders of March,,,,,,\n,,,,,,\n" + ORDERS,
        "sep=;\n" + re.sub(r"(?<=\d)\.", ",", ORDERS.replace(",", ";")),
        ORDERS + "a,b,c,d,e,f,g,h,i\n",
        ORDERS.replace("\n", "\r\n").encode("utf-16"),
        gzip.compress(ORDERS.encode()),
    ],
    ids=["title", "padded title", "semicolons", "a wide row of words", "utf-16", "gzip"],
)
def test_the_header_is_found(folder, content):
    assert start(folder, a_csv=content).types == ORDER_TYPES


def test_one_column_with_a_comma_in_a_value(folder):
    assert start(folder, a_csv="name\n" + "Ann\n" * 9 + "Lee, Bo\n").types == {"name": "string"}


def test_json_with_absent_and_nested_fields(folder):
    records = [{"customer_id": 1, "id": 7, "amount": 1.1}, {"customer_id": 2, "id": 8, "tags": ["a"]}]
    feed = start(folder, a_jsonl="\n".join(map(json.dumps, records)))
    assert feed.types == {"amount": "decimal(18,2)", "customer_id": "string", "id": "string", "tags": "string"}
    assert feed.stated.key == ["id"]
    assert feed("run").counts == (2, 2, 0)


def test_types_hold_across_files_that_drift(folder):
    january = pa.table({"riders": [1.0, 2.0], "fee": pa.nulls(2), "km": [1, 2], "x": [1.5, float("nan")]})
    february = pa.table({"Riders": pa.array([3], pa.int32()), "fee": [0.1], "km": [2.5], "new": ["a"]})
    feed = start(folder, a_parquet=january, b_parquet=february)
    assert feed.types == {"riders": "bigint", "fee": "decimal(18,2)", "km": "double", "x": "double", "new": "string"}
    assert [name for name, column in feed.stated.columns.items() if column.optional] == ["x", "new"]
    assert feed("run").counts == (3, 2, 1)


@pytest.mark.parametrize(
    ("content", "told"),
    [("a,b\nx,01/02/2024\ny,03/04/2024\n", "ambiguous dates"), ("a;b\nx;1.234\ny;2.500\n", "the decimal mark")],
)
def test_what_reads_two_ways_stays_text_and_is_told(folder, content, told):
    feed = start(folder, a_csv=content)
    assert feed.types["b"] == "string"
    assert told in feed.said and told in feed.contract.read_text()
    assert feed("run").counts == (2, 2, 0)


def test_one_sample_settles_the_order_of_day_and_month_for_the_others(folder):
    feed = start(folder, a_csv="a,b\nx,01/02/2024\n", b_csv="a,b\ny,25/02/2024\n")
    feed("run")
    assert set(feed.column("silver", "b")) == {date(2024, 2, 1), date(2024, 2, 25)}


def test_day_numbers_of_a_spreadsheet_are_pointed_out(folder):
    assert "format: spreadsheet_serial" in start(folder, a_csv="a,sale_date\nx,45352\n").said


@pytest.mark.parametrize(
    ("ids", "key"), [("1 2 3 4", ["order_id"]), ("1 2 3 4 4", ["order_id"]), ("1 2 3 4 4:other", []), ("1 1 2 2", [])]
)
def test_a_key_is_set_only_if_no_different_rows_share_it(folder, ids, key):
    rows = "".join("{},{}x\n".format(*each.partition(":")[::2]) for each in ids.split())
    assert start(folder, a_csv="order_id,item\n" + rows).stated.key == key


def test_an_id_of_something_else_is_only_suggested(folder):
    feed = start(folder, a_csv="item,customer_id\na,1\nb,2\n")
    assert not feed.stated.key and "# key: [customer_id]" in feed.contract.read_text()


def test_awkward_names_and_values_stay_text(folder):
    names = ["reason", "status", "source_status", "2024", "a`b'; drop--", "x\ngold: {}", "%", "Größe", "no", "Item #2"]
    names += ["_delivery", "twice", "Twice", "", "order", "total", "a.b", "a/b", "day", "#"]
    kinds = ["'); x: [", "b\nkey: [no]", "c\u2028feed: other", "\x1b[2J \\ é"]
    header = ",".join(f'"{name}"' for name in names)
    rows = "".join(f'"{kinds[at % 4]}",' + "v," * 13 + f"2024-03-01,{at},v,v,v,v\n" for at in range(40))
    feed = start(folder, a_csv=f"{header}\n{rows}")
    assert len(feed.types) == len(names) - 3
    assert feed.stated.columns["source_reason"].aliases == ["reason"]
    assert "Several columns are called twice" in feed.said and "has no name" in feed.said
    feed.edit("# unknown_source_reason", "unknown_source_reason")
    assert feed("run").counts == (40, 40, 0)
    assert set(feed.column("silver", "source_reason")) == set(kinds)
    assert feed.rows("gold/daily", "day", "sum_total") == [(date(2024, 3, 1), 780)]
    assert all(any(feed.column("silver", name)) for name in feed.types)


def test_every_suggestion_works_once_it_is_turned_on(folder):
    rows = "".join(f"{at},{'ab'[at % 2]},{at - 1 or 'NULL'},2024-03-01\n" for at in range(30))
    feed = start(folder, a_csv="id,kind,amount,day\n" + rows)
    for name in ("period", "unknown_kind", "missing_amount", "negative_amount", "missing_day"):
        feed.edit(f"# {name}:", f"{name}:")
    assert feed("run", "--period", "2024-03").counts == (30, 28, 2)
    assert feed.column("quarantine", "reason") == ["missing_amount", "negative_amount"]


def test_gold_keeps_currencies_apart_and_personal_columns_out(folder):
    feed = start(folder, a_csv="birth_date,salary,amount,currency\n1990-01-01,5,1,EUR\n1991-01-01,6,2,USD\n")
    feed("run")
    assert feed.rows("gold/totals") == [("EUR", 1, 1), ("USD", 1, 2)]


def test_a_folder_stays_the_source_wherever_the_contract_goes(folder):
    (folder / "in").mkdir()
    (folder / "in" / "a.csv").write_text(ORDERS)
    sluice("init", "in", "-o", "conf/in.yaml")
    (folder / "in" / "b.csv").write_text(ORDERS.replace("100", "200"))
    assert load_contract("conf/in.yaml").source == ["../in"]
    assert sluice("run", "conf/in.yaml").counts == (8, 4, 4)


def test_a_contract_among_its_samples_is_not_delivered_to_itself(folder):
    (folder / "a.csv").write_text(ORDERS)
    assert started(folder, ".").stated.source == ["a.csv"]


def test_the_feed_is_named_after_the_file_and_nothing_is_overwritten(folder):
    (folder / "Café Sales 2024-03.csv").write_text(ORDERS)
    (folder / "cafe_sales.yaml").write_text("mine")
    assert "cafe_sales.yaml exists" in sluice("init", "Café Sales 2024-03.csv", expect=1).err
    assert (folder / "cafe_sales.yaml").read_text() == "mine"
    assert yaml.safe_load(sluice("init", "Café Sales 2024-03.csv", "-o", "-").out)["feed"] == "cafe_sales"


@pytest.mark.parametrize("name", ["taxi", "payments"])
def test_examples(folder, name):
    sluice("init", "--example", name)
    assert (folder / f"{name}.yaml").read_text() == (ROOT / "conf" / f"{name}.yaml").read_text()
    sluice("init", "--example", name, "--feed", "ours")
    assert load_contract("ours.yaml").feed == "ours"


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ([], "Give sample files"),
        (["a.csv", "--example", "taxi"], "Give sample files"),
        (["a.csv", "--feed", "../up"], "--feed ../up"),
        (["absent.csv"], "No file found at"),
        (["nothing"], "No file found in"),
        (["a.csv", "page.csv"], "page.csv as a sample. It is an XML or HTML page"),
        (["a.csv", "other.csv"], "other.csv shares no column"),
        (["short.csv"], "header has 2 names, and its rows have 3 cells"),
        (["a.csv", "-o", "a.csv/in/x.yaml"], "Cannot write a.csv/in/x.yaml"),
    ],
)
def test_refusals(folder, arguments, told):
    files = {"a": ORDERS, "page": "<html>Denied</html>", "other": "x,y\n1,2\n", "short": "id,n\n" + "a,1,x\n" * 5}
    for name, content in files.items():
        (folder / f"{name}.csv").write_text(content)
    (folder / "nothing").mkdir()
    assert told in sluice("init", *arguments, expect=1).err
    assert not list(folder.glob("*.yaml"))


def test_the_cafe_sales_publish_with_no_edit(folder, shared):
    feed = started(folder, shared / "data/sales/dirty_cafe_sales.csv")
    assert feed("run").counts == (10_000, 8_731, 1_269)
    bad = [row for row in feed.rows("quarantine", "reasons", "_rescued") if "invalid_value:total_spent" in row[0]]
    assert len(bad) == 329
    assert {json.loads(rescued)["total_spent"] for _, rescued in bad} == {"ERROR", "UNKNOWN"}


def test_a_contract_from_one_green_month_takes_the_next_ones(folder, shared):
    feed = started(folder, shared / "data/green/green_tripdata_2023-01.parquet")
    assert feed("run").counts == (68_211, 68_211, 0)
    assert feed("run", "--files", shared / "data/green").status == "published"
    assert sum(feed.column("gold/daily", "row_count")) == 205_064


@pytest.mark.parametrize(
    ("name", "content", "reading"),
    [
        ("a_json", '{"page": 1, "payouts": [{"amount": "4.00"}, {"amount": "6.50"}]}', {"records": "payouts"}),
        ("a_json", '{"amount": 4}{"amount": 6.5}', None),
        ("a_xlsx", workbook(A=[["Payouts"], ["to", "amount"], ["x", 4], ["y", 6.5]]), None),
        ("a_xlsx", workbook(A=[["what", "why"]], B=[["to", "amount"], ["x", 4], ["y", 6.5]]), {"sheet": "B"}),
        ("a_zip", archive(a_csv="to,amount\nx,4\n", b_csv="amount;to\n6,50;y\n"), None),
        ("a_csv", 'item,amount\n"12\\" pipe",4\nvalve,6.50\n', {"escape": "\\"}),
        ("a_csv", "to,amount\nx,+ $14.50\ny,- $4.00\n", None),
        ("a_csv", "amount,fee\n4,NULL\n6.50,1\n", None),
        ("a_csv", "day,amount\n2024-03-01,4\n2024-03-02,6.50\nTransactions Total,10.50\n", None),
    ],
    ids=range(9),
)
def test_it_finds_how_a_file_is_laid_out(folder, name, content, reading):
    feed = start(folder, **{name: content})
    feed("run")
    stated = yaml.safe_load(feed.contract.read_text())
    assert stated.get("read") == reading and stated["gates"]["input.share_quarantined"]["max"] == "5%"
    assert sum(feed.column("silver", "amount")) == Decimal("10.50")


@pytest.mark.parametrize(
    "text", [ORDERS.partition("\n")[2], "U,K1,a@b.org\nU,K2,c@d.org\nD,K3,e@f.org\nD,K4,g@h.org\n"]
)
def test_a_row_is_never_taken_for_the_header(folder, text):
    assert start(folder, a_csv=text)("run").counts[0] == 4


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("store,2022,2023\na,1200,1300\nb,1400,1500\n", 3),
        ("product,2024-01-31,2024-02-29\na,1,2\nb,3,4\n", 3),
        ("Account,12345678,GBP\nDate,Payee,Amount\n2024-03-01,a,1.00\n2024-03-02,b,2.00\n", 3),
        ("Alice Smith,Oncology\nBob Jones,Cardiology\n", 2),
        ("Name,City\nAlice,Leeds\nBob,York\n", 2),
        (archive(a_csv="day,item,amount\n2024-03-01,a,1\n", b_csv="day,amount,item\n2024-03-01,2,b\n"), 3),
    ],
    ids=range(6),
)
def test_the_header_is_told_from_the_rows(folder, content, columns):
    feed = start(folder, a_txt=content)
    assert feed("run").counts[1] == 2 and len(feed.types) == columns


def test_nested_personal_values_and_amounts_in_two_currencies(folder):
    feed = start(
        folder,
        a_jsonl='{"buyer": {"card_number": "1"}, "to": ["a@b.org"], "tags": ["x"], "amount": "$1"}',
        b_jsonl='{"amount": "¥100"}',
    )
    assert load_contract(feed.contract).sensitive == ["buyer", "to"] and feed.types["amount"] == "string"


def test_it_finds_values_in_paths_and_currencies_by_their_codes(folder):
    for store, day in (("north", 1), ("south", 1), ("south", 2)):
        (folder / f"in/store={store}").mkdir(parents=True, exist_ok=True)
        (folder / f"in/store={store}/stock_2024-03-0{day}.csv").write_text("Devise,Net\nEUR,1.00\nJPY,150.00\n")
    feed = started(folder, folder / "in")
    feed("run")
    assert sorted(set(feed.column("silver", "store"))) == ["north", "south"]
    totals = [(day.day, code, net) for day, code, net in feed.rows("gold/daily", "day", "Devise", "sum_Net")]
    assert totals == [(1, "EUR", 2), (1, "JPY", 300), (2, "EUR", 1), (2, "JPY", 150)]


def test_it_says_why_numbers_or_dates_stay_text(folder):
    text = "share,mixed,due,born\n5%,$1,01-JUN-68,01-JUN-68\n6%,€2,02-JUN-24,02-JUN-85\n"
    feed = start(folder, a_csv=text)
    assert all(f"Note: {name} " in feed.contract.read_text() for name in ("share", "mixed", "due"))
    feed("run")
    assert [day.year for day in feed.column("silver", "born")] == [1968, 1985]
