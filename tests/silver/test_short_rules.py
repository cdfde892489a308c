import csv
import io
import json

import pytest

from tests.feeds import Feed

# A column's type, its rule, the values that pass and those that fail. "" is an empty cell.
CASES = {
    "not_null": ("string", "not_null: true", ["a"], [""]),
    "words": ("string", r"""one_of: [NO, 007, "it's", 'a\b']""", ["NO", "007", "it's", "a\\b"], ["no", "7", "ab", ""]),
    "codes": ("int", "one_of: [1, -2]", ["1", "-2"], ["2"]),
    "truth": ("boolean", "one_of: [true]", ["yes"], ["no"]),
    "blank_allowed": ("string", "one_of: [a], allow_null: true", ["a", ""], ["b"]),
    "cents": ("decimal(9,2)", "min: 0.01, max: 99.99", ["0.01", "99.99"], ["0.00", "100", ""]),
    "from_zero": ("double", "min: 0", ["0", "1e3"], ["-0.001"]),
    "singles": ("float", "max: 0.1", ["0.1"], ["0.11"]),
    "single_codes": ("float", "one_of: [0.1]", ["0.1"], ["0.2"]),
    "between_wholes": ("int", "min: 1.5", ["2"], ["1"]),
    "days": ("date", "min: 2024-01-01, max: 2024-01-31", ["2024-01-01", "2024-01-31"], ["2023-12-31", "2024-02-01"]),
    "instants": ("timestamp", "min: 2024-01-01T00:00:00Z", ["2023-12-31T19:00:00-05:00"], ["2024-01-01T00:30+01:00"]),
    "whole_value": ("string", r"pattern: '[A-Z]{2}\d+'", ["AB12"], ["xAB12", "AB12x", "AB12\nx", "ab12", ""]),
    "either": ("string", "pattern: a|b", ["a", "b"], ["ab", "ax", "xb"]),
    "digits": ("int", r"pattern: '\d{3}'", ["123"], ["12", "-123"]),
    "together": ("int", "not_null: true, min: 1, one_of: [0, 1], allow_null: true", ["1"], ["0", "2", ""]),
}


@pytest.fixture(scope="module", params=["sail", pytest.param("spark", marks=pytest.mark.spark)])
def reasons(request, tmp_path_factory):
    """One run for all cases. Each row tries one value, in the column and under the rule of its case."""
    columns = "".join(f'  {name}: "{kind}"\n' for name, (kind, *_) in CASES.items())
    rules = "".join(f"  {name}: {{column: {name}, {rule}}}\n" for name, (_, rule, *_) in CASES.items())
    feed = Feed(tmp_path_factory.mktemp("rules"), f"feed: f\ncolumns:\n  label: string\n{columns}rules:\n{rules}")
    text = io.StringIO()
    writer = csv.DictWriter(text, ["label", *CASES])
    writer.writeheader()
    good = {name: passing[0] for name, (_, _, passing, _) in CASES.items()}
    for name, (_, _, passing, failing) in CASES.items():
        writer.writerows(good | {"label": json.dumps([name, value]), name: value} for value in passing + failing)
    writer.writerow(good | {"label": json.dumps(["cents", "ERROR"]), "cents": "ERROR"})
    feed.land("a.csv", text.getvalue())
    feed.run("--engine", request.param)
    found = dict.fromkeys(feed.column("silver", "label"), ()) | dict(feed.rows("quarantine", "label", "reasons"))
    return {tuple(json.loads(label)): list(given) for label, given in found.items()}


@pytest.mark.parametrize("name", CASES)
def test_short_forms(reasons, name):
    _, _, passing, failing = CASES[name]
    assert [value for value in passing + failing if name in reasons[name, value]] == failing


def test_a_value_that_did_not_convert_is_not_also_out_of_range(reasons):
    assert [reason for reason in reasons["cents", "ERROR"] if "cents" in reason] == ["invalid_value:cents"]


@pytest.mark.parametrize(
    ("rule", "told"),
    [
        ("{column: n}", "Give either expect, or column with"),
        ("{min: 1}", "Give either expect, or column with"),
        ("{expect: n > 0, column: n, min: 1}", "Give either expect, or column with"),
        ("{column: nn, min: 1}", "Unknown column nn. Did you mean n?"),
        ("{column: n, one_of: []}", "at least 1 item"),
        ("{column: n, min: '1) or (true'}", "is not a value of type int"),
        ("{column: day, max: 31/01/2024}", "is not a value of type date"),
    ],
)
def test_a_mistake_is_refused_with_its_place(tmp_path, rule, told):
    feed = Feed(tmp_path, f"feed: f\ncolumns: {{n: int, day: date}}\nrules:\n  mine: {rule}\n")
    said = feed.run(expect=1).err
    assert "contract.yaml:4: rules.mine" in said and told in said
    assert not feed.lake.exists()
