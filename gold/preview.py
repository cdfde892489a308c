"""What a change of silver would do to gold, with nothing published."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sluice.gold.gates import Trial, masked, side_totals
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.engines.base import Engine


@dataclass(frozen=True)
class Effect:
    table: str
    measure: str  # over the partitions that are rebuilt
    before: Any
    after: Any


def effects(contract: Contract, engine: Engine, trials: Sequence[Trial]) -> list[Effect]:
    found = []
    for gold, built, after in ((trial.gold, trial.built, trial.totals) for trial in trials):
        if not (built and after):
            continue
        has_rows = gold.table.has_shape(built.layout)
        published = engine.read_table(gold.table.uri, gold.table.version) if has_rows else built.rows.limit(0)
        before = side_totals(contract, gold, built.within(published, built.scope.touched), "gold", built.inputs)
        before, after = (masked(gold, totals) for totals in (before, after))
        texts = {label: each.gold for label, each in gold.spec.reconcile.items()}
        found += [Effect(gold.table.name, texts.get(label, label), before[label], after[label]) for label in after]
    return found
