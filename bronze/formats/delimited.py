"""CSV and TSV.

pyarrow parses the lines that are whole, regular records. The others go through the strict reader of the standard
library, so that a stray quote costs its own line and cannot swallow the rows after it.
"""

import contextlib
import csv
import functools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sluice.bronze.formats.non_rows import MAX_TITLE_LINES, could_be_a_row, without_repeated_header
from sluice.bronze.formats.records import (
    MAX_LINE_BYTES,
    Chunk,
    Expected,
    Source,
    Unreadable,
    distinct_names,
    line_too_long,
)
from sluice.bronze.formats.totals import without_totals
from sluice.lakehouse.contract.model import Reading
from sluice.lakehouse.contract.references import MAX_COLUMNS
from sluice.lakehouse.engines.base import read_ahead
from sluice.lakehouse.tables.arrays import flat, text_bytes, trimmed
from sluice.lakehouse.wording import counted

MAX_RECORD_LINES = 2_000
_DELIMITERS = ",;\t|"
_BLOCK_BYTES, _THREAD_BYTES = 8 * 2**20, 2**20
_BACKSLASH = "\\"
MAYBE_ESCAPED = 'Some malformed lines hold \\". If that stands for a quote, set read.escape to "\\\\".'
ESCAPED = 'Its quotes are written \\", and were read so. To say that of all files, set read.escape.'

csv.field_size_limit(MAX_LINE_BYTES)


@dataclass(frozen=True)
class Header:
    cells: list[str]
    delimiter: str
    line: int  # 0 where the file has none
    end: int  # the offset of the first byte after it
    named: int  # how many cells a row must have
    is_above: bool = False  # the text is a later shard of the file, so `line` and `end` tell only where its rows begin

    def before_a_shard(self, text: bytes, skips: int) -> "Header":
        return replace(self, line=skips, end=sum(map(len, _lines(text, 0, skips))), is_above=True)


def read_delimited(text: bytes, reading: Reading, expected: Expected) -> Source:
    source = _read(text, reading, expected)
    if reading.escape or not trips_over_escapes(source):
        return source
    escaped = _read(text, reading.model_copy(update={"escape": _BACKSLASH}), expected)
    if trips_over_escapes(escaped):
        source.notes.append(MAYBE_ESCAPED)
        return source
    escaped.notes.append(ESCAPED)
    return escaped


def trips_over_escapes(source: Source) -> bool:
    malformed = (chunk.malformed for chunk in source.chunks(None) if chunk.malformed is not None)
    return any(pc.match_substring(texts.drop_null(), _BACKSLASH + '"').true_count for texts in malformed)


def _read(text: bytes, reading: Reading, expected: Expected) -> Source:
    source, _ = read_a_shard(text, b"", header_of(text, reading, expected), reading)
    assert source.delimiter
    chunks, notes = without_totals(list(source.chunks(None)), source.delimiter)
    return replace(source, chunks=lambda _: chunks, notes=[*notes, *source.notes])


def header_of(text: bytes, reading: Reading, expected: Expected) -> Header:
    header = _find_header(text, expected, reading.escape, MAX_TITLE_LINES if reading.header else 1)
    if not reading.header and 2 * expected.score(header.cells) <= len(expected.names):
        header = _stand_in(text, expected, reading.escape)
    if not header.cells:
        raise Unreadable(f"It has no header in its first {MAX_TITLE_LINES} lines. Put the column names at the top.")
    return header


def read_a_shard(text: bytes, more: bytes, header: Header, reading: Reading) -> tuple[Source, int]:
    """The records that begin in the text, and how many lines of what follows it the last one takes."""
    names = distinct_names([cell.strip() for cell in header.cells])
    reader = _Reader(text + more, header, names, reading)
    titles, chunks = (0, list[Chunk]()) if header.is_above else reader.above_header()
    chunks += (chunk for chunk in reader.below_header(len(text)) if len(chunk.lines))
    notes = [f"Taken for a title: {counted(titles, 'line')} above the header."] if titles else []
    settings: dict[str, str | bool] = {"escape": reading.escape} if reading.escape else {}
    overrun = len(more[: max(reader.reached - len(text), 0)].splitlines())
    return Source(names, lambda _: chunks, names, header.delimiter, notes, settings), overrun


