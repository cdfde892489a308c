"""erase."""

import functools
import re
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.contract.sensitive import columns_by_table
from sluice.lakehouse.erasure.fingerprints import ERASED
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.ledger.runs import Command
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.tables.lake import Lake
from sluice.pipelines.cli.commands.running import options_of, report
from sluice.pipelines.cli.terminal import Terminal, print_json
from sluice.pipelines.erase import steps
from sluice.pipelines.erase.subjects import Given, Subjects, place_named, read_subjects, subjects_in
from sluice.pipelines.run.options import Options, require_a_note, waivable_gates
from sluice.pipelines.run.runner import execute, rehearsal


def erase(arguments: Namespace) -> int:
    contracts, terminal = _contracts(arguments.contract), Terminal()
    given = [
        *map(_subject, arguments.subject),
        *(each for path in arguments.subjects for each in read_subjects(path, contracts)),
    ]
    _require_known_columns(contracts, given)
    if not arguments.dry_run:
        require_a_note(arguments.note)
    options = replace(options_of(arguments, needs_lookups=False), note=_without(given, arguments.note or "a dry run"))
    codes = []
    for contract, subjects in [(each, subjects_in(each, given)) for each in contracts]:
        is_one_of_many = len(contracts) > 1
        if is_one_of_many and not (subjects and Lake(options.lake, contract).runs.snapshot()):
            why = f"has not run in {options.lake}" if subjects else "has none of these columns"
            terminal.tell(f"warning: The feed {contract.feed} {why}, and is left as it is.")
            continue
        if is_one_of_many:
            terminal.tell(f"Feed {contract.feed}:")
        own = replace(
            options, waive=[each for each in options.waive if not is_one_of_many or each in waivable_gates(contract)]
        )
        if arguments.dry_run:
            codes.append(_dry_run(contract, subjects, own, arguments.json))
        else:
            summary = execute(contract, Command.ERASE, functools.partial(steps.erase, subjects=subjects), own, terminal)
            report(summary, terminal)
            codes.append(summary.exit_code)
    if not codes:
        raise SluiceError(f"{options.lake} holds none of these feeds. Check --lake.")
    return 1 if 1 in codes else max(codes)


def _dry_run(contract: Contract, subjects: Subjects, options: Options, as_json: bool) -> int:
    terminal = Terminal()
    with rehearsal(contract, options, terminal) as run:
        if erasure := run.erasures.unfinished:
            raise SluiceError(
                f"Run {erasure.run_id} has not finished its erasure. First: {run.command_line('maintain')}"
            )
        outcome = sum(steps.erase(run, subjects, is_dry=True), Outcome())
    terminal.tell(outcome.stop or "This was a dry run: nothing was written.")
    if as_json:
        print_json(
            {"feed": contract.feed, "erased": outcome.erased, "gates": [each.as_json() for each in outcome.gates]}
        )
    return 2 if outcome.stop else 0


def _contracts(place: str) -> list[Contract]:
    if not Path(place).is_dir():
        return [load_contract(place)]
    paths = sorted(
        path for path in Path(place).iterdir() if path.suffix.lower() in (".yaml", ".yml") and path.name[0] != "."
    )
    if not paths:
        raise SluiceError(f"{place} holds no contract. Give a YAML file, or a folder of them.")
    return list(map(load_contract, paths))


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
