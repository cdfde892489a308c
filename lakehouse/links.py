"""Lookups that are tables of other feeds. The lake says what those hold, by the contract that each last ran with."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from sluice.lakehouse import storage
from sluice.lakehouse.contract.dependencies import Cycle, ordered
from sluice.lakehouse.contract.model import SILVER, Contract, Lookup, Restriction, digest_of
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.ledger.contracts import kept_contracts
from sluice.lakehouse.ledger.deliveries import Ledger
from sluice.lakehouse.ledger.runs import RunLog
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import ABSENT, Table, files_or_none


@dataclass(frozen=True)
class Link:
    name: str
    lake: Lake  # the other feed's
    table: Table
    version: int

    @property
    def address(self) -> str:
        return f"{self.lake.contract.feed}/{self.table.name}"

    @cached_property
    def schema(self) -> pa.Schema:
        """Of a table that has had no rows yet, too."""
        if layout := self.table.layout(self.version):
            return layout.schema
        return (
            self.lake.silver_layout if self.table.name == SILVER else self.lake.state_layout(self.table.name)
        ).schema

    @cached_property
    def digest(self) -> str:
        """Files are named after their content, so a commit that changes no row leaves it as it is. So does upkeep."""
        changes = (each.version for each in self.table.history() if each.version <= self.version and not each.is_upkeep)
        files = files_or_none(self.table, next(changes, self.version)) or self.table.files(self.version)
        return digest_of(self.address, str(self.schema), [file.path for file in files])

    @property
    def facts(self) -> dict[str, str]:
        return {f"lookups/{self.name}": self.address, f"lookups/{self.name}_version": str(self.version)}


class Links(Mapping[str, Link]):
    """Each is opened when it is first asked for, and then stays at that version."""

    def __init__(self, lake: Lake, facts: Mapping[str, str] | None = None) -> None:
        """At the versions that `facts` name, or else the newest."""
        self._lake, self._facts, self._opened = lake, facts or {}, dict[str, Link]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._lake.contract.links)

    def __len__(self) -> int:
        return len(self._lake.contract.links)

    def __contains__(self, name: object) -> bool:
        return name in self._lake.contract.links

    @property
    def opened(self) -> list[Link]:
        return list(self._opened.values())

    def __getitem__(self, name: str) -> Link:
        if name not in self._opened:
            link = open_link(self._lake, name, self._lake.contract.links[name])
            is_named = self._facts.get(f"lookups/{name}") == link.address
            self._opened[name] = (
                replace(link, version=int(self._facts[f"lookups/{name}_version"])) if is_named else link
            )
        return self._opened[name]


def readable_links(lake: Lake, facts: Mapping[str, str] | None = None) -> dict[str, Link]:
    """Those that can be opened now."""
    links, found = Links(lake, facts), {}
    for name in links:
        with contextlib.suppress(SluiceError):
            found[name] = links[name]
    return found


def open_link(lake: Lake, name: str, spec: Lookup) -> Link:
    assert spec.feed
    place, found = lake.contract.place("lookups", name), []
    for other in filter(None, (feed_in(root, spec.feed) for root in (lake.root, *lake.neighbours))):
        tables = {SILVER: other.silver, **other.states, **other.gold}
        if not (table := tables.get(spec.table.removeprefix("gold/"))):
            raise SluiceError(f"{place}: The feed {spec.feed} has no table {spec.table}. It has {', '.join(tables)}.")
        # Anything newer in silver is the work of a run that is going on, or that died.
        version = Ledger(other).settled_version(table) if table is other.silver else table.version
        found.append(Link(name, other, table, version))
    if not found:
        raise SluiceError(
            f"{place}: {lake.neighbours[0] if lake.neighbours else lake.root} holds no feed {spec.feed} yet."
            f"{did_you_mean(spec.feed, feeds_in(lake.root))} Run that one first, or give the folder of both contracts."
        )
    link = max(found, key=lambda each: (bool(each.table.files(each.version)), each.version != ABSENT))
    if link.version == ABSENT and link.table in link.lake.gold.values():
        raise SluiceError(f"{place}: {link.address} has not been published yet. Deliver rows to {spec.feed} first.")
    for column in (column for column in spec.keys if column not in link.schema.names):
        raise SluiceError(f"{place}: {link.address} has no column {column}.{did_you_mean(column, link.schema.names)}")
    return link


def feeds_in(root: str) -> list[str]:
    return [name for name in storage.list_folders(root) if name[0].isalpha()]


def feed_in(root: str, feed: str) -> Lake | None:
    """Under the contract of its last good run, and without its quarantine."""
    bare = Lake(root, Contract.model_construct(feed=feed, columns={}).written_at(f"{root}/{feed}", b"", {}))
    if not bare.runs.snapshot():
        return None
    log, kept = RunLog(bare), kept_contracts(bare)
    digest = log.last_good_contract()
    if digest not in kept:
        known = (each for each in log.runs if each.contract_digest in kept)
        last = max(known, key=lambda each: (not each.status.exit_code, each.started_at), default=None)
        digest = last.contract_digest if last else None
    return Lake(root, kept[digest].model_copy(update={"quarantine": Restriction()})) if digest else None


def require_no_cycle(lake: Lake) -> None:
    """Through the feeds that it reads, as they last ran."""
    reads, coming = dict[str, list[str]](), [lake.contract]
    while coming:
        contract = coming.pop()
        reads[contract.feed] = contract.feeds_read
        coming += (
            each.contract for name in contract.feeds_read if name not in reads if (each := feed_in(lake.root, name))
        )
    try:
        ordered(reads)
    except Cycle as cycle:
        raise SluiceError(
            f"{lake.contract.place('lookups')}: {cycle}, so none can run first. Break the cycle."
        ) from None
