"""Three linked feeds in a temporary folder: changes with nested lines, snapshots, and rows that wait for others."""

import json

from tests.feeds import Project

CONTRACTS = {
    "orders": """
feed: orders
source: landing/orders
key: [id]
changes: {sequence: [seq], delete_when: "op = 'D'", history: true}
columns:
  {op: string, id: int, seq: int, day: int,
   customer: {type: int, from: buyer.id}, lines: "array<struct<quantity: int, price: int>>"}
derive:
  total: aggregate(lines, 0, (total, line) -> total + line.quantity * line.price)
rules:
  no_total: {expect: total > 0}
gold:
  daily:
    sql: select day, sum(total) as total from current group by 1
    partition: {column: day}
    reconcile:
      recon.total: {gold: sum(total), current: sum(total)}
""",
    "customers": """
feed: customers
source: landing/customers
key: [id]
changes: {snapshot: day, history: true, ignore: [email]}
columns:
  {day: {type: int, from_path: 'day(\\d+)'}, id: string, tier: string, email: {type: string, sensitive: true}}
derive:
  id: cast(substr(id, 2) as int)
  tier: lower(tier)
rules:
  no_tier: {column: tier, one_of: [a, b]}
""",
    "refunds": """
feed: refunds
source: landing/refunds
key: [id]
columns: {id: int, order_id: int, amount: int}
lookups:
  orders: {feed: orders, table: current, key: id}
  customers: {feed: customers, table: history}
rules:
  low: {expect: amount > 0}
  no_order: {column: order_id, lookup: orders}
gold:
  net:
    sql: |
      select tier, sum(total - coalesce(amount, 0)) as net, max(email) as email
      from orders o left join refunded r on r.order_id = o.id
      left join customers c on c.id = o.customer and _valid_from <= o.day and (_valid_to is null or o.day < _valid_to)
      group by 1
  refunded:
    sql: select order_id, sum(amount) as amount from silver group by 1
    partition: {column: order_id}
""",
}


def email(customer):
    return f"customer{customer}@example.org"


def linked_feeds(folder):
    return Project(folder, CONTRACTS)


def lines_of(quantity):
    return [{"quantity": quantity, "price": 2}, {"quantity": quantity, "price": 3}]


def land_orders(project, name, rows):
    records = (
        {"op": op, "id": order, "seq": at, "day": day, "buyer": {"id": customer}, "lines": lines_of(quantity)}
        for order, at, op, customer, day, quantity in rows
    )
    # Two files of the same rows would count once, whichever of them is withdrawn.
    project["orders"].land(f"orders/{name}", "".join(json.dumps(each | {"sent": name}) + "\n" for each in records))


def land_customers(project, name, rows):
    lines = (f"{f'C{key}' if key else 'none'},{tier.upper()},{email(key)},{name}\n" for key, _, tier in rows)
    project["customers"].land(f"customers/{name}", "id,tier,email,sent\n" + "".join(lines))


def land_refunds(project, name, rows):
    project["refunds"].land(f"refunds/{name}", "id,order_id,amount\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))
