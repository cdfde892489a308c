"""The record of who saw sensitive values."""

from dataclasses import dataclass
from datetime import UTC, datetime

from deltalake.exceptions import DeltaError

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.identity import current_user, new_run_id
from sluice.lakehouse.ledger.records import Records
from sluice.lakehouse.storage.lock import locked
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import Author


@dataclass(frozen=True)
class Reveal:
    user: str
    revealed_at: datetime
    command: str  # its name alone: a query's text may hold the very values
    columns: list[str]


def record_reveal(lake: Lake, command: str) -> None:
    lookups = lake.contract.lookups.items()
    others = [f"{table}.{name}" for table, lookup in lookups for name, each in lookup.columns.items() if each.sensitive]
    reveal = Reveal(current_user(), datetime.now(UTC), command, [*lake.contract.sensitive, *others])
    try:
        with locked(f"{lake.reveals.uri}/_lock", "a reveal", 10):
            lake.reveals.refresh()
            Records(lake.reveals, Reveal).append(Author(new_run_id(), reveal.user), [reveal])
    except (OSError, DeltaError):
        raise SluiceError(f"--reveal must be recorded, and this user may not write to {lake.reveals.uri}.") from None
