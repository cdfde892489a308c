"""Column types, in the contract's words and in Arrow's."""

import functools
import re
from collections.abc import Iterator

import pyarrow as pa

from sluice.lakehouse.errors import did_you_mean

_ARROW = {
    "string": pa.string(),
    "boolean": pa.bool_(),
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
}
_SYNONYMS = {"integer": "int", "long": "bigint", "short": "smallint", "byte": "tinyint", "bool": "boolean"}
MAX_NESTED_TYPES = 50
_NESTED_FORMS = (
    'Write array<T>, struct<name:T,...> or map<string,T>, in quotes inside braces: {type: "map<string,int>"}.'
)
_DECIMAL = re.compile(r"decimal\((\d+),(\d+)\)")


def canonical_type(text: str) -> str:
    return sql_type(arrow_type(text))


@functools.lru_cache(1000)
def arrow_type(text: str) -> pa.DataType:
    if text.count("<") > MAX_NESTED_TYPES:
        raise ValueError(f"A type holds at most {MAX_NESTED_TYPES} arrays, structs and maps.")
    if nested := re.fullmatch(r"\s*(array|struct|map)\s*<(.*)>\s*", text, re.IGNORECASE | re.DOTALL):
        return _nested_type(nested[1].lower(), _split(nested[2]))
    name = re.sub(r"\s", "", text).lower()
    name = _SYNONYMS.get(name, name)
    if decimal := _DECIMAL.fullmatch(name):
        if not 1 <= int(decimal[1]) <= 38 or int(decimal[2]) > int(decimal[1]):
            raise ValueError(f"{name} needs a precision of 1 to 38, and a scale no greater than that.")
        return pa.decimal128(int(decimal[1]), int(decimal[2]))
    if name.startswith("decimal"):
        raise ValueError('Give a decimal its precision and scale, in quotes inside braces: {type: "decimal(18,2)"}.')
    if name.startswith(("array", "struct", "map")):
        raise ValueError(_NESTED_FORMS)
    if name not in _ARROW:
        others = "decimal(p,s), array<T>, struct<name:T,...>, map<string,T>"
        raise ValueError(f"Unknown type {text}.{did_you_mean(name, _ARROW)} Types: {', '.join(_ARROW)}, {others}.")
    return _ARROW[name]


def _nested_type(kind: str, parts: list[str]) -> pa.DataType:
    if kind == "array" and len(parts) == 1:
        return pa.list_(pa.field("element", arrow_type(parts[0])))
    if kind == "map" and len(parts) == 2 and arrow_type(parts[0]) == pa.string():
        return pa.map_(pa.string(), arrow_type(parts[1]))
    fields = [found for part in parts if (found := re.fullmatch(r"\s*`?([^\W\d]\w*)`?[\s:]+(.+)", part, re.DOTALL))]
    if kind != "struct" or len(fields) < len(parts):
        raise ValueError(_NESTED_FORMS)
    if len({each[1].replace("_", "").casefold() for each in fields}) < len(fields):
        raise ValueError("Two fields of this struct would match the same name. Rename one.")
    return pa.struct((each[1], arrow_type(each[2])) for each in fields)


def _split(text: str) -> list[str]:
    """At its outermost commas."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "<(") - (character in ">)")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return parts


def sql_type(kind: pa.DataType) -> str:
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if pa.types.is_map(kind):
        return f"map<{sql_type(kind.key_type)},{sql_type(kind.item_type)}>"
    if pa.types.is_list(kind):
        return f"array<{sql_type(kind.value_type)}>"
    if pa.types.is_struct(kind):
        return f"struct<{','.join(f'`{field.name}`:{sql_type(field.type)}' for field in kind)}>"
    return next((name for name, known in _ARROW.items() if known == kind), str(kind))


def paths_in(kind: pa.DataType, path: str) -> Iterator[tuple[str, pa.DataType]]:
    """Itself, and every part of it. The elements of an array or a map have its own path."""
    yield path, kind
    if pa.types.is_struct(kind):
        yield from (each for field in kind for each in paths_in(field.type, f"{path}.{field.name}"))
    elif pa.types.is_nested(kind):
        yield from paths_in(kind.item_type if pa.types.is_map(kind) else kind.value_type, path)


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def widens(old: pa.DataType, new: pa.DataType) -> bool:
    """Whether values stored as `old` still say all that their source said when they become `new`."""
    if old in (new, pa.string()):
        return True
    if pa.types.is_integer(old) and pa.types.is_integer(new):
        return bool(new.bit_width > old.bit_width)
    if pa.types.is_decimal(new) and (pa.types.is_integer(old) or pa.types.is_decimal(old)):
        scale = getattr(old, "scale", 0)
        whole = old.precision - scale if pa.types.is_decimal(old) else len(str(2 ** (old.bit_width - 1)))
        return bool(new.scale >= scale and new.precision - new.scale >= whole)
    if new == pa.float64():
        return old in (pa.int8(), pa.int16(), pa.int32(), pa.float32())
    return bool(old == pa.date32() and new == pa.timestamp("us"))
