import json
import socket
import subprocess
import sys
import threading
import time
import uuid
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sluice.pipelines.observe.lineage import WAIT_SECONDS
from tests.feeds import PAYMENTS, Feed, payments_csv


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.path, self.headers["Authorization"]))
        self.server.events.append(json.loads(body))
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        server.requests, server.events, server.status = [], [], 201
        server.url = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("API_KEY", "ENDPOINT", "NAMESPACE", "DISABLED"):
            monkeypatch.delenv(f"OPENLINEAGE_{name}", raising=False)
        monkeypatch.setenv("OPENLINEAGE_URL", f"http://{server.url}")
        yield server
        server.shutdown()


def by_name(datasets):
    return {dataset["name"].rpartition("/")[2]: dataset for dataset in datasets}


def assertions(facets):
    return {each["assertion"]: each["success"] for each in facets["dataQualityAssertions"]["assertions"]}


def test_a_run_starts_and_completes(payments, server):
    file = payments.land("a.csv", payments_csv(("a", 5, 1), ("b", -1, 1)))
    summary = payments.run().summary
    start, end = server.events
    assert server.requests == [("/api/v1/lineage", None)] * 2
    assert (start["eventType"], end["eventType"]) == ("START", "COMPLETE")
    assert uuid.UUID(start["run"]["runId"]) == uuid.UUID(end["run"]["runId"])
    assert datetime.fromisoformat(start["eventTime"]) < datetime.fromisoformat(end["eventTime"])
    assert end["run"]["facets"]["sluice_run"]["runId"] == summary["run_id"]
    assert (end["job"]["namespace"], end["job"]["name"]) == ("sluice", "payments.run")
    [source], outputs = end["inputs"], by_name(end["outputs"])
    assert (source["namespace"], source["name"]) == ("file", str(file))
    assert assertions(source["inputFacets"]) == {"input.key_present": True}
    assert list(outputs) == ["bronze", "quarantine", "silver", "daily_revenue"]
    gold = outputs["daily_revenue"]["facets"]
    assert gold["version"]["datasetVersion"] == str(payments.version("gold/daily_revenue"))
    assert {"name": "day", "type": "date"} in gold["schema"]["fields"]
    assert assertions(gold)["recon.revenue_equal_cleaned"]

    payments.run()
    assert server.events[-1]["run"]["runId"] != end["run"]["runId"]
    assert (server.events[-1]["eventType"], server.events[-1]["outputs"]) == ("COMPLETE", [])


def test_layers_chain_through_their_tables(payments, server):
    payments.land("payments/a.csv", payments_csv(("a", 5, 1)))
    for layer in ("bronze", "silver", "gold"):
        payments(layer)
    flow = [(list(by_name(event["inputs"])), list(by_name(event["outputs"]))[-1]) for event in server.events[1::2]]
    assert flow == [(["a.csv"], "bronze"), (["bronze"], "silver"), (["silver"], "daily_revenue")]


def test_a_stopped_run_aborts_and_tells_no_value(tmp_path, server):
    feed = Feed(tmp_path, PAYMENTS.replace("gates:\n", "gates:\n  input.cap: {measure: max(amount), max: 9}\n"))
    feed.land("a.csv", payments_csv(("secret-key", "731.19", 1)))
    assert "731.19" in feed.run(expect=2).err
    end = server.events[-1]
    assert end["eventType"] == "ABORT" and "input.cap" in end["run"]["facets"]["errorMessage"]["message"]
    assert assertions(end["inputs"][0]["inputFacets"])["input.cap"] is False
    assert "731.19" not in json.dumps(server.events) and "secret-key" not in json.dumps(server.events)


def test_a_period_and_its_lookup(taxi, server):
    taxi.run("--period", "2024Q1")
    end = server.events[-1]
    assert end["run"]["facets"]["nominalTime"]["nominalEndTime"] == "2024-04-01T00:00:00Z"
    *files, zones = end["inputs"]
    assert zones["name"].endswith("lookups/zones")
    assert [assertions(file["inputFacets"])["input.volume"] for file in files] == [True] * 3


def test_a_failed_run(payments, server):
    payments("run", "--files", payments.folder / "absent.csv", expect=1)
    assert [event["eventType"] for event in server.events] == ["START", "FAIL"]


def test_the_settings_of_the_environment(payments, server, monkeypatch):
    for name, value in (("API_KEY", "k3y"), ("ENDPOINT", "/v2/events"), ("NAMESPACE", "billing")):
        monkeypatch.setenv(f"OPENLINEAGE_{name}", value)
    payments.run()
    monkeypatch.setenv("OPENLINEAGE_DISABLED", "true")
    payments.run()
    assert server.requests == [("/v2/events", "Bearer k3y")] * 2
    assert server.events[0]["job"]["namespace"] == "billing"


def test_the_url_keeps_its_path_and_the_key_outranks_netrc(payments, server, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login someone password other")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("OPENLINEAGE_URL", f"http://{server.url}/team")
    monkeypatch.setenv("OPENLINEAGE_API_KEY", "k3y")
    payments.run()
    assert server.requests == [("/team/api/v1/lineage", "Bearer k3y")] * 2


def test_a_faulty_key_is_not_quoted(payments, server, monkeypatch):
    monkeypatch.setenv("OPENLINEAGE_API_KEY", "s3cret\nkey")
    said = payments.run().err
    assert said.count("Lineage was not delivered") == 1 and "s3cret" not in said


def in_a_new_process(feed, before="", after=""):
    run = f"assert sluice.run({str(feed.contract)!r}, {str(feed.landing)!r}, lake='lake', verbose=True).exit_code == 0"
    feed.land("a.csv", payments_csv(("a", 5, 1)))
    script = "\n".join(["import sys, sluice, sluice.pipelines.observe.lineage", before, run, after])
    done = subprocess.run([sys.executable, "-c", script], cwd=feed.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_without_the_extra_a_run_warns_once_and_goes_on(payments, server):
    # None in sys.modules is Python's own way to make a package unimportable.
    said = in_a_new_process(payments, before="sys.modules['openlineage'] = None")
    assert said.count("Lineage") == said.count("pip install '.[lineage]'") == 1
    assert not server.requests


def test_without_a_url_the_client_is_not_imported(payments):
    in_a_new_process(payments, after="assert 'openlineage' not in sys.modules")


@pytest.mark.parametrize("status", [500, 302, 307])
def test_a_refusal_is_one_warning(payments, server, status):
    server.status = status
    assert payments.run().err.count(f"Lineage was not delivered (HTTP {status})") == 1
    assert server.requests == [("/api/v1/lineage", None)] * 2


@pytest.mark.parametrize("listens", [False, True], ids=["refuses", "hangs"])
def test_a_dead_endpoint_neither_fails_nor_stalls_a_run(payments, monkeypatch, listens):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listens:
            dead.listen()
        monkeypatch.setenv("OPENLINEAGE_URL", f"http://127.0.0.1:{dead.getsockname()[1]}/s3cret")
        started = time.monotonic()
        result = payments.run()
        assert time.monotonic() - started < 2 * WAIT_SECONDS
    assert "Lineage was not delivered" in result.err and "s3cret" not in result.err


def test_a_check_sends_no_event_and_no_alert(payments, server, monkeypatch):
    monkeypatch.setenv("SLUICE_ALERT_URLS", f"json://{server.url}/alert")
    payments.land("a.csv", "<html>")
    payments("check", "--files", payments.landing, expect=2)
    assert not server.requests
    payments.run(expect=2)
    assert {path for path, _ in server.requests} == {"/api/v1/lineage", "/alert"}
