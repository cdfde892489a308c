import contextlib
import json
import os
import shutil
import signal
import subprocess
import threading
import time
import uuid
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pytest

from sluice.bronze.sources.listing import find_files
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.storage import locate
from sluice.lakehouse.storage.lock import locked
from tests.engines.servers import eventually, free_ports, server
from tests.engines.twins import assert_same_tables, twin
from tests.erasure.search import found_in
from tests.erasure.shop import ANN, ERASE, HEAD, VALUES, busy_shop
from tests.feeds import PAYMENTS, SLUICE, Feed, payments_csv, process
from tests.promises.crashing import crash_at, long_form
from tests.quarantine.console.steward import Steward, work_a_day

pytestmark = pytest.mark.services
KEYS = {"accessKey": "test-key", "secretKey": "test-secret"}


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    assert shutil.which("weed"), "These tests need SeaweedFS. .ci/run shows how to install it."
    folder = tmp_path_factory.mktemp("s3")
    identity = {"name": "test", "credentials": [KEYS], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        "weed",
        "server",
        "-s3",
        f"-dir={folder}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        f"-s3.config={folder}/s3.json",
    ]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=200", "-master.telemetry=false", "-s3.port.iceberg=0"]
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": KEYS["accessKey"],
        "AWS_SECRET_ACCESS_KEY": KEYS["secretKey"],
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with (
        pytest.MonkeyPatch.context() as patch,
        server([*command, *(f"-{n}={p}" for n, p in ports.items())], folder / "log", cwd=folder),
    ):
        for name, value in settings.items():
            patch.setenv(name, value)
        client = boto3.client("s3", region_name="us-east-1")
        eventually(lambda: client.create_bucket(Bucket="lake"))
        eventually(lambda: client.put_object(Bucket="lake", Key="ready", Body=b"x"))
        yield client


def on_s3(feed):
    remote = Feed(feed.folder, feed.contract)
    remote.lake = f"s3://lake/{uuid.uuid4().hex}"
    return remote


