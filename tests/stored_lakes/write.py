"""Writes the lakes that stand for a format version: `python write.py SLUICE EMPTY_FOLDER format_N.tar.gz`.

SLUICE is the command of the release that introduced the format. The folder's path stays in the ledger, so
remove the folder afterwards: the contracts in it would own the unpacked lakes.
"""

import subprocess
import sys
import tarfile
from pathlib import Path

ORDERS = """\
feed: orders
key: [id]
source: orders
columns:
  id: string
  day: date
  shop: int
  amount: decimal(18,2)
  card: {type: string, optional: true, sensitive: true}
lookups:
  shops: {path: shops.csv, key: code, columns: {code: int, town: string}}
rules:
  not_positive: {expect: amount > 0}
gates:
  input.has_ids: {measure: count(id), min: 1}
gold:
  daily:
    sql: select day, town, sum(amount) as revenue from silver join shops on shop = code group by 1, 2
    partition: {column: day, from: day}
    reconcile:
      recon.revenue: {gold: sum(revenue), silver: sum(amount)}
  sales:
    sql: select case when sum(amount) < 0 then 0 else sum(amount) end as sales from silver
  running:
    sql: select day, sum(sum(amount)) over (order by day) as to_date from silver group by 1
    partition: {column: day, from: day}
"""
READINGS = """\
feed: readings
period: {column: at, every: month}
source: readings/{period}
columns: {meter: string, at: timestamp_ntz, kwh: double}
rules:
  outside_period: {expect: "at >= :period_start and at < :period_end"}
gold:
  daily:
    sql: select to_date(at) as day, sum(cast(kwh as decimal(12, 1))) as kwh from silver group by 1
    partition: {column: day, from: to_date(at)}
"""
TIERS = """\
feed: tiers
source: tiers
key: [customer]
changes: {snapshot: day, history: true}
columns: {customer: int, day: date, tier: string}
"""
CARTS = """\
feed: carts
source: carts
key: [id]
changes: {sequence: seq, delete_when: "op = 'D'", history: true}
columns: {id: int, seq: int, op: string, customer: int, cents: int}
derive: {amount: "cast(cents * 0.01 as decimal(9, 2))"}
lookups: {tiers: {feed: tiers, table: current, key: [customer]}}
rules: {unknown_customer: {column: customer, lookup: tiers}}
gold:
  by_tier: {sql: "select tier, sum(amount) as amount from current join tiers using (customer) group by 1"}
"""


def write(command, folder):
    def land(name, *lines):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("\n".join(lines) + "\n")

    def sluice(*arguments, expect=0):
        assert subprocess.run([command, *arguments], cwd=folder, check=False).returncode == expect

    land("orders.yaml", ORDERS.strip())
    land("shops.csv", "code,town", "1,Leeds", "2,York")
    head = "id,day,shop,amount,card"
    land("orders/1.csv", head, "a,2024-03-01,1,10.05,4111", "b,2024-03-01,2,-2.50,", "c,2024-03-02,1,ERROR,")
    land("orders/2.csv", head, "d,2024-03-02,2,400.00,", "e,2024-03-02,2,-1.00,")
    sluice("run", "orders.yaml")
    sluice("redrive", "orders.yaml", "--where", "id = 'b'", "--set", "amount = 2.50", "--note", "sign error")
    sluice("quarantine", "dismiss", "orders.yaml", "--where", "id = 'c'", "--note", "test traffic")
    land("orders/2.csv", head, "d,2024-03-02,2,4.00,", "e,2024-03-02,2,-1.00,")
    land("orders/3.csv", head, ",2024-03-03,1,7.00,")
    sluice("run", "orders.yaml")
    land("orders/4.csv", head, "a,2024-03-03,1,99.00,", "f,2024-03-03,1,0.20,")
    sluice("run", "orders.yaml")

    land("readings.yaml", READINGS.strip())
    head = "meter,at,kwh"
    land("readings/2024-01/a.csv", head, "m1,2024-01-01 08:00,1.5", "m2,2023-12-31 23:00,9")
    land("readings/2024-01/b.csv", head, "m1,2024-01-20 08:00,250")
    land("readings/2024-02/a.csv", head, "m1,2024-02-01 08:00,4")
    for period in ("2024-01", "2024-02"):
        sluice("run", "readings.yaml", "--period", period)
    land("readings/2024-01/b.csv", head, "m1,2024-01-21 08:00,2.5")
    sluice("run", "readings.yaml", "--period", "2024-01")

    # From format 2: a file that grew, one that is held for its name, and none of them in the source.
    land("log.yaml", "feed: log", "source: log", "columns: {day: {type: date, format: month_first}}")
    for days, code in ((["01/02/2024"], 0), (["01/02/2024", "03/04/2024"], 0), (["05/06/2024"], 2)):
        land("log/export.csv", "day", *days)
        sluice("run", "log.yaml", expect=code)
    (folder / "log/export.csv").unlink()

    # From format 3: an erasure, and a raw form in cells.
    columns = "  email: {type: string, sensitive: true}", "  born: {type: date, sensitive: true}", "  visits: int"
    land("people.yaml", "feed: people", "source: people", "columns:", *columns)
    land("people/1.csv", "email,born,visits", "ann@example.org,25/12/1980,1", "bob@example.org,01/02/1990,2")
    sluice("run", "people.yaml")
    sluice("erase", "people.yaml", "--subject", "email=ann@example.org", "--note", "on request")
    (folder / "people/1.csv").unlink()

    # Also from format 3: snapshots, and changes with a derived column that look them up.
    land("tiers.yaml", TIERS.strip())
    land("carts.yaml", CARTS.strip())
    land("tiers/1.csv", "customer,day,tier", "1,2024-03-01,plain", "2,2024-03-01,plain", "3,2024-03-01,plain")
    land("tiers/2.csv", "customer,day,tier", "1,2024-03-05,gold", "2,2024-03-05,plain")
    land("carts/1.csv", "id,seq,op,customer,cents", "1,1,I,1,100", "1,3,U,1,250", "2,1,I,2,7", "2,2,D,,", "3,1,I,4,30")
    sluice("run", "tiers.yaml")
    sluice("run", "carts.yaml")


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]))
    with tarfile.open(sys.argv[3], "w:gz") as archive:
        archive.add(sys.argv[2], ".")
