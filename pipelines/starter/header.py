"""Finding the header of a delimited file when no contract says what it holds."""

import re
from collections.abc import Sequence

from sluice.bronze.formats.opening import open_source
from sluice.bronze.formats.records import Source, Unreadable, distinct_names
from sluice.lakehouse.contract.model import Reading

_VALUE = re.compile(r"(?!(19|20)\d\d$)[-+($€£]*\d[\d.,:/ TZ+-]*[)%€]?")  # a number or a date, but not a year


def open_sample(uri: str) -> Source:
    """The reader shows its scorer one line at a time. Which is the header is known only once all have been seen."""
    seen: list[list[str]] = []

    def names_in(cells: Sequence[str]) -> float:
        seen.append(_trimmed(cells))
        return len({cell for cell in seen[-1] if cell and not _VALUE.fullmatch(cell)})

    source = open_source(uri, Reading(), names_in)
    if source.delimiter is None:
        return source
    header = _header([cells for cells in seen if any(cells)])
    if 3 * sum(bool(_VALUE.fullmatch(cell)) for cell in header) >= len(header):
        raise Unreadable("Its first row holds numbers or dates, so it seems to have no header. Add the column names.")
    if source.names == distinct_names(header):
        return source
    return open_source(uri, Reading(), lambda cells: _trimmed(cells) == header)


def _header(lines: list[list[str]]) -> list[str]:
    """The first line that is as wide as the rows. A title is narrower, also when it is padded with separators."""
    spans = [(max(at for at, cell in enumerate(cells, 1) if cell), len(cells)) for cells in lines]
    support = {width: sum(filled <= width <= split for filled, split in spans) for width, _ in spans}
    best = max((count for width, count in support.items() if width > 1), default=0)
    if 4 * best < support.get(1, 0):
        return lines[0]  # One column, with a separator in a value here and there.
    wide = (cells for cells, (width, _) in zip(lines, spans, strict=True) if width > 1 and 2 * support[width] >= best)
    return next(wide, lines[0])


def _trimmed(cells: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in cells]
