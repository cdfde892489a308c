"""Fitting what was erased to the columns of a table, under today's names and under earlier ones."""

import functools
import re
from functools import cached_property

import pyarrow as pa

from sluice.bronze.erasure.blanking import MAY_STAND_IN, Blanking, Cleaning
from sluice.lakehouse.contract.model import SILVER, name_key, schema_of
from sluice.lakehouse.contract.sensitive import columns_by_table, with_other_names
from sluice.lakehouse.erasure.erased import Erased, Naming
from sluice.lakehouse.erasure.fingerprints import Fingerprints
from sluice.lakehouse.erasure.links import Place, kept_apart, places_of
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.reader.masks import Masks
from sluice.lakehouse.run import Run
from sluice.lakehouse.sql.text import mentioned
from sluice.lakehouse.tables.lake import Lake, stored_name


class Blankings:
    def __init__(self, lake: Lake, erased: Erased) -> None:
        self.erased, self.masks, self._contract = erased, Masks(lake), lake.contract
        self._columns = columns_by_table(lake.contract)

    def today(self, table: str = SILVER) -> Blanking:
        return self.of_a_file(table, schema_of(self._columns[table]), is_current=True)

    def of_a_file(self, table: str, schema: pa.Schema, is_current: bool = False) -> Blanking:
        """An older one is searched in every column that has ever been sensitive. What was blanked stays so."""
        columns, ever = self._columns.get(table, {}), self.masks.ever.get(table, set())
        blanked = {each.name for name in self.erased.columns for each in self._fields(table, name, schema)}
        is_open = {name for name, each in columns.items() if is_current and not each.sensitive and name not in blanked}
        sensitive = [name for name in schema.names if name[0] != "_" and name_key(name) in ever and name not in is_open]
        named: dict[Naming, dict[str, Fingerprints]] = {naming: {} for naming in Naming}
        for (place, column), values, naming in self._subjects:
            for field in self._fields(table, column, schema) if place == table else ():
                if naming is not Naming.AS_A_NUMBER or pa.types.is_integer(field.type):
                    own = named[Naming.PLAINLY if naming in (Naming.AS_A_NUMBER, Naming.BY_A_KEY) else naming]
                    own[field.name] = own.get(field.name, values) | values
        places = {place for place, _, naming in self._subjects if naming is Naming.PLAINLY}
        needed = kept_apart(self._contract, table, places) | (self.erased.joined & columns.keys()) if columns else ()
        apart = [each for name in needed for each in self._fields(table, name, schema)]
        return Blanking(
            self.erased,
            {*schema.names, *(name for name in columns if stored_name(name) in schema.names)},
            named[Naming.PLAINLY],
            named[Naming.PADDED],
            named[Naming.FOR_WANT_OF_AN_ID],
            sensitive,
            {each.name: self._cleaning(table, each.name) for each in apart if each.type in MAY_STAND_IN},
            table == SILVER and self._rules_read_lookups,
        )

    def _cleaning(self, table: str, column: str) -> Cleaning:
        """Spellings of which `derive` makes one key must get one stand-in."""
        steps = self._contract.steps_for(self._contract.key) if table == SILVER else []
        sql = " ".join(step.sql for step in steps if column in step.sources)
        words = (
            ["lower", "upper", "lcase", "ucase"],
            ["trim", "ltrim", "rtrim"],
            ["replace", "regexp_replace", "translate"],
        )
        return Cleaning(*(bool(mentioned(sql, each)) for each in words))

    def _fields(self, table: str, column: str, schema: pa.Schema) -> list[pa.Field]:
        """Its own name comes first: another column may have had that name once."""
        versions = (columns_by_table(contract).get(table, {}) for contract in self.masks.contracts)
        if column in schema.names:
            return [schema.field(column)]
        names = with_other_names({name_key(column)}, versions)
        return [field for field in schema if name_key(field.name) in names and field.name[0] != "_"]

    @cached_property
    def _subjects(self) -> list[tuple[Place, Fingerprints, Naming]]:
        found: list[tuple[Place, Fingerprints, Naming]] = []
        for name, values in self.erased.subjects.items():
            table, column, *ending = re.split(r"\.|(?=#)", name)
            now, naming = self._fields(table, column, schema_of(self._columns.get(table, {}))), Naming("".join(ending))
            if table == SILVER and not now and naming is Naming.PLAINLY:
                raise SluiceError(
                    f"{self._contract.place('columns')}: Subjects were erased by {column}, and without it their values "
                    "could come back. Keep it, as an optional column or as an alias."
                )
            linked = (each for field in now for each in places_of(self._contract, (table, field.name)))
            places = {(table, column), *(() if naming in (Naming.FOR_WANT_OF_AN_ID, Naming.BY_A_KEY) else linked)}
            found += ((place, values, naming) for place in places)
        return found

    @cached_property
    def _rules_read_lookups(self) -> bool:
        lookups = self._contract.lookups.values()
        names = [name for lookup in lookups for name, column in lookup.columns.items() if column.sensitive]
        return any(mentioned(rule.expect or "", names) for rule in self._contract.rules.values())


def blanking_of(run: Run, table: str = SILVER) -> Blanking | None:
    return _today(run.lake, run.erased, table) if run.erased else None


@functools.lru_cache(8)
def _today(lake: Lake, erased: Erased, table: str) -> Blanking:
    return Blankings(lake, erased).today(table)
