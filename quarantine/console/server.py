"""Listening, and stopping without cutting a run short."""

import contextlib
import logging
import secrets
import socket

from waitress.server import create_server

from sluice.lakehouse.errors import SluiceError
from sluice.pipelines.cli.terminal import Terminal
from sluice.quarantine.console.access import is_loopback
from sluice.quarantine.console.app import create_app
from sluice.quarantine.console.served import Served

_MAX_PORT = 65535


def serve(served: Served, host: str, port: int) -> None:
    """Until SIGTERM or Ctrl-C."""
    terminal, token = Terminal(), secrets.token_urlsafe(32)
    listener = _listen(host, port)
    address, port = listener.getsockname()[:2]
    # Its warnings are about its own queue and threads, which are no concern of a steward's.
    logging.getLogger("waitress").setLevel(logging.ERROR)
    # Past these sizes waitress would spool a page or a form, and so row values, to a temporary file.
    server = create_server(
        create_app(served, token, host, port),
        sockets=[listener],
        ident="sluice",
        inbuf_overflow=2**25,
        max_request_body_size=2**25,
        outbuf_overflow=2**40,
    )
    if not is_loopback(address):
        terminal.tell("warning: Other machines can reach this console, over plain HTTP. An SSH tunnel is safer.")
    terminal.tell(f"The console of {served.place} is at this address, which holds its key. Stop it with Ctrl-C.")
    with contextlib.suppress(KeyboardInterrupt):
        print(f"http://{_in_a_url(host)}:{port}/?token={token}", flush=True)
        server.run()
    listener.close()
    if served.is_busy:
        terminal.tell("Waiting for the job at work to end.")
    served.close()


def _listen(host: str, port: int) -> socket.socket:
    if port > _MAX_PORT:
        raise SluiceError(f"--port takes a number up to {_MAX_PORT}.")
    if not host:
        raise SluiceError("--host takes a name or an address, such as 127.0.0.1.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise SluiceError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port.") from None


def _in_a_url(host: str) -> str:
    if host in ("0.0.0.0", "::"):
        return socket.gethostname()
    return f"[{host}]" if ":" in host else host
