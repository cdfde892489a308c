"""Landing one delivery in bronze's folder. This runs where the executors are, and commits nothing."""

from dataclasses import dataclass, field

from sluice.bronze.copies import Checksum
from sluice.bronze.formats.parquet import fits_as_it_is
from sluice.bronze.formats.records import Unreadable
from sluice.bronze.sources.base import Offer, changed
from sluice.bronze.typed_rows import MissingColumns, TypedFile
from sluice.lakehouse.contract.model import Column, Reading, schema_of
from sluice.lakehouse.engines.base import read_ahead
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.tables.data_files import DataFile, Layout, copy_file, write_files
from sluice.lakehouse.tables.lake import RESCUED


@dataclass(frozen=True)
class Landing:
    offer: Offer
    columns: dict[str, Column]
    reading: Reading
    layout: Layout
    allow_missing: bool


@dataclass(frozen=True)
class Landed:
    files: list[DataFile]
    checksum: str
    decimal_mark: str | None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Refused:
    gate: str
    cause: str


def land(task: Landing) -> Landed | Refused | SluiceError:
    """An error says that this try failed, and nothing about the delivery's content."""
    outcome: Landed | Refused
    try:
        try:
            outcome = _write(task, task.offer.read(task.columns, task.reading, task.allow_missing))
        except Unreadable as error:
            outcome = Refused("input.readable", str(error))
        except MissingColumns as error:
            outcome = Refused("input.schema", str(error))
        task.offer.confirm_unchanged()
    except FileNotFoundError:
        return changed(task.offer.path)
    except SluiceError as error:
        return error
    return outcome


def _write(task: Landing, typed: TypedFile) -> Landed:
    schema, delivery, file = schema_of(task.columns), task.offer.digest[:16], task.offer.file
    if file and not task.reading.nulls and fits_as_it_is(file, schema):
        # Every value is still decoded once: a damaged page or a NaN must not slip in with the bytes.
        checksum = Checksum(schema)
        if all(checksum.add(rows)[RESCUED].null_count == rows.num_rows for rows in typed.tables()):
            copy = copy_file(file, task.offer.digest, task.layout, delivery)
            return Landed([copy], str(checksum), typed.spellings.mark)
    checksum = Checksum(schema)
    files = write_files(task.layout, delivery, read_ahead(map(checksum.add, typed.tables())))
    return Landed(files, str(checksum), typed.spellings.mark, typed.notes)
