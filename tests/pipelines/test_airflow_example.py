"""The example under a real Airflow 3: `airflow` on the PATH, or at $AIRFLOW_COMMAND."""

import os
import shutil
import subprocess

import pytest

from tests.feeds import ROOT, SLUICE, payments_csv, revenue

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    command = shutil.which(os.environ.get("AIRFLOW_COMMAND", "airflow"))
    if not command:
        pytest.skip("Airflow is not installed.")
    settings = {
        "AIRFLOW_HOME": str(tmp_path_factory.mktemp("airflow")),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "examples"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "PYTHONDONTWRITEBYTECODE": "1",
        "SLUICE_COMMAND": SLUICE,
        "SLUICE_RETRY_SECONDS": "0.1",
    }

    def call(*arguments, **more):
        environment = os.environ | settings | more
        return subprocess.run([command, *arguments], env=environment, capture_output=True, text=True, timeout=300)

    call("db", "migrate").check_returncode()
    return call


def run_dag(airflow, feed, *arguments):
    """Whether the DAG succeeded, and every attempt that the ledger saw."""
    done = airflow("dags", "test", "sluice_feed", *arguments, SLUICE_CONTRACT=feed.contract, SLUICE_LAKE=feed.lake)
    assert feed.root.exists(), done.stdout + done.stderr
    return done.returncode == 0, feed.sql("select command, status from runs order by started_at")


def test_each_layer_runs_once(airflow, payments):
    payments.land("payments/a.csv", payments_csv(("a", 5, 1)))
    assert run_dag(airflow, payments) == (True, [(layer, "published") for layer in ("bronze", "silver", "gold")])
    assert revenue(payments) == {1: "5.00"}


def test_a_gate_is_not_retried_and_gold_does_not_run(airflow, taxi):
    taxi.edit("feed: taxi", "feed: taxi\nsource: landing")
    taxi.months[2].unlink()
    attempts = [("bronze", "published"), ("silver", "aborted")]
    assert run_dag(airflow, taxi, "--conf", '{"period": "2024Q1"}') == (False, attempts)


def test_any_other_failure_is_retried(airflow, payments):
    payments.edit("from silver", "from absent")
    payments.land("payments/a.csv", payments_csv(("a", 5, 1)))
    attempts = [("bronze", "published"), ("silver", "published"), *[("gold", "failed")] * 3]
    assert run_dag(airflow, payments) == (False, attempts)
