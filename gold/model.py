"""A model: a table that is built from named inputs at recorded versions, and gated before it is committed."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from sluice.gold import user_code
from sluice.gold.missing_parts import lacking_a_part
from sluice.gold.opened_files import digests
from sluice.lakehouse.contract.dependencies import given_to_functions, in_order, sources_of, tables_of
from sluice.lakehouse.contract.model import SILVER, Contract, Gold, digest_of, settings_of
from sluice.lakehouse.contract.sensitive import GIVEN_FUNCTION, Inputs, marks_of_gold, recipe_of
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import GateScope, ScopeKind
from sluice.lakehouse.ledger.deliveries import State
from sluice.lakehouse.links import Link
from sluice.lakehouse.run import SQL_EDITION, Run
from sluice.lakehouse.sql.marks import Marks
from sluice.lakehouse.tables.lake import RECIPE
from sluice.lakehouse.tables.table import Commit, Table, files_or_none

SILVER_VERSION, DEFINITION, EDITION, FILES = "silver_version", "definition", "sql_edition", "files_read"
_MARKED, _LINKED, _ZONED = "marks", "linked_rows", "partition_zone"


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    table: Table
    own: Sequence[Table]  # silver, and any other table that deliveries change
    upstream: Sequence["Model"]
    lookups: Sequence[Table]
    links: Sequence[Link]  # also those that it reads through another model
    digest: str  # changes when the same inputs could give other rows

    @cached_property
    def last_facts(self) -> Mapping[str, str]:
        """Of the version that this run found."""
        return last.facts if (last := last_build(self.table)) else {}

    @property
    def versions_named(self) -> dict[str, int]:
        return versions_in(self.last_facts)

    @cached_property
    def built_from(self) -> int | None:
        """The silver version that the table agrees with under this definition, if there is one."""
        return int(self.last_facts[SILVER_VERSION]) if self._is_as_defined(self.last_facts) else None

    def _is_as_defined(self, facts: Mapping[str, str]) -> bool:
        return self.made(facts) and facts.get(EDITION) == SQL_EDITION

    def made(self, facts: Mapping[str, str]) -> bool:
        """Whether a version with these facts was built under this definition."""
        return facts.get(DEFINITION) == self.digest

    @property
    def _linked_rows(self) -> str | None:
        return digest_of([link.digest for link in self.links]) if self.links else None

    @property
    def is_relinked(self) -> bool:
        """Whether a table of another feed has moved on."""
        return self.last_facts.get(_LINKED) != self._linked_rows

    @property
    def is_behind(self) -> bool:
        return self.is_relinked or self.is_behind_its_feed

    @property
    def is_behind_its_feed(self) -> bool:
        if self.built_from is None or any(model.is_behind_its_feed for model in self.upstream):
            return True
        tables = (*self.own, *(model.table for model in self.upstream))
        return any(has_moved_on(table, self.versions_named.get(table.name)) for table in tables)

    @property
    def digest_with_inputs(self) -> str:
        """With today's content of the files that the last build read, and of other feeds' tables."""
        files = digests(json.loads(self.last_facts.get(FILES, "{}")))
        return digest_of(self.digest, files, *filter(None, [self._linked_rows]))

    def scope(self, period: str | None = None) -> GateScope:
        return GateScope(ScopeKind.GOLD, self.table.name, period)

    @property
    def input_versions(self) -> dict[str, str]:
        tables = (*self.own, *self.lookups, *(model.table for model in self.upstream))
        linked = {name: value for link in self.links for name, value in link.facts.items()}
        linked |= {_LINKED: self._linked_rows} if self._linked_rows else {}
        return {f"{table.name}_version": str(table.version) for table in tables} | linked

    @property
    def facts(self) -> dict[str, str]:
        return {**self.input_versions, DEFINITION: self.digest, EDITION: SQL_EDITION}


@dataclass(frozen=True, eq=False)
class GoldModel(Model):
    spec: Gold
    sources: Sequence[str]  # the tables that its rows are made from
    tables: Sequence[str]  # those, and what its reconciliations and gates read
    function: user_code.Function | None
    imports: user_code.Imports
    recipe: str
    inputs: Inputs  # which of their columns are sensitive
    # By the function's modules, and by itself once it has been called.
    files_read: set[str] = field(default_factory=set)

    @property
    def driver(self) -> str | None:
        """The one table of the feed that it reads, if there is one whose changed rows can be told."""
        own = [name for name in self.sources if name in (SILVER, *(model.name for model in self.upstream))]
        of_gold = [model.name for model in self.upstream if isinstance(model, GoldModel)]
        return own[0] if len(own) == 1 and own[0] not in of_gold else None

    @cached_property
    def marks(self) -> Marks:
        """Which of its own columns may show a sensitive value."""
        return marks_of_gold(None if self.function else self.spec.sql, self.inputs).cleared(self.spec.safe)

    @property
    def hides_its_partitions(self) -> bool:
        """Their values would stand in the names of folders, and in the log."""
        return bool(self.spec.partition and self.marks.shows(self.spec.partition.column))

    def _is_as_defined(self, facts: Mapping[str, str]) -> bool:
        if not super()._is_as_defined(facts):
            return False
        layout = self.table.layout()
        is_partitioned = bool(layout and layout.partition_column)
        if (
            layout
            and is_partitioned
            and _ZONED not in facts
            and getattr(layout.schema.field(layout.partition_column).type, "tz", None)
        ):
            return False  # An earlier release wrote its partition values without their zone.
        # The first test spares a run with nothing new the SQL parser.
        is_as_before = facts.get(_MARKED) == digest_of(self.inputs, self.spec.safe)
        return is_as_before or not self.spec.partition or is_partitioned != self.hides_its_partitions

    @property
    def built_by_an_earlier_release_from(self) -> int | None:
        facts = self.last_facts
        return int(facts[SILVER_VERSION]) if SILVER_VERSION in facts and facts.get(EDITION) != SQL_EDITION else None

    def made(self, facts: Mapping[str, str]) -> bool:
        files = json.loads(facts.get(FILES, "{}"))
        return super().made(facts) and files == digests(files)

    @property
    def facts(self) -> dict[str, str]:
        files = {FILES: json.dumps(digests(self.files_read))} if self.files_read else {}
        return {
            **super().facts,
            RECIPE: self.recipe,
            _ZONED: "UTC",
            _MARKED: digest_of(self.inputs, self.spec.safe),
            **files,
        }


def versions_in(facts: Mapping[str, str]) -> dict[str, int]:
    """Of a build's inputs, by table."""
    return {fact.removesuffix("_version"): int(value) for fact, value in facts.items() if fact.endswith("_version")}


