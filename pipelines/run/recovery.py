"""Takes back the commits of a run that died before the ledger settled them."""

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.table import Table


def recover(run: Run, repair: bool = False) -> None:
    """With `repair`, commits made by hand are taken back too."""
    undone = False
    for table in run.lake.row_tables:
        settled = run.ledger.settled_version(table)
        if table.version < settled:
            raise SluiceError(
                f"The ledger expects version {settled} of {table.uri}, which is not there. "
                "Put the table back, or check quarantine.root in the contract."
            )
        commits = [commit for commit in table.commits_since(settled) if not commit.is_upkeep]
        by_hand = [commit for commit in commits if commit.run_id is None]
        if by_hand and not repair:
            raise SluiceError(
                f"Version {by_hand[-1].version} of {table.name} was not written by Sluice, so nothing is built on it. "
                f"To take it back: {run.command_line('maintain', '--repair')}"
            )
        if commits and not run.lake.deliveries.snapshot():
            _refuse_if_the_ledger_is_lost(run, table.name, {commit.run_id for commit in commits})
        if commits and not (table.files() == table.files(settled) and _same_shape(table, settled)):
            table.restore(run.author, settled, {"takes_back_to": str(settled)})
            run.tell(f"Took back an unfinished change to {table.name}.")
        undone = undone or bool(commits)
    if undone:
        run.ledger.record(run.author, [])


def _same_shape(table: Table, version: int) -> bool:
    layout = table.layout(version)
    return layout is None or table.has_shape(layout)


def _refuse_if_the_ledger_is_lost(run: Run, name: str, writers: set[str | None]) -> None:
    died = {record.run_id for record in run.log.runs if record.status.exit_code == 1}
    if not writers <= died:
        raise SluiceError(f"{name} holds rows, but {run.lake.deliveries.uri} is gone. Put the ledger back first.")
