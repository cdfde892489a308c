"""erase."""

import functools
import re
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.contract.sensitive import columns_by_table
from sluice.lakehouse.engines.choice import choose_engine
from sluice.lakehouse.erasure.erased import Erased
from sluice.lakehouse.erasure.fingerprints import ERASED
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.ledger.contracts import kept_contracts
from sluice.lakehouse.ledger.erasures import Erasures
from sluice.lakehouse.ledger.identity import new_run_id
from sluice.lakehouse.ledger.runs import Command, Status
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.tables.lake import Lake
from sluice.pipelines.cli.commands.running import options_of, report
from sluice.pipelines.cli.terminal import Terminal, print_json
from sluice.pipelines.erase import steps
from sluice.pipelines.erase.across_feeds import (
    may_compute_with_blanks,
    may_hold_values_of_others,
    readers_of,
    shared_start,
)
from sluice.pipelines.erase.kin import with_their_keys
from sluice.pipelines.erase.rehearsal import Share, rehearse
from sluice.pipelines.erase.subjects import Given, Named, place_named, read_subjects, subjects_in
from sluice.pipelines.run.options import Options, require_a_note
from sluice.pipelines.run.project import Project, in_the_order_of_lookups, is_a_project, load_project, share_of
from sluice.pipelines.run.reporter import Reporter
from sluice.pipelines.run.runner import execute
from sluice.pipelines.run.summary import Summary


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
    shares, start = _shares(contracts, is_one, given, options, terminal)
    engine, codes = choose_engine(options.engine, uses_s3=Lake(options.lake, contracts[0]).is_remote), []
    with engine.kept_running():
        for share in shares if len(shares) > 1 and not arguments.dry_run else ():
            # Any run finishes one that was cut short. Until then, nothing can be tried.
            if Erasures(Lake(options.lake, share.contract)).unfinished:
                summary = execute(share.contract, Command.ERASE, lambda _: [], share.options, terminal, engine)
                if summary.exit_code:
                    report(summary, terminal)
                    return summary.exit_code
        # An erasure cannot be undone, so with several feeds all gates are passed before the first is erased.
        if arguments.dry_run or len(shares) > 1:
            tried = list(rehearse(shares, start, engine, terminal if arguments.dry_run else Reporter()))
            if arguments.dry_run or tried[-1][1].stop:
                return _tell_of_the_rehearsal(tried, arguments, terminal)
        for share in shares:
            if len(shares) > 1:
                terminal.tell(f"Feed {share.contract.feed}:")
            work = functools.partial(steps.erase, named=share.named, start=start)
            report(summary := execute(share.contract, Command.ERASE, work, share.options, terminal, engine), terminal)
            codes.append(summary.exit_code)
    return 1 if 1 in codes else max(codes)


def _shares(
    contracts: list[Contract], is_one: bool, given: Given, options: Options, terminal: Terminal
) -> tuple[list[Share], Erased]:
    root, shares = Lake(options.lake, contracts[0]).root, list[Share]()
    readers = readers_of(root, contracts)
    start = shared_start(root, contracts, readers)
    named = with_their_keys(root, contracts, {each.feed: Named(subjects_in(each, given)) for each in contracts})
    for contract in in_the_order_of_lookups([*contracts, *readers]):
        own, lake = named.get(contract.feed, Named()), Lake(root, contract)
        if is_one and contract in contracts:
            shares.append(Share(contract, own, replace(options, waive=_own_waivers(contract, options, bool(readers)))))
            continue
        if not (own and lake.runs.snapshot()) and (contract in contracts or contract.sensitive):
            why = "names none of the subjects" if contract in contracts else "was not given"
            why = why if lake.runs.snapshot() else f"has not run in {options.lake}"
            terminal.tell(f"warning: The feed {contract.feed} {why}, and its own rows are left as they are.")
        reads_one = any(
            share.contract.feed in each.feeds_read for share in shares for each in kept_contracts(lake).values()
        )
        follows = reads_one and may_hold_values_of_others(lake)
        if lake.runs.snapshot() and (own or follows or may_compute_with_blanks(contract, [e.contract for e in shares])):
            shares.append(Share(contract, own, share_of(contract, options)))
    if not shares:
        raise SluiceError(f"{options.lake} holds none of these feeds. Check --lake.")
    return shares, start


def _own_waivers(contract: Contract, options: Options, has_readers: bool) -> Sequence[str]:
    return share_of(contract, options).waive if has_readers else options.waive


def _tell_of_the_rehearsal(tried: list[tuple[Share, Outcome]], arguments: Namespace, terminal: Terminal) -> int:
    last = tried[-1][1]
    terminal.tell(last.stop or "This was a dry run: nothing was written.")
    if not arguments.dry_run:
        print(Summary(new_run_id(), Status.ABORTED, last.stop, gates=list(last.gates)).line)
    for share, outcome in tried if arguments.dry_run and arguments.json else ():
        gates = [each.as_json() for each in outcome.gates]
        print_json({"feed": share.contract.feed, "erased": outcome.erased, "gates": gates})
    return 2 if last.stop else 0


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
