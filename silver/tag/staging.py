"""What the engine has worked out for the rows of each delivery, in scratch files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from sluice.lakehouse.derive import derive
from sluice.lakehouse.engines.workarounds import with_small
from sluice.lakehouse.run import Run
from sluice.lakehouse.sql.text import quoted
from sluice.lakehouse.tables.lake import DELIVERY, LINE
from sluice.lakehouse.tables.pieces import Piece

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def stage_by_delivery(run: Run, rows: DataFrame) -> dict[str, list[str]]:
    files = defaultdict(list)
    for file in run.engine.stage(rows, run.scratch(), by=DELIVERY):
        files[file.split("/")[-2].removeprefix(f"{DELIVERY}=")].append(file)
    return files


def stage_derived(run: Run, derived: DataFrame) -> dict[str, list[str]]:
    return stage_by_delivery(run, derived.select(DELIVERY, LINE, *(quoted(step.name) for step in run.contract.steps)))


def good_rows_derived(run: Run, pieces: Sequence[Piece], quarantined: Sequence[Piece]) -> DataFrame:
    """Those of these bronze rows that are not in quarantine. The others are not tried, since they may raise."""
    contract, own = run.contract, [(LINE, pa.int64()), (DELIVERY, pa.string())]
    rows = run.engine.read_pieces(pieces, pa.schema([*contract.arrow_schema, *own]))
    bad = run.engine.read_pieces(quarantined, pa.schema(own)).selectExpr(f"{DELIVERY} as _bad", f"{LINE} as _bad_line")
    rows = with_small(rows, bad, f"_bad = {DELIVERY} and _bad_line = {LINE}", "left")
    raising = {step.reason: "_bad is not null" for step in contract.steps}
    return derive(rows, contract, contract.steps, raising).where("_bad is null")
