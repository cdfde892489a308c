"""demo and path."""

import contextlib
import tempfile
from argparse import Namespace
from importlib import resources
from pathlib import Path

from sluice.lakehouse.errors import SluiceError


def path(arguments: Namespace) -> int:
    print(
        resources.files("sluice.pipelines.jobs" if arguments.name.endswith(".py") else "sluice.conf") / arguments.name
    )
    return 0


def demo(arguments: Namespace) -> int:
    from sluice.pipelines.demo.story import run_demo

    if arguments.lake and Path(arguments.lake, "taxi").exists():
        raise SluiceError(f"{arguments.lake} holds a taxi feed already. Give the demo a new folder.")
    with contextlib.nullcontext(arguments.lake) if arguments.lake else tempfile.TemporaryDirectory() as folder:
        as_told = run_demo(Path(folder), bool(arguments.lake))
    if arguments.lake:
        print(f"\nLook around: sluice status {Path(arguments.lake, 'taxi.yaml')} --lake {arguments.lake}")
    return int(not as_told)
