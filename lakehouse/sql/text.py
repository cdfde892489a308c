"""Building and inspecting the text of Spark SQL expressions."""

import re
from collections.abc import Iterable

from sluice.lakehouse.contract.period import Period

_STRING = r"'(?:[^'\\]|\\.)*'|\"(?:[^\"\\]|\\.)*\""
_PARAMETER = re.compile(rf"{_STRING}|--[^\n]*|(?<!:):(period_start|period_end)\b")
_EVERY_COLUMN = re.compile(r"(?<!count)\(\s*\*\s*\)", re.IGNORECASE)


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def enclosed(expression: str) -> str:
    # The line break ends a trailing comment.
    return f"({expression}\n)"


def is_in(expression: str, literals: Iterable[str]) -> str:
    listed = ", ".join(literals)
    return f"{expression} in ({listed})" if listed else "false"


def uses_period(expression: str) -> bool:
    return any(match[1] for match in _PARAMETER.finditer(expression))


def bind_period(expression: str, period: Period | None) -> str:
    """Put in the period's bounds as text: with Delta's extension on, Spark does not bind parameters."""
    if period is None:
        return expression
    bounds = {"period_start": period.start, "period_end": period.end}
    return _PARAMETER.sub(
        lambda match: f"cast('{bounds[match[1]]} 00:00:00' as timestamp_ntz)" if match[1] else match[0], expression
    )


def bare(expression: str) -> str:
    """Without its strings and comments. A double-quoted word is a string to Spark."""
    return re.sub(rf"{_STRING}|--[^\n]*|/\*.*?\*/", " ", expression, flags=re.DOTALL)


def mentioned(expression: str, names: Iterable[str]) -> list[str]:
    """The names that the expression may read. It never misses one."""
    if _EVERY_COLUMN.search(expression):
        return list(names)
    words = set(re.findall(r"\w+", bare(expression).casefold()))
    return [name for name in names if name.casefold() in words]


def conjuncts(expression: str) -> list[str]:
    """The parts between its outermost ANDs, as they were written."""
    parts, start, depth, is_in_between = [], 0, 0, False
    for token in re.finditer(rf"{_STRING}|--[^\n]*|/\*.*?\*/|`[^`]*`|[.:]?\w+|[()\[\]]", expression, re.DOTALL):
        word = token[0].casefold()
        depth += (word in ("(", "[", "case")) - (word in (")", "]", "end"))
        if depth < 0 or (word == "or" and not depth):
            return [expression]
        if word == "and" and not depth and not is_in_between:
            parts.append(expression[start : token.start()])
            start = token.end()
        elif word in ("and", "between") and not depth:
            is_in_between = word == "between"
    return [*parts, expression[start:]] if expression else []
