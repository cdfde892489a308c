"""Which declared column a name in a file, or a part of its path, stands for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import unquote

from sluice.lakehouse.contract.model import Column, name_key

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Matcher:
    """Matches a file's names to declared columns, whatever their case, spaces or underscores."""

    def __init__(self, columns: Mapping[str, Column]) -> None:
        self._declared = {
            name_key(each): name for name, column in columns.items() for each in (name, *column.spellings)
        }

    def __call__(self, name: str) -> str | None:
        return None if name == "_malformed" else self._declared.get(name_key(name))

    def count(self, cells: Sequence[str]) -> float:
        return len({self(cell) for cell in cells if len(cell) < 500} - {None})


def folder_values(path: str) -> dict[str, str | None]:
    """What its folders of the form key=value say, as Spark and Hive write them."""
    pairs = (folder.partition("=") for folder in path.split("/")[:-1] if "=" in folder[1:])
    return {unquote(key): None if value in ("", _NO_VALUE) else unquote(value) for key, _, value in pairs}


def path_values(path: str, columns: Mapping[str, Column]) -> dict[str, str | None]:
    """By declared column."""
    match = Matcher(columns)
    found = {own: value for key, value in folder_values(path).items() if (own := match(key))}
    for name, pattern in ((name, column.from_path) for name, column in columns.items() if column.from_path):
        if fit := next(filter(None, (re.search(pattern, part) for part in _parts(path, pattern.count("/")))), None):
            found[name] = fit[1] or None
    return found


def _parts(path: str, most_slashes: int) -> Iterator[str]:
    """From the file's name upwards. A pattern spans no more folders than it spells out."""
    names = path.split("/")
    for size in range(1, most_slashes + 2):
        yield from ("/".join(names[max(end - size, 0) : end]) for end in range(len(names), 0, -1))
