"""Exports that survive a spreadsheet: every cell comes back as it left, and none runs as a formula."""

import contextlib
import io
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from sluice.lakehouse.contract.types import is_number
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import MASK
from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.lakehouse.tables.lake import stored_name
from sluice.quarantine.queries import count, sheet_sql
from sluice.quarantine.selection import Selection

GUARD = "'"
_SHEET_ROWS, _CELL_CHARACTERS = 1_048_575, 32_767
# What a spreadsheet leaves alone: text that begins with a letter, unless it may be a date or a truth value.
_PLAIN_TEXT = rf"^(\pL|[{{/]|{re.escape(MASK)}$)"
_TAKEN_FOR_A_VALUE = (
    r"(?i)^(true|false|wahr|falsch|vrai|faux)$"
    r"|^(jan|feb|m[aä]r|apr|ma[iy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])\pL{0,6}[^\pL]*\d"
)
_SHORT_NUMBER = r"^-?(0|[1-9]\d{0,6})(\.\d{1,2})?$"


def export(reader: Reader, selection: Selection, path: str) -> int:
    kind = os.path.splitext(path)[1].lower()
    if kind not in (".csv", ".xlsx", ".parquet"):
        raise SluiceError(f"Cannot export to {path}. Name a .csv, .xlsx or .parquet file.")
    rows = count(reader, selection)
    if kind == ".xlsx" and rows > _SHEET_ROWS:
        raise SluiceError(f"{rows:,} rows do not fit a sheet of {_SHEET_ROWS:,}. Narrow the selection, or export CSV.")
    contract = reader.lake.contract
    numbers = {stored_name(name) for name, column in contract.columns.items() if is_number(column.arrow)}
    with _restricted(path, contract.quarantine.group) as file, reader.batches(sheet_sql(reader, selection)) as batches:
        if kind == ".xlsx":
            _write_sheet(file, batches.schema.names, batches)
        elif kind == ".csv":
            file.writelines(as_csv(batches, numbers))
        else:
            with pq.ParquetWriter(file, batches.schema, compression="zstd") as writer:
                for batch in batches:
                    writer.write(batch)
    return rows


def as_csv(batches: pa.RecordBatchReader, numbers: Collection[str] = ()) -> Iterator[bytes]:
    """`numbers` are the text columns that stand for some."""

    def written(rows: pa.RecordBatch | pa.Table, is_first: bool) -> bytes:
        pyarrow.csv.write_csv(rows, sink := io.BytesIO(), pyarrow.csv.WriteOptions(include_header=is_first))
        return sink.getvalue()

    # Without the mark, Excel reads UTF-8 as Windows-1252.
    yield "\ufeff".encode() + written(batches.schema.empty_table(), True)
    yield from (written(_guard_all(batch, numbers), False) for batch in batches)


def _guard_all(batch: pa.RecordBatch, numbers: Collection[str]) -> pa.RecordBatch:
    return pa.record_batch([_guarded(batch[name], name in numbers) for name in batch.schema.names], batch.schema)


def _guarded(cells: pa.Array, holds_numbers: bool) -> pa.Array:
    """An apostrophe in front keeps a cell text. A re-drive takes it off again."""
    if cells.type != pa.string():
        return cells
    is_safe = pc.and_not(
        pc.match_substring_regex(cells, _PLAIN_TEXT), pc.match_substring_regex(cells, _TAKEN_FOR_A_VALUE)
    )
    if holds_numbers:
        is_safe = pc.or_(is_safe, pc.match_substring_regex(cells, _SHORT_NUMBER))
    return pc.if_else(is_safe, cells, pc.binary_join_element_wise(GUARD, cells, ""))


def _write_sheet(file: IO[bytes], names: list[str], batches: Iterable[pa.RecordBatch]) -> None:
    import xlsxwriter

    with (
        tempfile.TemporaryDirectory() as private,
        xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": private, "use_zip64": True}) as book,
    ):
        sheet, as_text = book.add_worksheet("quarantine"), book.add_format({"num_format": "@"})
        sheet.set_column(0, len(names) - 1, 22, as_text)
        sheet.freeze_panes(1, 1)
        sheet.write_row(0, 0, names, book.add_format({"num_format": "@", "bold": True}))
        rows = (row for batch in batches for row in zip(*(column.to_pylist() for column in batch.columns), strict=True))
        for number, row in enumerate(rows, 1):
            for position, value in enumerate(row):
                if value is not None:
                    # A cell that does not fit is masked, which a re-drive reads as unedited.
                    text = str(value) if len(str(value)) <= _CELL_CHARACTERS else MASK
                    sheet.write_string(number, position, text, as_text)


@contextlib.contextmanager
def _restricted(path: str, group: str | None) -> Iterator[IO[bytes]]:
    """The file is closed to other users from its first byte, and appears only when it is whole."""
    if os.path.lexists(path):
        raise SluiceError(f"{path} exists, and may hold someone's edits. Remove it, or choose another name.")
    folder = os.path.dirname(os.path.abspath(path))
    if not os.path.isdir(folder):
        raise SluiceError(f"Cannot export to {path}: there is no folder {folder}.")
    with tempfile.NamedTemporaryFile(dir=folder, prefix=".", delete=False) as file:
        try:
            yield file
            file.close()
            if group:
                with contextlib.suppress(LookupError, PermissionError):
                    shutil.chown(file.name, group=group)
                    os.chmod(file.name, 0o640)
            os.replace(file.name, path)
        except BaseException:
            os.unlink(file.name)
            raise
