"""Tagging a plan's rows and measuring its gates, with nothing written to any table."""

from collections import defaultdict
from dataclasses import dataclass

import pyarrow as pa

from sluice.lakehouse.engines.queries import QueryFailed, RowsFailed, is_engine_error, running
from sluice.lakehouse.gates import GateResult
from sluice.lakehouse.tables.lake import DELIVERY, LINE
from sluice.silver.gates.input_gates import judge_input
from sluice.silver.plan import Plan
from sluice.silver.tag.keys import find_repeats
from sluice.silver.tag.raising import find_raising_rows
from sluice.silver.tag.rows import TaggedRows


@dataclass(frozen=True)
class Judgement:
    plan: Plan
    closed: pa.Table  # the rows of its deliveries that stewards have dealt with
    gates: dict[str, list[GateResult]]  # by group
    verdicts: dict[str, list[str]]  # by delivery: scratch files with the line and reasons of each invalid row
    has_repeats: bool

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
    judgement = Judgement(
        tagged.plan, tagged.closed, judge_input(tagged), defaultdict(list), tagged.repeats is not None
    )
    if tagged.plan.to_tag and (verdicts_if_stopped or not judgement.stopped):
        invalid = tagged.frame(tagged.plan.to_tag).where("not is_valid").select(DELIVERY, LINE, "reasons")
        for file in run.engine.stage(invalid, run.scratch(), by=DELIVERY):
            judgement.verdicts[file.split("/")[-2].removeprefix(f"{DELIVERY}=")].append(file)
    return judgement
