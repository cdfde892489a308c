"""The rows that gold is built from: silver as it is, or as it would be after a change."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from sluice.lakehouse.ledger.deliveries import Delivery, State
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import DataFile
from sluice.lakehouse.tables.pieces import of_deliveries, pieces_of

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
    def periods(self) -> set[str | None]:
        """Empty in a feed without them."""
        return {each.period for each in self.deliveries.values() if each.period}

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
