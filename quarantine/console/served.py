"""What a console serves, a feed or a folder of them, and the one job that may work on it at a time."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import replace

from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.engines.base import Engine
from sluice.lakehouse.engines.choice import choose_engine
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.tables.lake import Lake
from sluice.pipelines.run.options import Options
from sluice.pipelines.run.project import Project, is_a_project, load_project, share_of

# Someone is watching a spinner, and would rather be told who holds the lock.
_LOCK_WAIT_SECONDS = 2


class Busy(SluiceError):
    """Another request has the engine."""


class Served:
    def __init__(self, place: str, options: Options) -> None:
        self.place, self.is_a_project = place, is_a_project(place)
        self._options = replace(options, wait_seconds=_LOCK_WAIT_SECONDS)
        self._working = threading.Lock()
        # One for all jobs, because a process can launch Spark only once. It starts when a job needs it.
        uses_s3 = any(self.lake_of(contract).is_remote for contract in self.project().contracts)
        self._engine = choose_engine(options.engine, uses_s3=uses_s3)

    def project(self) -> Project:
        """Read for each request, since a rule may have been mended."""
        return load_project(self.place) if self.is_a_project else Project([load_contract(self.place)])

    def lake_of(self, contract: Contract) -> Lake:
        return Lake(self._options.lake, contract)

    def options_for(self, contract: Contract) -> Options:
        return share_of(contract, self._options) if self.is_a_project else self._options

    @contextlib.contextmanager
    def one_job(self) -> Iterator[Engine]:
        if not self._working.acquire(blocking=False):
            raise Busy("The console is busy with another job. Try again in a moment.")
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
