from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.erasure.search import found_under
from tests.feeds import Feed

NOTE = ("--note", "why")
SALES = """
feed: sales
key: [id]
columns: {id: string, currency: string, amount: "decimal(10,2)", fee: "decimal(10,2)"}
derive:
  id: upper(id)
  currency: upper(currency)
  net: amount - fee
  cents: cast(net * 100 as bigint)
rules:
  loss: {expect: net > 0}
  odd_currency: {column: currency, one_of: [EUR]}
gates:
  input.cents: {measure: sum(cents), max: 100000}
gold:
  total:
    sql: select currency, sum(net) as net from silver group by 1
    reconcile:
      recon.net: {gold: sum(net), silver: sum(net)}
"""
HEAD = "id,currency,amount,fee\n"


@pytest.fixture
def sales(tmp_path):
    feed = Feed(tmp_path, SALES)
    feed.land("1.csv", HEAD + "a,eur,10.05,1\nA,EUR,3,1\nb,eur,1,2\nc,eur,x,2\n")
    feed.run()
    return feed


def test_rules_keys_and_gates_see_derived_columns_and_bronze_holds_what_arrived(sales):
    assert sales.rows("silver", "id", "currency", "net", "cents") == [("A", "EUR", Decimal("9.05"), 905)]
    assert sales.rows("quarantine", "id", "reasons") == [
        ("A", ["duplicate_key"]),
        ("b", ["loss"]),
        ("c", ["invalid_value:amount"]),
    ]
    assert ("a", "eur") in sales.rows("bronze", "id", "currency")
    assert [step["line"] for step in sales("audit trace", "A", "--json").json] == [2, 3]
    sales.land("2.csv", HEAD + "d,eur,5000,0\n")
    assert sales.run(expect=2).gate("input.cents")["observed"] == 500000


def test_a_correction_and_an_edit_are_derived_again(sales):
    sales("redrive", "--reason", "loss", "--set", "fee = 0.25", *NOTE)
    assert sales.rows("gold/total") == [("EUR", Decimal("9.80"))]
    sales.edit("amount - fee", "amount - fee * 2")
    sales.run()
    assert sales.rows("silver", "id", "cents") == [("A", 805), ("B", 50)]
    sales("audit verify")


def test_a_parquet_file_that_bronze_takes_whole_is_derived_too(sales):
    money = pa.array([Decimal(2)], pa.decimal128(10, 2))
    rows = pa.table({"id": ["p"], "currency": ["eur"], "amount": money, "fee": pa.array([Decimal(1)], money.type)})
    pq.write_table(rows, sales.landing / "2.parquet")
    sales.run()
    assert ("P", 100) in sales.rows("silver", "id", "cents")


@pytest.mark.parametrize(
    ("sql", "values"),
    [
        ("cast(text as int)", {1: 7, 3: None}),
        ("try_cast(text as int)", {1: 7, 2: None, 3: None}),
        ("coalesce(cast(text as int), 0)", {1: 7, 3: 0}),
        ("text * 2", {1: 14, 3: None}),
        ("10 div (id - 2)", {1: -10, 3: 10}),
        ("case when id = 2 then 0 else 10 div (id - 2) end", {1: -10, 2: 0, 3: 10}),
        ("if(text rlike '^[0-9]+$', cast(text as int), -1)", {1: 7, 2: -1, 3: -1}),
        ("id <> 2 and cast(text as int) > 0", {1: True, 2: False, 3: None}),
        ("cast(text as int) > 0", {1: True, 3: None}),
        ("split(text, '-')[1]", {2: "b", 3: None}),
        ("day(to_date(concat('2024-03-', text)))", {1: 7, 3: None}),
        ("id * 4611686018427387903L", {1: 2**62 - 1, 2: 2**63 - 2}),
        ("transform(array(text), each -> cast(each as int))", {1: [7], 3: [None]}),
    ],
)
def test_a_row_that_cannot_be_derived_goes_to_quarantine_alone(tmp_path, sql, values):
    feed = Feed(tmp_path, f'feed: f\ncolumns: {{id: int, text: string}}\nderive: {{value: "{sql}"}}')
    feed.land("1.csv", "id,text\n1,7\n2,a-b\n3,\n")
    feed.run()
    assert dict(feed.rows("silver", "id", "value")) == values
    assert feed.rows("quarantine", "id", "reasons") == [
        (n, ["cannot_derive:value"]) for n in (1, 2, 3) if n not in values
    ]


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ("x: amont + 1", "Did you mean amount"),
        ("x: sum(amount)", "sees one row"),
        ("x: (select 1)", "sees one row"),
        ("x: current_date", "from one run to the next"),
        ("x: uuid()", "from one run to the next"),
        ("x: xpath_string(id, id)", "Say which type"),
        ("Amount: fee", "spell it the same"),
        ("reason: fee", "Sluice uses this name"),
    ],
)
def test_what_cannot_be_derived_is_refused_with_its_line(tmp_path, step, said):
    result = Feed(tmp_path, SALES.replace("derive:\n", f"derive:\n  {step}\n"))("check", expect=1)
    assert said in result.err and "contract.yaml:6" in result.err


def test_derived_values_are_masked_by_their_lineage_and_erased_with_every_spelling_of_their_subject(tmp_path):
    text = """
feed: f
columns: {customer: string, email: {type: string, sensitive: true}, amount: int}
derive:
  customer: upper(replace(customer, '-', ''))
  shouted: upper(email)
  has_mail: {sql: email is not null, safe: true}
  number: cast(substr(email, 4, 1) as int) div length(coalesce(email, ''))
"""
    feed = Feed(tmp_path, text)
    feed.land("1.csv", "customer,email,amount\nc-1,ann1@example.org,1\nC1,ann2@example.org,2\nC2,bob3@example.org,3\n")
    feed.run()
    assert set(feed.sql("select shouted, has_mail from silver")) == {("***", True)}
    assert "matched no row" not in feed("erase", "--subject", "customer=C1", *NOTE).err
    feed.land("2.csv", "customer,email,amount\nc1,ann4@example.org,4\n")
    feed.run()
    feed("silver", "--rebuild")
    assert not found_under(feed.lake, ["ann1@", "ann2@", "ann4@"])
    assert feed.rows("silver", "amount", "shouted") == [(1, None), (2, None), (3, "BOB3@EXAMPLE.ORG"), (4, None)]
    feed("audit verify")
