"""erase."""

import functools
import re
from argparse import Namespace
from dataclasses import replace

from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.contract.sensitive import columns_by_table
from sluice.lakehouse.erasure.erased import Erased
from sluice.lakehouse.erasure.fingerprints import ERASED
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.ledger.runs import Command
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.tables.lake import Lake
from sluice.pipelines.cli.commands.running import options_of, report
from sluice.pipelines.cli.terminal import Terminal, print_json
from sluice.pipelines.erase import steps
from sluice.pipelines.erase.across_feeds import has_erasures_to_follow, readers_of, shared_start
from sluice.pipelines.erase.subjects import Given, Subjects, place_named, read_subjects, subjects_in
from sluice.pipelines.run.options import Options, require_a_note
from sluice.pipelines.run.project import Project, in_the_order_of_lookups, is_a_project, load_project, share_of
from sluice.pipelines.run.runner import execute, rehearsal


def erase(arguments: Namespace) -> int:
    is_one, terminal = not is_a_project(arguments.contract), Terminal()
    project = Project([load_contract(arguments.contract)]) if is_one else load_project(arguments.contract)
    if project.problems:
        raise SluiceError("\n".join(project.problems))
    contracts = list(project.contracts)
    given = [
        *map(_subject, arguments.subject),
        *(each for path in arguments.subjects for each in read_subjects(path, contracts)),
    ]
    _require_known_columns(contracts, given)
    if not arguments.dry_run:
        require_a_note(arguments.note)
    options = replace(options_of(arguments, needs_lookups=False), note=_without(given, arguments.note or "a dry run"))
    root, codes = Lake(options.lake, contracts[0]).root, []
    readers, named = readers_of(root, contracts), {each.feed: subjects_in(each, given) for each in contracts}
    start = shared_start(root, contracts, readers)
    for contract in in_the_order_of_lookups([*contracts, *readers]):
        subjects, lake, is_asked_for = (
            named.get(contract.feed, {}),
            Lake(root, contract),
            is_one and contract in contracts,
        )
        if not (is_asked_for or (lake.runs.snapshot() and (subjects or has_erasures_to_follow(lake)))):
            why = f"has not run in {options.lake}" if subjects else "has none of these columns"
            if contract in contracts:
                terminal.tell(f"warning: The feed {contract.feed} {why}, and is left as it is.")
            continue
        if not is_asked_for:
            terminal.tell(f"Feed {contract.feed}:")
        own = options if is_asked_for else share_of(contract, options)
        if arguments.dry_run:
            codes.append(_dry_run(contract, subjects, start, own, arguments.json))
        else:
            summary = execute(
                contract, Command.ERASE, functools.partial(steps.erase, subjects=subjects, start=start), own, terminal
            )
            report(summary, terminal)
            codes.append(summary.exit_code)
    if not codes:
        raise SluiceError(f"{options.lake} holds none of these feeds. Check --lake.")
    return 1 if 1 in codes else max(codes)


def _dry_run(contract: Contract, subjects: Subjects, start: Erased, options: Options, as_json: bool) -> int:
    terminal = Terminal()
    with rehearsal(contract, options, terminal) as run:
        if erasure := run.erasures.unfinished:
            raise SluiceError(
                f"Run {erasure.run_id} has not finished its erasure. First: {run.command_line('maintain')}"
            )
        outcome = sum(steps.erase(run, subjects, is_dry=True, start=start), Outcome())
    terminal.tell(outcome.stop or "This was a dry run: nothing was written.")
    if as_json:
        print_json(
            {"feed": contract.feed, "erased": outcome.erased, "gates": [each.as_json() for each in outcome.gates]}
        )
    return 2 if outcome.stop else 0


def _subject(text: str) -> tuple[str, str]:
    name, has_a_value, value = text.partition("=")
    if not has_a_value:
        raise SluiceError("--subject takes a column and a value, as in --subject customer_id=C1.")
    return name, value


def _require_known_columns(contracts: list[Contract], given: Given) -> None:
    if not given:
        raise SluiceError("Say whom with --subject COLUMN=VALUE, or with --subjects FILE.")
    names = [name for each in contracts for columns in columns_by_table(each).values() for name in columns]
    for name in (name for name in dict(given) if not any(place_named(each, name) for each in contracts)):
        raise SluiceError(f"There is no column {name} to name a subject by.{did_you_mean(name, names)}")


def _without(given: Given, note: str) -> str:
    for value in sorted(
        {value.strip() for _, value in given if value.strip().casefold() in note.casefold()} - {""},
        key=len,
        reverse=True,
    ):
        note = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", ERASED, note, flags=re.IGNORECASE)
    return note
