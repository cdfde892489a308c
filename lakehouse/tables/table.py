"""The one module that commits to Delta tables.

Files are written first, then gated, then named in one commit through delta-rs. No engine commits, so none of the
write options that an engine might ignore is ever relied on.
"""

import itertools
import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema, TableFeatures, Transaction
from deltalake.exceptions import DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from sluice.lakehouse import storage
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.tables.data_files import DataFile, Layout

FORMAT_VERSION = 3
ABSENT = -1
_FORMAT_MARK = "sluice.format"
# What other tools may do to a table without changing its rows.
_UPKEEP = {"OPTIMIZE", "VACUUM START", "VACUUM END", "SET TBLPROPERTIES", "UNSET TBLPROPERTIES", "UPGRADE PROTOCOL"}
_UPKEEP |= {"COMPUTE STATS", "ADD FEATURE"}
_MARKS = "sluice.marks"
_UNESCAPED = "/=+(),&'!$;@~:"  # by delta-rs, in a path
# Downstream jobs follow these. With random folders, another tool's files have paths that every writer spells alike.
_FOLLOWED = {"delta.enableChangeDataFeed": "true", "delta.randomizeFilePrefixes": "true"}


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
    changed_rows: bool = False  # when it came

    def versions(self, newest: int) -> Iterator[int]:
        """Those that name it."""
        for came, went in itertools.zip_longest(self.moves[::2], self.moves[1::2], fillvalue=newest + 1):
            yield from range(came, went)


