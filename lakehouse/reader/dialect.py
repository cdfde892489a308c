"""The contract speaks Spark SQL. Queries that start no engine speak DuckDB's."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlglot import exp


def parsed(spark_sql: str) -> exp.Expr | None:
    import sqlglot

    try:
        return sqlglot.parse_one(spark_sql, read="spark")
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None  # The engine has the last word on syntax.


def as_duckdb(spark_sql: str) -> str:
    import sqlglot

    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    try:
        return sqlglot.transpile(spark_sql, read="spark", write="duckdb", comments=False)[0]
    except sqlglot.errors.SqlglotError:
        return spark_sql


def columns_showing(spark_sql: str, names: set[str]) -> set[str]:
    """The aliases in a query that may show the values of these columns. A count or a sum shows none."""
    import sqlglot
    from sqlglot import exp

    try:
        aliases = list(sqlglot.parse_one(spark_sql, read="spark").find_all(exp.Alias))
    except sqlglot.errors.SqlglotError:
        return set()
    showing = set(names)
    for _ in aliases:  # as often as one alias could feed the next
        for alias in aliases:
            shown = (
                c for c in alias.find_all(exp.Column) if not c.find_ancestor(exp.Count, exp.CountIf, exp.Sum, exp.Avg)
            )
            if any(column.name.casefold() in showing for column in shown):
                showing.add(alias.alias.casefold())
    return showing
