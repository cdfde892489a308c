"""Deliveries that are no files. Their source writes each into scratch as Parquet, and that becomes its raw form."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from sluice.bronze.sources.base import Offer, Source
from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import Level
from sluice.lakehouse.gates import GAP, GateResult, GateScope, ScopeKind
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import file_digest, gathered

_GROUP_BYTES = 32 * 2**20


@dataclass(frozen=True)
class StagedOffer(Offer):
    uri: str

    def open(self) -> pa.NativeFile:
        return storage.open_file(self.uri)

    def confirm_unchanged(self) -> None:
        """Nobody else writes there."""

    @property
    def file(self) -> str:
        return self.uri


def staged(
    path: str, schema: pa.Schema, tables: Iterable[pa.Table], uri: str, about: Mapping[bytes, str] | None = None
) -> tuple[StagedOffer, int]:
    """With its number of rows. Its path is part of its bytes, so that equal rows under two paths are two deliveries."""
    count = 0
    with storage.create(uri) as sink, pq.ParquetWriter(sink, schema, compression="zstd", store_schema=False) as writer:
        writer.add_key_value_metadata({b"sluice.path": path, **(about or {})})
        for rows in gathered(tables, _GROUP_BYTES):
            writer.write_table(rows.cast(schema))
            count += rows.num_rows
    return StagedOffer(path, path, file_digest(uri), True, uri), count


class Stream(Source):
    """Its deliveries follow each other, and the ledger alone says where to go on."""

    goes_on_from_its_last = True

    @property
    @abstractmethod
    def label(self) -> str: ...

    @abstractmethod
    def position(self) -> object:
        """Changes when it has more to give. It is cheap enough to ask for several times a second."""


def gap(run: Run, path: str, lost: str, advice: str) -> GateResult:
    return GateResult(
        GAP, Level.CRITICAL, False, lost, "no gap", GateScope(ScopeKind.FILE, path), GAP in run.waivers, advice
    )
