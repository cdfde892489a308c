"""What stewards ask of quarantine."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pyarrow as pa

from sluice.lakehouse.contract.model import Column
from sluice.lakehouse.reader.duckdb_reader import Reader, name_sql, one_expression, text_sql
from sluice.lakehouse.tables.lake import DELIVERY, LINE, RESCUED, STATUS, RowStatus, stored_name
from sluice.quarantine.table import ID, QUARANTINED_AT, SOURCE_FILE, layout_of


@dataclass(frozen=True)
class Selection:
    reason: str | None = None  # any of a row's reasons. `invalid_value` stands for that of every column
    where: str | None = None
    status: RowStatus | None = RowStatus.OPEN
    ids: tuple[str, ...] | None = None
    since: datetime | None = None

    @property
    def sql(self) -> str:
        reason = text_sql(self.reason)
        is_within = f"starts_with(r, {reason} || ':') or ({reason} like '%:%' and starts_with(r, {reason} || '.'))"
        conditions = [
            self.status and f"{STATUS} = '{self.status}'",
            self.reason and f"len(list_filter(reasons, lambda r: r = {reason} or {is_within})) > 0",
            self.ids is not None and f"{ID} in (select unnest([{', '.join(map(text_sql, self.ids))}]::varchar[]))",
            self.since and f"{QUARANTINED_AT} >= '{self.since.isoformat()}'::timestamptz",
            self.where and one_expression(self.where),
        ]
        return " and ".join(condition for condition in conditions if condition) or "true"


def rows_sql(reader: Reader, selection: Selection) -> str:
    if reader.lake.quarantine.layout() is None:
        reader.add("quarantine", pa.Table.from_batches([], layout_of(reader.lake).schema))
    if selection.where:
        reader.expression(selection.where, "quarantine")
    return f"from quarantine where {selection.sql}"


def count(reader: Reader, selection: Selection) -> int:
    return int(reader.rows(f"select count(*) as n {rows_sql(reader, selection)}")[0]["n"])


def by_reason(reader: Reader, selection: Selection) -> list[dict[str, Any]]:
    """A row with two reasons counts under both."""
    return reader.rows(
        f"select reason, {STATUS}, count(*) as rows, min({QUARANTINED_AT}) as oldest, max({QUARANTINED_AT}) as newest "
        f"from (select unnest(reasons) as reason, {STATUS}, {QUARANTINED_AT} {rows_sql(reader, selection)}) "
        "group by all order by rows desc, reason, status"
    )


def value_columns(reader: Reader) -> list[str]:
    """The feed's columns, as the table holds them now."""
    layout = reader.lake.quarantine.layout() or layout_of(reader.lake)
    names = layout.schema.names
    return list(names[names.index(STATUS) + 1 : names.index(RESCUED)])


def as_text_sql(sql: str, column: Column | None) -> str:
    """A nested value is written as JSON, which is how it is read again."""
    if not (column and pa.types.is_nested(column.arrow)):
        return f"{sql}::varchar"
    return f"if(typeof({sql}) = 'VARCHAR', {sql}::varchar, to_json({sql})::varchar)"


def cell_sql(reader: Reader, stored: str) -> str:
    """A value as text: the raw text where it did not convert."""
    declared = next((name for name in reader.lake.contract.columns if stored_name(name) == stored), stored)
    column = reader.lake.contract.columns.get(declared)
    return f"""coalesce({as_text_sql(name_sql(stored), column)}, json_extract_string({RESCUED}, '$."{declared}"'))"""


def sheet_sql(reader: Reader, selection: Selection, limit: int | None = None, offset: int = 0) -> str:
    """Rows as people read and edit them, in order of delivery and line."""
    cells = ", ".join(f"{cell_sql(reader, name)} as {name_sql(name)}" for name in value_columns(reader))
    rows = rows_sql(reader, selection)
    order = f"order by {DELIVERY}, {LINE}"
    if limit is not None:
        # The page is picked first, so that only its rows are turned into text.
        page = f"select {DELIVERY}, {LINE} {rows} {order} limit {limit:d} offset {offset:d}"
        rows = f"from (from quarantine semi join ({page}) using ({DELIVERY}, {LINE}))"
    return (
        f"select {ID}, array_to_string(reasons, ' ') as reasons, {STATUS}, {cells}, {SOURCE_FILE}, {LINE}, {RESCUED} "
        f"{rows} {order}"
    )


def listing(reader: Reader, selection: Selection, limit: int, offset: int = 0) -> list[dict[str, Any]]:
    return reader.rows(sheet_sql(reader, selection, limit, offset))


def first_ids(reader: Reader, selection: Selection, limit: int) -> list[str]:
    rows = reader.rows(f"select {ID} {rows_sql(reader, selection)} order by {DELIVERY}, {LINE} limit {limit:d}")
    return [row[ID] for row in rows]
