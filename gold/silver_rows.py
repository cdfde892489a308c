"""The rows that gold is built from: silver at any of its versions, or as it would be after a change."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow as pa

from sluice.lakehouse.ledger.deliveries import Delivery, State
from sluice.lakehouse.run import Run
from sluice.lakehouse.sql.text import is_in, literal
from sluice.lakehouse.tables.data_files import DataFile
from sluice.lakehouse.tables.lake import DELIVERY
from sluice.lakehouse.tables.pieces import pieces_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Silver:
    """The table as it is, `without` some deliveries and with those `beside` it, whose files lie under `uri`."""

    run: Run
    without: Collection[str] = ()
    beside: Sequence[Delivery] = ()
    files_beside: Sequence[DataFile] = ()
    uri: str | None = None

    @cached_property
    def deliveries(self) -> Mapping[str, Delivery]:
        accepted = [each for each in self.run.ledger.in_state(State.ACCEPTED) if each.delivery not in self.without]
        return {each.delivery: each for each in (*accepted, *self.beside)}

    @property
    def files(self) -> set[DataFile]:
        return {file for file in self.run.lake.silver.files() if file.partition not in self.without} | {
            *self.files_beside
        }

    @cached_property
    def rows(self) -> DataFrame:
        table = self.run.lake.silver
        rows = self.run.engine.read_table(table.uri, table.version)
        if self.without:
            rows = rows.where(f"not ({of_deliveries(self.without)})")
        if not self.files_beside:
            return rows
        pieces = [piece for file in self.files_beside for piece in pieces_of(self.uri or table.uri, file)]
        return rows.unionByName(self.run.engine.read_pieces(pieces, self.run.lake.silver_layout.schema))


def of_deliveries(names: Collection[str]) -> str:
    return is_in(DELIVERY, map(literal, sorted(names)))


def silver_at(
    run: Run, version: int, deliveries: Collection[str] | None = None, needed: Collection[str] | None = None
) -> DataFrame:
    """Of some deliveries or all, with at least the `needed` columns."""
    silver = run.lake.silver
    if version == silver.version:
        rows = run.engine.read_table(silver.uri, version)
        return rows if deliveries is None else rows.where(of_deliveries(deliveries))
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
