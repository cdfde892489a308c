"""Sail: a Spark Connect engine inside this process."""

from __future__ import annotations

import functools
import os
import re
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from sluice.lakehouse import storage
from sluice.lakehouse.engines.base import CORES, Engine, UserFunction, ddl
from sluice.lakehouse.engines.sail_server import PrivateServer
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.tables.data_files import digest_in_name, gathered, open_parquet
from sluice.lakehouse.tables.pieces import Piece, read_piece

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import StructType

_BATCH_BYTES = 2**20  # Handing over a batch costs the same however small it is.


class SailEngine(Engine):
    name = "sail"

    def __init__(self) -> None:
        super().__init__()
        self._server: PrivateServer | None = None
        self._links: tempfile.TemporaryDirectory[str] | None = None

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
        if self._links:
            self._links.cleanup()
            self._links = None

    def read_table(self, uri: str, version: int) -> DataFrame:
        """Sail finds no Delta log under a path that a URL must escape, so it gets a link with a plain name."""
        if re.search(r'[^!-~]|["<>`]', uri):
            if storage.is_remote(uri):
                raise SluiceError(
                    f"Sail cannot read {uri}. Choose a prefix in ASCII without spaces, or --engine spark."
                )
            self._links = self._links or tempfile.TemporaryDirectory(prefix="sluice-")
            os.symlink(uri, uri := f"{self._links.name}/{uuid.uuid4().hex}")
        return super().read_table(uri, version)

    def read_staged(self, files: Sequence[str], schema: StructType | str) -> DataFrame:
        """Sail cannot read files together whose types differ, as another tool's may from Sluice's own."""
        alike: dict[str, list[str]] = {}
        for file in files:
            alike.setdefault("" if digest_in_name(file) else str(open_parquet(file).schema_arrow.types), []).append(
                file
            )
        frames = [Engine.read_staged(self, each, schema) for each in alike.values() or [files]]
        return functools.reduce(lambda rows, more: rows.unionByName(more), frames)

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
