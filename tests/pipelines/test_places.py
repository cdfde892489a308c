"""Where a feed's contract, lake and source are, and who they belong to."""

import shutil
import time

import pyarrow as pa
import pytest
from deltalake import write_deltalake

import sluice as api
from tests.feeds import PAYMENTS, Feed, payments_csv, revenue, sluice

CONTRACT = "feed: f\nsource: landing\ncolumns: {n: int}\nrules: {low: {expect: n > 0}}\n"


@pytest.fixture
def feed(tmp_path):
    feed = Feed(tmp_path / "eu", CONTRACT)
    feed.land("1.csv", "n\n1\n-1\n")
    return feed


def other(feed, path, text):
    path = feed.folder.parent / path
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return lambda *arguments, expect=0: sluice(*arguments[:1], path, *arguments[1:], "--lake", feed.lake, expect=expect)


@pytest.mark.parametrize(
    ("path", "text"), [("eu/us.yaml", CONTRACT.replace("n > 0", "n > 5")), ("us/contract.yaml", CONTRACT)]
)
def test_a_second_contract_is_refused_until_it_takes_over(feed, path, text):
    feed("run")
    second = other(feed, path, text)
    said = second("run", expect=1).err
    assert str(feed.contract) in said and "--take-over" in said and feed.column("silver", "n") == [1]
    second("maintain", "--take-over")
    second("run")
    feed.edit("n > 0", "n > -5")
    feed("run", expect=1)
    feed("audit verify")


def test_a_steward_may_use_a_copy_and_a_contract_may_move(feed):
    feed("run")
    copy = other(feed, "checkout/contract.yaml", CONTRACT)
    copy("redrive", "--where", "true", "--set", "n = 2", "--note", "why")
    feed.contract.unlink()
    other(feed, "new/contract.yaml", CONTRACT.replace("n > 0", "n > 1"))("silver")
    assert feed.column("silver", "n") == [2]


def test_a_quarantine_root_serves_one_lake(feed):
    feed.edit("rules", "quarantine: {root: vault}\nrules")
    feed("run")
    shutil.copytree(feed.lake, feed.folder / "copy")
    feed.land("2.csv", "n\n-2\n")
    feed("run")
    for lake, more in (("copy", ()), ("copy", ["--take-over"]), ("fresh", ["--take-over"])):
        assert "belongs to" in sluice("run", feed.contract, "--lake", feed.folder / lake, *more, expect=1).err
    feed.lake = feed.lake.rename(feed.folder / "moved")
    assert "--take-over" in feed("run", expect=1).err
    feed("maintain", "--take-over")
    assert feed("run").status == "unchanged" and feed.sql("select n from quarantine order by 1") == [(-2,), (-1,)]


def test_variables(feed, monkeypatch):
    feed.edit("source: landing", "source: ${INBOX}/landing")
    monkeypatch.setenv("SLUICE_LAKE", str(feed.lake))
    assert "INBOX is not set" in sluice("run", feed.contract, expect=1).err
    sluice("status", feed.contract)
    monkeypatch.setenv("INBOX", str(feed.folder))
    assert api.run(feed.contract).counts.good == 1 and feed.column("silver", "n") == [1]


@pytest.mark.parametrize("source", ["gone", "gone/*.csv"])
def test_a_source_that_does_not_exist_is_named(feed, source):
    feed.edit("landing", source)
    assert f"{feed.folder}/gone does not exist" in feed("run").err


@pytest.mark.parametrize("source", ["landing/table", "landing/table/*.parquet"])
def test_a_delta_table_is_no_source(feed, source):
    write_deltalake(feed.landing / "table", pa.table({"n": [5]}))
    assert "table is a Delta table, and is passed over" in feed("run").err
    assert feed("run", "--files", feed.landing / "**/*.*").status == "unchanged"
    feed.edit("landing", source)
    assert "is a Delta table" in feed("run", expect=1).err


@pytest.mark.parametrize("lake", ["dbfs:/lake", "abfss://a@b/lake", "s3:/bucket"])
def test_another_kind_of_address_is_not_made_a_folder(feed, lake, monkeypatch):
    monkeypatch.chdir(feed.landing)
    assert "local paths and s3://" in sluice("run", feed.contract, "--lake", lake, expect=1).err
    assert [path.name for path in feed.landing.iterdir()] == ["1.csv"]


def test_a_root_without_a_mark_goes_to_the_lake_and_not_to_its_copy(feed):
    feed.edit("rules", "quarantine: {root: vault}\nrules")
    feed("run")
    (feed.folder / "vault/f/quarantine/_lake").unlink()
    time.sleep(1)
    trial = shutil.copytree(feed.lake, feed.folder / "trial")
    assert "is a copy" in sluice("run", feed.contract, "--lake", trial, expect=1).err
    feed.land("2.csv", "n\n-2\n")
    feed("run")
    shutil.copytree(feed.folder / "vault", feed.folder / "other")
    feed.edit("vault", "other")
    feed.lake = trial
    assert feed("run", "--take-over").counts == (1, 0, 1) and len(feed.sql("from quarantine")) == 2


@pytest.mark.parametrize("name", ["My Documents", "Umsätze"])
def test_a_lake_may_lie_under_any_ordinary_name(tmp_path, name):
    feed = Feed(tmp_path / name, PAYMENTS)
    for day in (1, 2):
        feed.land(f"{day}.csv", payments_csv(("a", 1, day), (f"b{day}", 2, day)))
        feed.run()
    assert revenue(feed) == {1: "3.00", 2: "2.00"}
    feed("audit verify")
