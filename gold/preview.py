"""What a change of silver would do to gold, with nothing published."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sluice.gold.build import Build
from sluice.gold.gates import Trial, gold_totals, masked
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
    for built, after in ((trial.built, trial.totals) for trial in trials):
        if not (isinstance(built, Build) and after):
            continue
        gold = built.gold
        has_rows = gold.table.has_shape(built.layout)
        published = engine.read_table(gold.table.uri, gold.table.version) if has_rows else built.rows.limit(0)
        before = gold_totals(contract, gold, built.within(published, built.scope.touched), built.inputs)
        before, after = (masked(gold, totals) for totals in (before, after))
        texts = {label: each.gold for label, each in gold.spec.reconcile.items()}
        found += [Effect(gold.table.name, texts.get(label, label), before[label], after[label]) for label in after]
    return found
