"""Sail: a Spark Connect engine inside this process."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, cast

import pyarrow as pa

from sluice.lakehouse import storage
from sluice.lakehouse.engines.base import CORES, Engine, UserFunction, ddl
from sluice.lakehouse.tables.data_files import gathered
from sluice.lakehouse.tables.pieces import Piece, read_piece

if TYPE_CHECKING:
    from pysail.spark import SparkConnectServer
    from pyspark.sql import DataFrame, SparkSession

_BATCH_BYTES = 2**20  # Handing over a batch costs the same however small it is.


class SailEngine(Engine):
    name = "sail"

    def __init__(self) -> None:
        super().__init__()
        self._server: SparkConnectServer | None = None

    def _start(self) -> SparkSession:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        settings = {
            "RUST_LOG": "off",  # Its log quotes row values.
            "SAIL_RUNTIME__MEMORY_POOL__TYPE": "greedy",
            "SAIL_RUNTIME__MEMORY_POOL__GREEDY__MAX_SIZE": str(memory // 2),
            "SAIL_RUNTIME__STACK_SIZE": str(256 * 2**20),  # A deep plan would else end the process.
            "SAIL_SPARK__SESSION_TIMEOUT_SECS": "86400",
            **storage.s3_options(),
        }
        for name, value in settings.items():
            os.environ.setdefault(name, value)

        from pysail.spark import SparkConnectServer
        from pyspark.sql.connect.session import SparkSession as ConnectSession

        # The server has no authentication: loopback, a random port, and only while a run needs it.
        self._server = SparkConnectServer("127.0.0.1", 0)
        self._server.start()
        assert self._server.listening_address
        address = f"sc://127.0.0.1:{self._server.listening_address[1]}"
        return cast("SparkSession", ConnectSession(address))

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
