from decimal import Decimal

import pytest

from sluice.lakehouse.contract.model import Gate
from sluice.lakehouse.gates import judge
from tests.feeds import Feed

CONTRACT = """
feed: f
columns: {name: string, day: date}
gates:
  input.volume: {measure: count(*), near_median: {within: 30%, runs: 3}}
"""


@pytest.fixture
def feed(tmp_path):
    return Feed(tmp_path, CONTRACT)


def deliver(feed, name, rows, *arguments, expect=0, day="2024-01-01"):
    file = feed.land(f"{name}.csv", "name,day\n" + f"{name},{day}\n" * rows)
    return feed("run", "--files", file, *arguments, expect=expect)


@pytest.mark.parametrize(
    ("history", "observed", "passes"),
    [
        ([], 1, True),
        ([], None, False),
        ([100], 70, True),
        ([100], 130, True),
        ([100], 69, False),
        ([100], Decimal("130.01"), False),
        ([100, 9000, 100], 100, True),
        ([10, 10, 10, 100, 100], 100, True),
        ([-100], -80, True),
        ([0], 1, False),
    ],
)
def test_the_band_around_the_median(history, observed, passes):
    gate = Gate.model_validate({"measure": "count(*)", "near_median": {"within": "30%", "runs": 3}})
    assert judge("g", gate, observed, history).passed is passes


def test_a_half_size_delivery_is_held_and_does_not_move_the_median(feed):
    assert "once there is one" in deliver(feed, "a", 100).gate("input.volume")["expected"]
    deliver(feed, "b", 110)
    for name in ("c", "d"):
        gate = deliver(feed, name, 50, expect=2).gate("input.volume")
        assert (gate["observed"], gate["expected"]) == (50, "within 30% of 105, the median of 2 runs")
    deliver(feed, "e", 100)
    assert set(feed.column("silver", "name")) == {"a", "b", "e"}


def test_waived_deliveries_teach_the_gate_a_new_size(feed):
    deliver(feed, "a", 100)
    for name in ("b", "c"):
        deliver(feed, name, 10, "--waive", "input.volume", "--note", "a shop closed")
    deliver(feed, "d", 10)
    deliver(feed, "e", 100, expect=2)


def test_a_change_of_rules_does_not_judge_old_deliveries_by_new_history(feed):
    deliver(feed, "a", 100)
    for name in ("b", "c"):
        deliver(feed, name, 10, "--waive", "input.volume", "--note", "a shop closed")
    feed.edit("gates:", "rules: {not_b: {expect: name <> 'b'}}\ngates:")
    feed.run()
    assert set(feed.column("silver", "name")) == {"a", "c"}


def test_periods_are_compared_with_earlier_periods(feed):
    feed.edit("feed: f", "feed: f\nperiod: {column: day, every: month}")
    deliver(feed, "a", 100, "--period", "2024-01")
    deliver(feed, "b", 50, "--period", "2024-02", day="2024-02-01", expect=2)
    deliver(feed, "c", 90, "--period", "2024-02", day="2024-02-01")
    assert set(feed.column("silver", "name")) == {"a", "c"}


def test_history_builds_up_when_layers_run_apart(feed):
    for name, rows, code in (("a", 100, 0), ("b", 50, 2)):
        feed("bronze", "--files", feed.land(f"{name}.csv", "name,day\n" + f"{name},2024-01-01\n" * rows))
        feed("silver", expect=code)


def test_a_gate_on_gold(tmp_path):
    feed = Feed(
        tmp_path,
        """
        feed: f
        columns: {name: string, day: date}
        gold:
          daily:
            sql: select day, count(*) as n from silver group by 1
            partition: {column: day, from: day}
            gates: {output.size: {measure: sum(n), near_median: {within: 30%}}}
        """,
    )
    deliver(feed, "a", 100)
    assert deliver(feed, "b", 50, day="2024-01-02", expect=2).summary["failed_critical"] == ["output.size"]
    assert feed.column("gold/daily", "n") == [100]


def test_a_gate_that_fails_by_a_hair_does_not_read_as_passed(tmp_path):
    feed = Feed(tmp_path, "feed: f\ncolumns: {x: double}\ngates: {g: {measure: max(x), max: 0.001}}\n")
    feed.land("1.csv", "x\n0.0010000004\n")
    assert "observed 0.0010000004, expected at most 0.001" in feed.run(expect=2).err
