"""Which columns of a feed and its lookups name the same subjects."""

import re

from sluice.lakehouse.contract.matching import Matcher
from sluice.lakehouse.contract.model import SILVER, Contract, Gate, Rule
from sluice.lakehouse.contract.sensitive import columns_by_table
from sluice.lakehouse.sql.text import bare, mentioned

Place = tuple[str, str]  # a table and a column
_EQUALITY = re.compile(r"(?=\b(?:(\w+)\.)?(\w+)[\s)]*(?:==?|<=>)\s*(?:\w+\(\s*)*(?:(\w+)\.)?(\w+))")


def linked_to(contract: Contract, name: str, key: str) -> set[str]:
    """The feed's columns that hold values of a lookup's key: by a rule, a gate or a join, or else by their name."""
    return joined_to(contract, name, key) or {each for each in [Matcher(contract.columns)(key)] if each}


def joined_to(contract: Contract, name: str, key: str) -> set[str]:
    """The feed's columns that a rule, a gate or gold compares with a column of a lookup."""
    match, keys = Matcher(contract.columns), contract.all_lookups[name].keys
    checks: list[Rule | Gate] = [*contract.rules.values(), *contract.gates.values()]
    compared = (each.columns[keys.index(key)] for each in checks if each.lookup == name and key in keys)
    found: set[str | None] = {*contract.sources_of(compared)}
    for sql in (bare(each.sql or "").replace("`", "").casefold() for each in contract.gold.values()):
        own = {"", name.casefold(), *re.findall(rf"\b{name.casefold()}\s+(?:as\s+)?(\w+)", sql)}
        for sides in _EQUALITY.findall(sql) if mentioned(sql, [name]) else ():
            for (table, column), (_, other) in ((sides[:2], sides[2:]), (sides[2:], sides[:2])):
                found |= {match(other)} if table in own and column == key.casefold() else set()
        found |= (
            {match(key)} if mentioned(sql, [name]) and re.search(rf"using\s*\(\s*{key.casefold()}\s*\)", sql) else set()
        )
    return {each for each in found if each}


def places_of(contract: Contract, place: Place) -> set[Place]:
    """It, and the others in which the same value means the same subject."""
    (table, column), found = place, {place}
    if table != SILVER and column in _keys(contract, table) and len(linked := linked_to(contract, table, column)) == 1:
        table, column = SILVER, linked.pop()
        found.add((table, column))
    if table == SILVER:
        found |= {place for place in _key_places(contract) if column in linked_to(contract, *place)}
    for other, columns in columns_by_table(contract).items():
        same, is_a_key = Matcher(columns)(column), other != SILVER and column in _keys(contract, other)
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
    return contract.sources_of(contract.key) if table == SILVER else contract.lookups[table].keys


def _key_places(contract: Contract) -> list[Place]:
    return [(name, key) for name, lookup in contract.lookups.items() for key in lookup.keys]


def kept_apart(contract: Contract, table: str, subjects: set[Place]) -> set[str]:
    """The sensitive columns in which nulls would merge rows or lose their joins, so that they get a stand-in."""
    columns, own = columns_by_table(contract)[table], {column for place, column in subjects if place == table}
    needed = set(_keys(contract, table))
    for gold in contract.gold.values():
        needed |= own.intersection([*mentioned(gold.sql, own), *contract.sources_in(gold.sql)]) if gold.sql else own
    for name, key in _key_places(contract) if table == SILVER else ():
        needed |= linked_to(contract, name, key) if contract.lookups[name].columns[key].sensitive else set()
    return {name for name in needed if columns[name].sensitive}


def joined_across_feeds(contract: Contract) -> set[str]:
    """The names, in lower case, of the columns on either side of a join with another feed."""
    checks: list[Rule | Gate] = [*contract.rules.values(), *contract.gates.values()]
    found = {name for lookup in contract.links.values() for name in lookup.keys}
    found.update(name for each in checks if each.lookup in contract.links for name in each.columns)
    texts = (*(each.sql or "" for each in contract.gold.values()), *(each.text for each in checks))
    for sql in (bare(text).replace("`", "") for text in texts if mentioned(text, contract.links)):
        found.update(name for _, one, _, other in _EQUALITY.findall(sql) for name in (one, other))
        found.update(re.findall(r"\w+", " ".join(re.findall(r"(?i)\busing\s*\(([^)]*)\)", sql))))
    return {name.casefold() for name in found}
