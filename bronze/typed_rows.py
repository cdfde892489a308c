"""The one typing step: every format, lookups and corrections become a contract's columns here."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.formats.nesting import parents_of, shaped
from sluice.bronze.formats.opening import open_sources
from sluice.bronze.formats.records import Chunk, Expected, Source, Unreadable
from sluice.bronze.values.conversion import Spelling, as_text, comparable, convert, present
from sluice.bronze.values.nested import convert_nested
from sluice.bronze.values.numbers import NumberSpelling
from sluice.bronze.values.rescued import rescued_column
from sluice.bronze.values.spellings import Evidence, Spellings, Text, decide, gathered_evidence
from sluice.lakehouse.contract.matching import Matcher, path_values
from sluice.lakehouse.contract.model import Column, Reading, name_key
from sluice.lakehouse.contract.types import is_number
from sluice.lakehouse.errors import SluiceError, closest
from sluice.lakehouse.gates import MASK
from sluice.lakehouse.storage import open_file
from sluice.lakehouse.tables.arrays import flat, only_where
from sluice.lakehouse.tables.lake import CORRECTS, FAULT, LINE, MALFORMED, MORE, RESCUED
from sluice.lakehouse.wording import first_of


class MissingColumns(SluiceError):
    """The file lacks columns that are not optional."""


class Strictness(Enum):
    WHOLE = auto()
    MAY_LACK_COLUMNS = auto()
    WHATEVER_READS = auto()  # also where most values of a column read two ways


@dataclass(frozen=True)
class Member:
    source: Source
    spellings: Spellings
    from_path: dict[str, str | None]


@dataclass(frozen=True)
class TypedFile:
    members: list[Member]  # one, unless it is a zip archive of several
    columns: dict[str, Column]
    reading: Reading
    notes: list[str]
    missing: list[str]

    @property
    def part(self) -> str | None:
        """The sheet or the array that its rows come from."""
        settings = self.members[0].source.reading
        return "/".join(str(settings[key]) for key in ("sheet", "records", "explode") if key in settings) or None

    def with_only(self, source: Source) -> "TypedFile":
        """`source` gives a stretch of its one member's rows."""
        return replace(self, members=[replace(self.members[0], source=source)], notes=list(self.notes))

    def tables(self) -> Iterator[pa.Table]:
        return (rows for _, _, rows in self.parts())

    def parts(self) -> Iterator[tuple[Member, Chunk, pa.Table]]:
        """Each chunk with its rows, whose lines run on from one member to the next."""
        last_line = 0
        for member in self.members:
            before = last_line
            for chunk in member.source.chunks(None):
                size, lines = len(chunk.lines), pc.add(chunk.lines, before) if before else chunk.lines
                constants = {
                    name: pa.repeat(pa.scalar(text, pa.string()), size) for name, text in member.from_path.items()
                }
                chunk = replace(chunk, stated=chunk.stated | constants)
                last_line = lines[-1].as_py() if size else last_line
                rows = typed_rows([replace(chunk, lines=lines)], self.columns, member.spellings.of, self.reading.nulls)
                self._note_further_fields(rows)
                yield member, chunk, rows

    def _note_further_fields(self, rows: pa.Table) -> None:
        for name in (name for name, column in self.columns.items() if "struct<" in column.type):
            note = f"{name} has fields that its type lacks. Its whole text is kept in {RESCUED}."
            if note not in self.notes and flat(pc.match_substring(rows[RESCUED], f'"{name}{MORE}":')).true_count:
                self.notes.append(note)


def read_typed(
    path: str,
    columns: dict[str, Column],
    reading: Reading,
    strictness: Strictness = Strictness.WHOLE,
    content: pa.NativeFile | None = None,
) -> TypedFile:
    """`content` stands in for what lies at the path."""
    sources = open_sources(content or open_file(path), path, reading, expected_in(columns, reading, path))
    return typed_file((shaped(source, columns, reading) for source in sources), path, columns, reading, strictness)


