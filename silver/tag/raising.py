"""Rules that raise. Division and casts give null, which leaves overflow. The rows at fault are found by halving."""

from __future__ import annotations

import contextlib
from collections import deque
from typing import TYPE_CHECKING

from sluice.lakehouse.contract.model import Rule
from sluice.lakehouse.engines.queries import QueryFailed, planning, running
from sluice.lakehouse.engines.user_sql import scalar
from sluice.lakehouse.engines.workarounds import only_where
from sluice.lakehouse.ledger.deliveries import Delivery
from sluice.lakehouse.sql.amendments import Meaning
from sluice.lakehouse.sql.overflow import overflow_tests
from sluice.lakehouse.sql.text import literal, mentioned
from sluice.lakehouse.tables.lake import DELIVERY, LINE
from sluice.silver.tag.rows import TaggedRows
from sluice.silver.tag.rules import fails, with_known_codes

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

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
    failed = fails(name, rows, contract, tagged.lookups, run.period_named(delivery.period))
    with planning(contract.place("rules", name)):
        coded = with_known_codes(rows, [rule], contract, tagged.lookups)
        _ = coded.selectExpr(failed).schema

    def raises(where: str, test: str = failed) -> bool:
        try:
            with running(name):
                coded.selectExpr(f"sum({only_where(where, test)})").collect()
        except QueryFailed:
            return True
        return False

    with running(delivery.label):
        last_line = rows.selectExpr(f"max({LINE})").collect()[0][0]
    if not last_line or not raises(_between(1, last_line)):
        return []
    if raises(_between(0, 0)):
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
        suspects += [half for half in ((first, middle), (middle + 1, last)) if raises(_between(*half))]
    lines, near = " or ".join(_between(*span) for span in (*certain, *suspects)) or "false", ""
    if suspects:
        overflows = " or ".join(test for test in _overflow_tests(rule, rows) if not raises("true", test)) or "false"
        if raises(f"not ({overflows})"):
            near = ", with the rows near them, as there are too many to tell apart"
        else:
            lines = f"({lines}) and ({overflows})"
    run.tell(f"warning: The rule {name} raised an error on rows of {delivery.label}. They are quarantined{near}.")
    return [f"({DELIVERY} = {literal(delivery.delivery)} and ({lines}))"]


def _between(first: int, last: int) -> str:
    return f"{LINE} between {first} and {last}"


def _overflow_tests(rule: Rule, rows: DataFrame) -> list[str]:
    tests = []
    for test in overflow_tests(rule.text):
        with contextlib.suppress(QueryFailed), planning(""):
            tests.append(scalar(test, rows, {}, Meaning.CHECK))
    return tests
