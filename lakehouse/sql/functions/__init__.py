"""The built-in functions and operators that are shown to give on Sail what they give on Spark.

One that is not here is refused. To add one, give it a form in tests/comparison/grammar.py too.
"""

import inspect
from collections.abc import Sequence

from sluice.lakehouse.sql.functions import aggregates, arithmetic, logic, mathematics, nested, texts, times
from sluice.lakehouse.sql.functions.signatures import Function, Functions
from sluice.lakehouse.sql.tree import Expr
from sluice.lakehouse.sql.types import Unsupported

FUNCTIONS: dict[str, Function] = {}
for _module in (aggregates, arithmetic, logic, mathematics, nested, texts, times):
    _functions: Functions = _module.functions
    FUNCTIONS |= _functions.by_name


def resolve(name: str, args: Sequence[Expr]) -> Expr:
    if name not in FUNCTIONS:
        raise Unsupported(f"the function {name}")
    try:
        inspect.signature(FUNCTIONS[name]).bind(*args)
    except TypeError:
        raise Unsupported(f"{name} with {len(args)} arguments") from None
    try:
        return FUNCTIONS[name](*args)
    except Unsupported as refusal:
        raise Unsupported(f"{name} with {refusal}") from None
