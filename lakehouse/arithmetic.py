"""Rewrites the arithmetic that Sail gets silently wrong, and gives both engines the same text.

Sail cuts a quotient of decimals off after a few places, so a sum of them is short by whole cents: here it gets ten,
rounded. Sail lets a product of two ints wrap round: here it is a bigint.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import TYPE_CHECKING

from lakehouse.dialect import parsed
from lakehouse.expressions import bare, mentioned

if TYPE_CHECKING:
    from sqlglot import exp

# With these, Spark too keeps ten places or more.
_DIVIDEND, _QUOTIENT = "decimal(30,12)", "decimal(28,10)"
_MAY_DIVIDE = re.compile(r"/|\b(avg|mean|try_divide)\b", re.IGNORECASE)
_MAY_OVERFLOW = re.compile(r"[-+]|\*(?!\s*\))")
_NARROW = ("tinyint", "smallint", "int")
_NEEDS_A_LOOK = re.compile(r"\d\.|\.\d|\dbd\b|\b(dec|decimal|numeric|try_divide)\b", re.IGNORECASE)
# Of each kind of node whose type follows from its arguments, those arguments.
_OPERANDS = {
    **dict.fromkeys(("add", "sub", "mul", "div", "mod"), ("this", "expression")),
    **dict.fromkeys(("paren", "neg", "abs", "round", "nullif", "window", "filter", "lag", "lead"), ("this",)),
    **dict.fromkeys(("sum", "avg", "min", "max", "first", "last", "anyvalue"), ("this",)),
    **dict.fromkeys(("coalesce", "greatest", "least", "distinct"), ("this", "expressions")),
    "if": ("true", "false"),
    "case": ("ifs", "default"),
}
_DIVIDING = ("div", "avg")
_ADDING_DAYS = ("add", "sub", "tsordsadd", "dateadd", "datesub")


class _Kind(IntEnum):
    """In arithmetic, the greater kind wins."""

    WHOLE = 0
    DECIMAL = 1
    DOUBLE = 2
    OTHER = 3


def with_settled_arithmetic(sql: str, column_types: Callable[[], Mapping[str, str]]) -> str:
    if not _is_at_risk(bare(sql), column_types):
        return sql  # The parser is slow to import.
    if (tree := parsed(sql)) is None:
        return sql
    from sqlglot import exp

    root = exp.Paren(this=tree)
    kinds = {name.casefold(): _kind_of_type(kind) for name, kind in column_types().items()}
    is_respelled = _respell(root)
    growing = [node for node in root.walk() if _may_overflow(node, kinds)]
    dividing = [node for node in root.walk() if node.key in _DIVIDING and _kind(node, kinds) is _Kind.DECIMAL]
    for node in reversed(dividing):
        _settle(node)
    for node in growing:
        _cast(node.this, "bigint")
    return str(root.this.sql(dialect="spark", comments=False)) if dividing or growing or is_respelled else sql


def _is_at_risk(sql: str, column_types: Callable[[], Mapping[str, str]]) -> bool:
    divides, grows = _MAY_DIVIDE.search(sql), _MAY_OVERFLOW.search(sql)
    types = column_types() if divides or grows else {}
    used = [types[name] for name in mentioned(sql, types)]
    has_decimals = _NEEDS_A_LOOK.search(sql) or any(kind.startswith("decimal") for kind in used)
    has_ints = re.search(r"int(eger)?\b", sql, re.IGNORECASE) or any(kind in _NARROW for kind in used)
    return bool((divides and has_decimals) or (grows and has_ints))


def _may_overflow(node: exp.Expr, columns: Mapping[str, _Kind]) -> bool:
    from sqlglot import exp

    if node.key not in ("add", "sub", "mul") or not node.find(exp.Column) or _kind(node, columns) is not _Kind.WHOLE:
        return False
    user = node.parent
    while user and user.key in _OPERANDS and _kind(user, columns) is _Kind.WHOLE:
        user = user.parent
    # It may be days to add to a date, which Spark takes only as an int.
    return not (user and user.key in _ADDING_DAYS and _kind(user, columns) is _Kind.OTHER)


def _respell(root: exp.Expr) -> bool:
    """One spelling for each way to divide. Sail's own try_divide takes whole numbers only."""
    from sqlglot import exp

    means = [call for call in root.find_all(exp.Anonymous) if call.name.casefold() == "mean" and call.expressions]
    for mean in means:
        mean.replace(exp.Avg(this=mean.expressions[0]))
    tries = list(root.find_all(exp.SafeDivide))
    for call in tries:
        divisor = exp.Nullif(this=call.expression, expression=exp.Literal.number(0))
        call.replace(exp.Paren(this=exp.Div(this=exp.Paren(this=call.this), expression=divisor)))
    return bool(means or tries)


def _settle(node: exp.Expr) -> None:
    _cast(node.this.expressions[0] if node.this.key == "distinct" else node.this, _DIVIDEND)
    while node.parent and node.parent.key in ("window", "filter") and node.arg_key == "this":
        node = node.parent
    _cast(node, _QUOTIENT)


def _cast(node: exp.Expr, to: str) -> None:
    from sqlglot import exp

    cast = exp.Cast(to=exp.DataType.build(to))
    node.replace(cast)
    cast.set("this", node)


def _kind_of_type(name: str) -> _Kind:
    if name.casefold().startswith("decimal"):
        return _Kind.DECIMAL
    if name.casefold() in ("float", "double"):
        return _Kind.DOUBLE
    return _Kind.WHOLE if name.casefold().endswith("int") else _Kind.OTHER


def _kind(node: exp.Expr, columns: Mapping[str, _Kind], inside: tuple[int, ...] = ()) -> _Kind:
    """OTHER unless it is sure. `inside` holds the aliases that were followed to get here."""
    from sqlglot import exp

    if isinstance(node, exp.Cast):
        return _kind_of_type(node.to.sql())
    if isinstance(node, exp.Literal) and re.fullmatch(r"[\d.]+", node.name) and not node.is_string:
        return _Kind.DECIMAL if "." in node.name else _Kind.WHOLE
    if isinstance(node, exp.Count | exp.CountIf | exp.Null):
        return _Kind.WHOLE
    if isinstance(node, exp.Column):
        name, own = node.name.casefold(), node.parent_select
        aliases = [each for each in node.root().find_all(exp.Alias) if each.alias.casefold() == name]
        # A column comes before an alias of the same select.
        aliases = [a for a in aliases if id(a) not in inside and not (name in columns and a.parent_select is own)]
        found = [_kind(alias.this, columns, (*inside, id(alias))) for alias in aliases]
        return max([*found, *([columns[name]] if name in columns else [])], default=_Kind.OTHER)
    operands = [each for each in node.iter_expressions() if each.arg_key in _OPERANDS.get(node.key, ())]
    kind = max((_kind(each, columns, inside) for each in operands), default=_Kind.OTHER)
    return _Kind.DOUBLE if kind is _Kind.WHOLE and node.key in _DIVIDING else kind
