"""Publishing tables that passed their gates: all are written and counted, then committed, then read back."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sluice.gold.build import Build
from sluice.gold.gates import ROWS, Trial, gold_totals, masked, results_of, stops_among
from sluice.gold.model import SILVER_VERSION
from sluice.gold.partition_files import PartitionWrite, write_partitions
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import agree, json_value, reconcile
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.run import Run
from sluice.lakehouse.stops import GOLD_UNTOUCHED, stopped
from sluice.lakehouse.tables.data_files import DataFile, enter_file
from sluice.lakehouse.tables.lookups import keep_lookups

if TYPE_CHECKING:
    from sluice.gold.states.build import StateBuild


def publish(run: Run, trials: Sequence[Trial]) -> Outcome:
    """All of them, or none."""
    gated = Outcome(results_of(trials))
    passed = [(trial.built, trial.totals) for trial in trials if isinstance(trial.built, Build) and trial.totals]
    states = [trial.built for trial in trials if trial.built and not isinstance(trial.built, Build)]
    if stops_among(trials):
        return stopped(run.contract.feed, gated, GOLD_UNTOUCHED)
    written = [_written(run, built) for built, _ in passed]
    for (built, totals), files in zip(passed, written, strict=True):
        counted = reconcile("recon.rows_written", sum(file.rows for file in files), totals[ROWS], built.gold.scope())
        if counted.stops:
            return stopped(run.contract.feed, gated + Outcome([counted]), GOLD_UNTOUCHED)
    keep_lookups(run.lake, run.lookups, run.author)
    entered = [
        run.engine.each(functools.partial(enter_file, built.scratch, built.layout), built.new) for built in states
    ]
    before = {trial.model.table: trial.model.table.version for trial in trials}
    try:
        for state, files in zip(states, entered, strict=True):
            _commit_states(run, state, files)
        for (built, _), files in zip(passed, written, strict=True):
            _commit(run, built, files)
        return gated + Outcome(read_back={built.gold.name: _read_back(run, built, totals) for built, totals in passed})
    except _ReadOtherwise:
        for table, version in before.items():
            table.restore(run.author, version, {"takes_back_to": str(version)})
        raise


class _ReadOtherwise(SluiceError):
    pass


def _written(run: Run, built: Build) -> list[DataFile]:
    lots = [[uri] for uri in built.staged] if run.engine.slots else [built.staged]
    tasks = [PartitionWrite(lot, built.layout, share) for share, lot in enumerate(lots)]
    return [file for files in run.engine.each(write_partitions, tasks) for file in files]


def _commit_states(run: Run, built: StateBuild, files: list[DataFile]) -> None:
    table = built.model.table
    replaced = set(table.files()).difference(built.kept)
    table.commit(run.author, built.layout, files, replaced, {**built.model.facts, **built.facts})
    if built.warning:
        run.tell(built.warning)


def _commit(run: Run, built: Build, files: list[DataFile]) -> None:
    table, touched = built.gold.table, built.scope.touched
    if built.gold.built_from is None and built.partitioning and built.partitioning.notice:
        run.tell(built.partitioning.notice)
    if built.gold.built_from is None and built.gold.hides_its_partitions:
        run.tell(
            f"{table.name} is not partitioned, because the names of its folders might show sensitive values. "
            "If they cannot, list the column under `safe`."
        )
    replaced = [file for file in table.files() if touched is None or file.partition in touched]
    table.commit(run.author, built.layout, files, replaced, built.gold.facts)


def _read_back(run: Run, built: Build, gated: dict[str, Any]) -> dict[str, Any]:
    """Through the engine's own Delta reader, which shares no code with what wrote the commit."""
    table = built.gold.table
    published = run.engine.read_table(table.uri, table.version)
    found = gold_totals(run.contract, built.gold, built.within(published, built.scope.touched), built.inputs)
    if differing := [name for name in gated if not agree(found[name], gated[name])]:
        raise _ReadOtherwise(
            f"{table.name} read back otherwise than it was written ({differing[0]}), and gold was taken back."
        )
    return {
        "version": table.version,
        SILVER_VERSION: run.lake.silver.version,
        "partitions": len({file.partition for file in table.files()}) if built.partitioning else None,
        **{name: json_value(value) for name, value in masked(built.gold, found).items()},
    }
