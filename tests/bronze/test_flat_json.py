"""Records that are cut by their shape give what the parser gives."""

import json
import random

import pytest

from sluice.bronze.formats import flat_json
from sluice.bronze.formats.json_records import read_lines

VALUES = [
    '"a"',
    '""',
    '"null"',
    '"é, {x}: "',
    "null",
    "true",
    "false",
    "0",
    "-1.10",
    "1E+400",
    "12345678901234567890.5",
]
ODD_VALUES = ['"a\\"b"', '"\\u00e9"', '"\t"', "01", "1.", "NaN", "[1]", '{"a": 1}', "nul", '"a" "b"', ""]
ODD_LINES = ["", "  ", "{}", "[]", '{"a": 1}{"a": 2}', '{"a": 1, "A": 2}', '{"a": 1},', '{"a": 1', '{"_malformed": 1}']


def rows_of(text):
    rows = []
    for chunk in read_lines(text, None).chunks(None):
        for at, line in enumerate(chunk.lines.to_pylist()):
            cells = {name: cells[at].as_py() for name, cells in chunk.columns.items() if cells[at].is_valid}
            rows.append((line, cells, chunk.malformed[at].as_py()))
    return rows


@pytest.mark.parametrize("seed", range(20))
def test_generated_lines(seed, monkeypatch):
    chance = random.Random(seed)
    shapes = [
        (
            chance.sample(["a", "b c", "ü", "d,:", "e"], chance.randint(1, 5)),
            *map(chance.choice, ([":", ": "], [",", " , "], ["", "\r"])),
        )
        for _ in range(3)
    ]

    def line():
        if chance.random() < 0.02:
            return chance.choice(ODD_LINES)
        keys, colon, comma, end = chance.choice(shapes)
        values = (chance.choice(ODD_VALUES if chance.random() < 0.02 else VALUES) for _ in keys)
        return "{" + comma.join(f'"{key}"{colon}{value}' for key, value in zip(keys, values, strict=True)) + "}" + end

    text, cut = "\n".join(line() for _ in range(600)).encode() + b"\n" * (seed % 2), []
    monkeypatch.setattr(flat_json, "Alike", lambda *parts, real=flat_json.Alike: cut.extend(parts[0]) or real(*parts))
    quickly = rows_of(text)
    assert len(cut) > 300
    monkeypatch.setattr(flat_json, "FEWEST_RECORDS", 10**9)
    assert quickly == rows_of(text)


def test_numbers_stay_as_they_were_written():
    text = "".join(f'{{"n": {n}.10, "s": {json.dumps(str(n) if n % 2 else None)}}}\n' for n in range(200)).encode()
    assert rows_of(text) == [(n + 1, {"n": f"{n}.10"} | ({"s": str(n)} if n % 2 else {}), None) for n in range(200)]
