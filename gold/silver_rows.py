"""The rows that gold is built from: silver as it is, or as it would be after a change."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from sluice.lakehouse.ledger.deliveries import Delivery, State
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import DataFile
from sluice.lakehouse.tables.pieces import Piece, of_deliveries, pieces_of
from sluice.lakehouse.tables.table import ABSENT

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
    bad_pieces: Sequence[Piece] | None = None  # all files of quarantine, if they are not those that it has

    @cached_property
    def deliveries(self) -> Mapping[str, Delivery]:
        accepted = [each for each in self.run.ledger.in_state(State.ACCEPTED) if each.delivery not in self.without]
        return {each.delivery: each for each in (*accepted, *self.beside)}

    @property
    def periods(self) -> set[str | None]:
        """Empty in a feed without them."""
        return {each.period for each in self.deliveries.values() if each.period}

    @cached_property
    def located(self) -> list[tuple[str, DataFile]]:
        """Each file, after its folder."""
        table = self.run.lake.silver
        kept = [(table.uri, file) for file in table.files() if file.partition not in self.without]
        return [*kept, *((self.uri or table.uri, file) for file in self.files_beside)]

    @property
    def files(self) -> set[DataFile]:
        return {file for _, file in self.located}

    @property
    def pieces(self) -> list[Piece]:
        """One for each file."""
        return [Piece(file.partition or "", f"{folder}/{file.path}") for folder, file in self.located]

    @property
    def quarantined(self) -> list[Piece]:
        table = self.run.lake.quarantine
        stored = (Piece(file.partition or "", f"{table.uri}/{file.path}") for file in table.files())
        return [
            each
            for each in (stored if self.bad_pieces is None else self.bad_pieces)
            if each.delivery in self.deliveries
        ]

    @cached_property
    def rows(self) -> DataFrame:
        table, engine = self.run.lake.silver, self.run.engine
        if table.version == ABSENT:
            return engine.frame(self.run.lake.silver_layout.schema.empty_table())
        rows = engine.read_table(table.uri, table.version)
        if self.without:
            rows = rows.where(f"not ({of_deliveries(self.without)})")
        if not self.files_beside:
            return rows
        pieces = [piece for file in self.files_beside for piece in pieces_of(self.uri or table.uri, file)]
        return rows.unionByName(self.run.engine.read_pieces(pieces, self.run.lake.silver_layout.schema))
