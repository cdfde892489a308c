"""Gold's rows and schema from silver's."""

from __future__ import annotations

import functools
import json
import re
import traceback
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from deltalake import Schema

from sluice.gold import opened_files
from sluice.gold.model import GoldModel
from sluice.lakehouse.contract.model import SILVER, Contract
from sluice.lakehouse.engines.base import Engine
from sluice.lakehouse.engines.queries import is_engine_error, planning
from sluice.lakehouse.engines.user_sql import Tables, query
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.sql.amendments import Meaning
from sluice.lakehouse.sql.text import mentioned, quoted

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_TIMES = ("timestamp", "timestamp_ntz")
_WIDEST = {"tinyint": "bigint", "smallint": "bigint", "int": "bigint", "float": "double"}


def aggregate(contract: Contract, engine: Engine, gold: GoldModel, inputs: Tables) -> DataFrame:
    place = contract.place("gold", gold.name)
    with planning(place):
        if gold.function:
            rows = engine.call(
                functools.partial(_called, contract, gold), {name: inputs[name] for name in gold.sources}
            )
        else:
            rows = query(engine.session, (gold.spec.sql or "").strip().rstrip(";"), inputs, Meaning.GOLD)
        types = {field.name: field.dataType.simpleString() for field in rows.schema}
    _check_names(place, gold, rows.columns)
    settled = {
        name: _time_type(contract, gold, inputs, name) if kind in _TIMES else _widened(contract, name, kind)
        for name, kind in types.items()
    }
    return rows.selectExpr(
        *(
            quoted(name) if kind == types[name] else f"cast({quoted(name)} as {kind}) as {quoted(name)}"
            for name, kind in settled.items()
        )
    )


def _called(contract: Contract, gold: GoldModel, inputs: Tables) -> DataFrame:
    assert gold.function
    lookups = {name: rows for name, rows in inputs.items() if name != "silver"}
    with gold.imports.active(), opened_files.noting(gold.files_read):
        try:
            rows: DataFrame = gold.function(inputs["silver"], lookups)
        except Exception as error:
            own = [each for each in traceback.extract_tb(error.__traceback__)[1:] if opened_files.is_own(each.filename)]
            if isinstance(error, TypeError) and not (error.__traceback__ and error.__traceback__.tb_next):
                place = contract.place("gold", gold.name, "function")
                raise SluiceError(f"{place}: It must take two arguments, silver and lookups.") from None
            if isinstance(error, SluiceError | MemoryError) or is_engine_error(error) or not own:
                raise
            # Its text may quote a row.
            raise SluiceError(
                f"{contract.place('gold', gold.name)}: The function raised {type(error).__name__} at "
                f"{own[0].filename}:{own[0].lineno}. Run again with SLUICE_DEBUG=1 for the traceback."
            ) from error
    if not hasattr(rows, "sparkSession"):
        raise SluiceError(f"{contract.place('gold', gold.name)}: The function must return a Spark DataFrame.")
    return rows


def _check_names(place: str, gold: GoldModel, names: list[str]) -> None:
    for name in names:
        if not re.fullmatch(r"\w+", name) or [other.casefold() for other in names].count(name.casefold()) > 1:
            raise SluiceError(f"{place}: The column {name} needs a name of its own. Add `as some_name` to it.")
    if (partition := gold.spec.partition) and partition.column not in names:
        raise SluiceError(f"{place}: It has no column {partition.column}.{did_you_mean(partition.column, names)}")
    for name in (name for name in gold.spec.safe if name not in names):
        raise SluiceError(f"{place}: It has no column {name} to call safe.{did_you_mean(name, names)}")
    if partition and len(names) == 1:
        raise SluiceError(f"{place}: A table needs a column besides the one that it is partitioned by.")


def _widened(contract: Contract, name: str, kind: str) -> str:
    """A computed number gets the widest type of its kind, so that an edit to the SQL seldom changes the table's."""
    if (name.casefold(), kind) in ((other.casefold(), declared) for other, declared in contract.declared_types):
        return kind
    return _WIDEST.get(kind) or re.sub(r"^decimal\(\d+", "decimal(38", kind)


def _time_type(contract: Contract, gold: GoldModel, inputs: Tables, name: str) -> str:
    """`date_trunc` makes an instant of a wall-clock time, so the contract decides. In UTC no value changes."""
    declared = {column.casefold(): spec.type for column, spec in contract.silver_columns.items() if spec.type in _TIMES}
    for rows in (inputs[other] for other in gold.sources if other != SILVER and other not in contract.lookups):
        kinds = {field.name.casefold(): field.dataType.simpleString() for field in rows.schema}
        declared = {column: kind for column, kind in kinds.items() if kind in _TIMES} | declared
    used = {declared[column] for column in (mentioned(gold.spec.sql, declared) if gold.spec.sql else declared)}
    return (
        gold.spec.types.get(name)
        or declared.get(name.casefold())
        or (used.pop() if len(used) == 1 else "timestamp_ntz")
    )


def arrow_schema(rows: DataFrame) -> pa.Schema:
    """Everything may be null, because the engines disagree on what cannot."""

    def nullable(node: dict[str, Any]) -> dict[str, Any]:
        loosened = dict.fromkeys(node.keys() & {"nullable", "containsNull", "valueContainsNull"}, True)
        return node | loosened | ({"metadata": {}} if "metadata" in node else {})

    return pa.schema(Schema.from_json(json.dumps(json.loads(rows.schema.json(), object_hook=nullable))).to_arrow())
