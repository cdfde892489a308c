"""A Delta table as a source: all of its rows at first, and then each version that changes any."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, TableNotFoundError

from sluice.bronze.sources.base import Offer
from sluice.bronze.sources.staged import Stream, gap, staged
from sluice.lakehouse import storage
from sluice.lakehouse.contract.loading import beside
from sluice.lakehouse.contract.matching import Matcher
from sluice.lakehouse.contract.model import DELETED, Contract
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import GateResult
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import batches, open_parquet

_PATH = re.compile(r"delta:.*@(?P<id>[\w-]+)/(?P<version>\d+)")
_KIND, _VERSION, _TIME = "_change_type", "_commit_version", "_commit_timestamp"
Action = Mapping[str, Any]


@dataclass(frozen=True)
class _Read:
    uri: str
    version: int
    path: str
    scratch: str
    added: list[Action] | None  # None: the whole table
    is_from_the_feed: bool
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
        last = max((int(each["version"]) for each in known if each["id"] == own_id), default=None)
        if known and (last is None or last > table.version()):
            raise SluiceError(
                f"{self._uri} is not the table that this feed has read, or has lost versions. Its rows would count "
                "twice, so load it as a new feed."
            )
        match, gaps, problems = Matcher(self._contract.columns), list[GateResult](), list[SluiceError]()
        declared = [name for name in (_KIND, _VERSION) if match(name)]

        def task(version: int, added: list[Action] | None, is_from_the_feed: bool = False) -> _Read:
            path = f"delta:{self._uri.rpartition('/')[2]}@{own_id}/{version}"
            return _Read(self._uri, version, path, run.scratch(), added, is_from_the_feed, declared)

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

    def _why_not_updates(self, version: int) -> str | None:
        contract, changes = self._contract, self._contract.changes
        if not changes or changes.order or Matcher(contract.columns)(_KIND) not in contract.sources_of([DELETED]):
            return (
                "To follow that, declare the column change_type, a key, and "
                """changes: {delete_when: "change_type = 'delete'"}, without a sequence."""
            )
        if _opened(self._uri, version).metadata().configuration.get("delta.enableChangeDataFeed", "").lower() != "true":
            return "It had no change data feed then. Set delta.enableChangeDataFeed there, and load it as a new feed."
        return None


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
    def read(stream: Any) -> Iterator[pa.Table]:
        reader = pa.RecordBatchReader.from_stream(stream)
        plain = pa.schema(field.with_type(_without_views(field.type)) for field in reader.schema)
        return (pa.Table.from_batches([each]).cast(plain) for each in reader if each.num_rows)

    if task.added is None:
        yield from read(table.scan())
    elif task.is_from_the_feed:
        # A key that one version deletes and inserts is there afterwards.
        for kinds in (["delete"], ["insert", "update_postimage"]):
            changes = read(table.load_cdf(task.version, task.version))
            kept = (rows.filter(pc.is_in(rows[_KIND].cast(pa.string()), pa.array(kinds))) for rows in changes)
            yield from (rows.drop_columns([_VERSION, _TIME]) for rows in kept if rows.num_rows)
    else:
        yield from _added_rows(table, task)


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
    given = {_KIND: "insert", _VERSION: task.version}
    for name in (name for name in task.declared if name not in rows.column_names):
        rows = rows.append_column(name, pa.repeat(given[name], rows.num_rows))
    return rows


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Arrow cannot filter the views that delta-rs gives."""
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(_without_views(field.type)) for field in kind)
    if pa.types.is_map(kind):
        return pa.map_(_without_views(kind.key_type), _without_views(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(_without_views(kind.value_type))
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)
