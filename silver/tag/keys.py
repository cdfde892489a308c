"""Repeats of a key. Of the valid rows that have one, the first to arrive keeps it.

Changes must come out the same in any order, so those that share a key and a sequence, and differ, all lose it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from sluice.lakehouse.contract.model import DELETED, Contract
from sluice.lakehouse.contract.references import CONFLICT
from sluice.lakehouse.engines.queries import collect, expression
from sluice.lakehouse.engines.workarounds import never_null, with_small
from sluice.lakehouse.sql.text import quoted
from sluice.lakehouse.tables.lake import DELIVERY, LINE
from sluice.lakehouse.tables.pieces import of_deliveries
from sluice.silver.tag.contested import HASH, contested_hashes, hash_of
from sluice.silver.tag.rows import CLOSED_AS, TaggedRows
from sluice.silver.tag.rules import REPEAT

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Key = Sequence[str]  # SQL expressions


def find_repeats(tagged: TaggedRows) -> DataFrame | None:
    """The delivery, line and reason of each repeat. Only the rows whose key is contested are compared in full."""
    run, plan = tagged.run, tagged.plan
    contract = run.contract
    key, columns = _key_of(contract), [*contract.silver_columns, *[DELETED] * _has_deletes(contract)]
    if not key or not plan.to_tag:
        return None

    def claims(needed: Sequence[str]) -> DataFrame:
        has_a_key = " or ".join(f"{quoted(name)} is not null" for name in contract.row_key)
        return tagged.frame(plan.to_tag, needed).where(f"is_valid and {CLOSED_AS} is null and ({has_a_key})")

    def computed(frame: DataFrame) -> DataFrame | None:
        files = run.engine.stage(frame, run.scratch())
        return run.engine.read_staged(files, frame.schema) if files else None

    untouched = _untouched_silver(tagged)
    if (contested := contested_hashes(tagged, untouched, key)) is None:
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
    return None if ranked is None else computed(repeats_among(ranked, key, contract))


def drawn_into_conflicts(repeats: DataFrame) -> set[str]:
    """The deliveries that were not to be tagged, and have a row in silver that a new change contradicts."""
    return {name for (name,) in collect(repeats.where(f"{LINE} = 0").select(DELIVERY).distinct())}


def _has_deletes(contract: Contract) -> bool:
    return bool(contract.changes and contract.changes.delete_when)


def _untouched_silver(tagged: TaggedRows) -> DataFrame | None:
    """The silver rows that this run leaves as they are."""
    run, plan = tagged.run, tagged.plan
    in_flux = {delivery.delivery for delivery in (*plan.to_tag, *plan.leaving)}
    present = {file.partition or "" for file in run.lake.silver.files()}
    if present <= in_flux:
        return None
    silver = run.engine.read_table(run.lake.silver.uri, run.lake.silver.version)
    return silver.where(f"not ({of_deliveries(present & in_flux)})")


def repeats_among(ranked: DataFrame, key: Key, contract: Contract) -> DataFrame:
    # Spark does not compare maps.
    columns = contract.silver_columns.items()
    values = [f"cast({quoted(name)} as string)" if "map<" in each.type else quoted(name) for name, each in columns]
    if _has_deletes(contract):
        values = [DELETED, *(f"if({DELETED}, null, {value})" for value in values)]
    copies = [f"{value} as _first{index}" for index, value in enumerate(values)]
    firsts = ranked.where("_place = 1").selectExpr(*_renamed(key), *copies)
    differs = ", ".join(f"if(_first{index} <=> {value}, 0, 1)" for index, value in enumerate(values))
    pairs = firsts.join(ranked, expression(ranked, _same_key(key)), "inner")
    pairs = pairs.selectExpr(DELIVERY, LINE, "_place", *_parts(key), f"greatest(0, {differs}) as _differs")
    if contract.changes:
        any_differs = f"max(_differs) over (partition by {', '.join(_parts(key))}) as _differs"
        pairs = pairs.selectExpr(DELIVERY, LINE, "_place", any_differs)
    reason = f"if(_differs = 0, 'duplicate_row', '{CONFLICT if contract.changes else 'duplicate_key'}') as {REPEAT}"
    return pairs.where("_place > 1 or _differs = 1").selectExpr(DELIVERY, LINE, reason)


def _having(hashes: DataFrame, rows: DataFrame, key: Key) -> DataFrame:
    return with_small(rows, hashes, f"{HASH} = {hash_of(key)}", "inner")


def _parts(key: Key) -> list[str]:
    return [f"_key{index}" for index in range(len(key))]


def _renamed(key: Key) -> list[str]:
    return [f"{sql} as {part}" for sql, part in zip(key, _parts(key), strict=True)]


def _same_key(key: Key) -> str:
    return " and ".join(f"{part} = {sql}" for sql, part in zip(key, _parts(key), strict=True))


def _key_of(contract: Contract) -> Key:
    """Part of a key may be null, but not that of a change."""
    if len(contract.row_key) == 1 or contract.changes:
        return list(map(quoted, contract.row_key))
    return never_null({name: contract.silver_columns[name].type for name in contract.row_key})
