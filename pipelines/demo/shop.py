"""Made-up files for the shop example. The same seed gives the same bytes."""

import json
import random
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Any

_FIRST_DAY, _DAYS = date(2024, 3, 1), 14
_TIERS = ("basic", "basic", "plus", "premium")
_ODD = 0.02  # the share of rows with each kind of fault


def shop_files(orders: int = 2000, seed: int = 1) -> dict[str, str]:
    """By their paths under the landing folder."""
    chance, files = random.Random(seed), defaultdict[str, list[str]](list)
    customers = max(orders // 10, 20)
    for day, rows in _snapshots(chance, customers):
        files[f"customers/customers_{day}.csv"] = ["customer_id,email,tier", *rows]
    for number in range(1, orders + 1):
        changes = list(_changes(chance, number, customers))
        for change in changes + changes[:1] * (chance.random() < _ODD):
            arrives = date.fromisoformat(change["updated_at"][:10]) + timedelta(chance.choice([0] * 9 + [3]))
            files[f"orders/orders_{arrives}.jsonl"].append(json.dumps(change))
        if chance.random() < 0.1:
            at = datetime.fromisoformat(changes[0]["updated_at"]) + timedelta(hours=chance.randint(1, 48))
            order = number + orders * (chance.random() < _ODD)
            amount = f"{chance.randint(100, 500) / 100 * (-1 if chance.random() < _ODD else 1):.2f}"
            rows = files.setdefault(f"refunds/refunds_{at.date()}.csv", ["refund_id,order_id,amount,refunded_at"])
            rows.append(f"R{number},{order},{amount},{at.isoformat()}")
    return {path: "\n".join(lines) + "\n" for path, lines in sorted(files.items())}


def _snapshots(chance: random.Random, customers: int) -> Iterator[tuple[date, list[str]]]:
    tiers = {number: chance.choice(_TIERS) for number in range(1, customers + 1)}
    for day in range(0, _DAYS, 4):
        spelled = ((n, "n/a" if chance.random() < _ODD else chance.choice([t, t.title()])) for n, t in tiers.items())
        yield _FIRST_DAY + timedelta(day), [f"C{n},customer{n}@example.org,{tier}" for n, tier in spelled]
        staying = [number for number in tiers if chance.random() > _ODD]
        tiers = {number: chance.choice(_TIERS) if chance.random() < 0.2 else tiers[number] for number in staying}


def _changes(chance: random.Random, number: int, customers: int) -> Iterator[dict[str, Any]]:
    at = datetime.combine(_FIRST_DAY, time()) + timedelta(minutes=chance.randrange(_DAYS * 24 * 60))
    lines = [
        {"sku": f"S{chance.randint(1, 50)}", "quantity": chance.randint(1, 3), "price": chance.randint(500, 9000) / 100}
        for _ in range(chance.randint(1, 3))
    ]
    order = {
        "order_id": number,
        "ordered_at": f"{at.isoformat()}Z",
        "customer_id": f"{chance.choice('CCCc')}{chance.randint(1, customers)}",
        "shipping": {"country": chance.choice(["DE", "FR", "NL"])},
    }
    story = chance.choice(
        [["placed"], ["placed", "paid"], ["placed", "cancelled"], *[["placed", "paid", "shipped"]] * 5]
    )
    for status in story:
        own = [lines[0] | {"quantity": "two"}, *lines[1:]] if chance.random() < _ODD else lines
        yield {
            "op": "I" if status == "placed" else "U",
            "updated_at": f"{at.isoformat()}Z",
            **order,
            "status": status,
            "lines": own,
        }
        at += timedelta(minutes=chance.randint(5, 1500))
    if chance.random() < _ODD:
        yield {"op": "D", "updated_at": f"{at.isoformat()}Z", "order_id": number}
