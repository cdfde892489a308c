"""Publishing tables that passed their gates: all are written and counted, then committed, then read back."""

from collections.abc import Sequence
from typing import Any

from sluice.gold.build import Build
from sluice.gold.gates import ROWS, Trial, side_totals
from sluice.gold.model import SILVER_VERSION
from sluice.gold.partition_files import PartitionWrite, write_partitions
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import agree, json_value, reconcile
from sluice.lakehouse.run import Run
from sluice.lakehouse.stops import stop
from sluice.lakehouse.tables.data_files import DataFile
from sluice.lakehouse.tables.lookups import keep_lookups


def publish(run: Run, trials: Sequence[Trial]) -> None:
    passed = [(trial.built, trial.totals) for trial in trials if trial.built and trial.totals]
    written = run.engine.each(write_partitions, [PartitionWrite(built.staged, built.layout) for built, _ in passed])
    for (built, gated), files in zip(passed, written, strict=True):
        counted = reconcile("recon.rows_written", sum(file.rows for file in files), gated[ROWS], built.gold.table.name)
        if counted.stops:
            run.findings.gates.append(counted)
            raise stop(run, [counted], "Gold is untouched.")
    keep_lookups(run)
    before = {built.gold.table: built.gold.table.version for built, _ in passed}
    try:
        for (built, _), files in zip(passed, written, strict=True):
            _commit(run, built, files)
        for built, gated in passed:
            _read_back(run, built, gated)
    except _ReadOtherwise:
        for table, version in before.items():
            table.restore(run.author, version, {"takes_back_to": str(version)})
        raise


class _ReadOtherwise(SluiceError):
    pass


def _commit(run: Run, built: Build, files: list[DataFile]) -> None:
    table, touched = built.gold.table, built.scope.touched
    if built.gold.built_from is None and built.partitioning and built.partitioning.notice:
        run.tell(built.partitioning.notice)
    replaced = [file for file in table.files() if touched is None or file.partition in touched]
    facts = {SILVER_VERSION: str(run.lake.silver.version), **built.gold.facts}
    facts |= {f"{lookup.name}_version": str(lookup.version) for lookup in run.lake.lookups.values()}
    table.commit(run.author, built.layout, files, replaced, facts)


def _read_back(run: Run, built: Build, gated: dict[str, Any]) -> None:
    """Through the engine's own Delta reader, which shares no code with what wrote the commit."""
    table = built.gold.table
    published = run.engine.read_table(table.uri, table.version)
    found = side_totals(run, built.gold, built.within(published, built.scope.touched), "gold", built.inputs)
    if differing := [name for name in gated if not agree(found[name], gated[name])]:
        raise _ReadOtherwise(
            f"{table.name} read back otherwise than it was written ({differing[0]}), and gold was taken back."
        )
    run.findings.buckets += found[ROWS]
    run.findings.read_back[built.gold.name] = {
        "version": table.version,
        SILVER_VERSION: run.lake.silver.version,
        "partitions": len({file.partition for file in table.files()}) if built.partitioning else None,
        **{name: json_value(value) for name, value in found.items()},
    }
