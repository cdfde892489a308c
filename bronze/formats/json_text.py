"""JSON as it was written: numbers stay text, since a double would round them, and a repeated key shows."""

import json
from typing import Any

from sluice.bronze.formats.records import MAX_NESTING


class Number(str):
    __slots__ = ()


class Object(tuple[tuple[str, Any], ...]):
    """An object's pairs."""

    __slots__ = ()


_quoted = json.JSONEncoder(ensure_ascii=False).encode  # json.dumps would make an encoder for each call.
DECODER = json.JSONDecoder(parse_float=Number, parse_int=Number, parse_constant=Number, object_pairs_hook=Object)


def decoded(text: str) -> Any:
    """What is not JSON stays text."""
    try:
        value = DECODER.decode(text)
        if "\\u" in text:
            written(value, 0).encode()  # Half of a surrogate pair fits no table.
    except (ValueError, RecursionError):
        return text
    return value


def as_cell(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else written(value, 1)


def written(value: Any, depth: int) -> str:
    if depth > MAX_NESTING:
        raise ValueError
    if (kind := type(value)) is Object:
        return "{" + ",".join([f"{_quoted(key)}:{written(item, depth + 1)}" for key, item in value]) + "}"
    if kind is list:
        return "[" + ",".join([written(item, depth + 1) for item in value]) + "]"
    return value if kind is Number else _quoted(value) if kind is str else json.dumps(value)
