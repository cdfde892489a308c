"""A feed in Airflow 3, one task per layer.

Exit code 1 is retried: the layer takes up the work where it stopped.
Exit code 2 is never retried: a gate stopped the run, and the same input would stop it again.
"""

import json
import os
import subprocess
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import chain, dag, task

try:
    from airflow.sdk.exceptions import AirflowFailException
except ImportError:  # before Airflow 3.2
    from airflow.exceptions import AirflowFailException

# Sluice pins its own pyspark, so it lives in an environment of its own, and is called as a command.
SLUICE = os.environ.get("SLUICE_COMMAND", "sluice")
CONTRACT = os.environ.get("SLUICE_CONTRACT", "/etc/sluice/payments.yaml")
LAKE = os.environ.get("SLUICE_LAKE", "/var/lib/sluice/lake")
RETRY_DELAY = timedelta(seconds=float(os.environ.get("SLUICE_RETRY_SECONDS", "300")))
STOPPED_BY_A_GATE = 2


@task(retries=2, retry_delay=RETRY_DELAY)
def layer(name: str, params: dict[str, Any] | None = None) -> dict[str, Any]:
    period = ["--period", params["period"]] if params and params["period"] else []
    command = [SLUICE, name, CONTRACT, "--lake", LAKE, *period]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    print(done.stderr, done.stdout, sep="")
    if done.returncode == STOPPED_BY_A_GATE:
        raise AirflowFailException(f"A gate stopped {name}. The log above names it.")
    done.check_returncode()
    summary = json.loads(done.stdout.splitlines()[-1].removeprefix("RUN_SUMMARY "))
    return {key: summary[key] for key in ("run_id", "status", "counts")}


@dag(
    schedule="0 5 * * *",
    start_date=datetime(2024, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    params={"period": ""},
)
def sluice_feed() -> None:
    chain(*(layer.override(task_id=name)(name) for name in ("bronze", "silver", "gold")))


sluice_feed()
