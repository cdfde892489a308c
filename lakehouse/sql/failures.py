"""Telling the rows on which an expression would raise an error, without raising one."""

from collections.abc import Iterator

from sqlglot import exp

from sluice.lakehouse.sql.parsing import IS_SUFFIXED, parse, written
from sluice.lakehouse.sql.scalars import CASTS
from sluice.lakehouse.sql.types import Unsupported

_TRIED: dict[type[exp.Expr], str] = {exp.Add: "try_add", exp.Sub: "try_subtract", exp.Mul: "try_multiply"}
_PARSING = ("to_date", "to_timestamp", "to_timestamp_ltz", "to_timestamp_ntz", "unix_timestamp", "to_unix_timestamp")
_FALLIBLE = (*_PARSING, *CASTS, "to_number", "mod", "pmod")


def overflow_tests(sql: str) -> list[str]:
    """A condition for each +, - and *. Those that are not about numbers will not be valid."""

    def tried(node: exp.Expr) -> exp.Expr:
        if type(node) not in _TRIED:
            return node
        left, right = (side.transform(tried) for side in (node.this, node.expression))
        widened = exp.Anonymous(this="try_multiply", expressions=[left, parse("1L")])
        return exp.Anonymous(this=_TRIED[type(node)], expressions=[widened, right])

    try:
        operations = list(parse(sql).find_all(*_TRIED))
    except Unsupported:
        return []
    parts = ([written(part.transform(tried)) for part in (node, node.this, node.expression)] for node in operations)
    return [f"({result}) is null and ({left}) is not null and ({right}) is not null" for result, left, right in parts]


def failure_test(sql: str) -> str | None:
    """Read as a rule is, it is true where a cast, a division or an index fails in a part that the row reaches."""
    tests = [
        " and ".join([*_reached(node), test])
        for node in parse(sql).walk(prune=lambda node: isinstance(node, exp.Lambda))
        if (test := _fails(node))
    ]
    return " or ".join(f"({test})" for test in dict.fromkeys(tests)) or None


def _fails(node: exp.Expr) -> str | None:
    def text(part: exp.Expr) -> str:
        return f"({written(part)})"

    name = node.name.lower() if isinstance(node, exp.Anonymous) else ""
    if isinstance(node, exp.Div | exp.Mod | exp.IntDiv):
        parts = [node.this, node.expression]
        if node.expression.is_number and node.expression.to_py():
            return None
    elif type(node) is exp.Cast and not node.meta.get(IS_SUFFIXED):
        parts = [node.this]
    elif name in _FALLIBLE:
        parts = node.expressions
    elif isinstance(node, exp.Bracket) and node.expressions[0].is_int:
        return f"size({text(node.this)}) <= {written(node.expressions[0])}"
    elif name == "element_at" and node.expressions[-1].is_int:
        return f"size({text(node.expressions[0])}) < abs({written(node.expressions[-1])})"
    else:
        return None
    return " and ".join([*(f"{text(part)} is not null" for part in parts), f"{text(node)} is null"])


def _reached(node: exp.Expr) -> Iterator[str]:
    """The conditions under which Spark computes this part at all."""

    def holds(test: str) -> str:
        return f"coalesce({test}, false)"

    def when(case: exp.Expr, branch: exp.Expr) -> str:
        return holds(f"({written(case.this)}) = ({written(branch.this)})" if case.this else written(branch.this))

    while above := node.parent:
        name, at = above.name.lower() if isinstance(above, exp.Anonymous) else "", node.index or 0
        if isinstance(above, exp.Case) and node.arg_key != "this":
            before = above.args["ifs"] if node.arg_key == "default" else above.args["ifs"][:at]
            yield from (f"not {when(above, branch)}" for branch in before)
        elif isinstance(above, exp.If) and above.parent and node.arg_key == "true":
            yield when(above.parent, above)
        elif name in ("if", "nvl2") and at:
            test = f"({written(above.expressions[0])})" + " is not null" * (name == "nvl2")
            yield "not " * (at == 2) + holds(test)
        elif name in ("coalesce", "nvl", "ifnull"):
            yield from (f"({written(each)}) is null" for each in above.expressions[:at])
        elif isinstance(above, exp.And | exp.Or) and node.arg_key == "expression":
            yield f"not {holds('not ' * isinstance(above, exp.And) + f'({written(above.this)})')}"
        node = above
