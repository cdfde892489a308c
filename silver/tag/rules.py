"""Tagging: each row gets `is_valid`, `reason` and `reasons`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING

from sluice.lakehouse.contract.model import Column, Contract, Gate, Rule, Value
from sluice.lakehouse.contract.period import Period
from sluice.lakehouse.contract.types import is_number, paths_in
from sluice.lakehouse.engines.queries import planning
from sluice.lakehouse.engines.user_sql import scalar
from sluice.lakehouse.engines.workarounds import only_where, with_small
from sluice.lakehouse.sql.amendments import Meaning
from sluice.lakehouse.sql.text import bind_period, conjuncts, enclosed, is_in, literal, mentioned, quoted
from sluice.lakehouse.tables.lake import BLANKED, FAULT, MALFORMED, RESCUED

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

REPEAT = "_repeat"  # the reason of a row that repeats a key, where the rows come with one
REASONS_BEFORE = "_reasons_before"  # of a row with blanks, between commas
IS_BLANKED = f"""coalesce(contains({RESCUED}, '"{BLANKED}":'), false)"""
_END_OF_TEXT = r"\z"


def tag(
    rows: DataFrame,
    contract: Contract,
    lookups: Mapping[str, DataFrame],
    period: Period | None = None,
    raising: Mapping[str, str] | None = None,
    blanked: Collection[str] = (),
) -> DataFrame:
    """`raising` gives, per rule, a condition for the rows on which it raises. Those fail it untried.

    `blanked` are the columns that an erasure may have emptied.
    """
    columns = rows.columns
    unread = _unread(contract.columns) if RESCUED in columns else "false"
    failures, reasons = [unread], []
    if RESCUED in columns:
        reasons.append((_has_key(MALFORMED), "'malformed_record'"))
        reasons += [(_has_key(name), _invalid_value(name, each)) for name, each in contract.columns.items()]
    for name, rule in contract.rules.items():
        failed = fails(name, rows, contract, lookups, period)
        if mentioned(rule.text, blanked):
            failed = _unless_blanked(name, failed, rows, contract, lookups, period, blanked)
        if raising and name in raising:
            failed = f"(coalesce({only_where(f'not ({raising[name]})', failed)}, 1) = 1)"
        failures.append(failed)
        # A rule is not also blamed for a value that did not convert.
        excused = _unread(mentioned(rule.text, contract.columns)) if RESCUED in columns else "false"
        reasons.append((f"{failed} and not {excused}", literal(name)))
    if REPEAT in columns:
        failures.append(f"{REPEAT} is not null")
        reasons.append(("true", REPEAT))

    each = [f"case when {condition} then {reason} end" for condition, reason in reasons] or ["cast(null as string)"]
    listed = f"nullif(concat_ws(',', {', '.join(each)}), '')"
    return with_known_codes(rows, contract.rules.values(), contract, lookups).selectExpr(
        *map(quoted, columns),
        f"not {_any(failures)} as is_valid",
        f"split_part({listed}, ',', 1) as reason",
        f"split({listed}, ',') as reasons",
    )


def _unless_blanked(
    name: str,
    failed: str,
    rows: DataFrame,
    contract: Contract,
    lookups: Mapping[str, DataFrame],
    period: Period | None,
    blanked: Collection[str],
) -> str:
    """A blank cannot be judged, so its row keeps the verdict that it had. The rule's other conditions still hold."""
    rule = contract.rules[name]
    verdicts = [f"coalesce(contains({REASONS_BEFORE}, {literal(f',{name},')}), false)"] * (
        REASONS_BEFORE in rows.columns
    )
    if others := [part for part in conjuncts(rule.expect or "") if not mentioned(part, blanked)]:
        rest = rule.model_copy(update={"expect": " and ".join(map(enclosed, others))})
        verdicts.append(fails(name, rows, contract.model_copy(update={"rules": {name: rest}}), lookups, period))
    judged = only_where(f"not {IS_BLANKED}", failed)
    return f"(({IS_BLANKED} and {_any(verdicts or ['false'])}) or coalesce({judged}, 0) = 1)"


