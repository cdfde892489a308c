"""Steps of Sluice's own queries that must take one form and no other, for Sail's sake."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from sluice.lakehouse.engines.queries import expression
from sluice.lakehouse.sql.text import quoted

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def only_where(rows: str, test: str) -> str:
    """1, 0 or null, and `test` is computed for those rows alone. Sail turns a boolean CASE into AND and OR."""
    return f"case when {rows} then cast({test} as int) end"


def with_small(rows: DataFrame, small: DataFrame, on: str, how: Literal["inner", "left"]) -> DataFrame:
    """Sail keeps the left side of a join in memory, and ignores hints."""
    return small.join(rows, expression(rows, on), "right" if how == "left" else how)


def those_among(small: DataFrame, rows: DataFrame, on: str) -> DataFrame:
    """The rows of `small` that meet any of `rows`."""
    return small.join(rows, expression(small, on), "left_semi")


def never_null(types: Mapping[str, str]) -> list[str]:
    """Expressions that are equal where these columns are, or are both null. A join by <=> loses such rows on Sail."""
    parts = []
    for name, kind in types.items():
        filler = "1970-01-01" if kind.startswith(("date", "timestamp")) else "0"
        parts += [f"({quoted(name)} is null)", f"coalesce({quoted(name)}, cast('{filler}' as {kind}))"]
    return parts


def value_where(rows: str, value: str, kind: str) -> str:
    """Null in the other rows, for which it is not computed."""
    return f"({only_where(rows, value)} = 1)" if kind == "boolean" else f"case when {rows} then {value} end"
