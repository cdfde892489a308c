"""From a key or a quarantine id back to files and corrections."""

from collections.abc import Sequence
from typing import Any

from sluice.lakehouse.derive import derive
from sluice.lakehouse.engines.choice import choose_engine
from sluice.lakehouse.engines.queries import collect, running
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import Ledger, State
from sluice.lakehouse.reader.duckdb_reader import Reader, name_sql, text_sql
from sluice.lakehouse.sql.text import literal, quoted
from sluice.lakehouse.tables.lake import CORRECTS, DELIVERY, LINE, STATUS, Lake
from sluice.lakehouse.tables.pieces import pieces_of
from sluice.quarantine.table import CLOSED_AT, CLOSED_BY, CLOSURE, ID, NOTE, id_prefix, parse_id

ROW_ID = f"'q-' || {DELIVERY} || '-' || {LINE}"
_CLOSURE = {"closed_by": CLOSED_BY, "closed_at": CLOSED_AT, "closed_with": NOTE}
MOST_ROWS = 1000


def has_an_id(ids: list[str]) -> str:
    """For bronze. The lines come first, because they are far cheaper to compare."""
    lines = ", ".join(str(line) for _, line in filter(None, map(parse_id, ids)))
    return f"({LINE} in ({lines}) and {ROW_ID} in ({', '.join(map(text_sql, ids))}))" if ids else "false"


def has_the_key(key: Sequence[str], values: Sequence[str]) -> str:
    """A value that is not of its column's type is no row's."""
    pairs = zip(map(name_sql, key), map(text_sql, values), strict=True)
    return " and ".join(f"{name} = try(cast_to_type({value}, {name}))" for name, value in pairs)


def trace_row(lake: Lake, values: list[str]) -> list[dict[str, Any]]:
    """Every bronze row with a key or an id, with the rows that it corrects and that correct it. No value is shown."""
    reader, key = Reader(lake, masked=False), lake.contract.key
    if lake.silver.layout() is None:
        raise SluiceError("No delivery has been accepted yet, so there is nothing to trace.")
    if len(values) == 1 and parse_id(values[0]):
        condition = has_an_id(values)
    elif len(values) == len(key) and lake.contract.derive.keys() & set(key):
        condition = has_an_id(_with_a_derived_key(lake, values))
    elif key and len(values) == len(key):
        condition = has_the_key(key, values)
    else:
        raise SluiceError(f"Give a quarantine id{', or one value each for ' + ', '.join(key) if key else ''}.")
    found: dict[str, dict[str, Any]] = {}
    while True:
        rows = reader.rows(
            f"select {ROW_ID} as id, {DELIVERY}, {LINE}, {CORRECTS} from bronze where {condition} limit {MOST_ROWS}"
        )
        if not (new := {row["id"]: row for row in rows if row["id"] not in found}):
            break
        found |= new
        ids = [each for row in new.values() for each in (row["id"], row[CORRECTS]) if each]
        condition = f"{has_an_id(ids)} or {CORRECTS} in ({', '.join(map(text_sql, ids))})"
    listed = ", ".join(map(text_sql, found)) or "null"
    columns = ", ".join([ID, "reasons", *CLOSURE.names])
    bad = {row[ID]: row for row in reader.rows(f"select {columns} from quarantine where {ID} in ({listed})")}
    ledger = Ledger(lake)
    steps = []
    for name, row in found.items():
        delivery = ledger.deliveries[row[DELIVERY]]
        place = "silver" if delivery.state is State.ACCEPTED else "bronze only"
        if name in bad:
            place = f"quarantine, {bad[name][STATUS]}: {' '.join(bad[name]['reasons'])}"
        step = {"row": name, "is_in": place, "line": row[LINE], "corrects": row[CORRECTS]}
        closure = {told: bad.get(name, {}).get(column) for told, column in _CLOSURE.items()}
        steps.append(step | about(ledger, row[DELIVERY]) | closure)
    return sorted(
        steps, key=lambda step: (step["arrived_at"], ledger.deliveries[step["delivery"]].arrival, step["line"])
    )


def _with_a_derived_key(lake: Lake, values: list[str]) -> list[str]:
    """Bronze holds what arrived, so it takes an engine to find them."""
    contract, steps = lake.contract, lake.contract.steps_for(lake.contract.key)
    schema = lake.bronze_layout.schema.empty_table().select([*contract.sources_of(contract.key), LINE, DELIVERY]).schema
    kinds = (contract.silver_columns[name].type for name in contract.key)
    same = (
        f"{quoted(n)} = try_cast({literal(v)} as {kind})"
        for n, v, kind in zip(contract.key, values, kinds, strict=True)
    )
    with (engine := choose_engine(uses_s3=lake.is_remote)).kept_running(), running(contract.place("key")):
        rows = engine.read_pieces([p for file in lake.bronze.files() for p in pieces_of(lake.bronze.uri, file)], schema)
        rows = derive(rows, contract, steps, is_lenient=True).where(" and ".join(same)).select(DELIVERY, LINE)
        return [f"{id_prefix(delivery)}{line}" for delivery, line in collect(rows.limit(MOST_ROWS))]


def about(ledger: Ledger, name: str) -> dict[str, Any]:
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
