"""Closing rows that will never be corrected. They stay in quarantine, with who closed them and why."""

from datetime import UTC, datetime

from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.lake import DELIVERY, LINE
from sluice.quarantine.queries import Selection, rows_sql
from sluice.quarantine.table import Closing, RowStatus, close_rows


def dismiss_rows(run: Run, reader: Reader, selection: Selection) -> int:
    assert selection.status is RowStatus.OPEN
    chosen = reader.rows(f"select {DELIVERY}, list({LINE}) as lines {rows_sql(reader, selection)} group by 1")
    if not chosen:
        return 0
    table, layout, now = run.lake.quarantine, run.lake.quarantine.layout(), datetime.now(UTC)
    assert layout
    files = table.files_by_partition()
    tasks = [
        Closing(layout, files[each[DELIVERY]], RowStatus.DISMISSED, run.author.user, now, run.note, each["lines"])
        for each in chosen
    ]
    closed = [file for task in tasks for file in close_rows(task)]
    table.commit(run.author, layout, closed, [file for task in tasks for file in task.files])
    run.record([])
    return sum(len(each["lines"]) for each in chosen)
