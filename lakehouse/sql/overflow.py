"""Telling the rows on which an expression overflows, without raising."""

from sqlglot import exp

from sluice.lakehouse.sql.parsing import parse, written
from sluice.lakehouse.sql.types import Unsupported

_TRIED: dict[type[exp.Expr], str] = {exp.Add: "try_add", exp.Sub: "try_subtract", exp.Mul: "try_multiply"}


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
