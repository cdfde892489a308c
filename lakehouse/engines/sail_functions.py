"""A user's function on Sail. Every plan that it builds is bound and written again, as a contract's SQL is."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.connect import plan as logical
from pyspark.sql.connect import proto
from pyspark.sql.connect.dataframe import DataFrame as ConnectFrame

from sluice.lakehouse.engines.base import UserFunction
from sluice.lakehouse.engines.user_sql import Tables, view_of, with_types
from sluice.lakehouse.sql.amendments import Meaning
from sluice.lakehouse.sql.plans import Plans
from sluice.lakehouse.sql.scope import Frame, Statement, View
from sluice.lakehouse.sql.translation import printed, refusing, require_known_tables
from sluice.lakehouse.sql.types import Unsupported

_CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"


def call(session: SparkSession, function: UserFunction, tables: Tables) -> DataFrame:
    client = _TranslatingClient(session, {name.casefold(): view_of(rows) for name, rows in tables.items()})
    with _standing_in(session, client):
        rows = function({name: session.table(name) for name in tables})
    text, frame = client.translated(cast("Any", rows)._plan.to_proto(session.client).root)
    return with_types(session.sql(text), [each.column.type for each in frame.shown])


@contextlib.contextmanager
def _standing_in(session: Any, client: object) -> Iterator[None]:
    """`pyspark.sql.functions` also picks its engine from the environment."""
    was_set, real = _CONNECT_MODE in os.environ, session._client
    os.environ.setdefault(_CONNECT_MODE, "1")
    session._client = client
    try:
        yield
    finally:
        session._client = real
        if not was_set:
            del os.environ[_CONNECT_MODE]


class _TranslatingClient:
    """For what the function asks before it returns, such as a frame's columns, or a total that it collects."""

    def __init__(self, session: SparkSession, views: Mapping[str, View]) -> None:
        self._session, self._real = session, cast("Any", session).client
        # Spark looks a view up when a frame is made. Frames are numbered in that order.
        self._views: list[tuple[int, str, View | Callable[[], Frame]]] = [(-1, *each) for each in views.items()]
        self._strangers: list[str] = []

    def translated(self, relation: proto.Relation) -> tuple[str, Frame]:
        with refusing():
            frame = self._bound(relation)
            require_known_tables(self._statement_at(0))
            return printed(frame), frame

    def _bound(self, relation: proto.Relation) -> Frame:
        return Plans(self._statement_at, self._local_view).bind(relation)

    def _statement_at(self, plan: int) -> Statement:
        views = {name: view for since, name, view in self._views if since < plan}
        return Statement(views, Meaning.SPARK, strangers=self._strangers)

    def _local_view(self, relation: proto.Relation) -> View:
        with _standing_in(self._session, self._real):
            return view_of(ConnectFrame(logical.CachedRelation(relation), cast("Any", self._session)))

    def _plan(self, plan: proto.Plan) -> proto.Plan:
        new = proto.Plan()
        new.CopyFrom(plan)
        root = new.root.show_string.input if new.root.HasField("show_string") else new.root
        root.sql.query = self.translated(root)[0]
        return new

    def execute_command(self, command: proto.Command, *_: object) -> tuple[None, dict[str, Any], None]:
        if command.HasField("create_dataframe_view"):
            view, now = command.create_dataframe_view, logical.LogicalPlan._fresh_plan_id()
            self._views.append((now, view.name.casefold(), functools.partial(self._bound, view.input)))
        elif not command.HasField("sql_command"):
            with refusing():
                raise Unsupported(f"{command.WhichOneof('command_type')} in a function")
        return None, {}, None

    def _analyze(self, method: str, **parts: Any) -> Any:
        if method in ("persist", "unpersist"):
            return None
        return self._real._analyze(method, **parts | ({"plan": self._plan(parts["plan"])} if "plan" in parts else {}))

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._real, name)
        if name not in ("schema", "to_table", "to_pandas", "to_table_as_iterator", "explain_string"):
            return found
        return functools.wraps(found)(lambda plan, *rest, **options: found(self._plan(plan), *rest, **options))
