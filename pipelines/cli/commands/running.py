"""What the commands that make a run have in common."""

from argparse import Namespace

from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.contract.model import Level
from sluice.lakehouse.ledger.runs import Command, Status
from sluice.lakehouse.stops import describe
from sluice.lakehouse.wording import counted
from sluice.pipelines.cli.terminal import Terminal
from sluice.pipelines.run.options import Options
from sluice.pipelines.run.runner import Work, execute
from sluice.pipelines.run.summary import Summary


def options_of(arguments: Namespace, needs_lookups: bool = True) -> Options:
    given = vars(arguments)
    return Options(
        arguments.lake,
        given.get("engine"),
        given.get("period"),
        given.get("waive", ()),
        given.get("note"),
        dict(arguments.lookup) if needs_lookups and "lookup" in given else None,
        wait_seconds=given.get("wait", Options.wait_seconds),
    )


def perform(arguments: Namespace, command: Command, work: Work, needs_lookups: bool = True) -> int:
    terminal, options = Terminal(), options_of(arguments, needs_lookups)
    repair = getattr(arguments, "repair", False)
    summary = execute(load_contract(arguments.contract), command, work, options, terminal, repair=repair)
    report(summary, terminal)
    return summary.exit_code


def report(summary: Summary, terminal: Terminal) -> None:
    tell_people(summary, terminal)
    print(summary.line, flush=True)


def tell_people(summary: Summary, terminal: Terminal) -> None:
    failed = [gate for gate in summary.gates if not gate.passed]
    for heading, gates in (
        ("warning:", [gate for gate in failed if gate.level is Level.WARN]),
        ("waived:", [gate for gate in failed if gate.waived and gate.level is Level.CRITICAL]),
        ("set aside:", [gate for gate in failed if gate.stops and summary.status is not Status.ABORTED]),
    ):
        if gates:
            terminal.tell("\n".join([heading, *describe(gates)]))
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
        counts.buckets and f"{counted(counts.buckets, 'gold row')}",
        summary.gates and f"{gates_passed} of {counted(len(summary.gates), 'gate')} passed",
        f"{summary.seconds:.1f} s",
    ]
    return f"Run {summary.run_id} {summary.status}: {', '.join(str(part) for part in parts if part)}."
