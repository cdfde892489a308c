"""The files of earlier versions that hold erased values, and the versions that need those files."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from sluice.bronze.erasure.columns import Blankings
from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import CURRENT, HISTORY, SILVER
from sluice.lakehouse.ledger.erasures import Erasures
from sluice.lakehouse.links import feed_in
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import DataFile, digest_in_name
from sluice.lakehouse.tables.lake import DELIVERY, Lake
from sluice.lakehouse.tables.pieces import Piece
from sluice.lakehouse.tables.table import Table
from sluice.pipelines.erase.search import OldFile, holds_values, schema_of_a_file
from sluice.pipelines.erase.survey import Lines
from sluice.pipelines.erase.texts import Scrubber, with_texts


@dataclass(frozen=True)
class Doomed:
    table: Table
    paths: set[str]
    versions: set[int]

    @property
    def spans(self) -> Iterator[str]:
        for _, run in itertools.groupby(enumerate(sorted(self.versions)), lambda pair: pair[1] - pair[0]):
            numbers = [version for _, version in run]
            yield f"{self.table.name} {numbers[0]} {numbers[-1]}"


@dataclass(frozen=True)
class OldVersions:
    run: Run
    blankings: Blankings
    lines: Lines
    deliveries: Collection[str]  # those that hold a subject
    leaving: Mapping[Table, Collection[DataFile]]  # in a dry run, the current files that would be replaced
    _upstream: dict[str, Erasures | None] = field(default_factory=dict)  # by feed

    def doomed(self) -> list[Doomed]:
        lake, scrubber = self.run.lake, Scrubber(self.run, self.blankings)
        inputs = {
            table.name.rpartition("/")[2]: self._searched(table) for table in (lake.silver, *every(lake, "lookups"))
        }
        found = [self._searched(lake.bronze), self._searched(lake.quarantine), *inputs.values()]
        found += (self._built_from(table, inputs) for table in built_tables(lake))
        for table in with_texts(self.run):
            found.append(
                self._with(table, {path for path in self._old(table) if scrubber.finds(f"{table.uri}/{path}")})
            )
        return [each for each in found if each.paths]

    def _old(self, table: Table) -> list[str]:
        """Those that another tool wrote are among them."""
        kept = {file.path for file in set(table.files()).difference(self.leaving.get(table, ()))}
        logged, found = table.file_history(), stored_files(table)
        return [p for p in found if p not in kept and p.endswith(".parquet") and (p in logged or not digest_in_name(p))]

    def _searched(self, table: Table) -> Doomed:
        name, tasks, unsearched = table.name.rpartition("/")[2] if "/" in table.name else SILVER, {}, set()
        was_derived = any(contract.derive for contract in self.blankings.masks.contracts)
        for path in self._old(table):
            delivery = found[1] if (found := re.match(rf"{DELIVERY}=(\w+)/", path)) else ""
            try:
                schema = schema_of_a_file(f"{table.uri}/{path}")
            except pa.ArrowInvalid:
                unsearched.add(path)
                continue
            if table is self.run.lake.silver and was_derived and delivery in self.deliveries:
                unsearched.add(path)  # Its rows need not tell whose they are.
                continue
            blanking = self.blankings.of_a_file(name, schema).on_lines(self.lines.get(delivery, ()))
            tasks[path] = OldFile(Piece(delivery, f"{table.uri}/{path}"), schema, blanking, delivery in self.deliveries)
        holding = self.run.engine.each(holds_values, list(tasks.values()))
        return self._with(table, unsearched | set(itertools.compress(tasks, holding)))

    def _with(self, table: Table, paths: set[str]) -> Doomed:
        lives = table.file_history() if paths else {}
        return Doomed(table, paths, {v for path in paths if path in lives for v in lives[path].versions(table.version)})

    def _built_from(self, table: Table, inputs: Mapping[str, Doomed]) -> Doomed:
        """Gold may hold a value in any form. So it goes by what each version was built from, and by its lineage."""
        tainted, facts_of, facts = set[int](), dict[int, Mapping[str, str]](), dict[str, str]()
        for commit in reversed(list(table.history())):
            taken_back = facts_of.get(int(commit.facts.get("takes_back_to", -1)))
            facts_of[commit.version] = facts = facts if commit.is_upkeep else dict(taken_back or commit.facts)
            among = {
                name
                for name, each in inputs.items()
                if self._held_values(each, facts.get(f"{each.table.name}_version"))
            }
            among |= self._linked_with_values(facts)
            if among and self.blankings.masks.takes_values_from(table, facts, among):
                tainted.add(commit.version)
        clean, lives = facts_of.keys() - tainted, table.file_history()
        present = stored_files(table) if tainted else ()
        paths = {p for p in present if p in lives and clean.isdisjoint(lives[p].versions(table.version))}
        return self._with(table, paths)

    def _linked_with_values(self, facts: Mapping[str, str]) -> set[str]:
        """The lookups in other feeds whose versions, as a build names them, were erased there."""
        found = set()
        for fact, address in facts.items():
            if fact.startswith("lookups/") and (version := facts.get(f"{fact}_version")) and "/" in address:
                feed, _, name = address.partition("/")
                if name in self._erased_upstream(feed, int(version)):
                    found.add(fact.removeprefix("lookups/"))
        return found

    def _erased_upstream(self, feed: str, version: int) -> set[str]:
        if feed not in self._upstream:
            other = feed_in(self.run.lake.root, feed)
            self._upstream[feed] = Erasures(other) if other else None
        return erasures.tables_without(version) if (erasures := self._upstream[feed]) else set()

    def _held_values(self, doomed: Doomed, version: str | None) -> bool:
        if version is None:
            return bool(doomed.paths)
        return int(version) in doomed.versions or bool(self.run.erasures.of_version(doomed.table, int(version)))


def every(lake: Lake, folder: str) -> list[Table]:
    """Also the tables that the contract no longer names."""
    own = {table.name: table for table in lake.data_tables}
    names = (f"{folder}/{name}" for name in storage.list_folders(f"{lake.uri}/{folder}"))
    return [own.get(name) or Table(name, f"{lake.uri}/{name}", lake.contract.history_days) for name in names]


def built_tables(lake: Lake) -> list[Table]:
    names = [name for name in (CURRENT, HISTORY) if name in storage.list_folders(lake.uri)]
    states = (lake.states.get(name) or Table(name, f"{lake.uri}/{name}", lake.contract.history_days) for name in names)
    return [*states, *every(lake, "gold")]


def stored_files(table: Table) -> list[str]:
    return [path for path in storage.list_files(table.uri) if not path.startswith("_delta_log/")]
