"""Running all feeds of a project, on one engine. Each is a run of its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from sluice.bronze.sources.choice import source_of
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.engines.base import Engine
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.identity import new_run_id
from sluice.lakehouse.ledger.runs import Command, Status
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.run import Run
from sluice.pipelines.run import layers
from sluice.pipelines.run.backfill import each_period
from sluice.pipelines.run.failures import INTERRUPTED
from sluice.pipelines.run.options import Options
from sluice.pipelines.run.project import HeldBack, Project, share_of
from sluice.pipelines.run.reporter import Reporter
from sluice.pipelines.run.runner import execute
from sluice.pipelines.run.summary import Summary, of_a_project


def run_project(
    project: Project,
    periods: Sequence[str],
    options: Options,
    reporter: Reporter,
    engine: Engine,
    report: Callable[[Summary], None],
) -> Summary:
    project.require_to_know(options)
    if periods and not any(contract.period for contract in project.contracts):
        raise SluiceError("No contract in the folder has a period. Leave out --period.")
    for problem in project.problems:
        reporter.tell(f"error: {problem}")

    def one_feed(contract: Contract) -> Summary:
        def one_run(own: Options) -> Summary:
            report(summary := execute(contract, Command.RUN, _work, own, reporter, engine))
            return summary

        reporter.tell(f"Feed {contract.feed}:")
        try:
            return each_period(contract, periods if contract.period else [], [], share_of(contract, options), one_run)
        except SluiceError as error:
            report(failed := Summary(new_run_id(), Status.FAILED, str(error)))
            return failed

    done: dict[str, Summary] = {}
    with engine.kept_running():
        for contract, result in project.each(one_feed, lambda summary: bool(summary.exit_code)):
            if isinstance(result, HeldBack):
                reporter.tell(f"Feed {contract.feed}: {result}")
                status = done[result.by].status if result.by in done else Status.FAILED
                result = Summary(new_run_id(), status, str(result), held_back_by=result.by)
            done[contract.feed] = result
            if INTERRUPTED in (result.message or ""):
                break
    summary = of_a_project(done)
    if not project.problems:
        return summary
    return replace(summary, status=Status.FAILED, message="\n".join([*project.problems, summary.message or ""]).strip())


def _work(run: Run) -> Iterator[Outcome]:
    contract = run.contract
    if contract.origin and (run.period or not contract.period):
        yield from layers.run_layers(run, source_of(run, []))
        return
    why = "It needs --period to take files" if contract.source else "It has no source"
    run.tell(f"warning: {why}, so it only follows its contract and its lookups.")
    yield layers.silver_layer(run)
    yield layers.gold_layer(run)
