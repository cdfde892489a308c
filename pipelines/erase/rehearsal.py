"""Trying an erasure in all of its feeds, each against the blanked tables of those that it reads. Nothing is written."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.engines.base import Engine
from sluice.lakehouse.erasure.erased import Erased
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.run import StandIns
from sluice.pipelines.erase import steps
from sluice.pipelines.erase.subjects import Named
from sluice.pipelines.run.options import Options
from sluice.pipelines.run.reporter import Reporter
from sluice.pipelines.run.runner import rehearsal


@dataclass(frozen=True)
class Share:
    """What an erasure asks of one feed."""

    contract: Contract
    named: Named
    options: Options


def rehearse(
    shares: Sequence[Share], start: Erased, engine: Engine, reporter: Reporter
) -> Iterator[tuple[Share, Outcome]]:
    """Up to the first that a gate stops."""
    tables: StandIns = {}
    with contextlib.ExitStack() as scratch_folders:
        for share in shares:
            run = scratch_folders.enter_context(rehearsal(share.contract, share.options, reporter, engine))
            if erasure := run.erasures.unfinished:
                raise SluiceError(
                    f"Run {erasure.run_id} has not finished its erasure. First: {run.command_line('maintain')}"
                )
            if len(shares) > 1:
                reporter.tell(f"Feed {share.contract.feed}:")
            run.stand_ins = tables
            yield share, (outcome := sum(steps.erase(run, share.named, is_dry=True, start=start), Outcome()))
            if outcome.stop:
                return
