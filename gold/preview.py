"""What more silver rows would do to gold, with nothing published."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from gold.aggregate import aggregate, arrow_schema
from gold.build import side_totals
from gold.definition import define
from gold.scope import Partitioning
from lakehouse.lookup_tables import lookup_frames
from lakehouse.run import Run
from lakehouse.table import partition_text


@dataclass(frozen=True)
class Effect:
    table: str
    measure: str  # over the partitions that the rows touch
    before: Any
    after: Any


def effects(run: Run, added: pa.Table) -> list[Effect]:
    lookups, new, found = lookup_frames(run), run.engine.frame(added), []
    for name, spec in run.contract.gold.items():
        gold, silver = define(run, name), run.engine.read_table(run.lake.silver.uri, run.lake.silver.version)
        if spec.partition:
            kind = arrow_schema(aggregate(run, gold, silver, lookups)).field(spec.partition.column).type
            partitioning = Partitioning(run, gold, kind)
            touched = frozenset(partition_text(value) for (value,) in partitioning.distinct(new))
            silver = partitioning.silver_rows(silver, touched)
        before, after = (
            side_totals(run, gold, aggregate(run, gold, rows, lookups), "gold")
            for rows in (silver, silver.unionByName(new))
        )
        texts = {label: each.gold for label, each in spec.reconcile.items()}
        found += [Effect(gold.table.name, texts.get(label, label), before[label], after[label]) for label in before]
    return found
