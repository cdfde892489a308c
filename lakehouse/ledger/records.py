"""Frozen dataclasses kept as the rows of a Delta table."""

import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import MISSING, fields
from datetime import datetime
from enum import StrEnum
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from sluice.lakehouse.tables.data_files import DataFile, Layout, python_values, read_parquet, write_files
from sluice.lakehouse.tables.table import Author, Table

_TYPES = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    datetime: pa.timestamp("us", "UTC"),
    list[str]: pa.list_(pa.string()),
}
_SMALL_BYTES = 256 * 2**10
_MAX_SMALL_FILES = 16


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


Record = TypeVar("Record", bound=_Dataclass)


class Records(Generic[Record]):
    def __init__(self, table: Table, kind: type[Record]) -> None:
        self.table, self._kind = table, kind
        hints = {
            name: typing.get_args(hint)[0] if isinstance(hint, types.UnionType) else hint
            for name, hint in typing.get_type_hints(kind).items()
        }
        self._enums = {name: hint for name, hint in hints.items() if hint not in _TYPES and issubclass(hint, StrEnum)}
        self.layout = Layout(
            table.uri, pa.schema((name, _TYPES.get(hint, pa.string())) for name, hint in hints.items())
        )

    def read(self, files: Iterable[DataFile] | None = None) -> list[Record]:
        records = []
        for file in self.table.files() if files is None else files:
            rows = self._rows(file)
            columns = [self._values(rows[name], name) for name in self.layout.schema.names]
            records += [self._kind(*values) for values in zip(*columns, strict=True)]
        return records

    def _values(self, column: pa.ChunkedArray, name: str) -> list[Any]:
        values = python_values(column)
        return list(map(self._enums[name], values)) if name in self._enums else values

    def _rows(self, file: DataFile) -> pa.Table:
        """A field that an earlier format lacked has its default."""
        rows, schema = read_parquet(f"{self.table.uri}/{file.path}"), self.layout.schema
        for each in (each for each in fields(self._kind) if each.name not in rows.column_names):
            default = [] if each.default is MISSING else each.default
            rows = rows.append_column(each.name, _array([default] * rows.num_rows, schema.field(each.name).type))
        return rows.select(schema.names).cast(schema)

    def append(
        self,
        author: Author,
        records: Sequence[Record],
        replacing: Sequence[DataFile] = (),
        marks: Mapping[str, int] | None = None,
        facts: Mapping[str, str] | None = None,
        alone: bool = False,
    ) -> list[DataFile]:
        """Add records. Unless they must stay `alone` in their file, small files are folded in as they pile up."""
        small = [file for file in self.table.files() if file.size < _SMALL_BYTES and file not in replacing]
        folded = small if len(small) >= _MAX_SMALL_FILES and not alone else []
        rows = pa.concat_tables([*map(self._rows, folded), self._as_table(records)])
        files = write_files(self.layout, None, [rows.combine_chunks()])
        # Under new fields, a commit names all of the table's files.
        is_older = self.table.snapshot() and not self.table.has_shape(self.layout)
        others = [file for file in self.table.files() if file not in (*replacing, *folded)] if is_older else []
        migrated = write_files(self.layout, None, map(self._rows, others))
        self.table.commit(author, self.layout, [*migrated, *files], [*replacing, *folded], facts, marks)
        return files

    def replace(
        self,
        author: Author,
        record: Record,
        is_its_forerunner: Callable[[Record], bool],
        marks: Mapping[str, int],
    ) -> list[DataFile]:
        """Another tool may have merged the forerunner's file with others."""
        read = {file: self.read([file]) for file in self.table.files()}
        files = [file for file, records in read.items() if any(map(is_its_forerunner, records))]
        others = [each for file in files for each in read[file] if not is_its_forerunner(each)]
        return self.append(author, [*others, record], files, marks, alone=True)

    def _as_table(self, records: Sequence[Record]) -> pa.Table:
        schema = self.layout.schema
        return pa.Table.from_arrays(
            [_array([getattr(r, f.name) for r in records], f.type) for f in schema], schema=schema
        )


def _array(values: list[Any], kind: pa.DataType) -> pa.Array:
    """From buffers, because `pa.array` loads pandas, which doubles a short command."""
    if pa.types.is_list(kind):
        items = _array([item for value in values for item in value], kind.value_type)
        return pa.Array.from_buffers(kind, len(values), [None, _offsets(values)], children=[items])
    texts = [b"" if value is None else str(value).encode(errors="backslashreplace") for value in values]
    is_set = np.packbits(np.array([value is not None for value in values], bool), bitorder="little")
    buffers = [pa.py_buffer(is_set), _offsets(texts), pa.py_buffer(b"".join(texts))]
    return pa.Array.from_buffers(pa.string(), len(values), buffers).cast(kind)


def _offsets(values: Sequence[Sized]) -> pa.Buffer:
    return pa.py_buffer(np.cumsum([0, *map(len, values)], dtype=np.int32))
