"""Where the subjects are in the current tables, and what else tells of them."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from sluice.bronze.erasure.columns import Blankings
from sluice.bronze.erasure.raw_search import may_hold
from sluice.bronze.raw import KeptOffer, kept_offer
from sluice.lakehouse.contract.model import Reading
from sluice.lakehouse.erasure.erased import Erased
from sluice.lakehouse.ledger.deliveries import Delivery
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.pieces import Piece, pieces_of
from sluice.pipelines.erase import search
from sluice.pipelines.erase.search import Search
from sluice.quarantine.table import parse_id

Lines = Mapping[str, set[int]]  # by delivery


@dataclass(frozen=True)
class Survey:
    blankings: Blankings
    lines: Lines
    rows: Lines  # those with something to blank
    lookup_rows: Counter[str]
    raw_forms: set[str]  # the deliveries whose raw form must be written again, or go
    left_open: Counter[str]
    of_others: int


def survey(run: Run, erased: Erased) -> Survey:
    blankings = Blankings(run.lake, erased)
    lines = originals(run, blankings)
    tasks, lookup_rows, left = searches(run, blankings, lines), Counter[str](), Counter[str]()
    rows, of_others = dict[str, set[int]](), 0
    known, with_blanks = run.ledger.deliveries, set()
    for task, found in zip(tasks, run.engine.each(search.touched, tasks), strict=True):
        name = task.piece.delivery
        if name not in known:
            lookup_rows[name] += len(found.lines)
        elif found.lines:
            rows.setdefault(name, set()).update(found.lines)
        left, of_others = left + found.left_open, of_others + found.of_others
        with_blanks |= {name} if found.has_blanks and known[name].raw and not known[name].is_in_cells else set()
    return Survey(
        blankings, lines, rows, +lookup_rows, _raw_forms(run, erased, with_blanks | set(rows)), left, of_others
    )


def searches(run: Run, blankings: Blankings, lines: Lines, only: set[str] | None = None) -> list[Search]:
    """A lookup's name stands for the delivery of its pieces."""
    bronze, tasks = run.lake.bronze, list[Search]()
    layout, blanking = run.lake.bronze_layout, blankings.today()
    for file in (file for file in bronze.files() if only is None or file.partition in only):
        own = blanking.on_lines(lines.get(file.partition or "", ()))
        tasks += (Search(piece, layout.schema, own) for piece in pieces_of(bronze.uri, file))
    for name, table in run.lake.lookups.items() if only is None else ():
        if kept := table.layout():
            own = blankings.of_a_file(name, kept.schema, is_current=True)
            tasks += (Search(Piece(name, f"{table.uri}/{file.path}"), kept.schema, own) for file in table.files())
    return tasks


def originals(run: Run, blankings: Blankings) -> Lines:
    """Rows that a steward has corrected into a subject's are theirs too."""
    corrections = {name for name, each in run.ledger.deliveries.items() if each.parent}
    lines: dict[str, set[int]] = defaultdict(set)
    while corrections:
        found, corrections = run.engine.each(search.own_rows, searches(run, blankings, lines, corrections)), set()
        for name, line in filter(None, (parse_id(row) for each in found for row in each.corrects)):
            corrections |= {name} if line not in lines[name] and run.ledger.deliveries[name].parent else set()
            lines[name].add(line)
    return dict(lines)


def _raw_forms(run: Run, erased: Erased, with_values: set[str]) -> set[str]:
    known = run.ledger.deliveries
    kept = [each for each in known.values() if each.raw]
    others = [each for each in kept if each.delivery not in with_values]
    tasks = [
        _RawSearch(kept_offer(run.lake.bronze.uri, known, each), erased, run.contract.read, gives_rows(each))
        for each in others
    ]
    found = with_values | {
        each.delivery for each, holds in zip(others, run.engine.each(_holds, tasks), strict=True) if holds
    }
    while True:
        files = {known[name].raw for name in found}
        more = {
            each.delivery
            for each in kept
            if each.raw in files or each.copy_of in found or (each.raw_after in found and not each.is_in_cells)
        }
        if more <= found:
            return {name for name in found if known[name].raw}
        found |= more


def gives_rows(delivery: Delivery) -> bool:
    return (delivery.rows is not None or bool(delivery.copy_of)) and not delivery.is_mistyped


@dataclass(frozen=True)
class _RawSearch:
    offer: KeptOffer
    erased: Erased
    reading: Reading
    has_rows: bool


def _holds(task: _RawSearch) -> bool:
    return may_hold(task.offer.open(), task.erased, task.reading, task.has_rows)
