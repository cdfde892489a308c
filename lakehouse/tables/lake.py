"""The tables of one feed: where they are, what they hold and who may read them."""

import os
import re
import shutil
import stat
from collections.abc import Iterable, Sequence
from enum import StrEnum
from functools import cached_property

import pyarrow as pa

from sluice.lakehouse import storage
from sluice.lakehouse.contract.loading import beside
from sluice.lakehouse.contract.model import DELETED, HISTORY, Contract, schema_of
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.tables.data_files import Layout
from sluice.lakehouse.tables.table import Table

DELIVERY, LINE, RESCUED, CORRECTS = "_delivery", "_line", "_rescued", "_corrects"
ARRIVAL = "_arrival"  # with the line, the order of changes that have no sequence
VALID_FROM, VALID_TO = "_valid_from", "_valid_to"
STATUS = "status"  # of a row in quarantine
MALFORMED = "_malformed"  # the key in `_rescued` that holds an unreadable record's text
BLANKED = "#erased"  # the key in `_rescued` of a row in which an erasure blanked values
# After a nested column's name in `_rescued`: the part that did not convert, and its text if it has more fields.
FAULT, MORE = "#path", "#more"
PARTITION, OFFSET = "#partition", "#offset"  # in `_rescued`, of a message that cannot be read
RECIPE = "recipe"  # the fact in a commit to gold that tells which SQL or function built it
_MAX_STATS_COLUMNS = 32


class RowStatus(StrEnum):
    OPEN = "open"
    REDRIVEN = "redriven"
    DISMISSED = "dismissed"
    SUPERSEDED = "superseded"


def stored_name(column: str) -> str:
    """The name of a feed's column in quarantine, which has a `status` of its own."""
    return f"source_{column}" if column.casefold() == "status" else column