def last_build(table: Table) -> Commit | None:
    return next((commit for commit in table.history() if not commit.is_upkeep), None)


def has_moved_on(table: Table, version: int | None) -> bool:
    """Rows that came and were taken back leave it as it was."""
    if version is None or version > table.version:
        return True
    version = table.newest_alike(version)
    return version != table.version and files_or_none(table, version) != table.files()


def models_of(run: Run, silver_version: int | None = None) -> list[Model]:
    """Each after those that it reads."""
    columns = _columns_of_silver(run, silver_version)
    models = {model.name: model for model in states_of(run, silver_version)}
    for name in in_order(run.contract):
        models[name] = _of_gold(run, name, columns, models)
    return list(models.values())


def with_upstream(models: Sequence[Model], wanted: Iterable[Model]) -> list[Model]:
    """Of all `models`, those and whatever they are built from."""
    names = {model.name for model in wanted}
    for model in (model for model in reversed(models) if model.name in names):
        names.update(each.name for each in model.upstream)
    return [model for model in models if model.name in names]


def states_of(run: Run, silver_version: int | None = None) -> list[Model]:
    contract, lake = run.contract, run.lake
    if not contract.changes:
        return []
    own = [lake.silver, *([lake.quarantine] if contract.changes.snapshot else [])]
    columns = _columns_of_silver(run, silver_version)
    lacking = sorted(lacking_a_part(run, run.ledger.in_state(State.ACCEPTED)))
    digest = digest_of(contract.key, settings_of(contract.changes), contract.shaping, columns, lacking)
    return [Model(name, table, own, [], [], [], digest) for name, table in lake.states.items()]


def _columns_of_silver(run: Run, version: int | None) -> list[str]:
    silver = run.lake.silver.layout(version)
    return [f"{field.name} {field.type}" for field in silver.schema] if silver else []


def _of_gold(run: Run, name: str, columns: list[str], earlier: Mapping[str, Model]) -> GoldModel:
    contract = run.contract
    spec, read, imports = contract.gold[name], set[str](), user_code.Imports(contract.folder)
    function = run.functions.get(name) or (
        _imported(contract, name, spec.function, imports, read) if spec.function else None
    )
    sources, tables = sources_of(contract, name), tables_of(contract, name)
    given = given_to_functions(contract) if function else []
    sources, tables = (list(dict.fromkeys([*given, *names])) for names in (sources, tables))
    upstream = [earlier[other] for other in tables if other in earlier]
    links = {other: run.links[other] for other in tables if other in run.links}
    links |= {link.name: link for model in upstream for link in model.links}
    stated = spec.model_dump_json(exclude={"gates", "safe"}, exclude_defaults=True)
    files = run.lookup_digests(other for other in sources if other not in links)
    others = [*(model.digest for model in upstream), *(f"{each.address} {each.schema}" for each in links.values())]
    of_gold = [model for model in upstream if isinstance(model, GoldModel)]
    is_given = name in run.functions or any(model.recipe == GIVEN_FUNCTION for model in of_gold)
    return GoldModel(
        name,
        run.lake.gold[name],
        [run.lake.silver],
        upstream,
        list(run.lake.lookups.values()),
        list(links.values()),
        digest_of(stated, function and user_code.digest(function, imports), files, columns, *others),
        spec,
        sources,
        tables,
        function,
        imports,
        GIVEN_FUNCTION if is_given else recipe_of(spec),
        {**run.inputs(tables), **{model.name: model.marks for model in of_gold}},
        read,
    )


def _imported(
    contract: Contract, name: str, address: str, imports: user_code.Imports, read: set[str]
) -> user_code.Function:
    try:
        return user_code.load(address, imports, read)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise SluiceError(f"{contract.place('gold', name, 'function')}: {error}. Put it beside the contract.") from None
