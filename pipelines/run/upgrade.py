"""Carrying on a lake of format 1. Its ledger gains the new fields with its next commit."""

from dataclasses import replace

from sluice.bronze.late_raw import search_for_raw_forms
from sluice.lakehouse.gates import SAME_NAME
from sluice.lakehouse.ledger.deliveries import State
from sluice.lakehouse.run import Run
from sluice.silver.modes.known_names import WAYS_OUT


def upgrade(run: Run, stored_format: int) -> None:
    accepted = {each.path: each.delivery for each in run.ledger.in_state(State.ACCEPTED) if not each.parent}
    # Format 1 would have let these replace the file of their name, on no evidence.
    undecided = [
        replace(
            each,
            state=State.HELD,
            seen=run.ledger.next_arrival + number,
            stopped_by=[*each.stopped_by, SAME_NAME],
            cause=f"It has the name of the delivery {accepted[each.path]}. {WAYS_OUT}",
        )
        for number, each in enumerate(run.ledger.in_state(State.PENDING, State.HELD))
        if not (each.seen or each.period or each.parent) and each.rows is not None and each.path in accepted
    ]
    if undecided or stored_format == 1:
        run.record(undecided)
    if stored_format == 1:
        search_for_raw_forms(run)
