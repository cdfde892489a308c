"""One page of quarantine, with each row's failing cells."""

import json
from dataclasses import dataclass
from typing import Any

from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.lakehouse.tables.lake import LINE, RESCUED, STATUS, RowStatus, stored_name
from sluice.quarantine import queries
from sluice.quarantine.console.forms import Filter, Paging
from sluice.quarantine.console.reasons import Reason, reason_named
from sluice.quarantine.table import ID, SOURCE_FILE

_COLUMNS_IN_VIEW = 7


@dataclass(frozen=True)
class Row:
    id: str
    status: RowStatus
    reasons: list[Reason]
    cells: dict[str, str | None]  # by the contract's name
    undeclared: dict[str, str]  # what arrived and has no cell, such as a malformed line
    file: str
    line: int

    def failed_by(self, column: str) -> list[Reason]:
        return [reason for reason in self.reasons if column in reason.columns]


@dataclass(frozen=True)
class Page:
    paging: Paging
    columns: list[str]
    rows: list[Row]


def page(reader: Reader, shown: Filter, paging: Paging) -> Page:
    contract, selection = reader.lake.contract, shown.selection
    paging = paging.over(queries.count(reader, selection))
    declared = {stored_name(name): name for name in contract.columns}
    names = {stored: declared.get(stored, stored) for stored in queries.value_columns(reader)}
    rows = [_row(contract, names, found) for found in queries.listing(reader, selection, paging.size, paging.offset)]
    columns = list(names.values())
    if len(columns) > _COLUMNS_IN_VIEW:
        # In a wide feed the failing cell would be out of sight.
        failing = {column for row in rows for reason in row.reasons for column in reason.columns}
        columns.sort(key=lambda column: (column not in contract.key, column not in failing))
    return Page(paging, columns, rows)


def _row(contract: Contract, names: dict[str, str], found: dict[str, Any]) -> Row:
    cells = {name: found[stored] for stored, name in names.items()}
    return Row(
        found[ID],
        RowStatus(found[STATUS]),
        [reason_named(contract, name) for name in found["reasons"].split()],
        cells,
        {name: text for name, text in json.loads(found[RESCUED] or "{}").items() if name not in cells},
        found[SOURCE_FILE],
        found[LINE],
    )
