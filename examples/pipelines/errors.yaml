# Follows a web server's log. Keeps each server error, and the size of responses minute by minute.
#   INPUT=/var/log/nginx/access.log spate run examples/pipelines/errors.yaml
spouts:
  requests:
    file: {path: "${INPUT}", format: combined, follow: true}
    event_time: {field: time, out_of_order: 1m}
bolts:
  outcome:
    from: requests
    route:
      failed: status >= 500
      served: status < 400
  failures:
    from: outcome.failed
    file: {path: failures.csv, format: csv, fields: [time, status, method, path]}
  minutes:
    from: outcome.served
    aggregate:
      window: {tumbling: 1m}
      compute:
        hits: count()
        visitors: distinct(client)
        p99_bytes: quantile(bytes, 0.99)
  out:
    from: minutes
    file: {path: minutes.jsonl}
