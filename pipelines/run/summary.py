"""How a run ended."""

import json
from dataclasses import dataclass, field
from typing import Any

from sluice.lakehouse.gates import GateResult
from sluice.lakehouse.ledger.deliveries import Delivery
from sluice.lakehouse.ledger.runs import Status


@dataclass(frozen=True)
class Counts:
    input: int = 0
    good: int = 0
    quarantined: int = 0
    buckets: int = 0


@dataclass(frozen=True)
class Summary:
    run_id: str
    status: Status
    message: str | None = None
    counts: Counts = field(default_factory=Counts)
    gates: list[GateResult] = field(default_factory=list)
    deliveries: list[Delivery] = field(default_factory=list)
    versions: dict[str, dict[str, int | None]] = field(default_factory=dict)
    read_back: dict[str, dict[str, Any]] = field(default_factory=dict)
    stage_seconds: dict[str, float] = field(default_factory=dict)
    seconds: float = 0
    waiting: list[str] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        return self.status.exit_code

    @property
    def failed_critical(self) -> list[str]:
        return list(dict.fromkeys(gate.rule for gate in self.gates if gate.stops))

    def as_json(self) -> dict[str, Any]:
        return {
            "run_id": self.run_id,
            "status": self.status.value,
            "counts": vars(self.counts),
            "read_back": self.read_back,
            "stage_seconds": self.stage_seconds,
            "seconds": self.seconds,
            "failed_critical": self.failed_critical,
            "rules_passed": sum(gate.passed for gate in self.gates),
            "rules": len(self.gates),
            "gates": [gate.as_json() for gate in self.gates],
            "deliveries": [delivery_json(delivery) for delivery in self.deliveries],
            "versions": self.versions,
            "message": self.message,
        }

    @property
    def line(self) -> str:
        return f"RUN_SUMMARY {json.dumps(self.as_json())}"


def delivery_json(delivery: Delivery) -> dict[str, Any]:
    names = ("delivery", "path", "state", "period", "parent", "rows", "good", "quarantined", "cause")
    return {name: getattr(delivery, name) for name in names}
