"""New columns for a delivery that cannot be read again, from the values that bronze holds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from sluice.bronze.copies import Checksum
from sluice.bronze.formats.records import Chunk
from sluice.bronze.landing import Landed
from sluice.bronze.typed_rows import typed_rows
from sluice.bronze.values.conversion import Spelling
from sluice.bronze.values.numbers import NumberSpelling
from sluice.bronze.values.rescued import rescued_values
from sluice.bronze.values.spellings import Text, decide
from sluice.lakehouse.contract.matching import Matcher
from sluice.lakehouse.contract.model import Column, Contract, Reading, schema_of
from sluice.lakehouse.contract.types import widens
from sluice.lakehouse.ledger.deliveries import Delivery
from sluice.lakehouse.tables.arrays import flat
from sluice.lakehouse.tables.data_files import DataFile, Layout, write_files
from sluice.lakehouse.tables.lake import CORRECTS, DELIVERY, LINE, RESCUED
from sluice.lakehouse.tables.pieces import Piece, read_piece

_LINES = pa.schema([(LINE, pa.int64())])


@dataclass(frozen=True)
class CarryOver:
    delivery: Delivery
    files: list[DataFile]
    stored: pa.Schema
    columns: dict[str, Column]
    reading: Reading
    layout: Layout

    def rows(self, schema: pa.Schema) -> Iterator[pa.Table]:
        pieces = [Piece(self.delivery.delivery, f"{self.layout.uri}/{file.path}") for file in self.files]
        # Lines must ascend within each file that is written.
        for piece in sorted(pieces, key=lambda piece: next(read_piece(piece, _LINES))[LINE][0].as_py()):
            yield from read_piece(piece, schema)


def says_the_same(old: Contract, new: Contract) -> bool:
    """Whether the values typed under `old` still say all that their files would say under `new`."""
    match = Matcher(new.columns)
    pairs = [(column, new.columns.get(match(name) or "")) for name, column in old.columns.items()]
    return old.reading_digest == new.reading_digest or (
        old.read == new.read
        and not any(column.from_path for column in new.columns.values())
        and all(now.origin == (then.origin if then else None) for then, now in _by_new_column(old, new))
        and all(_says_the_same(then, now) for then, now in pairs if now)
    )


def _by_new_column(old: Contract, new: Contract) -> Iterator[tuple[Column | None, Column]]:
    return ((old.columns.get(name), column) for name, column in new.columns.items())


def _says_the_same(then: Column, now: Column) -> bool:
    is_read_alike = (then.format, then.zone, then.first_year) == (now.format, now.zone, now.first_year)
    return widens(then.arrow, now.arrow) and then.nulls == now.nulls and (is_read_alike or then.type == "string")


def carry_over(task: CarryOver) -> Landed:
    match = Matcher(task.columns)

    def layers(rows: pa.Table) -> list[Chunk]:
        typed = {name: flat(rows[name]) for name in rows.column_names if not name.startswith("_")}
        return [Chunk(typed, flat(rows[LINE])), Chunk(rescued_values(flat(rows[RESCUED])), flat(rows[LINE]))]

    schema = pa.schema(field for field in task.stored if field.name != DELIVERY)

    def texts() -> Iterator[Text]:
        for chunk in (chunk for rows in task.rows(schema) for chunk in layers(rows)):
            for name, values in chunk.columns.items():
                if values.type == pa.string() and (column := match(name)):
                    yield column, values, chunk.lines

    mark = task.delivery.decimal_mark
    spellings = decide(
        texts, task.columns, task.reading.decimal or ("," if mark == "," else None), mark, mark != "."
    ).of
    # The values that failed are all that is left of a typed column's text, and they are no evidence of its spelling.
    for name in (match(field.name) for field in schema if field.type != pa.string() and field.name != LINE):
        if name:
            spellings[name] = Spelling(NumberSpelling(task.reading.decimal), task.columns[name].format)
    checksum = Checksum(schema_of(task.columns))

    def retyped() -> Iterator[pa.Table]:
        for rows in task.rows(schema):
            typed = typed_rows(layers(rows), task.columns, spellings, task.reading.nulls)
            yield checksum.add(typed.drop_columns(CORRECTS).append_column(CORRECTS, rows[CORRECTS]))

    files = write_files(task.layout, task.delivery.delivery, retyped())
    return Landed(replace(task.delivery, checksum=str(checksum), first_row=checksum.first_row), files, [], [])
