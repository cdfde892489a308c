"""Which columns and measures may show a sensitive value."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence

from sluice.lakehouse.contract.model import (
    CURRENT,
    DELETED,
    HISTORY,
    SILVER,
    Column,
    Contract,
    Gold,
    digest_of,
    name_key,
)
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.sql.marks import Marks
from sluice.lakehouse.sql.text import enclosed
from sluice.lakehouse.tables.lake import ARRIVAL, DELIVERY, LINE, VALID_FROM, VALID_TO, stored_name

GIVEN_FUNCTION = "given"  # the recipe of a table whose function came through the API
Inputs = Mapping[str, Marks]


def columns_by_table(contract: Contract) -> dict[str, dict[str, Column]]:
    """As they arrive, in the feed and in the lookups that are files."""
    return {SILVER: contract.columns, **{name: lookup.columns for name, lookup in contract.lookups.items()}}


def with_derived(contract: Contract) -> dict[str, dict[str, Column]]:
    return columns_by_table(contract) | {SILVER: contract.silver_columns}


def inputs_of(contract: Contract, is_marked: Callable[[str, str], bool] | None = None) -> Inputs:
    """The feed's tables but gold, and its files. `is_marked` takes a table and a column, and overrules the contract."""
    found = {
        table: {name: is_marked(table, name) if is_marked else each.sensitive for name, each in columns.items()}
        for table, columns in with_derived(contract).items()
    }
    own, changes = found[SILVER], contract.changes
    in_silver = [DELETED] * bool(changes and changes.delete_when) + [ARRIVAL, LINE] * bool(
        changes and not changes.order
    )
    more = {SILVER: in_silver, CURRENT: [], HISTORY: [VALID_FROM, VALID_TO]}
    found |= {name: own | dict.fromkeys([*more[name], DELIVERY], False) for name in (SILVER, *contract.state_tables)}
    return {table: Marks.of(columns) for table, columns in found.items()}


def marks_of_gold(sql: str | None, inputs: Inputs) -> Marks:
    """Without SQL it is a function, which may put any input into any column."""
    has_any = any(marks.has_any for marks in inputs.values())
    return _marks_of(sql, tuple(inputs.items())) if sql and has_any else Marks.unknown(has_any)


@functools.lru_cache(256)
def _marks_of(sql: str, inputs: tuple[tuple[str, Marks], ...]) -> Marks:
    from sluice.lakehouse.sql.lineage import marks_of

    return marks_of(sql, dict(inputs))


def may_show_a_value(measure: str | None, rows: Marks, inputs: Inputs) -> bool:
    sql = f"select {enclosed(measure or '0')} as _measure from _measured"
    return marks_of_gold(sql, {**inputs, "_measured": rows}).has_any


def recipe_of(gold: Gold) -> str:
    return digest_of(gold.sql, gold.function)


def spellings_of(name: str, column: Column) -> set[str]:
    return {name_key(each) for each in (name, stored_name(name), *column.spellings)}


def with_other_names(names: set[str], versions: Iterable[Mapping[str, Column]]) -> set[str]:
    """With every name that those columns have had, or have been given by files. All are name keys."""
    groups, found = [spellings_of(name, each) for columns in versions for name, each in columns.items()], set(names)
    while more := {name for group in groups if group & found for name in group} - found:
        found |= more
    return found


def ever_sensitive(table: str, contracts: Sequence[Contract]) -> set[str]:
    versions = [with_derived(contract).get(table, {}) for contract in contracts]
    marked = {name_key(name) for columns in versions for name, each in columns.items() if each.sensitive}
    return with_other_names(marked, versions)


def require_marks_to_follow(contract: Contract, earlier: Sequence[Contract], last: Contract | None) -> None:
    """No edit may unmask values by oversight: by an alias, a spelling, a place, or a path into or around them."""
    for table, columns in columns_by_table(contract).items():
        before, marked = (
            columns_by_table(last).get(table, {}) if last else {},
            ever_sensitive(table, [*earlier, contract]),
        )
        # What a derived column takes from a sensitive one says nothing of the column that arrives under its name.
        marked -= {name_key(name) for name in contract.derive if table == SILVER and name in before}
        followed = {each for name, column in columns.items() for each in spellings_of(name, column)}
        vacated = [column.sensitive and name_key(name) not in followed for name, column in before.items()]
        for at, (name, column) in enumerate(columns.items()):
            may_be_renamed = spellings_of(name, column) & marked or any(vacated[at : at + 1])
            is_nested_with_one = any(
                own.startswith(f"{other}.") or other.startswith(f"{own}.")
                for own in spellings_of(name, column)
                for other in marked
            )
            leaf = name_key(column.origin or "").partition(".")[2].rpartition(".")[2]
            has_a_twin = leaf and any(other.endswith(f".{leaf}") for other in marked)  # before.email and after.email
            is_in_doubt = is_nested_with_one or has_a_twin or (may_be_renamed and name not in before)
            if is_in_doubt and "sensitive" not in column.model_fields_set:
                place = contract.place(*(() if table == SILVER else ("lookups", table)), "columns", name)
                raise SluiceError(
                    f"{place}: This may hold the values of a sensitive column. Add sensitive: true, or false."
                )


def newly_marked(contract: Contract, last: Contract | None) -> list[str]:
    before = columns_by_table(last) if last else {}
    columns = (
        (before.get(table, {}), *each) for table, own in columns_by_table(contract).items() for each in own.items()
    )
    return [name for then, name, now in columns if now.sensitive and name in then and not then[name].sensitive]
