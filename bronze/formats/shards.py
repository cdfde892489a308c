"""A large CSV or JSON Lines file as shards: stretches of whole lines, each of which one task parses in memory."""

import codecs
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from sluice.bronze.formats.delimited import MAX_RECORD_LINES, Header, header_of, read_a_shard
from sluice.bronze.formats.json_records import read_lines, spans_lines
from sluice.bronze.formats.opening import as_utf8, is_json, is_plain_text
from sluice.bronze.formats.packed import codec_of
from sluice.bronze.formats.records import MAX_LINE_BYTES, MAX_TEXT_BYTES, Chunk, Expected, Source, Unreadable
from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import Reading

LARGE_BYTES, SHARD_BYTES = 64 * 2**20, 16 * 2**20
_USUAL_PACKING, _MOST_PACKING = 8, 200
_HEAD_BYTES = 2**16
_WIDE_BOMS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF32_BE: "utf-32", codecs.BOM_UTF16_LE: "utf-16"}
_WIDE_BOMS |= {codecs.BOM_UTF16_BE: "utf-16"}
_BOM_AS_LATIN = codecs.BOM_UTF8.decode("latin-1").encode()

Opener = Callable[[], pa.NativeFile]


@dataclass(frozen=True)
class Shard:
    open: Opener
    start: int
    end: int
    reading: Reading
    header: Header | None  # None for JSON Lines
    skips: int = 0  # its first lines, which end a record of the shard before


@dataclass(frozen=True)
class Parsed:
    source: Source  # whose lines are counted from the shard's start
    lines: int  # that it takes
    overrun: int  # lines of the next shard that its last record takes
    is_ascii: bool
    encoding_notes: list[str]


def is_large_text(file: pa.NativeFile, name: str, reading: Reading) -> bool:
    if file.size() * (_USUAL_PACKING if codec_of(file) else 1) <= LARGE_BYTES:
        return False
    try:
        head = _unpacked(file).read(_HEAD_BYTES)
    except OSError:
        return False
    text = head.decode(_wide_encoding(head, reading) or "latin-1", "replace").encode().removeprefix(_BOM_AS_LATIN)
    # An array or a wrapper is one value, which cannot be cut at a line.
    return is_plain_text(head, name) and not (is_json(text, name) and (reading.records or spans_lines(text)))


def first_part(file: pa.NativeFile, name: str) -> pa.NativeFile:
    """For a sample: the first lines of text that is too large to read whole."""
    if file.size() <= MAX_TEXT_BYTES // 8 or not is_large_text(file, name, Reading()):
        return file
    text = _unpacked(file).read(LARGE_BYTES)
    return file if _wide_encoding(text, Reading()) else pa.BufferReader(text[: text.rfind(b"\n") + 1])


def _unpacked(file: pa.NativeFile) -> pa.NativeFile:
    codec, stream = codec_of(file), file.get_stream(0, file.size())
    return pa.CompressedInputStream(stream, codec) if codec else stream


def _wide_encoding(head: bytes, reading: Reading) -> str | None:
    """One in which a line does not end with the byte that it ends with in ASCII."""
    stated = reading.encoding if reading.encoding and not "\n".encode(reading.encoding).endswith(b"\n") else None
    is_wide = reading.encoding and reading.encoding.startswith(("utf-16", "utf-32"))
    return next(
        (name for bom, name in _WIDE_BOMS.items() if head.startswith(bom)), reading.encoding if is_wide else stated
    )


def cut(opener: Opener, name: str, reading: Reading, expected: Expected, scratch: str) -> list[Shard]:
    file = opener()
    wide = _wide_encoding(_unpacked(file).read(4), reading)
    if wide or codec_of(file):
        _write_plainly(file, wide, uri := f"{scratch}/plain")
        opener, reading = (
            partial(storage.open_file, uri),
            reading.model_copy(update={"encoding": "utf-8"} if wide else {}),
        )
        file = opener()
    mark = b"\n" if b"\n" in file.read_at(min(file.size(), 2**20), 0) else b"\r"
    ends = [_line_end(file, at, mark) for at in range(SHARD_BYTES, file.size(), SHARD_BYTES)]
    bounds = sorted({0, *ends, file.size()})
    head, _ = as_utf8(pa.BufferReader(file.read_at(bounds[1], 0)), reading)
    header = None if is_json(head, name) else header_of(head, reading, expected)
    return [Shard(opener, start, end, reading, header) for start, end in itertools.pairwise(bounds)]


