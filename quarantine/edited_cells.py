"""A steward's cells, laid over the rows that they mend."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.formats.records import Chunk
from sluice.bronze.typed_rows import typed_rows
from sluice.bronze.values.conversion import as_text
from sluice.bronze.values.rescued import rescued_column, rescued_values
from sluice.bronze.values.spellings import decide
from sluice.lakehouse.contract.model import Column, Contract
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.arrays import flat, only_where, trimmed
from sluice.lakehouse.tables.lake import (
    CORRECTS,
    DELIVERY,
    FAULT,
    MALFORMED,
    MORE,
    RESCUED,
    stored_name,
)
from sluice.lakehouse.wording import counted
from sluice.quarantine.malformed import Malformed, salvaged
from sluice.quarantine.table import ID


def corrected(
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
    rows = pa.table({**columns, RESCUED: rescued_column(kept, size), CORRECTS: ids})
    return rows, pa.concat_tables(changes).combine_chunks()


def with_what_can_be_read(
    run: Run, originals: pa.Table, cells: dict[str, pa.Array], rows: pa.Table, changes: pa.Table
) -> tuple[pa.Table, pa.Table]:
    """An edited row that was malformed gets its other cells from its text, and is malformed until it has them all."""
    contract, kept = run.contract, rescued_values(flat(rows[RESCUED]))
    if MALFORMED not in kept:
        return rows, changes
    places = pc.indices_nonzero(pc.and_(kept[MALFORMED].is_valid(), pc.is_in(flat(rows[CORRECTS]), changes[ID])))
    no_text, by_file = pa.nulls(rows.num_rows, pa.string()), defaultdict[str, dict[int, Malformed]](dict)
    given = {
        n: pc.coalesce(cells.get(n, no_text), as_text(flat(rows[n])), kept.get(n, no_text)) for n in contract.columns
    }
    for at, row in zip(places.to_pylist(), pa.table(given).take(places).to_pylist(), strict=True):
        file = run.ledger.origin(run.ledger.deliveries[originals[DELIVERY][at].as_py()]).delivery
        by_file[file][at] = Malformed(kept[MALFORMED][at].as_py(), {n: v for n, v in row.items() if v is not None})
    found = {
        at: salvage
        for file, own in by_file.items()
        for at, salvage in zip(own, salvaged(run, run.ledger.deliveries[file], list(own.values())), strict=True)
    }
    if unclear := [each.unclear for each in found.values() if each.unclear]:
        names = [name for name in contract.columns if any(name in each for each in unclear)]
        run.tell(
            f"Still malformed, with the text and the edits kept: {counted(len(unclear), 'row')}. "
            f"The text does not settle {', '.join(names)}, so fill in or empty those too."
        )
    is_read = pa.array([at in found and not found[at].unclear for at in range(rows.num_rows)])
    kept[MALFORMED] = only_where(pc.invert(is_read), kept[MALFORMED])
    read = {
        name: pa.array([found[at].cells.get(name) if at in found else None for at in range(rows.num_rows)], pa.string())
        for name in contract.columns
    }
    so_far = {stored_name(name): rows[name] for name in contract.columns}
    so_far |= {ID: rows[CORRECTS], RESCUED: rescued_column(kept, rows.num_rows)}
    rows, more = corrected(contract, pa.table(so_far), read, None)
    return rows, pa.concat_tables([changes, more]).combine_chunks()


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
