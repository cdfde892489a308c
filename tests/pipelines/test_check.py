import shlex
import tempfile

import jsonschema
import pytest
import yaml

from tests.feeds import PAYMENTS, ROOT, Feed, payments_csv, sluice

CARDS = "transaction_id,amount,paid_at,card_number\n" + "".join(
    f"{key},{amount},2024-03-01T12:00:00Z,4111-{key}\n"
    for key, amount in [("a", 5), ("b", "ERROR"), ("c", -1), ("d", -2), ("a", 6)]
)
STRICT = """
feed: strict
columns: {id: string, amount: int}
rules:
  positive: {expect: amount > 0}
gates:
  input.clean: {measure: count_if(not is_valid), max: 0}
gold:
  total:
    sql: select sum(amount) as total from silver
    reconcile:
      recon.total: {gold: sum(total), silver: sum(amount)}
    gates:
      output.cap: {measure: sum(total), max: 100}
"""


def check(feed, *arguments, expect=0):
    return feed("check", "--files", feed.landing, *arguments, expect=expect)


def test_it_reports_what_a_run_then_does(payments):
    payments.land("a.csv", CARDS)
    report = check(payments, "--json", "--samples", "1").json
    found = {each["reason"]: (each["rows"], [row["amount"] for row in each["samples"]]) for each in report["reasons"]}
    assert found == {
        "amount_not_positive": (2, ["-1.00"]),
        "invalid_value:amount": (1, ["ERROR"]),
        "duplicate_key": (1, ["6.00"]),
    }
    summary = payments.run().summary
    assert (report["counts"], report["gates"]) == (summary["counts"], summary["gates"])


def test_it_leaves_nothing_behind(tmp_path, monkeypatch):
    feed = Feed(tmp_path, PAYMENTS + "quarantine: {root: vault, group: no-such-group}\n")
    feed.land("a.csv", CARDS)
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    before = sorted(tmp_path.rglob("*"))
    assert "1 good, 4 bad" in check(feed, "--reveal").out
    assert sorted(tmp_path.rglob("*")) == before


def test_values_are_masked_until_a_reveal_which_is_recorded(payments):
    payments.land("a.csv", CARDS)
    payments.run()
    before = payments.bytes_under(".")
    masked = check(payments)
    assert "***" in masked.out and "4111" not in masked.out + masked.err
    assert payments.bytes_under(".") == before
    assert "4111-b" in check(payments, "--reveal").out
    assert payments.column("ledger/reveals", "command") == ["check"]


@pytest.mark.parametrize(
    ("files", "failed", "code"),
    [
        (["id,amount\na,1\n"], [], 0),
        (["id,amount\na,-1\n"], ["input.clean", "output.cap"], 2),
        (["id,amount\na,-1\n", "id,amount\nb,1\n"], ["input.clean"], 0),
        (["id,amount\na,101\n"], ["output.cap"], 2),
        (["id\na\n"], ["input.schema"], 2),
        (["<html>"], ["input.readable"], 2),
        (["<html>", "id,amount\na,-1\nb,1\n"], ["input.readable", "input.clean"], 2),
    ],
)
def test_the_exit_code_is_that_of_the_run(tmp_path, files, failed, code):
    feed = Feed(tmp_path, STRICT)
    for number, content in enumerate(files):
        feed.land(f"{number}.csv", content)
    assert check(feed, "--json", expect=code).json["failed_critical"] == failed
    feed.run(expect=code)


def test_a_stopped_period_still_shows_its_rows_and_later_gates(taxi):
    result = taxi("check", "--period", "2024Q1", "--files", *taxi.months[:2], "--json", expect=2).json
    assert result["failed_critical"][0] == "input.volume"
    assert [(each["reason"], each["rows"]) for each in result["reasons"]] == [("pickup_outside_window", 4)]
    assert "recon.trips_equal_cleaned" in [gate["rule"] for gate in result["gates"]]
    assert "--period" in check(taxi, expect=1).err


