"""Which columns of a feed and its lookups name the same subjects."""

import re

from sluice.lakehouse.contract.matching import Matcher
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.contract.sensitive import SILVER, columns_by_table
from sluice.lakehouse.sql.text import bare, mentioned

Place = tuple[str, str]  # a table and a column
_EQUALITY = re.compile(r"(?=\b(?:(\w+)\.)?(\w+)\s*(?:==?|<=>)\s*(?:(\w+)\.)?(\w+))")


def linked_to(contract: Contract, name: str) -> set[str]:
    """The feed's columns that hold keys of a lookup: by a rule, a gate or a join, or else by their name."""
    key, match = contract.lookups[name].key, Matcher(contract.columns)
    checks = (*contract.rules.values(), *contract.gates.values())
    found = {getattr(each, "column", None) for each in checks if getattr(each, "lookup", None) == name}
    for sql in (bare(each.sql or "").replace("`", "").casefold() for each in contract.gold.values()):
        own = {"", name.casefold(), *re.findall(rf"\b{name.casefold()}\s+(?:as\s+)?(\w+)", sql)}
        for sides in _EQUALITY.findall(sql) if mentioned(sql, [name]) else ():
            for (table, column), (_, other) in ((sides[:2], sides[2:]), (sides[2:], sides[:2])):
                found |= {match(other)} if table in own and column == key.casefold() else set()
    return {each for each in found if each} or {each for each in [match(key)] if each}


def places_of(contract: Contract, place: Place) -> set[Place]:
    """It, and the others in which the same value means the same subject."""
    (table, column), found = place, {place}
    if table != SILVER and column == contract.lookups[table].key and len(linked := linked_to(contract, table)) == 1:
        table, column = SILVER, linked.pop()
        found.add((table, column))
    if table == SILVER:
        found |= {(name, each.key) for name, each in contract.lookups.items() if column in linked_to(contract, name)}
    for other, columns in columns_by_table(contract).items():
        same, is_a_key = Matcher(columns)(column), other != SILVER and contract.lookups[other].key == column
        if (
            same
            and not is_a_key
            and (columns[same].sensitive or table == SILVER)
            and same not in _keys(contract, other)
        ):
            found.add((other, same))
    return found


def _keys(contract: Contract, table: str) -> list[str]:
    """A name such as id means other things in other tables."""
    return contract.key if table == SILVER else [contract.lookups[table].key]


def kept_apart(contract: Contract, table: str, subjects: set[Place]) -> set[str]:
    """The sensitive columns in which nulls would merge rows or lose their joins, so that they get a stand-in."""
    columns, own = columns_by_table(contract)[table], {column for place, column in subjects if place == table}
    needed = set(_keys(contract, table))
    for gold in contract.gold.values():
        needed |= set(mentioned(gold.sql, own) if gold.sql else own)
    for name, lookup in contract.lookups.items() if table == SILVER else ():
        needed |= linked_to(contract, name) if lookup.columns[lookup.key].sensitive else set()
    return {name for name in needed if columns[name].sensitive}
