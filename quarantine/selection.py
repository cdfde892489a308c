"""Which rows of quarantine a steward means."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime

import pyarrow as pa

from sluice.lakehouse.contract.matching import Matcher
from sluice.lakehouse.contract.model import Contract, name_key
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.ledger.deliveries import Ledger
from sluice.lakehouse.reader.duckdb_reader import Reader, one_expression, text_sql
from sluice.lakehouse.tables.lake import DELIVERY, STATUS, RowStatus, stored_name
from sluice.quarantine.cells import cell_is_sql, cell_sql, seeing_raw_text
from sluice.quarantine.reasons import reasons_about
from sluice.quarantine.table import ID, QUARANTINED_AT, layout_of


@dataclass(frozen=True)
class Selection:
    reason: str | None = None  # any of a row's reasons. `invalid_value` stands for that of every column
    where: str | None = None
    status: RowStatus | None = RowStatus.OPEN
    ids: tuple[str, ...] | None = None
    since: datetime | None = None
    column: str | None = None  # one that is at fault, or that has `value`
    value: str | None = None  # "" is an empty cell
    file: str | None = None  # its name or id. Its corrections, and the rows by which it grew, go with it
    day: date | None = None  # on which the row entered quarantine, in UTC

    @property
    def is_narrowed(self) -> bool:
        return self != Selection(status=self.status)


def rows_sql(reader: Reader, selection: Selection) -> str:
    if reader.lake.quarantine.layout() is None:
        reader.add("quarantine", pa.Table.from_batches([], layout_of(reader.lake).schema))
    return f"from quarantine where {' and '.join(_conditions(reader, selection)) or 'true'}"


def column_named(contract: Contract, name: str) -> str | None:
    by_stored = {name_key(stored_name(column)): column for column in contract.columns}
    return by_stored.get(name_key(name)) or Matcher(contract.columns)(name)


def _conditions(reader: Reader, selection: Selection) -> Iterator[str]:
    if selection.status:
        yield f"{STATUS} = '{selection.status}'"
    if selection.reason:
        yield _has_a_reason([selection.reason])
    if selection.ids is not None:
        yield _is_among(ID, selection.ids)
    if selection.since:
        yield f"{QUARANTINED_AT} >= '{selection.since.isoformat()}'::timestamptz"
    if selection.day:
        yield f"{QUARANTINED_AT}::date = '{selection.day}'"
    if selection.file:
        ledger = Ledger(reader.lake)
        file = ledger.first_stretch(ledger.find(selection.file))
        yield _is_among(DELIVERY, (name for name, e in ledger.deliveries.items() if ledger.first_stretch(e) is file))
    if selection.column or selection.value is not None:
        yield _of_a_column(reader, selection.column or "", selection.value)
    if selection.where:
        reader.expression(selection.where, "quarantine")
        yield one_expression(seeing_raw_text(reader, selection.where))


def _of_a_column(reader: Reader, given: str, value: str | None) -> str:
    contract = reader.lake.contract
    if not (name := column_named(contract, given)):
        problem = f"The feed has no column {given}." if given else "A value needs its column."
        raise SluiceError(problem + did_you_mean(given, contract.columns))
    if value is None:
        return _has_a_reason(reasons_about(contract, name))
    if not value:
        return f"coalesce({cell_sql(reader, stored_name(name))}, '') = ''"
    return reader.expression(cell_is_sql(contract, name, value), "quarantine")


def _has_a_reason(names: Iterable[str]) -> str:
    tests = (
        f"r = {text_sql(each)} or starts_with(r, {text_sql(each + ('.' if ':' in each else ':'))})" for each in names
    )
    return f"len(list_filter(reasons, lambda r: {' or '.join(tests)})) > 0"


def _is_among(column: str, texts: Iterable[str]) -> str:
    return f"{column} in (select unnest([{', '.join(map(text_sql, texts))}]::varchar[]))"
