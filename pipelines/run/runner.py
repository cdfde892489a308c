"""The life of a run: lock, ledger entry, recovery, the work, summary, alerts."""

import contextlib
import itertools
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime

from sluice.bronze.lookups import open_lookups
from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.engines.base import Engine
from sluice.lakehouse.engines.choice import choose_engine
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import Delivery, State
from sluice.lakehouse.ledger.erasures import Erasures
from sluice.lakehouse.ledger.identity import current_user, new_run_id
from sluice.lakehouse.ledger.runs import Command, RunLog, RunRecord, Status
from sluice.lakehouse.links import require_no_cycle
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.run import Run
from sluice.lakehouse.storage.lock import locked
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import ABSENT, Author
from sluice.lakehouse.wording import first_of
from sluice.pipelines.observe.incidents import alert_on
from sluice.pipelines.run.failures import explain
from sluice.pipelines.run.marks import check_marks
from sluice.pipelines.run.options import Options, check_options, period_of
from sluice.pipelines.run.ownership import require_ownership
from sluice.pipelines.run.recovery import recover
from sluice.pipelines.run.reporter import Reporter
from sluice.pipelines.run.summary import Counts, Summary
from sluice.silver.modes import mode_of
from sluice.silver.movement import Movement, movement_since

Work = Callable[[Run], Iterable[Outcome]]


def execute(
    contract: Contract,
    command: Command,
    work: Work,
    options: Options,
    reporter: Reporter | None = None,
    engine: Engine | None = None,
    repair: bool = False,
) -> Summary:
    """Do `work` as one recorded run. However it ends, the summary says so: nothing is raised."""
    started, reporter = time.perf_counter(), reporter or Reporter()
    author, lake = Author(new_run_id(), current_user()), None
    try:
        run = _prepare(contract, command, author, options, reporter, engine)
        lake = run.lake
        holder = f"run {author.run_id} of {author.user} (sluice {command})"
        with locked(lake.lock, holder, options.wait_seconds, reporter.tell) as lock:
            # What was read before the lock may be stale.
            lake = Lake(options.lake, contract, options.neighbours)
            run = replace(run, author=replace(author, confirm=lock.confirm), lake=lake, log=RunLog(lake))
            require_ownership(run, command, options.takes_over)
            summary = _recorded(run, command, work, options, repair)
    except (Exception, KeyboardInterrupt) as error:
        summary = Summary(author.run_id, Status.FAILED, explain(error))
    reporter.progress(None)
    if lake and contract.alerts:
        alert_on(lake, author, command, summary, reporter.tell)
    return replace(summary, seconds=round(time.perf_counter() - started, 3))


@contextlib.contextmanager
def rehearsal(
    contract: Contract, options: Options, reporter: Reporter | None = None, engine: Engine | None = None
) -> Iterator[Run]:
    """A run that takes no lock, leaves no record and cannot commit."""

    def refuse() -> None:
        raise SluiceError("A dry run commits nothing.")

    run = _prepare(
        contract, None, Author(new_run_id(), current_user(), refuse), options, reporter or Reporter(), engine
    )
    # The writer clears the lake's scratch folder as it likes, and an auditor may not write there.
    with tempfile.TemporaryDirectory(prefix="sluice-") as scratch, run.engine.kept_running():
        run.lake.scratch = scratch
        if options.lookups is not None:
            run.lookups = open_lookups(contract, dict(options.lookups), run)
        yield run


def _prepare(
    contract: Contract,
    command: Command | None,
    author: Author,
    options: Options,
    reporter: Reporter,
    engine: Engine | None,
) -> Run:
    check_options(contract, options)
    period, lake = period_of(contract, options), Lake(options.lake, contract, options.neighbours)
    if not (command and command.may_start_a_feed):
        lake.require_a_run()
    log = RunLog(lake)
    if log.last_good_contract() != contract.digest:
        # The SQL parser is slow to import, so a contract that ran last time is spared it.
        from sluice.lakehouse.contract.sql_names import check_sql_names

        check_sql_names(contract)
        check_marks(lake, reporter.tell)
        require_no_cycle(lake)
    engine = engine or choose_engine(options.engine, uses_s3=lake.is_remote)
    if options.catalog and engine.name != "spark":
        raise SluiceError("--catalog names a schema in Spark's catalog. Use spark-submit, or --engine spark.")
    asked = (period, options.waive, options.note, options.same_name, options.functions)
    return Run(author, contract, lake, engine, log, {}, *asked, tell=reporter.tell, progress=reporter.progress)


