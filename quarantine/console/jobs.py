"""A steward's order, carried out by the functions that the commands call."""

from collections.abc import Iterator
from dataclasses import replace

from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import MASK
from sluice.lakehouse.ledger.runs import Command
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.lakehouse.run import Run
from sluice.lakehouse.wording import counted
from sluice.pipelines.run import stewarding
from sluice.pipelines.run.reporter import Reporter
from sluice.pipelines.run.runner import execute, rehearsal
from sluice.pipelines.run.summary import Summary
from sluice.quarantine import queries
from sluice.quarantine.console.feed import Feed
from sluice.quarantine.console.forms import Order
from sluice.quarantine.edits import Edits, assigned
from sluice.quarantine.queries import Selection


class _Notes(Reporter):
    def __init__(self) -> None:
        self.told: list[str] = []

    def tell(self, message: str) -> None:
        # A wait for the lock is over by the time that anyone reads this.
        if not message.startswith("Waiting for "):
            self.told.append(message)


def preview(feed: Feed, contract: Contract, order: Order) -> tuple[stewarding.Preview, list[str]]:
    _check(contract, order)
    notes = _Notes()
    with feed.one_job() as engine, rehearsal(contract, feed.options, notes, engine) as run:
        return stewarding.preview(run, lambda run: _edits(run, order), order.reveal), notes.told


def redrive(feed: Feed, contract: Contract, order: Order) -> tuple[Summary, list[str]]:
    _check(contract, order)
    options, notes = replace(feed.options, note=_note(order)), _Notes()

    def work(run: Run) -> Iterator[Outcome]:
        return stewarding.redrive(run, lambda run: _edits(run, order))

    with feed.one_job() as engine:
        return execute(contract, Command.REDRIVE, work, options, notes, engine), notes.told


def dismiss(feed: Feed, contract: Contract, order: Order) -> tuple[Summary, list[str]]:
    _check(contract, order)
    options, notes = replace(feed.options, note=_note(order), lookups=None), _Notes()

    def work(run: Run) -> Iterator[Outcome]:
        reader = Reader.for_user(run.lake, "console dismiss", order.reveal)
        return stewarding.dismiss(run, reader, _chosen(reader, order))

    with feed.one_job() as engine:
        return execute(contract, Command.DISMISS, work, options, notes, engine), notes.told


def _note(order: Order) -> str:
    if not order.note:
        raise SluiceError("This is recorded with its reason. Write a note.")
    return order.note


def _check(contract: Contract, order: Order) -> None:
    """What can be refused before a run is recorded."""
    if bool(order.ids) == bool(order.filter):
        raise SluiceError("Tick some rows, or choose all that match.")
    if order.filter and order.filter.status != "open":
        raise SluiceError("Only open rows can be re-driven or dismissed. Filter by the status open.")
    edited = [cell for cells in order.cells.values() for cell in cells.items()]
    columns = [assignment.column for assignment in order.sets]
    if not {*columns, *(column for column, _ in edited)} <= contract.columns.keys():
        raise SluiceError("An edited column is not in the contract. Reload the page.")
    if len(set(columns)) < len(columns) or not all(assignment.sql for assignment in order.sets):
        raise SluiceError("Set each column once, to a SQL expression such as 'text', 12.5 or null.")
    if any(column in contract.sensitive and MASK in text for column, text in edited):
        raise SluiceError(f"{MASK} stands for a masked value, and cannot be written. Type the whole value.")


def _chosen(reader: Reader, order: Order) -> Selection:
    if not order.filter:
        return Selection(ids=tuple(order.ids))
    selection = order.filter.selection
    if (found := queries.count(reader, selection)) != order.matching:
        raise SluiceError(
            f"The filter now matches {counted(found, 'row')}, and matched {order.matching:,} when the page was read. "
            "Reload it, and look again."
        )
    return selection


def _edits(run: Run, order: Order) -> Edits:
    """The bulk assignments, and over them the cells that were edited in place. Every other cell is None: left alone."""
    reader = Reader.for_user(run.lake, "console redrive", order.reveal)
    selection = _chosen(reader, order)
    # A ticked row that someone has closed since is kept, so that the steward is told of it.
    selection = replace(selection, status=None) if order.ids else selection
    bulk = assigned(reader, selection, [f"{each.column} = {each.sql}" for each in order.sets])
    cells = {column: list(texts) for column, texts in bulk.cells.items()}
    for position, row in enumerate(bulk.ids):
        for column, text in order.cells.get(row, {}).items():
            if column not in cells:
                cells[column] = [None] * len(bulk.ids)
            cells[column][position] = text
    return Edits(bulk.ids, cells)
