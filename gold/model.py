"""A model: a table that is built from named inputs at recorded versions, and gated before it is committed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from deltalake.exceptions import DeltaError

from sluice.gold import user_code
from sluice.gold.opened_files import digests
from sluice.lakehouse.contract.model import Contract, Gold, digest_of
from sluice.lakehouse.contract.sensitive import GIVEN_FUNCTION, Inputs, inputs_of, marks_of_gold, recipe_of
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import GateScope, ScopeKind
from sluice.lakehouse.run import SQL_EDITION, Run
from sluice.lakehouse.sql.marks import Marks
from sluice.lakehouse.tables.lake import RECIPE
from sluice.lakehouse.tables.table import Commit, Table

SILVER_VERSION, DEFINITION, EDITION, FILES = "silver_version", "definition", "sql_edition", "files_read"
_MARKED = "marks"


@dataclass(frozen=True)
class Model:
    name: str
    spec: Gold
    table: Table
    source: Table  # the input that deliveries change
    lookups: Sequence[Table]
    function: user_code.Function | None
    imports: user_code.Imports
    digest: str  # changes when the same silver rows could give other gold rows
    recipe: str
    inputs: Inputs  # which of their columns are sensitive
    # By the function's modules, and by itself once it has been called.
    files_read: set[str] = field(default_factory=set)

    @cached_property
    def marks(self) -> Marks:
        """Which of its own columns may show a sensitive value."""
        return marks_of_gold(None if self.function else self.spec.sql, self.inputs).cleared(self.spec.safe)

    @property
    def hides_its_partitions(self) -> bool:
        """Their values would stand in the names of folders, and in the log."""
        return bool(self.spec.partition and self.marks.shows(self.spec.partition.column))

    def _is_laid_out_as_it_should(self, facts: Mapping[str, str]) -> bool:
        layout = self.table.layout()
        is_partitioned = bool(layout and layout.partition_column)
        # The first test spares a run with nothing new the SQL parser.
        is_as_before = facts.get(_MARKED) == digest_of(self.inputs, self.spec.safe)
        return is_as_before or not self.spec.partition or is_partitioned != self.hides_its_partitions

    @cached_property
    def built_from(self) -> int | None:
        """The silver version that the table agrees with under this definition, if there is one."""
        last = last_build(self.table)
        is_current = last and self.made(last.facts) and last.facts.get(EDITION) == SQL_EDITION
        is_current = last and is_current and self._is_laid_out_as_it_should(last.facts)
        return int(last.facts[SILVER_VERSION]) if last and is_current else None

    @property
    def is_behind(self) -> bool:
        return has_moved_on(self.source, self.built_from)

    @property
    def digest_with_files(self) -> str:
        """With today's content of the files that the last build read."""
        last = last_build(self.table)
        return digest_of(self.digest, digests(json.loads(last.facts.get(FILES, "{}")) if last else ()))

    def scope(self, period: str | None = None) -> GateScope:
        return GateScope(ScopeKind.GOLD, self.table.name, period)

    @property
    def built_by_an_earlier_release_from(self) -> int | None:
        facts = last.facts if (last := last_build(self.table)) else {}
        return int(facts[SILVER_VERSION]) if SILVER_VERSION in facts and facts.get(EDITION) != SQL_EDITION else None

    def made(self, facts: Mapping[str, str]) -> bool:
        """Whether a version with these facts was built under this definition."""
        files = json.loads(facts.get(FILES, "{}"))
        return facts.get(DEFINITION) == self.digest and files == digests(files)

    @property
    def input_versions(self) -> dict[str, str]:
        return {f"{table.name}_version": str(table.version) for table in (self.source, *self.lookups)}

    @property
    def facts(self) -> dict[str, str]:
        files = {FILES: json.dumps(digests(self.files_read))} if self.files_read else {}
        masks = {RECIPE: self.recipe, _MARKED: digest_of(self.inputs, self.spec.safe)}
        return {**self.input_versions, DEFINITION: self.digest, EDITION: SQL_EDITION, **masks, **files}


def last_build(table: Table) -> Commit | None:
    return next((commit for commit in table.history() if not commit.is_upkeep), None)


def has_moved_on(silver: Table, version: int | None) -> bool:
    """Rows that came and were taken back leave silver as it was."""
    if version is None or all(commit.is_upkeep for commit in silver.commits_since(version)):
        return version is None
    try:
        return silver.files(version) != silver.files()
    except DeltaError:
        return True


def models_of(run: Run) -> list[Model]:
    return [define(run, name) for name in run.contract.gold]


def define(run: Run, name: str, silver_version: int | None = None) -> Model:
    spec, read, imports = run.contract.gold[name], set[str](), user_code.Imports(run.contract.folder)
    function = run.functions.get(name) or (
        _imported(run.contract, name, spec.function, imports, read) if spec.function else None
    )
    lookups = [lookup.digest for lookup in run.lookups.values()] if function else run.lookup_digests(spec.sql or "")
    silver = run.lake.silver.layout(silver_version)
    stated = spec.model_dump_json(exclude={"gates", "safe"}, exclude_defaults=True)
    columns = [f"{field.name} {field.type}" for field in silver.schema] if silver else []
    digest = digest_of(stated, function and user_code.digest(function, imports), lookups, columns)
    return Model(
        name,
        spec,
        run.lake.gold[name],
        run.lake.silver,
        list(run.lake.lookups.values()),
        function,
        imports,
        digest,
        GIVEN_FUNCTION if name in run.functions else recipe_of(spec),
        inputs_of(run.contract),
        read,
    )


def _imported(
    contract: Contract, name: str, address: str, imports: user_code.Imports, read: set[str]
) -> user_code.Function:
    try:
        return user_code.load(address, imports, read)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise SluiceError(f"{contract.place('gold', name, 'function')}: {error}. Put it beside the contract.") from None
