"""A contract from sample files."""

import os
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sluice.lakehouse.contract.model import CURRENT, SILVER
from sluice.lakehouse.wording import counted
from sluice.pipelines.starter import meanings, suggestions
from sluice.pipelines.starter.change_feeds import recognised, settings_for, with_the_envelope_opened
from sluice.pipelines.starter.draft import Draft, Entry, column_entry
from sluice.pipelines.starter.first_gold import first_amount, first_gold, first_time
from sluice.pipelines.starter.names import aliases
from sluice.pipelines.starter.profile import Profile, profile
from sluice.pipelines.starter.samples import Sample, read_samples
from sluice.pipelines.starter.trials import glance

_MAX_PARTITIONS = 1_000
_MAX_FILE_NOTES = 10


def draft_from_samples(feed: str, paths: Sequence[str]) -> Draft:
    samples = [sample for path in paths for sample in read_samples(path, with_the_envelope_opened)]
    found = recognised(samples)
    columns = profile(samples := found.samples if found else samples)
    changes = settings_for(found, feed, columns) if found else None
    own = [column for column in columns if not (changes and column.name in changes.of_the_tool)]
    shown = {column.name: column for column in own if column.filled and not column.is_sensitive}
    types = {name: column.type for name, column in shown.items()}
    time, amount = first_time(types), first_amount(types)
    dated = suggestions.date_in_names(paths, [column.name for column in columns], is_needed=not (time or changes))
    types |= {dated.name: "date"} if dated and not dated.is_suggestion else {}
    coded = [name for name, e in shown.items() if e.type == "string" and meanings.are_currencies(glance(e.values))]
    reading = {key: value for sample in samples for key, value in sample.reading.items()}
    key = changes.key if changes else suggestions.likely_key(feed, columns, samples[0].has_a_header)
    about = "to replace a whole month at a time, with `sluice run --period`"
    period = Entry("period", {"column": time, "every": "month"}, about, is_suggestion=True) if time else None
    rows = sum(sample.rows for sample in samples)
    return Draft(
        feed,
        [
            f"Written by `sluice init` from {counted(rows, 'row')} in {counted(len(paths), 'file')}. "
            "Each choice is yours to change."
        ],
        settings=[
            entry
            for entry in (key, changes.changes if changes else period, Entry("read", reading) if reading else None)
            if entry
        ],
        columns=[*_columns(columns, changes.columns if changes else {}), *filter(None, [dated])],
        derive=changes.derive if changes else [],
        rules=list(suggestions.rules(own, None if changes else key, [time, amount])),
        gates=[*(changes.gates if changes else ()), *suggestions.gates(columns)],
        gold=first_gold(
            types,
            is_partitioned=bool(time and _days(shown[time]) <= _MAX_PARTITIONS),
            coded=coded,
            table=CURRENT if changes else SILVER,
        ),
        warnings=[*(changes.warnings if changes else ()), *_warnings(samples, columns)],
    )


def _columns(columns: Sequence[Profile], more: Mapping[str, Mapping[str, object]]) -> Iterator[Entry]:
    yield from (_column(column, more.get(column.name, {})) for column in columns)
    yield from (column_entry(name, more[name]) for name in more if all(each.name != name for each in columns))


def _column(column: Profile, more: Mapping[str, object]) -> Entry:
    settings = {
        "type": column.type,
        "format": column.choice.trial.column.format,
        "first_year": column.choice.trial.column.first_year,
        "nulls": column.choice.trial.column.nulls,
        "aliases": aliases(column.name, column.original),
        "optional": column.is_optional,
        "sensitive": column.is_sensitive,
    }
    notes = [
        column.choice.note,
        "not in every sample" if column.is_optional else "",
        "looks personal, so commands mask it" if column.is_sensitive else "",
        f"{counted(column.misfits, 'sample value')} will not fit" if column.misfits else "",
    ]
    return column_entry(column.name, {**settings, **more}, "; ".join(filter(None, notes)))


def _days(column: Profile) -> int:
    return int(pc.count_distinct(column.values.cast(pa.date32(), safe=False)).as_py())


def _warnings(samples: Sequence[Sample], columns: Sequence[Profile]) -> list[str]:
    notes = [f"{os.path.basename(sample.path)}: {note}" for sample in samples for note in sample.notes]
    if len(notes) > _MAX_FILE_NOTES:
        notes[_MAX_FILE_NOTES:] = [f"There are {len(notes) - _MAX_FILE_NOTES} more notes like these."]
    if not any(sample.rows for sample in samples):
        notes.append("The samples have no rows, so every column is a string. Give one with rows for better types.")
    return [*notes, *(column.choice.doubt for column in columns if column.choice.doubt)]
