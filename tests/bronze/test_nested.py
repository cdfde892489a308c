"""Nested types, `from` and `read.explode`."""

import csv
import io
import json
import random
from datetime import date
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.erasure.search import found_under
from tests.feeds import Feed

NOTE = ("--note", "why")
WHOLE = """
feed: f
key: [id]
columns:
  id: string
  tags: array<string>
  lines: "array<struct<sku: string, qty: int, price: decimal(30,2), due: date>>"
  stock: "map<string, int>"
rules:
  empty: {expect: "size(lines) > 0 and forall(lines, l -> l.qty > 0)"}
gold:
  sales:
    sql: select l.sku, sum(l.qty * l.price) as total from silver lateral view explode(lines) t as l group by 1
"""
EXPLODED = """
feed: f
read: {explode: lines}
key: [id, sku]
columns:
  id: string
  country: {type: string, from: shipping.address.country}
  sku: {type: string, from: lines.sku}
  qty: {type: int, from: lines.qty}
"""
PRICE = "12345678901234567890.05"


def line(sku="x", qty=1, **more):
    return {"sku": sku, "qty": qty, "price": PRICE, "due": "2024-03-01", **more}


def order(key, *lines, **more):
    return {"id": key, "tags": ["a", None], "lines": list(lines), "stock": {"x": 1}, **more}


def as_jsonl(records):
    return "".join(json.dumps(each) + "\n" for each in records)


def as_csv(records):
    writer = csv.DictWriter(text := io.StringIO(), list(records[0]))
    writer.writeheader()
    writer.writerows({k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in r.items()} for r in records)
    return text.getvalue()


def as_parquet(records):
    pq.write_table(pa.Table.from_pylist(records), content := io.BytesIO())
    return content.getvalue()


each_format = pytest.mark.parametrize("saved", [as_jsonl, as_csv, as_parquet])


@each_format
def test_nested_values_reach_silver_typed_and_exact(tmp_path, saved):
    feed, records = Feed(tmp_path, WHOLE), [order("a", line(), line("y", 2)), order("b"), order("c", line(qty=-1))]
    feed.land("1", saved([*records, records[0], order("a", line())]))
    assert feed.run().counts == (5, 1, 4)
    typed = [{"sku": s, "qty": q, "price": Decimal(PRICE), "due": date(2024, 3, 1)} for s, q in (("x", 1), ("y", 2))]
    assert feed.rows("silver", "tags", "lines", "stock") == [(["a", None], typed, [("x", 1)])]
    assert feed.column("quarantine", "reason") == ["duplicate_key", "duplicate_row", "empty", "empty"]
    assert feed.rows("gold/sales") == [("x", Decimal(PRICE)), ("y", 2 * Decimal(PRICE))]
    feed.land("again.jsonl", as_jsonl([*records, order("a", line()), records[0]]) + "\n")
    assert "not counted again" in feed.run().err
    feed("audit verify")


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (order("a", line(), line(qty=2.5)), "lines.qty"),
        (order("a", line(price="1.005")), "lines.price"),
        (order("a", line(due="01/02/2024")), "lines.due"),
        (order("a", line(), "x"), "lines"),
        (order("a", line() | {"QTY": 2}), "lines"),
        (order("a", line()) | {"lines": line()}, "lines"),
        (order("a", line(), tags="a,b"), "tags"),
        (order("a", line(), stock={"x": "many"}), "stock"),
    ],
)
def test_a_nested_value_that_does_not_convert_costs_its_row(tmp_path, record, reason):
    feed = Feed(tmp_path, WHOLE)
    feed.land("1.jsonl", as_jsonl([record, order("b", line(), tags=None, stock={})]))
    assert feed.run().counts == (2, 1, 1)
    [(reasons, rescued)], column = feed.rows("quarantine", "reasons", "_rescued"), reason.partition(".")[0]
    assert reasons == [f"invalid_value:{reason}"]
    assert json.loads(rescued)[column] in (record[column], json.dumps(record[column], separators=(",", ":")))
    assert len(feed("quarantine list", "--reason", f"invalid_value:{column}", "--json").json) == 1


