"""Lookups as the engine sees them, and the copy in the lake that shows auditors which rows a run used."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pyarrow as pa

from sluice.lakehouse.tables.data_files import Layout, read_parquet, write_files
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import Author, Table


@dataclass(frozen=True)
class LookupFile:
    """A lookup's digest is cheap. Its rows are read only by a run that has work to do."""

    digest: str
    rows: Callable[[], pa.Table]


def kept_digest(table: Table) -> str | None:
    return table.facts_at(table.version).get("digest")


def keep_lookups(lake: Lake, lookups: Mapping[str, LookupFile], author: Author) -> None:
    for name, lookup in lookups.items():
        if kept_digest(lake.lookups[name]) != lookup.digest:
            keep_lookup(lake.lookups[name], lookup, author)


def keep_lookup(table: Table, lookup: LookupFile, author: Author) -> None:
    layout = Layout(table.uri, lookup.rows().schema)
    table.commit(author, layout, write_files(layout, None, [lookup.rows()]), table.files(), {"digest": lookup.digest})


def kept_lookups(lake: Lake, facts: Mapping[str, str] | None = None) -> dict[str, LookupFile]:
    """The lookups from the lake: at the versions that `facts` name, or else the newest."""
    kept = {}
    for name, table in lake.lookups.items():
        version = table.newest_alike(int((facts or {}).get(f"{table.name}_version", table.version)))
        if table.snapshot(version):
            kept[name] = LookupFile(table.facts_at(version).get("digest", ""), functools.partial(_rows, table, version))
    return kept


def _rows(table: Table, version: int) -> pa.Table:
    layout = table.layout(version)
    assert layout
    return pa.concat_tables(
        read_parquet(f"{table.uri}/{file.path}").cast(layout.schema) for file in table.files(version)
    )
