"""What a reason means, and which cells it points at."""

from dataclasses import dataclass

from sluice.lakehouse.contract.model import Contract, Rule
from sluice.lakehouse.contract.references import CONFLICT, MISSING_KEY, MISSING_SEQUENCE


@dataclass(frozen=True)
class Reason:
    name: str
    expects: str
    columns: list[str]


def possible_reasons(contract: Contract) -> list[str]:
    """`invalid_value` stands for that of every column."""
    of_keys = [MISSING_KEY, MISSING_SEQUENCE, CONFLICT] if contract.changes else ["duplicate_key"]
    steps = [step.reason for step in contract.steps]
    return [
        *contract.rules,
        "invalid_value",
        "malformed_record",
        *steps,
        *([*of_keys, "duplicate_row"] * bool(contract.key)),
    ]


def reasons_about(contract: Contract, column: str) -> list[str]:
    names = [*possible_reasons(contract), f"invalid_value:{column}"]
    return [name for name in names if column in reason_named(contract, name).columns]


def reason_named(contract: Contract, name: str) -> Reason:
    kind, _, path = name.partition(":")
    column = path.partition(".")[0]
    if rule := contract.rules.get(name):
        return Reason(name, rule.expect or _short_form(rule), contract.sources_in(rule.text))
    if kind == "invalid_value" and column in contract.columns:
        return Reason(name, f"{column} converts exactly to {contract.columns[column].type}", [column])
    if step := next((step for step in contract.steps if step.reason == name), None):
        return Reason(name, f"{step.sql} can be worked out", contract.sources_of([step.name]))
    if name in ("duplicate_key", "duplicate_row", CONFLICT):
        key = contract.row_key
        return Reason(name, f"no other row has this {' and '.join(key) or 'key'}", contract.sources_of(key))
    if contract.changes and name in (MISSING_KEY, MISSING_SEQUENCE):
        names = contract.key if name == MISSING_KEY else contract.changes.order
        return Reason(name, f"{' and '.join(names)} is not null", contract.sources_of(names))
    if name == "malformed_record":
        return Reason(name, "the line can be read as a record", [])
    return Reason(name, "(no longer in the contract)", [])


def _short_form(rule: Rule) -> str:
    parts = [
        rule.not_null and "is not null",
        rule.lookup and f"is in the lookup {rule.lookup}",
        rule.one_of and f"is one of {', '.join(map(str, rule.one_of))}",
        rule.min is not None and f"is at least {rule.min}",
        rule.max is not None and f"is at most {rule.max}",
        rule.pattern is not None and f"matches {rule.pattern}",
    ]
    return f"{rule.text} {' and '.join(part for part in parts if isinstance(part, str))}"
