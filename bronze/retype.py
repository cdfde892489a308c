"""Carrying bronze over to a contract whose columns changed. Earlier versions keep the files as they landed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from sluice.bronze.copies import Checksum
from sluice.bronze.formats.records import Chunk
from sluice.bronze.typed_rows import Matcher, typed_rows
from sluice.bronze.values.conversion import Spelling
from sluice.bronze.values.numbers import NumberSpelling
from sluice.bronze.values.rescued import rescued_values
from sluice.bronze.values.spellings import Text, decide
from sluice.lakehouse.contract.model import Column, Contract, Reading, schema_of
from sluice.lakehouse.contract.types import sql_type, widens
from sluice.lakehouse.engines.base import Engine
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import Delivery, Ledger
from sluice.lakehouse.tables.arrays import flat
from sluice.lakehouse.tables.data_files import DataFile, Layout, write_files
from sluice.lakehouse.tables.lake import CORRECTS, DELIVERY, LINE, RESCUED, Lake
from sluice.lakehouse.tables.pieces import Piece, read_piece
from sluice.lakehouse.tables.table import Author


@dataclass(frozen=True)
class _Task:
    delivery: Delivery
    files: list[DataFile]
    stored: pa.Schema
    columns: dict[str, Column]
    reading: Reading
    layout: Layout
    is_reshaped: bool

    def rows(self, schema: pa.Schema) -> Iterator[pa.Table]:
        for file in self.files:
            yield from read_piece(Piece(self.delivery.delivery, f"{self.layout.uri}/{file.path}"), schema)


def retype(lake: Lake, ledger: Ledger, engine: Engine, author: Author, stale: list[Delivery]) -> None:
    bronze, layout, contract = lake.bronze, lake.bronze_layout, lake.contract
    outcomes: list[tuple[list[DataFile], str | None]] = [([], None)] * len(stale)
    if stored := bronze.layout():
        _refuse_narrowing(contract, stored.schema)
        files, is_reshaped = bronze.files_by_partition(), not bronze.has_shape(layout)
        tasks = [
            _Task(
                each, files.get(each.delivery, []), stored.schema, contract.columns, contract.read, layout, is_reshaped
            )
            for each in stale
        ]
        outcomes = engine.each(_retype, tasks)
        old, new = [file for task in tasks for file in task.files], [file for files, _ in outcomes for file in files]
        if is_reshaped or set(old) != set(new):
            bronze.commit(author, layout, new, old)
    ledger.record(
        author,
        (
            replace(delivery, read_with=contract.reading_digest, checksum=checksum or delivery.checksum)
            for delivery, (_, checksum) in zip(stale, outcomes, strict=True)
        ),
    )


def _refuse_narrowing(contract: Contract, stored: pa.Schema) -> None:
    match = Matcher(contract.columns)
    for field in stored:
        name = None if field.name.startswith("_") else match(field.name)
        if name and not widens(field.type, contract.columns[name].arrow):
            raise SluiceError(
                f"{contract.place('columns', name)}: The lake holds this column as {sql_type(field.type)}, and "
                f"{contract.columns[name].type} could alter its values. Choose a wider type, or a new lake."
            )


def _retype(task: _Task) -> tuple[list[DataFile], str | None]:
    rescued = pa.schema([task.stored.field(RESCUED)])
    keeps_all = not task.is_reshaped and not task.reading.nulls
    if keeps_all and all(rows[RESCUED].null_count == rows.num_rows for rows in task.rows(rescued)):
        return task.files, None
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

    return write_files(task.layout, task.delivery.delivery, retyped()), str(checksum)
