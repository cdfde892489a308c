"""The rows that the engines are compared on."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa

NAN, INF = float("nan"), float("inf")


def decimals(text):
    return [Decimal(each) for each in text.split()]


def moments(text):
    return [datetime.fromisoformat(each) for each in text.split(",")]


TEXTS = ["USD", "a", "a b", "a.b-c", "12", "7", "eur", "O'Neil", "a,b,,c", "2024-02-29", "10.05", "Robert", "é"]
ODD_TEXTS = [
    *("", " ", " x ", "a\n", "a\r\nb", "\t7 ", "É ß ǆ", "İi", "😀x", "٣", "a_b", "50%", "\\", "ΟΔΟΣ", "a\u00a0"),
    *("1e3", "-1.5E-2", "+5", "1.", ".5", "1,000", "1d", "NaN", "inf", "-Infinity", "0x1F", "2147483648", "1.005"),
    *("true", " no", "on", "2024", "2024-1-2", "2024-02-30", "20240131", "31/01/2024", "3/2/24", "2024-01-31 23:00"),
    *(
        "2024-01-31T23:00:00Z",
        "2024-03-10 02:30:00",
        "2024-01-31 23:00:00.1234567+01:00",
        " 2024-01-31 ",
        "79927398713",
    ),
]
DAYS = [each.date() for each in moments("2024-01-31,2024-02-29,2024-03-10,2023-01-01,2023-12-31,2024-03-31")]
ODD_DAYS = [date(1969, 12, 31), date(1970, 1, 1), date(2021, 1, 3), date(1900, 2, 28), date(2099, 12, 31)]
TIMES = moments("2024-01-01 23:00,2024-01-02 01:00,2024-03-10 02:30,2024-02-29 12:00:01.5,2024-01-31 00:00")
ODD_TIMES = moments(
    "1969-12-31 23:59:59.5,2024-11-03 01:30,2024-03-31 02:30,2023-12-31 23:59:59.999999,1950-06-01 00:00"
)
DOUBLES = [1.005, 2.5, -2.5, 0.1, 10.05, 3.0, 0.285, 1234.5678, -0.75]
ODD_DOUBLES = [0.0, -0.0, NAN, -NAN, INF, -INF, 1e7, 1e-4, 1.5e15, -1e300, 2147483647.5, 0.49999999999999994, 5e-9]
JSONS = ['{"a": "x", "b": [1, {"c": 2}]}', '{"a": 10.5}', '{"a": {"b": [1, "é"]}}', '{"a": true}']
ODD_JSONS = ['{"a": null}', '{"a": 10.50}', '{"a": 1e3}', "{'a': 1}", '{"a": 1', "", '{"a": 1, "a": 2}', '[{"a": 1}]']

# By name: the type, everyday values, and edge values.
POOLS = {
    "g": (pa.int32(), [1, 2, 3], []),
    "n": (pa.int32(), [1, 2, 3], [0, -1, -4, 12]),
    "t1": (pa.int8(), [1, 2, 5], [0, 127, -128]),
    **dict.fromkeys(("i1", "i2"), (pa.int32(), [1, 2, 7, -3, 15, 25, 100], [0, -1, 2**31 - 1, -(2**31), 100_000_000])),
    "i3": (pa.int16(), [1, 4, -5, 250], [0, 32767]),
    **dict.fromkeys(("l1", "l2"), (pa.int64(), [1, 3, -7, 1005], [0, -1, 2**63 - 1, -(2**63), 2**53 + 1, 2**32])),
    **dict.fromkeys(
        ("m1", "m2"),
        (pa.decimal128(18, 2), decimals("10.05 19.98 -2.5 0.01 3 100.5 0.25"), decimals("0 9999999999999999.99 -0.5")),
    ),
    "m3": (pa.decimal128(9, 6), decimals("1.085432 0.005 -1.5 2.345"), decimals("0 999.999999 0.000001")),
    "m4": (pa.decimal128(38, 10), decimals("1.5 0.3333333333 -7"), decimals("0 9999999999999999999999999999.5 1e-10")),
    **dict.fromkeys(("x1", "x2"), (pa.float64(), DOUBLES, ODD_DOUBLES)),
    "f1": (pa.float32(), [0.1, 2.5, -1.005, 8.0], [0.0, -0.0, NAN, INF, 1e7]),
    **dict.fromkeys(("s1", "s2"), (pa.string(), TEXTS, ODD_TEXTS)),
    "s3": (pa.string(), ["a", ",", "b", "US", "."], ["", " ", "é", "aa"]),
    "j": (pa.string(), JSONS, ODD_JSONS),
    **dict.fromkeys(("b1", "b2"), (pa.bool_(), [True, False], [])),
    **dict.fromkeys(("d1", "d2"), (pa.date32(), DAYS, ODD_DAYS)),
    **dict.fromkeys(("nt1", "nt2"), (pa.timestamp("us"), TIMES, ODD_TIMES)),
    **dict.fromkeys(
        ("ts1", "ts2"),
        (pa.timestamp("us", "UTC"), *([each.replace(tzinfo=UTC) for each in pool] for pool in (TIMES, ODD_TIMES))),
    ),
}


def rows(random, count, with_edges):
    """Each value of a pool comes up before any is repeated."""
    columns = {"id": pa.array(range(count), pa.int32())}
    for name, (kind, everyday, edges) in POOLS.items():
        pool = [*everyday, None, *(edges if with_edges else ())]
        columns[name] = pa.array([each for _ in range(count) for each in random.sample(pool, len(pool))][:count], kind)
    return pa.table(columns)


def mistyped(random, count):
    """Numbers, dates and times, each with a few characters added, dropped or changed."""
    right = ["2024-02-29", "2024-03-10 02:30:05.25", "2024-1-2T3:04:05+01:00", "31/01/2024", "20240131", "3/2/24"]
    right += ["2024-03-10 02:30:05", "2024-11-03T01:30Z", "-12.345", "1e3", "2147483647", "true", "NaN"]
    texts = []
    for _ in range(count):
        letters = list(random.choice(right))
        for _ in range(random.randrange(3)):
            at = random.randrange(len(letters) + 1)
            letters[at : at + random.randrange(4)] = random.choice(["", *"00129 -+:.TZe/,d"])
        texts.append("".join(letters))
    return pa.table({"id": pa.array(range(count), pa.int32()), "s1": texts})
