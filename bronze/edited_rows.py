"""A correction under new columns: the cells that the steward changed, laid over its originals as they now read."""

import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.copies import FileRows
from sluice.bronze.formats.records import Chunk
from sluice.bronze.typed_rows import typed_rows
from sluice.bronze.values.conversion import Spelling, as_text
from sluice.bronze.values.rescued import rescued_column, rescued_values
from sluice.lakehouse.contract.matching import Matcher
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.tables.arrays import flat, only_where
from sluice.lakehouse.tables.lake import CORRECTS, LINE, MALFORMED, RESCUED

_LINE, _RESCUED = pa.field(LINE, pa.int64()), pa.field(RESCUED, pa.string())


def edited_again(
    contract: Contract, stored: pa.Schema, correction: FileRows, before: FileRows, now: FileRows
) -> pa.Table | None:
    """`before` and `now` are the corrected delivery under the old and the new columns. None if an original is gone."""
    ids = flat(correction.column(pa.field(CORRECTS, pa.string())))
    lines = pc.replace_substring_regex(ids, "^.*-", "").cast(pa.int64())
    old_places, places = (pc.index_in(lines, flat(rows.column(_LINE))) for rows in (before, now))
    if places.null_count or old_places.null_count:
        return None
    corrected, originals = _cells(correction, stored, None), _cells(before, stored, old_places)
    no_text, match = pa.nulls(len(ids), pa.string()), Matcher(contract.columns)
    columns = {field.name: flat(now.column(field).take(places)) for field in contract.arrow_schema}
    kept = rescued_values(flat(now.column(_RESCUED).take(places)))
    for name in sorted((corrected.keys() | originals.keys()) - {MALFORMED}):
        after, was = corrected.get(name, no_text), originals.get(name, no_text)
        differs = pc.or_(pc.not_equal(after, was).fill_null(False), pc.not_equal(after.is_null(), was.is_null()))
        if not differs.true_count:
            continue
        own = match(name) or name
        if own in columns:
            plain = {own: contract.columns[own].model_copy(update={"nulls": None})}
            typed = typed_rows([Chunk({own: after}, lines)], plain, {own: Spelling()}, [])
            columns[own] = pc.if_else(differs, flat(typed[own]), columns[own])
            after = rescued_values(flat(typed[RESCUED])).get(own, no_text)
        kept[own] = pc.if_else(differs, after, kept.get(own, no_text))
    if MALFORMED in kept:
        was, still_is = (each.get(MALFORMED, no_text).is_valid() for each in (originals, corrected))
        kept[MALFORMED] = only_where(pc.or_(still_is, pc.invert(was)), kept[MALFORMED])
    own_columns = {RESCUED: rescued_column(kept, len(ids)), LINE: correction.column(_LINE), CORRECTS: ids}
    return pa.table(columns | own_columns)


def _cells(rows: FileRows, stored: pa.Schema, places: pa.Array | None) -> dict[str, pa.Array]:
    """Every value as text, whether it converted or not."""

    def column(field: pa.Field) -> pa.Array:
        return flat(rows.column(field) if places is None else rows.column(field).take(places))

    cells = rescued_values(column(_RESCUED))
    for field in (field for field in stored if not field.name.startswith("_")):
        text = as_text(column(field))
        cells[field.name] = pc.coalesce(text, cells[field.name]) if field.name in cells else text
    return cells