def typed_file(
    sources: Iterable[Source],
    path: str,
    columns: dict[str, Column],
    reading: Reading,
    strictness: Strictness,
    evidence: Evidence | None = None,
) -> TypedFile:
    """`evidence` is that of its one source, if it has been gathered already."""
    match, members, notes, missing = Matcher(columns), [], list[str](), []
    seen: dict[object, str] = {}
    for source in sources:
        names = source.text_names if source.names is None else source.names
        own = set(map(match, names))
        from_path = path_values(f"{path}/{source.member}" if source.member else path, columns)
        from_path = {name: text for name, text in from_path.items() if name not in own}
        where = f"In {source.member}: " if source.member else ""
        if (first := seen.setdefault((source.member_digest, *from_path.items()), source.member)) != source.member:
            notes.append(f"{source.member} in it has the bytes of {first}, so they are not counted again.")
            continue
        try:
            missing += _missing(source, columns, from_path, strictness)
        except (MissingColumns, Unreadable) as error:
            raise type(error)(f"{where}{error}") from None
        spellings = _spellings(source, columns, reading, evidence or evidence_in(source, columns))
        for doubt in spellings.doubts:
            if doubt.is_most and strictness is not Strictness.WHATEVER_READS:
                raise Unreadable(where + doubt.message)
        notes += (
            where + note
            for note in (*source.notes, *(f"{d.message} Those rows are invalid." for d in spellings.doubts))
        )
        if undeclared := [name for name in names if not match(name) and not name.startswith("#")]:
            listed = ", ".join(first_of([MASK if "@" in name[1:] else name for name in undeclared]))
            notes.append(f"Columns that the contract does not declare are kept in {RESCUED}: {listed}.")
        members.append(Member(source, spellings, from_path))
    return TypedFile(members, columns, reading, list(dict.fromkeys(notes)), missing)


