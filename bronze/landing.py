"""Landing one delivery in bronze's folder. This runs where the executors are, and commits nothing."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze import raw
from sluice.bronze.copies import Checksum
from sluice.bronze.erasure.arrival import BlankedRows
from sluice.bronze.erasure.blanking import Blanking
from sluice.bronze.erasure.columns import blanking_of
from sluice.bronze.erasure.raw_cells import blanked_sources
from sluice.bronze.erasure.raw_search import may_hold
from sluice.bronze.formats.cells import write_cells
from sluice.bronze.formats.parquet import fits_as_it_is
from sluice.bronze.formats.records import MAX_TEXT_BYTES, Unreadable
from sluice.bronze.sources.base import Offer, changed
from sluice.bronze.typed_rows import MissingColumns, Strictness, TypedFile, read_typed
from sluice.lakehouse.contract.model import Column, Reading, schema_of
from sluice.lakehouse.engines.base import read_ahead
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import READABLE, SCHEMA
from sluice.lakehouse.ledger.deliveries import Delivery
from sluice.lakehouse.run import Run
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
    blanking: Blanking | None
    earlier: Delivery | None = None  # under its name
    in_cells: bool = False  # its raw form is to be written again, with blanks

    @staticmethod
    def from_its_raw_form(
        run: Run, known: Mapping[str, Delivery], delivery: Delivery, strictness: Strictness
    ) -> "Landing":
        offer, contract = raw.kept_offer(run.lake.bronze.uri, known, delivery), run.contract
        return Landing(
            offer, delivery, contract.columns, contract.read, run.lake.bronze_layout, strictness, blanking_of(run)
        )


@dataclass(frozen=True)
class Landed:
    delivery: Delivery
    files: list[DataFile]
    notes: list[str]
    missing: list[str]  # required columns that it was allowed to lack
    blanked: int = 0  # rows that held erased values


@dataclass(frozen=True)
class Refused:
    delivery: Delivery
    gate: str
    cause: str


def land(task: Landing) -> Landed | Refused | SluiceError:
    """An error says that this try failed, and nothing about the delivery's content."""
    offer = task.offer
    outcome: Landed | Refused
    typed = None
    try:
        try:
            typed = read_typed(offer.path, task.columns, task.reading, task.strictness, offer.open())
            outcome = _write(task, typed)
        except Unreadable as error:
            outcome = Refused(task.delivery, READABLE, str(error))
        except MissingColumns as error:
            outcome = Refused(task.delivery, SCHEMA, str(error))
        outcome = replace(outcome, delivery=_with_its_raw_form(task, outcome, typed))
        if isinstance(outcome, Refused) and task.blanking and not outcome.delivery.raw:
            outcome = replace(outcome, cause=f"{outcome.cause} It may hold erased values, so Sluice keeps no copy.")
        offer.confirm_unchanged()
    except FileNotFoundError:
        return changed(offer.path)
    except SluiceError as error:
        return error
    return outcome


def _write(task: Landing, typed: TypedFile) -> Landed:
    schema, delivery, file = schema_of(task.columns), task.delivery, task.offer.file
    checksum, files, skipped = Checksum(schema), None, []
    typed_rows = BlankedRows(typed, task.blanking)
    is_shaped = task.reading.explode or any(column.origin for column in task.columns.values())
    if file and not (delivery.extends or is_shaped) and fits_as_it_is(file, schema):
        # Every value is still decoded once: a damaged page or a NaN must not slip in with the bytes.
        if all(checksum.add(rows)[RESCUED].null_count == rows.num_rows for rows in typed_rows.tables()):
            files = [copy_file(file, task.offer.digest, task.layout, delivery.delivery)]
        else:
            checksum = Checksum(schema)

    def own_rows() -> Iterator[pa.Table]:
        for rows in map(checksum.add, typed_rows.tables()):
            own = rows.filter(pc.greater(rows[LINE], delivery.after_line)) if delivery.extends else rows
            skipped.append(rows.num_rows - own.num_rows)
            yield own

    files = files or write_files(task.layout, delivery.delivery, read_ahead(own_rows()))
    delivery = replace(delivery, rows=sum(each.rows for each in files), skips=sum(skipped), is_mistyped=False)
    delivery = replace(delivery, checksum=str(checksum), first_row=checksum.first_row, part=typed_rows.part)
    if typed_rows.blanked and not delivery.is_in_cells:
        delivery = replace(delivery, sent_checksum=str(typed_rows.as_sent))
    return Landed(delivery, files, typed_rows.notes, typed.missing, typed_rows.blanked)


def _with_its_raw_form(task: Landing, outcome: Landed | Refused, typed: TypedFile | None) -> Delivery:
    offer, delivery = task.offer, outcome.delivery
    if (delivery.raw and not task.in_cells) or (isinstance(outcome, Refused) and offer.open().size() > MAX_TEXT_BYTES):
        return delivery
    if task.blanking and _cannot_keep_its_bytes(task, task.blanking, outcome):
        if not (typed and isinstance(outcome, Landed)):
            return replace(delivery, raw=None, raw_after=None)
        write_cells(content := io.BytesIO(), blanked_sources(typed, task.blanking), task.reading)
        after = task.earlier.delivery if task.earlier and raw.known_start(offer, task.earlier) else delivery.raw_after
        size = offer.open().size() if delivery.size is None else delivery.size
        return raw.Kept(raw.keep_cells(content.getbuffer(), task.layout.uri), size, after).of(delivery)
    for file in outcome.files[:1] if isinstance(outcome, Landed) else ():
        if digest_in_name(file.path) == offer.digest[:32]:
            return raw.keep_twin(offer.digest, task.layout.uri, file.path, file.size).of(delivery)
    return raw.keep(offer, task.layout.uri, task.earlier).of(delivery)


def _cannot_keep_its_bytes(task: Landing, blanking: Blanking, outcome: Landed | Refused) -> bool:
    has_rows, earlier = isinstance(outcome, Landed), task.earlier
    return bool(
        task.in_cells
        or (isinstance(outcome, Landed) and outcome.blanked)
        or (earlier and earlier.is_in_cells and raw.known_start(task.offer, earlier))
        or may_hold(task.offer.open(), blanking.erased, task.reading, has_rows)
    )
