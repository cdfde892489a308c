import shutil

import pytest

from tests.engines.servers import eventually, free_ports, server
from tests.engines.twins import BIN, assert_same_tables, spark_environment, submit, twin
from tests.feeds import ROOT, payments_csv, process, revenue

pytestmark = pytest.mark.services

# Python loads this in the driver alone, where it notes every data file that is opened.
DRIVER_SPY = """
import os, sys
from sluice.lakehouse import storage
open_file = storage.open_file
def noting(uri):
    with open(os.environ["OPENED"], "a") as log:
        print(sys._getframe(2).f_code.co_name, uri, file=log)
    return open_file(uri)
storage.open_file = noting
from sluice.pipelines.cli.main import main_and_exit
main_and_exit(["run", *sys.argv[1:]])
"""


@pytest.fixture
def master(tmp_path):
    port, *pages = free_ports(3)
    url, start = f"spark://127.0.0.1:{port}", [BIN / "spark-class"]
    options = {"env": spark_environment(SPARK_WORKER_DIR=str(tmp_path / "work")), "cwd": tmp_path}
    as_master = [
        "org.apache.spark.deploy.master.Master",
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "--webui-port",
        pages[0],
    ]
    as_worker = [
        "org.apache.spark.deploy.worker.Worker",
        "--host",
        "127.0.0.1",
        "--webui-port",
        pages[1],
        "-m",
        "2g",
        url,
    ]
    with (
        server(start + as_master, tmp_path / "master.log", **options),
        server(start + as_worker, tmp_path / "worker.log", **options),
    ):
        eventually(lambda: "Successfully registered" in (tmp_path / "worker.log").read_text())
        yield url


def test_a_standalone_cluster_gives_the_same_tables_with_no_row_through_the_driver(quarter, master, tmp_path):
    on_sail, period, months = quarter
    on_cluster, arguments = twin(on_sail, "cluster"), ["--period", period, "--files", *months]
    process(shutil.which("uv"), "build", "--wheel", "--out-dir", tmp_path / "dist", ROOT)
    shipped = next((tmp_path / "dist").glob("*.whl")).rename(tmp_path / "sluice.zip")
    (tmp_path / "job.py").write_text(DRIVER_SPY)
    options = ["--master", master, "--py-files", shipped, "--conf", "spark.driver.host=127.0.0.1"]
    submit(tmp_path / "job.py", *on_cluster.arguments("", *arguments), options=options, OPENED=str(tmp_path / "opened"))
    on_sail("run", *arguments)
    assert_same_tables(on_sail, on_cluster)

    assert "Asked to launch executor" in (tmp_path / "worker.log").read_text()
    opened = [line.split(" ", 1) for line in (tmp_path / "opened").read_text().splitlines()]
    of_rows = {caller for caller, uri in opened if "/ledger/" not in uri and "lookup" not in uri}
    # These read a footer, and no row.
    assert opened and of_rows <= {"pieces_of", "can_be_copied", "<listcomp>", "stage", "_require_the_stated_types"}
    assert not {uri for _, uri in opened} & set(map(str, months))


def test_known_names_and_an_edit_give_the_same_tables_on_a_cluster(payments, master):
    on_sail, on_cluster = payments, twin(payments, "cluster")
    for name, key in (("grows.csv", "a"), ("corrected.csv", "b"), ("reused.csv", "c")):
        payments.land(name, payments_csv((key, 1, 1), (key * 2, "2.5", 1)))
    on_sail.run(), on_cluster.run()
    payments.land("grows.csv", payments_csv(("a", 1, 1), ("aa", "2.5", 1), ("d", 4, 2)))
    payments.land("corrected.csv", payments_csv(("bb", 8, 1), ("b", 1, 1)))
    payments.land("reused.csv", payments_csv(("e", 16, 3)))
    on_sail("bronze", "--files", on_sail.landing)
    options = ["--master", master, "--conf", "spark.driver.host=127.0.0.1"]
    submit("bronze_job.py", *on_cluster.arguments("", "--files", on_cluster.landing), options=options)
    payments.edit("amount: decimal(18,2)", "amount: int")
    on_sail.run()
    result = submit("run_job.py", *on_cluster.arguments("", "--files", on_cluster.landing), options=options)
    assert result.summary["counts"]["left"] == 4 and revenue(on_cluster) == {1: "11", 2: "4", 3: "16"}
    assert_same_tables(on_sail, on_cluster)
