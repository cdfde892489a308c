"""The one module that commits to Delta tables.

Files are written first, then gated, then named in one commit through delta-rs. No engine commits, so none of the
write options that an engine might ignore is ever relied on.
"""

import itertools
import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema, Transaction
from deltalake.exceptions import DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from sluice.lakehouse import storage
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.tables.data_files import DataFile, Layout

FORMAT_VERSION = 3
ABSENT = -1
_FORMAT_MARK = "sluice.format"
# What other tools may do to a table without changing its rows.
_UPKEEP = ("OPTIMIZE", "VACUUM START", "VACUUM END", "SET TBLPROPERTIES")


@dataclass(frozen=True)
class Author:
    """Who commits. `confirm` raises unless they still hold the lock."""

    run_id: str
    user: str
    confirm: Callable[[], None] = field(default=lambda: None, compare=False)


@dataclass(frozen=True)
class Commit:
    version: int
    at: datetime
    operation: str
    run_id: str | None  # None where Sluice did not make it
    user: str | None
    facts: Mapping[str, str]

    @property
    def is_upkeep(self) -> bool:
        return self.operation in _UPKEEP or "upkeep" in self.facts


@dataclass(frozen=True)
class FileLife:
    added_in: int | None  # None if that log entry has expired
    removed_at: datetime | None
    moves: tuple[int, ...] = (0,)  # the versions in which it came and went, in turn

    def versions(self, newest: int) -> Iterator[int]:
        """Those that name it."""
        for came, went in itertools.zip_longest(self.moves[::2], self.moves[1::2], fillvalue=newest + 1):
            yield from range(came, went)


