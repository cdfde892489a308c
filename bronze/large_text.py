"""Reading a large text file with all executors, in bounded memory.

Each shard is parsed once, into scratch. What only the whole file can tell is then settled from what each has found.
"""

import functools
import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from sluice.bronze.formats import shards
from sluice.bronze.formats.delimited import ESCAPED, MAYBE_ESCAPED, trips_over_escapes
from sluice.bronze.formats.json_records import NO_OBJECT
from sluice.bronze.formats.nesting import shaped
from sluice.bronze.formats.opening import MIXED
from sluice.bronze.formats.records import MAX_TEXT_BYTES, Chunk, Source, Unreadable
from sluice.bronze.formats.shards import Opener, Shard
from sluice.bronze.formats.totals import has_subtotals, may_have_totals, without_closing_totals
from sluice.bronze.typed_rows import evidence_in, expected_in
from sluice.bronze.values.spellings import Evidence
from sluice.lakehouse.contract.model import Column, Reading, name_key
from sluice.lakehouse.engines.base import Engine

_MOST_SHARDS_IN_A_FILE = 8


@dataclass(frozen=True)
class _Survey:
    shard: Shard
    path: str
    columns: dict[str, Column]
    uri: str
    is_last: bool
    has_commas: bool = False  # in a number, somewhere in the file


@dataclass(frozen=True)
class _Found:
    source: Source  # without its rows
    lines: int
    overrun: int
    is_ascii: bool
    encoding_notes: list[str]
    trips_over_escapes: bool
    may_have_totals: bool
    has_subtotals: bool
    has_a_record: bool
    evidence: Evidence


@dataclass(frozen=True)
class Spilled:
    """The chunks of some shards. Each is given with the number of lines before it."""

    parts: Sequence[tuple[str, int]]

    def __call__(self, _: Collection[str] | None) -> Iterator[Chunk]:
        return (chunk for uri, before in self.parts for chunk in shards.spilled(uri, before))


def read_large_text(
    opener: Opener, path: str, columns: dict[str, Column], reading: Reading, engine: Engine, scratch: str
) -> tuple[Source, Evidence] | None:
    """None if it has rows of totals, and is small enough for those to be proved from all of its rows at once."""
    [cut] = engine.each(functools.partial(_cut, opener, path, columns, reading), [scratch])
    tasks = [_Survey(each, path, columns, f"{scratch}/{at}.arrow", each is cut[-1]) for at, each in enumerate(cut)]
    tasks, found = _settled(engine, tasks)
    notes = list[str]()
    if not reading.escape and any(each.trips_over_escapes for each in found):
        escaped = cut[0].reading.model_copy(update={"escape": "\\"})
        others = [replace(e, shard=replace(e.shard, reading=escaped, skips=0), uri=f"{e.uri}.escaped") for e in tasks]
        others, then = _settled(engine, others)
        is_better = not any(each.trips_over_escapes for each in then)
        (tasks, found), notes = ((others, then), [ESCAPED]) if is_better else ((tasks, found), [MAYBE_ESCAPED])
    if any(each.may_have_totals for each in found) and cut[-1].end <= MAX_TEXT_BYTES:
        return None
    if any(each.has_subtotals for each in found):
        raise Unreadable(
            f"It has rows of subtotals, which are not told apart in over {MAX_TEXT_BYTES >> 30} GiB. Leave them out."
        )
    if any(each.evidence.has_commas for each in found):
        again = [at for at, each in enumerate(found) if not each.evidence.has_commas]
        for at, each in zip(
            again, engine.each(_survey, [replace(tasks[at], has_commas=True) for at in again]), strict=True
        ):
            found[at] = each
    if len({bool(each.encoding_notes) for each in found if not each.is_ascii}) > 1:
        raise Unreadable(MIXED)
    if cut[0].header is None and not any(each.has_a_record for each in found):
        raise Unreadable(NO_OBJECT)
    return _joined(tasks, found, notes)


def lots_of(source: Source, slots: int) -> list[Source]:
    """Each becomes a file of bronze, so they are as large as still keeps every executor busy."""
    assert isinstance(source.chunks, Spilled)
    parts = source.chunks.parts
    count = min(slots * math.ceil(len(parts) / slots / _MOST_SHARDS_IN_A_FILE), len(parts))
    bounds = [len(parts) * at // count for at in range(count + 1)]
    return [replace(source, chunks=Spilled(parts[start:end])) for start, end in itertools.pairwise(bounds)]


def _cut(opener: Opener, path: str, columns: dict[str, Column], reading: Reading, scratch: str) -> list[Shard]:
    return shards.cut(opener, path, reading, expected_in(columns, reading, path), scratch)


def _settled(engine: Engine, tasks: list[_Survey]) -> tuple[list[_Survey], list[_Found]]:
    """A shard is parsed again if it turns out to begin inside a quoted cell."""
    tasks, found = list(tasks), engine.each(_survey, tasks)
    while wrong := [at for at in range(1, len(tasks)) if tasks[at].shard.skips != found[at - 1].overrun]:
        for at in wrong:
            tasks[at] = replace(tasks[at], shard=replace(tasks[at].shard, skips=found[at - 1].overrun))
        for at, each in zip(wrong, engine.each(_survey, [tasks[at] for at in wrong]), strict=True):
            found[at] = each
    return tasks, found


def _survey(task: _Survey) -> _Found:
    shard = task.shard
    parsed = shards.parse(shard, expected_in(task.columns, shard.reading, task.path))
    source, records = parsed.source, list(parsed.source.chunks(None))
    is_suspect = bool(source.delimiter) and may_have_totals(records, not shard.start, task.is_last)
    if is_suspect and source.delimiter:
        records, notes = without_closing_totals(records, source.delimiter, task.is_last)
        source = replace(source, chunks=lambda _: records, notes=[*source.notes, *notes])
    source = shaped(source, task.columns, shard.reading)
    shards.spill(chunks := list(source.chunks(None)), task.uri)
    return _Found(
        replace(source, chunks=Spilled(())),
        parsed.lines + sum(len(each.lines) for each in chunks) - sum(len(each.lines) for each in records),
        parsed.overrun,
        parsed.is_ascii,
        parsed.encoding_notes,
        bool(source.delimiter) and trips_over_escapes(parsed.source),
        is_suspect,
        is_suspect and has_subtotals(list(parsed.source.chunks(None))),
        any(each.malformed is None or each.malformed.null_count for each in records),
        evidence_in(source, task.columns, task.has_commas),
    )


def _joined(tasks: Sequence[_Survey], found: Sequence[_Found], notes: list[str]) -> tuple[Source, Evidence]:
    before, evidence = list(itertools.accumulate((each.lines for each in found[:-1]), initial=0)), Evidence()
    for each, lines in zip(found, before, strict=True):
        evidence.add(each.evidence, lines)
    sources = [each.source for each in found]
    text_names = list(dict.fromkeys(name for each in sources for name in each.text_names))
    first = {name_key(name): name for each in reversed(sources) for name in each.names or ()}
    names = sources[0].names and list(dict.fromkeys([*sources[0].names, *first.values()]))
    told = [note for each in found for note in (*each.source.notes, *each.encoding_notes)]
    chunks = Spilled([(task.uri, lines) for task, lines in zip(tasks, before, strict=True)])
    notes = list(dict.fromkeys([*told, *notes]))
    return replace(sources[0], names=names, chunks=chunks, text_names=text_names, notes=notes), evidence
