"""Nested JSON, against the same rows in flat JSON Lines."""

import json
import random

from benchmarks.bench import Bench

ORDERS = 200_000
LINE = "sku: string, qty: int, price: decimal(9,2)"
GOLD = "gold: {sales: {sql: 'select sku, sum(qty * price) as total from %s group by 1'}}"
FLAT = "columns: {id: string, sku: string, qty: int, price: 'decimal(9,2)'}\n" + GOLD % "silver"
WHOLE = f"columns: {{id: string, lines: 'array<struct<{LINE}>>'}}\n"
WHOLE += GOLD % "(select l.sku, l.qty, l.price from silver lateral view explode(lines) t as l)"
EXPLODED = """read: {explode: lines}
columns:
  id: string
  sku: {type: string, from: lines.sku}
  qty: {type: int, from: lines.qty}
  price: {type: 'decimal(9,2)', from: lines.price}
"""


def orders(bench: Bench) -> None:
    bench.work.mkdir(parents=True, exist_ok=True)
    chance, flat, nested = random.Random(0), bench.work / "lines.jsonl", bench.work / "orders.jsonl"
    with flat.open("w") as of_lines, nested.open("w") as of_orders:
        for number in range(ORDERS):
            lines = [
                {"sku": f"S{chance.randrange(999)}", "qty": chance.randint(1, 9), "price": chance.randrange(9999) / 100}
                for _ in range(chance.randint(1, 5))
            ]
            print(json.dumps({"id": f"O{number}", "lines": lines}), file=of_orders)
            of_lines.writelines(json.dumps({"id": f"O{number}", **line}) + "\n" for line in lines)
    costs = {}
    for name, text, file in (
        ("flat", FLAT, flat),
        ("whole", WHOLE, nested),
        ("exploded", EXPLODED + GOLD % "silver", nested),
    ):
        (contract := bench.work / f"{name}.yaml").write_text(f"feed: orders\n{text}\n")
        costs[name] = bench.first_run(name, contract, "--files", file)
    for name in ("whole", "exploded"):
        bench.at_most(f"{ORDERS:,} orders with nested lines, {name}", costs[name], costs["flat"], "flat lines", None)
