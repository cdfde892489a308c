"""Bars over time. Places are in percent, so that the drawing fits any width and its text keeps its size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

Figure = int | float | Decimal
_MOST_TICKS, _MOST_LABELS = 5, 6


@dataclass(frozen=True)
class Bar:
    label: str
    figures: Mapping[str, Figure]  # by series
    alerts: Sequence[str] = ()

    @property
    def total(self) -> float:
        return math.fsum(self.figures.values())


@dataclass(frozen=True)
class Chart:
    title: str
    series: list[str]
    bars: list[Bar]
    alert_line: int | None = None

    @cached_property
    def ticks(self) -> list[int]:
        """Round numbers, from 0 or below every bar to above every bar and the line."""
        totals = [0, self.alert_line or 0, *(bar.total for bar in self.bars)]
        low, high = min(totals), max(totals)
        sizes = (size * 10**power for power in range(310) for size in (1, 2, 5))
        step = next(size for size in sizes if size * _MOST_TICKS > high - low)
        return list(range(math.floor(low / step) * step, (math.floor(high / step) + 1) * step + 1, step))

    def top(self, figure: Figure) -> float:
        """How far below the top of the drawing it stands."""
        return round(100 * (self.ticks[-1] - float(figure)) / (self.ticks[-1] - self.ticks[0]), 2)

    @property
    def labelled(self) -> range:
        every = math.ceil(len(self.bars) / _MOST_LABELS)
        return range(every // 2, len(self.bars), every)
