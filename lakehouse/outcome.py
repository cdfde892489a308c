"""What a step of a run gives back. The caller adds these up, and decides whether to go on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sluice.lakehouse.gates import GateResult
from sluice.lakehouse.ledger.deliveries import Delivery


@dataclass(frozen=True)
class Outcome:
    gates: Sequence[GateResult] = ()
    accepted: Sequence[Delivery] = ()
    set_aside: Sequence[Delivery] = ()
    problems: Sequence[str] = ()  # they fail the run, but not before the rest is done
    waiting: Sequence[str] = ()  # files that are still being written
    read_back: Mapping[str, dict[str, Any]] = field(default_factory=dict)  # by gold table
    offered: Sequence[str] = ()  # the ids of the deliveries that the source holds
    erased: Mapping[str, int] = field(default_factory=dict)
    stop: str | None = None  # what to tell the user, if a gate has stopped the run

    def __add__(self, later: Outcome) -> Outcome:
        return Outcome(
            (*self.gates, *later.gates),
            (*self.accepted, *later.accepted),
            (*self.set_aside, *later.set_aside),
            (*self.problems, *later.problems),
            (*self.waiting, *later.waiting),
            {**self.read_back, **later.read_back},
            (*self.offered, *later.offered),
            {**self.erased, **later.erased},
            self.stop or later.stop,
        )