def test_the_command_that_a_stopped_run_suggests_shows_the_rows(tmp_path):
    feed = Feed(tmp_path, STRICT)
    feed.land("a.csv", "id,amount\nculprit,-1\nb,1\n")
    advice = feed.run(expect=2).err.partition("See the rows: sluice ")[2].splitlines()[0]
    shown = sluice(*shlex.split(advice), expect=2).out
    assert "culprit" in shown and "would be stopped by input.clean" in shown


def test_gates_see_the_history_of_the_lake(tmp_path):
    feed = Feed(tmp_path, "feed: f\ncolumns: {x: int}\ngates: {n: {measure: count(*), near_median: {within: 20%}}}")
    feed.land("a.csv", "x\n1\n2\n3\n4\n")
    feed.run()
    half = feed.land("b.csv", "x\n5\n6\n")
    assert "within 20% of 4" in feed("check", "--files", half, expect=2).out


def test_without_files_it_takes_the_source(payments):
    assert "No rows were tried" in payments("check").out
    assert "No complete file found" in check(payments, expect=1).err
    payments.land("payments/a.csv", payments_csv(("a", 1, 1)))
    assert "1 good" in payments("check").out


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ("amount > 0", "amont > 0", "rules.positive"),
        ("amount > 0", "no_such_function(amount)", "rules.positive"),
        ("amount > 0", "amount >", "rules.positive"),
        ("{expect: amount > 0}", "{column: id, pattern: '(a'}", "rules.positive"),
        ("count_if(not is_valid)", "amount", "gates.input.clean"),
        ("from silver", "from silvr", "gold.total"),
        ("silver: sum(amount)", "silver: summ(amount)", "recon.total.silver"),
        ("measure: sum(total)", "measure: summ(total)", "gates.output.cap"),
    ],
)
def test_bad_sql_is_found_with_no_files(tmp_path, old, new, place):
    feed = Feed(tmp_path, STRICT)
    feed.edit(old, new)
    assert place in feed("check", expect=1).err


def test_an_absent_lookup_warns_and_a_broken_one_fails(tmp_path):
    contract = ROOT / "conf" / "taxi.yaml"
    assert "warning: Cannot read the lookup zones" in sluice("check", contract).err
    (tmp_path / "zones.csv").write_text("LocationID,Zone\n1,a\n1,b\n")
    assert "is repeated" in sluice("check", contract, "--lookup", f"zones={tmp_path}/zones.csv", expect=1).err


def test_the_cafe_sales(tmp_path, shared):
    feed = Feed(tmp_path, shared / "contracts/cafe.yaml")
    report = feed("check", "--files", shared / "data/sales", "--json").json
    rows = {each["reason"]: each["rows"] for each in report["reasons"]}
    assert (report["counts"]["good"], rows["invalid_value:amount"], rows["amount_not_positive"]) == (8_436, 329, 173)


@pytest.fixture
def validator():
    schema = sluice("schema").json
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_the_schema_takes_our_contracts_and_what_init_writes(validator, tmp_path):
    (tmp_path / "a.csv").write_text("no,amount,day,true\nx,1,2024-01-31,y\n")
    for text in (PAYMENTS, (ROOT / "conf/taxi.yaml").read_text(), sluice("init", tmp_path / "a.csv", "-o", "-").out):
        validator.validate(yaml.safe_load(text))


@pytest.mark.parametrize("name", ["cafe", "green"])
def test_the_schema_takes_the_shared_contracts(validator, shared, name):
    validator.validate(yaml.safe_load((shared / f"contracts/{name}.yaml").read_text()))


@pytest.mark.parametrize(("old", "new"), [("feed:", "fed:"), ("expect:", "expects:"), ("max: 0", "level: loud")])
def test_the_schema_refuses_mistakes(validator, old, new):
    assert validator.is_valid(yaml.safe_load(STRICT))
    assert not validator.is_valid(yaml.safe_load(STRICT.replace(old, new)))
