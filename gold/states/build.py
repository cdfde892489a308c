"""Building the new files of current and history beside them. Files that hold no changed key stay."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.gold.model import SILVER_VERSION, Model
from sluice.gold.silver_rows import Silver
from sluice.gold.states import tasks
from sluice.gold.states.fold import Folding, Role
from sluice.gold.states.scope import SNAPSHOTS, Scope, scope_of
from sluice.gold.states.selection import in_lots
from sluice.gold.states.snapshots import Snapshots
from sluice.lakehouse.contract.model import CURRENT, HISTORY
from sluice.lakehouse.engines.base import ddl
from sluice.lakehouse.gates import GateResult
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import DataFile, Layout, write_files
from sluice.lakehouse.tables.pieces import Piece, pieces_of
from sluice.lakehouse.tables.table import ABSENT

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

FILE_ROWS = 250_000  # One changed key has its whole file written again.
_TASK_ROWS = 1_000_000
_MOST_SMALL_FILES = 8
_SAMPLES_PER_RANGE = 50

Parts = list[tuple[tasks.Part, int]]  # each with its number of rows


@dataclass(frozen=True)
class StateBuild:
    model: Model
    layout: Layout
    kept: list[DataFile]
    new: list[DataFile]
    scratch: str  # holds the new ones
    moved: list[str] | None  # files with the rows that left and entered, if not all did
    facts: Mapping[str, str]
    warning: str | None

    def whole(self, run: Run) -> DataFrame:
        own = (self.layout.uri, self.kept), (self.scratch, self.new)
        return self.read(run, [f"{folder}/{file.path}" for folder, files in own for file in files])

    def read(self, run: Run, uris: Sequence[str]) -> DataFrame:
        return run.engine.read_staged(uris, ddl(self.layout.schema))


def build_states(models: Sequence[Model], silver: Silver, is_whole: bool) -> tuple[list[StateBuild], list[GateResult]]:
    run, changes = silver.run, silver.run.contract.changes
    snapshots = Snapshots(silver) if changes and changes.snapshot else None
    new = _new_snapshots(models[0], snapshots) if snapshots else set()
    scope = Scope() if is_whole else scope_of(models, silver, snapshots, bool(new))
    layouts = {model.name: replace(run.lake.state_layout(model.name), uri=run.scratch()) for model in models}
    keys = _in_scratch(run, scope.keys) if scope.keys is not None else None
    how = Folding.of(run.contract, snapshots.timeline(scope.folded) if snapshots else None)
    written = _fold(run, _parts(silver, snapshots, scope), scope, keys, how, layouts)

    facts = {SNAPSHOTS: f"{len(snapshots.instants)} {snapshots.digest(len(snapshots.instants))}"} if snapshots else {}
    builds = []
    for model in models:
        layout, folded = layouts[model.name], [file for each in written for file in each.files[model.name]]
        kept, rest, left = _sifted(run, model, scope, keys, layout)
        moved = None if scope.keys is None else [*left, *(f"{layout.uri}/{file.path}" for file in folded)]
        kept, files = _packed(run, model, kept, [*rest, *folded], layout)
        warning = snapshots.doubts if snapshots and model.name == CURRENT else None
        builds.append(
            StateBuild(model, replace(layout, uri=model.table.uri), kept, files, layout.uri, moved, facts, warning)
        )
    if not (snapshots and written and scope.keys is None):
        return builds, []
    entered, deleted = (np.sum([getattr(each, name) for each in written], 0) for name in ("entered", "deleted"))
    return builds, list(snapshots.judged(new, entered, deleted))


def _new_snapshots(model: Model, snapshots: Snapshots) -> set[Any]:
    """Those that a file has brought, or that a correction has made up, since the last build."""
    silver = snapshots.silver
    known = silver.run.ledger.accepted_at(int(model.last_facts.get(SILVER_VERSION, ABSENT)))
    before, of_files, of_corrections = set[Any](), set[Any](), set[Any]()
    for name, instants in snapshots.of_deliveries.items():
        (before if name in known else of_corrections if silver.deliveries[name].parent else of_files).update(instants)
    return of_files | (of_corrections - before)


def _in_scratch(run: Run, rows: pa.Table) -> str | None:
    layout = Layout(run.scratch(), rows.schema)
    return next((f"{layout.uri}/{file.path}" for file in write_files(layout, None, [rows])), None)


def _parts(silver: Silver, snapshots: Snapshots | None, scope: Scope) -> Parts:
    run, parts = silver.run, Parts()

    def add(folder: str, file: DataFile, role: Role) -> None:
        pieces = pieces_of(folder, file)
        parts.extend(((piece, role), file.rows // len(pieces)) for piece in pieces)

    newer = {piece.uri for piece in scope.pieces}
    for folder, file in silver.located:
        if not scope.folded or f"{folder}/{file.path}" in newer:
            add(folder, file, Role.CHANGE)
    for name, table in run.lake.states.items() if scope.folded else ():
        for file in table.files():
            add(table.uri, file, Role.OPEN_STATE if name == HISTORY else Role.NEWEST_ROW)
    if snapshots:
        bad, column = snapshots.bad_keys, snapshots.column
        bad = bad.filter(pc.is_in(bad[column.name], pa.array(snapshots.instants[scope.folded :], column.type)))
        parts += [((Piece("", uri), Role.BAD_ROW), bad.num_rows) for uri in [_in_scratch(run, bad)] if uri]
    return parts


def _fold(
    run: Run, parts: Parts, scope: Scope, keys: str | None, how: Folding, layouts: Mapping[str, Layout]
) -> list[tasks.Written]:
    if scope.keys is not None and not keys:
        return []
    lots, schema = list(in_lots(parts, _TASK_ROWS)), run.lake.silver_layout.schema
    ranges = _ranges(run, lots, sum(rows for _, rows in parts), scope)
    deals = [tasks.Deal(lot, schema, keys, ranges, f"{run.scratch()}/dealt.arrow") for lot in lots]
    sizes = run.engine.each(tasks.deal, deals)
    dealt = ([each.uri for each, own in zip(deals, sizes, strict=True) if own[at]] for at in range(len(ranges)))
    return run.engine.each(
        tasks.fold_a_range, [tasks.Fold(own, at, how, layouts) for at, own in enumerate(dealt) if own]
    )


def _ranges(run: Run, lots: Sequence[Sequence[tasks.Part]], rows: int, scope: Scope) -> tasks.Ranges:
    key = pa.schema(map(run.lake.silver_layout.schema.field, run.contract.key))
    if scope.keys is not None:
        known = sum(file.rows for file in run.lake.states[CURRENT].files())
        rows = min(rows, rows * scope.keys.num_rows // max(known, 1))
    if (count := math.ceil(rows / FILE_ROWS)) < 2:
        return tasks.Ranges(key[0].name, pa.array([], key[0].type))
    if (found := scope.keys) is None:
        every = max(FILE_ROWS // _SAMPLES_PER_RANGE, 1)
        found = pa.concat_tables(run.engine.each(tasks.sample, [tasks.Sampling(lot, key, every) for lot in lots]))
    lead = max(key.names, key=lambda name: pc.count_distinct(found[name]).as_py())
    values = found[lead].combine_chunks().sort()
    return tasks.Ranges(lead, values.take(np.arange(1, count) * len(values) // count).unique())


def _sifted(
    run: Run, model: Model, scope: Scope, keys: str | None, layout: Layout
) -> tuple[list[DataFile], list[DataFile], list[str]]:
    """The table's files that stay, new files with the other rows that stay, and files with the rows that leave."""
    files = {f"{model.table.uri}/{file.path}": file for file in model.table.files()}
    if not (keys or (scope.folded and model.name == HISTORY)):
        return [] if scope.keys is None else list(files.values()), [], []
    taken, lots = replace(layout, uri=run.scratch()), in_lots(((uri, e.rows) for uri, e in files.items()), FILE_ROWS)
    results = run.engine.each(tasks.sift, [tasks.Sift(lot, keys, layout, taken, FILE_ROWS) for lot in lots])
    done = {uri: parts for result in results for uri, parts in result.items()}
    return (
        [file for uri, file in files.items() if uri not in done],
        [file for rest, _ in done.values() for file in rest],
        [f"{taken.uri}/{file.path}" for _, left in done.values() for file in left],
    )


def _packed(
    run: Run, model: Model, kept: list[DataFile], new: list[DataFile], layout: Layout
) -> tuple[list[DataFile], list[DataFile]]:
    """Small files are merged as they pile up."""
    located = [*((model.table.uri, file) for file in kept), *((layout.uri, file) for file in new)]
    small = {file: f"{folder}/{file.path}" for folder, file in located if file.rows < FILE_ROWS / 4}
    if len(small) <= _MOST_SMALL_FILES:
        return kept, new
    lots = in_lots(((uri, file.rows) for file, uri in small.items()), FILE_ROWS)
    merged = [
        file for files in run.engine.each(tasks.pack, [tasks.Pack(lot, layout) for lot in lots]) for file in files
    ]
    return [file for file in kept if file not in small], [*(file for file in new if file not in small), *merged]
