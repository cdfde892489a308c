"""A file that is read in shards gives what it gives when it is read whole."""

import gzip
import json
import random

import pytest

from sluice.bronze.formats import shards
from tests.engines.twins import assert_same_tables, twin
from tests.feeds import Feed

pytestmark = pytest.mark.thorough
CONTRACT = """
feed: large
key: [id]
columns: {id: string, amount: "decimal(12,2)", day: date, note: {type: string, optional: true}}
rules: {negative: {expect: amount >= 0}}
gold: {total: {sql: "select count(*) as n, sum(amount) as amount from silver"}}
"""
NOTES = ["plain", '"two\nlines"', '"a, b"', '"say ""hi"""', "Café", "", '"k9,1,2024-03-01,x\n\nk8,2,2024-03-01,y"']
HEAD = "id,amount,day,note\n"


def csv_text(seed, size=300):
    pick = random.Random(seed)
    odd = ["", ",,,", "cut short", "k1,1,2024-03-01,again", "x,ERROR,2024-03-01,", "y,-1,2024-03-02,", "a,b,c,d,e,f"]
    rows = (f"k{n},{n}.25,2024-03-{n % 28 + 1:02},{pick.choice(NOTES)}" for n in range(size))
    return HEAD + "".join(f"{pick.choice(odd)}\n" * (pick.random() < 0.1) + f"{row}\n" for row in rows)


def plain(pattern, size=300):
    return "".join(pattern.format(n=n, day=n % 12 + 1) + "\n" for n in range(size))


RECORDS = [json.dumps({"id": f"k{n}", "amount": n, "day": "2024-03-01", f"x{n // 99}": n}) for n in range(300)]
FILES = {
    **{f"mixed{seed}.csv": csv_text(seed) for seed in range(3)},
    "windows.csv": ("A title\n\n" + csv_text(3)).replace("\n", "\r\n").encode("cp1252"),
    "mac.csv": csv_text(4).replace("\n", "\r").rstrip(),
    "utf16.csv": csv_text(5).encode("utf-16"),
    "packed.csv.gz": gzip.compress(csv_text(6).encode("utf-8-sig")),
    "late_proof.csv": "id;amount;day\n" + plain("k{n};1.{n:03};01/{day:02}/2024") + "z;1.000,5;25/03/2024\n",
    "open_quote.csv": HEAD + plain("a{n},1,2024-03-01,x", 40) + 'q,1,2024-03-01,"open\n' + plain("k{n},1,2024-03-01,x"),
    "totals.csv": HEAD + plain("k{n},2,2024-03-01,x") + "Total,600,,\n",
    "repeated_header.csv": (HEAD + plain("k{n},2,2024-03-01,x", 100)) * 2,
    "escaped.csv": HEAD + plain("k{n},2,2024-03-01,x") + 'z,1,2024-03-01,"5\\" nail, long"\n',
    "lines.jsonl": "\n".join([*RECORDS[:120], "", "{broken", "", "7", *RECORDS[120:], "", ""]),
}


@pytest.mark.parametrize("name", FILES)
def test_shards_give_the_same_tables(tmp_path, monkeypatch, name):
    whole = Feed(tmp_path, CONTRACT)
    whole.land(name, FILES[name])
    expected, sharded, cuts, cut = whole.run(), twin(whole, "sharded"), [], shards.cut
    monkeypatch.setattr(shards, "LARGE_BYTES", 2000)
    monkeypatch.setattr(shards, "SHARD_BYTES", 700)
    monkeypatch.setattr(shards, "cut", lambda *given: cuts.append(cut(*given)) or cuts[-1])
    assert sharded.run().counts == expected.counts and expected.counts[1] >= 100
    assert len(cuts[0]) > 5
    assert_same_tables(whole, sharded)
    sharded("audit verify")


def test_a_large_file_grows_is_typed_again_and_is_erased_from(tmp_path, monkeypatch):
    whole = Feed(tmp_path, CONTRACT.replace("optional: true", "optional: true, sensitive: true"))
    sharded, text = twin(whole, "sharded"), csv_text(7) + "ann,5,2024-03-01,ann@example.org\n"

    def on_both(*command):
        whole(*command)
        with monkeypatch.context() as patch:
            patch.setattr(shards, "LARGE_BYTES", 2000)
            patch.setattr(shards, "SHARD_BYTES", 700)
            sharded(*command)
            sharded("audit verify")
        assert_same_tables(whole, sharded)

    for content in (text, text + plain("m{n},1,2024-03-01,x", 80)):
        on_both("run", "--files", whole.land("a.csv", content))
    whole.edit("decimal(12,2)", "decimal(14,3)")
    on_both("run", "--files", whole.landing)
    on_both("erase", "--subject", "id=ann", "--note", "asked")
    assert ("ann", None) in sharded.rows("silver", "id", "note")
