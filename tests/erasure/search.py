"""A search of every file under a folder, unpacked. It shares no code with Sluice."""

import gzip
import io
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq


def unpacked(content):
    yield content
    yield content.replace(b"\0", b"")
    if content.startswith(b"\x1f\x8b"):
        yield from unpacked(gzip.decompress(content))
    elif content.startswith(b"\x28\xb5\x2f\xfd"):
        yield from unpacked(pa.CompressedInputStream(pa.BufferReader(content), "zstd").read())
    elif content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for name in archive.namelist():
                yield from unpacked(archive.read(name))
    elif content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        rows = pq.ParquetFile(pa.BufferReader(content)).read()
        yield repr(rows.to_pylist()).encode()
        coded = (chunk for column in rows.columns if pa.types.is_dictionary(column.type) for chunk in column.chunks)
        yield repr([chunk.dictionary.to_pylist() for chunk in coded]).encode()


def found_in(files, values):
    """`files` are pairs of a name and its bytes."""
    wanted = [value.lower().encode() for value in values]
    return {
        (name, value.decode())
        for name, content in files
        for text in (name.encode(), *unpacked(content))
        for value in wanted
        if value in text.lower()
    }


def found_under(folder, values):
    paths = folder.rglob("*")
    return found_in(((str(p.relative_to(folder)), p.read_bytes() if p.is_file() else b"") for p in paths), values)
