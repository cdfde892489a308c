"""What a steward changed: read from an edited export, or computed from assignments."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

import pyarrow as pa

from sluice.bronze.formats.opening import open_sources
from sluice.bronze.formats.records import Expected, Unreadable
from sluice.bronze.values.conversion import as_text
from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import Contract, Reading, digest_of, name_key
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.gates import MASK
from sluice.lakehouse.reader.duckdb_reader import Reader, name_sql, one_expression, text_sql
from sluice.lakehouse.sql.text import mentioned
from sluice.lakehouse.tables.lake import LINE, MALFORMED, RESCUED, STATUS, stored_name
from sluice.quarantine.cells import as_text_sql, cell_sql, seeing_raw_text
from sluice.quarantine.export import GUARD
from sluice.quarantine.selection import Selection, column_named, rows_sql
from sluice.quarantine.table import ID, parse_id

_NOT_VALUES = {name_key(name) for name in (ID, "reasons", STATUS)}


@dataclass(frozen=True)
class Edits:
    ids: list[str]
    cells: Mapping[str, Sequence[str | None]]  # by column, one per id: None leaves a cell, and "" empties it
    needs_a_change: bool = False  # a row whose cells all come out as they were is left open
    delimiter: str | None = None
    formulas: Mapping[str, str] = field(default_factory=dict)  # by column: a digest of SQL that reads that very column
    left_alone: Mapping[str, int] = field(default_factory=dict)  # by column: cells that its SQL could not compute
    may_compound: bool = False  # a row may go through a formula that it has been through before


def assigned(reader: Reader, selection: Selection, assignments: Sequence[str]) -> Edits:
    """Each assignment is `column = expression`. With none, the rows are re-driven as they are."""
    contract, expressions, formulas = reader.lake.contract, {}, {}
    for assignment in assignments:
        name, _, sql = (part.strip() for part in assignment.partition("="))
        column = column_named(contract, name.strip('"`'))
        if not column or not sql or column in expressions:
            advice = "" if column else did_you_mean(name, contract.columns)
            raise SluiceError(f"--set takes each column of the feed once, as in --set 'column = expression'.{advice}")
        reader.expression(sql, "quarantine")
        text = as_text_sql(one_expression(seeing_raw_text(reader, sql)), contract.columns[column])
        read = [each for each in contract.columns if mentioned(sql.replace('"', " "), [stored_name(each)])]
        # To SQL, text that did not convert is null. A null that comes of that must not wipe the cell.
        unread = ", ".join(map(text_sql, [*read, MALFORMED] if read else []))
        is_blind = f"list_has_any(json_keys({RESCUED}), [{unread}]::varchar[])"
        expressions[column] = f"coalesce({text}, if({is_blind}, null, '')) as {name_sql(column)}"
        if column in read:
            formulas[column] = digest_of(column, "".join(sql.casefold().split()))[:8]
    found = reader.query(f"select {', '.join([ID, *expressions.values()])} {rows_sql(reader, selection)}")
    cells = {name: found[name].to_pylist() for name in expressions}
    if any(RESCUED in sql for sql in assignments) and any(
        MASK in (text or "") for texts in cells.values() for text in texts
    ):
        raise SluiceError("This reads raw text that is masked. Add --reveal to compute from a sensitive column.")
    left_alone = {name: found[name].null_count for name in expressions if found[name].null_count}
    return Edits(found[ID].to_pylist(), cells, formulas=formulas, left_alone=left_alone)


def from_file(reader: Reader, path: str) -> Edits:
    """`reader` must not mask: each cell is compared with the value that was exported."""
    contract = reader.lake.contract
    try:
        sheet, delimiter = _read_sheet(storage.locate(path))
    except Unreadable as error:
        raise SluiceError(f"Cannot read {path}. {error}") from None
    except OSError:
        raise SluiceError(f"Cannot read {path}. Check the path and its permissions.") from None
    ids = _ids(path, sheet)
    columns = _columns(path, contract, sheet)
    reader.add("_sheet", pa.table({ID: pa.array(ids, pa.string()), "_position": pa.array(range(len(ids)), pa.int64())}))
    stored = [f"{cell_sql(reader, stored_name(column))} as {name_sql(column)}" for column in columns.values()]
    rows_sql(reader, Selection())
    exported = reader.query(
        f"select {', '.join([LINE, *stored])} from _sheet left join quarantine using ({ID}) order by _position"
    )
    is_guarded = delimiter is not None
    cells = {
        column: [
            _edit(now, was, is_guarded, contract.columns[column].type)
            for now, was in zip(sheet[name], exported[column].to_pylist(), strict=True)
        ]
        for name, column in columns.items()
    }
    return Edits(ids, cells, needs_a_change=True, delimiter=delimiter)


def _columns(path: str, contract: Contract, sheet: dict[str, list[str]]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for name in sheet:
        if name.startswith(("_", "#")) or name_key(name) in _NOT_VALUES:
            continue
        column = column_named(contract, re.sub(r"#\d+$", "", name))
        if column is None or column in columns.values():
            raise SluiceError(
                f"{path} has a column {name} that is repeated or unknown.{did_you_mean(name, contract.columns)} "
                "To keep a column of your own, begin its name with an underscore."
            )
        columns[name] = column
    return columns


def _ids(path: str, sheet: dict[str, list[str]]) -> list[str]:
    name = next((name for name in sheet if name_key(name) == name_key(ID)), None)
    if name is None:
        raise SluiceError(f"{path} has no column {ID}. Edit a file from `sluice quarantine export`.")
    ids, seen = [text.strip().removeprefix(GUARD).lower() for text in sheet[name]], set()
    for number, text in enumerate(ids, 1):
        if not parse_id(text) or text in seen:
            problem = "repeats an earlier id" if text in seen else f"has no valid {ID}"
            raise SluiceError(f"Row {number:,} below the header of {path} {problem}. Keep one row per exported id.")
        seen.add(text)
    return ids


def _read_sheet(uri: str) -> tuple[dict[str, list[str]], str | None]:
    expected = Expected(lambda cells: name_key(ID) in map(name_key, cells), [ID])
    source, *others = open_sources(storage.open_file(uri), uri, Reading(trim=False), expected)
    if others:
        raise Unreadable("It is a zip archive of several files. Give one at a time.")
    sheet: dict[str, list[str]] = {name: [] for name in source.names or ()}
    for chunk in source.chunks(None) if source.names else ():
        if chunk.malformed is not None and chunk.malformed.null_count < len(chunk.lines):
            line = chunk.lines.filter(chunk.malformed.is_valid())[0]
            raise Unreadable(f"Line {line} does not have the header's columns. Mend its quotes or separators.")
        for name in chunk.columns:
            sheet[name] += as_text(chunk.cells(name)).fill_null("").to_pylist()
    return sheet, source.delimiter


def _edit(now: str, was: str | None, is_guarded: bool, kind: str) -> str | None:
    """None if the cell is as it was exported, or as a spreadsheet would have made it."""
    is_deliberate = is_guarded and now.lstrip().startswith(GUARD)
    now = now.lstrip().removeprefix(GUARD) if is_deliberate else now
    unedited = (MASK, was or "", re.sub(r"\r\n?", "\n", was or ""))
    is_padded = now != now.strip()
    if now in unedited or (is_padded and now.strip() in map(str.strip, unedited)):
        return None
    now = now.strip()
    if was and is_guarded and not is_deliberate and (now == was.removeprefix(GUARD) or _is_mangled(now, was, kind)):
        return None
    return now


def _is_mangled(now: str, was: str, kind: str) -> bool:
    """Where the guard was taken off: 007 saved as 7, and a long id rounded or cut to 15 digits."""
    if not re.fullmatch(r"\+?\d+", was) or not re.fullmatch(r"\d+([.,]\d+)?([eE]\+\d{1,2})?", now):
        return False
    if "e" in now.lower():
        rounded = Decimal(now.replace(",", "."))
        return abs(rounded - int(was)) <= Decimal(10) ** int(rounded.as_tuple().exponent)
    digits = str(int(was))
    return (kind == "string" and now == digits) or (len(digits) > 15 and now == digits[:15].ljust(len(digits), "0"))
