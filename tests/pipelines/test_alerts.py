import shlex
from datetime import UTC, datetime, timedelta

import pytest

from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.tables.lake import Lake
from sluice.pipelines.observe.freshness import freshness
from tests.feeds import payments_csv, revenue, sluice
from tests.webhook import webhook


@pytest.fixture
def hook(monkeypatch, no_outside_endpoints):
    with webhook() as server:
        monkeypatch.setenv("SLUICE_ALERT_URLS", server.url)
        yield server


def titles(hook):
    return [alert["title"] for alert in hook.received]


def without_ids(count, tag):
    return payments_csv((tag, 1, 1), *[("", 77123.45, 2)] * count)


@pytest.mark.thorough
def test_a_flood_of_bad_rows_flows_on_and_alerts_once(payments, hook, monkeypatch):
    payments.land("flood.csv", payments_csv(*((f"t{n}" if n % 20 == 0 else "", 77123.45, 1) for n in range(400_000))))
    assert payments.run().counts == (400_000, 20_000, 380_000)
    assert (payments.table("silver").num_rows, payments.table("quarantine").num_rows) == (20_000, 380_000)
    payments.land("more.csv", without_ids(200, "x"))
    payments.run()
    [alert] = hook.received
    assert "missing_transaction_id: 380,000" in alert["message"] and "First ids: q-" in alert["message"]
    assert "77123" not in str(alert)
    monkeypatch.chdir(payments.folder)
    assert "Wrote 380,200" in sluice(*shlex.split(alert["message"].partition("Export them all: sluice ")[2])).err


def test_a_file_with_no_key_at_all_is_stopped_alerts_once_and_blocks_nothing(payments, hook):
    payments.land("1.csv", payments_csv(("a", 1, 1)))
    payments.run()
    before = payments.bytes_under("gold", "silver")
    payments.land("2.csv", payments_csv(*[("", 1, 1)] * 500))
    assert payments.run(expect=2).summary["failed_critical"] == ["input.key_present"]
    assert payments.bytes_under("gold", "silver") == before
    payments.land("3.csv", payments_csv(("b", 2, 2)))
    payments.land("header_only.csv", payments_csv())
    payments.run()
    assert revenue(payments) == {1: "1.00", 2: "2.00"}
    assert titles(hook) == ["payments: 1 file set aside"]


def test_growth_adds_up_across_runs(payments, hook):
    for number, expected in enumerate([0, 0, 1]):
        payments.land(f"{number}.csv", without_ids(50, f"k{number}"))
        payments.run()
        assert len(hook.received) == expected
    assert titles(hook) == ["payments: quarantine grew by 150 rows"]


def test_a_failing_run_alerts_once_until_one_ends_well(payments, hook):
    for expected in (1, 2):
        for _ in range(2):
            payments("run", "--files", "/nowhere/file.csv", expect=1)
        assert titles(hook) == ["payments: run failed"] * expected
        payments.run()


@pytest.mark.parametrize("hangs", [False, True])
def test_a_dead_endpoint_fails_no_run_and_is_tried_again(payments, hook, hangs):
    hook.code = 500
    if hangs:
        hook.answering.clear()
    payments.land("1.csv", without_ids(101, "a"))
    result = payments.run()
    assert result.status == "published" and "could not be sent" in result.err
    with webhook() as second, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLUICE_ALERT_URLS", second.url)
        payments.run()
        payments.run()
        assert titles(second) == ["payments: quarantine grew by 101 rows"]


def test_stale_gold_alerts_once_and_fails_the_check(payments, hook):
    payments.run()
    for _ in range(2):
        assert "NOT fresh" in payments("status", "--check", expect=1).out
    assert [title[:27] for title in titles(hook)] == ["payments: gold is not fresh"]
    payments.land("1.csv", payments_csv(("a", 1, 1)))
    payments.run()
    payments("status", "--check")
    lake = Lake(payments.lake, load_contract(payments.contract))
    assert not freshness(lake, datetime.now(UTC) + timedelta(hours=49)).is_fresh


@pytest.mark.parametrize(
    ("now", "deadline"),
    [("2024-03-10T09:59Z", "2024-03-09T11:00Z"), ("2024-03-10T10:00Z", "2024-03-10T10:00Z")],
)
def test_the_deadline_follows_its_zone_across_a_clock_change(payments, now, deadline):
    lake = Lake(payments.lake, load_contract(payments.contract))
    assert freshness(lake, datetime.fromisoformat(now)).deadline == datetime.fromisoformat(deadline)


def test_an_alert_that_is_refused_holds_back_no_other(payments, hook):
    hook.refuses = lambda body: "First ids" in body["message"]
    payments.land("1.csv", without_ids(200, "x"))
    payments.run()
    payments.land("2.csv", "<html>")
    payments.run(expect=2)
    assert hook.received and all("2.csv" in alert["message"] for alert in hook.received)


def test_a_long_alert_is_fitted_to_its_service_and_keeps_its_command(payments, hook, monkeypatch):
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 1024)
    rules = "".join(f"  rule_{n}_{'x' * 110}: {{expect: amount <> {n}}}\n" for n in range(20))
    payments.edit("rules:\n", f"rules:\n{rules}")
    payments.land("1.csv", payments_csv(*((f"k{n}", n % 21, 1) for n in range(200))))
    payments.run()
    [alert] = hook.received
    assert 1000 < len(alert["message"]) <= 1024 and "Export them all: sluice" in alert["message"]
