"""Rules and derived columns that raise, mostly by overflow. The rows at fault are found by halving."""

from __future__ import annotations

import contextlib
import functools
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from sluice.lakehouse.derive import derive, sources_of_steps, value_of
from sluice.lakehouse.derive import fails as derive_fails
from sluice.lakehouse.engines.queries import QueryFailed, planning, running
from sluice.lakehouse.engines.user_sql import scalar
from sluice.lakehouse.engines.workarounds import only_where
from sluice.lakehouse.ledger.deliveries import Delivery
from sluice.lakehouse.run import Run
from sluice.lakehouse.sql.amendments import Meaning
from sluice.lakehouse.sql.failures import overflow_tests
from sluice.lakehouse.sql.text import enclosed, literal, mentioned, quoted
from sluice.lakehouse.tables.lake import DELIVERY, LINE
from sluice.silver.tag.codes import with_known_codes
from sluice.silver.tag.rows import TaggedRows
from sluice.silver.tag.rules import fails

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

MAX_PROBES = 400


@dataclass(frozen=True)
class _Suspect:
    name: str  # as a message calls it
    place: str
    sql: str  # as the contract has it
    rows: DataFrame
    probe: str  # a condition that computes it


def find_raising_rows(tagged: TaggedRows) -> dict[str, str]:
    """By reason, a condition that is true of the rows on which a step or a rule raises."""
    found, contract = dict[str, str](), tagged.run.contract
    searches = [
        *((step.reason, functools.partial(_of_a_step, tagged, at, found)) for at, step in enumerate(contract.steps)),
        *((name, functools.partial(_of_a_rule, tagged, name, found)) for name in contract.rules),
    ]
    for reason, suspect_in in searches:
        deliveries = (tagged.plan.current[name] for name in tagged.pieces)
        if spans := [span for each in deliveries for span in _spans(tagged.run, suspect_in(each), each)]:
            found[reason] = " or ".join(spans)
    return found


def _of_a_step(tagged: TaggedRows, at: int, raising: Mapping[str, str], delivery: Delivery) -> _Suspect:
    contract, step = tagged.run.contract, tagged.run.contract.steps[at]
    rows = tagged.untagged([delivery], sources_of_steps(contract.steps))
    rows = derive(rows, contract, contract.steps[:at], raising)
    value = value_of(rows, contract, step, derive_fails(rows, contract, step))
    # An engine may tell whether a value is null without computing it.
    probe = f"({value}) is null" if pa.types.is_nested(step.column.arrow) else f"cast({value} as string) < '5'"
    return _Suspect(f"derived column {step.keys[-1]}", contract.place(*step.keys), step.sql, rows, f"({probe})")


def _of_a_rule(tagged: TaggedRows, name: str, raising: Mapping[str, str], delivery: Delivery) -> _Suspect:
    run, contract, rule = tagged.run, tagged.run.contract, tagged.run.contract.rules[name]
    rows = tagged.untagged([delivery], contract.sources_in(rule.text) + sources_of_steps(contract.steps))
    rows = derive(rows, contract, contract.steps, raising)
    failed = fails(name, rows, contract, tagged.lookups, run.period_named(delivery.period))
    with planning(contract.place("rules", name)):
        coded = with_known_codes(rows, [rule], contract, tagged.lookups)
        _ = coded.selectExpr(failed).schema
    return _Suspect(f"rule {name}", contract.place("rules", name), rule.text, coded, failed)


def _spans(run: Run, suspect: _Suspect, delivery: Delivery) -> list[str]:
    rows = suspect.rows

    def raises(where: str, test: str = suspect.probe) -> bool:
        try:
            with running(suspect.place):
                rows.selectExpr(f"sum({only_where(where, test)})").collect()
        except QueryFailed:
            return True
        return False

    with running(delivery.label):
        last_line = rows.selectExpr(f"max({LINE})").collect()[0][0]
    if not last_line or not raises(_between(1, last_line)):
        return []
    if raises(_between(0, 0)):
        raise QueryFailed(f"{suspect.place}: The engine fails on this, whatever the row. Reword it.")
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
        overflows = " or ".join(test for test in _signs(suspect, rows) if not raises("true", test)) or "false"
        if raises(f"not ({overflows})"):
            near = ", with the rows near them, as there are too many to tell apart"
        else:
            lines = f"({lines}) and ({overflows})"
    run.tell(f"warning: The {suspect.name} raised an error on rows of {delivery.label}. They are quarantined{near}.")
    return [f"({DELIVERY} = {literal(delivery.delivery)} and ({lines}))"]


def _between(first: int, last: int) -> str:
    return f"{LINE} between {first} and {last}"


def _signs(suspect: _Suspect, rows: DataFrame) -> list[str]:
    """Conditions that are true of many rows that raise, and that raise on none."""
    tests, is_a_step = [], suspect.name.startswith("derived")
    given = " and ".join(f"{quoted(name)} is not null" for name in mentioned(suspect.sql, rows.columns)) or "true"
    for test in (*overflow_tests(suspect.sql), *[f"{given} and {enclosed(suspect.sql)} is null"] * is_a_step):
        with contextlib.suppress(QueryFailed), planning(""):
            tests.append(scalar(test, rows, {}, Meaning.CHECK))
    return tests
