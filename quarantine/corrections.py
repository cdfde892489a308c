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
from sluice.bronze.formats.records import Chunk
from sluice.bronze.typed_rows import typed_rows
from sluice.bronze.values.conversion import as_text
from sluice.bronze.values.rescued import rescued_column, rescued_values
from sluice.bronze.values.spellings import decide
from sluice.lakehouse.contract.model import Column, Contract
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import Delivery, Ledger, State
from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.arrays import flat, only_where, trimmed
from sluice.lakehouse.tables.data_files import write_files
from sluice.lakehouse.tables.lake import (
    BLANKED,
    CORRECTS,
    DELIVERY,
    FAULT,
    LINE,
    MALFORMED,
    MORE,
    RESCUED,
    STATUS,
    Lake,
    RowStatus,
    stored_name,
)
from sluice.lakehouse.tables.table import Author
from sluice.lakehouse.wording import counted
from sluice.quarantine.edits import Edits
from sluice.quarantine.queries import Selection, rows_sql
from sluice.quarantine.table import ID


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
    rows, changes = _corrected(lake.contract, originals, cells, edits.delimiter)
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
    each = list(_by_parent(lake.contract, run.ledger, run.note, rows))
    return Corrections(each, changes, len(edits.ids) - originals.num_rows, originals.num_rows - rows.num_rows)


def _unless_erased(cells: pa.Array, originals: pa.Table) -> pa.Array:
    """An export from before an erasure differs from the blanks, and that is no edit. They may be emptied."""
    is_erased = pc.match_substring(flat(originals[RESCUED]), f'"{BLANKED}":"{SUBJECT}"').fill_null(False)
    return only_where(pc.or_(pc.invert(is_erased), pc.equal(cells, "")), cells)


def _corrected(
    contract: Contract, originals: pa.Table, cells: dict[str, pa.Array], delimiter: str | None
) -> tuple[pa.Table, pa.Table]:
    """Only edited cells are converted. The others keep their typed values, so nothing can alter them."""
    size, ids = originals.num_rows, flat(originals[ID])
    typed = _typed(contract, cells, size, delimiter)
    kept, failed = rescued_values(flat(originals[RESCUED])), rescued_values(flat(typed[RESCUED]))
    no_text = pa.nulls(size, pa.string())
    columns, changes = {}, [_CHANGES.empty_table()]
    for name, column in contract.columns.items():
        columns[name] = old = flat(originals[stored_name(name)]).cast(column.arrow)
        if name not in cells:
            continue
        is_edited, old_raw = cells[name].is_valid(), kept.get(name, no_text)
        columns[name] = pc.if_else(is_edited, flat(typed[name]), old)
        if pc.and_not(
            failed.get(name + MORE, no_text).is_valid(), kept.get(name + MORE, no_text).is_valid()
        ).true_count:
            raise SluiceError(f"An edited {name} has a field that its type lacks. Its type is {column.type}.")
        for key in (name, name + FAULT, name + MORE):
            kept[key] = pc.if_else(is_edited, failed.get(key, no_text), kept.get(key, no_text))
        before, after = pc.coalesce(as_text(old), old_raw), pc.coalesce(as_text(columns[name]), kept[name])
        differs = pc.or_(pc.not_equal(before, after).fill_null(False), pc.not_equal(before.is_null(), after.is_null()))
        differs = pc.or_(differs, pc.not_equal(old.is_null(), columns[name].is_null()))
        changes.append(pa.table([ids, pa.repeat(name, size), before, after], schema=_CHANGES).filter(differs))
    changed = pa.concat_tables(changes).combine_chunks()
    if MALFORMED in kept:
        # A steward who fills in the cells of a malformed line has read it.
        kept[MALFORMED] = only_where(pc.invert(pc.is_in(ids, flat(changed[ID]))), kept[MALFORMED])
    return pa.table({**columns, RESCUED: rescued_column(kept, size), CORRECTS: ids}), changed


_CHANGES = pa.schema([(ID, pa.string()), ("column", pa.string()), ("before", pa.string()), ("after", pa.string())])


def _typed(contract: Contract, cells: dict[str, pa.Array], size: int, delimiter: str | None) -> pa.Table:
    lines = pa.array(np.arange(1, size + 1))
    texts = {name: only_where(pc.not_equal(text, ""), text) for name, text in cells.items()}
    mark = None if delimiter == ";" else "."
    # The steward's spreadsheet need not write dates and numbers as the vendor does, so only their cells are evidence.
    columns = {name: _for_a_steward(contract, name) for name in contract.columns}
    spellings = decide(
        lambda: ((name, trimmed(text), lines) for name, text in texts.items()), columns, None, mark, False
    )
    if spellings.doubts:
        advice = "Write dates as 2024-01-31, and numbers without thousands separators, as 1234.50."
        raise SluiceError(
            f"An edited cell can be read in two ways. {spellings.doubts[0].message.split(', the first')[0]}. {advice}"
        )
    return typed_rows([Chunk(texts, lines)], columns, spellings.of, [])


def _for_a_steward(contract: Contract, name: str) -> Column:
    column = contract.columns[name]
    is_a_count = (column.format or "").startswith(("epoch", "spreadsheet"))
    return column.model_copy(update={"format": column.format if is_a_count else None, "nulls": None})


def _by_parent(contract: Contract, ledger: Ledger, note: str | None, rows: pa.Table) -> Iterator[Correction]:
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
        )
        yield Correction(delivery, own)


def land_corrections(lake: Lake, ledger: Ledger, author: Author, corrections: Corrections) -> None:
    layout, present = lake.bronze_layout, lake.bronze.files_by_partition()
    new = [each for each in corrections.each if each.delivery.delivery not in present]
    if files := [file for each in new for file in write_files(layout, each.delivery.delivery, [each.rows])]:
        lake.bronze.commit(author, layout, files)
    ledger.record(author, (each.delivery for each in corrections.each))
