# Revenue for each shop and minute, from Kafka to PostgreSQL, exactly once. The table is:
#   CREATE TABLE revenue (window_start timestamptz, shop text, orders bigint, cents bigint, PRIMARY KEY (window_start, shop));
# Start each node with --worker-env PGPASSWORD.
spouts:
  orders:
    parallelism: 2
    kafka: {brokers: ["${BROKER:-localhost:9092}"], topics: [orders], group: revenue}
    event_time: {field: time, out_of_order: 30s}
bolts:
  minutes:
    from: orders
    parallelism: 4
    aggregate:
      by: [shop]
      window: {tumbling: 1m}
      compute: {orders: count(), cents: sum(cents * quantity)}
  table:
    from: minutes
    postgres:
      url: ${DATABASE:-postgres://shop@localhost/shop}
      password: {env: PGPASSWORD}
      table: revenue
      key: [window_start, shop]
      fields: [window_start, shop, orders, cents]
