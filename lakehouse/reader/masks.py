"""Which columns of any version of a table may show a sensitive value, by every contract that the feed has had."""

import functools
from collections.abc import Collection, Mapping

from sluice.lakehouse.contract.model import Contract, name_key
from sluice.lakehouse.contract.sensitive import (
    GIVEN_FUNCTION,
    SILVER,
    columns_by_table,
    ever_sensitive,
    inputs_of,
    marks_of_gold,
    recipe_of,
)
from sluice.lakehouse.ledger.contracts import kept_contracts
from sluice.lakehouse.sql.marks import Marks
from sluice.lakehouse.tables.lake import RECIPE, Lake, stored_name
from sluice.lakehouse.tables.table import Table


class Masks:
    def __init__(self, lake: Lake) -> None:
        self._lake = lake
        self.contracts = list({**kept_contracts(lake), lake.contract.digest: lake.contract}.values())
        names = {name for contract in self.contracts for name in columns_by_table(contract)}
        self.ever = {name: ever_sensitive(name, self.contracts) for name in names}  # name keys, by input

    @property
    def has_any(self) -> bool:
        return any(self.ever.values())

    def hidden(self, table: Table, version: int | None = None) -> set[str]:
        layout, (folder, _, name) = table.layout(version), table.name.rpartition("/")
        if not layout or not self.has_any or folder == "ledger":
            return set()
        is_newest = version in (None, table.version)
        if folder == "gold":
            found = self._of_gold(table, table.facts_at(table.version if version is None else version), is_newest)
            return {column for column in layout.schema.names if any(marks.shows(column) for marks in found)}
        own = (column for column in layout.schema.names if not column.startswith("_"))
        return {column for column in own if self.is_marked(name if folder else SILVER, column, is_newest)}

    def is_marked(self, table: str, column: str, is_newest: bool) -> bool:
        """Taking a mark off uncovers the newest version alone: in older ones the name may have meant other values."""
        declared = columns_by_table(self._lake.contract).get(table, {}) if is_newest else {}
        is_open = any(column in (name, stored_name(name)) and not each.sensitive for name, each in declared.items())
        return name_key(column) in self.ever.get(table, ()) and not (is_open and self._was_run)

    @functools.cached_property
    def _was_run(self) -> bool:
        """Whether the tables have today's columns."""
        return self._lake.silver.has_shape(self._lake.silver_layout)

    def may_ever_show(self, table: Table, column: str) -> bool:
        folder, _, name = table.name.rpartition("/")
        if folder == "gold":
            return any(marks.shows(column) for marks in self._of_gold(table, {}, False, heeds_safe=False))
        return self.is_marked(name if folder else SILVER, column, is_newest=False)

    def takes_values_from(self, table: Table, facts: Mapping[str, str], inputs: Collection[str]) -> bool:
        """Whether a version of gold was made from sensitive columns of these inputs, be the result safe or not."""
        return any(marks.has_any for marks in self._of_gold(table, facts, False, heeds_safe=False, among=inputs))

    def _of_gold(
        self,
        table: Table,
        facts: Mapping[str, str],
        is_newest: bool,
        heeds_safe: bool = True,
        among: Collection[str] | None = None,
    ) -> list[Marks]:
        """A version that names no recipe may have been built by any that the table has had."""
        name, recipe = table.name.removeprefix("gold/"), facts.get(RECIPE)
        today = self._lake.contract.gold.get(name)

        def is_marked(source: str, column: str) -> bool:
            return (among is None or source in among) and self.is_marked(source, column, is_newest)

        def marks(contract: Contract) -> Marks:
            spec = contract.gold[name]
            found = marks_of_gold(None if recipe == GIVEN_FUNCTION else spec.sql, inputs_of(contract, is_marked))
            safe = today.safe if today and recipe_of(today) == recipe_of(spec) else spec.safe
            return found.cleared(safe) if heeds_safe else found

        with_it = (each for each in self.contracts if name in each.gold)
        found = [marks(each) for each in with_it if recipe in (None, GIVEN_FUNCTION, recipe_of(each.gold[name]))]
        return found or [Marks.unknown(True)]
