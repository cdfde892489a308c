"""The `sluice` command."""

import contextlib
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from sluice.lakehouse.errors import SluiceError
from sluice.pipelines.cli.arguments import RUNS, build_parser
from sluice.pipelines.cli.terminal import Terminal
from sluice.pipelines.run.failures import explain


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    arguments = None
    try:
        arguments = build_parser().parse_args(argv)
        if path := getattr(arguments, "summary_file", None):
            from sluice.lakehouse import storage

            # If this run dies, an earlier one's must not speak for it.
            with contextlib.suppress(FileNotFoundError):
                storage.remove_file(storage.locate(path))
        module, _, function = arguments.handler.partition(":")
        return int(getattr(importlib.import_module(f"sluice.pipelines.cli.commands.{module}"), function)(arguments))
    except BrokenPipeError:
        return 1
    except (Exception, KeyboardInterrupt) as error:
        message = explain(error)
    Terminal().tell(f"error: {message}")
    if argv and argv[0] in RUNS and "--dry-run" not in argv:
        from sluice.lakehouse.ledger.identity import new_run_id
        from sluice.lakehouse.ledger.runs import Status
        from sluice.pipelines.cli.commands.running import end_with
        from sluice.pipelines.run.summary import Summary

        with contextlib.suppress(OSError, SluiceError):
            end_with(Summary(new_run_id(), Status.FAILED, message), arguments)
    return 1


def main_and_exit(argv: Sequence[str] | None = None) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Imports make millions of objects that live to the end, and the collector would walk them again and again.
    gc.set_threshold(200_000, 50, 50)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    code = main(argv)
    if "CONTAINER_ID" in os.environ and not code:  # YARN sets it
        from sluice.lakehouse.engines.spark import greet_the_cluster

        greet_the_cluster()
    with contextlib.suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    # Everything is committed and closed. Taking the libraries apart would only add to the wait.
    os._exit(code)
