"""run, bronze, silver, gold, watch, withdraw and maintain."""

import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict

from sluice.bronze.layer import follow_the_columns
from sluice.bronze.sources.choice import source_of
from sluice.bronze.sources.files import Files
from sluice.bronze.sources.listing import find_files
from sluice.lakehouse.contract.dependencies import tables_of
from sluice.lakehouse.engines.choice import choose_engine
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.runs import Command
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.run import Run
from sluice.lakehouse.storage import locate
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.wording import counted
from sluice.pipelines.cli.commands.running import end_with, options_of, perform, report, tell_people
from sluice.pipelines.cli.terminal import Terminal, as_table
from sluice.pipelines.run import layers
from sluice.pipelines.run.options import require_a_note
from sluice.pipelines.run.project import is_a_project, load_project
from sluice.silver.requests import forget_the_tags

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def run(arguments: Namespace) -> int:
    if is_a_project(arguments.contract):
        return _run_a_project(arguments)
    return perform(arguments, Command.RUN, lambda run: layers.run_layers(run, source_of(run, arguments.files)))


def _run_a_project(arguments: Namespace) -> int:
    from sluice.pipelines.run.feeds import run_project

    if arguments.files:
        raise SluiceError("--files goes with one contract. In a folder, each feed takes its `source`.")
    project, options, terminal = load_project(arguments.contract), options_of(arguments), Terminal()
    engine = choose_engine(options.engine, uses_s3=any(Lake(options.lake, e).is_remote for e in project.contracts))
    summary = run_project(
        project, arguments.period, options, terminal, engine, lambda each: tell_people(each, terminal)
    )
    ends = (f"{name} {'held back' if each.held_back_by else each.status}" for name, each in summary.feeds.items())
    terminal.tell(f"{counted(len(summary.feeds), 'feed')}: {', '.join(ends)}.")
    return end_with(summary, arguments)


def bronze(arguments: Namespace) -> int:
    def work(run: Run) -> Iterator[Outcome]:
        yield (landed := layers.bronze_layer(run, source_of(run, arguments.files)))
        yield layers.stop_if_all_were_refused(run, landed)

    return perform(arguments, Command.BRONZE, work, needs_lookups=False)


def _named(run: Run, arguments: Namespace) -> set[str] | None:
    """A later layer reads no file, but a waiver is meant for those that it was given."""
    if not (arguments.files and run.waivers) or run.period:
        return None
    return {file.path for file in find_files(map(locate, arguments.files), must_exist=False)}


def silver(arguments: Namespace) -> int:
    def work(run: Run) -> Iterator[Outcome]:
        if arguments.rebuild:
            forget_the_tags(run.ledger, run.author)
            follow_the_columns(run, is_asked_to=True)
            from sluice.bronze.retype import typed_under_older_settings

            yield Outcome(problems=typed_under_older_settings(run))
        if run.same_name and not arguments.files:
            yield layers.bronze_layer(run, Files([]))
        yield layers.silver_layer(run, named=_named(run, arguments))

    return perform(arguments, Command.SILVER, work)


def gold(arguments: Namespace) -> int:
    if arguments.restore is not None:
        return _restore(arguments)
    from sluice.gold.scope import Backfill

    first, last = arguments.first, arguments.last
    if (first or last) and not arguments.rebuild:
        raise SluiceError("--from and --to go with --rebuild.")
    if first and last and first > last:
        raise SluiceError(f"--from {first} is after --to {last}. Swap them.")
    backfill = Backfill(first, last) if arguments.rebuild else None
    return perform(arguments, Command.GOLD, lambda run: [layers.gold_layer(run, backfill, _named(run, arguments))])


def _restore(arguments: Namespace) -> int:
    from sluice.gold.restore import restore

    if arguments.rebuild:
        raise SluiceError("Give either --restore or --rebuild.")
    require_a_note(arguments.note)

    def work(run: Run) -> list[Outcome]:
        names = [name for name in run.contract.gold if arguments.table in (None, name, f"gold/{name}")]
        if len(names) != 1:
            raise SluiceError(f"Say which gold table with --table: {', '.join(run.contract.gold)}.")
        table = run.lake.gold[names[0]]
        run.erasures.require_readable(table, arguments.restore)
        restore(table, arguments.restore, run.author)
        run.tell(
            f"{table.name} is as it was at version {arguments.restore}, until the next run brings it up to silver."
        )
        if readers := [name for name in run.contract.gold if names[0] in tables_of(run.contract, name)]:
            run.tell(
                f"warning: {', '.join(readers)}: Built from it, and left as it is. Restore that too, with --table."
            )
        return []

    return perform(arguments, Command.RESTORE, work, needs_lookups=False)


def watch(arguments: Namespace) -> int:
    from sluice.pipelines.run.watch import Pace, Watcher

    stopping, terminal = threading.Event(), Terminal()
    for name in _STOP_SIGNALS:
        signal.signal(name, lambda *_: stopping.set())
    pace = Pace(max(arguments.every, 0.01), arguments.settle)
    watcher = Watcher(arguments.contract, arguments.files, options_of(arguments), pace, terminal)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    watcher.watch(stopping, lambda summary: report(summary, terminal))
    # A blocked signal waits through an exec, for the handlers above.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    if not stopping.is_set():
        terminal.tell("Starting afresh, to give back memory.")
        os.execv(sys.executable, sys.orig_argv)
    terminal.tell("Stopped.")
    return 0


def withdraw(arguments: Namespace) -> int:
    from sluice.pipelines.run import stewarding

    require_a_note(arguments.note)
    work = stewarding.reinstate if arguments.undo else stewarding.withdraw
    return perform(arguments, Command.WITHDRAW, lambda run: work(run, arguments.delivery))


def maintain(arguments: Namespace) -> int:
    from sluice.pipelines.run.maintain import maintain

    def work(run: Run) -> list[Outcome]:
        run.tell(as_table([asdict(each) for each in maintain(run.lake, run.ledger, run.author)]))
        return []

    return perform(arguments, Command.MAINTAIN, work)
