"""What the layers of one run share: the feed, the engine, and what the user asked for."""

import contextlib
import os
import re
import shlex
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sluice.lakehouse.contract.model import Contract, Gate, Rule, SameName, digest_of, name_key, settings_of
from sluice.lakehouse.contract.period import Period
from sluice.lakehouse.contract.sensitive import (
    Inputs,
    columns_by_table,
    inputs_of,
    may_show_a_value,
    spellings_of,
    with_derived,
)
from sluice.lakehouse.engines.base import Engine
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import MASK, SAME_NAME, GateResult, GateScope, judge
from sluice.lakehouse.ledger.deliveries import Delivery, Ledger
from sluice.lakehouse.ledger.erasures import Erasures
from sluice.lakehouse.ledger.runs import Command, RunLog, Status
from sluice.lakehouse.links import Link, Links
from sluice.lakehouse.reader.masks import marks_of_link
from sluice.lakehouse.sql.marks import Marks
from sluice.lakehouse.sql.text import mentioned
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.lookups import LookupFile
from sluice.lakehouse.tables.table import ABSENT, Author

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from sluice.lakehouse.erasure.erased import Erased

# Goes up when a release gives other results for the same SQL. Rows are then tagged again, and gold is rebuilt.
SQL_EDITION = "2"

StandIns = dict[str, Callable[[], "DataFrame"]]  # by FEED/TABLE


