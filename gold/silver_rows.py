"""Silver's rows at any of its versions."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

import pyarrow as pa

from lakehouse.bronze_rows import pieces_of
from lakehouse.expressions import is_in, literal
from lakehouse.lake import DELIVERY
from lakehouse.run import Run

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def silver_at(
    run: Run, version: int, deliveries: Collection[str] | None = None, needed: Collection[str] | None = None
) -> DataFrame:
    """Of some deliveries or all, with at least the `needed` columns."""
    silver = run.lake.silver
    if version == silver.version:
        rows = run.engine.read_table(silver.uri, version)
        return rows if deliveries is None else rows.where(is_in(DELIVERY, map(literal, sorted(deliveries))))
    # Sail cannot travel back past a table's last checkpoint, so delta-rs says which files to read.
    layout = silver.layout(version)
    assert layout
    pieces = [
        piece
        for file in silver.files(version)
        if deliveries is None or file.partition in deliveries
        for piece in pieces_of(silver.uri, file)
    ]
    fields = [field for field in layout.schema if needed is None or field.name in (*needed, DELIVERY)]
    return run.engine.read_pieces(pieces, pa.schema(fields))
