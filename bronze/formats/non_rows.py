"""Lines of a table that are no rows: titles, a repeated header, and totals. None is dropped unless it is a title."""

import functools
import re
from collections.abc import Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.formats.records import Chunk
from sluice.bronze.values.numbers import NumberSpelling, parse_numbers
from sluice.lakehouse.tables.arrays import only_where, trimmed

MAX_TITLE_LINES = 100
_MOST_CLOSING_ROWS = 3
_TOTAL = (
    r"(sub[ -]?|zwischen|gesamt|end)?(totals?|totale|totaal|totaux|totalt|sum|summe|summa|suma|soma|somme)"
    r"|gesamt|razem|celkem|yhteensä|toplam|итого|всего|合計|合计|总计|합계"
)
_JUST_TOTAL = rf"(?i)^((grand|sous)[ -])?({_TOTAL}):?$"
_SAYS_TOTAL = re.compile(rf"\b({_TOTAL})\b", re.IGNORECASE)
_NUMBER = re.compile(r"([A-Z]{3} )?\W*\d[\d.,'\s]*\W*([A-Z]{3})?")
_EXACT = pa.decimal128(38, 10)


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
    return _set_apart(chunk, repeats, separator)


def without_totals(chunks: list[Chunk], separator: str) -> list[Chunk]:
    """Totals at the end would double every sum. Where there are some, rows called Total further up are subtotals."""
    if not chunks:
        return chunks
    last, lines = chunks[-1], list[int]()
    ending = max(len(last.lines) - 10, 0)
    rows = [at for at in range(ending, len(last.lines)) if _row(last, at)][-_MOST_CLOSING_ROWS:]
    for at in reversed(rows):
        if _is_a_total(chunks, at):
            lines.append(last.lines[at].as_py())
        elif not all(_is_a_label(text) for text in _row(last, at).values()):  # A remark may follow the totals.
            break
    if not lines:
        return chunks

    def totals(chunk: Chunk) -> pa.Array:
        first_text = pc.coalesce(*chunk.columns.values())
        is_called_so = pc.match_substring_regex(first_text, _JUST_TOTAL).fill_null(False)
        return pc.or_(is_called_so, pc.is_in(chunk.lines, pa.array(lines, pa.int64())))

    return [_set_apart(chunk, totals(chunk), separator) for chunk in chunks]


def _row(chunk: Chunk, at: int) -> dict[str, str]:
    cells = ((name, chunk.columns[name][at].as_py() or _stated(chunk, name, at)) for name in chunk.columns)
    return {name: text.strip() for name, text in cells if text and text.strip()}


def _stated(chunk: Chunk, name: str, at: int) -> str | None:
    return chunk.stated[name][at].as_py() if name in chunk.stated else None


def _is_a_label(text: str) -> bool:
    return not _NUMBER.fullmatch(text)


def _is_a_total(chunks: list[Chunk], at: int) -> bool:
    """It is called so, or it is unlike the rows above it and holds the sum of one of their columns."""
    row, names = _row(chunks[-1], at), list(chunks[-1].columns)
    labels = {name: text for name, text in row.items() if _is_a_label(text)}
    numbers = [name for name in row if name not in labels]
    first, *others = labels.values() or [""]
    if not numbers or any(re.search(r"[^\W\d]{4}|\d", text) for text in others):
        return False
    if re.match(_JUST_TOTAL, first):
        return True

    def above(name: str, of: Sequence[Chunk]) -> pa.Array:
        parts = [chunk.cells(name) for chunk in of]
        has_cells = [pc.is_null(c.malformed) if c.malformed is not None else pa.repeat(True, len(c.lines)) for c in of]
        parts[-1], has_cells[-1] = parts[-1][:at], has_cells[-1][:at]
        return trimmed(pa.concat_arrays([part.filter(keep) for part, keep in zip(parts, has_cells, strict=True)]))

    def is_unlike(name: str) -> bool:
        values = above(name, chunks[-2:])[-1000:]
        if name not in row:
            return not values.null_count and (bool(labels) or name == names[0])
        has_digits = pc.match_substring_regex(values, r"\d").true_count == len(values)
        return name in labels and has_digits and not re.search(r"\d", row[name])

    says_total = bool(_SAYS_TOTAL.search(first))
    if len(above(names[0], chunks[-2:])) < (1 if says_total else 2):
        return False
    if says_total and any(is_unlike(name) for name in names if name not in row):
        return True
    is_suspect = says_total or any(map(is_unlike, names))
    return is_suspect and any(_is_the_sum(row[name], above(name, chunks)) for name in numbers)


def _is_the_sum(total: str, values: pa.Array) -> bool:
    texts = trimmed(pc.replace_substring_regex(pa.concat_arrays([pa.array([total]), values]), r"\p{Sc}|[A-Z]{3}", ""))
    for mark in ".,":
        numbers = parse_numbers(texts, _EXACT, NumberSpelling(mark))
        stated, found = numbers[0].as_py(), pc.sum(numbers[1:]).as_py()
        # The rows may have been rounded after they were added up.
        if (
            stated
            and found is not None
            and abs(stated - found) <= min(abs(stated) / 10_000, Decimal(len(values)) / 200)
        ):
            return True
    return False


def _set_apart(chunk: Chunk, not_data: pa.Array, separator: str) -> Chunk:
    if not not_data.true_count:
        return chunk
    cells = (chunk.cells(name) for name in chunk.columns)
    text = only_where(not_data, pc.binary_join_element_wise(*cells, separator, null_handling="replace"))
    keep = functools.partial(only_where, pc.invert(not_data))
    columns, stated = ({name: keep(cells) for name, cells in part.items()} for part in (chunk.columns, chunk.stated))
    return Chunk(columns, chunk.lines, text if chunk.malformed is None else pc.coalesce(chunk.malformed, text), stated)
