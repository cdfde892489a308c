"""What a caller may choose about a run, checked against the contract before anything is written."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sluice.lakehouse.contract.model import Contract, SameName
from sluice.lakehouse.contract.period import Period
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.gates import SAME_NAME, WAIVABLE_GATES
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
    same_name: SameName | None = None
    takes_over: bool = False
    catalog: str | None = None
    neighbours: Sequence[str] = ()  # other lakes with the feeds that it reads


def period_of(contract: Contract, options: Options) -> Period | None:
    if options.period and not contract.period:
        raise SluiceError(f"{contract.path} has no period. Leave out --period.")
    return Period.parse(options.period, contract.period.every) if options.period and contract.period else None


def waivable_gates(contract: Contract) -> list[str]:
    return [*WAIVABLE_GATES, *contract.gates, *(name for gold in contract.gold.values() for name in gold.gates)]


def check_options(contract: Contract, options: Options) -> None:
    gates = waivable_gates(contract)
    if options.same_name and contract.period:
        raise SluiceError(
            f"{contract.path} has a period, whose files replace it whatever their names. Leave out --same-name."
        )
    if SAME_NAME in options.waive:
        raise SluiceError(f"{SAME_NAME} cannot be waived. Say what is meant, with --same-name adds or replaces.")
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
