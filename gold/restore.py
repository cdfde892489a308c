"""Putting an earlier version of a gold table back."""

from deltalake.exceptions import DeltaError

from sluice.gold.model import SILVER_VERSION
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.tables.table import Author, Table


def restore(table: Table, version: int, author: Author) -> None:
    """The new version names the silver version that the old one did, so the next run knows what it lacks."""
    table.snapshot(version)
    commit = next((commit for commit in table.history() if commit.version <= version and not commit.is_upkeep), None)
    if commit is None or commit.run_id is None or SILVER_VERSION not in commit.facts:
        raise SluiceError(f"Version {version} of {table.name} did not pass the gates. Choose one that a run published.")
    if version == table.version:
        return
    try:
        table.restore(author, version, {**commit.facts, "restores": str(version)})
    except DeltaError:
        raise SluiceError(f"Files of version {version} of {table.name} are gone. Choose a later version.") from None
