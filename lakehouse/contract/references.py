"""Checks that the parts of a contract refer to things that it declares."""

import re
from collections.abc import Collection, Iterator
from datetime import datetime

import pyarrow as pa

from sluice.lakehouse.contract.dependencies import in_order
from sluice.lakehouse.contract.model import (
    CURRENT,
    DELETED,
    HISTORY,
    SILVER,
    TAG_COLUMNS,
    Column,
    Contract,
    Gate,
    Rule,
    name_key,
)
from sluice.lakehouse.contract.types import is_number, paths_in
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.gates import BUILT_IN_GATES
from sluice.lakehouse.sql.text import uses_period
from sluice.lakehouse.wording import first_of

RESERVED_COLUMNS = (*TAG_COLUMNS, "quarantine_id")
BUILT_IN_REASONS = ("malformed_record", "duplicate_row", "duplicate_key")
CHANGE_REASONS = MISSING_KEY, MISSING_SEQUENCE, CONFLICT = ("missing_key", "missing_sequence", "conflicting_change")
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
    _refuse(contract, list(_names(contract)))  # The rest needs the types of the derived columns.
    _refuse(
        contract, [problem for part in (_columns, _changes, _lookups, _checks, _gold) for problem in part(contract)]
    )
    in_order(contract)


def _refuse(contract: Contract, problems: list[Problem]) -> None:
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


def _names(contract: Contract) -> Iterator[Problem]:
    yield from _distinct(("columns",), contract.columns)
    if len(contract.columns.keys() | contract.derive.keys()) > MAX_COLUMNS:
        yield ("columns",), f"A feed has at most {MAX_COLUMNS:,} columns."
    for name in contract.columns:
        if name.casefold() == "source_status" and "status" in map(str.casefold, contract.columns):
            yield ("columns", name), "Quarantine keeps the feed's status column under this name. Choose another."
        if name.casefold() in RESERVED_COLUMNS:
            yield ("columns", name), f"Sluice uses this name. Call the column source_{name}, with aliases: [{name}]."
    taken = {name_key(name): name for name in contract.columns}
    for name, derived in contract.derive.items():
        if name.casefold() in RESERVED_COLUMNS:
            yield ("derive", name), "Sluice uses this name. Choose another."
        if (other := taken.setdefault(name_key(name), name)) != name:
            yield ("derive", name), f"This is too like {other}. To take its place, spell it the same."
        if derived.safe and name in contract.columns and contract.columns[name].sensitive:
            yield ("derive", name), "A sensitive column has this name. Give the safe one a name of its own."


def _columns(contract: Contract) -> Iterator[Problem]:
    for name in contract.key:
        yield from _key(("key",), name, contract.silver_columns)
    if contract.period and contract.stream:
        yield ("period",), "A topic or a table adds up as it goes on, and has no periods. Leave this out."
    secret = ("password", "passphrase", "secret", "key.pem", "oauthbearer.config")
    for name, value in contract.stream.kafka.options.items() if contract.stream and contract.stream.kafka else ():
        if name.endswith(secret) and not re.fullmatch(r"\$\{\w+\}", value):
            yield ("source", "kafka", "options", name), "The ledger keeps the contract's text. Write ${VARIABLE} here."
    if contract.period and contract.same_name:
        yield ("same_name",), "A period's files replace it whatever their names. Leave this out."
    if contract.period and contract.period.column in contract.derive:
        yield ("period", "column"), "The period's column must be one that arrives, and is not derived."
    elif contract.period:
        yield from _unknown(("period", "column"), "column", contract.period.column, contract.columns)
        column = contract.columns.get(contract.period.column)
        if column and not column.type.startswith(("date", "timestamp")):
            yield ("period", "column"), "The period's column must be a date or a timestamp."


