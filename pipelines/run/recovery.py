"""Takes back the commits of a run that died before the ledger settled them."""

import itertools
from collections.abc import Sequence

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.table import Commit, Table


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
        _require_to_be_unfinished(run, table, commits)
        if commits and not (table.files() == table.files(settled) and _same_shape(table, settled)):
            table.restore(run.author, settled, {"takes_back_to": str(settled)})
            run.tell(f"Took back an unfinished change to {table.name}.")
        undone = undone or bool(commits)
    if any(file.is_foreign for file in run.lake.bronze.files()):
        from sluice.bronze.line_order import put_back_in_order

        put_back_in_order(run)
    if undone:
        run.ledger.record(run.author, [])


def _same_shape(table: Table, version: int) -> bool:
    layout = table.layout(version)
    return layout is None or table.has_shape(layout)


def _require_to_be_unfinished(run: Run, table: Table, commits: Sequence[Commit]) -> None:
    """What a finished run committed is never taken back, whatever has become of the ledger."""
    writers = {commit.run_id for commit in itertools.takewhile(lambda commit: commit.run_id, reversed(commits))}
    if table is run.lake.quarantine and run.contract.quarantine.root:
        # A copy of that folder may hold another lake's later runs. Its ownership has been checked.
        writers &= {record.run_id for record in run.log.runs}
    if writers and not writers <= {record.run_id for record in run.log.runs if record.status.exit_code == 1}:
        raise SluiceError(
            f"{table.name} holds rows of finished runs that {run.lake.deliveries.uri} does not know. "
            "Put the ledger back first."
        )
