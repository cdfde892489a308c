"""Input gates: totals of a period, or of one delivery, measured before anything reaches silver."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from sluice.lakehouse.contract.model import DELETED, TAG_COLUMNS, Contract, Gate
from sluice.lakehouse.engines.queries import RowsFailed, measure, totals
from sluice.lakehouse.gates import GateResult
from sluice.lakehouse.reader.dialect import as_duckdb, parsed
from sluice.lakehouse.run import Run
from sluice.lakehouse.sql.amendments import Meaning
from sluice.lakehouse.sql.marks import Marks
from sluice.lakehouse.sql.text import bind_period, is_in, literal, mentioned, quoted
from sluice.lakehouse.tables.lake import DELIVERY, LINE, RESCUED, RowStatus
from sluice.lakehouse.wording import counted, first_of
from sluice.silver.gates.coverage import check_coverage
from sluice.silver.modes.base import Group, LoadMode
from sluice.silver.tag.codes import known_flag, with_known_codes
from sluice.silver.tag.rows import CLOSED_AS, TaggedRows
from sluice.silver.tag.rules import IS_BLANKED

_GROUP, _UNBLANKED = "_group", "#rows"
Observed = dict[str, dict[str, Any]]  # by group and gate


def judge_input(tagged: TaggedRows) -> dict[str, list[GateResult]]:
    run, groups, mode = tagged.run, tagged.plan.to_judge, tagged.plan.mode
    observed: Observed = {group.name: {} for group in groups}
    # A gate that reads a blanked column measures the rows without blanks, if there are any.
    sparing = {name: gate for name, gate in run.contract.gates.items() if mentioned(gate.text, run.blanked_columns)}
    plain = {name: gate for name, gate in run.contract.gates.items() if name not in sparing}
    for together in mode.measured_together(groups):
        for gates in (plain, sparing and sparing | {_UNBLANKED: Gate(measure="count(*)", min=Decimal(0))}):
            for group_name, found in _observe_or_fail(tagged, together, gates).items():
                observed[group_name] |= found
    results, marks, inputs = {}, _marks(run.contract), run.inputs(run.lookups_of(run.contract.gates.values()))
    for group in groups:
        waived = {name for member in group.members for name in member.waived} if not group.is_new else set()
        scope = mode.scope_of(group)
        results[group.name] = check_coverage(tagged, group) + [
            _advised(run, group, gate, run.judge(name, gate, observed[group.name][name], scope, marks, inputs, waived))
            for name, gate in run.contract.gates.items()
            if _applies(mode, gate, group)
            if name in plain or observed[group.name][_UNBLANKED] or not any(each.rows for each in group.members)
        ]
    return results


def _marks(contract: Contract) -> Marks:
    tags = dict.fromkeys((*TAG_COLUMNS, DELIVERY, LINE, DELETED), False) | {RESCUED: bool(contract.sensitive)}
    return Marks.of({name: column.sensitive for name, column in contract.silver_columns.items()} | tags)


def _applies(mode: LoadMode, gate: Gate, group: Group) -> bool:
    """An accepted file does not meet again the gates that only its arrival concerned."""
    if gate.near_median:
        return group.is_new
    return bool(group.is_new or group.is_corrected or mode.gates_hold_for_good or gate.reads_tags)


def _observe_or_fail(tagged: TaggedRows, groups: Sequence[Group], gates: Mapping[str, Gate]) -> Observed:
    """A measure that raises on the rows of one group fails that gate for that group, and no other."""
    try:
        return _observe(tagged, groups, gates)
    except RowsFailed as error:
        if tagged.raising is None:
            raise  # It may be a rule that raises.
        condition = error.condition
    if half := len(groups) // 2:
        return _observe_or_fail(tagged, groups[:half], gates) | _observe_or_fail(tagged, groups[half:], gates)
    name = groups[0].name
    if len(gates) == 1:
        return {name: dict.fromkeys(gates, f"an error ({condition})")}
    return {name: {rule: _observe_or_fail(tagged, groups, {rule: gate})[name][rule] for rule, gate in gates.items()}}


def _observe(tagged: TaggedRows, groups: Sequence[Group], gates: Mapping[str, Gate]) -> Observed:
    contract = tagged.run.contract
    if not gates:
        return {}
    members = [member for group in groups for member in group.members]
    period = tagged.run.period_named(members[0].period)
    places = {name: contract.place("gates", name) for name in gates}
    measures = {places[name]: bind_period(_measure(gate), period) for name, gate in gates.items()}
    columns = {name for gate in gates.values() for name in mentioned(gate.text, contract.silver_columns)}
    # A correction stands in for its original.
    rows = tagged.frame(members, columns).where(f"not ({CLOSED_AS} <=> '{RowStatus.REDRIVEN}')")
    if _UNBLANKED in gates or mentioned(" ".join(gate.text for gate in gates.values()), tagged.run.blanked_columns):
        rows = rows.where(f"not {IS_BLANKED}")
    rows = with_known_codes(rows, gates.values(), contract, tagged.lookups)
    if len(groups) == 1:
        found = {(groups[0].name,): totals(rows, measures, Meaning.CHECK, tagged.lookups)}
    else:
        others = [(m.delivery, group.name) for group in groups for m in group.members if m.delivery != group.name]
        cases = " ".join(f"when {literal(name)} then {literal(group)}" for name, group in others)
        group_name = f"case {DELIVERY} {cases} else {DELIVERY} end" if cases else DELIVERY
        found = measure(
            rows.selectExpr("*", f"{group_name} as {_GROUP}"), measures, Meaning.CHECK, tagged.lookups, [_GROUP]
        )
    of_no_rows = totals(rows.limit(0), measures, Meaning.CHECK, tagged.lookups) if len(found) < len(groups) else {}
    return {g.name: {name: found.get((g.name,), of_no_rows)[place] for name, place in places.items()} for g in groups}


def _measure(gate: Gate) -> str:
    unknown = (f"case when {known_flag(gate)} is null then {quoted(name)} end" for name in gate.columns)
    return gate.measure or f"count(distinct {', '.join(unknown)})"


def _advised(run: Run, group: Group, gate: Gate, result: GateResult) -> GateResult:
    if result.passed:
        return result
    files = [member for member in group.members if not member.parent]
    sizes = [f"{member.label}: {counted(member.rows or 0, 'row')}" for member in files]
    lines = first_of(sizes, 12) if len(files) > 1 and result.stops else []
    if gate.reads_tags or mentioned(gate.text, [step.name for step in run.contract.steps]):
        period = ["--period", group.name] if group.members[0].period else []
        command = run.command_line("check", *period, "--files", *dict.fromkeys(member.where for member in files))
    else:
        command = run.query_line(*_offending_rows(run, group, gate, result))
    return replace(result, advice="\n".join([*lines, f"See the rows: {command}"]))


def _offending_rows(run: Run, group: Group, gate: Gate, result: GateResult) -> tuple[str, str]:
    """A query for those that the gate points at, and one for all of the group's."""
    from sqlglot import exp

    rows = f"select * from bronze where {is_in(DELIVERY, (literal(each.delivery) for each in group.members))}"
    text, narrowing = bind_period(gate.text.strip(), run.period_named(group.members[0].period)), ""
    counts = list(tree.find_all(exp.CountIf)) if (tree := parsed(text)) else []
    if gate.lookup:
        keys = ", ".join(run.contract.all_lookups[gate.lookup].keys)
        narrowing = f" and ({text}) not in (select {keys} from {gate.lookup})"
    elif extreme := re.fullmatch(r"(min|max)\((\w+)\)", text, re.IGNORECASE):
        narrowing = f" order by {extreme[2]} {'desc' if extreme[1].lower() == 'max' else 'asc'} nulls last"
    elif len(counts) == 1:
        is_a_number = isinstance(result.observed, int | float | Decimal)
        are_too_few = gate.min is not None and (result.observed < gate.min if is_a_number else gate.max is None)
        narrowing = f" and ({counts[0].this.sql('spark')}){' is not true' * are_too_few}"
    return as_duckdb(rows + narrowing), as_duckdb(rows)
