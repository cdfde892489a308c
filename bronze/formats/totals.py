"""Rows of totals, which would double every sum. They are set apart as malformed, and never dropped."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.formats.non_rows import set_apart
from sluice.bronze.formats.records import Chunk, Unreadable
from sluice.bronze.values.numbers import NumberSpelling, parse_numbers
from sluice.lakehouse.tables.arrays import trimmed
from sluice.lakehouse.wording import first_of

_CLOSING_ROWS, _NESTED_GROUPS = 8, 50
_TOTAL = (
    r"(sub[ -]?|zwischen|gesamt|end)?(totals?|totale|totaal|totaux|totalt|sum|summe|summa|suma|soma|somme|ergebnis)"
    r"|gesamt|razem|celkem|yhteensä|toplam|итого|всего|合計|合计|总计|합계"
)
_SAYS_TOTAL = rf"(?i)(^|[\s(:-])({_TOTAL})($|[\s):-])"
_IS_TOTAL = re.compile(rf"(?i)((grand|sous)[ -])?({_TOTAL}):?")
_ENDS_IN_TOTAL = re.compile(rf"(?i)(.*\s)?({_TOTAL}):?|({_TOTAL})(:| for | of ).*")
_STATISTIC = re.compile(r"(?i)(average|avg|mean|median|count|min|max|minimum|maximum|durchschnitt|anzahl|moyenne):?")
_NUMBER = re.compile(r"([A-Z]{3} )?\W*\d[\d.,'\s]*\W*([A-Z]{3})?")
_DATE = re.compile(r"\d\d?\.\d\d?\.\d{2,4}")


@dataclass(frozen=True)
class _Row:
    at: int  # among all the file's rows
    labels: dict[str, str]  # by column
    numbers: dict[str, str]

    def is_called(self, pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.fullmatch, self.labels.values()))


def without_totals(chunks: list[Chunk], separator: str) -> tuple[list[Chunk], list[str]]:
    """With a note that names their lines."""
    table = _Table(chunks)
    closing = [row for row in table.rows(table.size - _CLOSING_ROWS, table.size) if row.numbers]
    # A file with totals anywhere has some at its start or its end, so the others are spared the search.
    edge = [*closing, *table.rows(0, 2)]
    is_named = any(re.search(_SAYS_TOTAL, text) for row in edge for text in row.labels.values())
    totals = set(_named_totals(table)) if is_named else set()
    totals |= set(_closing_totals(table, closing, totals))
    if not totals:
        return chunks, []
    if closing and closing[-1].at in totals:
        _require_no_hidden_subtotals(table, closing[-1], totals)
    return _set_apart(chunks, totals, separator)


def may_have_totals(chunks: list[Chunk], is_first: bool, is_last: bool) -> bool:
    """Of a shard, which cannot tell what all rows add up to."""
    if not (is_first or is_last):
        return False
    table = _Table(chunks, is_whole=False)
    closing = [row for row in table.rows(table.size - _CLOSING_ROWS, table.size) if row.numbers and is_last]
    edge = [*closing, *table.rows(0, 2 * is_first)]
    is_named = any(re.search(_SAYS_TOTAL, text) for row in edge for text in row.labels.values())
    return is_named or bool(list(_closing_totals(table, closing, set())))


def has_subtotals(chunks: list[Chunk]) -> bool:
    return len(list(itertools.islice(_named_totals(_Table(chunks)), 2))) > 1


def without_closing_totals(chunks: list[Chunk], separator: str, is_last: bool) -> tuple[list[Chunk], list[str]]:
    """For a file that is too large to add up. A last row that looks like a total is left to a steward."""
    table = _Table(chunks, is_whole=False)
    closing = [row for row in table.rows(table.size - _CLOSING_ROWS, table.size) if row.numbers and is_last]
    totals = set(_closing_totals(table, closing, set())) | {
        row.at for row in table.rows(0, 2) if row.is_called(_IS_TOTAL)
    }
    return (
        (_set_apart(chunks, totals, separator)[0], ["Rows that look like totals went to quarantine."])
        if totals
        else (chunks, [])
    )


def _set_apart(chunks: list[Chunk], totals: set[int], separator: str) -> tuple[list[Chunk], list[str]]:
    lines = pa.chunked_array([chunk.lines for chunk in chunks]).take(sorted(totals)).combine_chunks()
    note = (
        f"Taken for totals, and sent to quarantine: line {', '.join(first_of([f'{n:,}' for n in lines.to_pylist()]))}."
    )
    return [set_apart(chunk, pc.is_in(chunk.lines, lines), separator) for chunk in chunks], [note]


class _Table:
    def __init__(self, chunks: Sequence[Chunk], is_whole: bool = True) -> None:
        self.is_whole = is_whole
        self._chunks, self.names = chunks, list(chunks[0].columns) if chunks else []
        self.size = sum(len(chunk.lines) for chunk in chunks)
        self._amounts: dict[str, np.ndarray] = {}

    def column(self, name: str) -> pa.ChunkedArray:
        return pa.chunked_array([chunk.cells(name) for chunk in self._chunks], pa.string())

    def rows(self, start: int, end: int) -> list[_Row]:
        start = max(start, 0)
        columns = [self.column(name)[start:end].to_pylist() for name in self.names]
        return [self._row(at, cells) for at, cells in enumerate(zip(*columns, strict=True), start)]

    def rows_at(self, places: np.ndarray) -> list[_Row]:
        columns = [self.column(name).take(places).to_pylist() for name in self.names]
        return [self._row(at, cells) for at, *cells in zip(places.tolist(), *columns, strict=True)]

    def _row(self, at: int, values: Sequence[str | None]) -> _Row:
        cells = {name: text for name, value in zip(self.names, values, strict=True) if (text := (value or "").strip())}
        numbers = {name: text for name, text in cells.items() if _NUMBER.fullmatch(text) and not _DATE.fullmatch(text)}
        return _Row(at, {name: text for name, text in cells.items() if name not in numbers}, numbers)

    def amounts(self, name: str) -> np.ndarray:
        """Under the decimal mark with which more of them can be read. What is no number is 0."""
        if name not in self._amounts:
            texts = trimmed(pc.replace_substring_regex(self.column(name).combine_chunks(), r"\p{Sc}|[A-Z]{3}", ""))
            readings = (parse_numbers(texts, pa.float64(), NumberSpelling(mark)) for mark in ".,")
            self._amounts[name] = np.asarray(min(readings, key=lambda numbers: numbers.null_count).fill_null(0))
        return self._amounts[name]

    def largest(self, row: _Row) -> str:
        """A count, as in a column of quantities, is often a sum by chance."""
        return max(row.numbers, key=lambda name: abs(self.amounts(name)[row.at]))

    def sum(self, name: str, without: set[int]) -> float:
        return float(self.amounts(name).sum() - self.amounts(name)[sorted(without)].sum())


def _agree(stated: float, found: float | np.ndarray) -> np.ndarray:
    # The rows may have been rounded after they were added up.
    return np.asarray(stated != 0 and np.abs(stated - found) <= abs(stated) / 100_000 + 0.005 * (abs(stated) > 10))


def _named_totals(table: _Table) -> Iterator[int]:
    """Rows that say Total, and hold the sum of the rows back to, or on to, another such row or an end of the file."""
    says = (pc.match_substring_regex(table.column(name), _SAYS_TOTAL).fill_null(False) for name in table.names)
    places = np.flatnonzero(functools.reduce(pc.or_, says).to_numpy(zero_copy_only=False))
    bounds = np.concatenate([[-1], places, [table.size]])

    @functools.cache
    def running(name: str) -> np.ndarray:
        amounts = table.amounts(name).copy()
        amounts[places] = 0
        return np.asarray(np.concatenate([[0], np.cumsum(amounts), [amounts.sum()]])[bounds + 1])

    for index, row in enumerate(table.rows_at(places), 1):
        near = np.r_[0, max(index - _NESTED_GROUPS, 0) : index, index + 1, len(bounds) - 1]
        if not row.is_called(_ENDS_IN_TOTAL):  # Such as a company that is called Total: one equal row is no proof.
            near = near[np.abs(bounds[near] - row.at) - np.abs(near - index) > 1]
        for name in row.numbers if row.is_called(_IS_TOTAL) or not row.numbers else [table.largest(row)]:
            spans = (running(name)[index] - running(name)[near]) * np.sign(index - near)
            if _agree(table.amounts(name)[row.at], spans).any():
                yield row.at
                break


def _closing_totals(table: _Table, closing: Sequence[_Row], known: set[int]) -> Iterator[int]:
    """The last rows need less proof. Averages and counts beside them are no rows either."""
    statistics = [row.at for row in itertools.takewhile(lambda row: row.is_called(_STATISTIC), reversed(closing))]
    found = False
    for row in reversed(closing[: len(closing) - len(statistics)]):
        if not (row.at in known or _is_a_closing_total(table, row, known | set(range(row.at, table.size)))):
            break
        found = True
        yield row.at
    yield from statistics if found else ()


def _is_a_closing_total(table: _Table, row: _Row, others: set[int]) -> bool:
    first, *rest = row.labels.values() or [""]
    if any(re.search(r"[^\W\d]{4}|[\d@]", text) for text in rest):
        return False
    if _IS_TOTAL.fullmatch(first):
        return True
    if re.search(r"\d", first) and not re.search(_SAYS_TOTAL, first):
        return False
    above = [each for each in table.rows(row.at - 20, row.at) if each.numbers]

    def is_unlike(name: str) -> bool:
        cells = [(each.labels | each.numbers).get(name) for each in above if each.at not in others]
        if name in row.labels:
            return all(re.search(r"\d", text or "") for text in cells)
        return name not in row.numbers and all(cells) and (bool(first) or name == table.names[0])

    if not above or not any(map(is_unlike, table.names)):
        return False
    if _ENDS_IN_TOTAL.fullmatch(first):
        return True
    name = table.largest(row)
    if not table.is_whole:
        return bool(abs(table.amounts(name)[row.at]) >= abs(table.sum(name, others)))
    return len(above) > 1 and bool(_agree(table.amounts(name)[row.at], table.sum(name, others)))


def _require_no_hidden_subtotals(table: _Table, last: _Row, totals: set[int]) -> None:
    name = table.largest(last)
    times = (n for n in (2, 3, 4) if _agree(n * table.amounts(name)[last.at], table.sum(name, totals)))
    if last.is_called(re.compile(r"(?i)(grand total|total|gesamtergebnis):?")) and len(totals) == 1 and any(times):
        raise Unreadable(
            f"Its rows add up to a multiple of its own total in {name}, as a pivot table's do with a row for each "
            "group. Export the plain rows."
        )
