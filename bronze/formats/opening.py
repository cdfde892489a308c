"""Telling what a file is, from its first bytes and its name, and handing it to its reader."""

import codecs
import hashlib
import re
from dataclasses import replace

import pyarrow as pa
from charset_normalizer import from_bytes

from sluice.bronze.formats.cells import is_cells, read_cells
from sluice.bronze.formats.delimited import read_delimited
from sluice.bronze.formats.json_records import read_json
from sluice.bronze.formats.packed import ZIP, decompressed, members
from sluice.bronze.formats.parquet import read_parquet_source
from sluice.bronze.formats.records import MAX_TEXT_BYTES, Expected, Source, Unreadable, too_large
from sluice.lakehouse.contract.model import Reading

_EXCEL_97 = b"\xd0\xcf\x11\xe0"
_OTHER_FORMATS = {
    b"%PDF": "a PDF",
    b"PK\x05\x06": "a zip archive that holds no file",
    b"BZh9": "packed with bzip2",
    b"\xfd7zXZ": "packed with xz",
    b"Obj\x01": "an Avro file",
}
_PARQUET = (".parquet", ".parq", ".pq")
MIXED = "It mixes UTF-8 with another encoding, or is cut short. Save all of it as UTF-8."
_EMPTY = "It is empty, as a failed export leaves it. Export it again."
_PAGE = "It is an XML or HTML page, such as the error page of a failed download. Fetch the file again."
_MARKUP = re.compile(rb"\s*<(\?xml|!doctype|html|head|body|error)", re.IGNORECASE)
_BOMS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
# charset-normalizer tries these codecs only on a file with a BOM, or not at all.
_WITHOUT_BOM = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}
# A UTF-8 letter or dash, seen as Windows-1252.
_MISREAD_UTF8 = re.compile("[\xc2\xc3][\xa0-\xbf]|\xe2\u20ac")


def open_sources(file: pa.NativeFile, name: str, reading: Reading, expected: Expected) -> list[Source]:
    """One, unless the file is a zip archive of several."""
    if is_cells(file):
        return read_cells(file, reading, expected)
    file = decompressed(file)
    if not file.size() or file.read_at(4, 0) != ZIP or (inside := members(file)) is None:
        return [_open(file, name, reading, expected)]
    sources = []
    for member, content in inside.items():
        try:
            if (content := decompressed(content)).size() and content.read_at(4, 0) == ZIP and members(content):
                raise Unreadable("It is a zip archive within another. Unpack it first.")
            digest = hashlib.sha256(content.read_at(content.size(), 0)).hexdigest()
            sources.append(replace(_open(content, member, reading, expected), member=member, member_digest=digest))
        except Unreadable as error:
            error.args = (f"{member} in it cannot be read. {error}",)
            raise
    return sources


def _open(file: pa.NativeFile, name: str, reading: Reading, expected: Expected) -> Source:
    start, name = file.read_at(1024, 0) if file.size() else b"", _plain_name(name)
    if not start:
        raise Unreadable(_EMPTY)
    if start.startswith(b"PAR1"):
        return read_parquet_source(file, expected)
    for magic, kind in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise Unreadable(f"It is {kind}. Deliver CSV, TSV, JSON, xlsx or Parquet, plain or in gzip, zstd or zip.")
    if name.endswith(_PARQUET):
        raise Unreadable(_PAGE if _MARKUP.match(start) else "It is named Parquet, but is not. Fetch the file again.")
    if file.size() > MAX_TEXT_BYTES:
        raise too_large()
    if start.startswith((ZIP, _EXCEL_97)):
        from sluice.bronze.formats.workbook import read_workbook

        return read_workbook(file.read_at(file.size(), 0), reading, expected)
    text, notes = as_utf8(file, reading)
    if _MARKUP.match(text):
        raise Unreadable(_PAGE)
    if not re.search(rb"\S", text):
        raise Unreadable(_EMPTY)
    source = (read_json if is_json(text, name) else read_delimited)(text, reading, expected)
    source.notes.extend(notes)
    return source


def _plain_name(name: str) -> str:
    return re.sub(r"\.(gz|zstd?)$", "", name.lower())


def is_json(text: bytes, name: str) -> bool:
    return _plain_name(name).endswith((".json", ".jsonl", ".ndjson")) or bool(re.match(rb'\s*(\[\s*)?\{\s*"', text))


def is_plain_text(start: bytes, name: str) -> bool:
    is_another = start.startswith((b"PAR1", ZIP, _EXCEL_97, *_OTHER_FORMATS)) or _plain_name(name).endswith(_PARQUET)
    return not (is_another or _MARKUP.match(start)) and bool(start.strip(b"\0 \t\r\n"))


def as_utf8(file: pa.NativeFile, reading: Reading) -> tuple[bytes, list[str]]:
    """The text in UTF-8, with one kind of line end."""
    allowed = [reading.encoding] if reading.encoding else ["utf-8", "windows-1252"]
    # With no sample to score, the first candidate that decodes every byte wins. The scores are made for prose: they
    # turn down tables of codes and symbols, and can rank Windows-1252 above valid UTF-8.
    match = from_bytes(
        file.read_at(file.size(), 0),
        cp_isolation=["utf-16", "utf-32", *(_WITHOUT_BOM.get(name, name) for name in allowed)],
        steps=1,
        chunk_size=0,
        preemptive_behaviour=False,
    ).best()
    if match is not None and match.raw.startswith(_BOMS) and not match.bom:
        raise Unreadable(f"It is not text in {' or '.join(allowed)}, by its byte order mark. Save all of it as UTF-8.")
    # UTF-16 without a BOM decodes as UTF-8 that is half NULs.
    if match is None or str(match).count("\0", 0, 200) > 20:
        raise Unreadable(f"It is not text in {' or '.join(allowed)}. Save it as UTF-8, or set read.encoding.")
    text, notes = str(match), []
    if match.encoding == "cp1252" and not reading.encoding:
        if _MISREAD_UTF8.search(text):
            raise Unreadable(MIXED)
        notes.append("It is not UTF-8, and was read as Windows-1252. For another encoding, set read.encoding.")
    del match  # It holds the file's bytes.
    content = text.encode()
    del text
    return (content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content), notes
