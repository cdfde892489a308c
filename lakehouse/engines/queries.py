"""Asking either engine for totals, and saying what went wrong without quoting a row."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sluice.lakehouse.engines.user_sql import Tables, query
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.sql.amendments import Meaning
from sluice.lakehouse.sql.text import enclosed
from sluice.lakehouse.sql.translation import Untranslatable

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

# Spark's classes 21, 22 and P0 of SQLSTATE, and Sail's words for the same.
_ABOUT_ROWS = re.compile(
    r"SQLSTATE: (2[12]|P0)|ArithmeticException|Illegal sequence|PythonException|thrown from the Python worker"
    r"|^\[[A-Z_]+\]$|Cast error|(Division|Remainder|Divide) by zero|Arithmetic overflow|is too (large|small) to store"
    r"|subquery returned more than one row",
    re.MULTILINE,
)


class QueryFailed(SluiceError):
    """An engine refused a query, or failed on a row."""


class RowsFailed(QueryFailed):
    """The SQL is sound, and raised an error on some row."""

    def __init__(self, place: str, condition: str) -> None:
        super().__init__(
            f"{place}: This raises an error on some rows ({condition}). "
            "Use try_cast or try_divide, or add a rule that keeps such rows out."
        )
        self.condition = condition


def expression(frame: DataFrame, sql: str) -> Column:
    """`pyspark.sql.functions` picks its engine from a global, and one process may use both."""
    if type(frame).__module__.startswith("pyspark.sql.connect"):
        from pyspark.sql.connect.functions import expr as connect_expr

        return connect_expr(sql)
    from pyspark.sql.functions import expr

    return expr(sql)


def is_engine_error(error: BaseException) -> bool:
    return type(error).__module__.startswith(("pyspark", "py4j"))


def is_about_rows(error: BaseException) -> bool:
    """Whether a query failed on the values that it met, and not on its SQL, the storage or the machine."""
    return is_engine_error(error) and bool(_ABOUT_ROWS.search(str(error)))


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
    if re.search("out of range|Can't cast value|too (large|small) to store|Overflow", message) and is_about_rows(error):
        return "ARITHMETIC_OVERFLOW"
    return kind[0] if kind else type(error).__name__


@contextlib.contextmanager
def planning(place: str) -> Iterator[None]:
    """Around analysis. It has seen no row, so the engine's words can be passed on, unless user code asked for rows."""
    try:
        yield
    except Untranslatable as error:
        raise QueryFailed(f"{place}: {error}") from None
    except Exception as error:
        if not is_engine_error(error):
            raise
        if is_about_rows(error):
            raise RowsFailed(place, without_values(error)) from error
        raise QueryFailed(f"{place}: {str(error).strip().splitlines()[0][:400]}") from None


@contextlib.contextmanager
def running(place: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_engine_error(error):
            raise
        if is_about_rows(error):
            raise RowsFailed(place, without_values(error)) from error
        raise QueryFailed(
            f"{place}: The engine failed while running this ({without_values(error)}). "
            "If it does so again on Sail, write it another way, or use --engine spark."
        ) from error


def collect(frame: DataFrame) -> list[tuple[Any, ...]]:
    # Through Arrow, because collect() turns timestamps into the machine's local time.
    return list(zip(*(column.to_pylist() for column in frame.toArrow().columns), strict=True))


def measure(
    rows: DataFrame, measures: Mapping[str, str], meaning: Meaning, tables: Tables, by: Sequence[str] = ()
) -> dict[tuple[Any, ...], dict[str, Any]]:
    """Aggregates, keyed by their place in the contract, for each group. They share one pass."""
    distinct = list(dict.fromkeys(measures.values()))
    listed = ", ".join([*by, *(f"{enclosed(text)} as _m{index}" for index, text in enumerate(distinct))])
    sql = f"select {listed}, count(1) as _rows from _measured" + (f" group by {', '.join(by)}" if by else "")
    try:
        with planning(", ".join(measures)):
            frame = query(rows.sparkSession, sql, {**tables, "_measured": rows}, meaning)
        with running(", ".join(measures)):
            found = collect(frame)
    except QueryFailed:
        # Alone, the faulty one names itself.
        for place, text in measures.items() if len(measures) > 1 else ():
            measure(rows, {place: text}, meaning, tables, by)
        raise
    return {
        row[: len(by)]: {place: row[len(by) + distinct.index(text)] for place, text in measures.items()}
        for row in found
    }


def totals(rows: DataFrame, measures: Mapping[str, str], meaning: Meaning, tables: Tables) -> dict[str, Any]:
    return measure(rows, measures, meaning, tables)[()] if measures else {}
