"""A Delta table as a source: all of its rows at first, and then each version that changes any."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, TableNotFoundError

from sluice.bronze.sources.base import Offer
from sluice.bronze.sources.delta_changes import KIND, VERSION, Path, changes_in, tables_of
from sluice.bronze.sources.staged import Stream, gap, staged
from sluice.lakehouse import storage
from sluice.lakehouse.contract.loading import beside
from sluice.lakehouse.contract.matching import Matcher
from sluice.lakehouse.contract.model import DELETED, Contract
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import GateResult
from sluice.lakehouse.reader.dialect import as_duckdb
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import batches, open_parquet

_PATH = re.compile(r"delta:.*@(?P<id>[\w-]+)/(?P<version>\d+)~(?P<stamp>\d+)")
Action = Mapping[str, Any]


@dataclass(frozen=True)
class _Read:
    uri: str
    version: int
    path: str
    scratch: str
    added: list[Action] | None  # None: the whole table
    key: list[Path] | None  # where it is read from the change data feed
    declared: list[str]  # of the columns that say what changed


class DeltaSource(Stream):
    def __init__(self, contract: Contract, place: str) -> None:
        self._contract, self._uri = contract, beside(contract, place)

    @property
    def label(self) -> str:
        return self._uri

    def position(self) -> int:
        return _opened(self._uri).version()

    def offers(self, run: Run) -> list[Offer | SluiceError | GateResult]:
        table = _opened(self._uri)
        known = list(filter(None, (_PATH.fullmatch(each.path) for each in run.ledger.deliveries.values())))
        own_id = str(table.metadata().id)[:8]
        last, stamp = max(((int(e["version"]), e["stamp"]) for e in known if e["id"] == own_id), default=(None, None))
        # A folder that was restored from a backup gives the same numbers to other commits.
        if known and (last is None or last > table.version() or self._stamp(last) not in ("0", stamp)):
            raise SluiceError(
                f"{self._uri} is not the table that this feed has read, or has lost versions. Its rows would count "
                "twice, so load it as a new feed."
            )
        match, gaps, problems = Matcher(self._contract.columns), list[GateResult](), list[SluiceError]()
        declared = [name for name in (KIND, VERSION) if match(name)]

        def task(version: int, added: list[Action] | None, is_from_the_feed: bool = False) -> _Read:
            path = f"delta:{self._uri.rpartition('/')[2]}@{own_id}/{version}~{self._stamp(version)}"
            key = self._key_in(_opened(self._uri, version)) if is_from_the_feed else None
            return _Read(self._uri, version, path, run.scratch(), added, key, declared)

        tasks = [task(table.version(), None)] if last is None else []
        for version in range(last + 1, table.version() + 1) if last is not None else ():
            if (actions := self._actions(version)) is None:
                lost = "A version is gone from its log"
                gaps = [gap(run, self._uri, lost, f"Version {version} was cleaned up before it was read.")]
                continue
            added, removed = (
                [a[kind] for a in actions if kind in a and a[kind]["dataChange"]] for kind in ("add", "remove")
            )
            if removed and (why := self._why_not_updates(version)):
                problems.append(SluiceError(f"Version {version} of {self._uri} updates or deletes rows. {why}"))
                break
            tasks += [task(version, added, bool(removed))] if added or removed else []
        if any(each.stops for each in gaps) or not tasks:
            return [*gaps, *problems]
        run.engine.warm()
        return [*gaps, *filter(None, run.engine.each(_read, tasks)), *problems]

    def _actions(self, version: int) -> list[Action] | None:
        try:
            entry = storage.open_file(f"{self._uri}/_delta_log/{version:020}.json").read()
        except FileNotFoundError:
            return None
        return [json.loads(line) for line in entry.splitlines() if line.strip()]

    def _stamp(self, version: int) -> str:
        """When it was committed, or 0 if the log no longer says."""
        told = (each["commitInfo"].get("timestamp") for each in self._actions(version) or () if "commitInfo" in each)
        return str(next(told, 0) or 0)

    def _key_in(self, table: DeltaTable) -> list[Path]:
        contract, schema = self._contract, pa.schema(table.schema().to_arrow())
        match = Matcher(contract.columns)
        paths = {match(".".join(path)): path for path in _paths_in(list(schema))}
        for name in (name for name in contract.sources_of(contract.key) if name not in paths):
            raise SluiceError(f"Version {table.version()} of {self._uri} lacks the key's {name}. Give it an alias.")
        return [paths[name] for name in contract.sources_of(contract.key)]

    def _why_not_updates(self, version: int) -> str | None:
        contract, changes = self._contract, self._contract.changes
        if not changes or changes.order or not _knows_a_delete(contract):
            return (
                "To follow that, declare the column change_type, a key, and "
                """changes: {delete_when: "change_type = 'delete'"}, without a sequence."""
            )
        if _opened(self._uri, version).metadata().configuration.get("delta.enableChangeDataFeed", "").lower() != "true":
            return "It had no change data feed then. Set delta.enableChangeDataFeed there, and load it as a new feed."
        return None


def _paths_in(fields: list[pa.Field]) -> Iterator[Path]:
    for field in fields:
        yield [field.name]
        inner = _paths_in(list(field.type)) if pa.types.is_struct(field.type) else ()
        yield from ([field.name, *path] for path in inner)


def _knows_a_delete(contract: Contract) -> bool:
    import duckdb

    column = Matcher(contract.columns)(KIND)
    if not (contract.changes and column in contract.sources_of([DELETED])):
        return False
    with contextlib.suppress(duckdb.Error):  # It reads other columns too, so only the engine can tell.
        query = f"select {as_duckdb(contract.changes.delete_when or '')} from (select 'delete' as \"{column}\")"
        return duckdb.connect(config={"enable_external_access": False}).sql(query).fetchall() == [(True,)]
    return True


def _opened(uri: str, version: int | None = None) -> DeltaTable:
    try:
        return DeltaTable(uri, version, storage.s3_options())
    except TableNotFoundError:
        raise SluiceError(f"{uri} is no Delta table. Check the contract's source.") from None


def _read(task: _Read) -> Offer | None:
    try:
        table = _opened(task.uri, task.version)
        tables = (_labelled(rows, task) for rows in _rows(table, task))
        first = next(tables, None) or _labelled(pa.schema(table.schema().to_arrow()).empty_table(), task)
        schema = pa.schema(first.schema.with_metadata({}))
        offer, rows = staged(task.path, schema, itertools.chain([first], tables), f"{task.scratch}/rows.parquet")
    except (DeltaError, FileNotFoundError, pa.ArrowException) as error:
        cause = (
            "its files are gone"
            if "not found" in str(error).lower() or isinstance(error, OSError)
            else type(error).__name__
        )
        raise SluiceError(
            f"Cannot read version {task.version} of {task.uri} ({cause}). If a VACUUM took them, load it as a new feed."
        ) from error
    return offer if rows or task.added is None else None


def _rows(table: DeltaTable, task: _Read) -> Iterator[pa.Table]:
    if task.added is None:
        return tables_of(table.scan())
    if task.key is None:
        return _added_rows(table, task)
    names = [each.name for each in table.schema().fields]
    return (rows.select([*names, KIND]) for rows in changes_in(table, task.key) if rows.num_rows)


def _added_rows(table: DeltaTable, task: _Read) -> Iterator[pa.Table]:
    schema = pa.schema(table.schema().to_arrow())
    stored = {
        (each.metadata or {}).get(b"delta.columnMapping.physicalName", each.name.encode()).decode(): each
        for each in schema
    }
    for add in task.added or ():
        if add.get("deletionVector") or (
            set(stored) != set(schema.names) and any(map(pa.types.is_nested, schema.types))
        ):
            raise SluiceError(f"Version {task.version} of {task.uri} has files that only its own engine can read.")
        path = unquote(add["path"])
        for rows in batches(open_parquet(storage.locate(path, task.uri) if ":/" in path else f"{task.uri}/{path}")):
            values = {
                name: pa.repeat(pa.scalar(text or None, pa.string()), len(rows))
                for name, text in add["partitionValues"].items()
            }
            own = {
                n: rows[n].cast(e.type) if n in rows.column_names else pa.nulls(len(rows), e.type)
                for n, e in stored.items()
            }
            yield pa.table({stored[name].name: cells for name, cells in (own | values).items()})


def _labelled(rows: pa.Table, task: _Read) -> pa.Table:
    given = {KIND: "insert", VERSION: task.version}
    for name in (name for name in task.declared if name not in rows.column_names):
        rows = rows.append_column(name, pa.repeat(given[name], rows.num_rows))
    return rows