class Table:
    def __init__(self, name: str, uri: str, history_days: int) -> None:
        self.name, self.uri, self._history_days = name, uri, history_days
        self._snapshots: dict[int | None, DeltaTable | None] = {}
        self._files: dict[int, list[DataFile]] = {}
        self._spelled_otherwise: set[str] = set()  # paths that the log has in another form than delta-rs writes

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

    @property
    def id(self) -> str | None:
        table = self.snapshot()
        return str(table.metadata().id) if table else None

    def layout(self, version: int | None = None) -> Layout | None:
        if not (table := self.snapshot(version)):
            return None
        return Layout(self.uri, _arrow(table.schema()), next(iter(table.metadata().partition_columns), None))

    def has_shape(self, layout: Layout) -> bool:
        found = self.layout()
        wanted = _arrow(Schema.from_arrow(layout.schema))
        return bool(found and found.partition_column == layout.partition_column and found.schema.equals(wanted))

    def mark(self, name: str) -> int | None:
        """A number that a commit left. Another tool's checkpoint may drop it from the state, but not from the log."""
        table = self.snapshot()
        found = table.transaction_version(name) if table else None
        return self._logged_marks().get(name) if found is None else found

    def _logged_marks(self) -> dict[str, int]:
        """Each of Sluice's commits repeats them all."""
        table = self.snapshot()
        own = (entry for entry in (table.history() if table else ()) if "upkeep" not in entry.get("sluice", ["upkeep"]))
        return dict(json.loads(next(own, {}).get(_MARKS, "{}")))

    def files(self, version: int | None = None) -> list[DataFile]:
        if not (table := self.snapshot(version)):
            return []
        if table.version() not in self._files:
            actions = pa.RecordBatchReader.from_stream(table.get_add_actions(flatten=True)).read_all()
            columns = [actions[name].to_pylist() for name in ("path", "size_bytes", "num_records")]
            logged, columns[0] = columns[0], list(map(unquote, columns[0]))
            pairs = zip(logged, columns[0], strict=True)
            self._spelled_otherwise.update(path for raw, path in pairs if raw != quote(path, _UNESCAPED))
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

    def newest_alike(self, version: int) -> int:
        """The last version with the same rows. Upkeep may have rewritten the files of this one, and removed them."""
        later = self.commits_since(version) if version != ABSENT else []
        return min(
            (commit.version - 1 for commit in later if not commit.is_upkeep),
            default=later[0].version if later else version,
        )

    @property
    def vacuumed_at(self) -> datetime | None:
        """When another tool last did."""
        return next((commit.at for commit in self.history() if commit.operation.startswith("VACUUM")), None)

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
                lives[unquote(remove["path"])] = replace(life, removed_at=at, moves=moves)
            for add in (action["add"] for action in actions if "add" in action):
                moves = lives[path].moves if (path := unquote(add["path"])) in lives else ()
                lives[path] = FileLife(version, None, moves if len(moves) % 2 else (*moves, version), add["dataChange"])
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
        if len({file.path for file in add}) < len(add):
            raise SluiceError(f"Two new files of {self.name} hold the very same rows, so nothing was committed.")
        stored, present, wanted = self.layout(), self.files(), {file.path for file in add}
        leaving = [file for file in (remove if self.has_shape(layout) else present) if file.path not in wanted]
        self._require_removable(leaving)
        known = {file.path for file in present}
        new = _added(layout, (file for file in add if file.path not in known), facts)
        if not stored or stored.partition_column != layout.partition_column:
            self._create(layout, _added(layout, add, facts), self._properties(author, facts, marks))
        elif self.has_shape(layout):
            self._set(author, _FOLLOWED if self._is_followed else {})
            actions = [*new, *_removed(layout, leaving, facts)]
            self._transact(layout, actions, "append", self._properties(author, facts, marks))
        else:
            self._allow_the_types_of(layout, author)
            self._transact(layout, new, "overwrite", self._properties(author, facts, marks))
            self._set(author, self._settings(layout))
            # One commit cannot remove a file and add it too.
            if again := [file for file in add if file.path in known]:
                self.commit(author, layout, again, (), facts)

    def _require_removable(self, files: Iterable[DataFile]) -> None:
        for file in (file for file in files if file.path in self._spelled_otherwise):
            raise SluiceError(
                f"Another tool wrote {self.uri}/{file.path} under a path that Sluice cannot remove from the log. "
                "Empty the table there with DELETE, and run again."
            )

    def _create(self, layout: Layout, added: list[AddAction], properties: CommitProperties) -> None:
        """Only this can change the partitioning. The table gets a new id."""
        self._write(
            lambda: create_table_with_add_actions(
                self.uri,
                Schema.from_arrow(layout.schema),
                added,
                "overwrite" if self.snapshot() else "error",
                layout.partition_column,
                configuration={
                    **self.retention(),
                    **{name: value for name, value in self._settings(layout).items() if value},
                },
                storage_options=storage.s3_options(),
                commit_properties=properties,
            )
        )

    def _transact(self, layout: Layout, actions: Sequence[Any], mode: str, properties: CommitProperties) -> None:
        table = self.snapshot()
        assert table
        schema = Schema.from_arrow(layout.schema) if mode == "overwrite" else table.schema()
        self._write(
            lambda: table.create_write_transaction(
                list(actions), mode, schema, layout.partition_column, commit_properties=properties
            )
        )

    def _allow_the_types_of(self, layout: Layout, author: Author) -> None:
        table = self.snapshot()
        assert table
        is_needed = '"timestamp_ntz"' in Schema.from_arrow(layout.schema).to_json()
        if is_needed and "timestampNtz" not in (table.protocol().reader_features or ()):
            properties = self._properties(author, {"upkeep": "protocol"})
            feature = TableFeatures.TimestampWithoutTimezone
            self._write(lambda: table.alter.add_feature(feature, True, commit_properties=properties))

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

    @property
    def _is_followed(self) -> bool:
        return self.name.partition("/")[0] in ("silver", "current", "history", "gold")

    def _settings(self, layout: Layout) -> dict[str, str]:
        return {
            "delta.enableExpiredLogCleanup": "false",  # Only `sluice maintain` lets history go.
            "delta.checkpointInterval": "20",
            "delta.dataSkippingNumIndexedCols": "0",
            "delta.dataSkippingStatsColumns": ",".join(f"`{name}`" for name in layout.stats_columns),
            **(_FOLLOWED if self._is_followed else {}),
        }

    def apply_settings(self, author: Author) -> None:
        self._set(author, self.retention() | (_FOLLOWED if self._is_followed else {}))

    def _set(self, author: Author, settings: Mapping[str, str]) -> None:
        table = self.snapshot()
        stored = table.metadata().configuration if table else settings
        if table and (changed := {name: value for name, value in settings.items() if stored.get(name, "") != value}):
            properties = self._properties(author, {"upkeep": "settings"})
            self._write(lambda: table.alter.set_table_properties(changed, commit_properties=properties))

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

    def _properties(
        self, author: Author, facts: Mapping[str, str] | None, marks: Mapping[str, int] | None = None
    ) -> CommitProperties:
        author.confirm()
        # DESCRIBE HISTORY shows operationParameters, so the facts stand there too.
        told: dict[str, Any] = {"sluice": dict(facts or {}), "operationParameters": dict(facts or {})}
        if self.name.startswith("ledger/"):
            told[_MARKS] = json.dumps({**self._logged_marks(), **(marks or {})})
        return CommitProperties(
            {"userMetadata": author.run_id, "userName": author.user, **told},
            max_commit_retries=0,  # A commit in between means a second writer: fail, never rebase.
            app_transactions=[Transaction(*mark) for mark in {**(marks or {}), _FORMAT_MARK: FORMAT_VERSION}.items()],
        )


def _added(layout: Layout, files: Iterable[DataFile], facts: Mapping[str, str] | None) -> list[AddAction]:
    changes_rows, now = "upkeep" not in (facts or {}), int(time.time() * 1000)
    return [
        AddAction(each.path, each.size, _values(layout, each), now, changes_rows, each.stats_json) for each in files
    ]


def _removed(layout: Layout, files: Iterable[DataFile], facts: Mapping[str, str] | None) -> list[RemoveAction]:
    changes_rows, now = "upkeep" not in (facts or {}), int(time.time() * 1000)
    return [RemoveAction(each.path, changes_rows, now, each.size, _values(layout, each)) for each in files]


def _values(layout: Layout, file: DataFile) -> dict[str, str | None]:
    return {layout.partition_column: file.partition} if layout.partition_column else {}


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
    if isinstance(value, datetime) and value.tzinfo:
        # Without its zone, each reader would take its own.
        return value.astimezone(UTC).replace(tzinfo=None).isoformat("T", "microseconds") + "Z"
    if isinstance(value, datetime):
        return value.isoformat(" ", "microseconds")
    if isinstance(value, Decimal):
        return f"{value:f}"
    return None if value is None else str(value)


def _arrow(schema: Schema) -> pa.Schema:
    return pa.schema(schema.to_arrow())
