"""An edit of a malformed row keeps the cells that its text still gives beyond doubt.

Those are the ones on which all ways to read it agree, among the ways that fit the types and the steward's cells.
"""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from sluice.bronze import raw
from sluice.bronze.formats.broken_records import Way, ways_to_read
from sluice.bronze.formats.nesting import shaped
from sluice.bronze.formats.opening import open_sources
from sluice.bronze.formats.records import Chunk, Source
from sluice.bronze.typed_rows import Strictness, expected_in, typed_file, typed_rows
from sluice.bronze.values.conversion import Spelling, as_text
from sluice.bronze.values.rescued import rescued_values
from sluice.lakehouse.contract.matching import Matcher
from sluice.lakehouse.contract.model import Contract, name_key
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import Delivery
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.arrays import flat
from sluice.lakehouse.tables.lake import RESCUED


@dataclass(frozen=True)
class Malformed:
    text: str
    given: Mapping[str, str]  # the cells that it has, or that the steward has set


@dataclass(frozen=True)
class Salvage:
    cells: dict[str, str]  # as a steward would type them
    unclear: list[str]  # The row stays malformed until these are set.


@dataclass(frozen=True)
class _Reading:
    way: Way
    values: dict[str, str | None]  # by column
    misfits: set[str]


def salvaged(run: Run, file: Delivery, rows: Sequence[Malformed]) -> list[Salvage]:
    """Of rows that came in one file."""
    opened = _opened(run, file)
    ways = [ways_to_read(row.text, opened[0]) if opened else [] for row in rows]
    readings = _typed(run.contract, *opened, [way for own in ways for way in own]) if opened else iter(())
    return [_agreed(run.contract, row, [next(readings) for _ in own]) for row, own in zip(rows, ways, strict=True)]


def _opened(run: Run, file: Delivery) -> tuple[Source, Mapping[str, Spelling]] | None:
    """For its header, and for how it spells numbers and dates."""
    columns, reading = run.contract.columns, run.contract.read
    if reading.explode or not file.raw:
        return None
    with contextlib.suppress(SluiceError, FileNotFoundError):
        offer = raw.kept_offer(run.lake.bronze.uri, run.ledger.deliveries, file)
        source, *others = open_sources(offer.open(), offer.path, reading, expected_in(columns, reading, offer.path))
        typed = typed_file([shaped(source, columns, reading)], offer.path, columns, reading, Strictness.WHATEVER_READS)
        return None if others else (source, typed.members[0].spellings.of)
    return None


def _typed(
    contract: Contract, source: Source, spellings: Mapping[str, Spelling], ways: list[Way]
) -> Iterator[_Reading]:
    names = list(dict.fromkeys(name for way in ways for name in way.whole))
    cells = {name: pa.array([way.whole.get(name) for way in ways], pa.string()) for name in names}
    chunk = Chunk(cells, pa.array(range(1, len(ways) + 1), pa.int64()))
    own = shaped(
        replace(source, names=None, text_names=names, chunks=lambda _: [chunk]), contract.columns, contract.read
    )
    rows = typed_rows(list(own.chunks(None)), contract.columns, spellings, contract.read.nulls)
    values = {name: as_text(flat(rows[name])).to_pylist() for name in contract.columns}
    failed = {name: texts.to_pylist() for name, texts in rescued_values(flat(rows[RESCUED])).items() if name in values}
    for at, way in enumerate(ways):
        misfits = {name for name, texts in failed.items() if texts[at] is not None}
        yield _Reading(way, {name: texts[at] for name, texts in values.items()}, misfits)


def _agreed(contract: Contract, row: Malformed, readings: list[_Reading]) -> Salvage:
    match = Matcher(contract.columns)

    def broken(reading: _Reading) -> set[str]:
        cells = set(map(name_key, reading.way.broken))
        inner = (n for n, each in contract.columns.items() if name_key((each.origin or "#").partition(".")[0]) in cells)
        return {*filter(None, map(match, reading.way.broken)), *inner, *reading.misfits}

    readings = [each for each in readings if each.misfits <= row.given.keys()] or readings[: len(readings) == 1]
    for column, text in row.given.items():
        readings = [
            each
            for each in readings
            for name, cell in {**each.way.whole, **each.way.broken}.items()
            if match(name) == column and _letters(cell) == _letters(text) != ""
        ] or readings
    cells, unclear, in_doubt = {}, [], {name for each in readings for name in broken(each)}
    for name in (name for name in contract.columns if name not in row.given):
        values = {each.values[name] for each in readings} or {None}
        if name in in_doubt or len(values) > 1 or (values == {None} and not contract.columns[name].optional):
            unclear.append(name)
        elif (value := values.pop()) is not None:
            cells[name] = value
    return Salvage(cells, unclear)


def _letters(text: str | None) -> str:
    """1,234.50 in the file is the steward's 1234.50."""
    return re.sub(r"\W", "", text or "").casefold()