def _lines(text: bytes, start: int, most: int) -> Iterator[bytes]:
    for _ in range(most):
        if start >= len(text):
            return
        end = text.find(b"\n", start) + 1 or len(text)
        yield text[start:end]
        start = end


def _record(text: bytes, start: int, delimiter: str, escape: str | None) -> tuple[list[str], int, int] | None:
    """The cells of the record at an offset, with the lines and bytes that it takes."""
    taken: list[int] = []

    def feed() -> Iterator[str]:
        for line in _lines(text, start, MAX_RECORD_LINES):
            taken.append(len(line))
            yield _only_real_escapes(line.decode(), escape, delimiter) if escape else line.decode()

    try:
        cells = next(csv.reader(feed(), delimiter=delimiter, escapechar=escape, strict=True, skipinitialspace=True))
    except csv.Error:
        return None
    return cells, len(taken), sum(taken)


def cells_of(line: str, delimiter: str, escape: str | None) -> list[str] | None:
    """None if its quotes do not pair."""
    found = _record(line.encode(), 0, delimiter, escape)
    return found[0] if found else None


def _only_real_escapes(line: str, escape: str, delimiter: str) -> str:
    """Before any other character the escape is text, as in C:\\temp. The standard library would drop it."""
    pattern = f'{re.escape(escape)}([{re.escape(escape + delimiter)}"\\n])?'
    return re.sub(pattern, lambda found: found[0] if found[1] else escape * 2, line)


def _find_header(text: bytes, expected: Expected, escape: str | None, most: int) -> Header:
    best, best_score, start = Header([], ",", 0, 0, 0), (-1.0, 0), 0
    for number, line in enumerate(_lines(text, 0, most), 1):
        if len(line) > MAX_LINE_BYTES:
            raise line_too_long(number)
        for delimiter in (mark for mark in _DELIMITERS if mark == "," or mark.encode() in line):
            cells, lines, size = _record(text, start, delimiter, escape) or ([], 0, 0)
            # Of equal lines the first wins. Within a line, the separator that splits it most.
            rank = expected.score(cells[: MAX_COLUMNS + 1]), len(cells)
            if any(cells) and (rank[0] > best_score[0] or (best.line == number and rank > best_score)):
                named = max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)
                best, best_score = Header(cells, delimiter, number + lines - 1, start + size, named), rank
        if best_score[0] >= expected.enough and number > best.line + 2:
            break
        start += len(line)
    return best


def _stand_in(text: bytes, expected: Expected, escape: str | None) -> Header:
    """The contract's names, with the separator that gives most of the first lines as many cells."""
    lines = list(_lines(text, 0, MAX_TITLE_LINES))

    def fit(delimiter: str) -> tuple[int, int]:
        widths = [len((_record(line, 0, delimiter, escape) or ([],))[0]) for line in lines]
        return sum(expected.least <= width <= len(expected.names) and width > 1 for width in widths), sum(widths)

    return Header(list(expected.names), max(_DELIMITERS, key=fit), 0, 0, expected.least)


def _swallows_records(cells: list[str], delimiter: str) -> bool:
    """Two stray quotes in one column make one cell of the rows between them, and of half of each of theirs."""

    def digits(row: list[str], but: int) -> list[bool]:
        return [any(map(str.isdigit, cell)) for at, cell in enumerate(row) if at != but and cell]

    for at, cell in enumerate(cells):
        if "\n" in cell and delimiter in cell:
            rows = [line.split(delimiter) for line in cell.split("\n")]
            rows[0], rows[-1] = [*cells[:at], *rows[0]], [*rows[-1], *cells[at + 1 :]]
            rows = [row for row in rows if row != [""]]
            is_prose = f"{delimiter} " in cell and delimiter != "\t"
            if all(len(row) == len(cells) for row in rows) and (
                (len(rows) > 2 and not is_prose) or all(digits(row, at) == digits(cells, at) for row in rows)
            ):
                return True
    return False


