"""quarantine summary, list, export and dismiss."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace

from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import Ledger, State
from sluice.lakehouse.ledger.runs import Command
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.lake import Lake, RowStatus
from sluice.lakehouse.wording import counted
from sluice.pipelines.cli.terminal import Terminal, as_table, print_json
from sluice.quarantine import queries
from sluice.quarantine.selection import Selection


def selection_of(arguments: Namespace) -> Selection:
    status = getattr(arguments, "status", "open")
    cell = {"column": arguments.column or None, "value": arguments.value}
    origin = {"file": arguments.of_file or None, "day": arguments.day}
    state = None if status == "all" else RowStatus(status)
    return Selection(arguments.reason or None, arguments.where or None, state, **cell, **origin)


def _reader(arguments: Namespace, command: str) -> Reader:
    return Reader.for_user(Lake(arguments.lake, load_contract(arguments.contract)), command, arguments.reveal)


def summary(arguments: Namespace) -> int:
    reader, selection = _reader(arguments, "quarantine summary"), selection_of(arguments)
    rows, reasons = queries.count(reader, selection), queries.by_reason(reader, selection)
    values = queries.by_value(reader, replace(selection, status=selection.status or RowStatus.OPEN), 10)
    set_aside = [
        {"delivery": each.delivery, "file": each.label, "state": each.state, "cause": each.cause}
        for each in Ledger(reader.lake).in_state(State.HELD, State.REJECTED)
    ]
    if arguments.json:
        print_json({"rows": rows, "reasons": reasons, "values": values, "set_aside": set_aside})
    else:
        print(f"{counted(rows, 'row')} in quarantine. A row counts under each of its reasons.\n\n{as_table(reasons)}")
        if values:
            print(f"\nThe commonest values at fault:\n{as_table(values)}")
        print(f"\nSet aside:\n{as_table(set_aside)}" if set_aside else "\nNo file is set aside.")
    return 0


def listing(arguments: Namespace) -> int:
    reader = _reader(arguments, "quarantine list")
    rows = queries.listing(reader, selection_of(arguments), arguments.limit, arguments.offset)
    if arguments.json:
        print_json(rows)
    else:
        print(as_table(rows))
        if rows and len(rows) == arguments.limit:
            Terminal().tell(f"There may be more. Go on with --offset {arguments.offset + len(rows)}.")
    return 0


def export(arguments: Namespace) -> int:
    from sluice.quarantine.export import export

    reader = _reader(arguments, "quarantine export")
    path = arguments.file or f"{reader.lake.contract.feed}-quarantine.csv"
    rows = export(reader, selection_of(arguments), path)
    if arguments.json:
        print_json({"file": path, "rows": rows})
    else:
        Terminal().tell(f"Wrote {counted(rows, 'row')} to {path}. Edit it, then pass it to `sluice redrive`.")
    return 0


def dismiss(arguments: Namespace) -> int:
    from sluice.pipelines.cli.commands.running import perform
    from sluice.pipelines.run import stewarding
    from sluice.pipelines.run.options import require_a_note

    require_a_note(arguments.note)
    if not selection_of(arguments).is_narrowed:
        raise SluiceError("Say which rows, such as with --reason or --where. For all open rows, use --where true.")

    def work(run: Run) -> Iterator[Outcome]:
        reader = Reader.for_user(run.lake, "quarantine dismiss", arguments.reveal)
        return stewarding.dismiss(run, reader, selection_of(arguments))

    return perform(arguments, Command.DISMISS, work)
