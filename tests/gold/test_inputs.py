"""All that gold reads is tracked or refused."""

import contextlib
import functools
import importlib
import sqlite3
import sys

import pytest

import sluice
from tests.feeds import Feed, process

pytestmark = pytest.mark.thorough
ENGINES = ["sail", pytest.param("spark", marks=pytest.mark.spark)]
CONTRACT = "feed: f\ncolumns: {amount: int}\ngold:\n  t: {function: 'own_gold:taxed'}\n"
TAXED = "def taxed(silver, lookups):\n    @\n    return silver.selectExpr(f'amount * {rate} as tax')\n"


@pytest.fixture
def feed(tmp_path):
    feed = Feed(tmp_path, CONTRACT)
    feed.land("1.csv", "amount\n100\n")
    return feed


@pytest.mark.parametrize(
    ("top", "body", "changing"),
    [
        ("from own_rates import rate", "pass", "own_rates.py"),
        ("", "from own_rates import rate", "own_rates.py"),
        ("import own_middle", "rate = own_middle.get()", "own_rates.py"),
        ("from own_package import rate", "pass", "own_package/inner.py"),
        ("import importlib\nrates = importlib.import_module('own_rates')", "rate = rates.rate", "own_rates.py"),
        ("rate = open(__file__ + '.txt').read()[-2:].strip()", "pass", "own_gold.py.txt"),
        ("import pandas\nr = pandas.read_csv(__file__ + '.txt')", "rate = r.columns[0][-1]", "own_gold.py.txt"),
        ("from pyarrow import csv", "rate = csv.read_csv(__file__ + '.txt').column_names[0][-1]", "own_gold.py.txt"),
        ("", "rate = open(__file__ + '.txt').read()[-2:].strip()", "own_gold.py.txt"),
    ],
)
def test_a_change_in_what_a_function_imports_or_opens_rebuilds_its_table(feed, top, body, changing):
    (feed.folder / "own_package").mkdir()
    (feed.folder / "own_package/__init__.py").write_text("from .inner import rate\n")
    (feed.folder / "own_middle.py").write_text("def get():\n    import own_rates\n    return own_rates.rate\n")
    (feed.folder / "own_gold.py").write_text(f"{top}\n{TAXED.replace('@', body)}")
    for rate in (2, 3):
        (feed.folder / changing).write_text(f"rate = {rate}\n")
        assert feed.run().status == "published"
        assert feed.column("gold/t", "tax") == [100 * rate]
        assert feed.run().status == "unchanged"
        assert "another definition" not in feed("audit verify").err


@pytest.mark.parametrize("looks", ["len(glob.glob(__file__ + '.d/*'))", "int(os.path.exists(__file__ + '.d/new'))"])
def test_so_does_a_file_that_it_looked_for_and_that_has_come(feed, looks):
    (feed.folder / "own_gold.py").write_text("import glob, os\n" + TAXED.replace("@", f"rate = {looks}"))
    (feed.folder / "own_gold.py.d").mkdir()
    feed.run()
    assert feed.run().status == "unchanged"
    (feed.folder / "own_gold.py.d/new").touch()
    feed.run()
    assert feed.column("gold/t", "tax") == [100]


def test_so_does_a_variable_that_it_reads(feed, monkeypatch):
    (feed.folder / "own_gold.py").write_text("import os\n" + TAXED.replace("@", "rate = os.getenv('OWN_RATE')"))
    for rate, status in ((2, "published"), (2, "unchanged"), (3, "published")):
        monkeypatch.setenv("OWN_RATE", str(rate))
        assert feed.run().status == status and feed.column("gold/t", "tax") == [100 * rate]


def test_the_module_beside_the_contract_is_not_taken_for_the_programs_own(feed, tmp_path_factory):
    program = tmp_path_factory.mktemp("program")
    for folder, rate in ((program, 1000), (feed.folder, 2)):
        (folder / "own_gold.py").write_text(TAXED.replace("@", f"rate = {rate}"))
    run = f"sluice.run({str(feed.contract)!r}, {str(feed.landing)!r}, lake={str(feed.lake)!r})"
    script = f"import sluice, sys, own_gold; {run}; assert sys.modules['own_gold'] is own_gold"
    process(sys.executable, "-c", script, cwd=program)
    assert feed.column("gold/t", "tax") == [200]


def taxed_at(rate, silver, lookups):
    return silver.selectExpr(f"amount * {rate} as tax")


@pytest.mark.parametrize(
    "made", [lambda rate: functools.partial(taxed_at, rate), lambda rate: lambda *a: taxed_at(rate, *a)]
)
def test_so_does_a_value_that_it_was_given(feed, made):
    for rate, status in ((2, "published"), (2, "unchanged"), (3, "published")):
        assert sluice.run(feed.contract, feed.landing, lake=feed.lake, gold={"t": made(rate)}).status == status
        assert feed.column("gold/t", "tax") == [100 * rate]


