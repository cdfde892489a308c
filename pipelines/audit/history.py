"""Delta history, joined to the ledger."""

import contextlib
import itertools
from bisect import bisect_right
from dataclasses import dataclass
from datetime import datetime

from sluice.gold.model import SILVER_VERSION
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.ledger.deliveries import Delivery, Ledger, State
from sluice.lakehouse.ledger.erasures import Erasures
from sluice.lakehouse.ledger.runs import RunLog, RunRecord
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import ABSENT, Commit, Table


@dataclass(frozen=True)
class Version:
    table: str
    version: int
    at: datetime
    operation: str
    facts: dict[str, str]
    run_id: str | None  # None: no run made it
    user: str | None
    command: str | None
    status: str | None
    files: list[str]
    gates_passed: int
    gates_failed: list[str]
    waived: list[str]
    note: str | None
    contract: str | None
    erased_by: str | None  # the run since which this version cannot be read
    is_upkeep: bool  # it changed no row


def readable_tables(lake: Lake) -> list[Table]:
    """An auditor who is no steward sees the history of all but the restricted tables."""
    tables = []
    for table in lake.data_tables:
        with contextlib.suppress(SluiceError):
            table.snapshot()
            tables.append(table)
    return tables


def history(lake: Lake, table_name: str | None = None, limit: int | None = None) -> list[Version]:
    """Newest first."""
    lake.require_a_run()
    tables = readable_tables(lake)
    if table_name:
        tables = [table for table in lake.data_tables if table_name in (table.name, *table.name.split("/"))]
        if not tables:
            raise SluiceError(
                f"The feed has no table {table_name}.{did_you_mean(table_name, [t.name for t in lake.data_tables])}"
            )
    runs = {run.run_id: run for run in RunLog(lake).seen_from_outside()}
    commits = [(table, commit) for table in tables for commit in itertools.islice(table.history(), limit)]
    commits.sort(key=lambda pair: (pair[1].at, pair[1].version), reverse=True)
    erasures, brought = Erasures(lake), _brought_by_builds(lake, tables)
    return [
        _joined(table, commit, runs.get(commit.run_id or ""), erasures, brought.get((table.name, commit.version), []))
        for table, commit in commits[:limit]
    ]


def _brought_by_builds(lake: Lake, tables: list[Table]) -> dict[tuple[str, int], list[Delivery]]:
    """The deliveries that are new in each built version, or all of them if none is. Another run may have taken them."""
    ledger, states, entries = Ledger(lake), dict[str, Delivery](), list[Delivery]()
    for event in ledger.events:
        before, states[event.delivery] = states.get(event.delivery), event
        was_in = before and before.state is State.ACCEPTED and before.waived == event.waived
        entries += [event] if event.state is State.ACCEPTED and not was_in else []
    found, silver_versions = {}, [each.silver_version for each in entries]
    for table in tables:
        builds = [(c.version, int(c.facts[SILVER_VERSION])) for c in table.history() if SILVER_VERSION in c.facts]
        for (version, silver), (_, earlier) in itertools.pairwise([*builds, (ABSENT, ABSENT)]):
            new = entries[bisect_right(silver_versions, earlier) : bisect_right(silver_versions, silver)]
            found[table.name, version] = new or [e for e in ledger.as_of(silver).values() if e.state is State.ACCEPTED]
    return found


def _joined(
    table: Table, commit: Commit, run: RunRecord | None, erasures: Erasures, brought: list[Delivery]
) -> Version:
    erasure = erasures.of_version(table, commit.version)
    gates = run.gate_results if run else []
    return Version(
        table.name,
        commit.version,
        commit.at,
        commit.operation,
        dict(commit.facts),
        run.run_id if run else None,
        run.user if run else commit.user,
        run.command if run else None,
        run.status.value if run else None,
        list(dict.fromkeys([file["path"] for file in (run.files if run else ())] or [each.path for each in brought])),
        sum(gate.passed for gate in gates),
        list(dict.fromkeys(gate.rule for gate in gates if not gate.passed)),
        list(dict.fromkeys([*(run.waived if run else ()), *(gate for each in brought for gate in each.waived)])),
        run.note if run else None,
        run.contract_digest if run else None,
        erasure.run_id if erasure else None,
        commit.is_upkeep,
    )
