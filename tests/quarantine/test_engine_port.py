"""Another user tries every port that Sluice's own process listens on, for as long as it works."""

import contextlib
import multiprocessing
import os
import socket
import subprocess
import time

import psutil
import pytest

from sluice.lakehouse.engines import sail_server
from tests.feeds import SLUICE, payments_csv

# Sail answers this greeting of HTTP/2 before it would answer any query.
GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
NOBODY = 65534


def ports_of(pid):
    with contextlib.suppress(psutil.Error):
        return {each.laddr.port for each in psutil.Process(pid).net_connections("tcp") if each.status == "LISTEN"}
    return set()


def is_answered(port):
    own = os.geteuid()
    os.seteuid(own or NOBODY)
    try:
        with socket.socket() as call:
            call.settimeout(0.02)
            call.connect(("127.0.0.1", port))
            call.settimeout(0.2)
            call.sendall(GREETING)
            return bool(call.recv(1))
    except OSError:
        return False
    finally:
        os.seteuid(own)


def knock(pid, others, ready, done, tries, answers):
    ready.set()
    while not done.is_set():
        for port in ports_of(pid) - others:
            tries.value += 1
            answers.value += is_answered(port)


@contextlib.contextmanager
def stranger(pid):
    """Gives the numbers of tries and of answers."""
    spawn = multiprocessing.get_context("spawn")
    ready, done, counts = spawn.Event(), spawn.Event(), (spawn.Value("i"), spawn.Value("i"))
    child = spawn.Process(target=knock, args=(pid, ports_of(pid), ready, done, *counts))
    child.start()
    assert ready.wait(60)
    try:
        yield counts
    finally:
        done.set()
        child.join()
    assert child.exitcode == 0


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_plain_sail_server_does_answer_the_stranger():
    server = sail_server._new_server("127.0.0.1")
    with stranger(os.getpid()) as (_, answers):
        server.start()
        until(lambda: answers.value)
    server.stop()


@pytest.mark.thorough
def test_no_answer_all_through_a_watch(payments):
    command = [SLUICE, *payments.arguments("watch", "--files", payments.landing, "--settle", "0s", "--every", "20ms")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as watch:
        try:
            with stranger(watch.pid) as (_, answers):
                for number in range(6):
                    payments.land(f"{number}.csv", payments_csv((f"t{number}", 1, 1)))
                    assert any('"published"' in line for line in watch.stdout)
        finally:
            watch.terminate()
    assert (answers.value, payments.table("silver").num_rows) == (0, 6)


@pytest.mark.parametrize("step", ["_only_connection", "_put_in_place", "_own_caller"])
def test_no_answer_in_any_moment_of_the_start(payments, monkeypatch, step):
    """The start waits before and after a step, until the stranger has tried what is open then."""
    taken = getattr(sail_server, step)

    def slowly(*arguments):
        until(lambda before=tries.value: tries.value > before + 3)
        result = taken(*arguments)
        time.sleep(0.3)
        return result

    monkeypatch.setattr(sail_server, step, slowly)
    payments.land("1.csv", payments_csv(("a", 1, 1)))
    with stranger(os.getpid()) as (tries, answers):
        assert payments.run().counts == (1, 1, 0)
    assert tries.value and not answers.value


@pytest.mark.parametrize("is_linux", [True, False])
def test_a_running_engine_listens_on_no_port(monkeypatch, is_linux):
    monkeypatch.setattr(sail_server, "_is_linux", lambda: is_linux)
    before, server = ports_of(os.getpid()), sail_server.PrivateServer()
    session = server.session()
    assert session.range(3).count() == 3
    assert ports_of(os.getpid()) <= before
    session.stop()
    server.stop()