def test_a_steward_mends_a_nested_value_and_the_rest_of_it_stays_exact(tmp_path):
    feed = Feed(tmp_path, WHOLE)
    feed.land("1.jsonl", as_jsonl([order("a", line(qty="two")), order("b", line("y", -3)), order("c", line("z", 0))]))
    feed.run()
    feed("quarantine export", sheet := tmp_path / "fixes.csv")
    sheet.write_text(sheet.read_text().replace("two", "2").replace(":-3", ":3"))
    assert feed("redrive", sheet, *NOTE).counts == (2, 2, 0)
    feed(
        "redrive",
        "--where",
        "id = 'c'",
        "--set",
        "lines = list_transform(lines, lambda l: struct_update(l, qty := 4))",
        *NOTE,
    )
    totals = [(sku, count * Decimal(PRICE)) for sku, count in (("x", 2), ("y", 3), ("z", 4))]
    assert feed.rows("gold/sales") == totals
    feed.edit("qty: int", "qty: bigint")
    feed.run()
    assert feed.rows("gold/sales") == totals
    feed("audit verify")


def test_a_field_that_is_declared_later_is_filled(tmp_path):
    feed = Feed(tmp_path, WHOLE)
    feed.land("1.jsonl", as_jsonl([order("a", line(colour="red"))]))
    feed.run()
    assert "red" in json.loads(*feed.column("bronze", "_rescued"))["lines#more"]
    feed.edit("due: date", "due: date, colour: string")
    feed.run()
    assert feed.column("silver", "lines")[0][0]["colour"] == "red" and feed.column("bronze", "_rescued") == [None]


def shipped(key, country, *lines):
    shipping = country and {"address": {"country": country, "town": "T"}}
    return {"id": key, "country": "billed", "shipping": shipping, "lines": [{"sku": s, "qty": q} for s, q in lines]}


@each_format
def test_each_element_is_a_row_and_no_record_is_lost(tmp_path, saved):
    feed = Feed(tmp_path, EXPLODED)
    feed.land("1", saved([shipped("a", "DE", ("x", 1), ("y", 2)), shipped("b", None), shipped("c", "NA", ("x", 3))]))
    assert feed.run().counts == (4, 4, 0)
    rows = [("a", "DE", "x", 1), ("a", "DE", "y", 2), ("b", None, None, None), ("c", "NA", "x", 3)]
    assert feed.rows("silver", "id", "country", "sku", "qty") == rows
    assert {"country#file": "billed", "shipping.address.town": "T"} in map(
        json.loads, feed.column("bronze", "_rescued")
    )
    feed("audit verify")


def test_one_bad_element_costs_one_row_and_a_bad_shape_its_record(tmp_path):
    feed = Feed(tmp_path, EXPLODED)
    good = shipped("a", "DE", ("x", 1), ("y", "two"))
    feed.land(
        "1.jsonl",
        as_jsonl([good, good | {"id": "b", "lines": "none"}, shipped("c", None) | {"shipping": "n/a"}]) + "{cut\n",
    )
    assert feed.run().counts == (5, 1, 4)
    assert feed.column("quarantine", "reason") == ["invalid_value:qty", *["malformed_record"] * 3]
    assert all(text in str(feed.column("quarantine", "_rescued")) for text in ("none", "n/a", "{cut"))
    feed("redrive", "--reason", "invalid_value", "--set", "qty = 2", *NOTE)
    feed.land("1.jsonl", (feed.landing / "1.jsonl").read_text() + as_jsonl([shipped("d", "FR", ("x", 4), ("y", 8))]))
    assert "grew by 2 rows" in feed.run().err
    feed.edit("type: int", "type: bigint")
    feed.run()
    assert feed.column("silver", "qty") == [1, 2, 4, 8]


def test_a_flat_file_with_dotted_names_reads_the_same(tmp_path):
    feed = Feed(tmp_path, EXPLODED)
    feed.land("1.csv", "ID;Shipping.Address.Country;lines.sku;lines.qty\na;DE;x;1\n")
    feed.land("2.csv", "id,country,sku,qty\nb,DE,x,1\n")
    assert "It lacks country" in feed.run().err
    assert feed.rows("silver", "id", "country", "sku", "qty") == [("a", "DE", "x", 1)]


@pytest.mark.parametrize("seed", range(2))
def test_generated_records_give_what_duckdb_unnests(tmp_path, seed):
    chance, feed = random.Random(seed), Feed(tmp_path, EXPLODED.replace("key: [id, sku]\n", ""))
    records = [
        shipped(
            str(n), chance.choice(["DE", None]), *((chance.choice("xyz"), chance.randrange(9)) for _ in range(n % 4))
        )
        for n in range(60_000 * seed + 50)
    ]
    path = feed.land("1.jsonl", as_jsonl(records))
    feed.run()
    sql = f"select id, shipping.address.country, l.sku, l.qty from '{path}' left join unnest(lines) t(l) on true"
    assert feed.rows("silver", "id", "country", "sku", "qty") == sorted(duckdb.sql(sql).fetchall(), key=repr)
    assert len(set(feed.column("bronze", "_line"))) == feed.table("bronze").num_rows


