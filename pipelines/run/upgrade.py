"""Carrying on a lake of format 1, whose deliveries have no name, no first row and no raw form."""

import functools
import os
from dataclasses import replace

from sluice.bronze.copies import first_row_of
from sluice.bronze.late_raw import search_for_raw_forms
from sluice.lakehouse.gates import SAME_NAME
from sluice.lakehouse.ledger.deliveries import Delivery, State
from sluice.lakehouse.run import Run
from sluice.silver.modes.known_names import WAYS_OUT


def upgrade(run: Run) -> None:
    """A second try after a crash does the rest: the names are recorded last."""
    search_for_raw_forms(run)
    older, bronze = run.ledger.of_format_1, run.lake.bronze
    files, layout = bronze.files_by_partition(), bronze.layout() or run.lake.bronze_layout
    uris = [[f"{bronze.uri}/{file.path}" for file in files.get(each.delivery, ())] for each in older]
    first_rows = run.engine.each(functools.partial(first_row_of, layout.schema), uris)
    accepted = {each.path: each.delivery for each in run.ledger.in_state(State.ACCEPTED) if not each.parent}
    run.record(
        _in_doubt(replace(each, name=os.path.basename(each.path), first_row=first), accepted.get(each.path))
        for each, first in zip(older, first_rows, strict=True)
    )


def _in_doubt(delivery: Delivery, accepted: str | None) -> Delivery:
    """Format 1 would have let a file that waits replace the accepted one of its name, on no evidence."""
    if not accepted or delivery.period or delivery.rows is None or delivery.state not in (State.PENDING, State.HELD):
        return delivery
    cause = f"It has the name of the delivery {accepted}. {WAYS_OUT}"
    return replace(delivery, state=State.HELD, stopped_by=[*delivery.stopped_by, SAME_NAME], cause=cause)
