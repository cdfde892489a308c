"""status and sql."""

import itertools
from argparse import Namespace
from dataclasses import asdict
from typing import Any

from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.identity import current_user, new_run_id
from sluice.lakehouse.ledger.runs import RunRecord
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import Author
from sluice.lakehouse.wording import counted
from sluice.pipelines.cli.terminal import Terminal, as_json, as_table, print_json
from sluice.pipelines.observe.notices import Urgency
from sluice.pipelines.observe.status import FeedStatus, feed_status
from sluice.pipelines.run.project import is_a_project, load_project
from sluice.pipelines.run.summary import delivery_json


def status(arguments: Namespace) -> int:
    if is_a_project(arguments.contract):
        return _status_of_a_project(arguments)
    lake = Lake(arguments.lake, load_contract(arguments.contract))
    lake.require_a_run()
    state = _looked_at(lake, arguments.check)
    if arguments.json:
        print_json(_as_json(state))
    else:
        _print(state)
    return int(arguments.check and state.urgency is Urgency.ALARM)


def _looked_at(lake: Lake, is_checked: bool, prefix: str = "") -> FeedStatus:
    if is_checked and lake.contract.alerts:
        from sluice.pipelines.observe.incidents import alert_on

        alert_on(lake, Author(new_run_id(), current_user()), None, None, Terminal().tell)
    state = feed_status(lake)
    for notice in state.notices:
        level = "error" if is_checked and notice.urgency is Urgency.ALARM else "warning"
        Terminal().tell(f"{level}: {prefix}{notice.text}" + (f" (run {notice.run_id})" if notice.run_id else ""))
    return state


def _status_of_a_project(arguments: Namespace) -> int:
    project = load_project(arguments.contract)
    lakes = [Lake(arguments.lake, contract) for contract in project.contracts]
    started = {lake.contract.feed: lake for lake in lakes if lake.runs.snapshot()}
    found = {name: _looked_at(lake, arguments.check, f"{name}: ") for name, lake in started.items()}
    if not found:
        raise SluiceError(f"{lakes[0].root} holds none of these feeds yet. Check --lake, or run them first.")
    states = {each.feed: found.get(each.feed) for each in project.contracts}
    if arguments.json:
        print_json({"feeds": {name: state and _as_json(state) for name, state in states.items()}})
    else:
        print(
            as_table(
                [{"feed": e.feed, "reads": e.feeds_read} | _at_a_glance(states[e.feed]) for e in project.contracts]
            )
        )
    if project.problems:
        raise SluiceError("\n".join(project.problems))
    return int(arguments.check and any(not state or state.urgency is Urgency.ALARM for state in states.values()))


def _at_a_glance(state: FeedStatus | None) -> dict[str, Any]:
    return {
        "last_run": (state.last_load or state.runs[0]).ending if state else "none",
        "good": state and state.good,
        "quarantined": state and state.quarantined,
        "set_aside": state and len(state.set_aside),
        "behind": [each.table for each in (state.gold if state else ()) if each.lags],
        "fresh": state and state.freshness and state.freshness.is_fresh,
    }


def _as_json(state: FeedStatus) -> dict[str, Any]:
    return {
        "feed": state.feed,
        "counts": {"input": state.accepted_rows, "good": state.good, "quarantined": state.quarantined},
        "states": state.states,
        "deliveries": list(map(delivery_json, state.recent)),
        "set_aside": list(map(delivery_json, state.set_aside)),
        "gold": list(map(asdict, state.gold)),
        "runs": [{**_run_row(run), "message": run.message} for run in state.runs],
        "freshness": state.freshness and {**asdict(state.freshness), "is_fresh": state.freshness.is_fresh},
        "notices": list(map(asdict, state.notices)),
    }


def _run_row(run: RunRecord) -> dict[str, Any]:
    return {
        name: getattr(run, name) for name in ("run_id", "command", "status", "user", "input", "good", "quarantined")
    }


def _print(state: FeedStatus) -> None:
    states = ", ".join(f"{count:,} {name}" for name, count in state.states.items()) or "none"
    print(
        f"Feed {state.feed}: {counted(state.accepted_rows, 'row')} = "
        f"{state.good:,} good + {state.quarantined:,} quarantined"
    )
    if state.freshness:
        print(f"Gold is {'' if state.freshness.is_fresh else 'NOT '}fresh for {state.freshness.deadline:%F %H:%M %Z}.")
    print(f"\n{as_table(list(map(asdict, state.gold)))}")
    names = ("delivery", "state", "period", "rows", "good", "quarantined")
    recent = [{**{name: getattr(each, name) for name in names}, "file": each.label} for each in state.recent]
    print(f"\nDeliveries: {states}. The latest:\n{as_table(recent)}")
    if state.set_aside:
        aside = [{"delivery": each.delivery, "file": each.label, "cause": each.cause} for each in state.set_aside[-20:]]
        print(f"\nSet aside:\n{as_table(aside)}")
    print(f"\nLast runs:\n{as_table([_run_row(run) | {'status': run.ending} for run in state.runs])}")


def sql(arguments: Namespace) -> int:
    from sluice.lakehouse.reader.duckdb_reader import Reader, as_rows

    if wrong := [name for name, version in arguments.as_of if not version.isdecimal()]:
        raise SluiceError(f"--as-of takes a version number, as in --as-of {wrong[0]}=3.")
    lake = Lake(arguments.lake, load_contract(arguments.contract))
    reader = Reader.for_user(lake, "sql", arguments.reveal, {name: int(version) for name, version in arguments.as_of})
    reader.check(arguments.query)
    with reader.batches(arguments.query) as batches:
        rows = (
            row
            for batch in batches
            for start in range(0, len(batch), 1000)
            for row in as_rows(batch.slice(start, 1000))
        )
        if arguments.json:
            print("[")
            for number, row in enumerate(itertools.islice(rows, arguments.limit)):
                print("," if number else " ", as_json(row))
            print("]")
            return 0
        limit = 100 if arguments.limit is None else arguments.limit
        print(as_table(list(itertools.islice(rows, limit))))
        if next(rows, None):
            Terminal().tell(f"These are the first {counted(limit, 'row')}. For more, use --limit or --json.")
    return 0