class _Reader:
    def __init__(self, text: bytes, header: Header, names: list[str], reading: Reading) -> None:
        self._text, self._header, self._names, self._reading = text, header, names, reading
        self.reached = header.end  # the offset of the next record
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
            cells = (_record(line, 0, self._header.delimiter, self._reading.escape) or ([],))[0]
            if could_be_a_row(cells, len(self._names), self._header.named):
                rows[number] = line.decode().rstrip("\n")
            else:
                titles += bool("".join(cells).strip())
        return titles, [self._chunk(self._irregular_rows({}, rows))] if rows else []

    def below_header(self, limit: int) -> Iterator[Chunk]:
        return map(self._chunk, read_ahead(self._blocks(limit)))

    def _blocks(self, limit: int) -> Iterator[pa.Table]:
        line = self._header.line + 1
        while self.reached < limit:
            end = self._text.find(b"\n", self.reached + _BLOCK_BYTES, limit) + 1 or limit
            rows, self.reached, line = self._block(self.reached, end, line)
            yield rows

    def _block(self, start: int, end: int, first_line: int) -> tuple[pa.Table, int, int]:
        """The records that begin in a stretch of the text, and the offset and line at which the next one begins."""
        last_line_start = max(self._text.rfind(b"\n", start, end - 1) + 1, start)
        if end - last_line_start > MAX_LINE_BYTES:
            raise line_too_long(first_line + self._text.count(b"\n", start, last_line_start))
        block = pa.py_buffer(self._text).slice(start, end - start)
        delimiter, escape = self._header.delimiter, self._reading.escape
        if all(self._text.find(mark.encode(), start, end) < 0 for mark in ('"', escape) if mark):
            with contextlib.suppress(pa.ArrowInvalid):
                rows = self._parse(block, _THREAD_BYTES)
                return _numbered(rows, np.arange(rows.num_rows) + first_line), end, first_line + rows.num_rows

        breaks = np.flatnonzero(np.frombuffer(block, np.uint8)[:-1] == ord("\n")) + 1
        offsets = np.concatenate([[0], breaks, [block.size]]).astype(np.int32)
        lines = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), block)
        regular = pc.match_substring_regex(lines, self._regular).to_numpy(zero_copy_only=False).copy()
        if escape:
            regular &= ~pc.match_substring(lines, escape).to_numpy(zero_copy_only=False)
        parsed, malformed, after = {}, {}, 0
        for index in np.flatnonzero(~regular).tolist():
            if index < after:
                continue
            offset = start + int(offsets[index])
            cells, count, size = _record(self._text, offset, delimiter, escape) or (None, 1, 0)
            if cells is None or len(cells) < self._header.named or "".join(cells[len(self._names) :]).strip():
                if cells is None or "".join(cells).strip():
                    malformed[first_line + index] = lines[index].as_py().rstrip("\n")
                continue
            if count > 1 and _swallows_records(cells, delimiter):
                numbered = enumerate(_lines(self._text, offset, count), first_line + index)
                malformed |= {number: line.decode().rstrip("\n") for number, line in numbered if line.strip()}
            else:
                parsed[first_line + index] = cells
            after, end = index + count, max(end, offset + size)
            regular[index:after] = False
        # Among rows that are narrower, a spare empty cell may be the last one, pushed along by an unquoted separator.
        widths = Counter(map(len, parsed.values())) + Counter({len(self._names): int(regular.sum())})
        usual = max([len(self._names), *(width for width in widths if widths[width] == max(widths.values()))])
        for number in [number for number, cells in parsed.items() if len(cells) > usual]:
            offset = start + int(offsets[number - first_line])
            size = (_record(self._text, offset, delimiter, escape) or ([], 0, 0))[2]
            malformed[number] = self._text[offset : offset + size].decode().rstrip("\n")
            del parsed[number]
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
        return without_repeated_header(chunk, self._header.cells[: self._header.named], self._header.delimiter)


def _numbered(rows: pa.Table, lines: np.ndarray) -> pa.Table:
    return rows.append_column("line", pa.array(lines, pa.int64())).append_column(
        "malformed", pa.nulls(rows.num_rows, pa.string())
    )
