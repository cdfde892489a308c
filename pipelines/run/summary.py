"""How a run ended."""

import json
from dataclasses import astuple, dataclass, field, replace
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
    left: int = 0  # silver, with their delivery or for quarantine
    to_quarantine: int = 0
    to_silver: int = 0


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
    moves: list[str] = field(default_factory=list)  # why rows left silver, or moved between it and quarantine
    held: list[Delivery] = field(default_factory=list)  # set aside before this run, and still so
    erased: dict[str, int] = field(default_factory=dict)
    periods: dict[str, "Summary"] = field(default_factory=dict)  # the runs of a backfill
    feeds: dict[str, "Summary"] = field(default_factory=dict)  # those of a project
    held_back_by: str | None = None  # the feed whose stop kept it from running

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
            "moves": self.moves,
            "held": [delivery_json(delivery) for delivery in self.held],
            **({"erased": self.erased} if self.erased else {}),
            "periods": {
                name: {"run_id": each.run_id, "status": each.status.value, "counts": vars(each.counts)}
                for name, each in self.periods.items()
            },
            **({"feeds": {name: each.as_json() for name, each in self.feeds.items()}} if self.feeds else {}),
            **({"held_back_by": self.held_back_by} if self.held_back_by else {}),
        }

    @property
    def line(self) -> str:
        return f"RUN_SUMMARY {json.dumps(self.as_json())}"


def combined(periods: dict[str, Summary]) -> Summary:
    runs = list(periods.values())
    spans = [each.versions for each in runs if each.versions]
    return replace(
        _together(periods),
        versions={name: span | {"after": spans[-1][name]["after"]} for name, span in spans[0].items()} if spans else {},
        read_back={name: totals for each in runs for name, totals in each.read_back.items()},
        held=runs[-1].held,
        periods=periods,
    )


def of_a_project(feeds: dict[str, Summary]) -> Summary:
    return replace(_together(feeds), held=[delivery for each in feeds.values() for delivery in each.held], feeds=feeds)


def _together(named: dict[str, Summary]) -> Summary:
    """It ends as its worst run did, and has that run's id."""
    runs, order = list(named.values()), (Status.UNCHANGED, Status.PUBLISHED, Status.ABORTED, Status.FAILED)
    worst = max(reversed(runs), key=lambda each: (order.index(each.status), not each.held_back_by))
    stages = {name for each in runs for name in each.stage_seconds}
    return Summary(
        worst.run_id,
        worst.status,
        "\n".join(f"{name}: {each.message}" for name, each in named.items() if each.message) or None,
        Counts(*map(sum, zip(*(astuple(each.counts) for each in runs), strict=True))),
        [gate for each in runs for gate in each.gates],
        [delivery for each in runs for delivery in each.deliveries],
        stage_seconds={
            name: round(sum(each.stage_seconds.get(name, 0) for each in runs), 3) for name in sorted(stages)
        },
        seconds=round(sum(each.seconds for each in runs), 3),
        moves=[line for each in runs for line in each.moves],
    )


def delivery_json(delivery: Delivery) -> dict[str, Any]:
    names = ("delivery", "path", "state", "period", "parent", "rows", "good", "quarantined", "cause")
    found = {name: getattr(delivery, name) for name in names}
    return found | ({"cause": "It was left out of this run."} if delivery.leaving and delivery.period else {})
