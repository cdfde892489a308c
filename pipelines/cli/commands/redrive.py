"""redrive."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict

from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.reveals import record_reveal
from sluice.lakehouse.ledger.runs import Command
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.lakehouse.run import Run
from sluice.lakehouse.stops import describe
from sluice.lakehouse.tables.lake import LINE
from sluice.lakehouse.wording import counted
from sluice.pipelines.cli.commands.running import options_of, perform
from sluice.pipelines.cli.commands.stewards import selection_of
from sluice.pipelines.cli.terminal import Terminal, as_table, harmless, print_json
from sluice.pipelines.run import stewarding
from sluice.pipelines.run.options import require_a_note
from sluice.pipelines.run.runner import rehearsal
from sluice.quarantine import queries
from sluice.quarantine.table import ID, SOURCE_FILE

_LISTED = 10


def redrive(arguments: Namespace) -> int:
    if bool(arguments.fixes) == selection_of(arguments).is_narrowed or (arguments.fixes and arguments.set):
        raise SluiceError("Give either an edited export, or a filter such as --where, with or without --set.")
    if arguments.fixes:
        edits_of = stewarding.edited_file(arguments.fixes)
    else:
        edits_of = stewarding.assignments(selection_of(arguments), arguments.set, arguments.reveal, arguments.again)
    if not arguments.dry_run:
        require_a_note(arguments.note)
        return perform(arguments, Command.REDRIVE, lambda run: _redrive(run, edits_of))
    with rehearsal(load_contract(arguments.contract), options_of(arguments), Terminal()) as run:
        if arguments.reveal and arguments.fixes:
            record_reveal(run.lake, "redrive")
        preview = stewarding.preview(run, edits_of, arguments.reveal)
    if arguments.json:
        print_json({**asdict(preview), "gates": [gate.as_json() for gate in preview.gates]})
    else:
        _print(preview)
    return 0


def _redrive(run: Run, edits_of: stewarding.EditsOf) -> Iterator[Outcome]:
    yield from stewarding.redrive(run, edits_of)
    has_bad_rows = any(each.quarantined for each in run.changed if each.parent)
    if rows := has_bad_rows and queries.listing(Reader(run.lake), queries.returned_in(run.author.run_id), _LISTED):
        lines = [f"  {row[ID]}: {row['reasons']} ({row[SOURCE_FILE]}, line {row[LINE]:,})" for row in rows]
        run.tell("\n".join([f"Back in quarantine{', the first ones' * (len(rows) == _LISTED)}:", *lines]))


def _print(preview: stewarding.Preview) -> None:
    shown = f", the first {len(preview.changes)}" if preview.cells_changed > len(preview.changes) else ""
    print(f"{counted(preview.cells_changed, 'cell')} would change{shown}:\n{as_table(preview.changes)}\n")
    print(f"{preview.passing:,} of {counted(preview.rows, 'row')} would pass.")
    for reason, rows in preview.still_bad.items():
        print(f"  {rows:,} would return to quarantine as {reason}")
    if preview.stops:
        print(harmless("\n".join(["The run would be stopped by:", *describe(preview.stops)])))
    if preview.gold:
        print(f"\nGold, in the partitions that they touch:\n{as_table([asdict(effect) for effect in preview.gold])}")
    print("\nThis was a dry run: nothing was written.")
