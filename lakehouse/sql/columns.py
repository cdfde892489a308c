"""A DataFrame's columns, from Spark Connect's messages, as the SQL that they stand for."""

import re
from datetime import date, datetime, timedelta
from decimal import Decimal

from pyspark.sql.connect.proto import Expression
from pyspark.sql.connect.types import proto_schema_to_pyspark_data_type
from sqlglot import exp

from sluice.lakehouse.sql import types
from sluice.lakehouse.sql.literals import NULL, exact, literal
from sluice.lakehouse.sql.parsing import parse
from sluice.lakehouse.sql.scalars import BOUND, PLAN
from sluice.lakehouse.sql.tree import Literal
from sluice.lakehouse.sql.types import Unsupported

_PLAIN = {"boolean": types.BOOLEAN, "byte": types.TINYINT, "short": types.SMALLINT, "integer": types.INT}
_PLAIN |= {"long": types.BIGINT, "float": types.FLOAT, "double": types.DOUBLE, "day_time_interval": types.DURATION}


def as_sql(message: Expression) -> exp.Expr:
    kind = message.WhichOneof("expr_type") or ""
    part = getattr(message, kind)
    match kind:
        case "literal":
            return constant(part)
        case "unresolved_attribute":
            column = named(part.unparsed_identifier)
            column.meta[PLAN] = part.plan_id if part.HasField("plan_id") else None
            return column
        case "unresolved_named_lambda_variable":
            return exp.column(part.name_parts[0], quoted=True)
        case "unresolved_star":
            star = parse(part.unparsed_target or "*")
            star.meta[PLAN] = part.plan_id if part.HasField("plan_id") else None
            return star
        case "expression_string":
            parsed = parse(part.expression)
            return parsed if isinstance(parsed, exp.Alias | exp.Anonymous) or parsed.is_star else exp.Paren(this=parsed)
        case "unresolved_function" | "call_function":
            args = list(map(as_sql, part.arguments))
            is_distinct = kind == "unresolved_function" and part.is_distinct
            return call(part.function_name, *([exp.Distinct(expressions=args)] if is_distinct else args))
        case "alias" if len(part.name) == 1:
            return aliased(as_sql(part.expr), part.name[0])
        case "cast":
            to = part.type_str or proto_schema_to_pyspark_data_type(part.type).simpleString()
            cast = parse(f"{'try_' if part.eval_mode == part.EVAL_MODE_TRY else ''}cast(null as {to})")
            cast.set("this", as_sql(part.expr).unalias())
            return cast
        case "unresolved_extract_value":
            return call("[]", as_sql(part.child), as_sql(part.extraction))
        case "lambda_function":
            names = [exp.to_identifier(each.name_parts[0]) for each in part.arguments]
            return exp.Lambda(this=as_sql(part.function), expressions=names)
        case "window":
            return _window(part)
    raise Unsupported("a UDF" if kind.endswith("user_defined_function") else f"a column of the kind {kind}")


def named(name: str) -> exp.Expr:
    parts = [quoted.replace("``", "`") or plain for quoted, plain in re.findall(r"`((?:``|[^`])+)`|([^.]+)", name)]
    return exp.column(*reversed(parts[:4]), fields=parts[4:], quoted=True)


def aliased(value: exp.Expr, name: str) -> exp.Expr:
    return exp.Alias(this=value.unalias(), alias=exp.to_identifier(name, quoted=True))


def call(name: str, *args: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=name, expressions=list(args))


def constant(message: Expression.Literal) -> exp.Expr:
    if message.HasField("string"):
        return exp.Literal.string(message.string)
    if message.HasField("array"):
        return call("array", *map(constant, message.array.elements))
    value = _value(message)
    node = exp.var("NULL" if value.value is None else str(value.value))
    node.meta[BOUND] = value
    return node


def _value(message: Expression.Literal) -> Literal:
    kind = message.WhichOneof("literal_type") or ""
    value = getattr(message, kind)
    match kind:
        case "null":
            return NULL
        case "decimal":
            return exact(Decimal(value.value))
        case "date":
            return literal(date(1970, 1, 1) + timedelta(value), types.DATE)
        case "timestamp" | "timestamp_ntz":
            return literal(datetime(1970, 1, 1) + timedelta(microseconds=value), types.SIMPLE[kind])
    if kind not in _PLAIN:
        raise Unsupported(f"a literal of the kind {kind}")
    return literal(value, _PLAIN[kind])


def sorted_by(order: Expression.SortOrder) -> exp.Expr:
    is_descending = order.direction == order.SORT_DIRECTION_DESCENDING
    nulls_first = order.null_ordering == order.SORT_NULLS_FIRST
    return exp.Ordered(this=as_sql(order.child), desc=is_descending, nulls_first=nulls_first)


def _window(message: Expression.Window) -> exp.Expr:
    window = exp.Window(this=as_sql(message.window_function), partition_by=list(map(as_sql, message.partition_spec)))
    if message.order_spec:
        window.set("order", exp.Order(expressions=list(map(sorted_by, message.order_spec))))
    if message.HasField("frame_spec"):
        frame = message.frame_spec
        spec = exp.WindowSpec(kind="rows" if frame.frame_type == frame.FRAME_TYPE_ROW else "range")
        for end, bound, side in (("start", frame.lower, "preceding"), ("end", frame.upper, "following")):
            if not bound.current_row:
                spec.set(end, "unbounded" if bound.unbounded else as_sql(bound.value))
                spec.set(f"{end}_side", side if bound.unbounded else "following")
        window.set("spec", spec)
    return window
