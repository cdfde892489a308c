"""JSON Lines and JSON arrays."""

import io
import itertools
import operator
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from sluice.bronze.formats.json_text import DECODER, Number, Object, as_cell, written
from sluice.bronze.formats.records import (
    MAX_LINE_BYTES,
    MAX_NESTING,
    Chunk,
    Expected,
    NeedsSetting,
    Source,
    Unreadable,
    line_too_long,
)
from sluice.lakehouse.contract.model import Reading, name_key
from sluice.lakehouse.contract.references import MAX_COLUMNS
from sluice.lakehouse.tables.lake import MALFORMED

NO_OBJECT = "It holds no JSON object. Deliver one object per line, or an array of objects."
_CHUNK_RECORDS = 50_000
_CHUNK_CELLS = 2_000_000
_GAP = re.compile(r"[\s,]*")
_NEXT_OBJECT = re.compile(r"[\s,]*(?=\{)")
_WRAPPER_DEPTH = 3
_LONE_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


_FLAT = frozenset((str, Number, type(None)))

Row = tuple[tuple[str, ...], Sequence[str | None]]  # names and cells
Record = tuple[int, str, Any]  # its line, its text, and its value or None


def read_json(text: bytes, reading: Reading, expected: Expected) -> Source:
    records = _values(text.decode()) if spans_lines(text) or reading.records else _lines(text)
    source = _source(_unwrapped(records, reading.records) if reading.records else _not_wrapped(records, expected))
    chunks = list(source.chunks(None))
    if chunks and all(chunk.malformed is not None and not chunk.malformed.null_count for chunk in chunks):
        raise Unreadable(NO_OBJECT)
    return replace(source, reading={"records": reading.records} if reading.records else {})


def read_lines(text: bytes, expected: Expected | None) -> Source:
    """Of a shard. Only the file's first has `expected`, by which a wrapper is told."""
    return _source(_not_wrapped(_lines(text), expected) if expected else _of_bounded_size(_lines(text)))


def spans_lines(text: bytes) -> bool:
    return bool(re.match(rb"\s*(\[\s*(\{|\]\s*$)|\{[ \t]*\r?\n|\{[^\n]*[\[{][ \t]*\r?\n[ \t]+[\"{])", text))


def _source(records: Iterable[Record]) -> Source:
    chunks = list(chunks_of(records))
    return Source(None, lambda _: chunks, list(dict.fromkeys(name for chunk in chunks for name in chunk.columns)))


def _lines(text: bytes) -> Iterator[Record]:
    """Objects that share a line are numbered as if each had its own."""
    extra = 0
    for number, raw in enumerate(io.BytesIO(text), 1):
        line, start = raw.decode().strip(), 0
        while line:
            try:
                value, end = DECODER.raw_decode(line, start)
            except (ValueError, RecursionError):
                value, end = None, len(line)
            if end == len(line) or type(value) is not Object or not (gap := _NEXT_OBJECT.match(line, end)):
                yield number + extra, line[start:], value if line[end:] in ("", ",") else None
                break
            yield number + extra, line[start:end], value
            start, extra = gap.end(), extra + 1


def _unwrapped(wrappers: Iterable[Record], path: str) -> Iterator[Record]:
    number = 0
    for _, _, value in wrappers:
        for name in path.split("."):
            fields = value if type(value) is Object else ()
            found = [item for key, item in fields if name_key(key) == name_key(name)]
            value = found[0] if len(found) == 1 else None
        if not isinstance(value, list):
            raise Unreadable(f"It has no array {path}, as a failed request leaves it. Fetch it, or mend read.records.")
        for item in value:
            number += 1
            try:
                yield number, written(item, 0).encode(errors="backslashreplace").decode(), item
            except ValueError:
                raise Unreadable(f"Record {number:,} is nested over {MAX_NESTING} levels. Flatten it.") from None


def _not_wrapped(records: Iterator[Record], expected: Expected) -> Iterator[Record]:
    """A wrapper would pass for one row, with most of its columns empty."""
    first = list(itertools.islice(records, 2))
    for _, _, value in first:
        if type(value) is Object and (arrays := dict(_arrays(value, "", expected))):
            path = max(arrays, key=arrays.__getitem__)
            own = expected.score([key for key, item in value if not isinstance(item, list | Object)])
            # Without a contract, many records with fields of their own are rows, whatever arrays they hold.
            if arrays[path] > own if expected.names else len(first) == 1 or not own:
                message = f"Its records lie inside a wrapper. Set read.records to {path} in the contract."
                raise NeedsSetting(message, "records", path, f"Its rows are the records in {path}, without the rest.")
    yield from _of_bounded_size(itertools.chain(first, records))


