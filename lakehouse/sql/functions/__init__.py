"""The built-in functions and operators that are shown to give on Sail what they give on Spark.

One that is not here is refused. To add one, give it a form in tests/comparison/grammar.py too.
"""

import inspect
import re
from collections.abc import Sequence

from sluice.lakehouse.sql.functions import aggregates, arithmetic, logic, mathematics, nested, texts, times
from sluice.lakehouse.sql.functions.signatures import Function, Functions
from sluice.lakehouse.sql.tree import Call, Expr, Unordered
from sluice.lakehouse.sql.types import Unsupported

FUNCTIONS: dict[str, Function] = {}
for _module in (aggregates, arithmetic, logic, mathematics, nested, texts, times):
    _functions: Functions = _module.functions
    FUNCTIONS |= _functions.by_name

_BLIND_TO_ORDER = re.compile("sort_array|size|cardinality|exists|forall|array_(sort|size|contains|min|max)")
_KEEPING_THE_ORDER = re.compile("filter|array_(distinct|compact)")


def resolve(name: str, args: Sequence[Expr]) -> Expr:
    if name not in FUNCTIONS:
        raise Unsupported(f"the function {name}")
    try:
        inspect.signature(FUNCTIONS[name]).bind(*args)
    except TypeError:
        raise Unsupported(f"{name} with {len(args)} arguments") from None
    if args and isinstance(args[0], Unordered) and type(listed := args[0].args[0]) is Call:
        if _BLIND_TO_ORDER.fullmatch(name):
            return resolve(name, [listed, *args[1:]])
        if _KEEPING_THE_ORDER.fullmatch(name):
            return Unordered.of(resolve(name, [listed, *args[1:]]))
    try:
        return FUNCTIONS[name](*args)
    except Unsupported as refusal:
        raise Unsupported(f"{name} with {refusal}") from None
