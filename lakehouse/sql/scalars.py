"""Binding an expression: its names are found, and its calls typed. Nothing fails here: what cannot be is `Refused`."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from sqlglot import exp

from sluice.lakehouse.sql import literals, subqueries, windows
from sluice.lakehouse.sql.amendments import FOLDING, Amendment, Meaning, amendment_of
from sluice.lakehouse.sql.calls import as_call
from sluice.lakehouse.sql.casts import cast, is_spelled_right
from sluice.lakehouse.sql.functions import aggregates, logic, nested, resolve
from sluice.lakehouse.sql.parsing import IS_SUFFIXED, parse, require_only, type_named, written
from sluice.lakehouse.sql.scope import Scope
from sluice.lakehouse.sql.tree import Call, Expr, Literal, Refused, Sort, Unordered, Variable
from sluice.lakehouse.sql.types import BIGINT, BOOLEAN, SIMPLE, UNKNOWN, Unsupported

PLAN, BOUND = "plan", "bound"  # in a node's meta: the DataFrame of a column, and a value that is typed already
CASTS = (*(SIMPLE.keys() - {"void", "timestamp_ntz"}), "decimal")
_MODIFIERS = (exp.Window, exp.Filter, exp.IgnoreNulls, exp.RespectNulls, exp.WithinGroup)
_WITHOUT_PARENTHESES = ("current_time", "current_path", "current_schema", "user")
_template = functools.cache(parse)


def bind(node: exp.Expr, scope: Scope) -> Expr:
    try:
        return _bind(node, scope)
    except Unsupported as refusal:
        # Its parts may still be amended, or read a table.
        parts = [bind(part, scope) for part in node.iter_expressions() if isinstance(part, exp.Condition | exp.Query)]
        return Refused(UNKNOWN, args=tuple(part for part in parts if part.type != UNKNOWN), reason=str(refusal))


def _bind(node: exp.Expr, scope: Scope) -> Expr:
    if (value := _literal(node)) is not None:
        return value
    match node:
        case exp.Paren() | exp.Alias():
            return bind(node.this, scope)
        case exp.Column() | exp.Identifier():
            parts = [part.name for part in node.parts] if isinstance(node, exp.Column) else [node.name]
            found, fields = scope.find(parts, node.meta.get(PLAN))
            if isinstance(found, Refused) and parts[0].lower() in _WITHOUT_PARENTHESES:
                raise Unsupported(f"the function {parts[0]}")
            return found if found.type == UNKNOWN else functools.reduce(nested.field, fields, found)
        case exp.Dot():
            return _built("[]", [bind(node.this, scope), literals.literal(node.name)])
        case exp.Cast():
            return _cast(node, node.this, node.to, scope)
        case exp.Anonymous() if node.name.lower() in CASTS and len(node.expressions) == 1:
            return _cast(node, node.expressions[0], exp.DataType.build(node.name, "spark"), scope)
        case exp.Subquery() | exp.Exists() | exp.Select() | exp.In() if not isinstance(node, exp.In) or node.args.get(
            "query"
        ):
            return subqueries.bind(node, scope, bind(node.this, scope) if isinstance(node, exp.In) else None)
        case exp.Is() | exp.NullSafeNEQ() | exp.Like() | exp.ILike() | exp.Escape():
            return _predicate(node, scope)
        case exp.Case() if node.this:
            value, rest = bind(node.this, scope), [node.args["default"]] if node.args.get("default") else []
            pairs = [
                (_built("=", [value, bind(each.this, scope)]), bind(each.args["true"], scope))
                for each in node.args["ifs"]
            ]
            return _built("when", [*(part for pair in pairs for part in pair), *(bind(each, scope) for each in rest)])
    return _modified_call(node, scope)


def _literal(node: exp.Expr) -> Expr | None:
    sign, signed = ("-", node.this) if isinstance(node, exp.Neg) else ("", node)
    match signed:
        case exp.Literal() if signed.is_number:
            return literals.number(sign + signed.name)
        case exp.Cast() if signed.meta.get(IS_SUFFIXED):
            kind, text = type_named(signed.to), sign + signed.name
            return literals.literal(
                int(text) if kind.is_whole else Decimal(text) if kind.is_decimal else float(text), kind
            )
    match node:
        case _ if BOUND in node.meta:
            return node.meta[BOUND]  # type: ignore[no-any-return]
        case exp.Literal() | exp.RawString():
            return literals.literal(node.name)
        case exp.Boolean():
            return literals.literal(node.this)
        case exp.Null():
            return literals.NULL
        case exp.Interval() if isinstance(node.this, exp.Literal):
            return literals.span(f"{node.name} {written(node.unit) if node.unit else ''}")
    return None


def _built(name: str, args: Sequence[Expr]) -> Expr:
    if any(arg.type.holds("unknown") for arg in args):
        return Refused(UNKNOWN, args=tuple(args))
    try:
        return resolve(name, args)
    except Unsupported as refusal:
        return Refused(UNKNOWN, args=tuple(args), reason=str(refusal))


def _cast(node: exp.Expr, operand: exp.Expr, target: exp.Expr, scope: Scope) -> Expr:
    require_only(node, "this", "to", "safe", "expressions")
    value, kind, lenient = bind(operand, scope), type_named(target), isinstance(node, exp.TryCast)
    if scope.statement.meaning is Meaning.CHECK and not lenient and not is_spelled_right(value, kind):
        lenient = True
        scope.statement.amended[id(node)] = node, [operand], Amendment(call=f"try_cast(_0 as {written(target)})")
    try:
        if kind.holds("unknown"):
            raise Unsupported(f"a cast to {written(target).lower()}")
        found = cast(value, kind, lenient)
        return replace(found, is_written=False) if isinstance(found, Literal) and found.type.is_whole else found
    except Unsupported as refusal:
        return Refused(kind, args=(value,), reason=str(refusal))


def _predicate(node: exp.Expr, scope: Scope) -> Expr:
    escape = [bind(node.expression, scope)] if isinstance(node, exp.Escape) else []
    node = node.this if escape else node
    require_only(node, "this", "expression", "negate")
    value, is_negated = bind(node.this, scope), bool(node.args.get("negate")) != isinstance(node, exp.NullSafeNEQ)
    if isinstance(node.expression, exp.Null) and isinstance(node, exp.Is):
        found = _built("isnull", [value])
    elif isinstance(node, exp.Is | exp.NullSafeNEQ):
        found = _built("<=>", [value, bind(node.expression, scope)])
    else:
        found = _built(node.key, [value, bind(node.expression, scope), *escape])
    return _built("not", [found]) if is_negated else found


def _modified_call(node: exp.Expr, scope: Scope) -> Expr:
    modifiers: dict[str, exp.Expr] = {}
    while isinstance(node, _MODIFIERS):
        modifiers[node.key], node = node, node.this
    name, nodes = as_call(node)
    if nodes and isinstance(nodes[-1], exp.IgnoreNulls | exp.RespectNulls):
        modifiers[nodes[-1].key], nodes[-1] = nodes[-1], nodes[-1].this
    if nodes and isinstance(nodes[0], exp.Distinct):
        modifiers["distinct"], nodes = nodes[0], [*nodes[0].expressions, *nodes[1:]]
    if "ignorenulls" in modifiers:
        name = name if name.startswith(("first", "last", "any_value")) else f"{name} with IGNORE NULLS"
        nodes.append(exp.true())
    if group := modifiers.get("withingroup"):
        [sort, *others] = group.expression.expressions
        is_plain = name == "percentile_cont" and not (others or sort.args.get("desc"))
        name, nodes = "percentile" if is_plain else f"{name} with WITHIN GROUP", [sort.this, *nodes]
    if name in aggregates.functions.by_name and "window" not in modifiers:
        scope = replace(scope, hides_alias=lambda _: True)
    args = _arguments(name, nodes, scope)
    found = _call(node, name, nodes, args, scope)
    test = bind(modifiers["filter"].expression.this, scope) if "filter" in modifiers else None
    window = _window(modifiers["window"], scope) if "window" in modifiers else None
    beside = [*filter(None, [test]), *((*window[0], *(sort.key for sort in window[1])) if window else ())]
    if any(isinstance(part, Refused) for each in (found, *beside) for part in each.walk()):
        return Refused(found.type, args=(found, *beside)) if modifiers else found
    if window and window[1] and name != "collect_set":
        found = Unordered.within(found)
    try:
        found = windows.modified(found, args, windows.distinct) if "distinct" in modifiers else found
        found = windows.modified(found, args, functools.partial(windows.filtered, test)) if test else found
        return windows.modified(found, args, functools.partial(windows.windowed, *window)) if window else found
    except Unsupported as refusal:
        return Refused(found.type, reason=str(refusal))


def _arguments(name: str, nodes: Sequence[exp.Expr], scope: Scope) -> list[Expr]:
    args: list[Expr] = []
    for node in nodes:
        if isinstance(node, exp.Lambda) and name in FOLDING and len(args) == len(node.expressions) == 2:
            start = BIGINT if args[1].type.is_whole and scope.statement.meaning is not Meaning.SPARK else args[1].type
            kinds = start, args[0].type.items[0] if args[0].type.name == "array" else UNKNOWN
            pair = [Variable(kind, f"_v{len(scope.variables) + at}") for at, kind in enumerate(kinds)]
            names = {each.name.casefold(): own for each, own in zip(node.expressions, pair, strict=True)}
            body = bind(node.this, replace(scope, variables={**scope.variables, **names}))
            args.append(Call(body.type, nested.LAMBDA_OF_TWO, (*pair, body)))
        elif isinstance(node, exp.Lambda):
            is_typed = len(args) == len(node.expressions) == 1 and args[0].type.name == "array"
            item = Variable(args[0].type.items[0] if is_typed else UNKNOWN, f"_v{len(scope.variables)}")
            names = {each.name.casefold(): item for each in node.expressions}
            body = bind(node.this, replace(scope, variables={**scope.variables, **names}))
            args.append(Call(body.type, nested.LAMBDA, (item, body)))
        else:
            args.append(bind(node, scope))
    return args


def _call(node: exp.Expr, name: str, nodes: list[exp.Expr], args: list[Expr], scope: Scope) -> Expr:
    found = _built(name, args)
    if amendment := amendment_of(name, args, found, scope.statement.meaning):
        scope.statement.amended[id(node)] = node, nodes, amendment
        plain = replace(scope, statement=replace(scope.statement, meaning=Meaning.SPARK))

        def filled(text: str | None, *values: Expr) -> Expr:
            variables = {f"_{position}": value for position, value in enumerate(values)}
            return bind(_template(text), replace(plain, variables=variables)) if text else values[0]

        args = [filled(amendment.arguments.get(position), arg) for position, arg in enumerate(args)]
        found = filled(amendment.result, filled(amendment.call, *args) if amendment.call else _built(name, args))
    if isinstance(found, Refused) and found.reason and found.type == UNKNOWN:
        return replace(found, type=scope.statement.type_in_spark(_with_nulls(node, nodes, args)))
    return found


def _with_nulls(node: exp.Expr, nodes: list[exp.Expr], args: list[Expr]) -> str:
    """The call, with a null of its type in the place of each argument that is not written out."""
    kinds = {id(each): arg.type for each, arg in zip(nodes, args, strict=True) if not isinstance(arg, Literal)}
    copy = node.copy()
    for original, copied in list(zip(node.walk(), copy.walk(), strict=True)):
        if id(original) in kinds:
            copied.replace(exp.var(f"cast(null as {kinds[id(original)]})"))
    return written(copy)


def _window(node: exp.Expr, scope: Scope) -> tuple[list[Expr], list[Sort], windows.Span | None]:
    require_only(node, "this", "partition_by", "order", "spec", "over", "alias")
    if node.alias:
        require_only(node, "this", "over", "alias")
        node = scope.windows.get(node.alias.casefold(), node)
        require_only(node, "this", "partition_by", "order", "spec")
    keys = [bind(key, scope) for key in node.args.get("partition_by") or ()]
    order = (
        [sort_by(each, bind(each.this, scope)) for each in node.args["order"].expressions]
        if node.args.get("order")
        else []
    )
    if not (spec := node.args.get("spec")):
        return keys, order, None
    require_only(spec, "kind", "start", "start_side", "end", "end_side")

    def bound(end: str) -> windows.Bound:
        distance, side = spec.args.get(end) or "current row", spec.text(f"{end}_side").lower()
        return f"{distance} {side}".strip().lower() if isinstance(distance, str) else (bind(distance, scope), side)

    return keys, order, (spec.text("kind").lower(), bound("start"), bound("end"))


def sort_by(node: exp.Expr, key: Expr) -> Sort:
    nulls = "first" if node.args.get("nulls_first") else "last"
    return Sort(key, f"{'desc' if node.args.get('desc') else 'asc'} nulls {nulls}")


def bind_condition(node: exp.Expr, scope: Scope) -> Expr:
    found = bind(node, scope)
    if found.type in (BOOLEAN, UNKNOWN) or found == literals.NULL:
        return logic.condition(found) if found == literals.NULL else found
    return Refused(BOOLEAN, reason=f"{written(node)[:60]} is not true or false.", is_a_mistake=True)
