# A refund waits in quarantine until its order has arrived.
feed: refunds
source: landing/refunds
key: [refund_id]

columns:
  refund_id: string
  order_id: bigint
  amount: decimal(10,2)
  refunded_at: timestamp

lookups:
  known_orders: {feed: orders, table: history, key: order_id}
  orders: {feed: orders, table: current, key: order_id}
  customers: {feed: customers, table: history}

rules:
  no_refund_id: {column: refund_id, not_null: true}
  amount_not_positive: {expect: amount > 0}
  unknown_order: {column: order_id, lookup: known_orders}

gold:
  refunded:
    sql: select order_id, sum(amount) as amount from silver group by 1
    reconcile:
      recon.refunds: {gold: sum(amount), silver: sum(amount)}

  net_revenue:
    # By the tier that the customer had on the day of the order.
    sql: |
      select o.ordered_on as day, coalesce(c.tier, 'unknown') as tier, count(*) as orders,
             sum(o.total) as gross, sum(o.total - coalesce(r.amount, 0)) as net
      from orders o
      left join customers c
        on c.customer_id = o.customer_id
       and c._valid_from <= o.ordered_on and (c._valid_to is null or o.ordered_on < c._valid_to)
      left join refunded r on r.order_id = o.order_id
      where o.status <> 'cancelled'
      group by 1, 2
    reconcile:
      recon.orders_once: {gold: sum(orders), orders: "count_if(status <> 'cancelled')"}
      recon.gross: {gold: sum(gross), orders: "sum(if(status <> 'cancelled', total, 0))"}
