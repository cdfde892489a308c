# Each file lists all customers on a day. One who is missing from it has left.
feed: customers
source: landing/customers
key: [customer_id]
changes: {snapshot: as_of, history: true}

columns:
  as_of: {type: date, from_path: 'customers_(.*)\.csv'}
  customer_id: string
  email: {type: string, sensitive: true}
  tier: string

derive:
  tier: lower(tier)

rules:
  unknown_tier: {column: tier, one_of: [basic, plus, premium]}
