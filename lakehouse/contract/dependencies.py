"""Which tables each gold table reads, and so the order in which they are built."""

import functools
import graphlib
from collections.abc import Collection, Mapping

from sluice.lakehouse.contract.model import SILVER, Contract
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.sql.text import enclosed, mentioned


class Cycle(Exception):
    """Its text names the members, each of which reads the next."""


def ordered(reads: Mapping[str, Collection[str]]) -> list[str]:
    """Each after those that it reads, and otherwise as given."""
    try:
        graphlib.TopologicalSorter(reads).prepare()
    except graphlib.CycleError as error:
        raise Cycle(" reads ".join(reversed(error.args[1]))) from None
    found: dict[str, None] = {}

    def add(name: str) -> None:
        if name in reads and name not in found:
            for other in reads[name]:
                add(other)
            found[name] = None

    for name in reads:
        add(name)
    return list(found)


def in_order(contract: Contract) -> list[str]:
    try:
        return ordered({name: tables_of(contract, name) for name in contract.gold})
    except Cycle as cycle:
        raise SluiceError(f"{contract.place('gold')}: {cycle}, so none can be built first. Break the cycle.") from None


def tables_of(contract: Contract, gold: str) -> list[str]:
    """What its rows are made from, and what its reconciliations and gates read."""
    spec, known = contract.gold[gold], _readable(contract, gold)
    measures = [text for each in spec.reconcile.values() for text in (each.gold, each.expected)]
    measures += (gate.text for gate in spec.gates.values())
    found = {*sources_of(contract, gold), *(each.table for each in spec.reconcile.values())}
    for text in (text for text in measures if mentioned(text, ["select"])):
        found.update(_named_in(f"select {enclosed(text)}", known, contract))
    return [name for name in known if name in found]


def sources_of(contract: Contract, gold: str) -> list[str]:
    spec = contract.gold[gold]
    return (
        _named_in(spec.sql, _readable(contract, gold), contract)
        if spec.sql
        else [*given_to_functions(contract), *spec.reads]
    )


def given_to_functions(contract: Contract) -> list[str]:
    return [SILVER, *contract.state_tables, *contract.all_lookups]


def _readable(contract: Contract, gold: str) -> list[str]:
    return [*given_to_functions(contract), *(name for name in contract.gold if name != gold)]


def _named_in(sql: str, known: list[str], contract: Contract) -> list[str]:
    found = [name for name in known if name in mentioned(sql, known) or f"`{name.casefold()}`" in sql.casefold()]
    if all(name == SILVER or name in contract.lookups for name in found):
        return found  # Such a run is spared the SQL parser.
    # A column may well have the name of a table.
    exact = _tables_in(sql)
    return [name for name in found if exact is None or name.casefold() in exact]


@functools.lru_cache(256)
def _tables_in(sql: str) -> frozenset[str] | None:
    from sqlglot import exp

    from sluice.lakehouse.reader.dialect import parsed

    def is_defined_around(table: exp.Table) -> bool:
        node: exp.Expr = table
        while node.parent:
            above = node.parent
            if isinstance(above, exp.With):
                seen = above.expressions if above.recursive else above.expressions[: node.index]
            else:
                seen = above.ctes if isinstance(above, exp.Query) and not isinstance(node, exp.With) else []
            if table.name.casefold() in (each.alias.casefold() for each in seen):
                return True
            node = above
        return False

    if not (tree := parsed(sql.strip().rstrip(";"))):
        return None
    return frozenset(each.name.casefold() for each in tree.find_all(exp.Table) if not is_defined_around(each))
