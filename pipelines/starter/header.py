"""Finding the header, the sheet or the records of a file when no contract says what it holds."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

from sluice.bronze.formats.opening import open_sources
from sluice.bronze.formats.records import Expected, NeedsSetting, Source, Unreadable, distinct_names
from sluice.bronze.formats.shards import first_part
from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import Reading
from sluice.lakehouse.wording import counted
from sluice.pipelines.starter import meanings

_VALUE = re.compile(r"(?!(19|20)\d\d$)[-+($€£]*\d[\d.,:/ TZ+-]*[)%€]?")  # a number or a date, but not a year
_PAGING = re.compile(r"(per|next|has|total)?_?(page|pages|more|next|cursor|offset|limit|count)(_?(size|token))?", re.I)


def open_sample(uri: str) -> list[Source]:
    """`reading` of each holds only the settings that a contract must state."""
    try:
        return [replace(each, reading=_without_sheet(each)) for each in _opened(uri, Reading())]
    except NeedsSetting as needed:
        sources = _opened(uri, Reading.model_validate({needed.key: needed.value}))
        sources[0].notes.append(needed.left_out)
        return sources


def _without_sheet(source: Source) -> dict[str, str | bool]:
    return {key: value for key, value in source.reading.items() if key != "sheet"}


def _opened(uri: str, reading: Reading) -> list[Source]:
    """The reader shows its scorer one line at a time. Which is the header is known only once all have been seen."""
    seen: list[list[str]] = []

    def names_in(cells: Sequence[str]) -> float:
        seen.append(_trimmed(cells))
        return len({cell for cell in seen[-1] if cell and not _VALUE.fullmatch(cell) and not _PAGING.fullmatch(cell)})

    sources = open_sources(first_part(storage.open_file(uri), uri), uri, reading, Expected(names_in))
    lines = [cells for cells in seen if any(cells)]
    if sources[0].names is None or not lines:
        return sources
    header = _header(lines)
    at = lines.index(header)
    wide = [cells for cells in lines[at:] if len(cells) == len(header)]
    # A preamble may be as wide as the rows, with the names below it.
    later = (cells for n, cells in enumerate(wide[1:10], 1) if _has_only_names(cells) and _votes(cells, wide[n:]) < 0)
    if names := header if not _is_a_row(header, wide) else next(later, None):
        if sources[0].names != distinct_names(names):
            expected = Expected(lambda cells: sorted(_trimmed(cells)) == sorted(names))
            sources = open_sources(first_part(storage.open_file(uri), uri), uri, reading, expected)
        if len(wide) > 1 and not _votes(names, wide) and not any(map(meanings.is_a_usual_name, names)):
            sources[0].notes.append(
                "Its first line was taken for the header. If it is a row, set read.header to false."
            )
        return sources
    width = max(len(cells) for cells in lines if 2 * len(cells) < 3 * len(header))
    for above in (list(filter(None, cells)) for cells in lines[:at]):
        if len(above) > 1 and _has_only_names(above):
            raise Unreadable(
                f"Its header has {counted(len(above), 'name')}, and its rows have {len(header):,} cells. "
                "Give each column a name."
            )
    expected = Expected(lambda _: 0, [f"column_{number}" for number in range(1, width + 1)], len(header))
    sources = open_sources(
        first_part(storage.open_file(uri), uri), uri, reading.model_copy(update={"header": False}), expected
    )
    note = "Its first line looks like a row, so it is read without a header. Give the columns names of your own."
    return [replace(each, reading=each.reading | {"header": False}, notes=[*each.notes, note]) for each in sources]


def _header(lines: list[list[str]]) -> list[str]:
    """The first line that is as wide as the rows. A title is narrower, also when it is padded with separators."""
    spans = [(max(at for at, cell in enumerate(cells, 1) if cell), len(cells)) for cells in lines]
    support = {width: sum(filled <= width <= split for filled, split in spans) for width, _ in spans}
    best = max((count for width, count in support.items() if width > 1), default=0)
    if 4 * best < support.get(1, 0):
        return lines[0]  # One column, with a separator in a value here and there.
    wide = (cells for cells, (width, _) in zip(lines, spans, strict=True) if width > 1 and 2 * support[width] >= best)
    return next(wide, lines[0])


def _is_a_row(first: list[str], rows: list[list[str]]) -> bool:
    if votes := _votes(first, rows):
        return votes > 0
    # Names of people or places, like those below them.
    are_proper = all(map(str.istitle, filter(None, (cell for cells in rows for cell in cells))))
    return 3 * sum(bool(_VALUE.fullmatch(cell)) for cell in first) >= len(first) or (
        len(rows) > 1 and are_proper and not any(map(meanings.is_a_usual_name, first))
    )


def _has_only_names(cells: list[str]) -> bool:
    return all(cells) and not any(map(_VALUE.fullmatch, cells))


def _votes(first: list[str], lines: list[list[str]]) -> int:
    """The cells that are like the values below them, less those that are unlike."""
    years = [int(cell) for cell in first if re.fullmatch(r"(19|20)\d\d", cell)]
    if len(years) > 1 and all(abs(one - other) == 1 for one, other in itertools.pairwise(years)):
        return -1
    # The header may come again, also in another order.
    rows = [cells for cells in lines if sorted(map(str.lower, cells)) != sorted(map(str.lower, first))]
    votes = 0
    for cell, *below in zip(first, *rows, strict=True):
        shapes = [_shape(value) for value in below if value]
        if cell and (cell in below or (re.search(r"[\d@]", cell) and _shape(cell) in shapes)):
            votes += 1
        elif cell and shapes and 2 * sum("9" in shape or "@" in shape for shape in shapes) > len(shapes):
            votes -= 1
    return votes


def _shape(text: str) -> str:
    if re.fullmatch(r"[-+($€£ ]*\d[\d.,]*[)%€]?", text) and text.count(".") < 2:
        return "9"
    return "@" if "@" in text else re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "9", text))


def _trimmed(cells: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in cells]
