"""CSV and TSV.

pyarrow parses the lines that are whole, regular records. The others go through the strict reader of the standard
library, so that a stray quote costs its own line and cannot swallow the rows after it.
"""

import contextlib
import csv
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sluice.bronze.formats.records import MAX_LINE_BYTES, Chunk, Source, Unreadable, distinct_names, line_too_long
from sluice.lakehouse.contract.model import Reading
from sluice.lakehouse.contract.references import MAX_COLUMNS
from sluice.lakehouse.engines.base import read_ahead
from sluice.lakehouse.tables.arrays import flat, only_where, text_bytes, trimmed
from sluice.lakehouse.wording import counted

MAX_TITLE_LINES = 100
MAX_RECORD_LINES = 2_000
_DELIMITERS = ",;\t|"
_BLOCK_BYTES, _THREAD_BYTES = 8 * 2**20, 2**20
_TOTALS = re.compile(r"((grand |sub ?)?totals?|sum):?", re.IGNORECASE)

csv.field_size_limit(MAX_LINE_BYTES)


@dataclass(frozen=True)
class _Header:
    cells: list[str]
    delimiter: str
    line: int
    end: int  # the offset of the first byte after it


def read_delimited(text: bytes, reading: Reading, score: Callable[[Sequence[str]], float]) -> Source:
    header = _find_header(text, score)
    if not header.cells:
        raise Unreadable(f"It has no header in its first {MAX_TITLE_LINES} lines. Put the column names at the top.")
    names = distinct_names([cell.strip() for cell in header.cells])
    reader = _Reader(text, header, names, reading)
    titles, chunks = reader.above_header()
    chunks += (chunk for chunk in reader.below_header() if len(chunk.lines))
    chunks[-1:] = map(reader.without_totals, chunks[-1:])
    notes = [f"Taken for a title: {counted(titles, 'line')} above the header."] if titles else []
    return Source(names, lambda _: chunks, names, header.delimiter, notes)


def _lines(text: bytes, start: int, most: int) -> Iterator[bytes]:
    for _ in range(most):
        if start >= len(text):
            return
        end = text.find(b"\n", start) + 1 or len(text)
        yield text[start:end]
        start = end


def _record(text: bytes, start: int, delimiter: str) -> tuple[list[str], int, int] | None:
    """The cells of the record at an offset, with the lines and bytes that it takes."""
    taken: list[int] = []

    def feed() -> Iterator[str]:
        for line in _lines(text, start, MAX_RECORD_LINES):
            taken.append(len(line))
            yield line.decode()

    try:
        cells = next(csv.reader(feed(), delimiter=delimiter, strict=True, skipinitialspace=True))
    except csv.Error:
        return None
    return cells, len(taken), sum(taken)


def _find_header(text: bytes, score: Callable[[Sequence[str]], float]) -> _Header:
    best, best_score, start = _Header([], ",", 0, 0), (-1.0, 0), 0
    for number, line in enumerate(_lines(text, 0, MAX_TITLE_LINES), 1):
        if len(line) > MAX_LINE_BYTES:
            raise line_too_long(number)
        for delimiter in (mark for mark in _DELIMITERS if mark == "," or mark.encode() in line):
            cells, lines, size = _record(text, start, delimiter) or ([], 0, 0)
            # Of equal lines the first wins. Within a line, the separator that splits it most.
            rank = score(cells[: MAX_COLUMNS + 1]), len(cells)
            if any(cells) and (rank[0] > best_score[0] or (best.line == number and rank > best_score)):
                best, best_score = _Header(cells, delimiter, number + lines - 1, start + size), rank
        start += len(line)
    return best


