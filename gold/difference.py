"""The rows in which two builds of a gold table differ."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sluice.lakehouse.engines.user_sql import query, row_type
from sluice.lakehouse.sql.amendments import Meaning
from sluice.lakehouse.sql.text import quoted

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def differing_rows(one: DataFrame, other: DataFrame, *keys: str) -> DataFrame:
    """Doubles vary with the order of a sum, and need only be close. Nested values are left out."""
    kinds = dict(zip(one.columns, row_type(one).items, strict=True))
    exact = [quoted(name) for name, kind in kinds.items() if name in keys or not (kind.is_floating or kind.items)]
    doubles = [quoted(name) for name, kind in kinds.items() if kind.is_floating and name not in keys]
    # Null, NaN and the infinities are exact, and stay out of the sums.
    classes = [f"case when abs({name}) < 1e300 then 0D else {name} end" for name in doubles]
    finite = [f"if(abs({name}) < 1e300, cast({name} as double), 0D)" for name in doubles]
    tests = ["sum(_sign) <> 0", *(f"abs(sum(_sign * {x})) > 1e-6 + 1e-9 * sum(abs({x}))" for x in finite)]
    listed = ", ".join([*exact, *doubles, ""])
    both = f"select {listed} 1 as _sign from _one union all select {listed} -1 as _sign from _other"
    grouping = f"group by {', '.join([*exact, *classes])}" if exact or classes else ""
    sql = f"select {', '.join([*exact, 'count(1) as _rows'])} from ({both}) {grouping} having {' or '.join(tests)}"
    return query(one.sparkSession, sql, {"_one": one, "_other": other}, Meaning.SPARK)
