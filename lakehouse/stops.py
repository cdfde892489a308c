"""What a stopped run tells the user."""

from collections.abc import Sequence
from dataclasses import replace

from sluice.lakehouse.contract.model import Level
from sluice.lakehouse.gates import COMPUTABLE, READABLE, SAME_NAME, SCHEMA, GateResult, GateScope, ScopeKind
from sluice.lakehouse.ledger.deliveries import Delivery
from sluice.lakehouse.outcome import Outcome

UNTOUCHED = "Silver, quarantine and gold are untouched."
GOLD_UNTOUCHED = "Gold is untouched."
_MAX_LISTED = 10


def can_be_waived(gate: str) -> bool:
    return not gate.startswith("recon.") and gate not in (READABLE, SAME_NAME, COMPUTABLE)


def refusal(delivery: Delivery) -> GateResult:
    """The failed gate of a file that bronze refused, or holds for its name."""
    gate = delivery.stopped_by[0]
    expected = {READABLE: "a readable file", SCHEMA: "every column that is not optional"}.get(gate, "a clear meaning")
    return GateResult(gate, Level.CRITICAL, False, delivery.cause, expected, GateScope(ScopeKind.FILE, delivery.where))


def describe(failed: Sequence[GateResult]) -> list[str]:
    lines = []
    for result in failed[:_MAX_LISTED]:
        lines.append(f"  {result}")
        lines += (f"    {line}" for line in (result.advice or "").splitlines())
    return lines + ([f"  and {len(failed) - _MAX_LISTED} more"] if len(failed) > _MAX_LISTED else [])


def stopped(feed: str, outcome: Outcome, untouched: str) -> Outcome:
    """The same outcome, as the end of the run."""
    failed = [result for result in outcome.gates if result.stops]
    lines = [f"Feed {feed} was stopped by:", *describe(failed), untouched]
    if all(can_be_waived(result.rule) for result in failed):
        waivers = " ".join(f"--waive {rule}" for rule in dict.fromkeys(result.rule for result in failed))
        lines.append(f"If the data is right as it is, run again with {waivers} --note WHY")
    return replace(outcome, stop="\n".join(lines))
