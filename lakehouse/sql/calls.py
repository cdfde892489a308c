"""Operators and keyword forms as the calls that Spark takes them for."""

from sqlglot import exp

from sluice.lakehouse.sql.parsing import require_only, written
from sluice.lakehouse.sql.types import Unsupported

_OPERATORS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "mod": "%",
    "intdiv": "div",
    "dpipe": "||",
    "eq": "=",
    "neq": "<>",
    "lt": "<",
    "lte": "<=",
    "gt": ">",
    "gte": ">=",
    "nullsafeeq": "<=>",
    "bitwiseand": "&",
    "bitwiseor": "|",
    "bitwisexor": "^",
    "bitwiseleftshift": "<<",
    "bitwiserightshift": ">>",
    "regexplike": "rlike",
}
_BY_KEYS = {
    "not": ("not", "this"),
    "neg": ("negative", "this"),
    "pos": ("positive", "this"),
    "bitwisenot": ("~", "this"),
    "between": ("between", "this", "low", "high"),
    "substring": ("substring", "this", "start", "length"),
    "strposition": ("position", "substr", "this", "position"),
    "overlay": ("overlay", "this", "expression", "from_", "for_"),
    "currentdate": ("current_date",),
    "currenttimestamp": ("current_timestamp",),
    "localtimestamp": ("localtimestamp",),
}
_WITH_A_UNIT = {"date_add": "timestampadd", "dateadd": "timestampadd", "timestampadd": "timestampadd"}
_WITH_A_UNIT |= {"datediff": "timestampdiff", "date_diff": "timestampdiff", "timestampdiff": "timestampdiff"}
_BITWISE = (exp.BitwiseAnd, exp.BitwiseOr, exp.BitwiseXor, exp.BitwiseLeftShift, exp.BitwiseRightShift, exp.DPipe)

Call = tuple[str, list[exp.Expr]]


def as_call(node: exp.Expr) -> Call:
    if isinstance(node, exp.Anonymous):
        return _named(node.name.lower(), list(node.expressions))
    if node.key in _OPERATORS:
        _require_clear_order(node)
        return _OPERATORS[node.key], [node.this, node.expression]
    if node.key in _BY_KEYS:
        name, *keys = _BY_KEYS[node.key]
        require_only(node, *keys, "zero_start")
        return name, [node.args[key] for key in keys if node.args.get(key)]
    match node:
        case exp.And() | exp.Or():
            return node.key, list(node.flatten(unnest=False))
        case exp.In() if node.expressions:
            require_only(node, "this", "expressions")
            return "in", [node.this, *node.expressions]
        case exp.Case() if not node.this:
            pairs = [part for each in node.args["ifs"] for part in (each.this, each.args["true"])]
            return "when", [*pairs, *filter(None, [node.args.get("default")])]
        case exp.Concat():
            return "concat", list(node.expressions)
        case exp.Extract():
            return "extract", [exp.Literal.string(node.name), node.expression]
        case exp.Trim():
            name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.text("position").upper(), "trim")
            return name, [*filter(None, [node.expression]), node.this]
        case exp.Bracket() if len(node.expressions) == 1:
            return "[]", [node.this, *node.expressions]
    raise Unsupported(written(node)[:60])


def _named(name: str, args: list[exp.Expr]) -> Call:
    if name in _WITH_A_UNIT and len(args) == 3:
        return _WITH_A_UNIT[name], [exp.Literal.string(args[0].name), *args[1:]]
    if name == "struct":
        named = (exp.Column, exp.Alias, exp.Dot)
        labels = [arg.alias_or_name if isinstance(arg, named) else f"col{n}" for n, arg in enumerate(args, 1)]
        pairs = zip(map(exp.Literal.string, labels), (arg.unalias() for arg in args), strict=True)
        return "named_struct", [part for pair in pairs for part in pair]
    if name == "count" and len(args) == 1 and isinstance(args[0], exp.Star):
        return name, [exp.Literal.number(1)]
    return name, args


def _require_clear_order(node: exp.Expr) -> None:
    """The parser ranks these operators otherwise than Spark does."""
    others = (*_BITWISE, *((exp.Add, exp.Sub) if isinstance(node, exp.DPipe) else ()))
    for side in (node.this, node.expression) if isinstance(node, _BITWISE) else ():
        if isinstance(side, others) and side.key != node.key:
            raise Unsupported(f"{written(node)[:60]} without parentheses")
