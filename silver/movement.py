"""Which rows left silver, or moved between it and quarantine, since earlier versions of the two tables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from sluice.lakehouse.ledger.deliveries import Delivery, Ledger, State
from sluice.lakehouse.tables.data_files import DataFile, read_parquet
from sluice.lakehouse.tables.lake import LINE, Lake
from sluice.lakehouse.tables.table import ABSENT
from sluice.lakehouse.wording import counted, first_of

_VERDICT = pa.schema([(LINE, pa.int64()), ("reason", pa.string())])


@dataclass
class Movement:
    with_delivery: dict[str, int] = field(default_factory=dict)  # rows, by which delivery left and why
    to_quarantine: Counter[str] = field(default_factory=Counter)  # by the reason that they have now
    to_silver: Counter[str] = field(default_factory=Counter)  # by why they pass now

    @property
    def left(self) -> int:
        return sum(self.with_delivery.values()) + self.to_quarantine.total()

    @property
    def told(self) -> list[str]:
        lines = first_of([f"{counted(rows, 'row')} left silver {why}" for why, rows in self.with_delivery.items()])
        for moved, how in ((self.to_quarantine, "silver to quarantine"), (self.to_silver, "quarantine to silver")):
            reasons = ", ".join(first_of([f"{rows:,} {why}" for why, rows in moved.most_common()]))
            lines += [f"{counted(moved.total(), 'row')} moved from {how}: {reasons}."] if moved else []
        return lines


def movement_since(lake: Lake, ledger: Ledger, silver_version: int, quarantine_version: int) -> Movement:
    movement, settled = Movement(), ledger.settled_version(lake.quarantine)
    if lake.silver.newest_alike(silver_version) in (ABSENT, ledger.settled_version(lake.silver)):
        return movement
    quarantine_version = lake.quarantine.newest_alike(quarantine_version)
    then = {name: each for name, each in ledger.as_of(silver_version).items() if each.state is State.ACCEPTED}
    changed = dict.fromkeys(each.delivery for each in ledger.events if each.silver_version > silver_version)
    for now in (ledger.deliveries[name] for name in changed):
        before = then.get(now.delivery)
        if before and now.state is not State.ACCEPTED and before.good:
            movement.with_delivery[f"with {_named(now)}. {now.cause}"] = before.good
        elif before and now.state is State.ACCEPTED and (before.bad_lines, before.good) != (now.bad_lines, now.good):
            files = (
                lake.quarantine.files_by_partition(at).get(now.delivery, []) for at in (quarantine_version, settled)
            )
            try:
                _count_the_tagged_again(movement, before, now, *(_verdicts(lake, own) for own in files))
            except FileNotFoundError:
                # A run died before it had told of them, and an erasure has taken the earlier version since.
                movement.to_quarantine += Counter({"now fail a rule": before.good - now.good})
                movement.to_silver += Counter({"no longer fail": now.good - before.good})
        elif not before and now.state is State.ACCEPTED and now.parent in then and now.good:
            movement.to_silver["corrected by a steward"] += now.good
    return movement


def _named(delivery: Delivery) -> str:
    return delivery.label if delivery.parent else f"{delivery.label} ({delivery.delivery})"


def _count_the_tagged_again(movement: Movement, before: Delivery, now: Delivery, old: pa.Table, new: pa.Table) -> None:
    def reasons_only_in(rows: pa.Table, others: pa.Table) -> list[tuple[str, int]]:
        own = rows.filter(pc.invert(pc.is_in(rows[LINE], others[LINE].combine_chunks())))
        return [(each["values"], each["counts"]) for each in pc.value_counts(own["reason"]).to_pylist()]

    if before.part == now.part:
        bad, freed = reasons_only_in(new, old), reasons_only_in(old, new)
        movement.to_quarantine.update({f"now fail {reason}": rows for reason, rows in bad})
        if before.rows == now.rows:
            movement.to_silver.update({f"no longer fail {reason}": rows for reason, rows in freed})
        lost = before.good - sum(rows for _, rows in bad) - now.good
    else:
        lost = before.good
    if lost > 0:
        movement.with_delivery[f"because {_named(now)} is read otherwise now."] = lost


def _verdicts(lake: Lake, files: Sequence[DataFile]) -> pa.Table:
    tables = (read_parquet(f"{lake.quarantine.uri}/{file.path}", _VERDICT.names).cast(_VERDICT) for file in files)
    return pa.concat_tables([pa.Table.from_batches([], _VERDICT), *tables])
