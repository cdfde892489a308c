import shutil

import pytest

from tests.engines.servers import eventually, free_ports, server
from tests.engines.twins import BIN, assert_same_tables, spark_environment, submit, twin
from tests.feeds import ROOT, payments_csv, process, revenue
from tests.promises.crashing import long_form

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


# Executors load this too, and note who writes which file.
WRITER_SPY = """
import os, sys
from sluice.lakehouse import storage
create = storage.create
def noting(uri):
    with open(os.environ["WRITTEN"], "a") as log:
        print(os.getcwd(), uri, file=log)
    return create(uri)
storage.create = noting
from pyspark.daemon import manager
manager()
"""


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    """With two workers of one core."""
    folder, (port, page, *pages) = tmp_path_factory.mktemp("cluster"), free_ports(4)
    url = f"spark://127.0.0.1:{port}"

    def daemon(kind, name, *arguments):
        command = [BIN / "spark-class", f"org.apache.spark.deploy.{kind}", "--host", "127.0.0.1", *arguments]
        settings = spark_environment(SPARK_WORKER_DIR=str(folder / name))
        return server(command, folder / f"{name}.log", env=settings, cwd=folder)

    with (
        daemon("master.Master", "master", "--port", port, "--webui-port", page),
        daemon("worker.Worker", "one", "--webui-port", pages[0], "-c", 1, "-m", "2g", url),
        daemon("worker.Worker", "two", "--webui-port", pages[1], "-c", 1, "-m", "2g", url),
    ):
        eventually(lambda: (folder / "master.log").read_text().count("Registering worker") >= 2)
        yield url


def test_both_workers_land_one_large_csv_and_both_write_gold(payments, master):
    payments.edit("\nalerts:", "  lines: {sql: 'select transaction_id, customer_id, amount from silver'}\n\nalerts:")
    rows = (f"t{n},{n % 100}.25,2024-03-{n % 28 + 1:02},{n**20:0120}\n" for n in range(500_000))
    file = payments.land("large.csv", "transaction_id,amount,paid_at,customer_id\n" + "".join(rows))
    (spy := payments.folder / "writer_spy.py").write_text(WRITER_SPY)
    settings = {"driver.host": "127.0.0.1", "python.daemon.module": spy.stem, "executorEnv.PYTHONPATH": spy.parent}
    settings |= {"executorEnv.WRITTEN": (log := payments.folder / "written")}
    options = ["--master", master, *(f"--conf=spark.{name}={value}" for name, value in settings.items())]
    result = submit("run_job.py", *payments.arguments("", "--files", file), options=options)
    assert result.counts == (500_000, 500_000, 0) and sum(map(float, revenue(payments).values())) == 24_875_000
    written = [line.split(" ", 1) for line in log.read_text().splitlines()]
    for table in ("bronze", "gold/lines"):
        assert len({worker for worker, uri in written if f"/{table}/" in uri and "_raw" not in uri}) == 2, written


@long_form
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

    opened = [line.split(" ", 1) for line in (tmp_path / "opened").read_text().splitlines()]
    of_rows = {caller for caller, uri in opened if "/ledger/" not in uri and "lookup" not in uri}
    # These read a footer, and no row.
    assert opened and of_rows <= {"pieces_of", "can_be_copied", "<listcomp>", "stage", "_require_the_stated_types"}
    assert not {uri for _, uri in opened} & set(map(str, months))


@long_form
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
