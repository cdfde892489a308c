"""Lookups as the engine sees them, and the copy in the lake that shows auditors which rows a run used."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import Layout, write_files

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def keep_lookups(run: Run) -> None:
    for name, lookup in run.lookups.items():
        table = run.lake.lookups[name]
        last = next((commit for commit in table.history() if not commit.is_upkeep), None)
        if last is None or last.facts.get("digest") != lookup.digest:
            layout = Layout(table.uri, lookup.rows().schema)
            files = write_files(layout, None, [lookup.rows()])
            table.commit(run.author, layout, files, table.files(), {"digest": lookup.digest})


def lookup_frames(run: Run) -> dict[str, DataFrame]:
    return {name: run.engine.frame(lookup.rows()) for name, lookup in run.lookups.items()}
