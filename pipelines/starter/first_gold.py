"""A gold table to start from: rows and one amount by day, reconciled with silver."""

from collections.abc import Collection, Mapping
from typing import Any

from sluice.lakehouse.contract.model import SILVER, name_key
from sluice.pipelines.starter import meanings
from sluice.pipelines.starter.names import in_sql, unused


def first_time(types: Mapping[str, str]) -> str | None:
    return next((name for name, kind in types.items() if kind.startswith(("date", "timestamp"))), None)


def first_amount(types: Mapping[str, str]) -> str | None:
    amounts = [name for name, kind in types.items() if kind.startswith("decimal") or kind == "double"]
    return max(filter(meanings.is_money, amounts), key=meanings.worth_summing, default=None)


def first_gold(
    types: Mapping[str, str], is_partitioned: bool, coded: Collection[str] = (), table: str = SILVER
) -> dict[str, Any]:
    """`types` are those of the columns that gold may show. The `coded` ones hold currency codes."""
    time, amount = first_time(types), first_amount(types)
    day = time and (in_sql(time) if types[time] == "date" else f"to_date({in_sql(time)})")
    # Amounts in different currencies do not add up.
    currencies = [
        name for name, kind in types.items() if kind == "string" and (name in coded or meanings.is_currency(name))
    ]
    groups = [*([f"{day} as day"] if day else []), *map(in_sql, currencies if amount else [])]
    totals = ["count(*) as row_count"]
    reconcile = {"recon.rows": {"gold": "sum(row_count)", table: "count(*)"}}
    if amount:
        total = in_sql(unused(f"sum_{amount}", set(map(name_key, types))))
        totals.append(f"sum({in_sql(amount)}) as {total}")
        reconcile["recon.amount"] = {"gold": f"sum({total})", table: f"sum({in_sql(amount)})"}
    lines = [f"select {', '.join([*groups, *totals])}", f"from {table}"]
    lines += [f"group by {', '.join(str(at + 1) for at in range(len(groups)))}"] if groups else []
    partition = {"partition": {"column": "day", "from": day}} if day and is_partitioned else {}
    return {"daily" if day else "totals": {"sql": "\n".join(lines), **partition, "reconcile": reconcile}}
