"""The ways in which a malformed record may have been meant."""

import contextlib
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from sluice.bronze.formats.delimited import cells_of
from sluice.bronze.formats.json_text import DECODER, as_cell
from sluice.bronze.formats.records import Source

_MOST_WAYS = 200
_NAME, _COMMA = re.compile(r'\s*"([^"\\]*)"\s*:\s*'), re.compile(r"\s*,")


@dataclass(frozen=True)
class Way:
    """By the file's own names. A cell that is in neither was left out."""

    whole: dict[str, str | None]
    broken: dict[str, str]  # what of the record's text would fall to the cell


def ways_to_read(text: str, source: Source) -> list[Way]:
    if source.names is not None and source.delimiter:
        return _of_a_line(text, source.names, source.delimiter, str(source.reading.get("escape") or "") or None)
    return [_of_json(text)] if text.lstrip().startswith("{") else []


def _of_a_line(text: str, names: Sequence[str], delimiter: str, escape: str | None) -> list[Way]:
    """Separators were left unquoted within some cells, or some cells were left out."""
    parsed = cells_of(text, delimiter, escape)
    cells, ways = parsed or text.split(delimiter), []
    spare = len(cells) - len(names)
    choose = itertools.combinations_with_replacement if spare > 0 else itertools.combinations
    places = list(itertools.islice(choose(range(len(names)), abs(spare)), _MOST_WAYS + 1))
    for chosen in places if len(places) <= _MOST_WAYS else ():
        way, rest = Way({}, {}), iter(cells)
        for at, name in enumerate(names):
            own = list(itertools.islice(rest, 1 + chosen.count(at) * (1 if spare > 0 else -1)))
            if len(own) > 1 or (own and not parsed and '"' in own[0]):
                way.broken[name] = delimiter.join(own)
            elif own:
                way.whole[name] = own[0] or None
        ways.append(way)
    return ways


def _of_json(text: str) -> Way:
    """Its members, up to the last that another's name follows. The next may be cut, as 1,234.50 is at its comma."""
    way, at = Way({}, {}), text.index("{") + 1
    last: tuple[str, str | None] | None = None
    with contextlib.suppress(ValueError, RecursionError):
        while name := _NAME.match(text, at):
            if last:
                way.whole[last[0]] = last[1]
            last, at = None, name.start()
            value, after = DECODER.raw_decode(text, name.end())
            if not (comma := _COMMA.match(text, after)) or name[1] in way.whole:
                break
            (as_cell(value) or "").encode()  # Half of a surrogate pair fits no table.
            last, at = (name[1], as_cell(value)), comma.end()
    later = re.findall(r"""["']?([\w .-]{1,200})["']?\s*:""", text[at : at + 2**16])
    for own in (*(last[:1] if last else ()), *map(str.strip, later)):
        way.whole.pop(own, None)
        way.broken[own] = ""
    return way