@each_format
@pytest.mark.parametrize("is_exploded", [False, True])
def test_an_erasure_reaches_into_nested_values(tmp_path, saved, is_exploded):
    more = "  mail: {type: string, from: who.mail, sensitive: true}\n"
    more += "  home: {type: 'struct<street: string>', sensitive: true}\n"
    feed = Feed(tmp_path, (EXPLODED if is_exploded else WHOLE).replace("  id: string\n", "  id: string\n" + more))
    records = [
        shipped(key, "DE")
        | order(key, line(gift=gift), line("y"), who={"mail": f"{name}@x.org"}, home={"street": f"{name} Lane 1"})
        for key, name, gift in (("a", "ann", "Zennor"), ("b", "bob", "for ann Lane 1"))
    ]
    feed.land("1", saved(records))
    feed.run()
    feed("erase", "--subject", "mail=ann@x.org", *NOTE)
    before = feed.rows("silver")
    feed("silver", "--rebuild")
    assert feed.rows("silver") == before and len(before) == 2 + 2 * is_exploded
    assert found_under(feed.lake, ["ann@", "ann Lane", "Zennor"]) == set() and found_under(feed.lake, ["bob Lane"])
    feed("audit verify")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("array<string>", "array<strng>", "Did you mean string"),
        ("map<string, int>", "map<int, int>", "map<string,T>"),
        ("key: [id]", "key: [tags]", "cannot be a key"),
        ("rules:", "rules:\n  odd: {column: tags, one_of: [a]}", "is nested"),
        ("id: string", "id: {type: string, from: 'a[0].b'}", "dots between them"),
    ],
)
def test_a_contract_that_cannot_work_is_refused(tmp_path, old, new, said):
    assert said in Feed(tmp_path, WHOLE.replace(old, new)).run(expect=1).err


def test_a_json_number_has_a_point_also_in_a_file_of_decimal_commas(tmp_path):
    columns = "{price: double, kg: {type: double, from: lines.kg}, n: {type: double, from: about.n}}"
    feed = Feed(tmp_path, f"feed: f\nread: {{decimal: ',', explode: lines}}\ncolumns: {columns}\n")
    feed.land("1.csv", as_csv([{"price": "12,50", "lines": [{"kg": 1.125}, {"kg": "1,5"}], "about": {"n": 2.375}}]))
    feed.run()
    assert feed.rows("silver", "price", "kg", "n") == [(12.5, 1.125, 2.375), (12.5, 1.5, 2.375)]


def test_a_field_that_the_type_lacks_is_told_of_and_no_steward_adds_one(tmp_path):
    feed = Feed(tmp_path, WHOLE)
    feed.land("1.jsonl", as_jsonl([order("a", line(colour="red")), order("b")]))
    assert "lines has fields that its type lacks" in feed.run().err
    assert (
        "its type lacks"
        in feed("redrive", "--where", "true", "--set", "lines = [{qty: 1, prize: 2}]", *NOTE, expect=1).err
    )


PEOPLE = """
feed: f
columns:
  mail: {type: string, from: who.mail, sensitive: true}
  copies: {type: array<string>, sensitive: true}
  about: "struct<n: int>"
"""


def test_an_erasure_finds_the_subject_in_odd_shapes_and_spares_the_fields_of_others(tmp_path):
    feed, ann = Feed(tmp_path, PEOPLE), "zoë@x.org"
    records = [
        {"who": {"mail": ann}, "about": {"n": "x", "illness": "Zennor flu"}},
        {"who": [{"mail": ann, "passport": "Zennor 1"}]},
        {"who": {"mail": "b@x.org"}, "copies": [ann], "about": {"n": 1, "q": 55, "by": ann}, "log": json.dumps([ann])},
    ]
    feed.land("1.jsonl", as_jsonl(records))
    feed.run()
    assert "Zennor" not in feed("quarantine list").out
    feed("erase", "--subject", f"mail={ann}", *NOTE)
    feed.edit("n: int", "n: int, q: int")
    feed.run()
    assert found_under(feed.lake, [ann, "u00eb", "Zennor"]) == set()
    assert feed.rows("silver", "mail", "copies", "about") == [("b@x.org", None, {"n": 1, "q": 55})]
    feed("audit verify")


@pytest.mark.parametrize("column", ["who: 'struct<mail: string>'", "first: {type: string, from: copies.first}"])
def test_a_mark_follows_its_path(tmp_path, column):
    assert "Add sensitive: true, or false" in Feed(tmp_path, f"{PEOPLE}  {column}\n").run(expect=1).err
