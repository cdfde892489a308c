# NYC yellow taxi trips of 2024, a quarter at a time, as the Taxi and Limousine Commission publishes them.
feed: taxi
period: {column: tpep_pickup_datetime, every: quarter}

columns:
  VendorID: int
  tpep_pickup_datetime: timestamp_ntz
  tpep_dropoff_datetime: timestamp_ntz
  passenger_count: bigint
  trip_distance: double
  RatecodeID: bigint
  store_and_fwd_flag: string
  PULocationID: int
  DOLocationID: int
  payment_type: bigint
  fare_amount: double
  extra: double
  mta_tax: double
  tip_amount: double
  tolls_amount: double
  improvement_surcharge: double
  total_amount: double
  congestion_surcharge: double
  Airport_fee: double

lookups:
  # Put the Commission's zone file beside this contract, or pass --lookup zones=PATH.
  zones:
    path: taxi_zone_lookup.csv
    key: LocationID
    columns: {LocationID: int, Zone: string}

rules:
  null_pickup_zone: {expect: PULocationID is not null}
  pickup_outside_window:
    expect: tpep_pickup_datetime >= :period_start and tpep_pickup_datetime < :period_end

gates:
  input.volume: {measure: count(*), min: 9000000}
  input.referential_zone: {column: PULocationID, lookup: zones, max: 0}
  input.pickup_zone_not_null: {measure: count_if(PULocationID is null), max: 0}
  input.pickup_in_window:
    measure: count_if(tpep_pickup_datetime is null or tpep_pickup_datetime < :period_start or tpep_pickup_datetime >= :period_end) / count(*)
    max: 0.1%
    level: warn
  input.distance_range: {measure: max(trip_distance), max: 200, level: warn}

gold:
  zone_hour:
    # Each amount becomes a decimal before the sum, so revenue is exact to the cent.
    sql: |
      select PULocationID, Zone,
             date_trunc('hour', tpep_pickup_datetime) as pickup_hour,
             to_date(tpep_pickup_datetime) as pickup_date,
             count(*) as trips,
             sum(cast(total_amount as decimal(18, 2))) as revenue
      from silver join zones on PULocationID = LocationID
      group by 1, 2, 3, 4
    partition: {column: pickup_date, from: to_date(tpep_pickup_datetime)}
    reconcile:
      recon.trips_equal_cleaned: {gold: sum(trips), silver: count(*)}
      recon.revenue_equal_cleaned:
        gold: sum(revenue)
        silver: sum(cast(total_amount as decimal(18, 2)))
    gates:
      output.buckets_nonzero: {measure: count(*), min: 1}
      output.revenue_range: {measure: sum(revenue), min: 100000000, max: 500000000}
