"""The rows that stewards have dealt with. They stay in quarantine, whatever the rules say later."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sluice.lakehouse.ledger.deliveries import Delivery, Ledger
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import read_parquet
from sluice.lakehouse.tables.lake import BLANKED, CORRECTS, DELIVERY, LINE, RESCUED, STATUS, Lake, RowStatus
from sluice.quarantine.table import CLOSED_BY, CLOSURE, id_prefix

CLOSED = pa.schema([(DELIVERY, pa.string()), (LINE, pa.int64()), *CLOSURE])


def closed_rows(run: Run, of: Sequence[Delivery], current: Iterable[Delivery]) -> pa.Table:
    """A row is re-driven for as long as its correction is `current`. No value of any row is read."""
    lake, ledger = run.lake, run.ledger
    wanted = {delivery.delivery for delivery in of}
    corrections = [delivery for delivery in current if delivery.parent in wanted]
    files = [(f"{lake.quarantine.uri}/{f.path}", f.partition) for f in lake.quarantine.files() if f.partition in wanted]
    tables = [CLOSED.empty_table(), *_redriven(lake, ledger, corrections), *run.engine.each(_dismissed, files)]
    return pa.concat_tables(table.select(CLOSED.names).cast(CLOSED) for table in tables)


def _redriven(lake: Lake, ledger: Ledger, corrections: list[Delivery]) -> Iterator[pa.Table]:
    files = lake.bronze.files_by_partition() if corrections else {}
    for correction in corrections:
        assert correction.parent
        made = ledger.first_event(correction)
        for file in files.get(correction.delivery, ()):
            ids = read_parquet(f"{lake.bronze.uri}/{file.path}", [CORRECTS])[CORRECTS]
            lines = pc.utf8_slice_codeunits(ids, len(id_prefix(correction.parent))).cast(pa.int64())
            same = (correction.parent, RowStatus.REDRIVEN.value, made.user, made.recorded_at, made.note)
            names = (DELIVERY, *CLOSURE.names)
            yield pa.table(
                {LINE: lines} | {name: pa.repeat(value, len(ids)) for name, value in zip(names, same, strict=True)}
            )


def _dismissed(file: tuple[str, str | None]) -> pa.Table:
    uri, delivery = file
    rows = read_parquet(uri, [LINE, *CLOSURE.names])
    # An exact duplicate is dismissed by nobody, and comes back if its twin leaves.
    rows = rows.filter(pc.and_(pc.equal(rows[STATUS], RowStatus.DISMISSED.value), rows[CLOSED_BY].is_valid()))
    return rows.append_column(DELIVERY, pa.repeat(pa.scalar(delivery, pa.string()), rows.num_rows))


def reasons_of_blanked_rows(lake: Lake, deliveries: Collection[str]) -> pa.Table:
    """The delivery, the line and the reasons between commas of each row in which an erasure blanked values."""
    schema = pa.schema([CLOSED[0], CLOSED[1], ("reasons", pa.string())])
    tables = [schema.empty_table()]
    for file in (file for file in lake.quarantine.files() if file.partition in deliveries):
        rows = read_parquet(f"{lake.quarantine.uri}/{file.path}", [LINE, "reasons", RESCUED])
        rows = rows.filter(pc.match_substring(rows[RESCUED], f'"{BLANKED}":'))
        reasons = pc.binary_join_element_wise("", pc.binary_join(rows["reasons"], ","), "", ",")
        tables.append(pa.table([pa.repeat(file.partition, rows.num_rows), rows[LINE], reasons], schema=schema))
    return pa.concat_tables(tables)
