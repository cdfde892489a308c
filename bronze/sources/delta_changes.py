"""What one version of a Delta table did to each key. Its change data feed tells only what it did to rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable

from sluice.bronze.values.conversion import as_text
from sluice.lakehouse.tables.arrays import flat, without_views
from sluice.lakehouse.tables.data_files import gathered

KIND, VERSION, _TIME = "_change_type", "_commit_version", "_commit_timestamp"
_LOT_BYTES = 64 * 2**20
Path = Sequence[str]  # a column, and the fields within it


def tables_of(stream: Any) -> Iterator[pa.Table]:
    batches = (each for each in pa.RecordBatchReader.from_stream(stream) if each.num_rows)
    return (without_views(pa.Table.from_batches([each])) for each in batches)


def changes_in(table: DeltaTable, key: Sequence[Path]) -> Iterator[pa.Table]:
    """The deletes of keys that are gone, the rows that other deleted keys still have, and the new rows."""

    def of_the_kinds(*kinds: str) -> Iterator[pa.Table]:
        for rows in gathered(tables_of(table.load_cdf(table.version(), table.version())), _LOT_BYTES):
            rows = rows.set_column(rows.schema.get_field_index(KIND), KIND, rows[KIND].cast(pa.string()))
            yield rows.filter(pc.is_in(rows[KIND], pa.array(kinds))).drop_columns([VERSION, _TIME])

    def keys(tables: Iterator[pa.Table]) -> pa.Array:
        return pc.unique(pa.chunked_array([_keys(rows, key) for rows in tables], pa.large_string()))

    def having(tables: Iterator[pa.Table], wanted: pa.Array) -> Iterator[pa.Table]:
        lots = gathered(tables, _LOT_BYTES) if len(wanted) else ()
        return (rows.filter(pc.is_in(_keys(rows, key), wanted)) for rows in lots)

    entered, left = keys(of_the_kinds("insert", "update_postimage")), keys(of_the_kinds("delete", "update_preimage"))
    left = left.filter(pc.invert(pc.is_in(left, entered)))
    # The table may have held a key twice.
    stayed = keys(having(tables_of(table.scan(list({path[0] for path in key}))), left))
    gone = left.filter(pc.invert(pc.is_in(left, stayed)))
    for rows in having(of_the_kinds("delete", "update_preimage"), gone):
        yield rows.drop_columns(KIND).append_column(KIND, pa.repeat("delete", rows.num_rows))
    for rows in having(tables_of(table.scan()), stayed):
        yield rows.append_column(KIND, pa.repeat("update_postimage", rows.num_rows))
    yield from of_the_kinds("insert", "update_postimage")


def _keys(rows: pa.Table, key: Sequence[Path]) -> pa.Array:
    cells = (pc.struct_field(rows[name], fields) if fields else rows[name] for name, *fields in key)
    texts = [as_text(flat(each)).cast(pa.large_string()) for each in cells]
    return pc.binary_join_element_wise(*texts, pa.scalar("\0", pa.large_string()), null_handling="replace")