@dataclass
class Run:
    author: Author
    contract: Contract
    lake: Lake
    engine: Engine
    log: RunLog
    lookups: Mapping[str, LookupFile]
    period: Period | None = None
    waivers: Collection[str] = ()
    note: str | None = None
    same_name: SameName | None = None
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    tell: Callable[[str], None] = lambda _: None
    progress: Callable[[str], None] = lambda _: None
    stage_seconds: dict[str, float] = field(default_factory=dict)
    stand_ins: StandIns = field(default_factory=dict)  # in a rehearsal, for other feeds' tables

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.lake)

    @cached_property
    def links(self) -> Links:
        return Links(self.lake)

    def lookup_frames(self, names: Iterable[str]) -> "dict[str, DataFrame]":
        """Of those of these names that are lookups. Another feed's table stays on the engine."""
        frames = {}
        for name in names:
            if name in self.lookups:
                frames[name] = self.engine.frame(self.lookups[name].rows())
            elif name in self.links and self.links[name].address in self.stand_ins:
                frames[name] = self.stand_ins[self.links[name].address]()
            elif name in self.links and (link := self.links[name]).version == ABSENT:
                frames[name] = self.engine.frame(link.schema.empty_table())
            elif name in self.links:
                frames[name] = self.engine.read_any(link.table, link.version, self.scratch())
        return frames

    def inputs(self, names: Iterable[str]) -> Inputs:
        """Which columns are sensitive in the feed's own inputs, and in those of these that are other feeds'."""
        linked = {name: marks_of_link(self.links[name]) for name in names if name in self.links}
        return {**inputs_of(self.contract), **linked}

    @cached_property
    def erasures(self) -> Erasures:
        return Erasures(self.lake)

    @cached_property
    def erased(self) -> "Erased | None":
        return self.erasures.erased()

    @cached_property
    def blanked_columns(self) -> set[str]:
        """Those of the feed and its lookups that an erasure may have emptied."""
        if not self.erased:
            return set()
        earlier = set(map(name_key, self.erased.columns))
        columns = (each for table in columns_by_table(self.contract).values() for each in table.items())
        found = {name for name, column in columns if column.sensitive or spellings_of(name, column) & earlier}
        return found | {step.name for step in self.contract.steps if step.sources & found}

    def use(self, erased: "Erased") -> None:
        """In place of what the lake has recorded."""
        self.erased = erased
        self.__dict__.pop("blanked_columns", None)

    def forget_the_ledger(self) -> None:
        """After an erasure has written it again."""
        for cache in ("ledger", "erasures"):
            self.__dict__.pop(cache, None)
        self.log.__dict__.pop("runs", None)

    def record(self, changed: Iterable[Delivery]) -> None:
        self.ledger.record(self.author, changed)

    @property
    def changed(self) -> list[Delivery]:
        """The deliveries whose state this run has recorded."""
        own = (event.delivery for event in self.ledger.events if event.run_id == self.author.run_id)
        return [self.ledger.deliveries[name] for name in dict.fromkeys(own)]

    @property
    def given(self) -> list[Delivery]:
        """Of those, the ones that did not only move."""
        before = {each.delivery: each for each in self.ledger.events if each.run_id != self.author.run_id}
        return [e for e in self.changed if e.delivery not in before or before[e.delivery].where == e.where]

    def tries_again(self, held: Delivery, is_judged_otherwise: bool, named: Collection[str] | None) -> bool:
        """A run with waivers tries only the deliveries that it has `named`, by path or id, if it names any."""
        if SAME_NAME in held.stopped_by or held.is_mistyped:
            return False
        is_named = named is None or held.where in named or held.delivery in named
        return (is_judged_otherwise or self.waives(held)) and (is_named or not self.waivers)

    def waives(self, held: Delivery) -> bool:
        return bool(set(held.stopped_by) & set(self.waivers))

    def scratch(self) -> str:
        """A new restricted folder, which is removed when the run ends."""
        return f"{self.lake.scratch}/{uuid.uuid4().hex}"

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self.progress(name)
        start, seconds = time.perf_counter(), self.stage_seconds
        try:
            yield
        finally:
            seconds[name] = round(seconds.get(name, 0) + time.perf_counter() - start, 3)

    def period_named(self, name: str | None) -> Period | None:
        return Period.parse(name, self.contract.period.every) if name and self.contract.period else None

    def lookup_digests(self, names: Iterable[str]) -> list[str]:
        tables = (self.lookups.get(name) or self.links.get(name) for name in names)
        return [table.digest for table in tables if table]

    def lookups_of(self, checks: Iterable[Rule | Gate]) -> list[str]:
        """A column may have the name of a lookup, and only a subquery can read one."""
        checks, contract = list(checks), self.contract
        used = " ".join(f"{check.text}\n{check.lookup or ''}" for check in checks)
        asked = " ".join(
            f"{each.text if mentioned(each.text, ['select']) else ''}\n{each.lookup or ''}" for each in checks
        )
        return [*mentioned(used, contract.lookups), *mentioned(asked, contract.links)]

    @cached_property
    def rules_digest(self) -> str:
        """Changes when the same bronze row could be tagged otherwise, unless it is because another feed moved on."""
        contract, used = self.contract, self.lookups_of(self.contract.rules.values())
        stated = [(name, settings_of(rule)) for name, rule in contract.rules.items()]
        files = self.lookup_digests(name for name in used if name not in self.links)
        links = (settings_of(contract.links[name]) for name in used if name in self.links)
        return digest_of(SQL_EDITION, contract.reading_digest, contract.key, stated, files, *contract.shaping, *links)

    @cached_property
    def links_of_rules(self) -> list[Link]:
        return [self.links[name] for name in self.lookups_of(self.contract.rules.values()) if name in self.links]

    @property
    def links_mark(self) -> int | None:
        """The ledger keeps it once for all deliveries, since another feed may move on before every run."""
        return int(digest_of([link.digest for link in self.links_of_rules])[:15], 16) if self.links_of_rules else None

    @cached_property
    def gates_digest(self) -> str:
        """Changes when the same delivery could be judged otherwise."""
        gates = self.contract.gates
        stated = [(name, settings_of(gate)) for name, gate in gates.items()]
        gold = [(name, settings_of(table)) for name, table in self.contract.gold.items()]
        used = self.lookup_digests(self.lookups_of(gates.values()))
        return digest_of(self.rules_digest, stated, used, gold, *(link.digest for link in self.links_of_rules))

    def judge(
        self,
        name: str,
        gate: Gate,
        observed: Any,
        scope: GateScope,
        rows: Marks,
        inputs: Inputs,
        waived: Collection[str] = (),
    ) -> GateResult:
        """`rows` says which of the measured columns are sensitive, and `inputs` the same of a subquery's tables."""
        is_secret = may_show_a_value(gate.measure, rows, inputs)
        if is_secret and gate.near_median:
            raise SluiceError(
                f"{self.contract.path}: The gate {name} may show a sensitive value, so it keeps no history for "
                "near_median. Measure a count, use min and max, or list gold's column under `safe`."
            )
        result = judge(name, gate, observed, self._history(name) if gate.near_median else ())
        result = replace(result, observed=MASK) if is_secret else result
        return replace(result, scope=scope, waived=not result.passed and (name in self.waivers or name in waived))

    def _history(self, name: str) -> list[float]:
        return [
            gate.observed
            for record in self.log.runs
            if record.status is Status.PUBLISHED and record.command is not Command.REDRIVE
            for gate in record.gate_results
            if gate.rule == name and isinstance(gate.observed, int | float)
            if not gate.stops
        ]

    def command_line(self, command: str, *arguments: str) -> str:
        """A command for this feed that the user can paste."""
        return command_line(self.lake, command, *arguments)

    def query_line(self, sql: str, plainer: str) -> str:
        """The same for a query, or for the plainer one if DuckDB lacks one of its functions or tables."""
        from sluice.lakehouse.reader.duckdb_reader import Reader

        try:
            reader = Reader(self.lake, masked=False)
            reader.check(sql)
            reader.query(f"describe {sql}")
        except SluiceError:
            sql = plainer
        # One that names a sensitive column would be refused without a reveal.
        marked = [name for table in with_derived(self.contract).values() for name, c in table.items() if c.sensitive]
        for link in (self.links[name] for name in mentioned(sql.replace('"', " "), self.links)):
            marked += filter(marks_of_link(link).shows, link.schema.names)
        return self.command_line("sql", sql, *["--reveal"] * bool(mentioned(sql.replace('"', " "), marked)))


def command_line(lake: Lake, command: str, *arguments: str) -> str:
    words = [os.path.abspath(lake.contract.path), *arguments, "--lake", lake.root]
    return f"sluice {command} {' '.join(map(_shell_word, words))}"


def _shell_word(text: str) -> str:
    # SQL is full of single quotes, which read better inside double ones where those are safe.
    return f'"{text}"' if "'" in text and not re.search(r'["$`\\!]', text) else shlex.quote(text)
