"""From a key, a quarantine id or a gold row back to files and corrections."""

from typing import Any

import sqlglot
from sqlglot import exp

from sluice.gold.model import SILVER_VERSION, last_build
from sluice.lakehouse.contract.sensitive import recipe_of
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.ledger.deliveries import Ledger, State
from sluice.lakehouse.reader.dialect import as_duckdb
from sluice.lakehouse.reader.duckdb_reader import Reader, name_sql, text_sql
from sluice.lakehouse.tables.lake import CORRECTS, DELIVERY, LINE, RECIPE, Lake
from sluice.quarantine.table import ID, STATUS, parse_id

_ROW_ID = f"'q-' || {DELIVERY} || '-' || {LINE}"
MOST_ROWS = 1000


def trace_row(lake: Lake, values: list[str]) -> list[dict[str, Any]]:
    """Every bronze row with a key or an id, with the rows that it corrects and that correct it. No value is shown."""
    reader, key = Reader(lake, masked=False), lake.contract.key
    if lake.silver.layout() is None:
        raise SluiceError("No delivery has been accepted yet, so there is nothing to trace.")
    if len(values) == 1 and parse_id(values[0]):
        condition = f"{_ROW_ID} = {text_sql(values[0])}"
    elif key and len(values) == len(key):
        condition = " and ".join(
            f"{name_sql(name)} = {text_sql(value)}" for name, value in zip(key, values, strict=True)
        )
    else:
        raise SluiceError(f"Give a quarantine id{', or one value each for ' + ', '.join(key) if key else ''}.")
    found: dict[str, dict[str, Any]] = {}
    while True:
        rows = reader.rows(
            f"select {_ROW_ID} as id, {DELIVERY}, {LINE}, {CORRECTS} from bronze where {condition} limit {MOST_ROWS}"
        )
        if not (new := {row["id"]: row for row in rows if row["id"] not in found}):
            break
        found |= new
        ids = ", ".join(text_sql(each) for row in new.values() for each in (row["id"], row[CORRECTS]) if each)
        condition = f"{_ROW_ID} in ({ids}) or {CORRECTS} in ({ids})"
    listed = ", ".join(map(text_sql, found)) or "null"
    bad = {
        row[ID]: row for row in reader.rows(f"select {ID}, {STATUS}, reasons from quarantine where {ID} in ({listed})")
    }
    ledger = Ledger(lake)
    steps = []
    for name, row in found.items():
        delivery = ledger.deliveries[row[DELIVERY]]
        place = "silver" if delivery.state is State.ACCEPTED else "bronze only"
        if name in bad:
            place = f"quarantine, {bad[name][STATUS]}: {' '.join(bad[name]['reasons'])}"
        steps.append(
            {"row": name, "is_in": place, "line": row[LINE], "corrects": row[CORRECTS], **_about(ledger, row[DELIVERY])}
        )
    return sorted(steps, key=lambda step: (step["arrived_at"], step["line"]))


def trace_gold(lake: Lake, name: str, where: str, reveal: bool) -> list[dict[str, Any]]:
    """The deliveries whose silver rows went into the gold rows that `where` picks."""
    if name not in lake.gold:
        raise SluiceError(f"The feed has no gold table {name}.{did_you_mean(name, lake.gold)}")
    build, spec = last_build(lake.gold[name]), lake.contract.gold[name]
    if build is None or SILVER_VERSION not in build.facts:
        raise SluiceError(f"gold/{name} has no version that a run published.")
    versions = {
        fact.removesuffix("_version"): int(value) for fact, value in build.facts.items() if fact.endswith("_version")
    }
    picked = f"(from {name_sql(name)} where {Reader.for_user(lake, 'audit trace', reveal).expression(where, name)})"
    reader = Reader(lake, versions, masked=False)
    is_todays = build.facts.get(RECIPE) in (None, recipe_of(spec))
    lineage = _lineage(spec.sql) if is_todays else None
    if lineage:
        rows, keys = lineage
        exact = "these gold rows"
    elif is_todays and spec.partition and spec.partition.source:
        keys, exact = [spec.partition.column], "their partitions"
        rows = f"select {DELIVERY}, {as_duckdb(spec.partition.source)} as {name_sql(keys[0])} from silver"
    else:
        rows, keys, exact = f"select {DELIVERY} from silver", [], "the whole table"
    same = " and ".join(f"s.{name_sql(key)} is not distinct from g.{name_sql(key)}" for key in keys) or "true"
    found = reader.rows(f"select {DELIVERY}, count(*) as n from ({rows}) s semi join {picked} g on {same} group by 1")
    ledger = Ledger(lake)
    steps = [{"silver_rows": row["n"], "behind": exact, **_about(ledger, row[DELIVERY])} for row in found]
    return sorted(steps, key=lambda step: step["arrived_at"])


def _lineage(sql: str | None) -> tuple[str, list[str]] | None:
    """For one plain aggregate over silver: the query of each silver row's delivery and group, and the group's names."""
    try:
        query = sqlglot.parse_one(sql or "", read="spark")
    except sqlglot.errors.SqlglotError:
        return None
    if not isinstance(query, exp.Select) or query.is_star or len(list(query.find_all(exp.Select))) > 1:
        return None
    if query.find(exp.Window, exp.Rollup, exp.Cube, exp.GroupingSets):
        return None
    groups = [column for column in query.selects if not column.find(exp.AggFunc)]
    for clause in ("group", "having", "order", "limit", "distinct"):
        query.set(clause, None)
    rows = query.select(DELIVERY, *groups, append=False).sql("duckdb")
    return rows, [column.alias_or_name for column in groups]


def _about(ledger: Ledger, name: str) -> dict[str, Any]:
    delivery = ledger.deliveries[name]
    first = ledger.first_event(delivery)
    return {
        "delivery": name,
        "state": delivery.state.value,
        "file": delivery.path,
        "correction_of": delivery.parent,
        "arrived_at": first.recorded_at,
        "run_id": first.run_id,
        "user": first.user,
        "note": first.note,
    }
