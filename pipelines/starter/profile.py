"""What the samples show of each column."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from sluice.lakehouse.contract.references import MAX_COLUMNS
from sluice.lakehouse.errors import SluiceError
from sluice.pipelines.starter import meanings
from sluice.pipelines.starter.names import column_names
from sluice.pipelines.starter.samples import Sample, texts_of
from sluice.pipelines.starter.trials import Trials, glance
from sluice.pipelines.starter.types import Choice, Chooser


@dataclass(frozen=True, eq=False)
class Profile:
    name: str
    original: str
    choice: Choice
    is_optional: bool
    is_sensitive: bool

    @property
    def type(self) -> str:
        return self.choice.trial.column.type

    @property
    def values(self) -> pa.Array:
        return self.choice.trial.values

    @property
    def filled(self) -> int:
        return self.choice.trial.fitting

    @property
    def misfits(self) -> int:
        return int(self.choice.trial.misfits.true_count)

    @cached_property
    def distinct(self) -> int:
        return int(pc.count_distinct(self.values).as_py())


def profile(samples: Sequence[Sample]) -> list[Profile]:
    originals, trials = _originals(samples), Trials(samples)
    names = column_names(list(originals.values()))
    return [
        Profile(
            names[original],
            original,
            Chooser(trials, key, names[original]).choose(),
            is_optional=any(sample.has_a_header and key not in sample.names for sample in samples),
            is_sensitive=meanings.is_sensitive(original, glance(texts_of(samples, key))),
        )
        for key, original in originals.items()
    ]


def _originals(samples: Sequence[Sample]) -> dict[str, str]:
    """Every column once, as the first file that has it spells it."""
    left_out = {key for sample in samples for key in sample.left_out}
    originals: dict[str, str] = {}
    for sample in samples:
        if originals and sample.names and originals.keys().isdisjoint(sample.names):
            raise SluiceError(
                f"{sample.path} shares no column with {samples[0].path}. A contract is for one kind of file: "
                "leave it out, or give it a contract of its own."
            )
        originals |= {key: name for key, name in sample.names.items() if key not in originals and key not in left_out}
    if not originals:
        raise SluiceError(f"{samples[0].path} has no column with a name of its own. Give a sample that has some.")
    if len(originals) > MAX_COLUMNS:
        raise SluiceError(f"{samples[0].path} and the other samples have over {MAX_COLUMNS:,} columns. Export fewer.")
    return originals
