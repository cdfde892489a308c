"""What the commands that make a run have in common."""

import json
from argparse import Namespace

from sluice.lakehouse import storage
from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.contract.model import Level, SameName
from sluice.lakehouse.ledger.runs import Command, Status
from sluice.lakehouse.stops import describe
from sluice.lakehouse.wording import counted, first_of
from sluice.pipelines.cli.terminal import Terminal
from sluice.pipelines.run.backfill import each_period
from sluice.pipelines.run.options import Options
from sluice.pipelines.run.runner import Work, execute
from sluice.pipelines.run.summary import Summary


def options_of(arguments: Namespace, needs_lookups: bool = True) -> Options:
    given = vars(arguments)
    return Options(
        arguments.lake,
        given.get("engine"),
        None,
        given.get("waive", ()),
        given.get("note"),
        dict(arguments.lookup) if needs_lookups and "lookup" in given else None,
        wait_seconds=given.get("wait", Options.wait_seconds),
        same_name=SameName(arguments.same_name) if given.get("same_name") else None,
        takes_over=given.get("take_over", False),
        catalog=given.get("catalog"),
    )


def perform(arguments: Namespace, command: Command, work: Work, needs_lookups: bool = True) -> int:
    terminal, options, given = Terminal(), options_of(arguments, needs_lookups), vars(arguments)
    contract = load_contract(arguments.contract)

    def one_run(options: Options) -> Summary:
        summary = execute(contract, command, work, options, terminal, repair=given.get("repair", False))
        tell_people(summary, terminal)
        return summary

    places = arguments.files if command.may_start_a_feed else None
    summary = each_period(contract, given.get("period", []), places, options, one_run)
    for status in dict.fromkeys(each.status for each in summary.periods.values()):
        names = [name for name, each in summary.periods.items() if each.status is status]
        terminal.tell(f"{counted(len(names), 'period')} {status}: {', '.join(first_of(names, 40))}.")
    return end_with(summary, arguments)


def end_with(summary: Summary, arguments: Namespace | None) -> int:
    """Kubernetes does not pass a driver's exit code on, so a scheduler may read it from a file."""
    print(summary.line, flush=True)
    if path := getattr(arguments, "summary_file", None):
        with storage.create(storage.locate(path)) as file:
            file.write(json.dumps(summary.as_json() | {"exit_code": summary.exit_code}).encode())
    return summary.exit_code


def report(summary: Summary, terminal: Terminal) -> None:
    tell_people(summary, terminal)
    print(summary.line, flush=True)


def tell_people(summary: Summary, terminal: Terminal) -> None:
    failed = [gate for gate in summary.gates if not gate.passed]
    for heading, gates in (
        ("warning:", [gate for gate in failed if gate.level is Level.WARN]),
        ("waived:", [gate for gate in failed if gate.waived and gate.level is Level.CRITICAL]),
        ("set aside:", [gate for gate in failed if gate.stops and str(gate) not in (summary.message or "")]),
    ):
        if gates:
            terminal.tell("\n".join([heading, *describe(gates)]))
    for line in summary.moves:
        terminal.tell(line)
    if summary.held:
        files = [f"  {each.label} ({each.delivery}): {each.cause}" for each in summary.held]
        heading = f"warning: {counted(len(files), 'file')} still held or rejected, until mended or withdrawn:"
        terminal.tell("\n".join([heading, *first_of(files)]))
    if summary.message:
        terminal.tell(summary.message if summary.status is Status.ABORTED else f"error: {summary.message}")
    terminal.tell(closing_line(summary))


def closing_line(summary: Summary) -> str:
    counts, gates_passed = summary.counts, sum(gate.passed for gate in summary.gates)
    parts = [
        counts.input and f"{counted(counts.input, 'row')} in",
        summary.exit_code == 0
        and (counts.good or counts.quarantined)
        and f"{counts.good:,} good, {counts.quarantined:,} quarantined",
        counts.left and f"{counts.left:,} left silver",
        counts.buckets and f"{counted(counts.buckets, 'gold row')}",
        summary.gates and f"{gates_passed} of {counted(len(summary.gates), 'gate')} passed",
        f"{summary.seconds:.1f} s",
    ]
    return f"Run {summary.run_id} {summary.status}: {', '.join(str(part) for part in parts if part)}."
