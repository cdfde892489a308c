"""The hashes of the keys that more than one row may have. They are sorted in buckets, so memory stays bounded."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from sluice.lakehouse.derive import derive
from sluice.lakehouse.engines.workarounds import those_among
from sluice.lakehouse.sql.text import quoted
from sluice.lakehouse.tables.data_files import Layout, read_parquet, write_files
from sluice.silver.tag.rows import TaggedRows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

HASH = "_hash"
BUCKET_ROWS = 8_000_000
_FEW_ROWS = 2_000_000  # The engine holds so many in memory, and streams silver past them.
_SCHEMA = pa.schema([(HASH, pa.int64())])


def hash_of(key: Sequence[str]) -> str:
    return f"xxhash64({', '.join(key)})"


def contested_hashes(tagged: TaggedRows, untouched: DataFrame | None, key: Sequence[str]) -> DataFrame | None:
    """Bad rows are among those that claim a key, since it takes longer to tell them apart."""
    run, contract, deliveries = tagged.run, tagged.run.contract, tagged.plan.to_tag
    rows = tagged.untagged(deliveries, contract.sources_of(contract.row_key))
    rows = derive(rows, contract, contract.steps_for(contract.row_key), tagged.raising)
    has_a_key = " or ".join(f"{quoted(name)} is not null" for name in contract.row_key)
    hashes, count = rows.where(has_a_key).selectExpr(f"{hash_of(key)} as {HASH}"), sum(e.rows or 0 for e in deliveries)
    if untouched is not None:
        taken = untouched.selectExpr(f"{hash_of(key)} as _taken")
        if count <= _FEW_ROWS:
            hashes = hashes.unionByName(those_among(hashes, taken, f"{HASH} = _taken"))
        else:
            hashes, count = hashes.union(taken), count + sum(file.rows for file in run.lake.silver.files())
    buckets, size = defaultdict(list), math.ceil(max(count, 1) / BUCKET_ROWS)
    bucketed = (
        hashes.selectExpr(HASH, f"{HASH} & {2 ** (size - 1).bit_length() - 1} as _bucket") if size > 1 else hashes
    )
    for file in run.engine.stage(bucketed, run.scratch(), by="_bucket" if size > 1 else None):
        buckets[file.rpartition("/")[0]].append(file)
    tasks = [(files, run.scratch()) for files in buckets.values()]
    found = [file for files in run.engine.each(_repeated, tasks) for file in files]
    return run.engine.read_staged(found, f"{HASH} bigint") if found else None


def _repeated(task: tuple[list[str], str]) -> list[str]:
    files, scratch = task
    hashes = np.concatenate([chunk.to_numpy() for file in files for chunk in read_parquet(file, [HASH])[0].chunks])
    hashes.sort()
    repeated = pa.table([np.unique(hashes[1:][hashes[1:] == hashes[:-1]])], schema=_SCHEMA)
    return [f"{scratch}/{file.path}" for file in write_files(Layout(scratch, _SCHEMA), None, [repeated])]
