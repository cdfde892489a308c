# Each record is an order as it was after a change. They may come late, twice and in any order.
feed: orders
source: landing/orders
key: [order_id]
changes: {sequence: [updated_at], delete_when: "op = 'D'", history: true}

columns:
  op: string
  order_id: bigint
  updated_at: timestamp
  ordered_at: timestamp
  customer_id: string
  status: string
  country: {type: string, from: shipping.country}
  lines: "array<struct<sku: string, quantity: int, price: decimal(10,2)>>"

derive:
  customer_id: upper(trim(customer_id))
  ordered_on: to_date(ordered_at)
  total: >
    aggregate(lines, cast(0 as decimal(18,2)),
              (so_far, line) -> cast(so_far + line.quantity * line.price as decimal(18,2)))

rules:
  no_customer: {column: customer_id, not_null: true}
  no_order_time: {column: ordered_at, not_null: true}
  unknown_status: {column: status, one_of: [placed, paid, shipped, cancelled]}
  total_not_positive: {expect: total > 0}

gold:
  daily_orders:
    sql: |
      select ordered_on as day, country, status, count(*) as orders, sum(total) as total
      from current
      group by 1, 2, 3
    partition: {column: day}
    reconcile:
      recon.orders: {gold: sum(orders), current: count(*)}
      recon.total: {gold: sum(total), current: sum(total)}
