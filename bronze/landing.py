"""Landing one delivery in bronze's folder. This runs where the executors are, and commits nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze import raw
from sluice.bronze.copies import Checksum
from sluice.bronze.formats.parquet import fits_as_it_is
from sluice.bronze.formats.records import MAX_TEXT_BYTES, Unreadable
from sluice.bronze.sources.base import Offer, changed
from sluice.bronze.typed_rows import MissingColumns, Strictness, TypedFile, read_typed
from sluice.lakehouse.contract.model import Column, Reading, schema_of
from sluice.lakehouse.engines.base import read_ahead
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import READABLE, SCHEMA
from sluice.lakehouse.ledger.deliveries import Delivery
from sluice.lakehouse.tables.data_files import DataFile, Layout, copy_file, digest_in_name, write_files
from sluice.lakehouse.tables.lake import LINE, RESCUED


@dataclass(frozen=True)
class Landing:
    offer: Offer
    delivery: Delivery
    columns: dict[str, Column]
    reading: Reading
    layout: Layout
    strictness: Strictness
    earlier: Delivery | None = None  # under its name


@dataclass(frozen=True)
class Landed:
    delivery: Delivery
    files: list[DataFile]
    notes: list[str]
    missing: list[str]  # required columns that it was allowed to lack


@dataclass(frozen=True)
class Refused:
    delivery: Delivery
    gate: str
    cause: str


def land(task: Landing) -> Landed | Refused | SluiceError:
    """An error says that this try failed, and nothing about the delivery's content."""
    offer = task.offer
    outcome: Landed | Refused
    try:
        try:
            outcome = _write(task, read_typed(offer.path, task.columns, task.reading, task.strictness, offer.open()))
        except Unreadable as error:
            outcome = Refused(task.delivery, READABLE, str(error))
        except MissingColumns as error:
            outcome = Refused(task.delivery, SCHEMA, str(error))
        outcome = replace(outcome, delivery=_with_its_raw_form(task, outcome))
        offer.confirm_unchanged()
    except FileNotFoundError:
        return changed(offer.path)
    except SluiceError as error:
        return error
    return outcome


def _write(task: Landing, typed: TypedFile) -> Landed:
    schema, delivery, file = schema_of(task.columns), task.delivery, task.offer.file
    checksum, files, skipped = Checksum(schema), None, []
    if file and not delivery.extends and fits_as_it_is(file, schema):
        # Every value is still decoded once: a damaged page or a NaN must not slip in with the bytes.
        if all(checksum.add(rows)[RESCUED].null_count == rows.num_rows for rows in typed.tables()):
            files = [copy_file(file, task.offer.digest, task.layout, delivery.delivery)]
        else:
            checksum = Checksum(schema)

    def own_rows() -> Iterator[pa.Table]:
        for rows in map(checksum.add, typed.tables()):
            own = rows.filter(pc.greater(rows[LINE], delivery.after_line)) if delivery.extends else rows
            skipped.append(rows.num_rows - own.num_rows)
            yield own

    files = files or write_files(task.layout, delivery.delivery, read_ahead(own_rows()))
    delivery = replace(delivery, rows=sum(each.rows for each in files), skips=sum(skipped), is_mistyped=False)
    delivery = replace(delivery, checksum=str(checksum), first_row=checksum.first_row, part=typed.part)
    return Landed(delivery, files, typed.notes, typed.missing)


def _with_its_raw_form(task: Landing, outcome: Landed | Refused) -> Delivery:
    offer, delivery = task.offer, outcome.delivery
    if delivery.raw or (isinstance(outcome, Refused) and offer.open().size() > MAX_TEXT_BYTES):
        return delivery
    for file in outcome.files[:1] if isinstance(outcome, Landed) else ():
        if digest_in_name(file.path) == offer.digest[:32]:
            return raw.keep_twin(offer.digest, task.layout.uri, file.path, file.size).of(delivery)
    return raw.keep(offer, task.layout.uri, task.earlier).of(delivery)
