"""From rows of a built table back to the deliveries behind them, through other gold and other feeds."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import sqlglot
from sqlglot import exp

from sluice.gold.model import SILVER_VERSION, versions_in
from sluice.lakehouse.contract.dependencies import sources_of
from sluice.lakehouse.contract.model import Gold
from sluice.lakehouse.contract.sensitive import recipe_of
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.ledger.deliveries import Ledger
from sluice.lakehouse.reader.dialect import as_duckdb
from sluice.lakehouse.reader.duckdb_reader import Reader, name_sql
from sluice.lakehouse.tables.lake import DELIVERY, RECIPE, Lake
from sluice.pipelines.audit.trace import about

_EXACT, _PARTITIONS, _WHOLE = "these gold rows", "their partitions", "the whole table"


def trace_gold(lake: Lake, name: str, where: str, reveal: bool) -> list[dict[str, Any]]:
    if not (table := (lake.gold | lake.states).get(name)):
        raise SluiceError(f"The feed has no gold table {name}.{did_you_mean(name, lake.gold)}")
    if SILVER_VERSION not in table.facts_at(table.version):
        raise SluiceError(f"{table.name} has no version that a run published.")
    picked = f"from {name_sql(name)} where {Reader.for_user(lake, 'audit trace', reveal).expression(where, name)}"
    steps = _behind(lake, name, table.version, Reader(lake, masked=False), picked, _EXACT)
    return sorted(steps, key=lambda step: (step["feed"], step["table"], step["arrived_at"]))


def _behind(lake: Lake, name: str, version: int, reader: Reader, picked: str, exact: str) -> Iterator[dict[str, Any]]:
    """`picked` is the reader's query for rows of that table."""
    if name not in lake.gold:
        ledger = Ledger(lake)
        for row in reader.rows(f"select {DELIVERY}, count(*) as n from ({picked}) group by 1"):
            place = {"feed": lake.contract.feed, "table": name, "silver_rows": row["n"], "behind": exact}
            yield from [place | about(ledger, row[DELIVERY])] if row[DELIVERY] else []
        return
    facts, spec, rows = lake.gold[name].facts_at(version), lake.contract.gold[name], reader.query(picked)
    known = Reader(lake, masked=False).tables
    named = {table.rpartition("/")[2]: at for table, at in versions_in(facts).items()}
    versions = {table: known[table].newest_alike(at) for table, at in named.items() if table in known}
    reader, is_todays = Reader(lake, versions, masked=False), facts.get(RECIPE) in (None, recipe_of(spec))
    reader.add("_picked", rows)
    sources = [each for each in sources_of(lake.contract, name) if each not in lake.lookups and each in known]
    for source in sources if rows.num_rows else ():
        link, at = reader.links.get(source), reader.version_of(source)
        owner, table = (link.lake, link.table.name.removeprefix("gold/")) if link else (lake, source)
        columns = reader.query(f"from {name_sql(source)} limit 0").column_names if table in owner.gold else [DELIVERY]
        found, how = _rows_behind(spec if is_todays else None, source, columns, len(sources) == 1, rows.schema)
        yield from _behind(owner, table, at, reader, found, max(exact, how, key=(_EXACT, _PARTITIONS, _WHOLE).index))


def _rows_behind(
    spec: Gold | None, source: str, columns: Sequence[str], is_alone: bool, picked: pa.Schema
) -> tuple[str, str]:
    """A query for these columns of the source's rows that went into the picked ones, and how exact it is."""
    listed = ", ".join(map(name_sql, columns))
    if spec and (lineage := _lineage(spec.sql, source, columns)) and set(lineage[1]) <= set(picked.names):
        (rows, keys), how = lineage, _EXACT
    elif spec and is_alone and spec.partition and spec.partition.source:
        keys, how = [spec.partition.column], _PARTITIONS
        value = f"{as_duckdb(spec.partition.source)} as {name_sql(keys[0])}"
        rows = f"select struct_pack({listed}) as _row, {value} from {name_sql(source)}"
    else:
        return f"select {listed} from {name_sql(source)}", _WHOLE
    same = " and ".join(f"s.{name_sql(key)} is not distinct from g.{name_sql(key)}" for key in keys) or "true"
    return f"select unnest(_row) from ({rows}) s semi join _picked g on {same}", how


def _lineage(sql: str | None, source: str, columns: Sequence[str]) -> tuple[str, list[str]] | None:
    """For one plain aggregate: the query of each row of the source with its group, and the group's names."""
    try:
        query = sqlglot.parse_one(sql or "", read="spark")
    except sqlglot.errors.SqlglotError:
        return None
    if not isinstance(query, exp.Select) or query.is_star or len(list(query.find_all(exp.Select))) > 1:
        return None
    aliases = [each.alias_or_name for each in query.find_all(exp.Table) if each.name.casefold() == source.casefold()]
    if len(aliases) != 1 or query.find(exp.Window, exp.Rollup, exp.Cube, exp.GroupingSets):
        return None
    groups = [column for column in query.selects if not column.find(exp.AggFunc)]
    for clause in ("group", "having", "order", "limit", "distinct"):
        query.set(clause, None)
    fields = ", ".join(f"{name_sql(name)} := {name_sql(aliases[0])}.{name_sql(name)}" for name in columns)
    rows = query.select(exp.var(f"struct_pack({fields}) as _row"), *groups, append=False).sql("duckdb")
    return rows, [column.alias_or_name for column in groups]
