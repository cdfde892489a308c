"""What stewards ask of quarantine."""

from typing import Any

from sluice.lakehouse.gates import MASK
from sluice.lakehouse.reader.duckdb_reader import Reader, name_sql, text_sql
from sluice.lakehouse.tables.lake import CORRECTS, DELIVERY, LINE, RESCUED, STATUS, RowStatus, stored_name
from sluice.quarantine.cells import cell_sql
from sluice.quarantine.reasons import reason_named
from sluice.quarantine.selection import Selection, rows_sql
from sluice.quarantine.table import CLOSURE, ID, QUARANTINED_AT, RUN_ID, SOURCE_FILE, layout_of

# A row that came back from a correction has the line of the row that first arrived.
_FIRST_LINES = (
    f"with recursive _links as (select {ID} as id, {CORRECTS} as earlier from quarantine where {CORRECTS} <> ''), "
    "_chains as (select *, 0 as steps from _links union all "
    "select c.id, l.earlier, steps + 1 from _chains c join _links l on l.id = c.earlier) "
    f"select id as {ID}, split_part(arg_max(earlier, steps), '-', 3)::bigint as _first_line from _chains group by 1"
)


def count(reader: Reader, selection: Selection) -> int:
    return int(reader.rows(f"select count(*) as n {rows_sql(reader, selection)}")[0]["n"])


def count_and_digest(reader: Reader, selection: Selection) -> tuple[int, str]:
    """The digest tells these rows from as many others, such as the same ones after a correction."""
    [found] = reader.rows(f"select count(*) as n, sum(hash({ID}))::varchar as ids {rows_sql(reader, selection)}")
    return found["n"], found["ids"] or ""


def by_reason(reader: Reader, selection: Selection) -> list[dict[str, Any]]:
    """A row with two reasons counts under both."""
    return reader.rows(
        f"select reason, {STATUS}, count(*) as rows, min({QUARANTINED_AT}) as oldest, max({QUARANTINED_AT}) as newest "
        f"from (select unnest(reasons) as reason, {STATUS}, {QUARANTINED_AT} {rows_sql(reader, selection)}) "
        "group by all order by rows desc, reason, status"
    )


def by_value(reader: Reader, selection: Selection, most: int) -> list[dict[str, Any]]:
    """The largest groups of rows that have one reason, and the same value in the one cell that it points at."""
    rows, contract, hidden = rows_sql(reader, selection), reader.lake.contract, reader.hidden("quarantine")
    reasons = (
        reason_named(contract, each["r"]) for each in reader.rows(f"select distinct unnest(reasons) as r {rows}")
    )
    columns = {each.name: each.columns[0] for each in reasons if len(each.columns) == 1}
    shown = set(value_columns(reader)) - hidden
    if not (columns := {reason: name for reason, name in columns.items() if stored_name(name) in shown}):
        return []
    cells = " ".join(
        f"when {text_sql(reason)} then coalesce({cell_sql(reader, stored_name(name))}, '')"
        for reason, name in columns.items()
    )
    found = reader.rows(
        f"select * from (select _reason as reason, case _reason {cells} end as value, count(*) as rows "
        f"from (select *, unnest(reasons) as _reason {rows}) group by 1, 2) "
        f"where rows > 1 and value <> '{MASK}' order by rows desc, reason, value limit {most:d}"
    )
    return [{"reason": each["reason"], "column": columns[each["reason"]]} | each for each in found]


def deliveries_in(reader: Reader, selection: Selection) -> list[str]:
    return [row[DELIVERY] for row in reader.rows(f"select distinct {DELIVERY} {rows_sql(reader, selection)}")]


def value_columns(reader: Reader) -> list[str]:
    """The feed's columns, as the table holds them now."""
    layout = reader.lake.quarantine.layout() or layout_of(reader.lake)
    names = layout.schema.names
    return list(names[names.index(STATUS) + 1 : names.index(RESCUED)])


def sheet_sql(reader: Reader, selection: Selection, limit: int | None = None, offset: int = 0) -> str:
    """Rows as people read and edit them, in order of delivery and line."""
    cells = ", ".join(f"{cell_sql(reader, name)} as {name_sql(name)}" for name in value_columns(reader))
    rows = rows_sql(reader, selection)
    order = f"order by {DELIVERY}, _rows.{LINE}"
    if limit is not None:
        # The page is picked first, so that only its rows are turned into text.
        page = f"select {DELIVERY}, {LINE} {rows} order by all limit {limit:d} offset {offset:d}"
        rows = f"from quarantine semi join ({page}) using ({DELIVERY}, {LINE})"
    closure = "" if selection.status is RowStatus.OPEN else "".join(f", {name}" for name in CLOSURE.names[1:])
    return (
        f"select {ID}, array_to_string(reasons, ' ') as reasons, {STATUS}, {cells}, {SOURCE_FILE}, "
        f"coalesce(_first_line, {LINE}) as {LINE}, {RESCUED}{closure} "
        f"from ({rows}) _rows left join ({_FIRST_LINES}) using ({ID}) {order}"
    )


def listing(reader: Reader, selection: Selection, limit: int, offset: int = 0) -> list[dict[str, Any]]:
    return reader.rows(sheet_sql(reader, selection, limit, offset))


def returned_in(run_id: str) -> Selection:
    """The corrected rows that a run found still bad."""
    return Selection(where=f"{RUN_ID} = {text_sql(run_id)} and {CORRECTS} is not null", status=None)


def first_ids(reader: Reader, selection: Selection, limit: int) -> list[str]:
    rows = reader.rows(f"select {ID} {rows_sql(reader, selection)} order by {DELIVERY}, {LINE} limit {limit:d}")
    return [row[ID] for row in rows]
