"""The last step of an erasure, and the only one that cannot be taken back: deleting files, and mending logs."""

from collections.abc import Collection, Sequence

from sluice.lakehouse import storage
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import digest_in_name
from sluice.lakehouse.tables.table import Table
from sluice.pipelines.erase.logs import LogScrubber
from sluice.pipelines.erase.texts import Scrubber, with_texts
from sluice.pipelines.erase.versions import Doomed, built_tables, every, stored_files
from sluice.pipelines.run.maintain import remove_unclaimed_raw_forms


def purge(run: Run, doomed: Sequence[Doomed], scrubber: Scrubber) -> None:
    lake, paths = run.lake, {each.table.name: each.paths for each in doomed}
    tables = [*lake.row_tables, *every(lake, "lookups"), *built_tables(lake)]
    for table in (*tables, *with_texts(run)):
        # Alerts have a writer of their own, whose new file may not be in the log yet.
        _delete(table, {*paths.get(table.name, ()), *(() if table is lake.alerts else _strays(table))})
    remove_unclaimed_raw_forms(lake, run.ledger)
    for table in (table for table in tables if table.snapshot()):
        _scrub_the_log(run, table, scrubber)
    storage.empty_folder(lake.scratch)


def _strays(table: Table) -> list[str]:
    """A run died before it committed them."""
    logged = table.file_history()
    return [
        path for path in stored_files(table) if path not in logged and (digest_in_name(path) or path.endswith(".tmp"))
    ]


def _delete(table: Table, paths: Collection[str]) -> None:
    """With the folders that are then empty, since their names may be values."""
    for path in paths:
        storage.remove_file(f"{table.uri}/{path}")
    in_use = {path.partition("/")[0] for path in stored_files(table)}
    for folder in (name for name in storage.list_folders(table.uri) if "=" in name and name not in in_use):
        storage.remove_folder(f"{table.uri}/{folder}")


def _scrub_the_log(run: Run, table: Table, scrubber: Scrubber) -> None:
    present = set(stored_files(table))
    LogScrubber(
        lambda path: path not in present and run.erasures.deleted(table, path),
        lambda column: scrubber.masks.may_ever_show(table, column),
        scrubber.named,
    ).scrub(table)
