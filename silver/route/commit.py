"""Writing a judged plan: files first, then the count of what was really written, then the commits."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import pyarrow.compute as pc

from sluice.lakehouse.contract.model import digest_of
from sluice.lakehouse.gates import GateResult, GateScope, ScopeKind, reconcile
from sluice.lakehouse.ledger.deliveries import Delivery
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import DataFile
from sluice.lakehouse.tables.lake import DELIVERY, Lake, RowStatus
from sluice.lakehouse.tables.pieces import Piece
from sluice.quarantine.closed import CLOSED
from sluice.quarantine.table import Closing, close_rows, layout_of
from sluice.silver.gates.judgement import Judgement
from sluice.silver.plan import Plan
from sluice.silver.route.additions import additions_of
from sluice.silver.route.labels import Labelling, Labels, label
from sluice.silver.route.split import Copy, Split, can_be_copied, route_piece
from sluice.silver.tag.rows import bronze_pieces

ACCOUNTED = "recon.good_plus_quarantined"
Files = dict[str | None, list[DataFile]]


@dataclass(frozen=True)
class Routed:
    """The whole of both tables, as they will be."""

    silver: Files
    quarantine: Files
    tagged: list[Delivery]  # with their new counts


def route(run: Run, judgement: Judgement, scratch: str | None = None) -> Routed:
    """For a dry run, the new files are written under `scratch`."""
    plan, lake, layout = judgement.plan, run.lake, layout_of(run.lake)
    layouts = [replace(each, uri=scratch or each.uri) for each in (lake.silver_layout, layout)]
    silver, quarantine = lake.silver.files_by_partition(), lake.quarantine.files_by_partition()
    # Under new columns, the rows of deliveries that left are written again as well.
    is_reshaped = not lake.quarantine.has_shape(layout)
    gone = [run.ledger.deliveries[name] for name in quarantine if name and name not in plan.current and is_reshaped]
    pieces = bronze_pieces(lake.bronze, [each.delivery for each in gone])
    pieces |= {each.delivery: judgement.pieces[each.delivery] for each in plan.to_tag}
    labels, additions = _labels(run, judgement, pieces), additions_of(run, plan.to_tag, pieces, judgement.derived)

    tasks: list[Split | Copy] = []
    tagged = []
    for delivery in (*plan.to_tag, *gone):
        name, found = delivery.delivery, labels[delivery.delivery]
        bad_lines = digest_of(run.contract.reading_digest, found.lines_digest, *run.contract.shaping)
        if name in plan.current:
            tagged.append(
                replace(delivery, duplicates=found.duplicates, conflicts=found.conflicts, bad_lines=bad_lines)
            )
        keeps_silver = name not in plan.current or (bad_lines == delivery.bad_lines and name in silver)
        if keeps_silver and found.are_as_before and not is_reshaped:
            continue
        quarantine.pop(name, None)
        if not keeps_silver:
            silver.pop(name, None)
        is_whole = not (found.count or keeps_silver or additions[name])
        if is_whole and pieces[name] and can_be_copied(pieces[name][0]):
            tasks.append(Copy(pieces[name][0], layouts[0]))
        else:
            own = layouts[0], layouts[1], not keeps_silver, run.contract.arrow_schema, additions[name]
            tasks += (Split(piece, found.files, delivery.path, *own) for piece in pieces[name])
    for good, bad in run.engine.each(route_piece, tasks):
        for table, files in ((silver, good), (quarantine, bad)):
            for file in files:
                table.setdefault(file.partition, []).append(file)

    if not scratch:
        _close_leaving(run, plan, quarantine)
    silver = {name: files for name, files in silver.items() if name in plan.current}
    counted = [replace(d, good=_rows(silver, d), quarantined=_rows(quarantine, d)) for d in tagged]
    return Routed(silver, quarantine, counted)


def _labels(run: Run, judgement: Judgement, pieces: dict[str, list[Piece]]) -> dict[str, Labels]:
    plan, closed = judgement.plan, judgement.closed
    table, now = run.lake.quarantine, datetime.now(UTC)
    earlier = defaultdict(list, table.files_by_partition())
    with_closed = set(closed[DELIVERY].unique().to_pylist())
    tasks = {
        name: Labelling(
            judgement.verdicts.get(name, []) if name in plan.current else None,
            [f"{table.uri}/{file.path}" for file in earlier[name]],
            closed.filter(pc.equal(closed[DELIVERY], name)) if name in with_closed else CLOSED.empty_table(),
            pieces[name],
            run.author.run_id,
            now,
            run.scratch(),
        )
        for name in pieces
    }
    with_rows = [name for name, task in tasks.items() if task.verdicts or task.earlier]
    found = dict(zip(with_rows, run.engine.each(label, [tasks[name] for name in with_rows]), strict=True))
    return {name: found.get(name, Labels.none()) for name in tasks}


def _close_leaving(run: Run, plan: Plan, quarantine: Files) -> None:
    leaving, now = [delivery for delivery in plan.leaving if delivery.delivery in quarantine], datetime.now(UTC)
    tasks = [
        Closing(layout_of(run.lake), quarantine[each.delivery], RowStatus.SUPERSEDED, run.author.user, now, each.cause)
        for each in leaving
    ]
    quarantine.update(zip((each.delivery for each in leaving), run.engine.each(close_rows, tasks), strict=True))


def _rows(files: Files, delivery: Delivery) -> int:
    return sum(file.rows for file in files.get(delivery.delivery, ()))


def accounted(lake: Lake, plan: Plan, routed: Routed) -> GateResult:
    """Rows in the files of silver and quarantine against rows in bronze's, for the whole and for each delivery."""
    bronze = lake.bronze.files_by_partition()
    involved = plan.involved
    written = {name: _rows(routed.silver, each) + _rows(routed.quarantine, each) for name, each in involved.items()}
    for name, delivery in involved.items():
        if not written[name] == _rows(bronze, delivery) == delivery.rows:
            return replace(
                reconcile(ACCOUNTED, written[name], delivery.rows, GateScope(ScopeKind.FILE, delivery.label)),
                passed=False,
            )
    return reconcile(ACCOUNTED, sum(written.values()), sum(_rows(bronze, each) for each in involved.values()))


def commit_routed(run: Run, routed: Routed) -> None:
    lake, facts = run.lake, {name: value for link in run.links_of_rules for name, value in link.facts.items()}
    for table, layout, wanted in (
        (lake.quarantine, layout_of(lake), routed.quarantine),
        (lake.silver, lake.silver_layout, routed.silver),
    ):
        files = [file for partition in wanted.values() for file in partition]
        if not table.has_shape(layout) or {file.path for file in files} != {file.path for file in table.files()}:
            table.commit(run.author, layout, files, table.files(), facts)
