"""Sail: a Spark Connect engine inside this process."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from sluice.lakehouse.engines.base import CORES, Engine, UserFunction, ddl
from sluice.lakehouse.engines.sail_server import PrivateServer
from sluice.lakehouse.tables.data_files import gathered
from sluice.lakehouse.tables.pieces import Piece, read_piece

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_BATCH_BYTES = 2**20  # Handing over a batch costs the same however small it is.


class SailEngine(Engine):
    name = "sail"

    def __init__(self) -> None:
        super().__init__()
        self._server: PrivateServer | None = None

    def _start(self) -> SparkSession:
        self._server = PrivateServer()
        return self._server.session()

    def close(self) -> None:
        starting = self._starting
        super().close()
        if starting and not starting.exception():
            starting.result().stop()
        if self._server:
            self._server.stop()
            self._server = None

    def call(self, function: UserFunction, tables: Mapping[str, DataFrame]) -> DataFrame:
        from sluice.lakehouse.engines.sail_functions import call

        return call(self.session, function, tables)

    def read_pieces(self, pieces: Sequence[Piece], schema: pa.Schema) -> DataFrame:
        """Sail's own reader cannot number rows, so pyarrow reads them inside its tasks."""
        if not pieces:
            return self.frame(schema.empty_table())

        def read(tasks: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            mine = (pieces[index] for task in tasks for index in task["id"].to_pylist())
            for rows in gathered((rows for piece in mine for rows in read_piece(piece, schema)), _BATCH_BYTES):
                yield from rows.combine_chunks().to_batches()

        return self.session.range(0, len(pieces), 1, min(len(pieces), CORES)).mapInArrow(read, ddl(schema))
