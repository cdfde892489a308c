"""Lookups as the engine sees them, and the copy in the lake that shows auditors which rows a run used."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from sluice.lakehouse.engines.base import Engine
from sluice.lakehouse.tables.data_files import Layout, write_files
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import Author, Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class LookupFile:
    """A lookup's digest is cheap. Its rows are read only by a run that has work to do."""

    digest: str
    rows: Callable[[], pa.Table]


def kept_digest(table: Table) -> str | None:
    return next((commit.facts.get("digest") for commit in table.history() if not commit.is_upkeep), None)


def keep_lookups(lake: Lake, lookups: Mapping[str, LookupFile], author: Author) -> None:
    for name, lookup in lookups.items():
        table = lake.lookups[name]
        if kept_digest(table) != lookup.digest:
            layout = Layout(table.uri, lookup.rows().schema)
            files = write_files(layout, None, [lookup.rows()])
            table.commit(author, layout, files, table.files(), {"digest": lookup.digest})


def lookup_frames(engine: Engine, lookups: Mapping[str, LookupFile]) -> dict[str, DataFrame]:
    return {name: engine.frame(lookup.rows()) for name, lookup in lookups.items()}
