"""Sluice from Python: run a feed, or tag a DataFrame by a contract's rules."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from sluice.bronze.lookups import open_lookups
from sluice.bronze.sources.choice import source_of
from sluice.bronze.sources.frames import Frame, is_a_frame
from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.contract.model import TAG_COLUMNS, Contract, SameName
from sluice.lakehouse.contract.sql_names import check_sql_names
from sluice.lakehouse.derive import sources_of_steps
from sluice.lakehouse.engines.base import ddl
from sluice.lakehouse.engines.choice import choose_engine
from sluice.lakehouse.engines.queries import planning
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.ledger.identity import new_run_id
from sluice.lakehouse.ledger.runs import Command, Status
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.run import Run
from sluice.lakehouse.sql.text import mentioned, quoted, uses_period
from sluice.lakehouse.tables.lake import Lake
from sluice.pipelines.cli.arguments import default_lake
from sluice.pipelines.cli.terminal import Terminal
from sluice.pipelines.run import layers
from sluice.pipelines.run.backfill import each_period
from sluice.pipelines.run.feeds import run_project
from sluice.pipelines.run.options import Options, period_of
from sluice.pipelines.run.project import is_a_project, load_project
from sluice.pipelines.run.reporter import Reporter
from sluice.pipelines.run.runner import execute
from sluice.pipelines.run.summary import Summary
from sluice.silver.tag import rules

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

__all__ = ["Contract", "GoldFunction", "SluiceError", "Status", "Summary", "load_contract", "run", "tag"]

Place = str | os.PathLike[str]
GoldFunction = Callable[["DataFrame", Mapping[str, "DataFrame"]], "DataFrame"]


def run(
    contract: Contract | Place,
    files: Place | Sequence[Place] | Any = (),
    *,
    batch_id: str | int | None = None,
    lake: Place | None = None,
    period: str | Sequence[str] | None = None,
    engine: SparkSession | Literal["sail", "spark"] | None = None,
    lookups: Mapping[str, Place] | None = None,
    gold: Mapping[str, GoldFunction] | None = None,
    waive: Sequence[str] = (),
    note: str | None = None,
    same_name: Literal["replaces", "adds"] | None = None,
    take_over: bool = False,
    verbose: bool = False,
) -> Summary:
    """Take files through bronze, silver and gold, as `sluice run` does. `contract` may be a folder of them.

    A contract, lake or engine that cannot be used raises SluiceError. However a run ends, its summary says so.
    `files` may be a Spark, pandas, Polars or Arrow frame. A retry with its `batch_id` adds nothing.
    `gold` gives functions that stand in for the SQL of the contract's gold tables.
    """
    frame = Frame(files, str(batch_id)) if is_a_frame(files) else None
    if bool(frame) != (batch_id is not None and bool(re.fullmatch(r"[\w.:+-]{1,200}", str(batch_id)))):
        raise SluiceError("A frame goes with a batch_id of letters, digits and . : + - that names these very rows.")
    files = () if frame else files
    places = [os.fspath(each) for each in ([files] if isinstance(files, str | os.PathLike) else files)]
    name, session = (engine, None) if isinstance(engine, str) else (None, engine)
    if name not in (None, "sail", "spark"):
        raise SluiceError(f"There is no engine {name}. Give sail, spark or a SparkSession.")
    if type(session).__module__.startswith("pyspark.sql.connect"):
        raise SluiceError("A feed cannot run on a Spark Connect session. Give a classic one, or leave out `engine`.")
    if same_name not in (None, *SameName):
        raise SluiceError(f"same_name is replaces or adds, and not {same_name}.")
    options = Options(
        os.fspath(lake or default_lake()),
        waive=[waive] if isinstance(waive, str) else waive,
        note=note,
        lookups={key: os.fspath(place) for key, place in (lookups or {}).items()},
        functions=gold or {},
        same_name=SameName(same_name) if same_name else None,
        takes_over=take_over,
    )
    reporter = Terminal() if verbose else Reporter()
    periods = [period] if isinstance(period, str) else list(period or ())
    if not isinstance(contract, Contract) and is_a_project(os.fspath(contract)):
        if places or gold or frame:
            raise SluiceError("`files` and `gold` go with one contract. In a folder, each feed takes its `source`.")
        project = load_project(os.fspath(contract))
        chosen = choose_engine(name, session, any(Lake(options.lake, each).is_remote for each in project.contracts))
        return run_project(project, periods, options, reporter, chosen, functools.partial(_tell_the_moves, reporter))
    feed = _loaded(contract)
    chosen = choose_engine(name, session, uses_s3=Lake(options.lake, feed).is_remote)

    if frame and feed.period and (len(periods) != 1 or ".." in periods[0]):
        raise SluiceError(f"{feed.path} takes one {feed.period.every} at a time. Say which with `period`.")

    def work(run: Run) -> Iterator[Outcome]:
        return layers.run_layers(run, frame or source_of(run, places))

    def one_run(options: Options) -> Summary:
        summary = execute(feed, Command.RUN, work, options, reporter, chosen)
        _tell_the_moves(reporter, summary)
        return summary

    try:
        return each_period(feed, periods, places, options, one_run)
    except SluiceError as error:
        return Summary(new_run_id(), Status.FAILED, str(error))


def _tell_the_moves(reporter: Reporter, summary: Summary) -> None:
    for line in summary.moves:
        reporter.tell(line)


def tag(
    rows: DataFrame,
    contract: Contract | Place,
    *,
    period: str | None = None,
    lookups: Mapping[str, DataFrame | Place] | None = None,
) -> DataFrame:
    """The rows with `is_valid`, `reason` and `reasons`, by the contract's rules. Nothing is computed or written.

    Derived columns are added. The frame needs the columns that those and the rules read,
    under the contract's names. Types and the key are not checked.
    """
    feed = _loaded(contract)
    check_sql_names(feed)
    bounds = period_of(feed, Options(period=period))
    if not bounds and any(uses_period(rule.text) for rule in feed.rules.values()):
        raise SluiceError(f"The rules of {feed.path} use the bounds of a period. Say which with `period`.")
    absent = _absent_columns(rows, feed)
    frames = _lookup_frames(rows.sparkSession, feed, lookups or {})
    with planning(feed.place("rules")):
        nulls = (f"cast(null as {feed.columns[name].type}) as {quoted(name)}" for name in absent)
        tagged = rules.tag(rows.selectExpr("*", *nulls), feed, frames, bounds).drop(*absent)
        _ = tagged.schema  # Spark Connect would not look at the SQL until an action.
    return tagged


def _loaded(contract: Contract | Place) -> Contract:
    return contract if isinstance(contract, Contract) else load_contract(contract)


def _absent_columns(rows: DataFrame, contract: Contract) -> list[str]:
    """The optional columns that the rules read and the frame lacks."""
    present = {name.casefold(): name for name in rows.columns}
    if taken := [name for name in TAG_COLUMNS if name in present]:
        raise SluiceError(f"The DataFrame has a column {taken[0]} already. Drop or rename it.")
    read = {name for rule in contract.rules.values() for name in contract.sources_in(rule.text)}
    read.update(
        sources_of_steps(contract.steps),
        contract.sources_of([*contract.key, *contract.row_key]) * bool(contract.changes),
    )
    absent = [name for name in contract.columns if name in read and name.casefold() not in present]
    for name in (name for name in absent if not contract.columns[name].optional):
        raise SluiceError(
            f"The rules of {contract.path} read {name}, and the DataFrame has no such column. Add or rename one."
            + did_you_mean(name, present.values())
        )
    return absent


def _lookup_frames(
    session: SparkSession, contract: Contract, given: Mapping[str, DataFrame | Place]
) -> dict[str, DataFrame]:
    known = contract.all_lookups
    for name in given.keys() - known.keys():
        raise SluiceError(f"{contract.path} has no lookup {name}.{did_you_mean(name, known)}")
    queries = (rule.text for rule in contract.rules.values() if mentioned(rule.text, ["select"]))
    in_sql, frames = {name for text in queries for name in mentioned(text, known)}, {}
    for name in in_sql | {rule.lookup for rule in contract.rules.values() if rule.lookup}:
        lookup, source = known[name], given.get(name)
        if not (source is None or isinstance(source, str | os.PathLike)):
            # A repeated code would double the rows that hold it.
            frames[name] = source if lookup.feed else source.dropDuplicates(lookup.keys)
        elif lookup.feed:
            raise SluiceError(f"The lookup {name} is a table of the feed {lookup.feed}. Give it as a DataFrame.")
        else:
            alone = contract.model_copy(update={"all_lookups": {name: lookup}})
            table = open_lookups(alone, {name: os.fspath(source)} if source else {})[name].rows()
            frames[name] = session.createDataFrame(table, ddl(table.schema))
    return frames
