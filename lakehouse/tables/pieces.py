"""Reading bronze files with each row's line, which with its delivery is the row's identity."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.sql.text import is_in, literal
from sluice.lakehouse.tables.data_files import DataFile, batches, groups_within, open_parquet
from sluice.lakehouse.tables.lake import DELIVERY, LINE

_PIECE_ROWS = 1_000_000


@dataclass(frozen=True)
class Piece:
    """Row groups of one bronze file: one task's share of the work."""

    delivery: str
    uri: str
    groups: tuple[int, ...] | None = None


def of_deliveries(names: Collection[str]) -> str:
    return is_in(DELIVERY, map(literal, sorted(names)))


def pieces_of(table_uri: str, file: DataFile) -> list[Piece]:
    delivery, uri = file.partition or "", f"{table_uri}/{file.path}"
    if file.is_foreign and table_uri.endswith("/bronze"):
        raise SluiceError(
            "Another tool has rewritten files of bronze. Run the feed, or `sluice maintain`, and try again."
        )
    if file.rows <= _PIECE_ROWS:
        return [Piece(delivery, uri)]
    footer = open_parquet(uri).metadata
    pieces, groups, size = [], [], 0
    for group in range(footer.num_row_groups):
        groups.append(group)
        size += footer.row_group(group).num_rows
        if size >= _PIECE_ROWS or group == footer.num_row_groups - 1:
            pieces.append(Piece(delivery, uri, tuple(groups)))
            groups, size = [], 0
    return pieces


def read_piece(piece: Piece, schema: pa.Schema) -> Iterator[pa.Table]:
    """Rows in file order. A file that entered byte for byte stores no line: its rows are numbered from 1."""
    file = open_parquet(piece.uri)
    stored = set(file.schema_arrow.names)
    before = sum(file.metadata.row_group(group).num_rows for group in range(piece.groups[0] if piece.groups else 0))
    # Some column must be read for the rows to be counted.
    wanted = [name for name in schema.names if name in stored] or file.schema_arrow.names[:1]
    constants: dict[str, pa.Array] = {}
    for rows in batches(file, wanted, piece.groups):
        columns = []
        for field in schema:
            if field.name in stored:
                column = rows[field.name]
                columns.append(column if column.type == field.type else column.cast(field.type))
            elif field.name == LINE:
                columns.append(pa.array(np.arange(before + 1, before + rows.num_rows + 1)))
            else:
                if len(constants.get(field.name, ())) < rows.num_rows or not rows.num_rows:
                    value = pa.scalar(piece.delivery if field.name == DELIVERY else None, field.type)
                    constants[field.name] = pa.repeat(value, rows.num_rows)
                columns.append(constants[field.name].slice(0, rows.num_rows))
        before += rows.num_rows
        yield pa.Table.from_arrays(columns, schema=schema)


def lines_of_a_piece(files: Sequence[str], schema: pa.Schema, piece: Piece) -> pa.Table:
    """From files that say something of a delivery's lines, the row groups that concern this piece."""
    if not files:
        return schema.empty_table()
    lines = pa.concat_tables(read_piece(piece, pa.schema([(LINE, pa.int64())])))[LINE].to_numpy()
    first, last, tables = lines.min(), lines.max(), []
    for file in map(open_parquet, files):
        groups = groups_within(file, LINE, lambda low, high: low <= last and first <= high)
        tables.append(file.read_row_groups(groups, schema.names, use_threads=False))
    return by_line(tables, schema)


def by_line(tables: Sequence[pa.Table], schema: pa.Schema) -> pa.Table:
    rows = pa.concat_tables([schema.empty_table(), *(each.cast(schema) for each in tables)]).combine_chunks()
    lines = rows[LINE].to_numpy()
    return rows if np.all(lines[:-1] <= lines[1:]) else rows.take(np.argsort(lines, kind="stable"))
