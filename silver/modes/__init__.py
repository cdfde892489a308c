"""Load modes. Each says which deliveries are current."""

from sluice.lakehouse.run import Run
from sluice.silver.modes.add import AddMode
from sluice.silver.modes.base import LoadMode
from sluice.silver.modes.period import PeriodMode


def mode_of(run: Run) -> LoadMode:
    return PeriodMode(run) if run.contract.period else AddMode(run)