@pytest.mark.parametrize("engine", ENGINES)
def test_another_table_is_refused(feed, engine):
    other = Feed(feed.folder / "other", "feed: other\ncolumns: {rate: int}\n")
    other.land("1.csv", "rate\n2\n")
    other.run()
    read = f"silver.sparkSession.read.format('delta').load('{other.root}/silver').select('rate')"
    body = f"silver, rate = silver.crossJoin({read}), 'rate'"
    (feed.folder / "own_gold.py").write_text(TAXED.replace("@", body))
    assert "cannot follow" in feed.run("--engine", engine, expect=1).err
    table = f"delta.`{other.root}/silver`"
    for part in (
        f"gold: {{t: {{sql: 'select amount from silver where amount > (select count(*) from {table})'}}}}",
        f"rules: {{r: {{expect: 'amount > (select count(*) from {table})'}}}}",
    ):
        feed.contract.write_text(f"feed: f\ncolumns: {{amount: int}}\n{part}\n")
        assert "cannot follow" in feed.run("--engine", engine, expect=1).err
    assert not (feed.root / "gold").exists()


def test_a_function_on_sail_keeps_its_cents_also_in_what_it_collects(tmp_path):
    from pyspark.sql import functions as F

    def sales(silver, lookups):
        kept = F.when(silver.amount < 0, 0).otherwise(silver.amount)
        return silver.select(kept.alias("each"), F.lit(silver.agg(F.max(kept)).first()[0]).alias("most"))

    feed = Feed(tmp_path, "feed: f\ncolumns: {amount: 'decimal(9,2)'}\ngold: {t: {sql: select 1}}\n")
    feed.land("1.csv", "amount\n10.05\n")
    assert sluice.run(feed.contract, feed.landing, lake=feed.lake, gold={"t": sales}).exit_code == 0
    assert list(map(str, feed.rows("gold/t")[0])) == ["10.05", "10.05"]
    refused = sluice.run(
        feed.contract, feed.landing, lake=feed.lake, gold={"t": lambda s, _: s.select(F.kurtosis("amount"))}
    )
    assert "the function kurtosis" in refused.message and "--engine spark" in refused.message


@pytest.mark.parametrize(
    "rate",
    [
        "sqlite3.connect(HERE / 'r.db').execute('select x from r').fetchone()[0]",
        "__import__('subprocess').check_output(['cat', HERE / 'r.csv']).split()[1]",
        "duckdb.sql(f\"from '{HERE}/r.csv'\").fetchall()[0][0]",
        "1 if (HERE / 'flag').exists() else 5",
    ],
)
def test_what_a_function_reads_in_other_ways_is_not_left_stale(tmp_path, rate):
    feed = Feed(tmp_path, "feed: f\ncolumns: {n: int}\ngold: {t: {function: 'rated:gold'}}\n")
    (tmp_path / "rated.py").write_text(
        f"import pathlib, sqlite3{', duckdb' * ('duckdb' in rate)}\nHERE = pathlib.Path(__file__).parent\n"
        f"def gold(silver, lookups): return silver.selectExpr('n * %d as n' % int({rate}))\n"
    )
    feed.land("1.csv", "n\n10\n")
    for value in (1, 5):
        with contextlib.closing(sqlite3.connect(tmp_path / "r.db")) as database:
            database.executescript(f"drop table if exists r; create table r as select {value} as x")
        (tmp_path / "r.csv").write_text(f"x\n{value}\n")
        (tmp_path / "flag").touch() if value == 1 else (tmp_path / "flag").unlink()
        feed.run()
        assert feed.column("gold/t", "n") == [10 * value]


def test_a_module_that_the_host_program_holds_is_read_again_after_an_edit(tmp_path, monkeypatch):
    feed = Feed(tmp_path, "feed: f\ncolumns: {n: int}\ngold: {t: {function: 'lazy:gold'}}\n")
    body = "def gold(silver, lookups):\n    from held_rate import RATE\n    return silver.selectExpr('n * %d n' % RATE)"
    (tmp_path / "lazy.py").write_text(body)
    (tmp_path / "held_rate.py").write_text("RATE = 2")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "held_rate", importlib.import_module("held_rate"))
    feed.land("1.csv", "n\n10\n")
    (tmp_path / "held_rate.py").write_text("RATE = 100")
    feed.run()
    assert feed.column("gold/t", "n") == [1000]
    (tmp_path / "held_rate.py").write_text("RATE = 'x'")
    assert f"gold.t: The function raised TypeError at {tmp_path}/lazy.py:3" in feed.run(expect=1).err
