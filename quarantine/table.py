"""The quarantine table: its columns, its ids and the states of its rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from sluice.lakehouse.tables.data_files import DataFile, Layout, batches, open_parquet, write_files
from sluice.lakehouse.tables.lake import CORRECTS, DELIVERY, LINE, RESCUED, STATUS, Lake, RowStatus, stored_name

ID = "quarantine_id"
SOURCE_FILE, RUN_ID, QUARANTINED_AT = "_source_file", "_run_id", "_quarantined_at"
CLOSED_BY, CLOSED_AT, NOTE = "_closed_by", "_closed_at", "_note"
_INSTANT = pa.timestamp("us", "UTC")
CLOSURE = pa.schema([(STATUS, pa.string()), (CLOSED_BY, pa.string()), (CLOSED_AT, _INSTANT), (NOTE, pa.string())])
_ID = re.compile(r"q-([0-9a-f]{16})-(\d{1,18})", re.ASCII)


def id_prefix(delivery: str) -> str:
    """A row's id is this and its line. It begins with a letter, so that no spreadsheet takes it for a number."""
    return f"q-{delivery}-"


def parse_id(text: str) -> tuple[str, int] | None:
    match = _ID.fullmatch(text)
    return (match[1], int(match[2])) if match else None


def layout_of(lake: Lake) -> Layout:
    tags = [(ID, pa.string()), ("is_valid", pa.bool_()), ("reason", pa.string()), ("reasons", pa.list_(pa.string()))]
    values = [field.with_name(stored_name(field.name)) for field in lake.contract.arrow_schema]
    origin = [(RESCUED, pa.string()), (SOURCE_FILE, pa.string()), (LINE, pa.int64()), (CORRECTS, pa.string())]
    times = [(RUN_ID, pa.string()), (QUARANTINED_AT, _INSTANT)]
    status, *closing = CLOSURE
    schema = pa.schema([*tags, status, *values, *origin, *times, *closing, (DELIVERY, pa.string())])
    return Layout(lake.quarantine.uri, schema, DELIVERY)


@dataclass(frozen=True)
class Closing:
    """Closes open rows of one delivery: those on `lines`, or all."""

    layout: Layout
    files: Sequence[DataFile]
    status: RowStatus
    user: str
    at: datetime
    note: str | None
    lines: Sequence[int] | None = None


def close_rows(task: Closing) -> list[DataFile]:
    import pyarrow.compute as pc

    closure = dict(zip(CLOSURE.names, (task.status.value, task.user, task.at, task.note), strict=True))
    lines = None if task.lines is None else pa.array(task.lines, pa.int64())

    def closed() -> Iterator[pa.Table]:
        for file in task.files:
            for rows in batches(open_parquet(f"{task.layout.uri}/{file.path}")):
                chosen = pc.equal(rows[STATUS], RowStatus.OPEN.value)
                if lines is not None:
                    chosen = pc.and_(chosen, pc.is_in(rows[LINE], lines))
                for name, value in closure.items():
                    column = pc.if_else(chosen, pa.scalar(value, rows[name].type), rows[name])
                    rows = rows.set_column(rows.schema.get_field_index(name), name, column)
                yield rows

    return write_files(task.layout, task.files[0].partition, closed())
