"""The one way in which a user's SQL reaches an engine."""

from __future__ import annotations

import uuid
import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sluice.lakehouse.sql.amendments import Meaning
from sluice.lakehouse.sql.scope import View
from sluice.lakehouse.sql.text import enclosed, mentioned
from sluice.lakehouse.sql.translation import Source, Untranslatable, for_sail, for_spark, untracked
from sluice.lakehouse.sql.types import UNKNOWN, VOID, Type, from_json

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

Tables = Mapping[str, "DataFrame"]
_SELF_CONTAINED = ("LocalRelation", "LogicalRDD", "OneRowRelation", "Range", "CTERelationRef", "UnionLoopRef")
_IS_SAIL: weakref.WeakKeyDictionary[SparkSession, bool] = weakref.WeakKeyDictionary()
_VIEWS: weakref.WeakKeyDictionary[DataFrame, View] = weakref.WeakKeyDictionary()


def query(session: SparkSession, sql: str, tables: Tables, meaning: Meaning) -> DataFrame:
    source = Source(sql, meaning, _views(sql, tables))
    if not is_sail(session):
        return require_only({name: tables[name] for name in source.tables}, session.sql(_for_spark(session, source)))
    text, kinds = for_sail(source)
    return with_types(session.sql(text), kinds)


def scalar(sql: str, rows: DataFrame, tables: Tables, meaning: Meaning) -> str:
    """An expression for `selectExpr` or `where` on these rows. Its subqueries may read `tables`."""
    session, source = rows.sparkSession, Source(sql, meaning, _views(sql, tables), row_type(rows))
    return enclosed(for_sail(source)[0] if is_sail(session) else _for_spark(session, source))


def require_only(tables: Tables, rows: DataFrame) -> DataFrame:
    """On Spark: the plan reads these tables, and values that it holds itself."""
    known = [leaf for table in tables.values() for leaf in _leaves(table)]
    for leaf in _leaves(rows):
        if leaf.nodeName() not in _SELF_CONTAINED and not any(leaf.sameResult(other) for other in known):
            stranger = set(rows.inputFiles()).difference(*(table.inputFiles() for table in tables.values()))
            raise untracked(min(stranger, default="another table"))
    return rows


def _leaves(rows: DataFrame) -> list[Any]:
    def listed(items: Any) -> list[Any]:
        return [items.apply(index) for index in range(items.size())]

    plan = rows._jdf.queryExecution().analyzed()
    return [leaf for each in (plan, *listed(plan.subqueriesAll())) for leaf in listed(each.collectLeaves())]


def row_type(rows: DataFrame) -> Type:
    return from_json(rows.schema.jsonValue())


def is_sail(session: SparkSession) -> bool:
    """Asked of the server, since `tag` takes a frame of any session. Only Sail has decimals of 76 digits."""
    if session not in _IS_SAIL:
        is_connect = type(session).__module__.startswith("pyspark.sql.connect")
        _IS_SAIL[session] = is_connect and _type_of(session, "cast(cast(0 as decimal(76,0)) as int)") != UNKNOWN
    return _IS_SAIL[session]


def with_types(rows: DataFrame, kinds: Sequence[Type]) -> DataFrame:
    """Sail must arrive at the types that Spark's rules give. No cast makes up for it if it does not."""
    for field, found, kind in zip(rows.columns, row_type(rows).items, kinds, strict=True):
        if found != kind and kind != VOID:
            raise Untranslatable(f"Sail makes {field} a {found}, and Spark a {kind}. Use --engine spark.")
    return rows


def view_of(rows: DataFrame) -> View:
    """Under a name of its own, because Sail looks a name up only when the query runs."""
    if rows not in _VIEWS:
        _VIEWS[rows] = View(f"_v{uuid.uuid4().hex}", row_type(rows))
        rows.createOrReplaceTempView(_VIEWS[rows].name)
    return _VIEWS[rows]


def _views(sql: str, tables: Tables) -> dict[str, View]:
    views = {}
    for name in mentioned(sql, tables):
        if is_sail((rows := tables[name]).sparkSession):
            views[name] = view_of(rows)
        else:
            rows.createOrReplaceTempView(name)
            views[name] = View(name, row_type(rows))
    return views


def _for_spark(session: SparkSession, source: Source) -> str:
    return for_spark(source, lambda call: _type_of(session, call))


def _type_of(session: SparkSession, sql: str) -> Type:
    from pyspark.errors import PySparkException  # Not before the engine has it: two threads cannot import pyspark.

    try:
        return row_type(session.range(0).selectExpr(sql)).items[0]
    except PySparkException:
        return UNKNOWN
