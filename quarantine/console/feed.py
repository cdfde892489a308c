"""The feed that a console serves, and the one job that may work on it at a time."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import replace

from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.engines.base import Engine
from sluice.lakehouse.engines.choice import choose_engine
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.tables.lake import Lake
from sluice.pipelines.run.options import Options

# Someone is watching a spinner, and would rather be told who holds the lock.
_LOCK_WAIT_SECONDS = 2


class Busy(SluiceError):
    """Another request has the engine."""


class Feed:
    def __init__(self, contract_path: str, options: Options) -> None:
        self._contract_path = contract_path
        self.options = replace(options, wait_seconds=_LOCK_WAIT_SECONDS)
        self._working = threading.Lock()
        # One for all jobs, because a process can launch Spark only once. It starts when a job needs it.
        self._engine = choose_engine(options.engine, uses_s3=self.open().is_remote)

    def open(self) -> Lake:
        """New for each request: a Lake keeps the versions that it first saw, and a rule may have been mended."""
        lake = Lake(self.options.lake, load_contract(self._contract_path))
        lake.require_a_run()
        return lake

    @contextlib.contextmanager
    def one_job(self) -> Iterator[Engine]:
        if not self._working.acquire(blocking=False):
            raise Busy("The console is busy with another preview, re-drive or dismissal. Try again in a moment.")
        try:
            with contextlib.closing(self._engine):
                yield self._engine
        finally:
            self._working.release()

    @property
    def is_busy(self) -> bool:
        return self._working.locked()

    def close(self) -> None:
        """Wait for the job at work, and let no other begin."""
        self._working.acquire()
