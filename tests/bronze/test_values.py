from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice.bronze.values.conversion import Spelling, as_text, convert, present
from sluice.bronze.values.numbers import NumberSpelling
from sluice.bronze.values.rescued import rescued_column, rescued_values
from sluice.lakehouse.contract.model import Column

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
MONEY = "decimal(10,2)"


def converted(values, kind, spelling=None, **column):
    column = Column(type=kind, **column)
    array = values if isinstance(values, pa.Array) else pa.array(values)
    return convert(present(array, column, []), column, spelling or Spelling(date_format=column.format)).to_pylist()


TEXTS = [
    *(
        ("int", text, value)
        for text, value in [("1.0", 1), ("0E-9", 0), ("007", 7), ("+5", 5), (" 5 ", 5), ("1e3", 1000)]
    ),
    *(
        ("int", text, None)
        for text in ["2.5", "ERROR", "0x1F", "2147483648", "1_000", "1,5", "-", ".", "²", "1-2", "--1"]
    ),
    ("int", "-2147483648", -2147483648),
    ("bigint", "9223372036854775807", 2**63 - 1),
    ("bigint", "1.23457E+15", None),
    *((MONEY, text, Decimal("1234.50")) for text in ["1234.5", "1,234.50", "1 234.5", "1.2345e3", "1234.500"]),
    *((MONEY, text, Decimal("-2")) for text in ["(2.00)", "2.00-", "\u22122"]),
    *(
        (MONEY, text, None)
        for text in ["1.005", "123456789", "NaN", "12,34.5", "1.2.3", "5 kg", "$5", "-", ".", "(-2)"]
    ),
    *(("double", text, None) for text in ["NaN", "inf", "-Infinity", "1e999", "1e-999", "9007199254740993", "-", "."]),
    ("double", "0.30000000000000004", 0.1 + 0.2),
    ("float", "16777217", None),
    ("boolean", "TRUE", True),
    ("boolean", "no", False),
    ("boolean", "2", None),
    *(
        ("date", text, date(2024, 1, 31))
        for text in [
            "2024-01-31",
            "2024/1/31",
            "20240131",
            "31.01.2024",
            "1/31/24",
            "31 Jan 2024",
            "January 31st, 2024",
        ]
    ),
    ("date", "2024-01-31 00:00:00", date(2024, 1, 31)),
    *(
        ("date", text, None)
        for text in ["2024-02-30", "2024-01-31 10:00", "01/02/2024", "45322", "Jan 2024", "0000-00-00"]
    ),
    *(
        ("timestamp", text, datetime(2024, 3, 1, 13, 30, tzinfo=UTC))
        for text in [
            "2024-03-01T13:30:00Z",
            "2024-03-01 13:30",
            "2024-03-01T19:00:00+05:30",
            "2024-03-01T10:00:00-0330",
            "2024-03-01 13:30:00.000000000 UTC",
            "Fri, 01 Mar 2024 14:30:00 +0100",
            "1 Mar 2024 1:30 PM",
        ]
    ),
    *(
        ("timestamp", text, None)
        for text in ["2024-03-01T13:30:00.0000001", "2024-03-01 25:00", "2024-03-01 13:30 EST"]
    ),
    ("timestamp_ntz", "2024-03-01T19:00:00+05:30", datetime(2024, 3, 1, 13, 30)),
    ("timestamp_ntz", "2024-03-10 02:30:00", datetime(2024, 3, 10, 2, 30)),
    ("string", " 007", " 007"),
]


