"""Sample files as columns of untyped values."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.formats.records import Chunk, Source, Unreadable
from sluice.bronze.values.conversion import as_text, present
from sluice.lakehouse.contract.matching import folder_values
from sluice.lakehouse.contract.model import Column, name_key
from sluice.lakehouse.contract.types import is_text
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.tables.lake import MALFORMED
from sluice.lakehouse.wording import counted
from sluice.pipelines.starter.header import open_sample

MAX_ROWS = 500_000  # of each file
_TYPED = Column(type="double")  # any type but string, so that blanks count as no value


@dataclass(frozen=True)
class Sample:
    path: str
    rows: int
    names: dict[str, str]  # as the file spells them, by `name_key`
    values: dict[str, pa.Array]  # by `name_key`
    lines: pa.Array
    delimiter: str | None
    has_a_header: bool
    left_out: set[str]  # the keys of columns that no contract can declare
    notes: list[str]
    reading: dict[str, str | bool]  # what a contract must say under `read`

    def is_text(self, key: str) -> bool:
        return key in self.values and is_text(self.values[key].type)


def read_samples(path: str, prepared: Callable[[Source], Source]) -> list[Sample]:
    """One, unless the file is a zip archive of several."""
    try:
        return [_sample(f"{path}/{each.member}" if each.member else path, prepared(each)) for each in open_sample(path)]
    except Unreadable as error:
        raise SluiceError(f"Cannot use {path} as a sample. {error}") from None


def _sample(path: str, source: Source) -> Sample:
    chunks, is_cut = _first_rows(source.chunks(None))
    given = [name for name in (source.text_names if source.names is None else source.names) if name != MALFORMED]
    keys = [name_key(_as_written(name, position, given)) for position, name in enumerate(given, 1)]
    left_out = {key for key, count in Counter(keys).items() if count > 1 or not key}
    names = {key: name for key, name in zip(keys, given, strict=True) if key not in left_out}
    lines = pa.chunked_array([chunk.lines for chunk in chunks], pa.int64()).combine_chunks()
    values = {key: _joined(chunks, name) for key, name in names.items()}
    for name, text in folder_values(path).items():
        if (key := name_key(name)) not in keys:
            names[key], values[key] = name, pa.repeat(pa.scalar(text, pa.string()), len(lines))

    notes = [*source.notes, *([f"Only its first {len(lines):,} rows were profiled."] if is_cut else [])]
    for key in sorted(left_out):
        which = f"Several columns are called {given[keys.index(key)]}" if key else "A column has no name"
        notes.append(f"{which}. Such values are kept in _rescued; give each column a name of its own to declare it.")
    if malformed := sum(len(c.malformed) - c.malformed.null_count for c in chunks if c.malformed is not None):
        notes.append(f"{counted(malformed, 'malformed record')} will go to quarantine.")
    has_a_header = source.names is not None
    return Sample(
        path, len(lines), names, values, lines, source.delimiter, has_a_header, left_out, notes, source.reading
    )


def _as_written(name: str, position: int, names: Sequence[str]) -> str:
    """Without the number that the reader gives to a blank or repeated name."""
    bare = re.sub(rf"#{position}$", "", name)
    return bare if not bare or bare in names else name


def _first_rows(chunks: Iterable[Chunk]) -> tuple[list[Chunk], bool]:
    taken: list[Chunk] = []
    rows = 0
    for chunk in chunks:
        if rows >= MAX_ROWS:
            return taken, True
        taken.append(chunk)
        rows += len(chunk.lines)
    return taken, False


def _joined(chunks: Sequence[Chunk], name: str) -> pa.Array:
    # A date in Parquet keeps its type. A sheet's numbers are judged with the text beside them.
    own = (c.cells(name) if name in c.stated and is_text(c.columns[name].type) else c.columns.get(name) for c in chunks)
    nulls = (pa.nulls(len(chunk.lines), pa.string()) for chunk in chunks)
    parts = [_plain(empty if values is None else values) for values, empty in zip(own, nulls, strict=True)]
    return pa.concat_arrays(parts) if parts else pa.nulls(0)


def _plain(values: pa.Array) -> pa.Array:
    """Numbers, times and booleans keep their type. All else is text, as it would be in a string column."""
    values = present(values, _TYPED, [])
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null)
    if any(is_kind(values.type) for is_kind in (*kinds, pa.types.is_timestamp, pa.types.is_date)):
        return values
    return as_text(values)


def texts_of(samples: Sequence[Sample], key: str) -> pa.Array:
    """The values that the samples give as text, without the blanks."""
    parts = [sample.values[key] for sample in samples if sample.is_text(key)]
    return pc.drop_null(pa.chunked_array(parts, pa.string()).combine_chunks())
