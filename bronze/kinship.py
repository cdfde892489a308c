"""How a file's rows relate to those of the file that had its name before. It is read a column at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.copies import FileRows, agree_but_for_blanks, row_codes
from sluice.lakehouse.ledger.arrivals import Evidence, Kinship
from sluice.lakehouse.tables.data_files import DataFile, Layout, write_files
from sluice.lakehouse.tables.lake import LINE, MALFORMED, RESCUED
from sluice.lakehouse.tables.pieces import Piece, read_piece
from sluice.lakehouse.wording import counted

_RESCUED, _LINE = pa.field(RESCUED, pa.string()), pa.field(LINE, pa.int64())


@dataclass(frozen=True)
class Question:
    schema: pa.Schema
    key: Sequence[str]
    earlier: FileRows
    new: FileRows
    published: Sequence[str]  # the earlier one's files in silver
    starts_alike: bool
    sensitive: Sequence[str] | None  # None unless the earlier one has blanks


def weigh(question: Question) -> Evidence:
    return _grew(question) or _by_keys(question) or _by_rows(question)


def _grew(question: Question) -> Evidence | None:
    earlier, new, known = question.earlier, question.new, question.earlier.count
    if not question.starts_alike or new.count <= known:
        return None
    # A last line of totals moves down as the file grows.
    if all(f'"{MALFORMED}":' in (rows.column(_RESCUED)[-1].as_py() or "") for rows in (earlier, new)):
        known -= 1
    if question.sensitive is not None:
        begins_alike = agree_but_for_blanks(question.schema, question.sensitive, earlier, new, known)
    else:
        begins_alike = all(
            earlier.column(f)[:known].equals(new.column(f)[:known]) for f in (*question.schema, _RESCUED)
        )
    if known and begins_alike:
        return Evidence(Kinship.GREW, f"It begins with the earlier {counted(known, 'row')}", known)
    return None


def _by_keys(question: Question) -> Evidence | None:
    fields, published = [question.schema.field(name) for name in question.key], FileRows([(question.published, None)])
    columns = [[rows.column(field) for rows in (published, question.earlier, question.new)] for field in fields]
    if not columns:
        return None
    joined = [_joined(parts) for parts in columns]
    has_a_key = np.logical_or.reduce([column.is_valid().to_numpy(zero_copy_only=False) for column in joined])
    codes, bounds = row_codes(joined), np.cumsum([len(part) for part in columns[0][:2]])
    in_silver, arrived, new = (
        np.unique(own[keep]) for own, keep in zip(np.split(codes, bounds), np.split(has_a_key, bounds), strict=True)
    )
    keys = in_silver if len(in_silver) else arrived
    if not len(keys):
        return None
    recurring = int(np.isin(keys, new).sum())
    kinship = Kinship.CORRECTS if recurring == len(keys) else Kinship.OVERLAPS if recurring else Kinship.OTHER_KEYS
    return Evidence(kinship, f"It has {recurring:,} of the earlier {counted(len(keys), 'key')}")


def _by_rows(question: Question) -> Evidence:
    earlier, new = question.earlier, question.new

    def columns(fields: Iterable[pa.Field]) -> Iterator[pa.Array]:
        """A column in which the earlier file said nothing cannot contradict it."""
        pairs = ((earlier.column(field), field) for field in fields)
        return (_joined([old, new.column(field)]) for old, field in pairs if old.null_count < len(old))

    declared = row_codes(columns(question.schema), earlier.count + new.count)
    then, now = np.split(row_codes([pa.array(declared), *columns([_RESCUED])]), [earlier.count])
    if len(then) == len(now) and 2 * (unchanged := int((then == now).sum())) >= len(then):
        return Evidence(Kinship.CORRECTS, f"{unchanged:,} of its {counted(len(now), 'row')} are unchanged")
    recurring = int(np.isin(declared[: earlier.count], declared[earlier.count :]).sum())
    said = f"It has {counted(len(now), 'row')}, and {recurring:,} of the earlier {len(then):,}"
    return Evidence(Kinship.OVERLAPS if recurring else Kinship.OTHER_ROWS, said)


def _joined(parts: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


@dataclass(frozen=True)
class Cut:
    layout: Layout
    files: Sequence[DataFile]
    known_rows: int


def cut(task: Cut) -> tuple[list[DataFile], int]:
    """Files with the rows after the known ones, and the line of the last known one."""
    uris, delivery = [f"{task.layout.uri}/{file.path}" for file in task.files], task.files[0].partition or ""
    line = FileRows([(uris, None)]).column(_LINE)[task.known_rows - 1].as_py()
    tables = (rows for uri in uris for rows in read_piece(Piece(delivery, uri), task.layout.file_schema))
    return write_files(task.layout, delivery, (rows.filter(pc.greater(rows[LINE], line)) for rows in tables)), line
