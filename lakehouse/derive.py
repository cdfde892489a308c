"""A contract's derived columns, on an engine. A step that would raise an error gives null, and marks its row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from sluice.lakehouse.contract.model import DELETED, Contract
from sluice.lakehouse.engines.queries import planning
from sluice.lakehouse.engines.user_sql import scalar
from sluice.lakehouse.engines.workarounds import only_where, value_where
from sluice.lakehouse.sql.amendments import Meaning
from sluice.lakehouse.sql.failures import failure_test
from sluice.lakehouse.sql.text import enclosed, quoted

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from sluice.lakehouse.contract.derivation import Step

FAILED = "_failed_"  # begins the name of the column that marks the rows on which a step failed


def sources_of_steps(steps: Sequence[Step]) -> list[str]:
    return sorted({source for step in steps for source in step.sources})


def derive(
    rows: DataFrame,
    contract: Contract,
    steps: Sequence[Step],
    raising: Mapping[str, str] | None = None,
    is_lenient: bool = False,
) -> DataFrame:
    """`raising` gives, by a step's reason, a condition for rows on which it is not even tried.

    For rows that are known to be bad it `is_lenient`: more of its errors give null, as in a rule.
    """
    for step in steps:
        test, flag = fails(rows, contract, step), quoted(FAILED + step.name)
        if known := (raising or {}).get(step.reason):
            test = f"coalesce({only_where(f'not ({known})', test)}, 1) = 1"
        value = value_of(
            rows, contract, step, None if test == "false" else flag, Meaning.CHECK if is_lenient else Meaning.GOLD
        )
        others = (quoted(name) for name in rows.columns if name.casefold() != step.name.casefold())
        rows = rows.selectExpr("*", f"{test} as {flag}").selectExpr(*others, flag, f"{value} as {quoted(step.name)}")
    return rows


def fails(rows: DataFrame, contract: Contract, step: Step) -> str:
    """An overflow is not foreseen, and raises."""
    with planning(contract.place(*step.keys)):
        test = failure_test(step.sql)
        return f"coalesce({scalar(test, rows, {}, Meaning.CHECK)}, false)" if test else "false"


def value_of(
    rows: DataFrame, contract: Contract, step: Step, unless: str | None, meaning: Meaning = Meaning.GOLD
) -> str:
    sql = f"coalesce({enclosed(step.sql)}, false)" if step.name == DELETED else step.sql
    with planning(contract.place(*step.keys)):
        value = scalar(sql, rows, {}, meaning)
    return value_where(f"not {unless}", value, step.column.type) if unless else value
