"""Relational steps. Each aggregate and window is given plain columns, since Sail mixes up calls that look alike."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from sluice.lakehouse.sql.casts import cast, opaque
from sluice.lakehouse.sql.functions import resolve
from sluice.lakehouse.sql.functions.logic import comparable
from sluice.lakehouse.sql.literals import NULL, literal
from sluice.lakehouse.sql.scope import Field, Frame, View, mistake
from sluice.lakehouse.sql.tree import (
    ONE_ROW,
    Aggregate,
    Cast,
    Column,
    Expr,
    Extend,
    Filter,
    Group,
    Grouping,
    Join,
    Refused,
    Relation,
    Scan,
    Sort,
    Union,
    Window,
)
from sluice.lakehouse.sql.types import (
    BOOLEAN,
    INT,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    TINYINT,
    UNKNOWN,
    Unsupported,
    common_type,
)
from sluice.lakehouse.sql.windows import modified, windowed

ASCENDING = "asc nulls first"


def scan(view: View) -> Frame:
    stored = tuple(zip(map(Column.new, view.schema.items), view.schema.labels, strict=True))
    return Frame(Scan(view.name, stored), tuple(Field(name, column) for column, name in stored))


def refused(why: Refused, *sources: Frame) -> Frame:
    relation: Relation = Filter(ONE_ROW, replace(why, type=BOOLEAN))
    for source in sources:
        relation = Join(source.relation, literal(True), relation, "inner")
    return Frame(relation, (), is_open=True)


def renamed(frame: Frame, table: str | None, names: Sequence[str] = ()) -> Frame:
    if names and len(names) != len(frame.shown) and not frame.is_open:
        return refused(mistake(f"{len(names)} names are given for {len(frame.shown)} columns."), frame)
    named = zip(frame.shown, names or [each.name for each in frame.shown], strict=False)
    return replace(
        frame, fields=tuple(replace(each, name=name, table=table and table.casefold()) for each, name in named)
    )


def extended(relation: Relation, values: Iterable[Expr]) -> tuple[Relation, dict[Expr, Column]]:
    """With a column for each value."""
    values, own = list(values), set(relation.columns)
    new = {value: Column.new(value.type) for value in values if value not in own}
    columns = {value: value for value in values if isinstance(value, Column)} | new
    return Extend(relation, tuple((column, value) for value, column in new.items())) if new else relation, columns


def _outermost(values: Iterable[Expr], kind: type[Expr]) -> list[Expr]:
    parts = (part for value in values for part in value.walk(lambda part: not isinstance(part, kind)))
    return list(dict.fromkeys(part for part in parts if isinstance(part, kind)))


def has_aggregates(values: Iterable[Expr]) -> bool:
    return bool(_outermost(values, Aggregate))


def grouped(
    frame: Frame, keys: Sequence[Expr], sets: Sequence[Sequence[Expr]] | None, values: Sequence[Expr]
) -> tuple[Relation, list[Expr]]:
    """The groups, and `values` in terms of their columns. `sets` are the grouping sets, if there are any."""
    aggregates, relation = _outermost(values, Aggregate), frame.relation
    for aggregate in aggregates:
        assert isinstance(aggregate, Aggregate)
        if aggregate.needs_window or has_aggregates(aggregate.args):
            raise Unsupported("a window function without OVER, or an aggregate of an aggregate")
        if aggregate.needs_order and frame.order:
            raise Unsupported("any_value or a collected list over sorted rows")
    by, stands_for = {key: _grouped_by(key) for key in keys}, dict[Expr, Expr]()
    if sets is not None:
        if not all(any(isinstance(part, Column) for part in key.walk()) for key in keys):
            raise Unsupported("a constant in a grouping set")
        # As Spark does it: each row once for each set, with null for the keys that are not in it.
        number = Column.new(INT)
        relation = Join(relation, literal(True), Scan(f"range({len(sets)})", ((number, "id"),)), "inner")
        for key in by:
            is_in = resolve("in", [number, literal(-1), *(literal(n) for n, each in enumerate(sets) if key in each)])
            by[key] = resolve("when", [is_in, by[key]])
            stands_for[Grouping(TINYINT, args=(key,))] = cast(resolve("not", [is_in]), TINYINT)
        by[number] = number
    relation, columns = extended(relation, [*by.values(), *(arg for each in aggregates for arg in each.args)])
    results = {each: Column.new(each.type) for each in aggregates}
    added = tuple((results[each], replace(each, args=tuple(columns[arg] for arg in each.args))) for each in aggregates)
    stands_for |= {key: _as(columns[value], key) for key, value in by.items()} | results
    names, available = {each.column: each.name for each in frame.fields}, set(relation.columns)

    def above(part: Expr) -> Expr | None:
        if isinstance(part, Refused):
            return part  # It may be an aggregate.
        if part not in stands_for and (part in available or isinstance(part, Grouping)):
            name = names.get(part, "An argument of grouping")  # type: ignore[call-overload]
            return mistake(f"{name} is neither in GROUP BY nor inside an aggregate.")
        return stands_for.get(part)

    group: Relation = Group(relation, added, tuple(dict.fromkeys(columns[value] for value in by.values())))
    # Spark raises while it adds up, also for a sum that a CASE then passes over.
    parts = dict.fromkeys(part for value in values for part in value.walk() if part not in values)
    sums = (part for part in parts if part.raises and len(part.args) == 1)
    for total in (each.rewritten(above) for each in sums if each.args[0] in results):
        group = Filter(group, Expr(BOOLEAN, f"(cast({opaque('@0')} is null as int) >= 0)", (total,)))
    return group, [value.rewritten(above) for value in values]


def _as(column: Column, key: Expr) -> Expr:
    return cast(column, TIMESTAMP) if key.type == TIMESTAMP else column


def _grouped_by(key: Expr) -> Expr:
    """Making an instant of a wall-clock time is slow on Sail, so it is done once for each group."""
    is_made_an_instant = isinstance(key, Cast) and (key.args[0].type, key.type) == (TIMESTAMP_NTZ, TIMESTAMP)
    return key.args[0] if is_made_an_instant else comparable(key)


def with_windows(relation: Relation, values: Sequence[Expr]) -> tuple[Relation, list[Expr]]:
    if not (found := _outermost(values, Window)):
        return relation, list(values)
    args = list(dict.fromkeys(arg for each in found for arg in each.args))
    relation, flat = with_windows(relation, args)
    relation, columns = extended(relation, flat)
    plain = {arg: columns[value] for arg, value in zip(args, flat, strict=True)}
    calls = {each: replace(each, args=tuple(plain[arg] for arg in each.args)) for each in found}
    relation, results = extended(relation, calls.values())
    return relation, [value.rewritten(lambda part: results[calls[part]] if part in calls else None) for value in values]


def projected(frame: Frame, items: Sequence[tuple[str, Expr]]) -> Frame:
    """A column that passes under its own name stays the column of its table and its DataFrames. Any other is new."""
    relation, values = with_windows(frame.relation, [value for _, value in items])
    known: dict[tuple[str, Expr], Field] = {
        (each.name.casefold(), each.column): each for each in reversed(frame.fields)
    }
    fields, added = [], []
    for (name, _), value in zip(items, values, strict=True):
        field = known.get((name.casefold(), value)) or Field(name, Column.new(value.type))
        fields.append(replace(field, name=name, is_hidden=False))
        added += [] if field.column == value else [(field.column, value)]
    return replace(frame, relation=Extend(relation, tuple(added)) if added else relation, fields=tuple(fields))


def where(frame: Frame, test: Expr) -> Frame:
    relation, [test] = with_windows(frame.relation, [test])
    return replace(frame, relation=Filter(relation, test))


def ordered(frame: Frame, order: Sequence[Sort]) -> Frame:
    relation, keys = with_windows(frame.relation, [comparable(each.key) for each in order])
    relation, columns = extended(relation, keys)
    return replace(
        frame,
        relation=relation,
        order=tuple(map(Sort, (columns[key] for key in keys), (each.direction for each in order))),
    )


def distinct(frame: Frame) -> Frame:
    keys: list[Expr] = [each.column for each in frame.shown]
    relation, columns = grouped(frame, keys, None, keys)
    return _with_columns(frame, relation, columns)


def _with_columns(frame: Frame, relation: Relation, columns: Sequence[Expr]) -> Frame:
    pairs = zip(frame.shown, columns, strict=False)
    return Frame(relation, tuple(replace(each, column=column) for each, column in pairs if isinstance(column, Column)))


def row_number(frame: Frame, keys: Sequence[Expr]) -> Expr:
    order = frame.order or [Sort(literal(0), ASCENDING)]
    return modified(resolve("row_number", []), [], functools.partial(windowed, keys, order, None))


def joined_by_name(left: Frame, right: Frame, how: str, names: Sequence[str]) -> Frame:
    def column(frame: Frame, name: str) -> Field:
        found = [each for each in frame.shown if each.name.casefold() == name.casefold()]
        if len(found) != 1:
            raise Unsupported(f"a join by {name}, which is not one column of each side")
        return found[0]

    pairs = [(column(left, name), column(right, name)) for name in names]
    both = joined(left, right, how, [resolve("=", [one.column, other.column]) for one, other in pairs])
    relation, keys = both.relation, [pair[how == "right"] for pair in pairs]
    if how == "full":
        merged = [resolve("coalesce", [one.column, other.column]) for one, other in pairs]
        relation, columns = extended(relation, merged)
        keys = [Field(key.name, columns[value]) for key, value in zip(keys, merged, strict=True)]
    used = {each for pair in pairs for each in pair}
    rest = (replace(each, is_hidden=True) if each in used else each for each in both.fields if each not in keys)
    return replace(both, relation=relation, fields=(*keys, *rest))


def joined(left: Frame, right: Frame, how: str, tests: Sequence[Expr]) -> Frame:
    fields = left.fields if how in ("left semi", "left anti") else (*left.fields, *right.fields)
    # Equalities stay apart from the rest, so that Sail can hash them.
    test = functools.reduce(lambda one, other: Expr(BOOLEAN, "(@0 and @1)", (one, other)), tests or [literal(True)])
    # Where Spark broadcasts the right side, the left keeps its order.
    return Frame(Join(left.relation, test, right.relation, how), fields, left.order, left.is_open or right.is_open)


def union(frames: Sequence[Frame]) -> Frame:
    if any(frame.is_open for frame in frames):
        return refused(Refused(UNKNOWN), *frames)
    if len({len(frame.shown) for frame in frames}) > 1:
        return refused(mistake("The two sides of a set operation have different numbers of columns."), *frames)
    rows = [[each.column for each in frame.shown] for frame in frames]
    kinds = [
        UNKNOWN if any(column.type == UNKNOWN for column in columns) else common_type(column.type for column in columns)
        for columns in zip(*rows, strict=True)
    ]
    branches = []
    for frame, row in zip(frames, rows, strict=True):
        values = [column if kind == UNKNOWN else cast(column, kind) for column, kind in zip(row, kinds, strict=True)]
        relation, columns = extended(frame.relation, values)
        branches.append((relation, tuple(columns[value] for value in values)))
    output = tuple(map(Column.new, kinds))
    return _with_columns(frames[0], Union(tuple(branches), output), output)


def compared(left: Frame, right: Frame, keeps_shared: bool, keeps_repeats: bool) -> Frame:
    """INTERSECT and EXCEPT, by counting. Sail's own go through a join that loses rows with nulls."""
    sides = [
        projected(frame, [*((each.name, each.column) for each in frame.shown), ("", literal(side))])
        for side, frame in enumerate((left, right))
    ]
    if (both := union(sides)).is_open:
        return both
    *keys, side = (each.column for each in both.fields)
    counted = [*keys, row_number(both, [*keys, side])] if keeps_repeats else [*keys]
    numbered = projected(both, [("", value) for value in (*counted, side)])
    *counted, side = (each.column for each in numbered.fields)
    seen = [resolve(name, [side]) for name in ("min", "max")]
    relation, [*values, least, most] = grouped(numbered, counted, None, [*counted[: len(keys)], *seen])
    test = resolve("<", [least, most]) if keeps_shared else resolve("=", [most, literal(0)])
    return _with_columns(left, Filter(relation, test), values)


def padded(frame: Frame, names: Sequence[str]) -> Frame:
    """These columns in this order, with nulls for those that it lacks."""
    known = {each.name.casefold(): each.column for each in frame.shown}
    return projected(frame, [(name, known.get(name.casefold(), NULL)) for name in names])
