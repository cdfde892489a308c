"""gzip, zstd and zip. What they hold is measured before it is kept, so that a small file cannot fill the memory."""

import io
import os
import re
import zipfile
import zlib

import pyarrow as pa

from sluice.bronze.formats.records import MAX_TEXT_BYTES, Unreadable, too_large

ZIP = b"PK\x03\x04"
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}
_JUNK = re.compile(r"(^|/)(__MACOSX/|\._|\.DS_Store$|_?SUCCESS$|Thumbs\.db$|desktop\.ini$)|\.(crc|md5|sha256)$")
_REMARK = re.compile(r"(read_?me|licen[cs]e|manifest)\b", re.IGNORECASE)


def codec_of(file: pa.NativeFile) -> str | None:
    start = file.read_at(4, 0) if file.size() else b""
    return next((name for magic, name in _CODECS.items() if start.startswith(magic)), None)


def decompressed(file: pa.NativeFile) -> pa.NativeFile:
    if not (codec := codec_of(file)):
        return file
    packed, size, block = _whole(file), 0, bytearray(2**20)
    try:
        with pa.CompressedInputStream(pa.BufferReader(packed), codec) as stream:
            while read := stream.readinto(block):
                if (size := size + read) > MAX_TEXT_BYTES:
                    raise too_large()
        with pa.CompressedInputStream(pa.BufferReader(packed), codec) as stream:
            return pa.BufferReader(stream.read_buffer(size))
    except OSError:
        raise Unreadable(f"Its {codec} stream is damaged or cut short. Fetch the file again.") from None


def members(file: pa.NativeFile) -> dict[str, pa.NativeFile] | None:
    """The files in a zip archive, by name. None if it is a workbook."""
    try:
        with zipfile.ZipFile(io.BytesIO(_whole(file))) as archive:
            if sum(each.file_size for each in archive.infolist()) > MAX_TEXT_BYTES:
                raise too_large()
            if _WORKBOOK_PARTS.intersection(archive.namelist()):
                return None
            found = [each for each in archive.infolist() if not each.is_dir() and not _JUNK.search(each.filename)]
            # A remark is of another kind than the files with rows. license.csv may well be one of those.
            kinds = {_kind(each.filename) for each in found if not _REMARK.match(os.path.basename(each.filename))}
            found = [each for each in found if _kind(each.filename) in kinds] or found
            _require_one_kind([each.filename for each in found])
            return {each.filename: pa.BufferReader(archive.read(each)) for each in sorted(found, key=_name)}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError):
        raise Unreadable("It is a zip archive or a workbook that is damaged or cut short. Fetch it again.") from None
    except RuntimeError:
        raise Unreadable("It is a zip archive with a password, or packed in a rare way. Unpack it first.") from None


def _kind(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def _name(member: zipfile.ZipInfo) -> str:
    return member.filename


def _require_one_kind(names: list[str]) -> None:
    """A CSV file and a workbook side by side mostly hold the same rows."""
    if not names:
        raise Unreadable("It is a zip archive that holds no file. Export it again.")
    if len(set(map(_kind, names))) > 1 or len(set(names)) < len(names):
        raise Unreadable("It is a zip archive with files of several kinds, or two of one name. Unpack those with rows.")


def _whole(file: pa.NativeFile) -> bytes:
    if file.size() > MAX_TEXT_BYTES:
        raise too_large()
    return bytes(file.read_at(file.size(), 0))
