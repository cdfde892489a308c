"""The raw form that an erasure leaves: a file's cells as they arrived, untyped, less those that were blanked.

It is a zip archive of Parquet files, one for each chunk, and of what its reader had found out about the file.
"""

import io
import json
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from sluice.bronze.formats.records import Chunk, Expected, Source, Unreadable
from sluice.lakehouse.contract.model import Reading, digest_of, name_key
from sluice.lakehouse.tables.arrays import flat, text_bytes

_FIRST = b"sluice-cells"  # an empty member, by which it is known
_ABOUT = "about.json"
_KEPT = ("names", "text_names", "delimiter", "reading", "member", "member_digest", "spellings")
_CELL, _STATED = "cell:", "stated:"


def is_cells(file: pa.NativeFile) -> bool:
    return bool(file.size() > 64 and file.read_at(len(_FIRST), 30) == _FIRST)


def about_cells(file: pa.NativeFile) -> str:
    """All that it holds beside the cells, such as the names of its sheet and its members."""
    return json.dumps(json.loads(zipfile.ZipFile(file).read(_ABOUT)), ensure_ascii=False)


def write_cells(sink: IO[bytes], sources: Sequence[Source], reading: Reading) -> None:
    with zipfile.ZipFile(sink, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_FIRST.decode()), b"")
        about = []
        for number, source in enumerate(sources):
            names, is_ascii = list[str](), True
            for chunk in source.chunks(None):
                rows, content = _as_table(chunk), pa.BufferOutputStream()
                pq.write_table(
                    rows, content, compression="zstd", write_statistics=False, dictionary_pagesize_limit=65_536
                )
                names.append(f"{number}-{len(names)}.parquet")
                archive.writestr(zipfile.ZipInfo(names[-1]), memoryview(content.getvalue()))
                is_ascii &= all(text_bytes(flat(each)).isascii() for each in rows.columns if each.type == pa.string())
            split_by = _settings_that_fit(source, reading, is_ascii)
            about.append({name: getattr(source, name) for name in _KEPT} | {"chunks": names, "split_by": split_by})
        archive.writestr(zipfile.ZipInfo(_ABOUT), json.dumps(about))


def _as_table(chunk: Chunk) -> pa.Table:
    own = {"line": chunk.lines} | ({} if chunk.malformed is None else {"malformed": chunk.malformed})
    parts = ((_CELL, chunk.columns), (_STATED, chunk.stated))
    return pa.table(own | {prefix + name: cells for prefix, part in parts for name, cells in part.items()})


def _settings_that_fit(source: Source, reading: Reading, is_ascii: bool) -> dict[str, list[Any]]:
    """The keys of `read` that decided what its cells are, each with the values that would give the same."""
    is_delimited, is_json = source.delimiter is not None, source.names is None
    keys = ["trim", "header"] if is_delimited or "sheet" in source.reading else []
    keys += ["escape"] * is_delimited + ["records"] * is_json + ["sheet"] * ("sheet" in source.reading)
    keys += ["encoding"] * ((is_delimited or is_json) and not is_ascii)
    fitting = {key: [getattr(reading, key), source.reading.get(key, getattr(reading, key))] for key in keys}
    if "sheet" in fitting:  # Its name may have been blanked.
        fitting["sheet"] = [None, source.reading["sheet"], *filter(None, [_sheet_digest(reading)])]
    if "encoding" in fitting and not reading.encoding:
        fitting["encoding"] += ["cp1252"] if any("Windows-1252" in note for note in source.notes) else ["utf-8"]
    return fitting


def read_cells(file: pa.NativeFile, reading: Reading, expected: Expected) -> list[Source]:
    archive = zipfile.ZipFile(io.BytesIO(file.read_at(file.size(), 0)))
    return [_source(archive, about, reading, expected) for about in json.loads(archive.read(_ABOUT))]


def _source(archive: zipfile.ZipFile, about: dict[str, Any], reading: Reading, expected: Expected) -> Source:
    split_by = about["split_by"] | {"explode": [about["reading"].get("explode")]}
    for key in (key for key, fitting in split_by.items() if not _fits(reading, key, fitting)):
        raise Unreadable(f"An erasure left only its cells, as another read.{key} gave them.")
    if "header" in about["split_by"] and not reading.header and _are_moved(about["names"], expected.names):
        raise Unreadable("An erasure left only its cells, under the names that another order of columns gave them.")

    def chunks(wanted: Collection[str] | None) -> Iterable[Chunk]:
        return (_as_chunk(pq.read_table(pa.BufferReader(archive.read(name)))) for name in about["chunks"])

    return Source(chunks=chunks, **{name: about[name] for name in _KEPT})


def _fits(reading: Reading, key: str, fitting: list[Any]) -> bool:
    return getattr(reading, key) in fitting or (key == "sheet" and _sheet_digest(reading) in fitting)


def _sheet_digest(reading: Reading) -> str | None:
    return reading.sheet and digest_of(reading.sheet)


def _are_moved(then: Sequence[str], now: Sequence[str]) -> bool:
    places = {name_key(name): at for at, name in enumerate(now)}
    return any(places.get(name_key(name), at) != at for at, name in enumerate(then))


def _as_chunk(rows: pa.Table) -> Chunk:
    def part(prefix: str) -> Iterator[tuple[str, pa.Array]]:
        return ((name.removeprefix(prefix), flat(rows[name])) for name in rows.column_names if name.startswith(prefix))

    malformed = flat(rows["malformed"]) if "malformed" in rows.column_names else None
    return Chunk(dict(part(_CELL)), flat(rows["line"]), malformed, dict(part(_STATED)))
