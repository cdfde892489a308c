"""Lines of a table that are no rows: titles, and a repeated header. None is dropped unless it is a title."""

import functools
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.formats.records import Chunk
from sluice.lakehouse.tables.arrays import only_where

MAX_TITLE_LINES = 100


def could_be_a_row(cells: Sequence[str], width: int, named: int) -> bool:
    """Of a line above the header."""
    filled = sum(bool(cell.strip()) for cell in cells)
    return len(cells) == width and filled > max(2, named // 2) and bool(re.search(r"\d", "".join(cells)))


def without_repeated_header(chunk: Chunk, header: Sequence[str], separator: str) -> Chunk:
    """Files that were joined end to end have such rows."""
    cells = list(chunk.columns.values())
    repeats = pc.equal(cells[0], header[0].strip()).fill_null(False)
    for column, name in zip(cells[1:], header[1:], strict=False):
        if repeats.true_count:
            repeats = pc.and_(repeats, pc.equal(column.fill_null(""), name.strip()))
    return set_apart(chunk, repeats, separator)


def set_apart(chunk: Chunk, not_data: pa.Array, separator: str) -> Chunk:
    if not not_data.true_count:
        return chunk
    cells = (chunk.cells(name) for name in chunk.columns)
    text = only_where(not_data, pc.binary_join_element_wise(*cells, separator, null_handling="replace"))
    keep = functools.partial(only_where, pc.invert(not_data))
    columns, stated = ({name: keep(cells) for name, cells in part.items()} for part in (chunk.columns, chunk.stated))
    return Chunk(columns, chunk.lines, text if chunk.malformed is None else pc.coalesce(chunk.malformed, text), stated)
