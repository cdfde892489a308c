"""Which columns of any version of a table may show a sensitive value, by every contract that the feed has had."""

import contextlib
import functools
from collections.abc import Collection, Mapping

from sluice.lakehouse.contract.dependencies import sources_of
from sluice.lakehouse.contract.model import SILVER, Contract, Lookup, name_key
from sluice.lakehouse.contract.sensitive import (
    GIVEN_FUNCTION,
    columns_by_table,
    ever_sensitive,
    inputs_of,
    marks_of_gold,
    recipe_of,
    with_derived,
)
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.contracts import kept_contracts
from sluice.lakehouse.links import Link, open_link
from sluice.lakehouse.sql.marks import Marks
from sluice.lakehouse.tables.lake import RECIPE, Lake, stored_name
from sluice.lakehouse.tables.table import ABSENT, Table

_OPEN = Marks.unknown(False)


def marks_of_link(link: Link, within: frozenset[str] = frozenset(), is_as_it_is: bool = True) -> Marks:
    """Unless it `is_as_it_is`, a column is marked if it ever was. `within` are the feeds that are asking."""
    masks = Masks(link.lake, within)
    if is_as_it_is and link.version != ABSENT:
        hidden = masks.hidden(link.table, link.version)
        return Marks.of({name: name in hidden for name in link.schema.names})
    marks = Marks.of({name: masks.may_ever_show(link.table, name) for name in link.schema.names})
    return marks if is_as_it_is else Marks((*marks.columns, (None, masks.has_any)), is_in_order=False)


class Masks:
    def __init__(self, lake: Lake, within: frozenset[str] = frozenset()) -> None:
        self._lake, self._within = lake, within | {lake.contract.feed}
        self.contracts = list({**kept_contracts(lake), lake.contract.digest: lake.contract}.values())
        names = {name for contract in self.contracts for name in columns_by_table(contract)}
        self.ever = {name: ever_sensitive(name, self.contracts) for name in names}  # name keys, by input
        self._of_links: dict[tuple[object, ...], Marks] = {}

    @functools.cached_property
    def has_any(self) -> bool:
        links = (each for contract in self.contracts for each in contract.links.items())
        return any(self.ever.values()) or any(self._of_link(*each, None).has_any for each in links)

    def _of_link(self, name: str, spec: Lookup, facts: Mapping[str, str] | None) -> Marks:
        """As it is now, if the build with these facts read it so. Else each column that has ever been sensitive."""
        named = [(facts or {}).get(f"lookups/{name}{ending}") for ending in ("", "_version")]
        if (address := (spec.feed, spec.table, *named)) not in self._of_links:
            self._of_links[address] = Marks.unknown(True)
            # Two feeds may have read each other at different times.
            with contextlib.suppress(SluiceError):
                if spec.feed not in self._within:
                    link = open_link(self._lake, name, spec.model_copy(update={"key": []}))
                    is_as_read = (
                        named[0] == link.address and link.table.newest_alike(int(named[1] or 0)) == link.version
                    )
                    self._of_links[address] = marks_of_link(link, self._within, is_as_read)
        return self._of_links[address]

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
        declared = with_derived(self._lake.contract).get(table, {}) if is_newest else {}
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

        def is_marked(source: str, column: str) -> bool:
            return (among is None or source in among) and self.is_marked(source, column, is_newest)

        def marks(contract: Contract, name: str) -> Marks:
            spec, inputs = contract.gold[name], dict(inputs_of(contract, is_marked))
            for other in (*sources_of(contract, name), *(contract.links if recipe == GIVEN_FUNCTION else ())):
                if other in contract.gold:
                    inputs[other] = marks(contract, other)
                elif other in contract.links:
                    is_among = among is None or other in among
                    inputs[other] = (
                        self._of_link(other, contract.links[other], facts if is_newest else None) if is_among else _OPEN
                    )
            found, today = marks_of_gold(None if recipe == GIVEN_FUNCTION else spec.sql, inputs), own.gold.get(name)
            safe = today.safe if today and recipe_of(today) == recipe_of(spec) else spec.safe
            return found.cleared(safe) if heeds_safe else found

        own, with_it = self._lake.contract, (each for each in self.contracts if name in each.gold)
        found = [marks(each, name) for each in with_it if recipe in (None, GIVEN_FUNCTION, recipe_of(each.gold[name]))]
        return found or [Marks.unknown(True)]
