"""Files that were set aside, and may be parts of snapshots whose other parts are in silver."""

from collections import defaultdict
from collections.abc import Iterable

from sluice.lakehouse.contract.matching import path_values
from sluice.lakehouse.gates import SAME_NAME
from sluice.lakehouse.ledger.deliveries import Delivery
from sluice.lakehouse.run import Run


def lacking_a_part(run: Run, accepted: Iterable[Delivery]) -> dict[str, list[Delivery]]:
    """By delivery. Its parts have its date in their paths, or else came in its run, and before it was published."""
    contract, ledger = run.contract, run.ledger
    aside = [each for each in ledger.files_set_aside if SAME_NAME not in each.stopped_by and not each.is_held_by_gold]
    if not (aside and contract.changes and contract.changes.snapshot):
        return {}
    first, sources = (
        {each.delivery: each for each in reversed(ledger.events)},
        contract.sources_of(contract.changes.order),
    )

    def dated(file: Delivery) -> list[str | None]:
        values = path_values(file.path, contract.columns)
        return [values[name] for name in sources if name in values]

    found = defaultdict(list)
    for file in (each for each in accepted if not each.parent):
        for other in (each for each in aside if each.where != file.where):
            own, theirs = first[file.delivery], first[other.delivery]
            came_with_it = own.run_id == theirs.run_id
            if dated(file) == dated(other) and (came_with_it or (dated(file) and theirs.event < own.event)):
                found[file.delivery].append(other)
    return dict(found)
