"""Micro-batches: a run whenever files have landed and come to rest."""

import importlib
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import psutil

from sluice.bronze.sources.choice import stream_of
from sluice.bronze.sources.files import Files, places_of
from sluice.bronze.sources.listing import Found, find_files, is_being_written
from sluice.bronze.sources.staged import Stream
from sluice.lakehouse.contract.loading import beside, load_contract
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.engines.choice import choose_engine
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.identity import current_user, new_run_id
from sluice.lakehouse.ledger.runs import Command, Status
from sluice.lakehouse.links import readable_links
from sluice.lakehouse.storage import locate
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import Author
from sluice.pipelines.observe.incidents import alert_on
from sluice.pipelines.run.failures import explain
from sluice.pipelines.run.layers import run_layers
from sluice.pipelines.run.options import Options
from sluice.pipelines.run.reporter import Reporter
from sluice.pipelines.run.runner import execute
from sluice.pipelines.run.summary import Summary

_CHECK_SECONDS = 60
_CLOCK_SKEW_SECONDS = 60
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 2, 300


@dataclass(frozen=True)
class Pace:
    every: float
    settle: float


def _resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)


class Watcher:
    def __init__(self, path: str, places: list[str], options: Options, pace: Pace, reporter: Reporter) -> None:
        self._path, self._places, self._options, self._pace, self._reporter = path, places, options, pace, reporter
        self._contract = self._load()
        self._engine = choose_engine(options.engine, uses_s3=Lake(options.lake, self._contract).is_remote)
        self._first_seen: dict[Found, float] = {}
        self._done: set[Found] = set()
        self._done_with: object = None
        self._retry_at: float | None = None
        self._pause = _FIRST_RETRY_SECONDS
        self._complaint = ""
        self._streams: dict[str, Stream | None] = {}  # by the contract's digest: each keeps its connection

    def _load(self) -> Contract:
        contract = load_contract(self._path)
        if contract.period:
            raise SluiceError(f"{self._path} has a period, whose files come as a whole. Use `sluice run`.")
        if not contract.origin and not self._places:
            raise SluiceError(f"{self._path} has no source to watch. Add one, or name a folder with --files.")
        return contract

    def watch(self, stopping: threading.Event, report: Callable[[Summary], None]) -> None:
        """Until `stopping` is set, or the process has grown too large. A run that has begun is finished first."""
        self._warm_up()
        self._reporter.tell(f"Watching {stream.label if (stream := self._stream()) else ', '.join(self._sources())}.")
        find_files(self._sources(), must_exist=False, tell=self._reporter.tell)
        checked = time.monotonic()
        # An engine may keep memory after every run. All state is in the lake, so a new process can take over.
        most_bytes = _resident_bytes() + int(os.environ.get("SLUICE_WATCH_GROWTH_MB", "1000")) * 2**20
        while not stopping.is_set():
            try:
                self._contract = self._load()
                self._complaint = ""
            except SluiceError as error:
                self._complain(f"The contract changed, and the last good one stays in force. {error}")
            try:
                if summary := self._poll():
                    report(summary)
                    if summary.status is Status.PUBLISHED and _resident_bytes() > most_bytes:
                        return
            except (OSError, SluiceError) as error:
                self._complain(explain(error))
            if self._contract.alerts and time.monotonic() - checked > _CHECK_SECONDS:
                lake, checked = Lake(self._options.lake, self._contract), time.monotonic()
                alert_on(lake, Author(new_run_id(), current_user()), None, None, self._reporter.tell)
            stopping.wait(self._pace.every)

    def _warm_up(self) -> None:
        """What the first file would otherwise wait for."""
        self._engine.session.range(1).collect()
        self._engine.close()
        for module in ("sluice.bronze.landing", "sluice.silver.route.commit", "sluice.gold.publish"):
            importlib.import_module(module)

    def _complain(self, message: str) -> None:
        if message != self._complaint:
            self._reporter.tell(f"warning: {message}")
        self._complaint = message

    def _stream(self) -> Stream | None:
        if self._contract.digest not in self._streams:
            self._streams = {self._contract.digest: None if self._places else stream_of(self._contract)}
        return self._streams[self._contract.digest]

    def _sources(self) -> list[str]:
        return places_of(self._contract, "", self._places)

    def _poll(self) -> Summary | None:
        now, contract = time.monotonic(), self._contract
        self._first_seen = {
            file: self._first_seen.get(file, now) for file in find_files(self._sources(), must_exist=False)
        }
        ready = [file for file in self._first_seen if file in self._done or self._is_at_rest(file, now)]
        given = self._options.lookups or {}
        lookups = [
            locate(given[n]) if n in given else beside(contract, each.path) for n, each in contract.lookups.items()
        ]
        linked = readable_links(Lake(self._options.lake, contract)).values()
        position = stream.position() if (stream := self._stream()) else None
        settings = contract.digest, find_files(lookups, must_exist=False), [link.version for link in linked], position
        is_due = self._retry_at is not None and now >= self._retry_at
        if self._done.issuperset(ready) and settings == self._done_with and not is_due:
            return None
        summary = execute(
            contract,
            Command.WATCH,
            lambda run: run_layers(run, stream or Files(ready, self._sources())),
            self._options,
            self._reporter,
            self._engine,
        )
        self._done, self._done_with = {file for file in ready if file.path not in summary.waiting}, settings
        if summary.status is Status.FAILED:
            self._retry_at, self._pause = time.monotonic() + self._pause, min(2 * self._pause, _LAST_RETRY_SECONDS)
        else:
            self._retry_at, self._pause = None, _FIRST_RETRY_SECONDS
        return summary

    def _is_at_rest(self, file: Found, now: float) -> bool:
        # By this machine's clock, or by the file's own if that is sure to be older.
        age = max(now - self._first_seen[file], time.time() - file.changed_at - _CLOCK_SKEW_SECONDS)
        return age >= self._pace.settle and not is_being_written(file.path)
