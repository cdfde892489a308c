"""Asking either engine for totals, and saying what went wrong without quoting a row."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lakehouse.arithmetic import with_settled_arithmetic
from lakehouse.errors import SluiceError
from lakehouse.expressions import enclosed

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame


class QueryFailed(SluiceError):
    """An engine refused a query, or failed on a row."""


def expression(frame: DataFrame, sql: str) -> Column:
    """`pyspark.sql.functions` picks its engine from a global, and one process may use both."""
    if type(frame).__module__.startswith("pyspark.sql.connect"):
        from pyspark.sql.connect.functions import expr as connect_expr

        return connect_expr(sql)
    from pyspark.sql.functions import expr

    return expr(sql)


def is_engine_error(error: BaseException) -> bool:
    return type(error).__module__.startswith(("pyspark", "py4j"))


def without_values(error: BaseException) -> str:
    """The kind of a failure: its message up to where an engine would begin to quote a row."""
    message = str(error)
    if system := re.search(r"No space left on device|Permission denied|Resources exhausted|OutOfMemoryError", message):
        return system[0]
    if condition := re.search(r"\[([A-Z_.]{8,})\]", message):
        return condition[1]
    kind = re.match(
        r"(Cast|Parser|Arithmetic|Compute|Execution|Object Store) \w+|(Division|Remainder) by zero", message
    )
    return kind[0] if kind else type(error).__name__


@contextlib.contextmanager
def planning(place: str) -> Iterator[None]:
    """Around analysis, which has seen no row, so that the engine's words can be passed on."""
    try:
        yield
    except Exception as error:
        if not is_engine_error(error):
            raise
        raise QueryFailed(f"{place}: {str(error).strip().splitlines()[0][:400]}") from None


@contextlib.contextmanager
def running(place: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_engine_error(error):
            raise
        raise QueryFailed(
            f"{place}: The engine failed while running this ({without_values(error)}). "
            "If a value can make it fail, use try_cast or try_divide, or add a rule that keeps such rows out."
        ) from error


def collect(frame: DataFrame) -> list[tuple[Any, ...]]:
    # Through Arrow, because collect() turns timestamps into the machine's local time.
    return list(zip(*(column.to_pylist() for column in frame.toArrow().columns), strict=True))


def measure(
    rows: DataFrame, measures: Mapping[str, str], by: Sequence[str] = ()
) -> dict[tuple[Any, ...], dict[str, Any]]:
    """Aggregates, keyed by their place in the contract, for each group. They share one pass."""
    distinct = list(dict.fromkeys(measures.values()))

    def query(texts: Sequence[str]) -> DataFrame:
        settled = (with_settled_arithmetic(text, lambda: dict(rows.dtypes)) for text in texts)
        totals = [expression(rows, f"{enclosed(text)} as _m{index}") for index, text in enumerate(settled)]
        return rows.groupBy(*by).agg(*totals)

    try:
        with running(", ".join(measures)):
            found = collect(query(distinct))
    except QueryFailed:
        if len(distinct) == 1:
            with planning(next(iter(measures))):
                _ = query(distinct).schema
            raise
        # Alone, the faulty one names itself. Sail also refuses two aggregates that differ only by a cast.
        merged: dict[tuple[Any, ...], dict[str, Any]] = {}
        for place, text in measures.items():
            for group, values in measure(rows, {place: text}, by).items():
                merged.setdefault(group, {}).update(values)
        return merged
    return {
        row[: len(by)]: {place: row[len(by) + distinct.index(text)] for place, text in measures.items()}
        for row in found
    }


def totals(rows: DataFrame, measures: Mapping[str, str]) -> dict[str, Any]:
    return measure(rows, measures)[()] if measures else {}
