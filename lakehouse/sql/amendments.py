"""Where a contract's SQL means more than Spark's: wider whole numbers, ten places, and null for some errors.

An amendment is Spark SQL, in which _0, _1 and so on are the arguments. Both engines get it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from sluice.lakehouse.sql.casts import parsed_as
from sluice.lakehouse.sql.functions.arithmetic import quotient_type
from sluice.lakehouse.sql.tree import Aggregate, Column, Expr, Literal, Refused, Subquery, Variable
from sluice.lakehouse.sql.types import BIGINT, DATE, MAX_DIGITS, STRING, UNKNOWN, Type, decimal

FOLDING = ("aggregate", "reduce")
_QUOTIENT = decimal(28, 10)
_MEAN_PLACES = 12
_TAKING_AN_INT = ("date_add", "dateadd", "date_sub", "element_at", "try_element_at", "get")
_TRIED = {"to_date": "try_to_date", "to_timestamp": "try_to_timestamp", "to_timestamp_ltz": "try_to_timestamp"}
_TRIED |= {"element_at": "try_element_at", "to_number": "try_to_number"}


class Meaning(Enum):
    SPARK = auto()  # a gold function, which Spark runs as it is
    GOLD = auto()
    CHECK = auto()  # a rule or a gate: division by zero and a failed cast give null


@dataclass
class Amendment:
    arguments: dict[int, str] = field(default_factory=dict)  # by position, what goes round each
    call: str | None = None  # what stands in for the call
    result: str | None = None  # what goes round the result

    def __bool__(self) -> bool:
        return bool(self.arguments or self.call or self.result)

    def wrap(self, position: int, text: str) -> None:
        self.arguments[position] = text.replace("_0", self.arguments.get(position, "_0"))


def amendment_of(name: str, args: Sequence[Expr], plain: Expr, meaning: Meaning) -> Amendment:
    """`plain` is the call as Spark would type it."""
    amendment = Amendment()
    if meaning is not Meaning.SPARK:
        _widen(amendment, name, args, plain.type)
    if meaning is not Meaning.SPARK and plain.type.is_decimal:
        _give_ten_places(amendment, name, [arg.type for arg in args])
    if meaning is Meaning.CHECK:
        _give_null(amendment, name, args, plain)
    return amendment


def _widen(amendment: Amendment, name: str, args: Sequence[Expr], result: Type) -> None:
    if name in FOLDING and len(args) > 2 and args[1].type.is_whole and args[1].type != BIGINT:
        amendment.wrap(1, "cast(_0 as bigint)")
    if len(args) != 2:
        return
    varies = any(isinstance(part, Column | Aggregate | Subquery | Variable) for arg in args for part in arg.walk())
    if name in ("+", "-", "*") and result.is_whole and result != BIGINT and varies:
        amendment.wrap(0, "cast(_0 as bigint)")
    # What was widened may be a count of days or a position, which Spark takes only as an int.
    for position in (0, 1):
        partner = args[1 - position].type
        takes_an_int = (name in _TAKING_AN_INT and position and partner.name != "map") or (
            name in ("+", "-") and partner == DATE
        )
        if takes_an_int and args[position].type == BIGINT:
            amendment.wrap(position, "cast(_0 as int)")


def _give_ten_places(amendment: Amendment, name: str, kinds: list[Type]) -> None:
    if name in ("/", "try_divide") and all(kind.is_exact for kind in kinds):
        # How Spark shares a quotient's 38 digits depends on the widths of both sides. Neither gets narrower.
        dividend, given = decimal(MAX_DIGITS, kinds[0].scale), kinds[1].as_decimal

        def room(divisor: Type) -> tuple[int, ...]:
            found = quotient_type(dividend, divisor)
            return min(found.scale, _MEAN_PLACES), min(found.whole_digits, _QUOTIENT.whole_digits), found.scale

        divisor = max((decimal(digits, given.scale) for digits in range(given.precision, MAX_DIGITS + 1)), key=room)
        amendment.arguments = {0: f"cast(_0 as {dividend})", 1: f"cast(_0 as {divisor})"}
    elif name in ("avg", "mean", "try_avg"):
        scale = max(kinds[0].scale, _MEAN_PLACES)
        amendment.wrap(0, f"cast(_0 as {decimal(kinds[0].whole_digits + scale, scale)})")
    else:
        return
    amendment.result = f"{'try_cast' if name.startswith('try') else 'cast'}(_0 as {_QUOTIENT})"


def _give_null(amendment: Amendment, name: str, args: Sequence[Expr], plain: Expr) -> None:
    listed = ", ".join(f"_{position}" for position in range(len(args)))
    first = args[0].type if args else UNKNOWN
    if name in _TRIED and not first.is_time:
        amendment.call = f"{_TRIED[name]}({listed})"
    elif name == "to_timestamp_ntz" and first == STRING:
        amendment.call = f"try_cast({'_0' if len(args) == 1 else f'try_to_timestamp({listed})'} as timestamp_ntz)"
    elif name in ("unix_timestamp", "to_unix_timestamp") and first == STRING:
        pattern = "" if len(args) > 1 else ", 'yyyy-MM-dd HH:mm:ss'"
        amendment.call = f"unix_seconds(try_to_timestamp({listed}{pattern}))"
    elif name == "[]" and first.name == "array":
        amendment.call = "get(_0, cast(_1 as int))"
    elif not isinstance(plain, Refused):
        for position, arg in enumerate(args):
            if arg.type == STRING and (kind := parsed_as(plain, arg)):
                amendment.wrap(position, f"try_cast(_0 as {kind})")
    divisor = args[1] if name in ("/", "%", "mod", "pmod", "div") and len(args) == 2 else None
    is_no_zero = isinstance(divisor, Literal) and divisor.type.is_number and divisor.value
    if divisor and divisor.type.name != "interval" and not is_no_zero:
        amendment.wrap(1, "nullif(_0, 0)")
