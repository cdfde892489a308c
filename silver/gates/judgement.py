"""Tagging a plan's rows and measuring its gates, with nothing written to any table."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa

from sluice.lakehouse.derive import derive, sources_of_steps
from sluice.lakehouse.engines.queries import QueryFailed, RowsFailed, is_engine_error, running
from sluice.lakehouse.gates import GateResult
from sluice.lakehouse.tables.lake import DELIVERY, LINE
from sluice.lakehouse.tables.pieces import Piece
from sluice.silver.gates.input_gates import judge_input
from sluice.silver.plan import Plan
from sluice.silver.tag.keys import drawn_into_conflicts, find_repeats
from sluice.silver.tag.raising import find_raising_rows
from sluice.silver.tag.rows import TaggedRows
from sluice.silver.tag.staging import stage_by_delivery, stage_derived


@dataclass(frozen=True)
class Judgement:
    plan: Plan
    closed: pa.Table  # the rows of its deliveries that stewards have dealt with
    gates: dict[str, list[GateResult]]  # by group
    verdicts: dict[str, list[str]]  # by delivery: scratch files with the line and reasons of each invalid row
    has_repeats: bool
    pieces: Mapping[str, list[Piece]]
    derived: dict[str, list[str]] = field(default_factory=dict)  # by delivery, as the verdicts

    @property
    def stopped(self) -> list[str]:
        return [group for group, results in self.gates.items() if any(result.stops for result in results)]


def judge_plan(tagged: TaggedRows, verdicts_if_stopped: bool = False) -> Judgement:
    with running(tagged.run.contract.place("rules")):
        try:
            return _judge(tagged, verdicts_if_stopped)
        except Exception as error:
            if not isinstance(error, QueryFailed) and not is_engine_error(error):
                raise
            tagged.repeats, tagged.raising = None, find_raising_rows(tagged)
            if not tagged.raising and not isinstance(error, RowsFailed):
                raise
        return _judge(tagged, verdicts_if_stopped)


def _judge(tagged: TaggedRows, verdicts_if_stopped: bool) -> Judgement:
    run = tagged.run
    tagged.repeats = find_repeats(tagged)
    if run.contract.changes and tagged.repeats is not None and (others := drawn_into_conflicts(tagged.repeats)):
        tagged.repeats = None
        tagged.follow(tagged.plan.with_the_rivals_of(others))
        tagged.repeats = find_repeats(tagged)
    plan, gates = tagged.plan, judge_input(tagged)
    judgement = Judgement(plan, tagged.closed, gates, {}, tagged.repeats is not None, tagged.pieces)
    if not plan.to_tag or (judgement.stopped and not verdicts_if_stopped):
        return judgement
    invalid = tagged.frame(plan.to_tag).where("not is_valid").select(DELIVERY, LINE, "reasons")
    derived = {}
    if steps := run.contract.steps:
        rows = tagged.untagged(plan.to_tag, sources_of_steps(steps))
        derived = stage_derived(run, derive(rows, run.contract, steps, tagged.raising))
    return replace(judgement, verdicts=stage_by_delivery(run, invalid), derived=derived)
