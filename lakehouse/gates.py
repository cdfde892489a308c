"""Judging a measure. A gate returns a result; the caller decides whether to stop."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, auto
from typing import Any

from sluice.lakehouse.contract.model import CURRENT, Gate, Level

MASK = "***"
READABLE, SCHEMA, SAME_NAME, COMPUTABLE = "input.readable", "input.schema", "input.same_name", "output.computable"
OVERLAP, OWN_PERIOD, LOOKUP_CHANGE = "input.overlap", "input.own_period", "input.lookup_change"
ERASED_TOTALS, MASS_DELETE, GAP = "erase.totals", "snapshot.mass_delete", "input.gap"
WAIVABLE_GATES = (SCHEMA, OVERLAP, OWN_PERIOD, LOOKUP_CHANGE, ERASED_TOTALS, MASS_DELETE, GAP)
BUILT_IN_GATES = (*WAIVABLE_GATES, READABLE, SAME_NAME, COMPUTABLE)
# Sums of doubles depend on the order of the rows. Decimals and counts must agree exactly.
_DOUBLE_TOLERANCE = 1e-11


class ScopeKind(Enum):
    FILE = auto()
    PERIOD = auto()
    GOLD = auto()


@dataclass(frozen=True)
class GateScope:
    """What a gate measured."""

    kind: ScopeKind
    name: str
    period: str | None = None  # of a gold table

    def __str__(self) -> str:
        return f"{self.name}, {self.period}" if self.period else self.name

    @staticmethod
    def parse(text: str) -> "GateScope":
        if text.startswith("gold/") or text == CURRENT:
            return GateScope(ScopeKind.GOLD, *text.split(", ", 1))
        return GateScope(ScopeKind.PERIOD if text[0].isdigit() else ScopeKind.FILE, text)


@dataclass(frozen=True)
class GateResult:
    rule: str
    level: Level
    passed: bool
    observed: Any
    expected: str
    scope: GateScope | None = None
    waived: bool = False
    advice: str | None = None

    @property
    def stops(self) -> bool:
        return not self.passed and not self.waived and self.level is Level.CRITICAL

    def as_json(self) -> dict[str, Any]:
        return {
            "rule": self.rule,
            "level": self.level.value,
            "passed": self.passed,
            "observed": json_value(self.observed),
            "expected": self.expected,
            "scope": self.scope and str(self.scope),
            "waived": self.waived,
        }

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "GateResult":
        scope = GateScope.parse(stored["scope"]) if stored["scope"] else None
        return GateResult(**{**stored, "level": Level(stored["level"]), "scope": scope})

    def __str__(self) -> str:
        where = f" on {self.scope}" if self.scope else ""
        if self.rule in (READABLE, SCHEMA, SAME_NAME, COMPUTABLE, GAP):
            return f"{self.rule}{where}: {self.observed}"
        observed = shown(self.observed)
        if isinstance(self.observed, float) and not self.passed and observed in self.expected.split():
            observed = f"{self.observed:,}"  # Rounded, it would read as if it had passed.
        return f"{self.rule}{where}: observed {observed}, expected {self.expected}"


def judge(name: str, gate: Gate, observed: Any, history: Sequence[float] = ()) -> GateResult:
    number = _as_number(observed)
    passed, expected = number is not None, []
    if gate.min is not None:
        expected.append(f"at least {shown(gate.min)}")
        passed = passed and number is not None and number >= gate.min
    if gate.max is not None:
        expected.append(f"at most {shown(gate.max)}")
        passed = passed and number is not None and number <= gate.max
    if near := gate.near_median:
        within = f"within {shown((near.within * 100).normalize())}% of"
        if history:
            median = Decimal(str(statistics.median(history[-near.runs :])))
            expected.append(f"{within} {shown(median.normalize())}, the median of {len(history[-near.runs :])} runs")
            passed = passed and number is not None and abs(number - median) <= near.within * abs(median)
        else:
            expected.append(f"{within} the median, once there is one")
    return GateResult(name, gate.level, passed, observed, " and ".join(expected))


def reconcile(name: str, observed: Any, expected: Any, scope: GateScope | None = None) -> GateResult:
    return GateResult(name, Level.CRITICAL, agree(observed, expected), observed, f"exactly {shown(expected)}", scope)


def agree(one: Any, other: Any) -> bool:
    if one is None or other is None:
        # Over no rows, a count is 0 where a sum of counts is null.
        return not one and not other
    if isinstance(one, float) or isinstance(other, float):
        return math.isclose(one, other, rel_tol=_DOUBLE_TOLERANCE, abs_tol=1e-6)
    return bool(one == other)


def _as_number(value: Any) -> Decimal | None:
    if not isinstance(value, int | float | Decimal):
        return None
    number = Decimal(str(value)) if isinstance(value, float) else Decimal(value)
    return number if number.is_finite() else None


def shown(value: Any) -> str:
    if value is None:
        return "null"
    if isinstance(value, Decimal):
        return f"{value:,f}"
    if isinstance(value, float) and math.isfinite(value) and abs(value) < 1e16:
        # Six digits of a share, and twelve of an amount: what follows is the noise of a sum.
        places = (5 if abs(value) < 1 else 11) - math.floor(math.log10(abs(value) or 1))
        return f"{value:,.{min(max(places, 2), 20)}f}".rstrip("0").rstrip(".")
    return f"{value:,}" if isinstance(value, int | float) else str(value)


def json_value(value: Any) -> Any:
    """A value for JSON. A decimal that a double cannot spell becomes text."""
    if isinstance(value, Decimal) and Decimal(str(float(value))) == value:
        return float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if value is None or isinstance(value, bool | int | float | str | list | dict) else str(value)
