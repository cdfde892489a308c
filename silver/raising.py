"""Rules that raise. Division and casts give null, so this is for the rest: the rows at fault are found by halving."""

from collections import deque

from lakehouse.contract.model import Rule
from lakehouse.engines.queries import QueryFailed, planning, running
from lakehouse.expressions import literal, mentioned
from lakehouse.lake import DELIVERY, LINE
from lakehouse.ledger.deliveries import Delivery
from silver.tagged_rows import TaggedRows
from silver.tagging import fails, with_known_codes

MAX_PROBES = 400


def find_raising_rows(tagged: TaggedRows) -> dict[str, str]:
    """Per rule, a condition that is true of the rows that it raises on."""
    found = {}
    deliveries = [tagged.plan.current[name] for name in tagged.pieces]
    for name, rule in tagged.run.contract.rules.items():
        spans = [span for delivery in deliveries for span in _spans(tagged, name, rule, delivery)]
        if spans:
            found[name] = " or ".join(spans)
    return found


def _spans(tagged: TaggedRows, name: str, rule: Rule, delivery: Delivery) -> list[str]:
    run, contract = tagged.run, tagged.run.contract
    rows = tagged.untagged([delivery], mentioned(rule.text, contract.columns))
    failed = fails(rule, contract, run.period_named(delivery.period))
    with planning(contract.place("rules", name)):
        coded = with_known_codes(rows, [rule], contract, tagged.lookups)
        _ = coded.selectExpr(failed).schema

    def raises(first: int, last: int) -> bool:
        try:
            with running(name):
                coded.selectExpr(f"count_if(case when {LINE} between {first} and {last} then {failed} end)").collect()
        except QueryFailed:
            return True
        return False

    with running(delivery.label):
        last_line = rows.selectExpr(f"max({LINE})").collect()[0][0]
    if not last_line or not raises(1, last_line):
        return []
    if raises(0, 0):
        raise QueryFailed(
            f"{contract.place('rules', name)}: The engine fails on this rule, whatever the row. Reword it."
        )
    suspects, certain, probes = deque([(1, last_line)]), [], 0
    while suspects and probes < MAX_PROBES:
        first, last = suspects.popleft()
        if first == last:
            certain.append((first, last))
            continue
        middle, probes = (first + last) // 2, probes + 2
        suspects += [half for half in ((first, middle), (middle + 1, last)) if raises(*half)]
    near = ", with the rows near them, as there are too many to tell apart" if suspects else ""
    run.tell(f"warning: The rule {name} raised an error on rows of {delivery.label}. They are quarantined{near}.")
    lines = " or ".join(f"{LINE} between {first} and {last}" for first, last in (*certain, *suspects))
    return [f"({DELIVERY} = {literal(delivery.delivery)} and ({lines or 'false'}))"]
