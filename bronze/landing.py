"""Landing one file in bronze's folder. This runs where the executors are, and commits nothing."""

from dataclasses import dataclass, field

from bronze.finding import Found
from bronze.formats.parquet import fits_as_it_is
from bronze.formats.source import Unreadable
from bronze.same_rows import Checksum
from bronze.typed_rows import MissingColumns, TypedFile, read_typed
from lakehouse.contract.model import Column, Reading, schema_of
from lakehouse.data_files import DataFile, Layout, copy_file, write_files
from lakehouse.engines.base import read_ahead
from lakehouse.errors import SluiceError
from lakehouse.lake import RESCUED


@dataclass(frozen=True)
class Landing:
    file: Found
    digest: str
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
    """An error says that this try failed, and nothing about the file's content."""
    outcome: Landed | Refused
    try:
        try:
            outcome = _write(task, read_typed(task.file.path, task.columns, task.reading, task.allow_missing))
        except Unreadable as error:
            outcome = Refused("input.readable", str(error))
        except MissingColumns as error:
            outcome = Refused("input.schema", str(error))
        task.file.confirm_unchanged()
    except FileNotFoundError:
        return task.file.changed()
    except SluiceError as error:
        return error
    return outcome


def _write(task: Landing, typed: TypedFile) -> Landed:
    schema, delivery = schema_of(task.columns), task.digest[:16]
    if not task.reading.nulls and fits_as_it_is(task.file.path, schema):
        # Every value is still decoded once: a damaged page or a NaN must not slip in with the bytes.
        checksum = Checksum(schema)
        if all(checksum.add(rows)[RESCUED].null_count == rows.num_rows for rows in typed.tables()):
            copy = copy_file(task.file.path, task.digest, task.layout, delivery)
            return Landed([copy], str(checksum), typed.spellings.mark)
    checksum = Checksum(schema)
    files = write_files(task.layout, delivery, read_ahead(map(checksum.add, typed.tables())))
    return Landed(files, str(checksum), typed.spellings.mark, typed.notes)
