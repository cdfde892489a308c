"""An erasure, step by step. Once it is recorded, it needs only its fingerprints, and the next run finishes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from sluice.gold.gates import Trial, results_of, stops_among
from sluice.gold.publish import publish
from sluice.lakehouse.erasure.erased import Erased, drop_earlier
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.contracts import kept_contracts
from sluice.lakehouse.ledger.deliveries import State
from sluice.lakehouse.ledger.erasures import Erasure, file_name
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.run import Run
from sluice.lakehouse.stops import describe, stopped
from sluice.lakehouse.tables.data_files import DataFile
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.lookups import LookupFile, keep_lookup, kept_lookups
from sluice.lakehouse.tables.table import Table
from sluice.pipelines.erase import gold, report
from sluice.pipelines.erase.purge import purge
from sluice.pipelines.erase.rows import Rewritten, rewrite
from sluice.pipelines.erase.spellings import with_spellings
from sluice.pipelines.erase.subjects import Named, with_subjects
from sluice.pipelines.erase.survey import Survey, survey
from sluice.pipelines.erase.texts import Scrubber, scrub_tables
from sluice.pipelines.erase.traces import with_traces
from sluice.pipelines.erase.versions import Doomed, OldVersions
from sluice.quarantine.table import layout_of


@dataclass(frozen=True)
class _Prepared:
    found: Survey
    new: Rewritten
    trials: list[Trial]


def erase(run: Run, named: Named, is_dry: bool = False, start: Erased | None = None) -> Iterator[Outcome]:
    """Without subjects, it follows the erasures in the feeds that this one reads. `start` is shared with those."""
    with run.stage("erase"):
        run.lookups = kept_lookups(run.lake)
        _require_the_lake_to_be_current(run)
        start, subjects = start or Erased.nobody(), named.subjects
        (spelled, as_derived), (keys, _) = with_spellings(run, subjects), with_spellings(run, named.keys)
        before = replace(run.erased, joined=run.erased.joined | start.joined) if run.erased else start
        erased, met = with_traces(run, with_subjects(before, run.contract, spelled, keys)) if named else (before, set())
        met |= {erased.traces.digest(value.encode()) for value in as_derived}
        run.use(erased)
        run.note = erased.traces.loose.scrubbed(run.note or "")
        prepared = _prepare(run, erased, is_dry, is_judged=True)
        if stops_among(prepared.trials):
            yield stopped(run.contract.feed, Outcome(results_of(prepared.trials)), "Nothing was erased.")
            return
        erasure = report.record_of(run, subjects, prepared.found, prepared.new)
        warnings = report.what_stays(run, subjects, met, prepared.found) if named else []
        if is_dry:
            run.stand_ins.update(gold.as_they_will_be(run, prepared.new, prepared.trials))
            erasure = _with_the_doomed(erasure, _doomed(run, prepared, erasure, is_dry))
        else:
            erased.save(run.lake, erasure.number)
            run.erasures.record(run.author, erasure)
            erasure = _carry_out(run, erasure, prepared)
    for line in (report.told(erasure, is_dry), *warnings):
        run.tell(line)
    yield Outcome(results_of(prepared.trials), erased=report.counts_of(erasure))


def finish(run: Run, erasure: Erasure) -> None:
    """Under the contract that it began with, which the tables still follow."""
    contract = kept_contracts(run.lake).get(erasure.contract_digest, run.contract)
    lake = Lake(run.lake.root, contract.model_copy(update={"quarantine": run.contract.quarantine}))
    own = replace(run, contract=lake.contract, lake=lake, lookups=kept_lookups(lake), period=None)
    assert own.erased
    _carry_out(own, erasure, _prepare(own, own.erased, is_dry=False, is_judged=False))
    for table in (*run.lake.data_tables, *run.lake.ledger_tables):
        table.refresh()
    run.forget_the_ledger()
    run.tell(f"Finished the erasure that run {erasure.run_id} began.")


def _require_the_lake_to_be_current(run: Run) -> None:
    """An erasure changes nothing else, so it does not catch up with an edit or publish what waits."""
    lake, landed = run.lake, [each for each in run.ledger.deliveries.values() if each.rows is not None]
    shapes = ((lake.bronze, lake.bronze_layout), (lake.silver, lake.silver_layout), (lake.quarantine, layout_of(lake)))
    is_current = (
        all(each.read_with == run.contract.reading_digest for each in landed)
        and all(table.has_shape(layout) for table, layout in shapes if table.snapshot())
        and (not lake.silver.snapshot() or run.lookups.keys() == run.contract.lookups.keys())
        and all(each.tagged_with == run.rules_digest for each in run.ledger.in_state(State.ACCEPTED))
    )
    if not is_current:
        raise SluiceError(
            f"The tables do not follow {run.contract.path} yet. Run this, and erase then: "
            f"{run.command_line('silver')} && {run.command_line('gold')}"
        )
    for model in filter(gold.is_behind, gold.built_models(run)):
        raise SluiceError(f"{model.table.name} is behind. Run this, and erase then: {run.command_line('gold')}")


def _prepare(run: Run, erased: Erased, is_dry: bool, is_judged: bool) -> _Prepared:
    """All new files are written, and gold is tried on them. No table changes."""
    found = survey(run, erased)
    run.lookups = {**run.lookups, **{name: _blanked_lookup(run, found, name) for name in found.lookup_rows}}
    models = gold.built_models(run)
    reading = [each for each in models if gold.reads_blanks(run, each)]
    if reading and (found.rows or found.lookup_rows):
        run.engine.warm()
    new = rewrite(run, found, is_dry)
    changes = bool(found.lookup_rows) or set(new.files[run.lake.silver]) != set(new.replaced(run.lake.silver))
    is_due = changes or any(map(gold.names_older_inputs, reading))
    due = [
        each for each in models if each.is_relinked or gold.reads_stand_ins(run, each) or (is_due and each in reading)
    ]
    return _Prepared(found, new, gold.try_gold(run, due, new, is_judged))


def _blanked_lookup(run: Run, found: Survey, name: str) -> LookupFile:
    """It keeps the digest of its file, so that no row is tagged again for it."""
    rows = run.lookups[name].rows()
    blanked = found.blankings.of_a_file(name, rows.schema, is_current=True).applied(rows)
    return LookupFile(run.lookups[name].digest, lambda: blanked)


def _carry_out(run: Run, erasure: Erasure, prepared: _Prepared) -> Erasure:
    scrubber = Scrubber(run, prepared.found.blankings)
    prepared.new.commit(run)
    for name in prepared.found.lookup_rows:
        keep_lookup(run.lake.lookups[name], run.lookups[name], run.author)
    if (published := publish(run, prepared.trials)).stop:
        failed = describe([result for result in published.gates if result.stops])
        raise SluiceError("\n".join([f"The erasure of run {erasure.run_id} cannot be finished:", *failed]))
    for model in filter(gold.names_older_inputs, gold.built_models(run)):
        gold.name_the_new_inputs(run, model)
    scrub_tables(run, scrubber)
    doomed = _doomed(run, prepared, erasure, is_dry=False)
    # First the record, so that no file is ever missing without its reason.
    run.erasures.record(run.author, erasure := _with_the_doomed(erasure, doomed))
    purge(run, doomed, scrubber)
    drop_earlier(run.lake, erasure.number)
    run.erasures.record(run.author, erasure := replace(erasure, finished_at=datetime.now(UTC)))
    return erasure


def _doomed(run: Run, prepared: _Prepared, erasure: Erasure, is_dry: bool) -> list[Doomed]:
    found, leaving = prepared.found, dict[Table, list[DataFile]]()
    if is_dry:
        leaving = {table: prepared.new.replaced(table) for table in run.lake.row_tables}
        leaving |= {table: table.files() for name, table in run.lake.lookups.items() if name in found.lookup_rows}
    return OldVersions(run, found.blankings, found.lines, set(erasure.deliveries), leaving).doomed()


def _with_the_doomed(erasure: Erasure, doomed: Sequence[Doomed]) -> Erasure:
    files = {*erasure.files, *(file_name(each.table, path) for each in doomed for path in each.paths)}
    return replace(
        erasure, files=sorted(files), versions=sorted({*erasure.versions, *(s for e in doomed for s in e.spans)})
    )