def _write_plainly(file: pa.NativeFile, encoding: str | None, uri: str) -> None:
    most, size = max(MAX_TEXT_BYTES, _MOST_PACKING * file.size()), 0
    blocks: Iterator[bytes] = iter(partial(_unpacked(file).read, SHARD_BYTES), b"")
    with storage.create(uri) as sink:
        for block in _explained(blocks, encoding):
            if (size := size + len(block)) > most:
                raise Unreadable(
                    f"It unpacks to over {_MOST_PACKING} times its size, which is the limit. Unpack it first."
                )
            sink.write(block)


def _explained(blocks: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    try:
        yield from (text.encode() for text in codecs.iterdecode(blocks, encoding)) if encoding else blocks
    except UnicodeError:
        raise Unreadable(f"It is not text in {encoding}. Save it as UTF-8, or set read.encoding.") from None
    except OSError as error:
        if error.errno or "AWS" in str(error):
            raise
        raise Unreadable("Its packed stream is damaged or cut short. Fetch the file again.") from None


def _line_end(file: pa.NativeFile, start: int, mark: bytes) -> int:
    for size in (_HEAD_BYTES, MAX_LINE_BYTES):
        if found := re.search(mark + b"\n?" * (mark == b"\r"), file.read_at(min(size, file.size() - start), start)):
            return int(start + found.end())
        if start + size >= file.size():
            return int(file.size())
    raise _too_long(start)


def _too_long(near: int) -> Unreadable:
    return Unreadable(
        f"A line after byte {near:,} is over the limit of {MAX_LINE_BYTES >> 20} MiB. Put each record on its own line."
    )


def parse(shard: Shard, expected: Expected) -> Parsed:
    file = shard.open()
    text, notes = as_utf8(pa.BufferReader(file.read_at(shard.end - shard.start, shard.start)), shard.reading)
    try:
        if shard.header is None:
            source, overrun = read_lines(text, expected if not shard.start else None), 0
            last = max((chunk.lines[-1].as_py() for chunk in source.chunks(None)), default=1)
            lines = last - 1 + text.count(b"\n", len(text.rstrip()))
        else:
            may_run_on = b'"' in text or shard.reading.escape
            more = _lines_after(file, shard) if may_run_on and shard.end < file.size() else b""
            header = shard.header if not shard.start else shard.header.before_a_shard(text + more, shard.skips)
            (source, overrun), lines = read_a_shard(text, more, header, shard.reading), text.count(b"\n")
    except Unreadable as error:
        raise _too_long(shard.start) if str(error).startswith("Line ") else Unreadable(str(error)) from None
    return Parsed(source, lines, overrun, text.isascii(), notes)


def _lines_after(file: pa.NativeFile, shard: Shard) -> bytes:
    """As many as a record may take."""
    for size in (2**19, MAX_LINE_BYTES):
        raw = file.read_at(min(size, file.size() - shard.end), shard.end)
        if (is_last := shard.end + len(raw) == file.size()) or max(map(raw.count, (b"\n", b"\r"))) > MAX_RECORD_LINES:
            break
    raw = raw if is_last else raw[: max(map(raw.rfind, (b"\n", b"\r"))) + 1]
    return as_utf8(pa.BufferReader(raw), shard.reading)[0] if raw else b""


def spill(chunks: list[Chunk], uri: str) -> None:
    with storage.create(uri) as sink:
        for chunk in chunks:
            columns = {f"c{name}": cells for name, cells in chunk.columns.items()} | {"l": chunk.lines}
            columns |= {f"s{name}": cells for name, cells in chunk.stated.items()}
            rows = pa.record_batch(columns | ({} if chunk.malformed is None else {"m": chunk.malformed}))
            with pa.ipc.new_stream(sink, rows.schema) as writer:
                writer.write_batch(rows)


def spilled(uri: str, lines_before: int) -> Iterator[Chunk]:
    file = storage.open_file(uri)
    while file.tell() < file.size():
        [rows] = pa.ipc.open_stream(file)
        columns, stated = ({n[1:]: rows[n] for n in rows.column_names if n[0] == kind} for kind in "cs")
        lines = pa.array(rows["l"].to_numpy() + lines_before)
        yield Chunk(columns, lines, rows["m"] if "m" in rows.column_names else None, stated)
