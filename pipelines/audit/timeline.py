"""What arrived for a key or a row, and the states that it went through, with their values."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sluice.lakehouse.contract.model import CURRENT, HISTORY
from sluice.lakehouse.reader.duckdb_reader import Reader, name_sql
from sluice.lakehouse.tables.lake import DELIVERY, RESCUED, VALID_FROM, VALID_TO
from sluice.pipelines.audit.trace import MOST_ROWS, ROW_ID, has_an_id, has_the_key, trace_row
from sluice.quarantine.cells import as_text_sql, cell_sql

Cells = dict[str, str | None]


@dataclass(frozen=True)
class Arrival:
    step: dict[str, Any]  # as `audit trace` tells it
    first_line: int  # in the file, also for a correction
    cells: Cells
    undeclared: dict[str, str]
    changed: list[str]  # from the row that it corrects, or else from the one before


@dataclass(frozen=True)
class KeyState:
    valid_from: Any
    valid_to: Any
    delivery: str
    cells: Cells
    changed: list[str]
    ends_in_a_delete: bool


def arrivals(reader: Reader, key_or_id: list[str]) -> list[Arrival]:
    steps, layout = trace_row(reader.lake, key_or_id), reader.lake.bronze.layout()
    names = [name for name in reader.lake.contract.columns if layout and name in layout.schema.names]
    cells = ", ".join(f"{cell_sql(reader, name)} as {name_sql(name)}" for name in names)
    query = f"select {ROW_ID} as _id, {RESCUED}, {cells} from bronze where {has_an_id([e['row'] for e in steps])}"
    rows, found = {row["_id"]: row for row in reader.rows(query)}, dict[str, Arrival]()
    for step in steps:
        row, corrected = rows[step["row"]], found.get(step["corrects"])
        own, before = {name: row[name] for name in names}, corrected or next(reversed(found.values()), None)
        undeclared = {name: text for name, text in json.loads(row[RESCUED] or "{}").items() if name not in own}
        line = corrected.first_line if corrected else step["line"]
        found[step["row"]] = Arrival(step, line, own, undeclared, _changed(before.cells if before else own, own))
    return list(found.values())


def states(reader: Reader, key: Sequence[str]) -> list[KeyState]:
    """Oldest first. A feed that keeps no history has only the newest."""
    contract, table = reader.lake.contract, HISTORY if HISTORY in reader.lake.states else CURRENT
    if table not in reader.lake.states or not (layout := reader.lake.states[table].layout()):
        return []
    names = [name for name in contract.silver_columns if name in layout.schema.names]
    cells = ", ".join(f"{as_text_sql(name_sql(n), contract.silver_columns[n])} as {name_sql(n)}" for n in names)
    bounds = ", ".join(name if table == HISTORY else f"null as {name}" for name in (VALID_FROM, VALID_TO))
    rows = reader.rows(
        f"select {bounds}, {DELIVERY}, {cells} from (from {name_sql(table)} where {has_the_key(contract.key, key)}) "
        f"order by 1 desc, 2 desc nulls first limit {MOST_ROWS}"
    )[::-1]
    found: list[KeyState] = []
    for row, later in itertools.zip_longest(rows, rows[1:]):
        own = {name: row[name] for name in names}
        is_deleted = row[VALID_TO] is not None and (not later or later[VALID_FROM] != row[VALID_TO])
        changed = _changed(found[-1].cells if found else own, own)
        found.append(KeyState(row[VALID_FROM], row[VALID_TO], row[DELIVERY], own, changed, is_deleted))
    return found


def _changed(before: Cells, after: Cells) -> list[str]:
    return [name for name, text in after.items() if before[name] != text]