def _recorded(run: Run, command: Command, work: Work, options: Options, repair: bool) -> Summary:
    run.lake.restrict()
    before = _versions(run)
    run.note = run.erased.traces.loose.scrubbed(run.note) if run.note and run.erased else run.note
    record = RunRecord(
        run.author.run_id,
        command,
        Status.RUNNING,
        run.author.user,
        run.engine.name,
        run.contract.digest,
        datetime.now(UTC),
        period=run.period.name if run.period else None,
        note=run.note,
        waived=list(run.waivers),
        versions=json.dumps({name: {"before": version, "after": None} for name, version in before.items()}),
    )
    died = run.log.start(run.author, record)
    since = _last_announced(run, died)
    _tell_lineage(run.lake, record, None, run.tell)
    outcome, failure = Outcome(), None
    try:
        with run.engine.kept_running():
            recover(run, repair)
            if run.ledger.of_format_1:
                from sluice.pipelines.run.upgrade import upgrade

                upgrade(run)
            if erasure := run.erasures.unfinished:
                from sluice.pipelines.erase.steps import finish

                finish(run, erasure)
            if options.lookups is not None:
                run.lookups = open_lookups(run.contract, dict(options.lookups), run)
            for step in work(run):
                if (outcome := outcome + step).stop:
                    break
            else:
                outcome += _follow_erasures(run) if command in (Command.RUN, Command.WATCH, Command.GOLD) else Outcome()
            if options.catalog:
                from sluice.pipelines.run.catalog import register

                register(run, options.catalog)
    except (Exception, KeyboardInterrupt) as error:
        failure = error
    storage.empty_folder(run.lake.scratch)
    summary = _summary(run, before, since, outcome, failure)
    summary = replace(summary, held=_still_held(run, outcome) if command.is_unattended else [])
    told = {
        key: json.dumps(value) for key, value in summary.as_json().items() if key in ("gates", "deliveries", "versions")
    }
    _tell_lineage(run.lake, record, summary, run.tell)
    counts = summary.counts
    record = replace(record, status=summary.status, ended_at=datetime.now(UTC), message=summary.message, note=run.note)
    record = replace(record, gates=told["gates"], deliveries=told["deliveries"], versions=told["versions"])
    try:
        record = replace(record, input=counts.input, good=counts.good, quarantined=counts.quarantined)
        run.log.finish(run.author, replace(record, rows_left=counts.left, moves=summary.moves))
    except Exception as error:
        return replace(summary, status=Status.FAILED, message=summary.message or explain(error))
    return summary


def _follow_erasures(run: Run) -> Outcome:
    """An erasure in a feed that this one reads may have been cut short before it came here."""
    if not any(Erasures(link.lake).count for link in run.links.opened):
        return Outcome()
    from sluice.pipelines.erase.across_feeds import has_erasures_to_follow
    from sluice.pipelines.erase.steps import erase
    from sluice.pipelines.erase.subjects import Named

    return sum(erase(run, Named()), Outcome()) if has_erasures_to_follow(run.lake) else Outcome()


def _tell_lineage(lake: Lake, record: RunRecord, summary: Summary | None, tell: Callable[[str], None]) -> None:
    if os.environ.get("OPENLINEAGE_URL"):
        from sluice.pipelines.observe.lineage import emit

        emit(lake, record, summary, tell)


def _versions(run: Run) -> dict[str, int | None]:
    return {table.name: None if table.version == ABSENT else table.version for table in run.lake.data_tables}


def _moved_rows(run: Run, before: dict[str, int | None]) -> bool:
    since = {name: ABSENT if version is None else version for name, version in before.items()}
    return any(not each.is_upkeep for table in run.lake.data_tables for each in table.commits_since(since[table.name]))


def _last_announced(run: Run, died: bool) -> tuple[int, int]:
    """The versions of silver and quarantine up to which every move has been told. A dead run told nothing."""
    silver, quarantine = (run.ledger.settled_version(table) for table in (run.lake.silver, run.lake.quarantine))
    for record in itertools.takewhile(lambda each: not each.ended_at, run.log.runs[::-1]) if died else ():
        then = [record.table_versions[name]["before"] for name in ("silver", "quarantine")]
        silver, quarantine = (
            min(now, ABSENT if was is None else was) for now, was in zip((silver, quarantine), then, strict=True)
        )
    return silver, quarantine


def _still_held(run: Run, outcome: Outcome) -> list[Delivery]:
    reported = {each.delivery for each in outcome.set_aside}
    return [each for each in run.ledger.files_set_aside if each.delivery not in reported]


def _summary(
    run: Run, before: dict[str, int | None], since: tuple[int, int], outcome: Outcome, error: BaseException | None
) -> Summary:
    after, changed, movement = _versions(run), run.changed, Movement()
    if run.period and outcome.stop:  # Its files are judged as a whole, the published ones too.
        names = dict.fromkeys([*outcome.offered, *(each.delivery for each in changed)])
        changed = [run.ledger.deliveries[name] for name in names if name in run.ledger.deliveries]
    try:
        movement = movement_since(run.lake, run.ledger, *since)
    except Exception as unread:
        error = error or unread
    accepted = [
        now for each in outcome.accepted if (now := run.ledger.deliveries[each.delivery]).state is State.ACCEPTED
    ]
    if outcome.stop or error or outcome.problems:
        status = Status.ABORTED if outcome.stop else Status.FAILED
    else:
        status = Status.PUBLISHED if accepted or outcome.erased or _moved_rows(run, before) else Status.UNCHANGED
    ending = explain(error) if error else outcome.stop
    given = mode_of(run).counted(list({each.delivery: each for each in accepted}.values()), run.given)
    routed = [each for each in given if each.state is State.ACCEPTED]
    counts = Counts(
        sum(each.rows or 0 for each in given),
        sum(each.good for each in routed),
        sum(each.quarantined for each in routed),
        sum(table["rows"] for table in outcome.read_back.values()),
        movement.left,
        movement.to_quarantine.total(),
        movement.to_silver.total(),
    )
    return Summary(
        run.author.run_id,
        status,
        "\n".join([*first_of(outcome.problems), *filter(None, [ending])]) or None,
        counts,
        list(outcome.gates),
        changed,
        {name: {"before": before[name], "after": after[name]} for name in before},
        dict(outcome.read_back),
        run.stage_seconds,
        waiting=list(outcome.waiting),
        moves=movement.told,
        erased=dict(outcome.erased),
    )
