"""Closing rows that will never be corrected. They stay in quarantine, with who closed them and why."""

from dataclasses import replace
from datetime import UTC, datetime

from sluice.lakehouse.ledger.deliveries import Ledger, State
from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.lakehouse.tables.lake import DELIVERY, LINE, Lake, RowStatus
from sluice.lakehouse.tables.table import Author
from sluice.quarantine.selection import Selection, rows_sql
from sluice.quarantine.table import Closing, close_rows


def dismiss_rows(
    lake: Lake, ledger: Ledger, author: Author, note: str | None, reader: Reader, selection: Selection
) -> int:
    assert selection.status is RowStatus.OPEN
    chosen = reader.rows(f"select {DELIVERY}, list({LINE}) as lines {rows_sql(reader, selection)} group by 1")
    if not chosen:
        return 0
    table, layout, now = lake.quarantine, lake.quarantine.layout(), datetime.now(UTC)
    assert layout
    files = table.files_by_partition()
    tasks = [
        Closing(layout, files[each[DELIVERY]], RowStatus.DISMISSED, author.user, now, note, each["lines"])
        for each in chosen
    ]
    closed = [file for task in tasks for file in close_rows(task)]
    table.commit(author, layout, closed, [file for task in tasks for file in task.files])
    # The change that a dismissed one contradicted may now enter silver.
    is_closed = any(ledger.deliveries[each[DELIVERY]].conflicts for each in chosen)
    rivals = [each for each in ledger.in_state(State.ACCEPTED) if each.conflicts and is_closed]
    ledger.record(author, (replace(each, bad_lines=None) for each in rivals))
    return sum(len(each["lines"]) for each in chosen)