@pytest.mark.parametrize(("kind", "text", "value"), TEXTS)
def test_text_converts_exactly_or_not_at_all_whatever_its_neighbours(kind, text, value):
    assert converted([text], kind) == [value]
    assert converted(["junk", text, None], kind)[1:] == [value, None]


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (pa.array([1.0, 2.5, float("nan"), 2.0**60]), "bigint", [1, None, None, None]),
        (pa.array([1.0, float("inf"), float("nan"), 1e308, 1e308]), "double", [1.0, None, None, 1e308, 1e308]),
        (pa.array([0.1, 1.005, 1e9]), MONEY, [Decimal("0.10"), None, None]),
        (pa.array([2**53 + 1, 2**60, 7]), "double", [None, 2.0**60, 7.0]),
        (pa.array([2**31, 5]), "int", [None, 5]),
        (pa.array([2**63, 5], pa.uint64()), "bigint", [None, 5]),
        (pa.array([Decimal("1.005"), Decimal("2.000")]), MONEY, [None, Decimal(2)]),
        (pa.array([Decimal("1.5"), Decimal("2.0")]), "int", [None, 2]),
        (pa.array([1000, 1001], pa.timestamp("ns")), "timestamp_ntz", [datetime(1970, 1, 1, 0, 0, 0, 1), None]),
        (pa.array([0, 2**60], pa.timestamp("ms")), "date", [date(1970, 1, 1), None]),
        (pa.array([123456789012345.0, 1.5]), "string", ["123456789012345", "1.5"]),
        (pa.array([b"ok", b"\xff"]), "string", ["ok", None]),
        (pa.array(["1", "x"]).dictionary_encode(), "int", [1, None]),
        (pa.nulls(1), "int", [None]),
    ],
)
def test_typed_values_convert_exactly_or_not_at_all(values, kind, expected):
    assert converted(values, kind) == expected


def test_a_zone_places_wall_clock_times_and_refuses_those_around_a_clock_change():
    times = ["2024-07-01 12:00", "2024-03-10 02:30", "2024-11-03 01:30"]
    assert converted(times, "timestamp", zone="America/New_York") == [datetime(2024, 7, 1, 16, tzinfo=UTC), None, None]


@pytest.mark.parametrize(
    ("form", "text"),
    [
        ("day_first", "01/02/2024"),
        ("month_first", "02/01/2024"),
        ("%Y-%d-%m", "2024-01-02"),
        ("spreadsheet_serial", "45323"),
        ("epoch_seconds", "1706745600"),
        ("epoch_millis", "1706745600000"),
    ],
)
def test_formats(form, text):
    assert converted([text], "date", format=form) == [date(2024, 2, 1)]


@seeded
@given(st.lists(st.from_regex(r"-?[0-9]{0,12}(\.[0-9]{0,5})?", fullmatch=True), min_size=1, max_size=5), st.booleans())
def test_decimals_agree_with_python(texts, with_commas):
    def expected(text):
        number = Decimal(text) if any(map(str.isdigit, text)) else None
        return number if number is not None and number == round(number, 2) and abs(number) < 10**8 else None

    written = [text.replace(".", ",") for text in texts] if with_commas else texts
    spelling = Spelling(NumberSpelling("," if with_commas else ".", groups_with_points=False))
    assert converted(written, MONEY, spelling) == list(map(expected, texts))


@seeded
@given(
    st.one_of(
        st.tuples(st.just("double"), st.lists(st.floats(allow_nan=False, allow_infinity=False))),
        st.tuples(st.just("bigint"), st.lists(st.integers(-(2**63), 2**63 - 1))),
        st.tuples(st.just("decimal(38,9)"), st.lists(st.decimals(-(10**18), 10**18, places=9))),
        st.tuples(st.just("date"), st.lists(st.dates())),
        st.tuples(st.just("timestamp_ntz"), st.lists(st.datetimes())),
    )
)
def test_a_value_survives_being_rescued_as_text(case):
    kind, values = case
    assert converted(as_text(pa.array(values, Column(type=kind).arrow)), kind) == values


@seeded
@given(st.text(), st.lists(st.none() | st.text(), min_size=1))
def test_rescued_keeps_any_name_and_text(name, texts):
    kept = rescued_values(rescued_column({name: pa.array(texts, pa.string())}, len(texts)))
    assert kept[name].to_pylist() == texts if any(text is not None for text in texts) else kept == {}
