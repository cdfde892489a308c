"""Gold's rows and schema from silver's."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from deltalake import Schema

from gold.definition import Definition
from lakehouse.engines.queries import planning
from lakehouse.errors import SluiceError, did_you_mean
from lakehouse.expressions import mentioned, quoted
from lakehouse.run import Run

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_TIMES = ("timestamp", "timestamp_ntz")
_WIDEST = {"tinyint": "bigint", "smallint": "bigint", "int": "bigint", "float": "double"}


def aggregate(run: Run, gold: Definition, silver: DataFrame, lookups: Mapping[str, DataFrame]) -> DataFrame:
    place = run.contract.place("gold", gold.name)
    with planning(place):
        if gold.function:
            with run.engine.for_user_code():
                rows: DataFrame = gold.function(silver, lookups)
        else:
            silver.createOrReplaceTempView("silver")
            rows = run.engine.session.sql(run.contract.for_engines((gold.spec.sql or "").strip().rstrip(";")))
        types = {field.name: field.dataType.simpleString() for field in rows.schema}
    _check_names(place, gold, rows.columns)
    settled = {
        name: _time_type(run, gold, name) if kind in _TIMES else _widened(run, name, kind)
        for name, kind in types.items()
    }
    return rows.selectExpr(
        *(
            quoted(name) if kind == types[name] else f"cast({quoted(name)} as {kind}) as {quoted(name)}"
            for name, kind in settled.items()
        )
    )


def _check_names(place: str, gold: Definition, names: list[str]) -> None:
    for name in names:
        if not re.fullmatch(r"\w+", name) or [other.casefold() for other in names].count(name.casefold()) > 1:
            raise SluiceError(f"{place}: The column {name} needs a name of its own. Add `as some_name` to it.")
    if (partition := gold.spec.partition) and partition.column not in names:
        raise SluiceError(f"{place}: It has no column {partition.column}.{did_you_mean(partition.column, names)}")
    if partition and len(names) == 1:
        raise SluiceError(f"{place}: A table needs a column besides the one that it is partitioned by.")


def _widened(run: Run, name: str, kind: str) -> str:
    """The engines disagree on how wide a computed number is, so it gets the widest type of its kind."""
    if (name.casefold(), kind) in ((other.casefold(), declared) for other, declared in run.contract.declared_types):
        return kind
    return _WIDEST.get(kind) or re.sub(r"^decimal\(\d+", "decimal(38", kind)


def _time_type(run: Run, gold: Definition, name: str) -> str:
    """The engines disagree on what `date_trunc` returns, so the contract decides, and never the engine."""
    declared = {column.casefold(): spec.type for column, spec in run.contract.columns.items() if spec.type in _TIMES}
    used = {declared[column] for column in (mentioned(gold.spec.sql, declared) if gold.spec.sql else declared)}
    return (
        gold.spec.types.get(name)
        or declared.get(name.casefold())
        or (used.pop() if len(used) == 1 else "timestamp_ntz")
    )


def arrow_schema(rows: DataFrame) -> pa.Schema:
    """Everything may be null, because the engines also disagree on what cannot."""

    def nullable(node: dict[str, Any]) -> dict[str, Any]:
        loosened = dict.fromkeys(node.keys() & {"nullable", "containsNull", "valueContainsNull"}, True)
        return node | loosened | ({"metadata": {}} if "metadata" in node else {})

    return pa.schema(Schema.from_json(json.dumps(json.loads(rows.schema.json(), object_hook=nullable))).to_arrow())
