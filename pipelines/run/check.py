"""A dry run: the real layers, in a private lake that is thrown away."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sluice.bronze.lookups import open_lookups
from sluice.bronze.sources.choice import source_of
from sluice.bronze.sources.files import places_of
from sluice.bronze.sources.listing import find_files
from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import Contract, Level, Restriction
from sluice.lakehouse.engines.base import Engine
from sluice.lakehouse.engines.choice import choose_engine
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import SCHEMA, GateResult, GateScope, ScopeKind
from sluice.lakehouse.ledger.deliveries import State
from sluice.lakehouse.ledger.reveals import record_reveal
from sluice.lakehouse.ledger.runs import Command, RunLog, RunRecord, Status
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.lake import STATUS, Lake
from sluice.pipelines.observe import lineage
from sluice.pipelines.run import layers
from sluice.pipelines.run.check_sql import try_the_sql
from sluice.pipelines.run.marks import check_marks
from sluice.pipelines.run.options import Options, period_of, waivable_gates
from sluice.pipelines.run.reporter import Reporter
from sluice.pipelines.run.runner import Work, execute
from sluice.pipelines.run.summary import Counts, Summary
from sluice.quarantine import queries
from sluice.quarantine.selection import Selection
from sluice.quarantine.table import ID


@dataclass(frozen=True)
class Reason:
    reason: str
    rows: int
    samples: list[dict[str, Any]]


@dataclass(frozen=True)
class Report:
    files: list[str] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)
    reasons: list[Reason] = field(default_factory=list)
    gates: list[GateResult] = field(default_factory=list)
    would_stop: bool = False

    @property
    def failed_critical(self) -> list[str]:
        return list(dict.fromkeys(gate.rule for gate in self.gates if gate.stops))


@dataclass(frozen=True)
class Trial:
    """A private lake, which the feeds of one check share."""

    folder: str
    reporter: Reporter
    engine: Engine

    def run(self, contract: Contract, work: Work, options: Options) -> tuple[Summary, Lake]:
        private = contract.model_copy(update={"alerts": None, "quarantine": Restriction()})
        options = replace(options, lake=self.folder, neighbours=[options.lake])
        summary = execute(private, Command.RUN, work, options, self.reporter, self.engine)
        if summary.status is Status.FAILED:
            raise SluiceError(summary.message)
        return summary, Lake(self.folder, private, options.neighbours)


@contextlib.contextmanager
def private_lake(options: Options, reporter: Reporter) -> Iterator[Trial]:
    engine = choose_engine(options.engine, uses_s3=storage.is_remote(options.lake))
    with tempfile.TemporaryDirectory(prefix="sluice-check-") as folder, lineage.silenced(), engine.kept_running():
        yield Trial(folder, reporter, engine)


def has_files(contract: Contract, options: Options, reporter: Reporter) -> bool:
    """Whether a run that names no files would find some."""
    period = period_of(contract, options)
    if contract.period:
        return bool(period and contract.source)
    return bool(contract.stream or find_files(places_of(contract, ""), must_exist=False, tell=reporter.tell))


def check_files(
    contract: Contract, places: Sequence[str], options: Options, trial: Trial, samples: int, reveal: bool
) -> Report:
    """`options.lake` is only read, for the history of gates and for other feeds. A reveal is recorded there."""
    lake = Lake(options.lake, contract)
    history = _published_runs(lake)
    check_marks(lake, trial.reporter.tell)
    if reveal and lake.runs.snapshot():
        record_reveal(lake, "check")

    def work(run: Run) -> Iterator[Outcome]:
        run.log.runs = history
        return layers.run_layers(run, source_of(run, places), holds=False)

    # Waived gates are still measured, and the rows behind them still get their reasons.
    gates = [gate for gate in waivable_gates(contract) if gate != SCHEMA]
    summary, private = trial.run(contract, work, replace(options, waive=gates, note="check"))
    if not (summary.deliveries or places) and contract.stream:
        return check_contract(contract, options, trial)
    if not summary.deliveries:
        raise SluiceError(f"No complete file found in {', '.join(places or contract.source)}. Check the path.")
    reasons = _reasons(Reader(private, masked=not reveal), samples)
    # The advice of a gate points into the lake that is gone.
    results = [replace(gate, waived=False, advice=None) for gate in summary.gates]
    files = [delivery.path for delivery in summary.deliveries]
    return Report(files, summary.counts, reasons, results, _would_stop(summary))


def check_contract(contract: Contract, options: Options, trial: Trial) -> Report:
    """Has the engine run every expression, on a row of nulls."""
    _check_lookups(contract, dict(options.lookups or {}), trial.reporter)
    trial.run(contract, try_the_sql, replace(options, lookups=None))
    return Report()


def _published_runs(lake: Lake) -> list[RunRecord]:
    contract = lake.contract
    gates = [*contract.gates.values(), *(gate for gold in contract.gold.values() for gate in gold.gates.values())]
    if not any(gate.near_median for gate in gates):
        return []
    return [record for record in RunLog(lake).runs if record.status is Status.PUBLISHED]


def _would_stop(summary: Summary) -> bool:
    """Without a period, a file that fails is set aside, and the run stops only if no file is left."""
    scopes = {gate.scope for gate in summary.gates if not gate.passed and gate.level is Level.CRITICAL}
    if summary.status is Status.ABORTED or not scopes:
        return bool(scopes)
    accepted = {GateScope(ScopeKind.FILE, each.path) for each in summary.deliveries if each.state is State.ACCEPTED}
    return accepted <= scopes or any(scope and scope.kind is not ScopeKind.FILE for scope in scopes)


def _reasons(reader: Reader, samples: int) -> list[Reason]:
    counts: dict[str, int] = {}
    for group in queries.by_reason(reader, Selection(status=None)):
        counts[group["reason"]] = counts.get(group["reason"], 0) + group["rows"]

    def first_rows(reason: str) -> list[dict[str, Any]]:
        rows = queries.listing(reader, Selection(reason, status=None), samples) if samples else []
        return [{name: value for name, value in row.items() if name not in (ID, STATUS)} for row in rows]

    return [Reason(reason, rows, first_rows(reason)) for reason, rows in counts.items()]


def _check_lookups(contract: Contract, places: dict[str, str], reporter: Reporter) -> None:
    try:
        lookups = open_lookups(contract, places)
    except SluiceError as error:
        if places:
            raise
        # The file may exist only where the feed runs.
        reporter.tell(f"warning: {error}")
    else:
        for lookup in lookups.values():
            lookup.rows()
