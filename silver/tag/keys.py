"""Repeats of a key. Of the valid rows that have one, the first to arrive keeps it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from sluice.lakehouse.contract.model import Column, Contract
from sluice.lakehouse.engines.queries import expression
from sluice.lakehouse.engines.workarounds import never_null, those_among, with_small
from sluice.lakehouse.sql.text import quoted
from sluice.lakehouse.tables.lake import DELIVERY, LINE
from sluice.lakehouse.tables.pieces import of_deliveries
from sluice.silver.tag.rows import CLOSED_AS, TaggedRows
from sluice.silver.tag.rules import REPEAT

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Key = Sequence[str]  # SQL expressions


def find_repeats(tagged: TaggedRows) -> DataFrame | None:
    """The delivery, line and reason of each repeat. Only the rows whose key is contested are compared in full."""
    run, plan = tagged.run, tagged.plan
    key, columns = _key_of(run.contract), list(run.contract.columns)
    if not key or not plan.to_tag:
        return None

    def claims(needed: Sequence[str]) -> DataFrame:
        has_a_key = " or ".join(f"{quoted(name)} is not null" for name in run.contract.key)
        return tagged.frame(plan.to_tag, needed).where(f"is_valid and {CLOSED_AS} is null and ({has_a_key})")

    def computed(frame: DataFrame) -> DataFrame | None:
        files = run.engine.stage(frame, run.scratch())
        return run.engine.read_staged(files, frame.schema) if files else None

    untouched = _untouched_silver(tagged)
    if (contested := computed(contested_keys(claims(run.contract.key), untouched, key))) is None:
        return None
    order = pa.table({"_of": list(plan.current), "_arrival": [each.arrival for each in plan.current.values()]})
    new = _having(contested, claims(columns), key)
    rivals = with_small(new, run.engine.frame(order), f"_of = {DELIVERY}", "inner")
    rivals = rivals.select(*map(quoted, columns), DELIVERY, LINE, "_arrival")
    if untouched is not None:
        first = [*map(quoted, columns), DELIVERY, f"0L as {LINE}", "0L as _arrival"]
        rivals = rivals.unionByName(_having(contested, untouched, key).selectExpr(*first))
    place = f"row_number() over (partition by {', '.join(key)} order by _arrival, {LINE}) as _place"
    ranked = computed(rivals.selectExpr("*", place))
    return None if ranked is None else computed(repeats_among(ranked, key, run.contract.columns))


def _untouched_silver(tagged: TaggedRows) -> DataFrame | None:
    """The silver rows that this run leaves as they are."""
    run, plan = tagged.run, tagged.plan
    in_flux = {delivery.delivery for delivery in (*plan.to_tag, *plan.leaving)}
    present = {file.partition or "" for file in run.lake.silver.files()}
    if present <= in_flux:
        return None
    silver = run.engine.read_table(run.lake.silver.uri, run.lake.silver.version)
    return silver.where(f"not ({of_deliveries(present & in_flux)})")


def contested_keys(claims: DataFrame, untouched: DataFrame | None, key: Key) -> DataFrame:
    counted = claims.selectExpr(*_renamed(key)).groupBy(*_parts(key)).agg(expression(claims, "count(*) as _claims"))
    contested = counted.where("_claims > 1").select(*_parts(key))
    if untouched is None:
        return contested
    taken = those_among(claims.selectExpr(*_renamed(key)), untouched, _same_key(key))
    return contested.unionByName(taken).distinct()


def repeats_among(ranked: DataFrame, key: Key, columns: Mapping[str, Column]) -> DataFrame:
    # Spark does not compare maps.
    values = [f"cast({quoted(n)} as string)" if "map<" in each.type else quoted(n) for n, each in columns.items()]
    copies = [f"{value} as _first{index}" for index, value in enumerate(values)]
    firsts = ranked.where("_place = 1").selectExpr(*_renamed(key), *copies)
    differs = ", ".join(f"if(_first{index} <=> {value}, 0, 1)" for index, value in enumerate(values))
    return firsts.join(ranked.where("_place > 1"), expression(ranked, _same_key(key)), "inner").selectExpr(
        DELIVERY, LINE, f"if(greatest(0, {differs}) = 0, 'duplicate_row', 'duplicate_key') as {REPEAT}"
    )


def _having(keys: DataFrame, rows: DataFrame, key: Key) -> DataFrame:
    return with_small(rows, keys, _same_key(key), "inner")


def _parts(key: Key) -> list[str]:
    return [f"_key{index}" for index in range(len(key))]


def _renamed(key: Key) -> list[str]:
    return [f"{sql} as {part}" for sql, part in zip(key, _parts(key), strict=True)]


def _same_key(key: Key) -> str:
    return " and ".join(f"{part} = {sql}" for sql, part in zip(key, _parts(key), strict=True))


def _key_of(contract: Contract) -> Key:
    """Part of a key may be null."""
    if len(contract.key) == 1:
        return [quoted(contract.key[0])]
    return never_null({name: contract.columns[name].type for name in contract.key})