def _of_bounded_size(records: Iterable[Record]) -> Iterator[Record]:
    for record in records:
        if len(record[1]) > MAX_LINE_BYTES:
            raise line_too_long(record[0])
        yield record


def _arrays(value: Object, prefix: str, expected: Expected) -> Iterator[tuple[str, float]]:
    """The path of each array of objects that is no column, and how well their fields fit."""
    for key, item in value:
        if expected.names and not prefix and expected.score([key]):
            continue
        if type(item) is Object and prefix.count(".") < _WRAPPER_DEPTH:
            yield from _arrays(item, f"{prefix}{key}.", expected)
        elif isinstance(item, list) and (objects := [each for each in item[:100] if type(each) is Object]):
            yield prefix + key, expected.score(list({name for each in objects for name, _ in each}))


def _values(text: str) -> Iterator[Record]:
    """The items of an array, or objects that follow each other over many lines. They are numbered from 1."""
    at = number = 0
    is_open = False
    while (at := _GAP.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        if text[at] == ("]" if is_open else "["):
            at, is_open = at + 1, not is_open
            continue
        try:
            value, end = DECODER.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            line = getattr(error, "lineno", None) or text.count("\n", 0, at) + 1
            raise Unreadable(f"Its JSON is broken, cut short or too deep at line {line:,}. Export it again.") from None
        number += 1
        yield number, text[at:end], value
        at = end
    if is_open:
        raise Unreadable("Its JSON array is cut short: the closing bracket is missing. Fetch the file again.")


def chunks_of(records: Iterable[Record]) -> Iterator[Chunk]:
    spellings: dict[str, str] = {}
    shapes: dict[tuple[str, ...], tuple[str, ...] | None] = {}
    rows: list[Row] = []
    lines: list[int] = []
    names: set[str] = set()
    for line, text, value in records:
        try:
            if type(value) is not Object or ("\\u" in text and _LONE_SURROGATE.search(text) and not _encodes(value)):
                raise ValueError
            keys, cells = zip(*value, strict=True) if value else ((), ())
            if keys not in shapes:
                shapes[keys] = _column_names(keys, spellings)
                names.update(shapes[keys] or ())
            if (columns := shapes[keys]) is None:
                raise ValueError
            is_flat = _FLAT.issuperset(map(type, cells))
            rows.append((columns, cells if is_flat else [c if isinstance(c, str) else as_cell(c) for c in cells]))
        except (ValueError, RecursionError):
            rows.append(((MALFORMED,), (text,)))
        lines.append(line)
        if len(rows) >= _CHUNK_RECORDS or len(rows) * len(names) > _CHUNK_CELLS or len(names) > MAX_COLUMNS:
            yield _chunk(rows, lines, names)
            rows, lines, names, shapes = [], [], set(), {}
    if rows:
        yield _chunk(rows, lines, names)


def _column_names(keys: tuple[str, ...], spellings: dict[str, str]) -> tuple[str, ...] | None:
    """A field has one name throughout a file, however records spell it. None if a record gives one twice."""
    if len(keys) > MAX_COLUMNS:
        return None
    names = tuple(spellings.setdefault(name_key(key), f"{key}#" if key == MALFORMED else key) for key in keys)
    return names if len(set(names)) == len(names) else None


def _chunk(rows: list[Row], lines: list[int], names: set[str]) -> Chunk:
    columns: dict[str, list[str | None]] = {name: [None] * len(rows) for name in (*names, MALFORMED)}
    start = 0
    for shape, alike in itertools.groupby(rows, operator.itemgetter(0)):
        records = [cells for _, cells in alike]
        for name, cells in zip(shape, zip(*records, strict=True), strict=True):
            columns[name][start : start + len(records)] = cells
        start += len(records)

    def column(name: str) -> pa.Array:
        return pa.array(columns[name], pa.string())

    return Chunk({name: column(name) for name in sorted(names)}, pa.array(lines, pa.int64()), column(MALFORMED))


def _encodes(value: Any) -> bool:
    try:
        written(value, 0).encode()
    except UnicodeEncodeError:
        return False
    return True