class Table:
    def __init__(self, name: str, uri: str, history_days: int) -> None:
        self.name, self.uri, self._history_days = name, uri, history_days
        self._snapshots: dict[int | None, DeltaTable | None] = {}
        self._files: dict[int, list[DataFile]] = {}

    def snapshot(self, version: int | None = None) -> DeltaTable | None:
        """The table at a version, or as it was when first asked for, with this object's own commits since."""
        if version not in self._snapshots:
            self._snapshots[version] = None if version == ABSENT else self._open(version)
        return self._snapshots[version]

    def _open(self, version: int | None) -> DeltaTable | None:
        if not storage.is_remote(self.uri):
            try:
                storage.info(f"{self.uri}/_delta_log")
            except PermissionError:
                raise SluiceError(f"{self.uri} is restricted. Ask to join the stewards' group.") from None
        if version is not None and not 0 <= version <= self.version:
            raise SluiceError(f"{self.name} has no version {version}. `sluice audit history` lists its versions.")
        try:
            table = DeltaTable(self.uri, version, storage.s3_options())
        except TableNotFoundError:
            return None
        if (found := table.transaction_version(_FORMAT_MARK) or 0) > FORMAT_VERSION:
            raise SluiceError(
                f"{self.uri} has format {found}, and this release reads {FORMAT_VERSION}. Upgrade Sluice."
            )
        return table

    def refresh(self) -> None:
        self._snapshots.pop(None, None)

    @property
    def version(self) -> int:
        table = self.snapshot()
        return table.version() if table else ABSENT

    def layout(self, version: int | None = None) -> Layout | None:
        if not (table := self.snapshot(version)):
            return None
        return Layout(self.uri, _arrow(table.schema()), next(iter(table.metadata().partition_columns), None))

    def has_shape(self, layout: Layout) -> bool:
        found = self.layout()
        wanted = _arrow(Schema.from_arrow(layout.schema))
        return bool(found and found.partition_column == layout.partition_column and found.schema.equals(wanted))

    def mark(self, name: str) -> int | None:
        """A number that a commit left in the table's state, where it outlives the commit's log entry."""
        table = self.snapshot()
        return table.transaction_version(name) if table else None

    def files(self, version: int | None = None) -> list[DataFile]:
        if not (table := self.snapshot(version)):
            return []
        if table.version() not in self._files:
            actions = pa.RecordBatchReader.from_stream(table.get_add_actions(flatten=True)).read_all()
            columns = [actions[name].to_pylist() for name in ("path", "size_bytes", "num_records")]
            for name in table.metadata().partition_columns[:1]:
                columns.append([partition_text(value) for value in actions[f"partition.{name}"].to_pylist()])
            self._files[table.version()] = [DataFile(*values) for values in sorted(zip(*columns, strict=True))]
        return self._files[table.version()]

    def files_by_partition(self, version: int | None = None) -> dict[str | None, list[DataFile]]:
        grouped: dict[str | None, list[DataFile]] = {}
        for file in self.files(version):
            grouped.setdefault(file.partition, []).append(file)
        return grouped

    def history(self) -> Iterator[Commit]:
        """Commits, newest first, read only as far as they are consumed."""
        table = self.snapshot()
        for entry in table.history() if table else ():
            facts = entry.get("sluice")
            yield Commit(
                entry["version"],
                datetime.fromtimestamp(entry.get("timestamp", 0) / 1000, UTC),
                entry.get("operation", ""),
                entry.get("userMetadata") if facts is not None else None,
                entry.get("userName"),
                facts or {},
            )

    def facts_at(self, version: int) -> Mapping[str, str]:
        """Of the commit that gave this version its rows."""
        return next((each.facts for each in self.history() if each.version <= version and not each.is_upkeep), {})

    def commits_since(self, version: int) -> list[Commit]:
        return list(itertools.islice(self.history(), max(self.version - version, 0)))

    def file_history(self) -> dict[str, FileLife]:
        """Every file that the log still knows, from the log's own entries."""
        lives: dict[str, FileLife] = {}
        for name in storage.list_files(f"{self.uri}/_delta_log"):
            if not re.fullmatch(r"\d{20}\.json", name) or (version := int(name[:20])) > self.version:
                continue
            with storage.open_file(f"{self.uri}/_delta_log/{name}") as entry:
                actions = list(map(json.loads, entry.read().splitlines()))
            for remove in (action["remove"] for action in actions if "remove" in action):
                life = lives.get(unquote(remove["path"]), FileLife(None, None))
                at = datetime.fromtimestamp((remove.get("deletionTimestamp") or 0) / 1000, UTC)
                moves = life.moves if life.removed_at else (*life.moves, version)
                lives[unquote(remove["path"])] = FileLife(life.added_in, at, moves)
            for path in (unquote(action["add"]["path"]) for action in actions if "add" in action):
                moves = lives[path].moves if path in lives else ()
                lives[path] = FileLife(version, None, moves if len(moves) % 2 else (*moves, version))
        return {file.path: FileLife(None, None) for file in self.files()} | lives

    def commit(
        self,
        author: Author,
        layout: Layout,
        add: Sequence[DataFile],
        remove: Iterable[DataFile] = (),
        facts: Mapping[str, str] | None = None,
        marks: Mapping[str, int] | None = None,
    ) -> None:
        """Swap files in one commit. Under a new shape, `add` becomes the whole table."""
        properties = self._properties(author, facts, {**(marks or {}), _FORMAT_MARK: FORMAT_VERSION})
        changes_rows, now = "upkeep" not in (facts or {}), int(time.time() * 1000)

        def values(file: DataFile) -> dict[str, str | None]:
            return {layout.partition_column: file.partition} if layout.partition_column else {}

        def added(files: Iterable[DataFile]) -> list[AddAction]:
            return [AddAction(f.path, f.size, values(f), now, changes_rows, f.stats_json) for f in files]

        if len({file.path for file in add}) < len(add):
            raise SluiceError(f"Two new files of {self.name} hold the very same rows, so nothing was committed.")
        if (table := self.snapshot()) and self.has_shape(layout):
            present, wanted = {file.path for file in self.files()}, {file.path for file in add}
            actions = [
                *added(file for file in add if file.path not in present),
                *(RemoveAction(f.path, changes_rows, now, f.size, values(f)) for f in remove if f.path not in wanted),
            ]
            self._write(
                lambda: table.create_write_transaction(
                    actions,  # type: ignore[arg-type]
                    "append",
                    table.schema(),
                    layout.partition_column,
                    commit_properties=properties,
                )
            )
            return
        # A plain overwrite changes neither the partitioning nor the protocol that a new column type may need.
        self._write(
            lambda: create_table_with_add_actions(
                self.uri,
                Schema.from_arrow(layout.schema),
                added(add),
                "overwrite" if table else "error",
                layout.partition_column,
                configuration=self.settings(layout),
                storage_options=storage.s3_options(),
                commit_properties=properties,
            )
        )

    def restore(self, author: Author, version: int, facts: Mapping[str, str]) -> None:
        table, layout = self.snapshot(), self.layout()
        assert table and layout
        if version == ABSENT:
            self.commit(author, layout, [], self.files(), facts)
        else:
            self._write(lambda: table.restore(version, commit_properties=self._properties(author, facts)))

    def retention(self) -> dict[str, str]:
        days = f"interval {self._history_days} days"
        return {"delta.logRetentionDuration": days, "delta.deletedFileRetentionDuration": days}

    def settings(self, layout: Layout) -> dict[str, str]:
        return {
            **self.retention(),
            "delta.enableExpiredLogCleanup": "false",  # Only `sluice maintain` lets history go.
            "delta.checkpointInterval": "20",
            **(
                {"delta.dataSkippingStatsColumns": ",".join(f"`{name}`" for name in layout.stats_columns)}
                if layout.stats_columns
                else {"delta.dataSkippingNumIndexedCols": "0"}
            ),
        }

    def apply_retention(self, author: Author) -> None:
        table = self.snapshot()
        if table and not self.retention().items() <= table.metadata().configuration.items():
            properties = self._properties(author, {"upkeep": "retention"})
            self._write(lambda: table.alter.set_table_properties(self.retention(), commit_properties=properties))

    def expire_log(self) -> None:
        """Write a checkpoint, and drop the log entries that are older than the table's retention."""
        if table := self.snapshot():
            table.create_checkpoint()
            table.cleanup_metadata()

    def _write(self, commit: Callable[[], object]) -> None:
        try:
            commit()
        finally:
            self.refresh()

    @staticmethod
    def _properties(
        author: Author, facts: Mapping[str, str] | None, marks: Mapping[str, int] | None = None
    ) -> CommitProperties:
        author.confirm()
        # DESCRIBE HISTORY shows operationParameters, so the facts stand there too.
        told: dict[str, Any] = {"sluice": dict(facts or {}), "operationParameters": dict(facts or {})}
        return CommitProperties(
            {"userMetadata": author.run_id, "userName": author.user, **told},
            max_commit_retries=0,  # A commit in between means a second writer: fail, never rebase.
            app_transactions=[Transaction(name, value) for name, value in (marks or {}).items()],
        )


def files_or_none(table: Table, version: int) -> list[DataFile] | None:
    """None if the log no longer has that version."""
    try:
        return table.files(version)
    except DeltaError:
        return None


def partition_text(value: object) -> str | None:
    """A partition value as the Delta protocol writes it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        return value.replace(tzinfo=None).isoformat(" ", "microseconds")
    if isinstance(value, Decimal):
        return f"{value:f}"
    return None if value is None else str(value)


def _arrow(schema: Schema) -> pa.Schema:
    return pa.schema(schema.to_arrow())
