"""redrive."""

from argparse import Namespace
from dataclasses import asdict

from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.reveals import record_reveal
from sluice.lakehouse.ledger.runs import Command
from sluice.lakehouse.stops import describe
from sluice.lakehouse.wording import counted
from sluice.pipelines.cli.commands.running import options_of, perform
from sluice.pipelines.cli.commands.stewards import selection_of
from sluice.pipelines.cli.terminal import Terminal, as_table, harmless, print_json
from sluice.pipelines.run import stewarding
from sluice.pipelines.run.options import require_a_note
from sluice.pipelines.run.runner import rehearsal


def redrive(arguments: Namespace) -> int:
    if bool(arguments.fixes) == bool(arguments.where or arguments.reason) or (arguments.fixes and arguments.set):
        raise SluiceError("Give either an edited export, or --where or --reason, with or without --set.")
    if arguments.fixes:
        edits_of = stewarding.edited_file(arguments.fixes)
    else:
        edits_of = stewarding.assignments(selection_of(arguments), arguments.set, arguments.reveal)
    if not arguments.dry_run:
        require_a_note(arguments.note)
        return perform(arguments, Command.REDRIVE, lambda run: stewarding.redrive(run, edits_of))
    with rehearsal(load_contract(arguments.contract), options_of(arguments), Terminal()) as run:
        if arguments.reveal and arguments.fixes:
            record_reveal(run.lake, "redrive")
        preview = stewarding.preview(run, edits_of, arguments.reveal)
    if arguments.json:
        print_json({**asdict(preview), "gates": [gate.as_json() for gate in preview.gates]})
    else:
        _print(preview)
    return 0


def _print(preview: stewarding.Preview) -> None:
    shown = f", the first {len(preview.changes)}" if preview.cells_changed > len(preview.changes) else ""
    print(f"{counted(preview.cells_changed, 'cell')} would change{shown}:\n{as_table(preview.changes)}\n")
    print(f"{preview.passing:,} of {counted(preview.rows, 'row')} would pass.")
    for reason, rows in preview.still_bad.items():
        print(f"  {rows:,} would return to quarantine as {reason}")
    if stops := [gate for gate in preview.gates if gate.stops]:
        print(harmless("\n".join(["The run would be stopped by:", *describe(stops)])))
    if preview.gold:
        print(f"\nGold, in the partitions that they touch:\n{as_table([asdict(effect) for effect in preview.gold])}")
    print("\nThis was a dry run: nothing was written.")
