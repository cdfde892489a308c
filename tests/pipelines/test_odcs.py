import pytest
import yaml

from sluice.lakehouse.contract.loading import load_contract
from tests.feeds import Feed, sluice

ODCS = """
apiVersion: v3.1.0
kind: DataContract
id: shop-orders
version: 1.0.0
status: active
slaProperties: [{property: latency, value: 4, unit: d}]
schema:
  - name: orders
    description: "One row per order.\\ngates: {}"
    properties:
      - {name: Order No., logicalType: string, primaryKey: true, primaryKeyPosition: 1,
         logicalTypeOptions: {pattern: '^A\\d+$', maxLength: 4}}
      - name: country
        logicalType: string
        quality:
          - {id: known_country, metric: invalidValues, arguments: {validValues: [NO, SE, "O'Z"]}, mustBe: 0}
          - {id: few_blanks, metric: nullValues, mustBeLessThan: 50, unit: percent}
          - {id: by_hand, type: sql, query: "select 1", mustBe: 1}
      - {name: amount, logicalType: number, physicalType: "DECIMAL(10, 2)", required: true,
         logicalTypeOptions: {exclusiveMinimum: 0, maximum: 1000, multipleOf: 0.5}}
      - {name: day, physicalName: ord_dt, logicalType: date, logicalTypeOptions: {format: dd/MM/yyyy}}
      - {name: email, logicalType: string, classification: restricted, unique: true, examples: null}
      - {name: lines, logicalType: array}
    quality:
      - {id: volume, metric: rowCount, mustBeBetween: [2, 100]}
      - {id: pairs, metric: duplicateValues, mustBe: 0, severity: warning, arguments: {properties: [country, day]}}
  - name: returns
    properties: [{name: id, logicalType: integer}]
"""
ROWS = """Order No.,country,amount,ord_dt,email
A1,NO,10,01/02/2024,a@example.org
A2,O'Z,5.5,01/02/2024,b@example.org
A3,DK,1,01/02/2024,
A4,NO,0,01/02/2024,
A5,,1001,01/02/2024,
B6,SE,1,01/02/2024,
A7777,SE,1,01/02/2024,
A8,SE,,01/02/2024,
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "odcs.yaml").write_text(ODCS)
    return tmp_path


def with_property(folder, **given):
    odcs = {"apiVersion": "v3.0.2", "schema": [{"name": "t", "properties": [{"name": "x", **given}]}]}
    (folder / "odcs.yaml").write_text(yaml.safe_dump(odcs))
    said = sluice("init", "--from", "odcs.yaml").err
    return load_contract("t.yaml"), said


def test_the_checks_hold_in_a_run(folder):
    (folder / "a.csv").write_text(ROWS)
    sluice("init", "a.csv", "--from", "odcs.yaml")
    feed = Feed(folder, folder / "orders.yaml")
    result = feed("run")
    assert feed.rows("quarantine", "order_no", "reasons") == [
        ("A3", ["known_country"]),
        ("A4", ["amount_too_low"]),
        ("A5", ["amount_too_high"]),
        ("A7777", ["order_no_too_long"]),
        ("A8", ["missing_amount"]),
        ("B6", ["order_no_malformed"]),
    ]
    assert [tuple(map(str, row)) for row in feed.rows("gold/daily", "day", "sum_amount")] == [("2024-02-01", "15.50")]
    assert result.gate("input.few_blanks")["observed"] == 12.5
    assert [result.gate("input.pairs")[key] for key in ("observed", "passed", "level")] == [3, False, "warn"]
    stated = load_contract(feed.contract)
    assert (stated.key, stated.sensitive) == (["order_no"], ["email"])

    feed.land("one.csv", "Order No.,amount\nA9,1\n")
    assert feed.run(expect=2).summary["failed_critical"] == ["input.few_blanks", "input.volume"]


@pytest.mark.parametrize(
    "left",
    ["schema object returns", "by_hand", "multipleOf", "lines: its type array", "slaProperties", "email: unique"],
)
def test_what_is_not_carried_over_is_told_and_kept(folder, left):
    said = sluice("init", "--from", "odcs.yaml").err
    for text in (said, (folder / "orders.yaml").read_text()):
        assert any("Not carried over" in line and left in line for line in text.splitlines())


def test_feed_picks_the_object():
    sluice("init", "--from", "odcs.yaml", "--feed", "returns")
    assert load_contract("returns.yaml").columns["id"].type == "bigint"
    assert "one of orders, returns" in sluice("init", "--from", "odcs.yaml", "--feed", "other", expect=1).err


@pytest.mark.parametrize(
    ("given", "kind"),
    [
        ({"logicalType": "number"}, "double"),
        ({"physicalType": "numeric(9)"}, "decimal(9,0)"),
        ({"physicalType": "VARCHAR(2)"}, "string"),
        ({"logicalType": "timestamp"}, "timestamp"),
        ({"logicalType": "timestamp", "logicalTypeOptions": {"timezone": False}}, "timestamp_ntz"),
        ({"logicalType": "date", "physicalType": "timestamp"}, "timestamp"),
    ],
)
def test_types(folder, given, kind):
    contract, said = with_property(folder, **given)
    assert contract.columns["x"].type == kind and "Not carried" not in said


def test_the_spellings_of_v3_0(folder):
    contract, _ = with_property(
        folder,
        logicalType="integer",
        logicalTypeOptions={"minimum": 1, "exclusiveMinimum": True},
        quality=[{"rule": "validValues", "validValues": [2, 3]}, {"rule": "duplicateCount", "mustBeLessThan": 10}],
    )
    assert [rule.expect for rule in contract.rules.values()] == ["x > 1", "x is null or x in (2, 3)"]
    assert [gate.max for gate in contract.gates.values()] == [9]


def test_a_pattern_may_match_anywhere_as_the_standard_has_it(folder):
    with_property(folder, logicalType="string", logicalTypeOptions={"pattern": "^a|b"})
    feed = Feed(folder, folder / "t.yaml")
    feed.land("a.csv", "x\nax\nxbx\nxa\n")
    feed.run()
    assert feed.column("quarantine", "x") == ["xa"]


@pytest.mark.parametrize(
    "given",
    [
        {"logicalType": "string", "logicalTypeOptions": {"pattern": "(?!a)b"}},
        {"logicalType": "integer", "logicalTypeOptions": {"minimum": "1) or (true"}},
        {"logicalType": "integer", "logicalTypeOptions": {"exclusiveMinimum": "soon"}},
        {"logicalType": "date", "logicalTypeOptions": {"format": "QQ yyyy"}},
        {"logicalType": "date", "logicalTypeOptions": {"format": "dd/MM"}},
        {"logicalType": "string", "quality": [{"metric": "nullValues", "mustNotBe": 3}]},
        {"logicalType": "string", "quality": [{"metric": "nullValues", "mustBeBetween": [5, 1]}]},
    ],
)
def test_a_constraint_that_cannot_work_is_left_out_and_told(folder, given):
    contract, said = with_property(folder, **given)
    assert not contract.rules and not contract.gates and "Not carried over" in said


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("apiVersion: v2.2.2", "not an Open Data Contract Standard v3 file"),
        ("- a", "not an Open Data Contract Standard v3 file"),
        ("a: b\nc: [", "odcs.yaml:2: This is not valid YAML"),
        ("apiVersion: v3.1.0", "no schema object with properties"),
        ("apiVersion: v3.1.0\nschema: [{name: t, properties: [{}]}]", "has no name"),
        ("apiVersion: v3.1.0\nschema: [{name: t, properties: [{name: a}, {name: a}]}]", "a is given twice"),
        ("apiVersion: v3.1.0\nschema: [{name: t, properties: [{name: a_b}, {name: AB}]}]", "would match a_b"),
    ],
)
def test_refusals(folder, text, told):
    (folder / "odcs.yaml").write_text(text)
    assert told in sluice("init", "--from", "odcs.yaml", expect=1).err
    assert [path.name for path in folder.iterdir()] == ["odcs.yaml"]


@pytest.mark.parametrize(
    "nested",
    [
        {"properties": [{"name": "a"}, {"name": "b", "classification": "restricted"}]},
        {"items": {"properties": [{"name": "b", "classification": "pii"}]}},
    ],
)
def test_a_nested_classification_makes_its_column_sensitive(folder, nested):
    assert with_property(folder, logicalType="object", **nested)[0].sensitive == ["x"]


def test_between_leaves_out_both_ends(folder):
    [gate] = with_property(folder, quality=[{"metric": "nullValues", "mustBeBetween": [2, 9]}])[0].gates.values()
    assert (gate.min, gate.max) == (3, 8)


@pytest.mark.parametrize(
    ("physical", "kind"),
    [
        ("datetimeoffset(7)", "timestamp"),
        ("DATETIME WITH TIME ZONE", "timestamp"),
        ("DateTime64(3, 'UTC')", "timestamp"),
        ("timestamp_tz", "timestamp"),
        ("timestamp without time zone", "timestamp_ntz"),
        ("timestamp_ntz", "timestamp_ntz"),
        ("datetime2", "timestamp_ntz"),
    ],
)
def test_a_type_with_a_zone_is_an_instant(folder, physical, kind):
    assert with_property(folder, physicalType=physical)[0].columns["x"].type == kind
