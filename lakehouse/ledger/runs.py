"""One row per run. It is written when the run starts and replaced when it ends, so a run that died still shows."""

import contextlib
import json
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import Any

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import GateResult
from sluice.lakehouse.ledger.contracts import keep_contract
from sluice.lakehouse.ledger.records import Records
from sluice.lakehouse.storage.lock import lock_at
from sluice.lakehouse.tables.data_files import DataFile
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import ABSENT, Author


class Status(StrEnum):
    RUNNING = "running"
    PUBLISHED = "published"
    UNCHANGED = "unchanged"
    ABORTED = "aborted"
    FAILED = "failed"

    @property
    def exit_code(self) -> int:
        return {Status.PUBLISHED: 0, Status.UNCHANGED: 0, Status.ABORTED: 2}.get(self, 1)


class Command(StrEnum):
    RUN = "run"
    BRONZE = "bronze"
    SILVER = "silver"
    GOLD = "gold"
    WATCH = "watch"
    REDRIVE = "redrive"
    DISMISS = "dismiss"
    WITHDRAW = "withdraw"
    RELEASE = "release"  # of a held file, from the console
    RESTORE = "restore"
    MAINTAIN = "maintain"
    ERASE = "erase"

    @property
    def may_start_a_feed(self) -> bool:
        return self in (Command.RUN, Command.BRONZE, Command.WATCH)

    @property
    def is_unattended(self) -> bool:
        return self.may_start_a_feed or self in (Command.SILVER, Command.GOLD)


@dataclass(frozen=True)
class RunRecord:
    run_id: str
    command: Command
    status: Status
    user: str
    engine: str
    contract_digest: str
    started_at: datetime
    ended_at: datetime | None = None
    period: str | None = None
    note: str | None = None
    waived: list[str] = field(default_factory=list)
    message: str | None = None
    input: int = 0
    good: int = 0
    quarantined: int = 0
    # JSON, as in RUN_SUMMARY.
    gates: str = "[]"
    deliveries: str = "[]"
    versions: str = "{}"
    rows_left: int = 0  # silver
    moves: list[str] = field(default_factory=list)  # how many left or moved, and why

    @property
    def is_stopped(self) -> bool:
        return self.status in (Status.ABORTED, Status.FAILED)

    @property
    def died(self) -> bool:
        return self.status is Status.FAILED and self.ended_at is None

    @property
    def ending(self) -> str:
        return "died" if self.died else self.status.value

    @property
    def gate_results(self) -> list[GateResult]:
        return list(map(GateResult.from_json, json.loads(self.gates)))

    @property
    def files(self) -> list[dict[str, Any]]:
        return list(json.loads(self.deliveries))

    @property
    def table_versions(self) -> dict[str, dict[str, int | None]]:
        return dict(json.loads(self.versions))


class RunLog:
    def __init__(self, lake: Lake) -> None:
        self._lake, self._records = lake, Records(lake.runs, RunRecord)
        self._started: list[DataFile] = []

    @cached_property
    def runs(self) -> list[RunRecord]:
        return sorted(self._records.read(), key=lambda run: run.started_at)

    def seen_from_outside(self) -> list[RunRecord]:
        """For a reader without the lock. A run that is open while nobody holds that has died."""
        unfinished = {run.run_id for run in self.runs if run.status is Status.RUNNING}
        if not unfinished or lock_at(self._lake.lock).is_held():
            return self.runs
        # It may have ended since it was read.
        for table in (self._lake.runs, *self._lake.data_tables):
            table.refresh()
        runs = RunLog(self._lake).runs
        return [
            self._as_dead(run) if run.run_id in unfinished and run.status is Status.RUNNING else run for run in runs
        ]

    def find(self, text: str) -> RunRecord:
        """By its id, either part of that, or `last`."""
        runs, text = self.seen_from_outside(), text.strip()
        named = [run for run in runs if any(e.startswith(text.lower()) for e in (run.run_id.lower(), run.run_id[-8:]))]
        found = runs[-1:] if text == "last" else named
        if len(found) != 1:
            raise SluiceError(f"{text} names {len(found) or 'no'} runs. Give an id from `sluice audit history`.")
        return found[0]

    def last_good_contract(self) -> str | None:
        """The digest of the last run's contract, if that run ended well."""
        commit = next((each for each in self._lake.runs.history() if not each.is_upkeep), None)
        return commit.facts.get("contract") if commit else None

    def start(self, author: Author, run: RunRecord) -> bool:
        """Whether the run before it died."""
        if died := bool(self._lake.runs.mark("open")):
            self._close_dead_run(author)
        is_new = self.last_good_contract() != run.contract_digest
        self._started = self._records.append(author, [run], marks={"open": 1}, alone=True)
        if is_new:
            keep_contract(self._lake, author)
        self.__dict__.pop("runs", None)
        return died

    def finish(self, author: Author, run: RunRecord) -> None:
        facts = {"contract": run.contract_digest} if run.status.exit_code == 0 else {}
        # An erasure may have written its file again, or another tool merged it with others.
        started = self._started if set(self._started) <= set(self._lake.runs.files()) else self._open_file()
        others = [] if started == self._started else [e for e in self._records.read(started) if e.run_id != run.run_id]
        self._records.append(author, [*others, run], started, {"open": 0}, facts)
        self.__dict__.pop("runs", None)

    def _close_dead_run(self, author: Author) -> None:
        """The caller holds the lock, so a run that is still open is dead."""
        if files := self._open_file():
            closed = [self._as_dead(run) if run.status is Status.RUNNING else run for run in self._records.read(files)]
            self._records.append(author, closed, files, alone=True)

    def _open_file(self) -> list[DataFile]:
        files = ([file] for file in self._lake.runs.files())
        return next((own for own in files if any(run.status is Status.RUNNING for run in self._records.read(own))), [])

    def _as_dead(self, run: RunRecord) -> RunRecord:
        versions = run.table_versions
        for table in self._lake.data_tables:
            if table.name not in versions:
                continue
            with contextlib.suppress(SluiceError):  # An auditor may not read every table.
                before = versions[table.name]["before"]
                own = [
                    c.version
                    for c in table.commits_since(ABSENT if before is None else before)
                    if c.run_id == run.run_id
                ]
                versions[table.name]["after"] = max(own, default=before)
        message = "The process died before the run ended."
        return replace(run, status=Status.FAILED, message=message, versions=json.dumps(versions))
