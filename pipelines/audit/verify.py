"""The promises, computed again from the tables themselves."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sluice.bronze.raw import raw_problems
from sluice.gold.difference import differing_rows
from sluice.lakehouse.contract.model import DELETED
from sluice.lakehouse.engines.base import in_threads
from sluice.lakehouse.engines.queries import running
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.contracts import kept_contracts
from sluice.lakehouse.ledger.deliveries import State
from sluice.lakehouse.ledger.runs import RunRecord, Status
from sluice.lakehouse.reader.duckdb_reader import Reader, name_sql
from sluice.lakehouse.run import Run
from sluice.lakehouse.sql.text import quoted
from sluice.lakehouse.tables.lake import CORRECTS, DELIVERY, LINE, STATUS, RowStatus, stored_name
from sluice.lakehouse.tables.lookups import kept_lookups
from sluice.lakehouse.tables.pieces import pieces_of
from sluice.lakehouse.tables.table import ABSENT, Table
from sluice.lakehouse.wording import counted
from sluice.pipelines.audit.prove import file_problem, was_vacuumed
from sluice.pipelines.audit.rebuild import problems_of_built_tables
from sluice.quarantine.table import ID
from sluice.silver.tag.staging import good_rows_derived


@dataclass(frozen=True)
class Check:
    name: str
    covered: str
    problems: list[str]

    def of_the_feed(self, feed: str) -> "Check":
        return Check(f"{feed}: {self.name}", self.covered, [f"{feed}: {problem}" for problem in self.problems])


def verify(run: Run) -> list[Check]:
    """`run` is a rehearsal. It reads the versions that the ledger has settled, so a run may be going on."""
    lake = run.lake
    versions = {table.name: run.ledger.settled_version(table) for table in lake.row_tables}
    tables = [table for table in (*lake.data_tables, *lake.ledger_tables) if table.snapshot()]
    run.engine.warm()
    run.lookups = kept_lookups(run.lake)
    lake.runs.refresh()  # It must know every run whose commits were just seen.
    checks = [_commits(run, tables), _files(run, tables), _raw_forms(run), *_erasures(run)]
    reader = Reader(lake, versions, masked=False)
    accepted = run.ledger.in_state(State.ACCEPTED)
    rows = f"{counted(sum(each.rows or 0 for each in accepted), 'row')} of {counted(len(accepted), 'delivery')}"
    for name, covered, problems in (
        ("accounted", rows, _accounted(run, reader, versions)),
        ("once", rows, _once(run, reader, versions)),
        *([("derived", rows, _derived(run, versions))] if run.contract.steps else []),
        (
            "reconciled",
            " and ".join([*lake.states, counted(len(lake.gold), "gold table")]),
            problems_of_built_tables(run),
        ),
    ):
        try:
            checks.append(Check(name, covered, list(problems)))
        except SluiceError as error:
            checks.append(Check(name, covered, [f"This could not be computed. {error}"]))
    return checks


def _commits(run: Run, tables: list[Table]) -> Check:
    runs, problems, count = {record.run_id: record for record in run.log.runs}, [], 0
    for table in tables:
        for commit in table.history():
            count += 1
            # An alert, a reveal or a change of owner is no run, but has an id all the same.
            needs_a_run = table not in (run.lake.alerts, run.lake.reveals, run.lake.runs, run.lake.owners)
            if commit.is_upkeep and not commit.run_id:
                continue  # The checks below go by content.
            if not commit.run_id or (needs_a_run and not _made(runs.get(commit.run_id), table, commit.version)):
                when = f"{commit.at:%Y-%m-%d %H:%M:%S}"
                problems.append(
                    f"{table.name} version {commit.version} ({commit.operation}, {when}) was made by no run."
                )
    for record in runs.values():
        for table in run.lake.data_tables:
            if (after := record.table_versions.get(table.name, {}).get("after")) is not None and after > table.version:
                problems.append(f"{table.name} version {after} is missing from its log.")
    return Check("commits", counted(count, "commit"), list(dict.fromkeys(problems)))


def _made(run: RunRecord | None, table: Table, version: int) -> bool:
    span = run.table_versions.get(table.name) if run else None
    if run is None or span is None:
        return run is not None
    before, after = (ABSENT if span[side] is None else span[side] or 0 for side in ("before", "after"))
    return before < version and (version <= after or run.status is Status.RUNNING)


def _files(run: Run, tables: list[Table]) -> Check:
    window_start = datetime.now(UTC) - timedelta(days=run.contract.history_days)
    files = [
        (table, path, life)
        for table in tables
        for path, life in table.file_history().items()
        if life.removed_at is None or life.removed_at >= window_start
        if not (life.removed_at and run.erasures.deleted(table, path))
    ]
    vacuumed = {table: table.vacuumed_at for table in tables}
    lost = {(table, path) for table, path, life in files if was_vacuumed(table, path, life, vacuumed[table])}
    for name in sorted({table.name for table, _ in lost if table not in run.lake.ledger_tables}):
        run.tell(f"warning: Another tool's VACUUM has removed files that older versions of {name} need.")
    files = [file for file in files if file[:2] not in lost]
    found = in_threads(lambda file: file_problem(*file), files)
    problems = [
        f"{table.name} version {table.version if life.added_in is None else life.added_in}: {problem}"
        for (table, _, life), problem in zip(files, found, strict=True)
        if problem
    ]
    return Check("files", counted(len(files), "data file"), problems)


def _raw_forms(run: Run) -> Check:
    kept = counted(sum(bool(each.raw) for each in run.ledger.deliveries.values()), "raw form")
    return Check("lossless", kept, list(raw_problems(run.lake.bronze.uri, run.ledger.deliveries)))


def _erasures(run: Run) -> Iterator[Check]:
    if count := run.erasures.count:
        from sluice.pipelines.erase.survey import survey

        try:
            assert run.erased
            is_searchable = run.lake.bronze.has_shape(run.lake.bronze_layout) and not run.erasures.unfinished
            is_searchable &= not any(file.is_foreign for file in run.lake.bronze.files())
            found = survey(run, run.erased) if is_searchable else None
            left = sum(map(len, found.rows.values())) + found.lookup_rows.total() if found else 0
            problems = [f"{counted(left, 'row')} of erased subjects hold values. Run `sluice erase` again."] * bool(
                left
            )
        except SluiceError as error:
            problems = [str(error)]
        if erasure := run.erasures.unfinished:
            problems.append(f"Run {erasure.run_id} has not finished its erasure: {run.command_line('maintain')}")
        yield Check("erased", counted(count, "erasure"), problems)


def _accounted(run: Run, reader: Reader, versions: dict[str, int]) -> Iterator[str]:
    """Promise 1, by the count and the sum of the hashes of each delivery's rows."""
    layout = run.lake.silver.layout(versions["silver"])
    if layout is None:
        return
    if any(each.read_with != run.contract.reading_digest for each in run.ledger.in_state(State.ACCEPTED)):
        run.tell("warning: The contract's columns changed since the last run. The lake is checked as it is.")
    bronze_names = set(reader.query("from bronze limit 0").column_names)
    names = [name for name in layout.schema.names if name not in (DELIVERY, LINE) and name in bronze_names]
    contracts = (run.contract, *kept_contracts(run.lake).values())
    # Silver holds other values under the name of a column that `derive` gives anew.
    is_as_tagged = all(each.tagged_with == run.rules_digest for each in run.ledger.in_state(State.ACCEPTED))
    names = [
        name for name in names if not any(name in each.derive for each in contracts[: 1 if is_as_tagged else None])
    ]

    def totals(table: str) -> dict[str, tuple[int, int]]:
        columns = ", ".join(name_sql(stored_name(name) if table == "quarantine" else name) for name in names) or "0"
        rows = reader.rows(f"select {DELIVERY}, count(*) as n, sum(hash({columns})) as h from {table} group by 1")
        return {row[DELIVERY]: (row["n"], int(row["h"])) for row in rows}

    bronze, silver, quarantine = totals("bronze"), totals("silver"), totals("quarantine")
    where = f"silver version {versions['silver']} and quarantine version {versions['quarantine']}"
    accepted = {delivery.delivery: delivery for delivery in run.ledger.in_state(State.ACCEPTED)}
    for name, delivery in accepted.items():
        landed, good, bad = (table.get(name, (0, 0)) for table in (bronze, silver, quarantine))
        if not landed[0] == good[0] + bad[0] == delivery.rows:
            counts = f"{counted(delivery.rows or 0, 'row')} arrived, bronze has {landed[0]:,}"
            counts += f", and {good[0]:,} + {bad[0]:,} are in"
            yield f"{delivery.label}: {counts} {where}."
        elif landed[1] != good[1] + bad[1]:
            yield f"{delivery.label}: the rows in {where} are not those in bronze."
    for name in silver.keys() - accepted.keys():
        yield f"silver version {versions['silver']} holds rows of {name}, which is not accepted."
    for row in reader.rows(f"select distinct {DELIVERY} from quarantine where {STATUS} = '{RowStatus.OPEN}'"):
        if row[DELIVERY] not in accepted:
            yield f"quarantine version {versions['quarantine']} has open rows of {row[DELIVERY]}, which has left."


