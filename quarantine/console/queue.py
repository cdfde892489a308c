"""One page of quarantine, with each row's failing cells."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.ledger.deliveries import Ledger, State
from sluice.lakehouse.ledger.names import short_names
from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.lakehouse.tables.lake import LINE, RESCUED, STATUS, RowStatus, stored_name
from sluice.quarantine import queries
from sluice.quarantine.console.forms import Filter, Paging
from sluice.quarantine.reasons import Reason, reason_named
from sluice.quarantine.selection import Selection
from sluice.quarantine.table import CLOSED_AT, CLOSED_BY, ID, NOTE, SOURCE_FILE

_COLUMNS_IN_VIEW, _GROUPS_IN_VIEW, _FILES_IN_VIEW = 7, 12, 200


@dataclass(frozen=True)
class Row:
    id: str
    status: RowStatus
    reasons: list[Reason]
    cells: dict[str, str | None]  # by the contract's name
    undeclared: dict[str, str]  # what arrived and has no cell, such as a malformed line
    path: str
    file: str
    line: int
    closed_by: str | None
    closed_at: datetime | None
    note: str | None

    def failed_by(self, column: str) -> list[Reason]:
        return [reason for reason in self.reasons if column in reason.columns]


@dataclass(frozen=True)
class Page:
    paging: Paging
    digest: str  # of all rows that match
    columns: list[str]
    rows: list[Row]
    groups: list[dict[str, Any]]
    has_computed_rows: bool  # that a formula changed, and that came back


def page(reader: Reader, selection: Selection, paging: Paging) -> Page:
    contract, (total, digest) = reader.lake.contract, queries.count_and_digest(reader, selection)
    paging = paging.over(total)
    found, columns = rows(reader, selection, paging.size, paging.offset), list(_names(reader).values())
    if len(columns) > _COLUMNS_IN_VIEW:
        # In a wide feed the failing cell would be out of sight.
        failing = {column for row in found for reason in row.reasons for column in reason.columns}
        columns.sort(key=lambda column: (column not in contract.key, column not in failing))
    is_grouped = paging.page == 1 and selection.value is None and total > 1
    groups = queries.by_value(reader, selection, _GROUPS_IN_VIEW) if is_grouped else []
    computed = any(each.formulas and each.quarantined for each in Ledger(reader.lake).in_state(State.ACCEPTED))
    return Page(paging, digest, columns, found, groups, computed)


def rows(reader: Reader, selection: Selection, limit: int, offset: int = 0) -> list[Row]:
    names, files = _names(reader), short_names(Ledger(reader.lake))
    return [
        _row(reader.lake.contract, names, files, each) for each in queries.listing(reader, selection, limit, offset)
    ]


def files(reader: Reader, shown: Filter) -> dict[str, str]:
    """The newest files that have rows of this status, and the chosen one: their names, by id."""
    ledger, with_rows = Ledger(reader.lake), queries.deliveries_in(reader, Selection(status=shown.selection.status))
    known = (ledger.first_stretch(ledger.deliveries[name]) for name in with_rows if name in ledger.deliveries)
    newest, names = sorted(known, key=lambda each: -each.arrival), short_names(ledger)
    listed = list(dict.fromkeys(each.delivery for each in newest))[:_FILES_IN_VIEW]
    return {name: names.get(name, name) for name in (*listed, shown.file) if name}


def _names(reader: Reader) -> dict[str, str]:
    declared = {stored_name(name): name for name in reader.lake.contract.columns}
    return {stored: declared.get(stored, stored) for stored in queries.value_columns(reader)}


def _row(contract: Contract, names: dict[str, str], files: dict[str, str], found: dict[str, Any]) -> Row:
    cells = {name: found[stored] for stored, name in names.items()}
    return Row(
        found[ID],
        RowStatus(found[STATUS]),
        [reason_named(contract, name) for name in found["reasons"].split()],
        cells,
        {name: text for name, text in json.loads(found[RESCUED] or "{}").items() if name not in cells},
        found[SOURCE_FILE],
        files.get(found[ID].split("-")[1], found[SOURCE_FILE]),
        found[LINE],
        *map(found.get, (CLOSED_BY, CLOSED_AT, NOTE)),
    )
