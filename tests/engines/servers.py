"""Real servers on loopback, for as long as a test needs them."""

import contextlib
import os
import signal
import socket
import subprocess
import time


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


@contextlib.contextmanager
def server(command, log, **options):
    with open(log, "wb") as output:
        child = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        yield child
    finally:
        os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def eventually(attempt, seconds=60):
    """The first true result of `attempt`, which may raise while a server starts."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := attempt():
                return result
            assert time.monotonic() < deadline, "It never happened."
        except Exception:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.2)