def expected_in(columns: dict[str, Column], reading: Reading, path: str) -> Expected:
    from_path, match = path_values(path, columns), Matcher(columns)
    is_optional: dict[str, bool] = {}  # by the cell that holds the column
    for name, column in ((n, each) for n, each in columns.items() if n not in from_path and not each.from_path):
        cell = (column.origin or name).partition(".")[0]
        is_optional[cell] = is_optional.get(cell, True) and column.optional
    least = max((at for at, optional in enumerate(is_optional.values(), 1) if not optional), default=1)
    enough = max(list(is_optional.values()).count(False), len(is_optional) // 2 + 1, 2)
    nested = parents_of(columns, reading) | {name_key(each) for each in [reading.explode] if each}

    def score(cells: Sequence[str]) -> float:
        holding = nested and nested.intersection(
            name_key(cell) for cell in cells if len(cell) < 500 and not match(cell)
        )
        return match.count(cells) + len(holding)

    return Expected(score, list(is_optional), least, enough)


def _missing(
    source: Source, columns: dict[str, Column], from_path: Collection[str], strictness: Strictness
) -> list[str]:
    match, names = Matcher(columns), source.text_names if source.names is None else source.names
    # A repeated name has its position added.
    given = [bare if (bare := name.removesuffix(f"#{at}")) in names else name for at, name in enumerate(names, 1)]
    matched = [column for name in given if (column := match(name))]
    missing = [name for name, column in columns.items() if name not in (*matched, *from_path) and not column.optional]
    if source.names is None:  # A record may leave out any field, and give a name or its alias.
        missing = [name for name in missing if columns[name].from_path]
    elif repeated := next((name for name in matched if matched.count(name) > 1), None):
        raise Unreadable(f"Two of its columns match {repeated}, and only one can be meant. Rename or drop the other.")
    elif not matched:
        listed = ", ".join(first_of(list(columns)))
        raise MissingColumns(f"No line names any of the columns {listed}. Add aliases, or set read.header to false.")
    if missing and strictness is Strictness.WHOLE:
        for name in (name for name in missing if columns[name].from_path):
            raise MissingColumns(f"Its path does not give {name}. Rename the file, or mend that column's from_path.")
        others = [name for name in names if not match(name)]
        lacking = [f"{name} (closest: {near})" if (near := closest(name, others)) else name for name in missing]
        raise MissingColumns(f"It lacks {', '.join(first_of(lacking))}. Give the column an alias, or make it optional.")
    return missing


def _to_parse(source: Source, columns: dict[str, Column]) -> dict[str, str]:
    match = Matcher(columns)
    return {name: column for name in source.text_names if (column := match(name)) and columns[column].type != "string"}


def _usual_mark(source: Source) -> str | None:
    # Semicolons come from places where the comma is the decimal mark, so there 1.234 may be a thousand.
    return None if source.delimiter == ";" else "."


def evidence_in(source: Source, columns: dict[str, Column], has_commas: bool = False) -> Evidence:
    to_parse = _to_parse(source, columns)

    def texts() -> Iterator[Text]:
        for chunk in source.chunks(to_parse) if to_parse else ():
            for name in to_parse.keys() & chunk.columns.keys():
                yield to_parse[name], as_text(chunk.columns[name]), chunk.lines

    return gathered_evidence(texts, columns, _usual_mark(source), has_commas)


def _spellings(source: Source, columns: dict[str, Column], reading: Reading, evidence: Evidence) -> Spellings:
    found = decide(evidence, columns, reading.decimal, _usual_mark(source), is_one_locale=source.delimiter is not None)
    settled = {}
    for name, column in _to_parse(source, columns).items():
        before = source.spellings.get(name, {})
        if "number" in before and is_number(columns[column].arrow) and not reading.decimal:
            settled[column] = Spelling(NumberSpelling(*before["number"]))
        elif "date_format" in before and pa.types.is_temporal(columns[column].arrow) and not columns[column].format:
            settled[column] = Spelling(date_format=before["date_format"])
    return Spellings(found.of | settled, [doubt for doubt in found.doubts if doubt.column not in settled])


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
        for name, raw in (*chunk.columns.items(), *chunk.stated.items()):
            if not (column := match(name)):
                _merge(kept, name, as_text(raw))
                continue
            spec = columns[column]
            values = present(raw, spec, nulls if spec.nulls is None else spec.nulls)
            if spec.type == "string" and values.null_count > raw.null_count:
                # The word may have been meant, as NA is for Namibia.
                _merge(kept, f"{column}#null", only_where(values.is_null(), as_text(raw)))
            is_stated = raw is chunk.stated.get(name)
            if pa.types.is_nested(spec.arrow):
                values, converted = _nested(values, spec, column, kept)
            else:
                converted = convert(values, spec, Spelling(date_format=spec.format) if is_stated else spellings[column])
            if converted.null_count > values.null_count:
                _merge(kept, column, as_text(_only(values, converted.is_null())))
            if column in typed and (clash := pc.and_(typed[column].is_valid(), values.is_valid())).true_count:
                # A name and its alias in one record: if they differ, neither can be trusted.
                differs = pc.and_not(clash, pc.equal(*map(comparable, (typed[column], converted))).fill_null(False))
                _merge(kept, MALFORMED, only_where(differs, pa.repeat(f"two values for {column}", len(lines))))
                _merge(kept, f"{name}#", only_where(differs, as_text(values)))
            _merge(typed, column, converted)
    arrays = {
        name: typed[name] if name in typed else pa.nulls(len(lines), column.arrow) for name, column in columns.items()
    }
    own = {RESCUED: rescued_column(kept, len(lines)), LINE: lines, CORRECTS: pa.nulls(len(lines), pa.string())}
    return pa.table({**arrays, **own})


def _nested(values: pa.Array, spec: Column, name: str, kept: dict[str, pa.Array]) -> tuple[pa.Array, pa.Array]:
    """The values that say something, as JSON's null does not, and what they convert to."""
    found = convert_nested(values, spec, name)
    _merge(kept, name + FAULT, only_where(pc.not_equal(found.faults, name), found.faults))
    if found.has_more.any():
        _merge(kept, name + MORE, as_text(_only(values, pa.array(found.has_more))))
    return _only(values, pc.or_(found.values.is_valid(), found.faults.is_valid())), found.values


def _only(values: pa.Array, rows: pa.Array) -> pa.Array:
    return values if rows.true_count == len(rows) else values.take(only_where(rows, pa.array(np.arange(len(values)))))


def _merge(arrays: dict[str, pa.Array], name: str, values: pa.Array) -> None:
    arrays[name] = pc.coalesce(arrays[name], values) if name in arrays else values
