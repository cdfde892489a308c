"""The ways in which a malformed record may have been meant."""

import contextlib
import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from sluice.bronze.formats.delimited import cells_of
from sluice.bronze.formats.json_text import DECODER, as_cell
from sluice.bronze.formats.records import Source

_MOST_WAYS = 200
_COLON, _END = re.compile(r"\s*:\s*"), re.compile(r"\s*[,}]\s*")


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
    """Its members, up to the first that is not whole."""
    way, at = Way({}, {}), re.match(r"\s*\{\s*", text).end()  # type: ignore[union-attr]
    with contextlib.suppress(ValueError, RecursionError):
        while at < len(text):
            name, after = DECODER.raw_decode(text, at)
            if type(name) is not str or not (colon := _COLON.match(text, after)):
                break
            value, after = DECODER.raw_decode(text, colon.end())
            if not (end := _END.match(text, after)) or name in way.whole:
                break
            cell = as_cell(value)
            json.dumps([name, cell], ensure_ascii=False).encode()  # Half of a surrogate pair fits no table.
            way.whole[name], at = cell, end.end()
    for name in re.findall(r"""["']?([\w .-]{1,200})["']?\s*:""", text[at : at + 2**16]):
        way.whole.pop(name.strip(), None)
        way.broken[name.strip()] = ""
    return way
