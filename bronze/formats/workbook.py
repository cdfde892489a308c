"""Spreadsheets. A cell that holds a number or a date keeps it, however the sheet shows it."""

import contextlib
import io
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, load_workbook

from sluice.bronze.formats.formulas import has_uncomputed_formulas
from sluice.bronze.formats.non_rows import MAX_TITLE_LINES, could_be_a_row, set_apart, without_repeated_header
from sluice.bronze.formats.records import Chunk, Expected, NeedsSetting, Source, Unreadable, distinct_names
from sluice.bronze.formats.totals import without_totals
from sluice.lakehouse.contract.model import Reading, name_key
from sluice.lakehouse.tables.arrays import trimmed
from sluice.lakehouse.wording import counted, first_of

_CHUNK_CELLS = 1_000_000
Row = tuple[int, Sequence[object]]  # its number in the sheet, and its cells


@dataclass(frozen=True)
class _Header:
    sheet: CalamineSheet
    score: float
    line: int
    cells: list[str]


def read_workbook(content: bytes, reading: Reading, expected: Expected) -> Source:
    try:
        book = load_workbook(io.BytesIO(content))
        headers = [_find_header(sheet, reading, expected) for sheet in _sheets(book, reading.sheet)]
    except CalamineError:
        raise Unreadable("It is not a whole workbook, or has a password. Save it again as xlsx.") from None
    if not headers:
        raise Unreadable("It is an empty workbook, as a failed export leaves it. Export it again.")
    header = max(headers, key=lambda each: each.score)
    # A sheet with most of the columns may hold rows too, and they must not be passed over.
    if len(rivals := [each.sheet for each in headers if 2 * each.score > header.score or not each.line]) > 1:
        listed, longest = ", ".join(first_of([each.name for each in rivals])), max(rivals, key=lambda e: e.height).name
        message = f"The sheets {listed} could each hold the rows. Set read.sheet to one."
        raise NeedsSetting(message, "sheet", longest, f"Of the sheets {listed}, only {longest} is read.")
    if has_uncomputed_formulas(content, header.sheet.name):
        raise Unreadable(
            "Its formulas were never computed. Open and save it in a spreadsheet program, or write values."
        )
    names = distinct_names(header.cells) if header.line else _unnamed(header, expected)
    rows = _rows(header.sheet)
    above = [(line, list(map(_text, cells))) for line, cells in itertools.takewhile(lambda r: r[0] < header.line, rows)]
    kept = {line: ",".join(cells) for line, cells in above if could_be_a_row(cells, len(names), len(names))}
    chunks = [_malformed(names, kept)] if kept else []
    merged = _merged_below(header)
    below = _unmerged((row for row in _rows(header.sheet) if row[0] > header.line), merged, unclear := list[int]())
    while some := list(itertools.islice(below, _CHUNK_CELLS // len(names))):
        chunk = without_repeated_header(_chunk(names, some, reading), header.cells, ",")
        chunks.append(set_apart(chunk, pc.is_in(chunk.lines, pa.array(unclear, pa.int64())), ","))
    chunks, notes = without_totals(chunks, ",")
    titles, others = len(above) - len(kept), [each.sheet.name for each in headers if each is not header]
    notes += [f"Taken for a title: {counted(titles, 'line')} above the header."] if titles else []
    notes += [f"Only the sheet {header.sheet.name} was read, and not {', '.join(first_of(others))}."] if others else []
    return Source(names, lambda _: chunks, names, None, notes, {"sheet": header.sheet.name})


def _sheets(book: CalamineWorkbook, wanted: str | None) -> list[CalamineSheet]:
    names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    chosen = [name for name in names if wanted is None or name_key(name) == name_key(wanted)]
    if wanted and not chosen:
        raise Unreadable(f"It has no sheet {wanted}, but {', '.join(first_of(names))}. Rename one, or mend read.sheet.")
    return [sheet for name in chosen if (sheet := book.get_sheet_by_name(name, load_merged_cells=True)).height]


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    rows: Iterator[Row] = enumerate(sheet.iter_rows(preserve_errors=True), 1)
    return ((line, cells) for line, cells in rows if any(not isinstance(c, str) or c.strip() for c in cells))


def _merged_below(header: _Header) -> dict[int, list[tuple[int, int]]]:
    """By first line: the column and the last line of each cell that spans several rows."""
    found: dict[int, list[tuple[int, int]]] = defaultdict(list)
    first_column = (header.sheet.start or (0, 0))[1]
    with contextlib.suppress(CalamineError):  # OpenDocument does not say.
        for (top, column), (bottom, _) in header.sheet.merged_cell_ranges:
            found[top + 1] += [(column - first_column, bottom + 1)] if bottom > top else []
    return found


def _unmerged(rows: Iterator[Row], merged: dict[int, list[tuple[int, int]]], unclear: list[int]) -> Iterator[Row]:
    """Text and dates hold for each row. A number may be an id of each or an amount of all, so those are `unclear`."""
    spanning: list[tuple[int, int, object]] = []
    for line, cells in rows:
        spanning, filled = [each for each in spanning if each[1] >= line], list(cells)
        for column, _, value in spanning:
            filled[column] = value
            unclear += [line] if type(value) in (int, float) else []
        spanning += ((at, last, cells[at]) for at, last in merged.get(line, ()) if 0 <= at < len(cells))
        yield line, filled


def _find_header(sheet: CalamineSheet, reading: Reading, expected: Expected) -> _Header:
    """Line 0 where there is none."""
    rows = itertools.islice(_rows(sheet), MAX_TITLE_LINES if reading.header else 1)
    texts = ((line, [_text(cell).strip() for cell in cells]) for line, cells in rows)
    found = (_Header(sheet, expected.score(cells), line, cells) for line, cells in texts)
    best = max(found, key=lambda each: each.score, default=_Header(sheet, 0, 0, list(expected.names) or ["#1"]))
    has_names = reading.header or 2 * best.score > len(expected.names)
    return best if has_names else _Header(sheet, 0, 0, list(expected.names))


def _unnamed(header: _Header, expected: Expected) -> list[str]:
    if header.sheet.width > len(header.cells):
        found, declared = counted(header.sheet.width, "column"), len(expected.names)
        raise Unreadable(f"It has no header and {found}, and the contract has {declared:,}. Declare them all.")
    return header.cells[: max(header.sheet.width, 1)]


def _malformed(names: Sequence[str], texts: dict[int, str]) -> Chunk:
    columns = dict.fromkeys(names, pa.nulls(len(texts), pa.string()))
    return Chunk(columns, pa.array(texts, pa.int64()), pa.array(texts.values(), pa.string()))


def _chunk(names: Sequence[str], rows: Sequence[Row], reading: Reading) -> Chunk:
    columns, stated = {}, {}
    for name, cells in zip(names, zip(*(cells for _, cells in rows), strict=True), strict=True):
        numbers = [_text(cell) if type(cell) in (int, float) else None for cell in cells]
        pairs = zip(cells, numbers, strict=True)
        text = pa.array([None if number else _text(cell) or None for cell, number in pairs], pa.string())
        columns[name] = trimmed(text) if reading.trim else text
        if any(numbers):
            stated[name] = pa.array(numbers, pa.string())
    return Chunk(columns, pa.array([line for line, _ in rows], pa.int64()), None, stated)


def _text(cell: object) -> str:
    if isinstance(cell, float):
        # A spreadsheet holds 15 digits. What lies beyond is noise from its arithmetic.
        return f"{Decimal(f'{cell:.15g}'):f}" if abs(cell) < 1e15 else f"{cell:.14E}"
    return cell.value if isinstance(cell, CellError) else str(cell).lower() if isinstance(cell, bool) else str(cell)