def fails(
    name: str, rows: DataFrame, contract: Contract, lookups: Mapping[str, DataFrame], period: Period | None
) -> str:
    """A condition for the engine of `rows`, once they are `with_known_codes`."""
    rule = contract.rules[name]
    has_a_blank = _any([f"{quoted(name)} is null" for name in mentioned(rule.text, contract.columns)] or ["true"])
    with planning(contract.place("rules", name)):
        text = bind_period(rule.expect, period) if rule.expect else _short_form(rule, contract)
        expectation = scalar(text, rows, lookups, Meaning.CHECK)
    if rule.lookup:
        expectation += f" and case when {quoted(rule.text)} is not null then {known_flag(rule)} is not null end"
    return f"(not coalesce({expectation}, {has_a_blank if rule.allow_null else 'false'}))"


def _short_form(rule: Rule, contract: Contract) -> str:
    assert rule.column
    column, declared = quoted(rule.column), contract.columns[rule.column]

    def typed(value: Value) -> str:
        # Spark would widen a float to a double, in which 0.1 is another number.
        return (
            str(value)
            if is_number(declared.arrow) and declared.type != "float"
            else f"cast({literal(str(value))} as {declared.type})"
        )

    parts = [
        f"{column} is not null" if rule.not_null else None,
        is_in(column, map(typed, rule.one_of)) if rule.one_of else None,
        f"{column} >= {typed(rule.min)}" if rule.min is not None else None,
        f"{column} <= {typed(rule.max)}" if rule.max is not None else None,
        f"cast({column} as string) rlike {literal(f'^(?:{rule.pattern}){_END_OF_TEXT}')}"
        if rule.pattern is not None
        else None,
    ]
    return " and ".join(f"({part})" for part in parts if part) or "true"


def known_flag(check: Rule | Gate) -> str:
    """The column that is not null where a check's column holds a key of its lookup."""
    return quoted(f"_{check.column}_in_{check.lookup}")


def with_known_codes(
    rows: DataFrame, checks: Iterable[Rule | Gate], contract: Contract, lookups: Mapping[str, DataFrame]
) -> DataFrame:
    for flag, check in {known_flag(check): check for check in checks if check.lookup}.items():
        assert check.column and check.lookup
        codes = lookups[check.lookup].selectExpr(f"{quoted(contract.lookups[check.lookup].key)} as {flag}")
        rows = with_small(rows, codes, f"{flag} = {quoted(check.column)}", "left")
    return rows


def _invalid_value(name: str, column: Column) -> str:
    """The reason, which for a nested value names the part at fault."""
    paths = [path for path in dict(paths_in(column.arrow, name)) if path != name]
    members = ((literal(f'"{name}{FAULT}":"{path}"'), literal(f"invalid_value:{path}")) for path in paths)
    cases = " ".join(f"when contains({RESCUED}, {member}) then {reason}" for member, reason in members)
    whole = literal(f"invalid_value:{name}")
    return f"case {cases} else {whole} end" if cases else whole


def _has_key(name: str) -> str:
    # Inside a JSON string a quote is always escaped, so no value can look like this.
    return f"""(startswith({RESCUED}, '{{"{name}":') or contains({RESCUED}, ',"{name}":'))"""


def _unread(columns: Iterable[str]) -> str:
    """True of a malformed row, and of one in which any of these columns did not convert."""
    return f"""coalesce({RESCUED} rlike '[{{,]"({"|".join([MALFORMED, *columns])})":', false)"""


def _any(conditions: list[str]) -> str:
    # Balanced, because a long chain of `or` is deep enough to overflow a planner's stack.
    if len(conditions) == 1:
        return f"({conditions[0]})"
    half = len(conditions) // 2
    return f"({_any(conditions[:half])} or {_any(conditions[half:])})"
