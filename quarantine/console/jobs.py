"""A steward's order, carried out by the functions that the commands call."""

from collections.abc import Iterator
from dataclasses import replace

from sluice.lakehouse.contract.model import Contract, SameName
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import MASK
from sluice.lakehouse.ledger.deliveries import SET_ASIDE, Delivery, Ledger
from sluice.lakehouse.ledger.runs import Command
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.lakehouse.run import Run
from sluice.lakehouse.wording import counted
from sluice.pipelines.run import stewarding
from sluice.pipelines.run.options import Options
from sluice.pipelines.run.reporter import Reporter
from sluice.pipelines.run.runner import Work, execute, rehearsal
from sluice.pipelines.run.summary import Summary
from sluice.quarantine import queries
from sluice.quarantine.console.forms import Decision, Order
from sluice.quarantine.console.served import Served
from sluice.quarantine.edits import Edits, assigned
from sluice.quarantine.selection import Selection

Done = tuple[Summary, list[str]]  # with what was told on the way


class _Notes(Reporter):
    def __init__(self) -> None:
        self.told: list[str] = []

    def tell(self, message: str) -> None:
        # A wait for the lock is over by the time that anyone reads this.
        if not message.startswith("Waiting for "):
            self.told.append(message)


def preview(served: Served, contract: Contract, order: Order) -> tuple[stewarding.Preview, list[str]]:
    _check(contract, order)
    notes = _Notes()
    with served.one_job() as engine, rehearsal(contract, served.options_for(contract), notes, engine) as run:
        return stewarding.preview(run, lambda run: _edits(run, order), order.reveal), notes.told


def redrive(served: Served, contract: Contract, order: Order) -> Done:
    _check(contract, order)
    options = replace(served.options_for(contract), note=order.note)
    return _done(
        served, contract, Command.REDRIVE, lambda run: stewarding.redrive(run, lambda run: _edits(run, order)), options
    )


def dismiss(served: Served, contract: Contract, order: Order) -> Done:
    _check(contract, order)

    def work(run: Run) -> Iterator[Outcome]:
        reader = Reader.for_user(run.lake, "console dismiss", order.reveal)
        return stewarding.dismiss(run, reader, _chosen(reader, order))

    options = replace(served.options_for(contract), note=order.note, lookups=None)
    return _done(served, contract, Command.DISMISS, work, options)


def decide(served: Served, contract: Contract, name: str, decision: Decision) -> Done:
    def as_it_was_seen(ledger: Ledger) -> Delivery:
        file = ledger.deliveries.get(name)
        if not file or file.state not in SET_ASIDE or file.event != decision.seen:
            raise SluiceError("Something has happened to this file since the page was read. Look at it again.")
        return file

    def work(run: Run) -> Iterator[Outcome]:
        as_it_was_seen(run.ledger)
        return (stewarding.withdraw if decision.action == "withdraw" else stewarding.reinstate)(run, name)

    file = as_it_was_seen(Ledger(served.lake_of(contract)))
    options = replace(served.options_for(contract), note=decision.note)
    if decision.action == "waive":
        options = replace(options, waive=stewarding.waivers_for(file))
    elif decision.action != "withdraw":
        options = replace(options, same_name=SameName(decision.action), waive=stewarding.waivers_for(file))
    return _done(
        served, contract, Command.WITHDRAW if decision.action == "withdraw" else Command.RELEASE, work, options
    )


def _done(served: Served, contract: Contract, command: Command, work: Work, options: Options) -> Done:
    if not options.note:
        raise SluiceError("This is recorded with its reason. Write a note.")
    notes = _Notes()
    with served.one_job() as engine:
        return execute(contract, command, work, options, notes, engine), notes.told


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
    found, digest = queries.count_and_digest(reader, selection)
    if digest != order.seen:
        raise SluiceError(
            f"The filter now matches {counted(found, 'row')}, and they are not those that it matched when the page was "
            "read. Nothing was changed. Reload it, and look again."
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
    return replace(bulk, cells=cells, may_compound=order.again)
