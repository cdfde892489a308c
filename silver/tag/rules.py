"""Tagging: each row gets `is_valid`, `reason` and `reasons`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING

from sluice.lakehouse.contract.model import DELETED, Column, Contract, Rule, Value
from sluice.lakehouse.contract.period import Period
from sluice.lakehouse.contract.references import MISSING_KEY, MISSING_SEQUENCE
from sluice.lakehouse.contract.types import is_number, paths_in
from sluice.lakehouse.derive import FAILED, derive
from sluice.lakehouse.engines.queries import planning
from sluice.lakehouse.engines.user_sql import scalar
from sluice.lakehouse.engines.workarounds import only_where
from sluice.lakehouse.sql.amendments import Meaning
from sluice.lakehouse.sql.text import bind_period, conjuncts, enclosed, is_in, literal, mentioned, quoted
from sluice.lakehouse.tables.lake import BLANKED, FAULT, MALFORMED, RESCUED
from sluice.silver.tag.codes import has_a_code, known_flag, with_known_codes

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from sluice.lakehouse.contract.derivation import Step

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
    """With the derived columns. `raising` gives, by reason, a condition for the rows on which a rule or a step raises.

    Those fail it untried. `blanked` are the columns that an erasure may have emptied.
    """
    rows = derive(rows, contract, contract.steps, raising)
    columns, has_text = rows.columns, RESCUED in rows.columns
    verdicts = _Verdicts(contract)
    if has_text:
        verdicts.add_unread()
    underived = {step.name: _underived(step, rows, blanked) for step in contract.steps}
    for step in contract.steps:
        verdicts.add(underived[step.name], literal(step.reason), [step.name])

    def excused(names: Collection[str]) -> str:
        """Nothing is also blamed for a value that did not convert, or was not derived."""
        steps = (underived[each] for step in contract.steps if step.name in names for each in sorted(step.through))
        return _any([_unread(contract.sources_of(names)) if has_text else "false", *steps])

    if changes := contract.changes:
        for reason, names in ((MISSING_KEY, contract.key), (MISSING_SEQUENCE, changes.order)):
            is_missing = _any([f"{quoted(name)} is null" for name in names] or ["false"])
            verdicts.add(is_missing, literal(reason), names, excused(names))
    for name, rule in contract.rules.items():
        failed, read = fails(name, rows, contract, lookups, period), mentioned(rule.text, contract.silver_columns)
        if mentioned(rule.text, blanked):
            failed = _unless_blanked(name, failed, rows, contract, lookups, period, blanked)
        if raising and name in raising:
            failed = f"(coalesce({only_where(f'not ({raising[name]})', failed)}, 1) = 1)"
        verdicts.add(failed, literal(name), read, excused(read))
    if REPEAT in columns:
        verdicts.add(f"{REPEAT} is not null", REPEAT, [])

    listed = f"nullif(concat_ws(',', {', '.join(verdicts.reasons or ['cast(null as string)'])}), '')"
    return with_known_codes(rows, contract.rules.values(), contract, lookups).selectExpr(
        *(quoted(name) for name in columns if not name.startswith(FAILED)),
        f"not {_any(verdicts.failures or ['false'])} as is_valid",
        f"split_part({listed}, ',', 1) as reason",
        f"split({listed}, ',') as reasons",
    )


class _Verdicts:
    """A delete needs only its key, its sequence and what marks it, so no fault of another column counts for it."""

    def __init__(self, contract: Contract) -> None:
        changes, self._contract = contract.changes, contract
        self._has_deletes = bool(changes and changes.delete_when)
        self._needed = {*contract.key, *(changes.order if changes else ()), DELETED}
        self._needed |= {name for step in contract.steps if step.name in self._needed for name in step.through}
        self._needed |= set(contract.sources_of(self._needed))
        self.failures: list[str] = []
        self.reasons: list[str] = []

    def _counted(self, failed: str, reads: Collection[str]) -> str:
        is_spared = self._has_deletes and not self._needed.issuperset(reads)
        return f"({failed} and not coalesce({DELETED}, false))" if is_spared else failed

    def add(self, failed: str, reason: str, reads: Collection[str], excused: str = "false") -> None:
        self.failures.append(failed := self._counted(failed, reads))
        self.reasons.append(f"case when {failed} and not {excused} then {reason} end")

    def add_unread(self) -> None:
        columns = self._contract.columns
        self.failures.append(self._counted(_unread(columns), columns))
        self.failures += [_unread(self._needed & columns.keys())] * self._has_deletes
        self.reasons.append(f"case when {_has_key(MALFORMED)} then 'malformed_record' end")
        for name, column in columns.items():
            self.reasons.append(
                f"case when {self._counted(_has_key(name), [name])} then {_invalid_value(name, column)} end"
            )


def _underived(step: Step, rows: DataFrame, blanked: Collection[str]) -> str:
    """As for a rule, a row with blanks keeps the verdict that it had."""
    failed = quoted(FAILED + step.name)
    if step.name not in blanked:
        return failed
    before = _any(_failed_before(step.reason, rows) or ["false"])
    return f"(({IS_BLANKED} and {before}) or ({failed} and not {IS_BLANKED}))"


def _failed_before(reason: str, rows: DataFrame) -> list[str]:
    return [f"coalesce(contains({REASONS_BEFORE}, {literal(f',{reason},')}), false)"] * (REASONS_BEFORE in rows.columns)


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
    verdicts = _failed_before(name, rows)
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
    has_a_blank = _any(
        [f"{quoted(name)} is null" for name in mentioned(rule.text, contract.silver_columns)] or ["true"]
    )
    with planning(contract.place("rules", name)):
        text = bind_period(rule.expect, period) if rule.expect else _short_form(rule, contract)
        expectation = scalar(text, rows, lookups, Meaning.CHECK)
    if rule.lookup:
        expectation += f" and case when {has_a_code(rule)} then {known_flag(rule)} is not null end"
    return f"(not coalesce({expectation}, {has_a_blank if rule.allow_null else 'false'}))"


def _short_form(rule: Rule, contract: Contract) -> str:
    column, declared = quoted(rule.columns[0]), contract.silver_columns[rule.columns[0]]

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
