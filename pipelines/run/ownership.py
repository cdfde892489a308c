"""A feed belongs to one contract, and a quarantine root to one lake. A second one would undo the first one's rows."""

import json
import os
from dataclasses import dataclass
from datetime import UTC, datetime

from sluice.bronze.sources.listing import find_files, fixed_part
from sluice.lakehouse import storage
from sluice.lakehouse.contract.loading import beside, load_contract
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.contracts import kept_contracts
from sluice.lakehouse.ledger.records import Records
from sluice.lakehouse.ledger.runs import Command, Status
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import ABSENT, Table

_LOCAL_COMMIT_SECONDS, _REMOTE_COMMIT_SECONDS = 0.3, 10


@dataclass(frozen=True)
class Owner:
    path: str
    real_path: str
    since: datetime
    user: str


def owner_of(lake: Lake) -> Owner | None:
    return max(Records(lake.owners, Owner).read(), key=lambda each: each.since, default=None)


def require_ownership(run: Run, command: Command, takes_over: bool) -> None:
    """The caller holds the lock."""
    owner, path = owner_of(run.lake), os.path.abspath(run.contract.path)
    is_known = owner and (path == owner.path or os.path.realpath(path) == owner.real_path)
    if not (owner or takes_over):
        _require_the_same_source(run)
    passes_on = not is_known and (takes_over or not owner or _passes_on(run, command, owner))
    if run.contract.quarantine.root:
        _require_own_quarantine(run, takes_over)
    if passes_on:
        Records(run.lake.owners, Owner).append(
            run.author, [Owner(path, os.path.realpath(path), datetime.now(UTC), run.author.user)]
        )


def _passes_on(run: Run, command: Command, owner: Owner) -> bool:
    """True if the contract has moved, and false for a copy of it. Any other is refused."""
    contract, original = run.contract, _contract_at(owner, run.contract.feed)
    if not run.lake.deliveries.snapshot():
        return True
    if original is None:
        is_same = any(each.contract_digest == contract.digest for each in run.log.runs[-1:])
        if is_same or os.path.basename(owner.path) == os.path.basename(contract.path):
            return True
    elif original.digest == contract.digest and not (command.may_start_a_feed and _looks_elsewhere(original, contract)):
        return False
    raise SluiceError(
        f"The feed {contract.feed} in {run.lake.root} belongs to the contract {owner.path}, and {contract.path} would "
        "judge its rows anew. For another feed, change `feed`. If this contract is to follow that one, "
        f"run again with --take-over, or once: {run.command_line('maintain', '--take-over')}"
    )


def _require_the_same_source(run: Run) -> None:
    """Format 1 noted no owner. A contract that turns from a source which is still there is likely another's."""
    digest = next((each.contract_digest for each in run.log.runs[::-1] if each.status is Status.PUBLISHED), None)
    if last := kept_contracts(run.lake).get(digest or ""):
        fixed = [place.partition("{")[0] for place in set(last.source) - set(run.contract.source)]
        if still_there := [place for place in fixed if place and storage.exists(fixed_part(beside(last, place)))]:
            raise SluiceError(
                f"The feed {last.feed} in {run.lake.root} belongs to a contract that reads {still_there[0]}, and "
                f"{run.contract.path} does not. For another feed, change `feed`. If it is the same contract: "
                f"{run.command_line('maintain', '--take-over')}"
            )


def _contract_at(owner: Owner, feed: str) -> Contract | None:
    if not os.path.exists(owner.path):
        return None
    try:
        found = load_contract(owner.path)
    except SluiceError:
        return Contract.model_construct()  # It is being edited, or may not be read.
    return found if found.feed == feed else None


def _looks_elsewhere(one: Contract, other: Contract) -> bool:
    places = ([beside(each, place) for place in each.source if "${" not in place] for each in (one, other))
    theirs, ours = ([storage.real(place) for place in own] for own in places)
    return theirs != ours and any(map(storage.exists, theirs))


def _require_own_quarantine(run: Run, takes_over: bool) -> None:
    table, marker = run.lake.quarantine, f"{run.lake.quarantine.uri}/_lake"
    claim = {"lake": storage.real(run.lake.uri), "quarantine": storage.real(table.uri)}
    found = json.loads(storage.open_file(marker).read()) if storage.exists(marker) else {}
    if found.get("lake") == claim["lake"]:
        return
    ours = {None, *(record.run_id for record in run.log.runs)}
    is_behind = any(commit.run_id not in ours for commit in table.commits_since(run.ledger.settled_version(table)))
    # In a copy of the folder, the other lake's later commits may be taken back.
    may_take_over = not is_behind or found.get("quarantine", claim["quarantine"]) != claim["quarantine"]
    is_free = not found and not is_behind and (not table.snapshot() or _was_written_in_place(run.lake.runs))
    if not (is_free or (takes_over and may_take_over)):
        whose = f"belongs to the feed in {found['lake']}" if found else "belongs to another lake, or this one is a copy"
        command = run.command_line("maintain", "--take-over")
        way_out = "Give this lake a root of its own, with a copy of that folder if the lake is a copy."
        raise SluiceError(
            f"{run.contract.place('quarantine', 'root')}: {table.uri} {whose}. {way_out}"
            + (f" If no other lake is to use it: {command}" if may_take_over else "")
        )
    run.lake.restrict()
    with storage.create(marker) as file:
        file.write(json.dumps(claim).encode())


def _was_written_in_place(table: Table) -> bool:
    """Format 1 left no mark in its quarantine root. A copy of a lake has files that are younger than their commits."""
    oldest = next(iter(table.commits_since(ABSENT)[-1:]), None)
    files = find_files([f"{table.uri}/_delta_log/{oldest.version:020}.json"], must_exist=False) if oldest else []
    most = _REMOTE_COMMIT_SECONDS if storage.is_remote(table.uri) else _LOCAL_COMMIT_SECONDS
    return bool(oldest and files and abs(files[0].changed_at - oldest.at.timestamp()) < most)
