"""Which columns of a query may show the values of marked input columns. What is not understood may show them all."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from sqlglot import exp

from sluice.lakehouse.sql.marks import Marks
from sluice.lakehouse.sql.parsing import parse, require_only
from sluice.lakehouse.sql.types import Unsupported

_COUNTS = {"count", "count_if", "approx_count_distinct", "regr_count", "grouping", "grouping_id"}
_GENERATORS = ("explode", "posexplode", "inline", "stack", "json_tuple", "variant_explode")
_UNITS = {"year", "quarter", "month", "week", "day", "dayofyear", "hour", "minute", "second", "millisecond"}
_WORDS = _UNITS | {"microsecond", "current_date", "current_timestamp"}
# They choose and order rows, and put no value into a column.
_ORDERS = ("order", "sort", "cluster", "distribute", "limit", "offset")
_ROW_CLAUSES = ("where", "group", "having", "qualify", "distinct", "windows", "hint", "sample", *_ORDERS)

Tables = Mapping[str, Marks]


def marks_of(sql: str, tables: Tables) -> Marks:
    try:
        return _query(parse(sql), _Scope({name.casefold(): marks for name, marks in tables.items()}))
    except (Unsupported, RecursionError):
        return Marks.unknown(any(marks.has_any for marks in tables.values()))


@dataclass
class _Scope:
    tables: Tables
    outer: _Scope | None = None
    sources: list[tuple[str, Marks]] = field(default_factory=list)
    also: dict[str, bool] = field(default_factory=dict)  # earlier aliases, and columns that equal a marked one

    def chain(self) -> Iterator[_Scope]:
        yield self
        yield from self.outer.chain() if self.outer else ()

    @property
    def has_any(self) -> bool:
        return any(marks.has_any for scope in self.chain() for _, marks in scope.sources)

    def column(self, parts: list[str]) -> bool:
        """Marked if it is under any reading of its name."""
        found: list[bool] = []
        for scope in self.chain():
            own = [scope.also[part] for part in parts[:2] if part in scope.also]
            for alias, marks in scope.sources:
                own += marks.named(parts[0])
                own += [marks.shows(parts[1])] if alias == parts[0] and len(parts) > 1 else []
            found += own or [True for _, marks in scope.sources if any(marks.named(None))]
        return any(found) if found else self.has_any and parts[0] not in _WORDS


def _query(node: exp.Expr, outer: _Scope) -> Marks:
    scope = _Scope(dict(outer.tables), outer)
    if clause := node.args.get("with_"):
        require_only(clause, "expressions")
        for each in clause.expressions:
            scope.tables = {**scope.tables, each.alias.casefold(): _renamed(_query(each.this, scope), each)}
    if isinstance(node, exp.Select):
        return _select(node, scope)
    if isinstance(node, exp.SetOperation):
        require_only(node, "this", "expression", "with_", *_ROW_CLAUSES)
        return _query(node.this, scope).beside(_query(node.expression, scope))
    if isinstance(node, exp.Subquery | exp.Paren):
        require_only(node, "this", "alias", "with_", *_ROW_CLAUSES)
        return _query(node.this, scope)
    raise Unsupported(node.key)


def _select(node: exp.Select, scope: _Scope) -> Marks:
    require_only(node, "expressions", "from_", "joins", "laterals", "with_", *_ROW_CLAUSES)
    joins, laterals = node.args.get("joins") or [], node.args.get("laterals") or []
    for source in (*(each.this for each in (node.args.get("from_"), *joins) if each), *laterals):
        scope.sources.append((source.alias_or_name.casefold(), _renamed(_source(source, scope), source)))
    _follow_equalities([*joins, *filter(None, map(node.args.get, ("where", "having", "qualify")))], scope)
    merges = any(each.args.get("using") or each.method or each.kind in ("SEMI", "ANTI") for each in joins)
    columns: list[tuple[str | None, bool]] = []
    is_in_order = True
    for item in node.expressions:
        if item.is_star and not isinstance(item, exp.Subquery):
            expanded = _star(item, scope)
            columns += expanded.columns
            is_in_order &= expanded.is_in_order and not merges and not (joins and laterals)
            continue
        is_marked, names = _shows(item, scope), _names(item)
        columns += ((name, is_marked) for name in names)
        is_in_order &= names != [None] or not item.name.casefold().startswith(_GENERATORS)
        for name in filter(None, names) if not isinstance(item, exp.Column) else ():
            scope.also[name] = is_marked or scope.also.get(name, False)
    return Marks(tuple(columns), is_in_order)


def _names(item: exp.Expr) -> list[str | None]:
    if isinstance(item, exp.Aliases):
        return [each.name.casefold() for each in item.aliases]
    return [item.alias_or_name.casefold() or None if isinstance(item, exp.Alias | exp.Column | exp.Subquery) else None]


def _source(node: exp.Expr, scope: _Scope) -> Marks:
    if isinstance(node, exp.Subquery):
        return _query(node, scope)
    require_only(node, "this", "expressions", "alias", "sample", "view", "outer")
    if isinstance(node.this, exp.Subquery):
        return _query(node.this, scope)
    if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
        if node.name.casefold() not in scope.tables:
            raise Unsupported(node.name)
        return scope.tables[node.name.casefold()]
    if isinstance(node, exp.Values) or (node.this and node.this.name.casefold().startswith((*_GENERATORS, "range"))):
        return Marks.unknown(any(_shows(part, scope) for part in node.iter_expressions()))
    raise Unsupported(node.key)


def _renamed(marks: Marks, node: exp.Expr) -> Marks:
    return marks.renamed(node.alias_column_names) if node.alias_column_names else marks


def _star(item: exp.Expr, scope: _Scope) -> Marks:
    star = item if isinstance(item, exp.Star) else item.this
    if not isinstance(star, exp.Star):
        raise Unsupported(item.key)
    require_only(star, "except_")
    path = _parts(item)[:-1] if isinstance(item, exp.Column) else []
    sources = [marks for alias, marks in scope.sources if path in ([], [alias])]
    if not sources or (path and any(marks.named(path[0]) for _, marks in scope.sources)):
        return Marks.unknown(scope.has_any)  # The fields of a struct.
    left_out = [_parts(each) for each in star.args.get("except_") or ()]
    columns = tuple(
        (name, is_marked or scope.also.get(name or "", False))
        for marks in sources
        for name, is_marked in marks.columns
        if [name] not in left_out
    )
    return Marks(columns, all(each.is_in_order for each in sources) and all(len(parts) == 1 for parts in left_out))


def _follow_equalities(clauses: Collection[exp.Expr], scope: _Scope) -> None:
    """A column that must equal a marked one shows its values."""
    tests = [test for clause in clauses for test in clause.find_all(exp.EQ, exp.NullSafeEQ, exp.In)]
    for _ in tests:
        for sides in (list(test.iter_expressions()) for test in tests):
            if any(_shows(side, scope) for side in sides):
                bare = (side.this if isinstance(side, exp.Cast) else side.unnest() for side in sides)
                scope.also |= {side.name.casefold(): True for side in bare if isinstance(side, exp.Column)}
    for join in (each for each in clauses if isinstance(each, exp.Join)):
        shared = [name for _, marks in scope.sources for name, _ in marks.columns if name and join.method]
        for name in (*shared, *(each.name.casefold() for each in join.args.get("using") or ())):
            scope.also |= {name: True} if scope.column([name]) else {}


def _shows(node: exp.Expr, scope: _Scope) -> bool:
    if isinstance(node, exp.Query):
        return _query(node, scope).has_any
    if isinstance(node, exp.Column) and not node.is_star:
        return scope.column(_parts(node))
    if isinstance(node, exp.Window):
        return _shows(node.this, scope)
    # A mask shows where a value is null, too.
    is_a_null_test = isinstance(node, exp.Is) and isinstance(node.expression, exp.Null)
    if _is_a_count(node) or (is_a_null_test and isinstance(node.this, exp.Column)):
        return False
    if isinstance(node, exp.Star) or (isinstance(node, exp.Func) and node.name.casefold() == "identifier"):
        return scope.has_any
    return any(_shows(part, scope) for part in node.iter_expressions())


def _is_a_count(node: exp.Expr) -> bool:
    call = node.this if isinstance(node, exp.Filter) else node
    return isinstance(call, exp.Anonymous) and call.name.casefold() in _COUNTS


def _parts(column: exp.Expr) -> list[str]:
    return [part.name.casefold() for part in getattr(column, "parts", [column])]
