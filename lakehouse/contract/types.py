"""Column types, in the contract's words and in Arrow's."""

import re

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
_DECIMAL = re.compile(r"decimal\((\d+),(\d+)\)")


def canonical_type(text: str) -> str:
    name = re.sub(r"\s", "", text).lower()
    name = _SYNONYMS.get(name, name)
    if decimal := _DECIMAL.fullmatch(name):
        if not 1 <= int(decimal[1]) <= 38 or int(decimal[2]) > int(decimal[1]):
            raise ValueError(f"{name} needs a precision of 1 to 38, and a scale no greater than that.")
    elif name.startswith("decimal"):
        raise ValueError('Give a decimal its precision and scale, in quotes inside braces: {type: "decimal(18,2)"}.')
    elif name not in _ARROW:
        raise ValueError(f"Unknown type {text}.{did_you_mean(name, _ARROW)} Types: {', '.join(_ARROW)}, decimal(p,s).")
    return name


def arrow_type(name: str) -> pa.DataType:
    decimal = _DECIMAL.fullmatch(name)
    return pa.decimal128(int(decimal[1]), int(decimal[2])) if decimal else _ARROW[name]


def sql_type(kind: pa.DataType) -> str:
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    return next((name for name, known in _ARROW.items() if known == kind), str(kind))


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
