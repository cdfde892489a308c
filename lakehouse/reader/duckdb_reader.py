"""SQL over a feed's tables, by DuckDB and with no engine. Sensitive values are masked unless revealed."""

import contextlib
import json
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa

from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import SILVER
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.gates import MASK
from sluice.lakehouse.ledger.alerts import Alert
from sluice.lakehouse.ledger.erasures import Erasure, Erasures
from sluice.lakehouse.ledger.records import Records
from sluice.lakehouse.ledger.reveals import Reveal, record_reveal
from sluice.lakehouse.links import readable_links
from sluice.lakehouse.reader.guard import MaskGuard, tables_read
from sluice.lakehouse.reader.masks import Masks
from sluice.lakehouse.tables.data_files import partition_value, python_values
from sluice.lakehouse.tables.lake import BLANKED, FAULT, LINE, MORE, OFFSET, PARTITION, RESCUED, Lake
from sluice.lakehouse.tables.pieces import Piece, read_piece
from sluice.lakehouse.tables.table import Table

_PERSONAL = r"\w@\w|\+\d[\d ]{7}|\d([ -]?\d){11}"  # an address, a phone number, a card or an account
_ONE_QUERY = "Give one query that only reads, such as: select * from silver"


def name_sql(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def text_sql(text: str | None) -> str:
    return "null" if text is None else "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def one_expression(sql: str) -> str:
    """In brackets that it cannot close, so that it stays within the conditions around it."""
    with _explained():
        duckdb.SQLExpression(sql)
    return f"({sql}\n)"


def as_rows(rows: pa.Table | pa.RecordBatch) -> list[dict[str, Any]]:
    """A query may give two columns one name, and neither may be lost."""
    given = rows.schema.names
    names = [f"{name}_{at + 1}" if name in given[:at] else name for at, name in enumerate(given)]
    return [dict(zip(names, row, strict=True)) for row in zip(*map(python_values, rows.columns), strict=True)]


class Reader:
    def __init__(self, lake: Lake, versions: Mapping[str, int] | None = None, masked: bool = True) -> None:
        lake.require_a_run()
        self.lake, masks = lake, Masks(lake) if masked else None
        self._masks = masks if masks and masks.has_any else None
        self.tables = {table.name.rpartition("/")[2]: table for table in (*lake.data_tables, *lake.ledger_tables)}
        self.tables["delivery_events"] = lake.deliveries
        del self.tables["files"], self.tables["owners"]
        self.tables |= lake.gold | lake.lookups
        self._versions = {name.rpartition("/")[2]: version for name, version in (versions or {}).items()}
        self.links = readable_links(lake)
        self.tables |= {name: link.table for name, link in self.links.items()}
        self._versions = {name: link.version for name, link in self.links.items()} | self._versions
        for name in self._versions.keys() - self.tables.keys():
            raise SluiceError(f"The feed has no table {name}.{did_you_mean(name, self.tables)}")
        self._made: set[str] = set()
        # With no temporary folder, no restricted row is ever spilled to disk.
        self._db = duckdb.connect(config={"temp_directory": "", "autoinstall_known_extensions": False})
        folders = ", ".join(
            text_sql(f"{table.uri}/") for table in self.tables.values() if not storage.is_remote(table.uri)
        )
        self._db.execute(
            f"set TimeZone = 'UTC'; set enable_progress_bar = false; set python_enable_replacements = false;"
            f"set allowed_directories = [{folders}]; set enable_external_access = false"
        )

    @staticmethod
    def for_user(lake: Lake, command: str, reveal: bool, versions: Mapping[str, int] | None = None) -> "Reader":
        reader = Reader(lake, versions, masked=not reveal)
        if reveal:
            record_reveal(lake, command)
        return reader

    def query(self, sql: str) -> pa.Table:
        with self.batches(sql) as batches:
            return batches.read_all()

    def rows(self, sql: str) -> list[dict[str, Any]]:
        return as_rows(self.query(sql))

    @contextlib.contextmanager
    def batches(self, sql: str) -> Iterator[pa.RecordBatchReader]:
        with _explained():
            self._require_one_query(sql)
            unquoted = re.sub(r"'[^']*'", " ", sql.casefold())
            words = {*re.findall(r"\w+", unquoted), *re.findall(r'"([^"]+)"', unquoted)}
            for name in (name for name in self.tables if name.casefold() in words and name not in self._made):
                self._make_view(name)
            yield self._db.sql(sql).to_arrow_reader(100_000)

    def check(self, sql: str) -> None:
        """For a query that a user wrote, or that holds a user's expression."""
        with _explained():
            self._require_one_query(sql)
            [[parsed]] = self._db.execute("select json_serialize_sql(?)", [sql]).fetchall()
        try:
            if (tree := json.loads(parsed))["error"]:
                raise SluiceError(_ONE_QUERY)
            hidden = {name.casefold(): self.hidden(name) for name in tables_read(tree, self.tables)}
            MaskGuard(lambda name: hidden.get(name.casefold(), set()), self._open_keys(True)).check(tree)
        except RecursionError:
            raise SluiceError("The query is nested too deeply. Write it in fewer levels.") from None

    def expression(self, sql: str, table: str) -> str:
        """A user's expression over a table, in brackets that it cannot close."""
        self.check(f"select 1 from {name_sql(table)} where {one_expression(sql)}")
        return one_expression(sql)

    def _require_one_query(self, sql: str) -> None:
        statements = self._db.extract_statements(sql)
        if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
            raise SluiceError(_ONE_QUERY)

    def add(self, name: str, rows: pa.Table) -> None:
        self._db.register(name, rows)
        self._made.add(name)

    def version_of(self, name: str) -> int:
        return self._versions.get(name, self.tables[name].version)

    def add_version(self, name: str, table: Table, version: int) -> None:
        self.tables[name], self._versions[name] = table, version

    def _make_view(self, name: str) -> None:
        table, version = self.tables[name], self._versions.get(name)
        layout = table.layout(version)
        if layout is None:
            if name in self.links:
                self.add(name, self.links[name].schema.empty_table())
            elif table is self.lake.silver and self.lake.contract.links:
                self.add(name, self.lake.silver_layout.schema.empty_table())
            elif kind := {self.lake.reveals: Reveal, self.lake.erasures: Erasure, self.lake.alerts: Alert}.get(table):
                self.add(name, pa.Table.from_batches([], Records(table, kind).layout.schema))
            return
        if version not in (None, table.version):
            Erasures(self.links[name].lake if name in self.links else self.lake).require_readable(table, version or 0)
        hidden, is_newest = self.hidden(name), version in (None, table.version)
        shown = (self._masked(each, is_newest) if each in hidden else name_sql(each) for each in layout.schema.names)
        sql = f"select {', '.join(shown)} from ({self._scan(name)})"
        if name == "deliveries":
            sql += " qualify row_number() over (partition by delivery order by event desc) = 1"
        if name == "alerts":
            sql += " qualify row_number() over (partition by incident order by attempts desc) = 1"
        self._db.execute(f"create view {name_sql(name)} as {sql}")
        self._made.add(name)

    def _scan(self, name: str) -> str:
        table, version = self.tables[name], self._versions.get(name)
        layout, files = table.layout(version), table.files(version)
        assert layout
        types = self._db.from_arrow(pa.Table.from_batches([], layout.schema))
        kinds = dict(zip(types.columns, map(str, types.types), strict=True))
        nulls = (f"null::{kind} as {name_sql(column)}" for column, kind in kinds.items())
        no_rows = f"select {', '.join(nulls)} where false"
        if not files:
            return no_rows
        is_bronze = table is self.lake.bronze
        if storage.is_remote(table.uri):
            unmasked = f"_{uuid.uuid4().hex}"  # No query can name it.
            self._db.register(unmasked, _remote_rows(table, version))
            return f"from {unmasked}"
        paths = ", ".join(text_sql(f"{table.uri}/{file.path}") for file in files)
        columns, has_foreign = ["*"], any(file.is_foreign for file in files)
        if column := layout.partition_column:
            values = ", ".join(text_sql(file.partition) for file in files)
            columns = [
                f"columns(lambda name: name <> {text_sql(column)})",  # Spark's OPTIMIZE writes it into the file too.
                f"([{values}]::{kinds[column]}[])[file_index::bigint + 1] as {name_sql(column)}",
            ]
        if is_bronze:
            # Another tool has put the rows in another order.
            is_ours = f"[{', '.join(str(not file.is_foreign) for file in files)}][file_index::bigint + 1]"
            columns.append(f"if({is_ours if has_foreign else True}, file_row_number + 1, null) as _row")
        options = f"hive_partitioning = false, union_by_name = {is_bronze}"
        scan = f"select {', '.join(columns)} from read_parquet([{paths}], {options})"
        if has_foreign:
            # Spark stores an instant without its zone.
            typed = (f"{name_sql(column)}::{kind} as {name_sql(column)}" for column, kind in kinds.items())
            scan = f"select {', '.join([*typed, *['_row'] * is_bronze])} from ({no_rows} union all by name {scan})"
        if is_bronze:
            # A file that entered byte for byte has none of Sluice's own columns.
            scan = f"select * replace (coalesce({LINE}, _row) as {LINE}) from ({no_rows} union all by name {scan})"
        return scan

    def hidden(self, name: str) -> set[str]:
        """The masked columns of a table."""
        table, version = self.tables[name], self._versions.get(name)
        if not self._masks:
            return set()
        if name in self.links:
            return Masks(self.links[name].lake).hidden(table, version)
        # An undeclared value, or a malformed line, may be a sensitive one.
        has_raw_text = table in (self.lake.bronze, self.lake.quarantine) and self._masks.ever[SILVER]
        return self._masks.hidden(table, version) | ({RESCUED} if has_raw_text else set())

    def _open_keys(self, is_newest: bool) -> list[str]:
        names, masks = self.lake.contract.columns, self._masks
        return [name for name in names if not (masks and masks.is_marked(SILVER, name, is_newest))]

    def _masked(self, column: str, is_newest: bool) -> str:
        name = name_sql(column)
        if column != RESCUED:
            return f"case when {name} is not null then '{MASK}' end as {name}"
        open_keys = text_sql(json.dumps(self._open_keys(is_newest), ensure_ascii=False))
        entries = f"map_entries(json_transform({name}, '\"MAP(VARCHAR, VARCHAR)\"'))"
        # Where a sensitive column did not convert, or the text looks personal, the row's cells may have shifted.
        hidden = [each for each in self.lake.contract.columns if each not in self._open_keys(is_newest)]
        is_shifted = f"list_has_any(json_keys({name}), [{', '.join(map(text_sql, hidden))}]::varchar[])"
        is_open = f"list_contains({open_keys}::json::varchar[], e.key) and not regexp_matches(e.value, '{_PERSONAL}')"
        is_open += f" and not list_contains(json_keys({name}), e.key || '{MORE}')"
        is_own = f"e.key in ('{BLANKED}', '{PARTITION}', '{OFFSET}') or ends_with(e.key, '{FAULT}')"
        value = f"if({is_own} or ({is_open} and not {is_shifted}), e.value, '{MASK}')"
        key = f"if(contains(e.key[2:], '@'), '{MASK}' || n, e.key)"
        return f"to_json(map_from_entries(list_transform({entries}, lambda e, n: ({key}, {value}))))::varchar as {name}"


@dataclass(frozen=True)
class _Streamed:
    """DuckDB asks for a new stream for each scan."""

    layout: pa.Schema
    pieces: Sequence[Piece]

    def __arrow_c_schema__(self) -> Any:
        return self.layout.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        batches = (
            each for piece in self.pieces for rows in read_piece(piece, self.layout) for each in rows.to_batches()
        )
        return pa.RecordBatchReader.from_batches(self.layout, batches).__arrow_c_stream__(requested_schema)


def _remote_rows(table: Table, version: int | None) -> Any:
    """DuckDB would need an extension from the internet for S3, so pyarrow reads for it."""
    import pyarrow.dataset as ds

    layout, files = table.layout(version), table.files(version)
    assert layout
    if table.name == "bronze":
        return _Streamed(layout.schema, [Piece(file.partition or "", f"{table.uri}/{file.path}") for file in files])
    system, folder = storage.filesystem(table.uri)
    column = layout.partition_column

    def partition(value: str | None) -> Any:
        if column is None:
            return ds.scalar(True)
        kind = layout.schema.field(column).type
        if value is None:
            return ds.field(column).is_null()
        return ds.field(column) == partition_value(value, kind)

    paths = [f"{folder}/{file.path}" for file in files]
    partitions = [partition(file.partition) for file in files]
    return ds.FileSystemDataset.from_paths(paths, layout.schema, ds.ParquetFileFormat(), system, partitions)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
        said = " ".join(str(error).split("\nLINE ")[0].split())
        raise SluiceError(f"The query is not valid. {said[:400]}") from None
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        # The rest of the message would quote a value.
        kind = re.match(r"[A-Za-z ]*Error", str(error))
        advice = "Run `sluice audit verify`." if kind and "IO" in kind[0] else "If a cast fails on a row, use try_cast."
        raise SluiceError(
            f"The query failed while it ran ({kind[0] if kind else type(error).__name__}). {advice}"
        ) from None