def downloaded(s3, remote, name):
    local, prefix = twin(remote, name), remote.lake.removeprefix("s3://lake/")
    for page in s3.get_paginator("list_objects_v2").paginate(Bucket="lake", Prefix=prefix):
        for key in (item["Key"] for item in page["Contents"] if not item["Key"].endswith("/")):
            path = local.lake / key.removeprefix(prefix + "/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(s3.get_object(Bucket="lake", Key=key)["Body"].read())
    return local


@pytest.mark.parametrize("pattern", ["", "*.csv", "**/*.csv", "**", "*/*.csv", "a*", "*/**/c.csv", "[ab].csv"])
def test_a_glob_takes_what_it_takes_on_a_disk(s3, tmp_path, pattern):
    feed = Feed(tmp_path, PAYMENTS)
    names = "a.csv b.txt archive/old.csv archive/x/c.csv _temporary/d.csv table/e.csv table/_delta_log/0.json"
    for name in names.split():
        s3.upload_file(str(feed.land(name, "x")), "lake", f"globs/{name}")
    local, remote = (find_files([locate(f"{root}/{pattern}")], True) for root in (feed.landing, "s3://lake/globs"))
    assert [file.name for file in local] == [file.name for file in remote]
    assert pattern != "*.csv" or [file.name for file in remote] == ["a.csv"]


def test_a_file_on_s3_grows_and_is_typed_again_from_its_raw_form(s3, tmp_path):
    feed, rows = on_s3(Feed(tmp_path, PAYMENTS + "quarantine: {root: 's3://lake/safe'}\n")), [("a", 1, 1), ("b", 2, 1)]
    for size in (1, 2):
        s3.put_object(Bucket="lake", Key="growing/a.csv", Body=payments_csv(*rows[:size]).encode())
        assert feed("run", "--files", "s3://lake/growing").counts == (1, 1, 0)
    s3.delete_object(Bucket="lake", Key="growing/a.csv")
    feed.edit("amount: decimal(18,2)", "amount: int")
    feed("run")
    assert feed.sql("select revenue from daily_revenue") == [(3,)]
    feed("audit verify")


@pytest.mark.parametrize("engine", ["sail", pytest.param("spark", marks=long_form)])
def test_a_quarter_on_s3_gives_the_same_tables(s3, quarter, engine):
    local, period, months = quarter
    remote = on_s3(local)
    for month in months:
        s3.upload_file(str(month), "lake", f"landing-{engine}/{month.name}")
    arguments = ["--period", period, "--files", f"s3://lake/landing-{engine}/*.parquet"]
    process(SLUICE, *remote.arguments("run", *arguments, "--engine", engine))
    local("run", *arguments)
    assert_same_tables(local, downloaded(s3, remote, "copy"))
    assert remote("run", *arguments).status == "unchanged"
    remote("audit verify")


def test_stewards_work_on_s3_with_quarantine_under_a_root_of_its_own(s3, tmp_path):
    feed = on_s3(Feed(tmp_path, PAYMENTS + "quarantine: {root: 's3://lake/vault'}\n"))
    s3.put_object(Bucket="lake", Key="in/1.csv", Body=payments_csv(("a", 1, 1), ("b", -2, 2)).encode())
    s3.put_object(Bucket="lake", Key="in/_SUCCESS", Body=b"")
    assert feed("run", "--files", "s3://lake/in").counts == (2, 1, 1)
    assert s3.list_objects_v2(Bucket="lake", Prefix="vault/payments/quarantine/_delivery")["KeyCount"]
    fix = ("redrive", "--where", "true", "--set", "amount = 2", "--note", "sign")
    assert feed(*fix, "--dry-run", "--json").json["passing"] == 1
    feed(*fix)
    assert feed.sql("select day, revenue from daily_revenue order by 1") == [
        ("2024-03-01", "1.00"),
        ("2024-03-02", "2.00"),
    ]
    assert not feed("audit prove", "last", "--json").json["unchanged"]
    feed("maintain")
    feed("audit verify")
    feed.lake = "s3://no-such-bucket/lake"
    assert "error:" in feed("run", "--files", "s3://lake/in", expect=1).err


def test_the_lock_admits_one_writer_and_a_dead_ones_frees_itself(s3, payments, monkeypatch):
    monkeypatch.setenv("SLUICE_LEASE_SECONDS", "2")
    feed = on_s3(payments)
    files = [payments.land(f"{n}.csv", payments_csv((f"k{n}", 1, 1))) for n in range(4)]
    with locked(f"{feed.lake}/payments/_lock", "a colleague", 0):
        assert "locked by a colleague" in feed("run", "--files", files[0], "--wait", "4s", expect=1).err

    dying = subprocess.Popen([SLUICE, *feed.arguments("run", "--files", files[0])])
    eventually(lambda: "running" in feed("sql", "select status from runs", expect=None).out or dying.poll() is not None)
    dying.send_signal(signal.SIGKILL)
    dying.wait()
    racers = [subprocess.Popen([SLUICE, *feed.arguments("run", "--files", file)]) for file in files]
    assert [racer.wait() for racer in racers] == [0] * 4
    assert feed.sql("select revenue from daily_revenue") == [("4.00",)]
    feed("audit verify")


def test_a_writer_that_lost_its_lease_may_not_commit(s3, monkeypatch):
    monkeypatch.setenv("SLUICE_LEASE_SECONDS", "1")
    with locked("s3://lake/lost/_lock", "first", 0) as lock:
        s3.put_object(Bucket="lake", Key="lost/_lock", Body=b'{"holder": "second", "seconds": 60}')
        time.sleep(0.5)
        with pytest.raises(SluiceError, match="lost the lock"):
            lock.confirm()
    assert b"second" in s3.get_object(Bucket="lake", Key="lost/_lock")["Body"].read()


def test_an_erasure_leaves_no_object_with_the_values(s3, tmp_path, monkeypatch):
    lake = f"s3://lake/{uuid.uuid4().hex}"
    monkeypatch.setattr(
        Feed, "arguments", lambda feed, command, *rest: [*command.split(), feed.contract, *rest, "--lake", lake]
    )
    feed = busy_shop(tmp_path)

    def found():
        pages = s3.get_paginator("list_objects_v2").paginate(Bucket="lake", Prefix=lake.removeprefix("s3://lake/"))
        keys = [item["Key"] for page in pages for item in page["Contents"]]
        return found_in(((key, s3.get_object(Bucket="lake", Key=key)["Body"].read()) for key in keys), VALUES)

    assert len(found()) > 20
    assert "if the bucket keeps them" in feed(*ERASE).err
    feed.land("3.csv", f"{HEAD}a10,{ANN},2000\n")
    feed.run()
    assert found() == set()
    assert sorted(feed.sql("from by_tier")) == [("gold", 2045), ("plain", 61)]
    feed("audit verify")


@pytest.mark.parametrize("engine", ["sail", "spark"])
def test_a_profile_serves_every_library(s3, payments, engine):
    (keys := payments.folder / "credentials").write_text(
        f"[work]\naws_access_key_id = {KEYS['accessKey']}\naws_secret_access_key = {KEYS['secretKey']}\n"
    )
    settings = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name}
    settings |= {"AWS_PROFILE": "work", "AWS_SHARED_CREDENTIALS_FILE": str(keys)}
    feed, file = on_s3(payments), payments.land("1.csv", payments_csv(("a", 1, 1), ("b", -1, 1)))
    assert process(SLUICE, *feed.arguments("run", "--files", file, "--engine", engine), env=settings).counts == (
        2,
        1,
        1,
    )
    assert "-1" in process(SLUICE, *feed.arguments("sql", "select amount from quarantine"), env=settings).out


def test_a_lease_that_was_put_but_answered_with_an_error_is_ours(s3, monkeypatch):
    target, failed = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://"), []

    class Proxy(BaseHTTPRequestHandler):
        def forward(self):
            with contextlib.closing(HTTPConnection(target)) as store:
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                store.request(self.command, self.path, sent, dict(self.headers))
                body = (answer := store.getresponse()).read()
            fails = self.command == "PUT" and not failed
            failed.extend([answer.status] * fails)
            self.send_response(500 if fails else answer.status)
            self.send_header("ETag", answer.getheader("ETag", ""))
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_PUT = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.server_port}")
        with locked("s3://lake/answered/_lock", "first", 0) as lock:
            lock.confirm()
        proxy.shutdown()
    assert failed == [200]


def test_the_console_serves_a_lake_on_s3(s3, payments):
    assert work_a_day(on_s3(payments)) == "12.50"


def test_a_run_on_s3_has_died_once_its_lease_is_free(s3, payments):
    remote = on_s3(payments)
    remote.land("1.csv", payments_csv(("a", 1, 1)))
    with crash_at(3):
        remote.run()
    with locked(f"{remote.lake}/payments/_lock", "the run", 0):
        assert Steward(remote).tiles()[1] == "Running"
    assert Steward(remote).tiles()[1] == "Died"
