"""What a caller may choose about a run, checked against the contract before anything is written."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.contract.period import Period
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.stops import can_be_waived


@dataclass(frozen=True)
class Options:
    lake: str = "./lake"
    engine: str | None = None
    period: str | None = None
    waive: Sequence[str] = ()
    note: str | None = None
    lookups: Mapping[str, str] | None = field(default_factory=dict)  # other places for them. None: none is needed
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    wait_seconds: float = 600


def period_of(contract: Contract, options: Options) -> Period | None:
    if options.period and not contract.period:
        raise SluiceError(f"{contract.path} has no period. Leave out --period.")
    return Period.parse(options.period, contract.period.every) if options.period and contract.period else None


def check_options(contract: Contract, options: Options) -> None:
    gates = [
        "input.schema",
        "input.overlap",
        *contract.gates,
        *(name for gold in contract.gold.values() for name in gold.gates),
    ]
    for gate in options.waive:
        if not can_be_waived(gate):
            raise SluiceError(f"{gate} cannot be waived: rows would be lost or doubled. Mend what it found.")
        if gate not in gates:
            raise SluiceError(f"{contract.path} has no gate {gate} to waive.{did_you_mean(gate, gates)}")
    if options.waive:
        require_a_note(options.note)
    for name in options.functions.keys() - contract.gold.keys():
        raise SluiceError(f"{contract.path} has no gold table {name}.{did_you_mean(name, contract.gold)}")


def require_a_note(note: str | None) -> None:
    if not (note or "").strip():
        raise SluiceError("This is recorded with its reason. Add --note WHY.")
