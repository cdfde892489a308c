"""Binding a DataFrame, from the plan that Spark Connect would send for it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql.connect.proto import Join, Relation, SetOperation
from sqlglot import exp

from sluice.lakehouse.sql import frames, queries, selects
from sluice.lakehouse.sql.casts import cast
from sluice.lakehouse.sql.columns import aliased, as_sql, constant, named, sorted_by
from sluice.lakehouse.sql.functions import resolve
from sluice.lakehouse.sql.literals import NULL, literal
from sluice.lakehouse.sql.parsing import parse
from sluice.lakehouse.sql.scalars import PLAN, bind, bind_condition, sort_by
from sluice.lakehouse.sql.scope import Field, Frame, Scope, Statement, View
from sluice.lakehouse.sql.translation import untracked
from sluice.lakehouse.sql.tree import Expr, Limit
from sluice.lakehouse.sql.types import INT, Unsupported

_JOINS = {
    Join.JOIN_TYPE_INNER: "inner",
    Join.JOIN_TYPE_CROSS: "inner",
    Join.JOIN_TYPE_LEFT_OUTER: "left",
    Join.JOIN_TYPE_RIGHT_OUTER: "right",
    Join.JOIN_TYPE_FULL_OUTER: "full",
    Join.JOIN_TYPE_LEFT_SEMI: "left semi",
    Join.JOIN_TYPE_LEFT_ANTI: "left anti",
}
_SETS = {SetOperation.SET_OP_TYPE_UNION: "union", SetOperation.SET_OP_TYPE_INTERSECT: "intersect"}
_METHODS = {"group_map": "applyInPandas", "co_group_map": "cogroup", "map_partitions": "mapInPandas or mapInArrow"}


class Plans:
    """Each method binds the relation of its name, over its input if it has one."""

    def __init__(self, statement_at: Callable[[int], Statement], view_of: Callable[[Relation], View]) -> None:
        """`statement_at` gives the views that there were when the DataFrame with an id was made."""
        self._statement_at, self._view_of, self._plan = statement_at, view_of, 0
        self._seen: list[Field] = []

    def bind(self, message: Relation) -> Frame:
        kind = message.WhichOneof("rel_type") or ""
        part, step = getattr(message, kind), getattr(self, f"_{kind}", None)
        self._plan = message.common.plan_id
        if kind == "local_relation":
            frame = frames.scan(self._view_of(message))
        elif step is None:
            raise Unsupported(f"the DataFrame method {_METHODS.get(kind, kind)}")
        else:
            inputs = [self.bind(part.input)] if "input" in part.DESCRIPTOR.fields_by_name else []
            self._plan = message.common.plan_id
            frame = step(part, *inputs)
        fields = tuple(replace(each, plans=(message.common.plan_id, *each.plans)) for each in frame.fields)
        self._seen += fields
        return replace(frame, fields=fields)

    def _scope(self, frame: Frame | None = None) -> Scope:
        return queries.scope_of(self._statement_at(self._plan), frame)

    def _with_dropped_columns(self, frame: Frame) -> Scope:
        """A filter or a sort may use a column that a select has left behind."""
        present = set(frame.relation.columns)
        dropped = {each.column: each for each in self._seen if each.column in present}.values()
        latest = {each.name.casefold(): each for each in dropped}.values()
        fields = tuple(replace(each, is_hidden=each not in latest) for each in dropped)
        return replace(self._scope(frame), outer=self._scope(Frame(frame.relation, fields)))

    def _selected(self, frame: Frame, items: Sequence[exp.Expr], group: exp.Expr | None = None) -> Frame:
        listed: list[exp.Expr] = []
        for item in items:
            plan = item.meta.get(PLAN) if item.is_star else None
            listed += [item] if plan is None else (_column(each, plan) for each in frame.fields if plan in each.plans)
        return selects.select(exp.Select(expressions=listed, group=group), frame, self._scope())

    def _read(self, part: Any) -> Frame:
        if not part.HasField("named_table"):
            raise untracked(", ".join(part.data_source.paths) or part.data_source.format)
        name = part.named_table.unparsed_identifier
        return frames.renamed(queries.table_named(name, self._scope()), name)

    def _sql(self, part: Any) -> Frame:
        if part.named_arguments or part.pos_arguments:
            raise Unsupported("SQL with parameters")
        return queries.bind_query(parse(part.query), self._scope())

    def _range(self, part: Any) -> Frame:
        return queries.counted([part.start, part.end, part.step])

    def _project(self, part: Any, frame: Frame) -> Frame:
        return self._selected(frame, list(map(as_sql, part.expressions)))

    def _with_columns(self, part: Any, frame: Frame) -> Frame:
        new = self._selected(frame, [exp.Star(), *(aliased(as_sql(each.expr), each.name[0]) for each in part.aliases)])
        old, added = (
            new.fields[: len(frame.shown)],
            {each.name.casefold(): each for each in new.fields[len(frame.shown) :]},
        )
        kept = [added.get(each.name.casefold(), each) for each in old]
        return replace(new, fields=(*kept, *(each for each in added.values() if each not in kept)))

    def _with_columns_renamed(self, part: Any, frame: Frame) -> Frame:
        fields = frame.fields
        for change in part.renames:
            old = change.col_name.casefold()
            fields = tuple(
                Field(change.new_col_name, f.column) if f in frame.shown and f.name.casefold() == old else f
                for f in fields
            )
            frame = replace(frame, fields=fields)
        return frame

    def _to_df(self, part: Any, frame: Frame) -> Frame:
        return frames.renamed(frame, None, list(part.column_names))

    def _subquery_alias(self, part: Any, frame: Frame) -> Frame:
        return frames.renamed(frame, part.alias)

    def _drop(self, part: Any, frame: Frame) -> Frame:
        names = {name.casefold() for name in part.column_names}
        columns = [bind(as_sql(each), self._scope(frame)) for each in part.columns]
        kept = (each for each in frame.fields if each.name.casefold() not in names and each.column not in columns)
        return replace(frame, fields=tuple(kept))

    def _filter(self, part: Any, frame: Frame) -> Frame:
        return frames.where(frame, bind_condition(as_sql(part.condition), self._with_dropped_columns(frame)))

    def _sort(self, part: Any, frame: Frame) -> Frame:
        scope = self._with_dropped_columns(frame)
        return frames.ordered(frame, [sort_by(each, bind(each.this, scope)) for each in map(sorted_by, part.order)])

    def _limit(self, part: Any, frame: Frame) -> Frame:
        return replace(frame, relation=Limit(frame.relation, frame.order, part.limit))

    def _offset(self, part: Any, frame: Frame) -> Frame:
        return replace(frame, relation=Limit(frame.relation, frame.order, None, part.offset))

    def _aggregate(self, part: Any, frame: Frame) -> Frame:
        keys = [as_sql(each).unalias() for each in part.grouping_expressions]
        sets = {part.GROUP_TYPE_ROLLUP: exp.Rollup, part.GROUP_TYPE_CUBE: exp.Cube}.get(part.group_type)
        if not sets and part.group_type != part.GROUP_TYPE_GROUPBY:
            raise Unsupported("the DataFrame methods pivot and groupingSets")
        items = [*map(as_sql, part.grouping_expressions), *map(as_sql, part.aggregate_expressions)]
        return self._selected(frame, items, exp.Group(expressions=[sets(expressions=keys)] if sets else keys))

    def _deduplicate(self, part: Any, frame: Frame) -> Frame:
        if not part.column_names:
            return frames.distinct(frame)
        keys = [bind(exp.column(name, quoted=True), self._scope(frame)) for name in part.column_names]
        return replace(frames.where(frame, resolve("=", [frames.row_number(frame, keys), literal(1)])), order=())

    def _join(self, part: Any) -> Frame:
        left, right, how = self.bind(part.left), self.bind(part.right), _JOINS[part.join_type]
        if part.using_columns:
            return frames.joined_by_name(left, right, how, list(part.using_columns))
        on = as_sql(part.join_condition) if part.HasField("join_condition") else None
        return queries.joined_on(left, right, how, on, self._scope())

    def _set_op(self, part: Any) -> Frame:
        left, right = self.bind(part.left_input), self.bind(part.right_input)
        if part.by_name:
            names = {each.name.casefold(): each.name for each in (*right.shown, *left.shown)}
            if not part.allow_missing_columns and not len(names) == len(left.shown) == len(right.shown):
                raise Unsupported("unionByName of frames with other columns")
            order = [
                names[name] for name in dict.fromkeys(each.name.casefold() for each in (*left.shown, *right.shown))
            ]
            left, right = frames.padded(left, order), frames.padded(right, order)
        return queries.combined(_SETS.get(part.set_op_type, "except"), part.is_all, left, right)

    def _fill_na(self, part: Any, frame: Frame) -> Frame:
        values = [bind(constant(each), self._scope()) for each in part.values]
        chosen = [bind(named(name), self._scope(frame)) for name in part.cols] or [each.column for each in frame.shown]
        fills = dict(zip(chosen, values * len(chosen) if len(values) == 1 else values, strict=True))

        def filled(column: Expr) -> Expr:
            value = fills.get(column, NULL)
            is_alike = value.type == column.type or (value.type.is_number and column.type.is_number)
            if value is NULL or (len(values) == 1 and not is_alike):
                return column
            return resolve("if", [_is_missing(column), cast(value, column.type), column])

        return frames.projected(frame, [(each.name, filled(each.column)) for each in frame.shown])

    def _drop_na(self, part: Any, frame: Frame) -> Frame:
        chosen = [bind(named(name), self._scope(frame)) for name in part.cols] or [each.column for each in frame.shown]
        least = part.min_non_nulls if part.HasField("min_non_nulls") else len(chosen)
        missing = functools.reduce(
            lambda one, other: Expr(INT, "(@0 + @1)", (one, other)), (cast(_is_missing(each), INT) for each in chosen)
        )
        return frames.where(frame, resolve("<=", [missing, literal(len(chosen) - least)]))

    def _hint(self, part: Any, frame: Frame) -> Frame:
        return frame

    _repartition = _repartition_by_expression = _hint


def _column(field: Field, plan: int) -> exp.Expr:
    column = exp.column(field.name, quoted=True)
    column.meta[PLAN] = plan
    return column


def _is_missing(column: Expr) -> Expr:
    tests = ("isnull", "isnan") if column.type.is_floating else ("isnull",)
    return resolve("or", [resolve(name, [column]) for name in tests])
