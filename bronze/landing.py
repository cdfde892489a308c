"""Landing one delivery in bronze's folder. This runs where the executors are, and commits nothing."""

import contextlib
import functools
import io
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from sluice.bronze.formats.shards import is_large_text
from sluice.bronze.large_text import lots_of, read_large_text
from sluice.bronze.sources.base import Offer, changed
from sluice.bronze.typed_rows import MissingColumns, Strictness, TypedFile, read_typed, typed_file
from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import Column, Reading, schema_of
from sluice.lakehouse.engines.base import CORES, read_ahead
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


class _IsLarge:
    """It is text that all executors are to read together."""


def land_all(run: Run, tasks: Sequence[Landing]) -> list[Landed | Refused | SluiceError]:
    """An error says that this try failed, and nothing about the delivery's content."""
    results = run.engine.each(_land_unless_large, tasks)
    return [_land_together(run, task) if isinstance(e, _IsLarge) else e for task, e in zip(tasks, results, strict=True)]


def _land_unless_large(task: Landing) -> Landed | Refused | SluiceError | _IsLarge:
    with contextlib.suppress(FileNotFoundError, SluiceError):
        if is_large_text(task.offer.open(), task.offer.path, task.reading):
            return _IsLarge()
    return _land_alone(task)


def _land_alone(task: Landing) -> Landed | Refused | SluiceError:
    def read() -> tuple[Landed, TypedFile]:
        typed = read_typed(task.offer.path, task.columns, task.reading, task.strictness, task.offer.open())
        return _landed(task, typed, [_copied(task, typed) or _write(task, typed)]), typed

    return _guarded(task, read, lambda finish: finish())


def _land_together(run: Run, task: Landing) -> Landed | Refused | SluiceError:
    engine, scratch, offer = run.engine, run.scratch(), task.offer

    def read() -> tuple[Landed, TypedFile]:
        if not (found := read_large_text(offer.open, offer.path, task.columns, task.reading, engine, scratch)):
            raise _MustBeReadWhole
        typed = typed_file([found[0]], offer.path, task.columns, task.reading, task.strictness, found[1])
        parts = [typed.with_only(lot) for lot in lots_of(found[0], engine.slots or CORES)]
        return _landed(task, typed, engine.each(functools.partial(_write, task), parts)), typed

    try:
        return _guarded(task, read, lambda finish: engine.each(operator.call, [finish])[0])
    except _MustBeReadWhole:
        return engine.each(_land_alone, [task])[0]
    finally:
        storage.empty_folder(scratch)


class _MustBeReadWhole(Exception):
    pass


def _guarded(
    task: Landing,
    read: Callable[[], tuple[Landed, TypedFile]],
    on_an_executor: Callable[[Callable[[], Landed | Refused]], Landed | Refused],
) -> Landed | Refused | SluiceError:
    outcome: Landed | Refused
    typed = None
    try:
        try:
            outcome, typed = read()
        except Unreadable as error:
            outcome = Refused(task.delivery, READABLE, str(error))
        except MissingColumns as error:
            outcome = Refused(task.delivery, SCHEMA, str(error))
        return on_an_executor(functools.partial(_finished, task, outcome, typed))
    except FileNotFoundError:
        return changed(task.offer.path)
    except SluiceError as error:
        return error


def _finished(task: Landing, outcome: Landed | Refused, typed: TypedFile | None) -> Landed | Refused:
    outcome = replace(outcome, delivery=_with_its_raw_form(task, outcome, typed))
    if isinstance(outcome, Refused) and task.blanking and not outcome.delivery.raw:
        outcome = replace(outcome, cause=f"{outcome.cause} It may hold erased values, so Sluice keeps no copy.")
    task.offer.confirm_unchanged()
    return outcome


@dataclass(frozen=True)
class _Written:
    """Of all rows of a delivery, or of a stretch of them."""

    files: list[DataFile]
    checksum: Checksum
    skipped: int
    rows: BlankedRows


def _copied(task: Landing, typed: TypedFile) -> _Written | None:
    schema, file, typed_rows = schema_of(task.columns), task.offer.file, BlankedRows(typed, task.blanking)
    is_shaped = task.reading.explode or any(column.origin for column in task.columns.values())
    if not file or task.delivery.extends or is_shaped or not fits_as_it_is(file, schema):
        return None
    # Every value is still decoded once: a damaged page or a NaN must not slip in with the bytes.
    checksum = Checksum(schema)
    if not all(checksum.add(rows)[RESCUED].null_count == rows.num_rows for rows in typed_rows.tables()):
        return None
    return _Written([copy_file(file, task.offer.digest, task.layout, task.delivery.delivery)], checksum, 0, typed_rows)


def _write(task: Landing, typed: TypedFile) -> _Written:
    delivery, checksum, skipped = task.delivery, Checksum(schema_of(task.columns)), []
    typed_rows = BlankedRows(typed, task.blanking)

    def own_rows() -> Iterator[pa.Table]:
        for rows in map(checksum.add, typed_rows.tables()):
            own = rows.filter(pc.greater(rows[LINE], delivery.after_line)) if delivery.extends else rows
            skipped.append(rows.num_rows - own.num_rows)
            yield own

    files = write_files(task.layout, delivery.delivery, read_ahead(own_rows()))
    return _Written(files, checksum, sum(skipped), typed_rows)


def _landed(task: Landing, typed: TypedFile, parts: Sequence[_Written]) -> Landed:
    checksum, typed_rows = parts[0].checksum, parts[0].rows
    for part in parts[1:]:
        checksum.include(part.checksum)
        typed_rows.include(part.rows)
    files, skips = [file for part in parts for file in part.files], sum(part.skipped for part in parts)
    delivery = replace(task.delivery, rows=sum(each.rows for each in files), skips=skips, is_mistyped=False)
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
