"""The keys under which a subject stands: in earlier changes of their records, and in the feeds that look them up."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sluice.lakehouse.contract.model import SILVER, Contract
from sluice.lakehouse.erasure.links import Place, joined_to
from sluice.lakehouse.reader.duckdb_reader import Reader, name_sql, text_sql
from sluice.lakehouse.tables.lake import ARRIVAL, LINE, Lake
from sluice.pipelines.erase.subjects import Named


def with_their_keys(root: str, contracts: Sequence[Contract], named: Mapping[str, Named]) -> dict[str, Named]:
    """By feed. `contracts` are in the order of their lookups."""
    lakes, found = {each.feed: Lake(root, each) for each in contracts}, dict(named)
    # A subject who is named by a column that looks another feed up is named there too.
    for contract in reversed(contracts):
        for own, other, column in _joins(contract, lakes):
            if values := found[contract.feed].subjects.get((SILVER, own)):
                found[other.contract.feed] = found[other.contract.feed].plus({(SILVER, column): values}, {})
    for contract in contracts:
        given, keys = defaultdict[Place, set[str]](set), defaultdict[Place, set[str]](set)
        for own, other, column in _joins(contract, lakes):
            theirs = found[other.contract.feed]
            given[SILVER, own] |= theirs.subjects.get((SILVER, column), set())
            if other.contract.key == [column] or other.contract.columns[column].sensitive:
                keys[SILVER, own] |= _only_theirs(other, theirs, column) | theirs.keys.get((SILVER, column), set())
        so_far = found[contract.feed].plus(given, keys)
        found[contract.feed] = so_far.plus({}, _records_of(lakes[contract.feed], so_far))
    return found


def _joins(contract: Contract, lakes: Mapping[str, Lake]) -> list[tuple[str, Lake, str]]:
    """Each column of the feed, with the other feed's column whose values it holds."""
    links = ((name, lakes[str(each.feed)]) for name, each in contract.links.items() if each.feed in lakes)
    return [
        (own, other, column)
        for name, other in links
        for column in other.contract.columns
        for own in sorted(joined_to(contract, name, column))
    ]


def _is_theirs(named: Named) -> str | None:
    """Null in a row that names nobody."""
    tests = []
    for (table, column), values in (each for part in (named.subjects, named.keys) for each in part.items()):
        if table == SILVER:
            text, folded = f"trim({name_sql(column)}::varchar)", {v.lower() for v in values if "@" in v or " " in v}
            tests += [f"{text} in ({', '.join(map(text_sql, values))})"]
            tests += [f"lower({text}) in ({', '.join(map(text_sql, folded))})"] * bool(folded)
    return " or ".join(tests) or None


def _only_theirs(lake: Lake, named: Named, column: str) -> set[str]:
    if not (is_theirs := _is_theirs(named)) or not lake.silver.snapshot():
        return set()
    always = f"bool_and(coalesce({is_theirs}, false))"
    sql = f"select {name_sql(column)}::varchar as value from silver group by 1 having {always}"
    return {row["value"] for row in Reader(lake, masked=False).rows(sql)} - {None, ""}


def _records_of(lake: Lake, named: Named) -> dict[Place, set[str]]:
    """The keys whose last change that names anybody names a subject."""
    contract, is_theirs = lake.contract, _is_theirs(named)
    if not (contract.changes and is_theirs and lake.silver.snapshot()) or len(contract.key) > 1:
        return {}
    key, order = contract.key[0], ", ".join(map(name_sql, contract.changes.order or (ARRIVAL, LINE)))
    if key not in contract.columns:
        return {}
    sql = f"select {name_sql(key)}::varchar as value from silver group by 1 having arg_max({is_theirs}, row({order}))"
    return {(SILVER, key): {row["value"] for row in Reader(lake, masked=False).rows(sql)}}