class Lake:
    def __init__(self, root: str | os.PathLike[str], contract: Contract, neighbours: Sequence[str] = ()) -> None:
        """`neighbours` are lakes in which the feeds that it reads are sought, if this one lacks them."""
        self.root, self.contract, self.neighbours = storage.locate(root), contract, neighbours
        self.uri = f"{self.root}/{contract.feed}"
        apart = contract.quarantine.root
        restricted = f"{beside(contract, apart)}/{contract.feed}" if apart else self.uri
        for uri in (self.uri, restricted):
            if found := re.search(r"[\[\]{}*?#%\\^|]", uri):
                raise SluiceError(f"The engines read the {found[0]} in {uri} as a pattern. Choose a lake without it.")
        self.scratch, self.lock = f"{restricted}/_scratch", f"{self.uri}/_lock"
        self.bronze, self.silver = self._table("bronze"), self._table("silver")
        self.quarantine = Table("quarantine", f"{restricted}/quarantine", contract.history_days)
        self.states = {name: self._table(name) for name in contract.state_tables}
        self.gold = {name: self._table(f"gold/{name}") for name in contract.gold}
        self.lookups = {name: self._table(f"lookups/{name}") for name in contract.lookups}
        self.runs, self.deliveries = self._table("ledger/runs"), self._table("ledger/deliveries")
        self.sightings, self.alerts = self._table("ledger/files"), self._table("ledger/alerts")
        self.contracts, self.reveals = self._table("ledger/contracts"), self._table("ledger/reveals")
        self.owners, self.erasures = self._table("ledger/owners"), self._table("ledger/erasures")

    def _table(self, name: str) -> Table:
        return Table(name, f"{self.uri}/{name}", self.contract.history_days)

    @property
    def row_tables(self) -> list[Table]:
        """The tables whose commits count once the ledger names them."""
        return [self.bronze, self.quarantine, self.silver]

    @property
    def data_tables(self) -> list[Table]:
        return [*self.row_tables, *self.lookups.values(), *self.built_tables]

    @property
    def built_tables(self) -> list[Table]:
        return [*self.states.values(), *self.gold.values()]

    @property
    def ledger_tables(self) -> list[Table]:
        own = [self.runs, self.deliveries, self.sightings, self.contracts, self.erasures]
        return [*own, self.alerts, self.reveals, self.owners]

    @property
    def is_remote(self) -> bool:
        return storage.is_remote(self.uri) or storage.is_remote(self.scratch)

    @property
    def bronze_layout(self) -> Layout:
        own = [(RESCUED, pa.string()), (LINE, pa.int64()), (CORRECTS, pa.string()), (DELIVERY, pa.string())]
        return Layout(self.bronze.uri, pa.schema([*self.contract.arrow_schema, *own]), DELIVERY, is_searched=False)

    @cached_property
    def silver_layout(self) -> Layout:
        changes, schema = self.contract.changes, schema_of(self.contract.silver_columns)
        own = [(DELETED, pa.bool_())] if changes and changes.delete_when else []
        own += [(ARRIVAL, pa.int64()), (LINE, pa.int64())] if changes and not changes.order else []
        whole = pa.schema([*schema, *own, (DELIVERY, pa.string())])
        return Layout(self.silver.uri, whole, DELIVERY, self._pruning(schema))

    def state_layout(self, name: str) -> Layout:
        assert self.contract.changes
        schema, order = schema_of(self.contract.silver_columns), self.contract.changes.order
        bounds = [(each, schema.field(order[0]).type if order else pa.int64()) for each in (VALID_FROM, VALID_TO)]
        schema = pa.schema([*schema, *(bounds if name == HISTORY else ()), (DELIVERY, pa.string())])
        return Layout(self.states[name].uri, schema, None, self._pruning(schema))

    def _pruning(self, columns: Iterable[pa.Field]) -> tuple[str, ...]:
        """The columns that readers skip files by. Their bounds go into the log, so none may be sensitive."""
        key = {*self.contract.key, *self.contract.row_key}
        useful = [
            column.name
            for column in columns
            if pa.types.is_temporal(column.type)
            or (column.name in key and (pa.types.is_integer(column.type) or column.type == pa.string()))
        ]
        return tuple(name for name in useful if name not in self.contract.sensitive)[:_MAX_STATS_COLUMNS]

    def require_a_run(self) -> None:
        if not self.runs.snapshot():
            raise SluiceError(f"{self.root} holds no feed {self.contract.feed} yet. Check --lake, or run it first.")

    def restrict(self) -> None:
        """Close the folders that hold bad rows. It is the folder that guards them, whatever mode a file gets."""
        for folder in (self.bronze.uri, self.quarantine.uri, self.scratch):
            if not storage.is_remote(folder):
                os.makedirs(os.path.dirname(folder), exist_ok=True)
                os.makedirs(folder, 0o700, exist_ok=True)
                if os.geteuid() in (0, os.stat(folder).st_uid):
                    self._set_access(folder)
        if self.contract.quarantine.group and not storage.is_remote(self.uri):
            # A steward who may only read must still be able to record a --reveal.
            for folder in (self.reveals.uri, f"{self.reveals.uri}/_delta_log"):
                os.makedirs(folder, exist_ok=True)
                if os.geteuid() in (0, os.stat(folder).st_uid):
                    self._set_access(folder)
                    os.chmod(folder, 0o2775)

    def _set_access(self, folder: str) -> None:
        if (group := self.contract.quarantine.group) is None:
            os.chmod(folder, 0o700)
            return
        try:
            shutil.chown(folder, group=group)
        except (LookupError, PermissionError):
            raise SluiceError(
                f"{self.contract.place('quarantine', 'group')}: Cannot give {folder} to the group {group}. "
                "Create the group, and add the user who runs Sluice to it."
            ) from None
        may_write = os.stat(os.path.dirname(folder)).st_mode & stat.S_IWGRP
        os.chmod(folder, 0o2750 | may_write)
