import pytest

from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.contract.period import Period
from sluice.lakehouse.errors import SluiceError
from tests.feeds import Feed

BASE = "feed: f\ncolumns:\n  id: string\n  amount: int\n"


@pytest.mark.parametrize(
    ("extra", "line", "said"),
    [
        ("rulez: {}\n", 5, "Unknown key. Did you mean rules?"),
        ("  when: datetime\n", 5, "Unknown type datetime"),
        ("  price: decimal\n", 5, "precision and scale"),
        ("  id: int\n", 5, "given twice"),
        ("  I_D: int\n", 5, "would match id too"),
        ("  reason: string\n", 5, "Sluice uses this name"),
        ("key: [idd]\n", 5, "Unknown column idd. Did you mean id?"),
        ("rules:\n  r:\n    expect: amuont > 0\n", 7, "Unknown column amuont. Did you mean amount?"),
        ("rules:\n  r: {column: id, lookup: nope}\n", 6, "Unknown lookup nope"),
        ("rules:\n  r: {expect: 'amount > :period_start'}\n", 6, "need a period"),
        ("rules:\n  r: {column: amount, min: ten}\n", 6, "not a value of type int"),
        ("gates:\n  g: {measure: count(*)}\n", 6, "needs min, max"),
        ("gates:\n  g: {measure: sum(total), min: 1}\n", 6, "Unknown column total"),
        ("gold:\n  t:\n    sql: select sum(total) as t from silver\n", 7, "Unknown column total"),
        (
            "gold:\n  t:\n    sql: select id, amount from silver\n    partition: {column: idd, from: id}\n",
            8,
            "column idd",
        ),
        ("period: {column: id, every: month}\n", 5, "must be a date"),
        ("rules: [\n", 6, "not valid YAML"),
    ],
)
def test_a_faulty_contract_is_refused_with_its_place_before_anything_is_written(tmp_path, extra, line, said):
    feed = Feed(tmp_path, BASE)
    feed.contract.write_text(BASE + extra)
    feed.land("a.csv", "id,amount\na,1\n")
    result = feed.run(expect=1)
    assert f"contract.yaml:{line}:" in result.err and said in result.err
    assert result.status == "failed"
    assert not feed.lake.exists()


def test_yaml_does_not_retype_what_the_contract_says(tmp_path):
    rules = "rules:\n  r: {column: id, one_of: [NO, 007, on]}\nalerts:\n  fresh: {by: 16:00, zone: UTC}\n"
    contract = load_contract(Feed(tmp_path, BASE + rules).contract)
    assert contract.rules["r"].one_of == ["NO", "007", "on"]
    assert contract.alerts.fresh.by.hour == 16


def test_a_contract_that_expands_without_end_is_refused(tmp_path):
    path = tmp_path / "c.yaml"
    path.write_text("a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12)))
    with pytest.raises(SluiceError, match="holds up to"):
        load_contract(path)


def test_only_feed_and_columns_are_needed(tmp_path):
    feed = Feed(tmp_path, BASE)
    feed.land("a.csv", "id,amount\na,1\nb,x\n")
    assert feed.run().counts == (2, 1, 1)


@pytest.mark.parametrize(
    ("text", "every", "expected"),
    [
        ("2024q4", "quarter", "2024Q4 2024-10-01 2025-01-01"),
        ("2024-Q1", "quarter", "2024Q1 2024-01-01 2024-04-01"),
        ("2024-2", "month", "2024-02 2024-02-01 2024-03-01"),
        ("2024-02-29", "day", "2024-02-29 2024-02-29 2024-03-01"),
        ("2024", "year", "2024 2024-01-01 2025-01-01"),
    ],
)
def test_periods(text, every, expected):
    period = Period.parse(text, every)
    assert f"{period.name} {period.start} {period.end}" == expected


@pytest.mark.parametrize("text", ["2024Q5", "2024Q0", "2024-01", "Q1"])
def test_a_wrong_period_shows_the_right_form(text):
    with pytest.raises(SluiceError, match="2024Q1"):
        Period.parse(text, "quarter")
