"""Whether the columns of a rule or a gate hold a key of its lookup."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from sluice.lakehouse.contract.model import Contract, Gate, Rule
from sluice.lakehouse.engines.user_sql import row_type
from sluice.lakehouse.engines.workarounds import those_among, with_small
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.sql.text import quoted
from sluice.lakehouse.sql.types import BITS

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def has_a_code(check: Rule | Gate) -> str:
    return " and ".join(f"{quoted(name)} is not null" for name in check.columns)


def known_flag(check: Rule | Gate) -> str:
    """The column that is not null where a check's columns hold a key of its lookup."""
    return quoted(f"_{'_and_'.join(check.columns)}_in_{check.lookup}")


def with_known_codes(
    rows: DataFrame, checks: Iterable[Rule | Gate], contract: Contract, lookups: Mapping[str, DataFrame]
) -> DataFrame:
    given = rows
    for flag, check in {known_flag(check): check for check in checks if check.lookup}.items():
        assert check.lookup
        table, key = lookups[check.lookup], contract.all_lookups[check.lookup].keys
        parts = [flag, *(f"{flag[:-1]}_{at}`" for at in range(1, len(key)))]

        def named(names: Sequence[str], parts: Sequence[str] = parts) -> list[str]:
            return [f"{quoted(name)} as {part}" for name, part in zip(names, parts, strict=True)]

        def equal(names: Sequence[str], parts: Sequence[str] = parts) -> str:
            return " and ".join(f"{part} = {quoted(name)}" for name, part in zip(names, parts, strict=True))

        if check.lookup in contract.links:
            # It may be far larger than the rows, and may repeat a key.
            _require_comparable(check, contract, table)
            codes = those_among(given.selectExpr(*named(check.columns)).distinct(), table, equal(key))
        else:
            codes = table.selectExpr(*named(key))
        rows = with_small(rows, codes, equal(check.columns), "left")
    return rows


def _require_comparable(check: Rule | Gate, contract: Contract, table: DataFrame) -> None:
    assert check.lookup
    kinds = {name.casefold(): kind for name, kind in zip(table.columns, row_type(table).items, strict=True)}
    for name, other in zip(check.columns, contract.links[check.lookup].keys, strict=True):
        own, theirs = contract.silver_columns[name].type, kinds[other.casefold()]
        if own != str(theirs) and not (theirs.is_exact and own.startswith(("decimal", *BITS))):
            raise SluiceError(
                f"{contract.place('lookups', check.lookup)}: Its {other} is a {theirs}, and {name} here is a {own}. "
                "Give them one type, in columns or with derive."
            )