def _derived(run: Run, versions: dict[str, int]) -> Iterator[str]:
    lake, accepted = run.lake, {each.delivery: each for each in run.ledger.in_state(State.ACCEPTED)}
    if not accepted or any(each.tagged_with != run.rules_digest for each in accepted.values()):
        return
    if any(file.is_foreign for file in lake.bronze.files(versions["bronze"])):
        run.tell("warning: Derived values are checked again once a run has put the lines of bronze back in order.")
        return
    bronze, bad = (
        [
            piece
            for file in table.files(versions[table.name])
            if file.partition in accepted
            for piece in pieces_of(table.uri, file)
        ]
        for table in (lake.bronze, lake.quarantine)
    )
    names = [
        *map(quoted, run.contract.silver_columns),
        *(e.name for e in run.contract.steps if e.name == DELETED),
        DELIVERY,
    ]
    both = good_rows_derived(run, bronze, bad), run.engine.read_version(lake.silver, versions["silver"])
    with running(run.contract.place("derive")):
        if differing := differing_rows(both[0].select(*names), both[1].select(*names)).count():
            yield f"silver version {versions['silver']} differs in {counted(differing, 'row')} from what derive gives."


def _once(run: Run, reader: Reader, versions: dict[str, int]) -> Iterator[str]:
    """Promise 5: no key twice, no row corrected twice, and no corrected row that is in silver too."""
    if versions["silver"] == ABSENT:
        return
    accepted = f"{DELIVERY} in (select delivery from deliveries where state = '{State.ACCEPTED}')"
    corrections = f"select {CORRECTS} as {ID} from bronze where {CORRECTS} is not null and {accepted}"
    redriven = f"select {ID} from quarantine where {STATUS} = '{RowStatus.REDRIVEN}' and {accepted}"
    quarantine, silver = (f"{name} version {versions[name]}" for name in ("quarantine", "silver"))
    faults = {
        f"rows are in {quarantine} twice": f"select 1 from quarantine group by {DELIVERY}, {LINE} having count(*) > 1",
        f"corrections have no re-driven original of their own in {quarantine}": f"{corrections} except all {redriven}",
        f"re-driven rows in {quarantine} have no correction": f"{redriven} except all {corrections}",
    }
    if run.contract.row_key and all(
        each.tagged_with == run.rules_digest for each in run.ledger.in_state(State.ACCEPTED)
    ):
        key = list(map(name_sql, run.contract.row_key))
        has_one = " or ".join(f"{part} is not null" for part in key)
        faults[f"keys are in {silver} twice"] = (
            f"select 1 from silver where {has_one} group by {', '.join(key)} having count(*) > 1"
        )
    for fault, sql in faults.items():
        if found := reader.rows(f"select count(*) as n from ({sql})")[0]["n"]:
            yield f"{found:,} {fault}."
