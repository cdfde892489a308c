"""The drawing of rows on their way from bronze to gold: bands as thick as their share."""

from dataclasses import dataclass

from sluice.pipelines.observe.status import FeedStatus

_HEIGHT, _GAP, _THINNEST = 64, 30, 3


@dataclass(frozen=True)
class Flow:
    good: float
    quarantined: float
    quarantine_top: float


def flow_of(status: FeedStatus) -> Flow:
    def thickness(rows: int) -> float:
        return round(max(_THINNEST, _HEIGHT * rows / (status.good + status.quarantined)), 1) if rows else 0

    good, quarantined = thickness(status.good), thickness(status.quarantined)
    return Flow(good, quarantined, _HEIGHT + _GAP - quarantined / 2)
