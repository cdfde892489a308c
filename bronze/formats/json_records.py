"""JSON Lines and JSON arrays."""

import io
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from sluice.bronze.formats.json_chunks import Record, chunks_of, chunks_of_parsed
from sluice.bronze.formats.json_text import DECODER, Object, written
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

NO_OBJECT = "It holds no JSON object. Deliver one object per line, or an array of objects."
_GAP = re.compile(r"[\s,]*")
_NEXT_OBJECT = re.compile(r"[\s,]*(?=\{)")
_WRAPPER_DEPTH = 3


def read_json(text: bytes, reading: Reading, expected: Expected) -> Source:
    if reading.records or spans_lines(text):
        records = _values(text.decode())
        records = _unwrapped(records, reading.records) if reading.records else _not_wrapped(records, expected)
        source = _source(list(chunks_of_parsed(records, {})))
    else:
        source = read_lines(text, expected)
    chunks = list(source.chunks(None))
    if chunks and all(chunk.malformed is not None and not chunk.malformed.null_count for chunk in chunks):
        raise Unreadable(NO_OBJECT)
    return replace(source, reading={"records": reading.records} if reading.records else {})


def read_lines(text: bytes, expected: Expected | None) -> Source:
    """Of a file or a shard. Only a file's start has `expected`, by which a wrapper is told."""
    if expected:
        next(_not_wrapped(_objects_in(enumerate(io.BytesIO(text), 1)), expected), None)
    content = np.frombuffer(text, np.uint8)[:-1]
    breaks = (np.flatnonzero(content[at : at + 2**24] == ord("\n")) + at + 1 for at in range(0, len(content), 2**24))
    offsets = np.concatenate([[0], *breaks, [len(text)]])
    lines = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, [None, *map(pa.py_buffer, (offsets, text))])

    def parsed(places: np.ndarray) -> Iterator[Record]:
        return _of_bounded_size(_objects_in(zip((places + 1).tolist(), lines.take(places).to_pylist(), strict=True)))

    return _source(list(_numbered_apart(chunks_of(lines, np.arange(1, len(lines) + 1), parsed))))


def spans_lines(text: bytes) -> bool:
    return bool(re.match(rb"\s*(\[\s*(\{|\]\s*$)|\{[ \t]*\r?\n|\{[^\n]*[\[{][ \t]*\r?\n[ \t]+[\"{])", text))


def _source(chunks: list[Chunk]) -> Source:
    return Source(None, lambda _: chunks, list(dict.fromkeys(name for chunk in chunks for name in chunk.columns)))


def _objects_in(lines: Iterable[tuple[int, bytes]]) -> Iterator[Record]:
    for number, raw in lines:
        line, start = raw.decode().strip(), 0
        while line:
            try:
                value, end = DECODER.raw_decode(line, start)
            except (ValueError, RecursionError):
                value, end = None, len(line)
            if end == len(line) or type(value) is not Object or not (gap := _NEXT_OBJECT.match(line, end)):
                yield number, line[start:], value if line[end:] in ("", ",") else None
                break
            yield number, line[start:end], value
            start = gap.end()


def _numbered_apart(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Objects that share a line are numbered as if each had its own."""
    last = extra = 0
    for chunk in chunks:
        lines = chunk.lines.to_numpy()
        extras = extra + np.cumsum(np.diff(lines, prepend=last) == 0)
        last, extra = lines[-1], extras[-1]
        yield replace(chunk, lines=pa.array(lines + extras))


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
