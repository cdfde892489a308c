"""Checks that the parts of a contract refer to things that it declares."""

import re
from collections.abc import Collection, Iterator
from datetime import datetime

import pyarrow as pa

from sluice.lakehouse.contract.model import TAG_COLUMNS, Column, Contract, Gate, Rule, name_key
from sluice.lakehouse.contract.types import is_number, paths_in
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.gates import BUILT_IN_GATES
from sluice.lakehouse.sql.text import uses_period
from sluice.lakehouse.wording import first_of

RESERVED_COLUMNS = (*TAG_COLUMNS, "quarantine_id")
BUILT_IN_REASONS = ("malformed_record", "duplicate_row", "duplicate_key")
TABLE_NAMES = (
    "bronze",
    "silver",
    "quarantine",
    "runs",
    "deliveries",
    "delivery_events",
    "alerts",
    "contracts",
    "reveals",
)
MAX_COLUMNS = 2_000

Problem = tuple[tuple[str, ...], str]


def check_references(contract: Contract) -> None:
    problems = [*_columns(contract), *_lookups(contract), *_checks(contract), *_gold(contract)]
    if problems:
        raise SluiceError("\n".join(first_of([f"{contract.place(*keys)}: {message}" for keys, message in problems])))


def _unknown(keys: tuple[str, ...], what: str, name: str | None, known: Collection[str]) -> Iterator[Problem]:
    if name is not None and name not in known:
        yield keys, f"Unknown {what} {name}.{did_you_mean(name, known)}"


def _distinct(keys: tuple[str, ...], columns: dict[str, Column]) -> Iterator[Problem]:
    owners: dict[str, str] = {}
    for name, column in columns.items():
        for spelling in (name, *column.spellings):
            if (owner := owners.setdefault(name_key(spelling), name)) != name:
                yield (*keys, name), f"A file's column {spelling} would match {owner} too. Rename one of them."
        has_times = any(pa.types.is_temporal(kind) for _, kind in paths_in(column.arrow, name))
        if column.origin and column.from_path:
            yield (*keys, name, "from"), "Give either from or from_path."
        if column.format and not has_times:
            yield (*keys, name, "format"), "Only dates and timestamps take a format. For numbers, set read.decimal."
        if column.first_year and not has_times:
            yield (*keys, name, "first_year"), "Only dates and timestamps take a first year."


def _key(keys: tuple[str, ...], name: str, columns: dict[str, Column]) -> Iterator[Problem]:
    yield from _unknown(keys, "column", name, columns)
    if name in columns and pa.types.is_nested(columns[name].arrow):
        yield keys, f"{name} is nested, and cannot be a key. Give the field a column of its own, with `from`."


def _columns(contract: Contract) -> Iterator[Problem]:
    yield from _distinct(("columns",), contract.columns)
    if len(contract.columns) > MAX_COLUMNS:
        yield ("columns",), f"A feed has at most {MAX_COLUMNS:,} columns."
    for name in contract.columns:
        if name.casefold() == "source_status" and "status" in map(str.casefold, contract.columns):
            yield ("columns", name), "Quarantine keeps the feed's status column under this name. Choose another."
        if name.casefold() in RESERVED_COLUMNS:
            yield ("columns", name), f"Sluice uses this name. Call the column source_{name}, with aliases: [{name}]."
    for name in contract.key:
        yield from _key(("key",), name, contract.columns)
    if contract.period and contract.same_name:
        yield ("same_name",), "A period's files replace it whatever their names. Leave this out."
    if contract.period:
        yield from _unknown(("period", "column"), "column", contract.period.column, contract.columns)
        column = contract.columns.get(contract.period.column)
        if column and not column.type.startswith(("date", "timestamp")):
            yield ("period", "column"), "The period's column must be a date or a timestamp."


def _lookups(contract: Contract) -> Iterator[Problem]:
    for name, lookup in contract.lookups.items():
        yield from _distinct(("lookups", name, "columns"), lookup.columns)
        yield from _key(("lookups", name, "key"), lookup.key, lookup.columns)
        if name.casefold() in TABLE_NAMES:
            yield ("lookups", name), "A table of the feed has this name. Choose another."


def _checks(contract: Contract) -> Iterator[Problem]:
    checks: list[tuple[tuple[str, str], Rule | Gate]] = [
        *((("rules", name), rule) for name, rule in contract.rules.items()),
        *((("gates", name), gate) for name, gate in contract.gates.items()),
    ]
    for keys, check in checks:
        yield from _unknown((*keys, "column"), "column", check.column, contract.columns)
        yield from _unknown((*keys, "lookup"), "lookup", check.lookup, contract.lookups)
        is_nested = check.column in contract.columns and pa.types.is_nested(contract.columns[check.column].arrow)
        if is_nested and check.model_fields_set & {"lookup", "one_of", "min", "max", "pattern"}:
            yield keys, f"{check.column} is nested. Write SQL for it, such as forall({check.column}, x -> x > 0)."
        elif isinstance(check, Rule) and check.column in contract.columns:
            yield from _values(keys, check, contract.columns[check.column])
        if keys[1] in BUILT_IN_REASONS + BUILT_IN_GATES or keys[1].startswith("recon."):
            yield keys, "Sluice uses this name. Choose another."
        if not contract.period and uses_period(check.text):
            yield keys, ":period_start and :period_end need a period in the contract."


def _values(keys: tuple[str, ...], rule: Rule, column: Column) -> Iterator[Problem]:
    for value in (str(value) for value in (rule.min, rule.max, *(rule.one_of or ())) if value is not None):
        if is_number(column.arrow):
            fits = bool(re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", value, re.ASCII))
        elif column.type == "boolean":
            fits = value.lower() in ("true", "false")
        else:
            fits = column.type == "string" or _is_iso(value)
        if not fits:
            yield keys, f"{value} is not a value of type {column.type}. Write numbers as 12.5, and dates as 2024-01-31."


def _is_iso(text: str) -> bool:
    try:
        return datetime.fromisoformat(text).date().isoformat() == text[:10]
    except ValueError:
        return False


def _gold(contract: Contract) -> Iterator[Problem]:
    for name, gold in contract.gold.items():
        if name.casefold() in TABLE_NAMES or name in contract.lookups:
            yield ("gold", name), "A table or lookup of the feed has this name. Choose another."
        if uses_period(gold.sql or ""):
            yield ("gold", name, "sql"), "Gold spans periods, so its SQL cannot use :period_start or :period_end."
        for label, gate in gold.gates.items():
            if gate.lookup:
                yield ("gold", name, "gates", label), "A gate on gold takes a measure."
            if label in (*contract.gates, *BUILT_IN_GATES) or label.startswith("recon."):
                yield ("gold", name, "gates", label), "This name is taken. Choose another, such as output.NAME."