class _Reader:
    def __init__(self, text: bytes, header: _Header, names: list[str], reading: Reading) -> None:
        self._text, self._header, self._names, self._reading = text, header, names, reading
        self._named = max((index + 1 for index, cell in enumerate(header.cells) if cell.strip()), default=0)
        mark = rf"\x{ord(header.delimiter):02x}"
        cell = rf'(?:[^"{mark}\n]*|"(?:[^"\n]|"")*")'
        # RE2 repeats a group at most 1,000 times.
        repeats = [min(1000, len(names) - 1 - done) for done in range(0, len(names) - 1, 1000)]
        self._regular = "^" + cell + "".join(f"(?:{mark}{cell}){{{count}}}" for count in repeats) + r"\n?$"

    def above_header(self) -> tuple[int, list[Chunk]]:
        """How many lines are a title. A line with a row's shape is no title: it is kept, as malformed."""
        titles, rows = 0, {}
        header_lines = 1 + sum(cell.count("\n") for cell in self._header.cells)
        for number, line in enumerate(_lines(self._text, 0, self._header.line - header_lines), 1):
            cells = (_record(line, 0, self._header.delimiter) or ([],))[0]
            filled = sum(bool(cell.strip()) for cell in cells)
            if len(cells) == len(self._names) and filled > max(2, self._named // 2) and re.search(rb"\d", line):
                rows[number] = line.decode().rstrip("\n")
            else:
                titles += bool(filled)
        return titles, [self._chunk(self._irregular_rows({}, rows))] if rows else []

    def below_header(self) -> Iterator[Chunk]:
        return map(self._chunk, read_ahead(self._blocks()))

    def _blocks(self) -> Iterator[pa.Table]:
        start, line = self._header.end, self._header.line + 1
        while start < len(self._text):
            end = self._text.find(b"\n", start + _BLOCK_BYTES) + 1 or len(self._text)
            rows, start, line = self._block(start, end, line)
            yield rows

    def _block(self, start: int, end: int, first_line: int) -> tuple[pa.Table, int, int]:
        """The records that begin in a stretch of the text, and the offset and line at which the next one begins."""
        last_line_start = max(self._text.rfind(b"\n", start, end - 1) + 1, start)
        if end - last_line_start > MAX_LINE_BYTES:
            raise line_too_long(first_line + self._text.count(b"\n", start, last_line_start))
        block = pa.py_buffer(self._text).slice(start, end - start)
        if self._text.find(b'"', start, end) < 0:
            with contextlib.suppress(pa.ArrowInvalid):
                rows = self._parse(block, _THREAD_BYTES)
                return _numbered(rows, np.arange(rows.num_rows) + first_line), end, first_line + rows.num_rows

        breaks = np.flatnonzero(np.frombuffer(block, np.uint8)[:-1] == ord("\n")) + 1
        offsets = np.concatenate([[0], breaks, [block.size]]).astype(np.int32)
        lines = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), block)
        regular = pc.match_substring_regex(lines, self._regular).to_numpy(zero_copy_only=False).copy()
        parsed, malformed, after = {}, {}, 0
        for index in np.flatnonzero(~regular).tolist():
            if index < after:
                continue
            cells, count, size = _record(self._text, start + int(offsets[index]), self._header.delimiter) or (
                None,
                1,
                0,
            )
            if cells is not None and len(cells) >= self._named and not "".join(cells[len(self._names) :]).strip():
                parsed[first_line + index], after = cells, index + count
                regular[index:after] = False
                end = max(end, start + int(offsets[index]) + size)
            elif cells is None or "".join(cells).strip():
                malformed[first_line + index] = lines[index].as_py().rstrip("\n")
        rows = _numbered(self._parse(text_bytes(lines.filter(regular))), np.flatnonzero(regular) + first_line)
        rows = pa.concat_tables([rows, self._irregular_rows(parsed, malformed)]).sort_by("line")
        return rows, end, first_line + max(len(lines), after)

    def _parse(self, block: pa.Buffer | bytes, share: int | None = None) -> pa.Table:
        """With a `share`, threads take that many bytes each, and a longer line is an error."""
        size = share or len(block) + 1
        schema = pa.schema((str(index), pa.string()) for index in range(len(self._names)))
        if not len(block):
            return schema.empty_table()
        return pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=schema.names, use_threads=len(block) > size, block_size=size),
            pyarrow.csv.ParseOptions(delimiter=self._header.delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=schema, null_values=[""], strings_can_be_null=True, check_utf8=False
            ),
        )

    def _irregular_rows(self, parsed: dict[int, list[str]], malformed: dict[int, str]) -> pa.Table:
        blanks = [None] * len(malformed)
        columns = {
            str(index): pa.array(
                [cells[index] or None if index < len(cells) else None for cells in parsed.values()] + blanks,
                pa.string(),
            )
            for index in range(len(self._names))
        }
        lines = pa.array([*parsed, *malformed], pa.int64())
        texts = pa.array([*[None] * len(parsed), *malformed.values()], pa.string())
        return pa.table({**columns, "line": lines, "malformed": texts})

    def _chunk(self, rows: pa.Table) -> Chunk:
        *cells, lines, malformed = map(flat, rows.columns)
        if self._reading.trim:
            cells = [trimmed(column) for column in cells]
        if all(column.null_count for column in cells):
            filled = functools.reduce(pc.or_, (column.is_valid() for column in (*cells, malformed)))
            *cells, lines, malformed = (column.filter(filled) for column in (*cells, lines, malformed))
        chunk = Chunk(dict(zip(self._names, cells, strict=True)), lines, malformed)
        return self._set_apart(chunk, self._repeats_header(cells))

    def _repeats_header(self, cells: list[pa.Array]) -> pa.Array:
        """Files that were joined end to end have such rows."""
        repeats = pc.equal(cells[0], self._header.cells[0].strip()).fill_null(False)
        for column, name in zip(cells[1 : self._named], self._header.cells[1:], strict=False):
            if repeats.true_count:
                repeats = pc.and_(repeats, pc.equal(column.fill_null(""), name.strip()))
        return repeats

    def without_totals(self, chunk: Chunk) -> Chunk:
        """A last row that begins with Total and holds only numbers would double every sum."""
        last = [text for column in chunk.columns.values() if (text := column[-1].as_py())]
        if len(last) < 2 or not _TOTALS.fullmatch(last[0]) or any(re.search(r"[^\W\d]{4}", text) for text in last[1:]):
            return chunk
        return self._set_apart(chunk, pc.equal(chunk.lines, chunk.lines[-1]))

    def _set_apart(self, chunk: Chunk, not_data: pa.Array) -> Chunk:
        if not not_data.true_count:
            return chunk
        text = pc.binary_join_element_wise(*chunk.columns.values(), self._header.delimiter, null_handling="replace")
        columns = {name: only_where(pc.invert(not_data), column) for name, column in chunk.columns.items()}
        return Chunk(columns, chunk.lines, pc.coalesce(chunk.malformed, only_where(not_data, text)))


def _numbered(rows: pa.Table, lines: np.ndarray) -> pa.Table:
    return rows.append_column("line", pa.array(lines, pa.int64())).append_column(
        "malformed", pa.nulls(rows.num_rows, pa.string())
    )
