"""What a reason means, and which cells it points at."""

from dataclasses import dataclass

from sluice.lakehouse.contract.model import Contract, Rule
from sluice.lakehouse.sql.text import mentioned


@dataclass(frozen=True)
class Reason:
    name: str
    expects: str
    columns: list[str]


def reason_named(contract: Contract, name: str) -> Reason:
    kind, _, path = name.partition(":")
    column = path.partition(".")[0]
    if rule := contract.rules.get(name):
        return Reason(name, rule.expect or _short_form(rule), mentioned(rule.text, contract.columns))
    if kind == "invalid_value" and column in contract.columns:
        return Reason(name, f"{column} converts exactly to {contract.columns[column].type}", [column])
    if name in ("duplicate_key", "duplicate_row"):
        return Reason(name, f"no other row has this {' and '.join(contract.key) or 'key'}", contract.key)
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
    return f"{rule.column} {' and '.join(part for part in parts if isinstance(part, str))}"
