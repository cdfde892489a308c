# A billing feed: files pile up, and a bad row or a bad file never stops the others.
feed: payments
key: [transaction_id]
source: landing/payments

columns:
  transaction_id: string
  customer_id: {type: string, optional: true}
  amount: decimal(18,2)
  currency: {type: string, optional: true}
  paid_at:
    type: timestamp
    aliases: [timestamp, date, transaction_date, transaction_time, payment_date, created_at]
  card_number: {type: string, optional: true, sensitive: true}

rules:
  missing_transaction_id: {expect: trim(transaction_id) <> ''}
  amount_not_positive: {expect: amount > 0}
  missing_paid_at: {expect: paid_at is not null}

gates:
  # Only a file with rows, none of which has a key, is stopped.
  input.key_present:
    measure: count_if(trim(transaction_id) <> '') + if(count(*) = 0, 1, 0)
    min: 1

gold:
  daily_revenue:
    # Days are in UTC.
    sql: |
      select to_date(paid_at) as day, currency, count(*) as payments, sum(amount) as revenue
      from silver
      group by 1, 2
    partition: {column: day, from: to_date(paid_at)}
    reconcile:
      recon.payments_equal_cleaned: {gold: sum(payments), silver: count(*)}
      recon.revenue_equal_cleaned: {gold: sum(revenue), silver: sum(amount)}

alerts:
  urls_from: SLUICE_ALERT_URLS
  quarantine_growth: 100
  fresh: {by: "06:00", zone: America/New_York}
