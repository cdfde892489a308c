"""What stewards do to a feed. The commands and the console call these."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow.compute as pc

from sluice.bronze.layer import follow_the_columns, read_again
from sluice.bronze.stored_rows import StoredRows
from sluice.gold.gates import Trial, results_of, stops_among, try_tables
from sluice.gold.model import models_of
from sluice.gold.preview import Effect, effects
from sluice.gold.silver_rows import Silver
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import COMPUTABLE, MASK, SAME_NAME, GateResult
from sluice.lakehouse.ledger.arrivals import Arrivals
from sluice.lakehouse.ledger.deliveries import Delivery, State
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.lakehouse.run import Run
from sluice.lakehouse.stops import UNTOUCHED, can_be_waived, refusal, stopped
from sluice.lakehouse.tables.lookups import kept_lookups
from sluice.lakehouse.wording import counted
from sluice.pipelines.run.layers import gold_layer, silver_layer
from sluice.pipelines.run.options import require_a_note
from sluice.pipelines.run.tried_corrections import rehearsed
from sluice.quarantine.corrections import Corrections, land_corrections, make_corrections
from sluice.quarantine.dismiss import dismiss_rows
from sluice.quarantine.edits import Edits, assigned, from_file
from sluice.quarantine.selection import Selection
from sluice.quarantine.table import ID, layout_of
from sluice.silver.modes import mode_of
from sluice.silver.modes.base import Request
from sluice.silver.plan import make_plan
from sluice.silver.requests import return_of_a_correction, withdrawal

# Edits are made under the lock, from quarantine as it is then.
EditsOf = Callable[[Run], Edits]


def edited_file(path: str) -> EditsOf:
    return lambda run: from_file(Reader(run.lake, masked=False), path)


def assignments(selection: Selection, sets: Sequence[str], reveal: bool, again: bool) -> EditsOf:
    return lambda run: replace(
        assigned(Reader.for_user(run.lake, "redrive", reveal), selection, sets), may_compound=again
    )


def redrive(run: Run, edits_of: EditsOf) -> Iterator[Outcome]:
    require_a_note(run.note)
    # A correction that a dead run left behind goes first, so that its rows are no longer open.
    if _pending_corrections(run).arriving or not run.lake.quarantine.has_shape(layout_of(run.lake)):
        yield silver_layer(run, _pending_corrections(run))
    yield _into_bronze(run, edits_of)
    yield silver_layer(run, _pending_corrections(run))
    yield gold_layer(run)


def _into_bronze(run: Run, edits_of: EditsOf) -> Outcome:
    with run.stage("bronze"):
        follow_the_columns(run)
        run.engine.warm()
        corrections = make_corrections(run, edits_of(run))
        tell_what_was_left(run, corrections)
        trials = rehearsed(run, corrections).trials if corrections.each and run.lake.built_tables else []
        outcome = _stop_if_gold_would(run, trials, "Nothing was changed: the rows stay open.")
        if corrections.each and not outcome.stop:
            land_corrections(run.lake, run.ledger, run.author, corrections)
        return outcome


def withdraw(run: Run, name: str) -> Iterator[Outcome]:
    follow_the_columns(run)
    request, models = withdrawal(run.ledger, run.note, run.tell, name), models_of(run)
    in_silver = {each.delivery for each in run.ledger.in_state(State.ACCEPTED)}
    leaving = {each.delivery for each in make_plan(run, request).leaving} & in_silver
    # While gold is behind, a withdrawal may be one step of several towards mending it.
    if leaving and models and not any(model.is_behind for model in models):
        yield _stop_if_gold_would(run, try_tables(run, models, Silver(run, leaving)), "Nothing was withdrawn.")
    yield silver_layer(run, request)
    yield gold_layer(run)


def reinstate(run: Run, name: str) -> Iterator[Outcome]:
    """It arrives anew, and meets the gates again."""
    follow_the_columns(run)
    old = run.ledger.find(name, (State.HELD, State.WITHDRAWN, State.REJECTED, State.SUPERSEDED))
    if old.is_current:
        run.tell(f"{old.label} is {old.state} already.")
        request = Request([old] if old.state is State.PENDING else [])
    elif old.parent:
        request = return_of_a_correction(run, old)
    else:
        old, arrivals = read_again(run, old), Arrivals(run.ledger)
        request = mode_of(run).brought_back(arrivals, StoredRows(run, arrivals), old)
        if not request.arriving:
            yield stopped(run.contract.feed, Outcome([refusal(arrivals.known[old.delivery])]), UNTOUCHED)
    arriving = [
        replace(each, state=State.PENDING, note=run.note) if each.rows is not None else each
        for each in request.arriving
    ]
    yield silver_layer(run, replace(request, arriving=arriving))
    yield gold_layer(run)


def waivers_for(delivery: Delivery) -> list[str]:
    """The gates that set it aside, if `reinstate` can let it in with a waiver of them."""
    gates = [gate for gate in delivery.stopped_by if gate != SAME_NAME]
    return gates if all(map(can_be_waived, gates)) and (delivery.raw or delivery.rows is not None) else []


def dismiss(run: Run, reader: Reader, selection: Selection) -> Iterator[Outcome]:
    count = dismiss_rows(run.lake, run.ledger, run.author, run.note, reader, selection)
    run.tell(f"Dismissed {counted(count, 'row')}.")
    changes, accepted = run.contract.changes, run.ledger.in_state(State.ACCEPTED)
    # The rival of a dismissed change may now enter silver, and a snapshot may now be known to lack a key.
    if changes and (changes.snapshot or not all(each.bad_lines for each in accepted)):
        run.lookups = kept_lookups(run.lake)
        if all(each.tagged_with == run.rules_digest for each in accepted):
            yield silver_layer(run, Request())
            yield gold_layer(run)


def _stop_if_gold_would(run: Run, trials: Sequence[Trial], untouched: str) -> Outcome:
    # Their advice is a query of silver, which lacks the change.
    stops = [result if result.rule == COMPUTABLE else replace(result, advice=None) for result in stops_among(trials)]
    return stopped(run.contract.feed, Outcome(stops), untouched) if stops else Outcome()


def _pending_corrections(run: Run) -> Request:
    return Request([delivery for delivery in run.ledger.in_state(State.PENDING) if delivery.parent])


def tell_what_was_left(run: Run, corrections: Corrections) -> None:
    if corrections.not_open:
        run.tell(f"Left as no longer open: {counted(corrections.not_open, 'row')}.")
    if corrections.unedited:
        run.tell(
            f"Not edited, and still open: {counted(corrections.unedited, 'row')}. To try rows as they are, use --where."
        )
    if not (corrections.each or corrections.not_open or corrections.unedited):
        run.tell("No open row matches.")


@dataclass(frozen=True)
class Preview:
    rows: int
    passing: int
    still_bad: dict[str, int]  # rows by reason
    cells_changed: int
    # The first ones, those of bad rows before the others: quarantine_id, column, before, after, still_bad.
    changes: list[dict[str, Any]]
    bad_rows: list[dict[str, Any]]  # the first ones, changed or not: quarantine_id, reasons
    gates: list[GateResult]
    gold: list[Effect]

    @property
    def stops(self) -> list[GateResult]:
        return [gate for gate in self.gates if gate.stops]


def preview(run: Run, edits_of: EditsOf, reveal: bool = False, most_changes: int = 50) -> Preview:
    """What a re-drive would do. `run` is a rehearsal."""
    if any(each.read_with != run.contract.reading_digest for each in run.ledger.in_state(State.ACCEPTED)):
        raise SluiceError("The contract's columns changed since the last run. Run the feed once, then try again.")
    corrections = make_corrections(run, edits_of(run))
    tell_what_was_left(run, corrections)
    if not corrections.each:
        return Preview(0, 0, {}, 0, [], [], [], [])
    found, every = rehearsed(run, corrections), corrections.changes
    bad = pc.index_in(every[ID], found.bad_rows[ID])
    every = every.append_column("still_bad", found.bad_rows["reasons"].take(bad))
    changes = every.take(pc.sort_indices(bad.is_null())[:most_changes]).to_pylist()
    for change in (change for change in changes if change["column"] in run.contract.sensitive and not reveal):
        change.update(before=change["before"] and MASK, after=change["after"] and MASK)
    return Preview(
        sum(correction.rows.num_rows for correction in corrections.each),
        found.passing,
        dict(Counter(pc.list_flatten(found.bad_rows["reasons"]).to_pylist())),
        every.num_rows,
        changes,
        found.bad_rows.slice(0, most_changes).to_pylist(),
        [*found.input_gates, *results_of(found.trials)],
        effects(run.contract, run.engine, found.trials),
    )
