"""Finding the values that the subjects alone have, and that tell of them wherever they stand."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from sluice.bronze.erasure.columns import Blankings
from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import SILVER
from sluice.lakehouse.erasure.erased import Erased, Naming
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.pieces import Piece
from sluice.lakehouse.wording import counted
from sluice.pipelines.erase import search
from sluice.pipelines.erase.search import Own, Search
from sluice.pipelines.erase.survey import Lines, originals, searches


def with_traces(run: Run, erased: Erased) -> tuple[Erased, set[str]]:
    """Also gives the digests of the subjects that have rows."""
    lines, found = _own_rows(run, erased)
    if addresses := _own_addresses(run, erased, lines, found):
        known, prints = erased.subjects, erased.traces.of
        more = {name: prints(own) | known.get(name, prints(())) for name, own in addresses.items()}
        erased = replace(erased, subjects={**known, **more})
        lines, found = _own_rows(run, erased)
    values, digest = {value for _, _, value in _values(found)}, erased.traces.digest
    shared = _shared(run, erased, lines, values, spares_unnamed=False)
    for column, counts in shared.items():
        if rows := sum(rows for value, rows in counts.items() if erased.mentions.scrubbed(value) == value):
            run.tell(
                f"warning: {counted(rows, 'row')} of others share a subject's {column}, and keep it. "
                f"If they are the same person's, erase them with --subject {column}=VALUE."
            )
    others = {digest(value.encode()) for counts in shared.values() for value in counts}
    traces = erased.traces | erased.traces.of(value for value in values if digest(value.encode()) not in others)
    return replace(erased, traces=traces), {name for _, each in found for name in each.named}


def _own_addresses(run: Run, erased: Erased, lines: Lines, found: list[tuple[str, Own]]) -> dict[str, set[str]]:
    """Not those that someone with another id has too, such as a shop's stand-in for no address."""
    candidates = [each for each in _values(found) if "@" in each[2] and " " not in each[2]]
    shared = _shared(run, erased, lines, {value for _, _, value in candidates}, spares_unnamed=True)
    others, addresses = {value.lower() for counts in shared.values() for value in counts}, defaultdict(set)
    for table, column, value in (each for each in candidates if each[2].lower() not in others):
        addresses[f"{table}.{column}{Naming.FOR_WANT_OF_AN_ID}"].add(value)
    return addresses


def _shared(run: Run, erased: Erased, lines: Lines, values: set[str], spares_unnamed: bool) -> dict[str, Counter[str]]:
    tasks = (
        searches(run, Blankings(run.lake, replace(erased, traces=erased.traces.of(values))), lines) if values else []
    )
    found = defaultdict[str, Counter[str]](Counter)
    for counts in run.engine.each(functools.partial(search.shared, spares_unnamed=spares_unnamed), tasks):
        for column, own in counts.items():
            found[column] += own
    return found


def _own_rows(run: Run, erased: Erased) -> tuple[Lines, list[tuple[str, Own]]]:
    """By table. A lookup may have had a subject in earlier versions only."""
    lines = originals(run, blankings := Blankings(run.lake, erased))
    tasks = searches(run, blankings, lines)
    for name, table in run.lake.lookups.items():
        for path in table.file_history().keys() - {file.path for file in table.files()}:
            if storage.exists(uri := f"{table.uri}/{path}"):
                schema = search.schema_of_a_file(uri)
                tasks.append(Search(Piece(name, uri), schema, blankings.of_a_file(name, schema)))
    tables = (task.piece.delivery if task.piece.delivery in run.lake.lookups else SILVER for task in tasks)
    return lines, list(zip(tables, run.engine.each(search.own_rows, tasks), strict=True))


def _values(found: list[tuple[str, Own]]) -> Iterator[tuple[str, str, str]]:
    return ((table, column, value) for table, own in found for column, value in own.values)
