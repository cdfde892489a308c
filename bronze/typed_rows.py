"""The one typing step: every format, lookups and corrections become a contract's columns here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.formats.opening import open_source
from sluice.bronze.formats.records import Chunk, Source, Unreadable
from sluice.bronze.values.conversion import Spelling, as_text, convert, present
from sluice.bronze.values.rescued import rescued_column
from sluice.bronze.values.spellings import Spellings, Text, decide
from sluice.lakehouse.contract.model import Column, Reading, name_key
from sluice.lakehouse.errors import SluiceError, closest
from sluice.lakehouse.tables.arrays import only_where
from sluice.lakehouse.tables.lake import CORRECTS, LINE, MALFORMED, RESCUED
from sluice.lakehouse.wording import first_of


class MissingColumns(SluiceError):
    """The file lacks columns that are not optional."""


class Matcher:
    """Matches a file's names to declared columns, whatever their case, spaces or underscores."""

    def __init__(self, columns: Mapping[str, Column]) -> None:
        self._declared = {name_key(each): name for name, column in columns.items() for each in (name, *column.aliases)}

    def __call__(self, name: str) -> str | None:
        return None if name == MALFORMED else self._declared.get(name_key(name))

    def count(self, cells: Sequence[str]) -> float:
        return len({self(cell) for cell in cells if len(cell) < 500} - {None})


@dataclass(frozen=True)
class TypedFile:
    source: Source
    columns: dict[str, Column]
    reading: Reading
    spellings: Spellings
    notes: list[str]

    def tables(self) -> Iterator[pa.Table]:
        for chunk in self.source.chunks(None):
            yield typed_rows([chunk], self.columns, self.spellings.of, self.reading.nulls)


def read_typed(uri: str, columns: dict[str, Column], reading: Reading, allow_missing: bool = False) -> TypedFile:
    match = Matcher(columns)
    source = open_source(uri, reading, match.count)
    names = source.text_names if source.names is None else source.names
    if source.names is not None:
        _check_header(source.names, columns, match, allow_missing)
    spellings = _spellings(source, columns, reading, match)
    if doubt := next((doubt for doubt in spellings.doubts if doubt.is_most), None):
        raise Unreadable(doubt.message)
    notes = [*source.notes, *(f"{doubt.message} Those rows are invalid." for doubt in spellings.doubts)]
    if undeclared := [name for name in names if not match(name) and not name.startswith("#")]:
        listed = ", ".join(first_of(undeclared))
        notes.append(f"Columns that the contract does not declare are kept in {RESCUED}: {listed}.")
    return TypedFile(source, columns, reading, spellings, notes)


def _check_header(names: Sequence[str], columns: dict[str, Column], match: Matcher, allow_missing: bool) -> None:
    # A repeated name has its position added.
    given = [bare if (bare := name.removesuffix(f"#{at}")) in names else name for at, name in enumerate(names, 1)]
    matched = [column for name in given if (column := match(name))]
    if repeated := next((name for name in matched if matched.count(name) > 1), None):
        raise Unreadable(f"Two of its columns match {repeated}, and only one can be meant. Rename or drop the other.")
    missing = [name for name, column in columns.items() if name not in matched and not column.optional]
    if not matched:
        raise MissingColumns(f"No line names any of the columns {', '.join(columns)[:200]}. Add a header, or aliases.")
    if missing and not allow_missing:
        others = [name for name in names if not match(name)]
        listed = first_of(
            [f"{name} (closest: {near})" if (near := closest(name, others)) else name for name in missing]
        )
        raise MissingColumns(f"It lacks {', '.join(listed)}. Give the column an alias, or make it optional.")


def _spellings(source: Source, columns: dict[str, Column], reading: Reading, match: Matcher) -> Spellings:
    to_parse = {
        name: column for name in source.text_names if (column := match(name)) and columns[column].type != "string"
    }

    def texts() -> Iterator[Text]:
        for chunk in source.chunks(to_parse) if to_parse else ():
            for name in to_parse.keys() & chunk.columns.keys():
                yield to_parse[name], as_text(chunk.columns[name]), chunk.lines

    # Semicolons come from places where the comma is the decimal mark, so there 1.234 may be a thousand.
    usual_mark = None if source.delimiter == ";" else "."
    return decide(texts, columns, reading.decimal, usual_mark, is_one_locale=source.delimiter is not None)


def typed_rows(
    layers: Sequence[Chunk], columns: dict[str, Column], spellings: Mapping[str, Spelling], nulls: list[str]
) -> pa.Table:
    """Rows for bronze. `layers` hold the same rows, and each value stands in just one of them."""
    lines, match = layers[0].lines, Matcher(columns)
    typed: dict[str, pa.Array] = {}
    kept: dict[str, pa.Array] = {}
    for chunk in layers:
        if chunk.malformed is not None:
            _merge(kept, MALFORMED, chunk.malformed)
        for name, raw in chunk.columns.items():
            if not (column := match(name)):
                _merge(kept, name, as_text(raw))
                continue
            values = present(raw, columns[column], nulls)
            converted = convert(values, columns[column], spellings[column])
            if converted.null_count > values.null_count:
                _merge(kept, column, as_text(_failed(values, converted)))
            if column in typed and (clash := pc.and_(typed[column].is_valid(), values.is_valid())).true_count:
                # A name and its alias in one record: if they differ, neither can be trusted.
                differs = pc.and_not(clash, pc.equal(typed[column], converted).fill_null(False))
                _merge(kept, MALFORMED, only_where(differs, pa.repeat(f"two values for {column}", len(lines))))
                _merge(kept, f"{name}#", only_where(differs, as_text(values)))
            _merge(typed, column, converted)
    arrays = {
        name: typed[name] if name in typed else pa.nulls(len(lines), column.arrow) for name, column in columns.items()
    }
    own = {RESCUED: rescued_column(kept, len(lines)), LINE: lines, CORRECTS: pa.nulls(len(lines), pa.string())}
    return pa.table({**arrays, **own})


def _failed(values: pa.Array, converted: pa.Array) -> pa.Array:
    return values.take(only_where(converted.is_null(), pa.array(np.arange(len(values)))))


def _merge(arrays: dict[str, pa.Array], name: str, values: pa.Array) -> None:
    arrays[name] = pc.coalesce(arrays[name], values) if name in arrays else values
