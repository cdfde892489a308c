"""Corrections: edited rows, which enter bronze as a delivery of their own and meet the same rules as any row."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.erasure.blanking import SUBJECT, with_changes
from sluice.bronze.erasure.columns import blanking_of
from sluice.bronze.values.conversion import as_text
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import Delivery, Ledger, State
from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.arrays import flat, only_where
from sluice.lakehouse.tables.data_files import write_files
from sluice.lakehouse.tables.lake import (
    BLANKED,
    CORRECTS,
    DELIVERY,
    LINE,
    RESCUED,
    STATUS,
    Lake,
    RowStatus,
)
from sluice.lakehouse.tables.table import Author
from sluice.lakehouse.wording import counted
from sluice.quarantine.edited_cells import corrected, with_what_can_be_read
from sluice.quarantine.edits import Edits
from sluice.quarantine.selection import Selection, rows_sql
from sluice.quarantine.table import ID, id_prefix


@dataclass(frozen=True)
class Correction:
    delivery: Delivery
    rows: pa.Table  # as bronze will hold them


@dataclass(frozen=True)
class Corrections:
    each: list[Correction]  # one for each delivery whose rows are corrected
    changes: pa.Table  # quarantine_id, column, before, after
    not_open: int
    unedited: int


def make_corrections(run: Run, edits: Edits) -> Corrections:
    lake, reader, blanking = run.lake, Reader(run.lake, masked=False), blanking_of(run)
    positions = pa.array(np.arange(len(edits.ids)))
    reader.add("_edited", pa.table({ID: pa.array(edits.ids, pa.string()), "_position": positions}))
    rows_sql(reader, Selection())
    found = reader.query(f"from quarantine join _edited using ({ID}) order by {DELIVERY}, {LINE}")
    originals = found.filter(pc.equal(found[STATUS], RowStatus.OPEN.value)).combine_chunks()
    cells = {
        name: pa.array(texts, pa.string()).take(flat(originals["_position"])) for name, texts in edits.cells.items()
    }
    if blanking:
        cells |= {name: _unless_erased(cells[name], originals) for name in blanking.sensitive if name in cells}
    rows, changes = corrected(lake.contract, originals, cells, edits.delimiter)
    for name, count in edits.left_alone.items():
        run.tell(
            f"{name} is left as it was in {counted(count, 'row')}, where its SQL reads a value that did not convert. "
            f"To compute from the text, use {RESCUED} ->> 'COLUMN'."
        )
    if not edits.may_compound:
        _require_new_formulas(run.ledger, edits, changes)
    rows, changes = with_what_can_be_read(run, originals, cells, rows, changes)
    if blanking and (blanks := blanking.changes(rows)):
        rows = with_changes(rows, blanks)
        run.tell(
            f"Values that were erased are blanked in {counted(len(blanks), 'corrected row')}. "
            "If their originals hold such values too, run `sluice erase` again."
        )
    rows = rows.append_column(DELIVERY, originals[DELIVERY])
    if edits.needs_a_change:
        rows = rows.filter(pc.is_in(rows[CORRECTS], flat(changes[ID])))
    if edits.ids and not found.num_rows:
        raise SluiceError(f"None of these ids is in {lake.quarantine.uri}. Check --lake, or export the rows again.")
    each = list(_by_parent(lake.contract, run.ledger, run.note, rows, list(edits.formulas.values())))
    return Corrections(each, changes, len(edits.ids) - originals.num_rows, originals.num_rows - rows.num_rows)


def _unless_erased(cells: pa.Array, originals: pa.Table) -> pa.Array:
    """An export from before an erasure differs from the blanks, and that is no edit. They may be emptied."""
    is_erased = pc.match_substring(flat(originals[RESCUED]), f'"{BLANKED}":"{SUBJECT}"').fill_null(False)
    return only_where(pc.or_(pc.invert(is_erased), pc.equal(cells, "")), cells)


def _require_new_formulas(ledger: Ledger, edits: Edits, changes: pa.Table) -> None:
    """A second `amount * 100`, after a retry or from a colleague, would meet the rows that the first sent back."""
    for column, digest in edits.formulas.items():
        earlier = [id_prefix(name) for name, each in ledger.deliveries.items() if digest in each.formulas]
        changed = changes.filter(pc.equal(changes["column"], column))[ID]
        if twice := flat(
            pc.is_in(pc.replace_substring_regex(changed, r"\d+$", ""), pa.array(earlier, pa.string()))
        ).true_count:
            raise SluiceError(
                f"This assignment to {column} has been applied to {counted(twice, 'row')} of these already, and they "
                "came back. Nothing was changed. To apply it a second time, add --again."
            )


def _by_parent(
    contract: Contract, ledger: Ledger, note: str | None, rows: pa.Table, formulas: list[str]
) -> Iterator[Correction]:
    start = 0
    for group in pc.value_counts(rows[DELIVERY]).to_pylist():
        parent, size = ledger.deliveries[group["values"]], group["counts"]
        own = rows.slice(start, size).drop_columns(DELIVERY).append_column(LINE, pa.array(np.arange(1, size + 1)))
        start += size
        # The same edits of the same rows are the same delivery.
        content = json.dumps({name: as_text(flat(own[name])).to_pylist() for name in own.column_names})
        digest = hashlib.sha256(content.encode()).hexdigest()
        delivery = Delivery(
            digest[:16],
            State.PENDING,
            ledger.origin(parent).path,
            digest,
            parent.period,
            parent.delivery,
            arrival=ledger.next_arrival,
            rows=size,
            note=note,
            read_with=contract.reading_digest,
            formulas=[*parent.formulas, *formulas],
        )
        yield Correction(delivery, own)


def land_corrections(lake: Lake, ledger: Ledger, author: Author, corrections: Corrections) -> None:
    layout, present = lake.bronze_layout, lake.bronze.files_by_partition()
    new = [each for each in corrections.each if each.delivery.delivery not in present]
    if files := [file for each in new for file in write_files(layout, each.delivery.delivery, [each.rows])]:
        lake.bronze.commit(author, layout, files)
    ledger.record(author, (each.delivery for each in corrections.each))
