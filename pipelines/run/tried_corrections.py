"""What corrections would do, found with nothing committed."""

from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from sluice.gold.gates import Trial, try_tables
from sluice.gold.model import models_of
from sluice.gold.silver_rows import Silver
from sluice.lakehouse.gates import GateResult
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import read_parquet, write_files
from sluice.lakehouse.tables.lake import CORRECTS, DELIVERY, LINE, STATUS, RowStatus
from sluice.lakehouse.tables.pieces import Piece
from sluice.quarantine.closed import CLOSED
from sluice.quarantine.corrections import Corrections
from sluice.quarantine.table import ID, parse_id
from sluice.silver.gates.judgement import judge_plan
from sluice.silver.modes.base import Request
from sluice.silver.plan import make_plan
from sluice.silver.route.commit import route
from sluice.silver.tag.rows import TaggedRows

_BAD_ROWS = pa.schema([(ID, pa.string()), ("reasons", pa.list_(pa.string()))])


@dataclass(frozen=True)
class Rehearsed:
    passing: int
    bad_rows: pa.Table  # the quarantine id of each original that would come back, and the new reasons
    input_gates: list[GateResult]
    trials: list[Trial]


def rehearsed(run: Run, corrections: Corrections) -> Rehearsed:
    """They are tagged and routed as a run would do it, into scratch files."""
    judgement, lake = judge_plan(_tagged_outside_bronze(run, corrections), verdicts_if_stopped=True), run.lake
    routed, own = route(run, judgement, scratch := run.scratch()), {each.delivery.delivery for each in corrections.each}
    bad_rows = [_BAD_ROWS.empty_table()]
    for each in corrections.each:
        for verdicts in map(read_parquet, judgement.verdicts.get(each.delivery.delivery, ())):
            originals = each.rows[CORRECTS].take(pc.subtract(verdicts[LINE], 1))
            bad_rows.append(pa.table([originals, verdicts["reasons"]], _BAD_ROWS.names).cast(_BAD_ROWS))
    stored = set(lake.quarantine.files())
    before = {name: set(files) for name, files in lake.silver.files_by_partition().items()}
    anew = [
        e
        for e in routed.tagged
        if e.delivery in own or set(routed.silver.get(e.delivery, ())) != before.get(e.delivery, set())
    ]
    good = [file for each in anew for file in routed.silver.get(each.delivery, ())]
    bad = [
        Piece(name or "", f"{lake.quarantine.uri if file in stored else scratch}/{file.path}")
        for name, files in routed.quarantine.items()
        for file in files
    ]
    silver = Silver(run, {each.delivery for each in anew}, anew, good, scratch, bad)
    trials = try_tables(run, models_of(run), silver)
    gates = [result for results in judgement.gates.values() for result in results]
    return Rehearsed(
        sum(file.rows for file in good if file.partition in own), pa.concat_tables(bad_rows), gates, trials
    )


def _tagged_outside_bronze(run: Run, corrections: Corrections) -> TaggedRows:
    layout, pieces = replace(run.lake.bronze_layout, uri=run.scratch()), {}
    originals: list[tuple[str, int]] = []
    for correction in corrections.each:
        name = correction.delivery.delivery
        pieces[name] = [
            Piece(name, f"{layout.uri}/{file.path}") for file in write_files(layout, name, [correction.rows])
        ]
        originals += filter(None, map(parse_id, correction.rows[CORRECTS].to_pylist()))
    closing = [{DELIVERY: delivery, LINE: line, STATUS: RowStatus.REDRIVEN.value} for delivery, line in originals]
    plan = make_plan(run, Request([each.delivery for each in corrections.each]))
    return TaggedRows(run, plan, pieces, [pa.Table.from_pylist(closing, CLOSED)])
