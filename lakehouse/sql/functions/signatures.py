"""Declaring functions: by a line that gives their types and their form on Sail, or by code."""

import functools
import re
from collections.abc import Callable
from typing import TypeVar

from sluice.lakehouse.sql.casts import implicit
from sluice.lakehouse.sql.tree import Call, Expr
from sluice.lakehouse.sql.types import SIMPLE, TIMESTAMP, TIMESTAMP_NTZ, Type, Unsupported, array

Function = Callable[..., Expr]
Declared = TypeVar("Declared", bound=Function)
_LINE = re.compile(r"(?P<names>[^(]+)\((?P<takes>[^)]*)\) -> (?P<gives>\S+)(?: = (?P<form>.+))?")


class Functions:
    def __init__(self, table: str = "") -> None:
        """A line is `NAMES(TYPES) -> TYPE = FORM`. Without a form, Sail's function of the first name is right.

        `time` is either kind of timestamp. A line that begins with spaces goes on from the one before.
        """
        lines: dict[str, list[re.Match[str]]] = {}
        for text in re.sub(r"\n +", " ", table).strip().splitlines():
            line = _LINE.fullmatch(text)
            assert line, text
            for name in line["names"].split():
                lines.setdefault(name, []).append(line)
        self.by_name: dict[str, Function] = {name: functools.partial(_call, found) for name, found in lines.items()}

    def named(self, names: str) -> Callable[[Declared], Declared]:
        def declare(function: Declared) -> Declared:
            self.by_name |= dict.fromkeys(names.split(), function)
            return function

        return declare

    def add(self, names: str, function: Callable[..., Expr], *first: object) -> None:
        self.named(names)(functools.partial(function, *first))


def _call(lines: list[re.Match[str]], *args: Expr) -> Expr:
    for line in lines:
        takes = line["takes"].replace(",", " ").split()
        if len(takes) != len(args):
            continue
        given = tuple(
            as_time(arg) if kind == "time" else implicit(arg, _type(kind))
            for arg, kind in zip(args, takes, strict=True)
        )
        gives = _type(line["gives"])
        form = line["form"] or f"{line['names'].split()[0]}({placeholders(len(args))})"
        # Sail's whole numbers are often of another width, and its text of a kind that its own functions refuse.
        return Call(gives, f"cast({form} as {gives})", given, raises="raise" in form)
    raise Unsupported(f"{len(args)} arguments")


def _type(name: str) -> Type:
    return array(SIMPLE[name[6:-1]]) if name.startswith("array<") else SIMPLE[name]


def as_time(value: Expr) -> Expr:
    """In UTC the two kinds of timestamp show the same clock, and a cast would cost time."""
    return value if value.type == TIMESTAMP_NTZ else implicit(value, TIMESTAMP)


def placeholders(count: int, first: int = 0) -> str:
    return ", ".join(f"@{index}" for index in range(first, first + count))
