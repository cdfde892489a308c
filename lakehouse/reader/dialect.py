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
