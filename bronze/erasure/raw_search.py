"""Searching the parts of a file that give no rows: titles, other sheets, wrappers, and all of one that was refused."""

import io
import zipfile
import zlib

import pyarrow as pa

from sluice.bronze.formats.cells import about_cells, is_cells
from sluice.bronze.formats.packed import ZIP, decompressed
from sluice.bronze.formats.records import MAX_TEXT_BYTES, Unreadable
from sluice.bronze.values.conversion import as_text
from sluice.lakehouse.contract.model import Reading
from sluice.lakehouse.erasure.erased import Erased
from sluice.lakehouse.erasure.fingerprints import Fingerprints
from sluice.lakehouse.tables.arrays import flat
from sluice.lakehouse.tables.data_files import batches, open_parquet

_HEAD_BYTES, _BLOCK_BYTES, _OVERLAP_BYTES = 2**16, 2**23, 2**12
# The kinds whose text cannot be searched: older workbooks, PDF, bzip2, xz, Avro.
_OPAQUE = (b"\xd0\xcf\x11\xe0", b"%PDF", b"BZh", b"\xfd7zXZ", b"Obj\x01")


def may_hold(file: pa.NativeFile, erased: Erased, reading: Reading, has_rows: bool) -> bool:
    """If it `has_rows`, those are searched elsewhere. What cannot be unpacked may hold anything."""
    if is_cells(file) and has_rows:
        return bool(erased.traces.loose.within(pa.array([about_cells(file)]))[0])
    try:
        return _may_hold(file, erased.everyone, reading.encoding, has_rows and not reading.records, 0)
    except (Unreadable, zipfile.BadZipFile, zlib.error, pa.ArrowException, EOFError, RuntimeError, ValueError):
        return True


def _may_hold(file: pa.NativeFile, values: Fingerprints, encoding: str | None, has_rows: bool, depth: int) -> bool:
    file = decompressed(file)
    start = file.read_at(8, 0) if file.size() else b""
    if start.startswith(_OPAQUE) or depth > 2:
        return True
    if start.startswith(b"PAR1"):
        rows = () if has_rows else batches(open_parquet(file))
        return any(values.within(as_text(flat(column))).any() for each in rows for column in each.columns)
    if start.startswith(ZIP):
        with zipfile.ZipFile(io.BytesIO(file.read_at(file.size(), 0))) as archive:
            if sum(each.file_size for each in archive.infolist()) > MAX_TEXT_BYTES:
                return True
            members = (pa.BufferReader(archive.read(each)) for each in archive.infolist())
            is_named = values.loose.within(pa.array(archive.namelist(), pa.string())).any()
            return bool(is_named) or any(_may_hold(each, values, encoding, False, depth + 1) for each in members)
    size = min(file.size(), _HEAD_BYTES) if has_rows else file.size()
    for at in range(0, size, _BLOCK_BYTES):
        block = file.read_at(min(_BLOCK_BYTES + _OVERLAP_BYTES, size - at), at)
        codec = "utf-16" if start[:2] in (b"\xff\xfe", b"\xfe\xff") else encoding or "cp1252"
        readings = (
            [block] if block.isascii() and b"\0" not in block else [block, block.decode(codec, "replace").encode()]
        )
        if values.within(pa.array(readings)).any():
            return True
    return False