def _changes(contract: Contract) -> Iterator[Problem]:
    if not (changes := contract.changes):
        return
    columns, keys = contract.silver_columns, ("changes", "snapshot" if changes.snapshot else "sequence")
    if not contract.key:
        yield ("changes",), "Changes need a key: the columns that say which record changed."
    if contract.period and not changes.order:
        yield ("changes",), "Periods may be given in any order, so their changes need a sequence or a snapshot."
    if contract.read.explode and not changes.snapshot:
        yield (
            ("read", "explode"),
            "An element that a change drops would stay. Keep the array whole, and explode it in gold.",
        )
    if len(set(contract.row_key)) < len(contract.row_key):
        yield keys, "A column is given twice in key and here. The key says which record changed, and this says when."
    for name in changes.ignore:
        yield from _unknown(("changes", "ignore"), "column", name, columns)
    for at, name in enumerate(changes.order):
        yield from _unknown(keys, "column", name, columns)
        if not (column := columns.get(name)):
            continue
        if not (is_number(column.arrow) or pa.types.is_temporal(column.arrow) or (at and column.type == "string")):
            yield keys, f"{name} must be a number, a date or a timestamp. As text, 10 would come before 9."
        if any(contract.columns[source].sensitive for source in contract.sources_of([name])):
            yield keys, f"{name} is made of a sensitive column, and an erasure would undo the order. Choose another."
    if any(contract.columns[source].sensitive for source in contract.sources_of([DELETED])):
        yield ("changes", "delete_when"), "This reads a sensitive column, so an erasure could delete or revive a key."
    for section, names in (("lookups", contract.all_lookups), ("gold", contract.gold)):
        for name in (name for name in names if name.casefold() in (CURRENT, HISTORY)):
            yield (section, name), "A table of the feed has this name. Choose another."


def _lookups(contract: Contract) -> Iterator[Problem]:
    for name, lookup in contract.all_lookups.items():
        yield from _distinct(("lookups", name, "columns"), lookup.columns)
        for column in () if lookup.feed else lookup.keys:
            yield from _key(("lookups", name, "key"), column, lookup.columns)
        if name.casefold() in TABLE_NAMES:
            yield ("lookups", name), "A table of the feed has this name. Choose another."
        if lookup.feed == contract.feed:
            yield ("lookups", name, "feed"), "A feed cannot look itself up. Its gold may read its own tables by name."


def _checks(contract: Contract) -> Iterator[Problem]:
    checks: list[tuple[tuple[str, str], Rule | Gate]] = [
        *((("rules", name), rule) for name, rule in contract.rules.items()),
        *((("gates", name), gate) for name, gate in contract.gates.items()),
    ]
    columns, taken = contract.silver_columns, BUILT_IN_REASONS + BUILT_IN_GATES
    for keys, check in checks:
        yield from _unknown((*keys, "lookup"), "lookup", check.lookup, contract.all_lookups)
        lookup = contract.all_lookups.get(check.lookup or "")
        if lookup and len(lookup.keys) != len(check.columns):
            yield (
                keys,
                f"Give one column for each in the key of {check.lookup}: {', '.join(lookup.keys) or 'it has none'}.",
            )
        for name in check.columns:
            yield from _unknown((*keys, "column"), "column", name, columns)
            is_nested = name in columns and pa.types.is_nested(columns[name].arrow)
            if is_nested and check.model_fields_set & {"lookup", "one_of", "min", "max", "pattern"}:
                yield keys, f"{name} is nested. Write SQL for it, such as forall({name}, x -> x > 0)."
            elif isinstance(check, Rule) and name in columns:
                yield from _values(keys, check, columns[name])
        if keys[1] in taken or keys[1].startswith("recon.") or (contract.changes and keys[1] in CHANGE_REASONS):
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
        if name.casefold() in TABLE_NAMES or name in contract.all_lookups:
            yield ("gold", name), "A table or lookup of the feed has this name. Choose another."
        others = [other for other in contract.gold if other != name]
        for other in gold.reads:
            yield from _unknown(("gold", name, "reads"), "gold table", other, others)
        for label, each in gold.reconcile.items():
            known = (SILVER, *contract.state_tables, *contract.all_lookups, *others)
            yield from _unknown(("gold", name, "reconcile", label, each.table), "table", each.table, known)
        if uses_period(gold.sql or ""):
            yield ("gold", name, "sql"), "Gold spans periods, so its SQL cannot use :period_start or :period_end."
        for label, gate in gold.gates.items():
            if gate.lookup:
                yield ("gold", name, "gates", label), "A gate on gold takes a measure."
            if label in (*contract.gates, *BUILT_IN_GATES) or label.startswith("recon."):
                yield ("gold", name, "gates", label), "This name is taken. Choose another, such as output.NAME."
