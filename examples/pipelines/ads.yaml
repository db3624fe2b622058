# Counts the views of each campaign in windows of ten seconds, from events such as
# {"ad_id": "ad-1", "event_type": "view", "event_time": 1700000000000}.
#   INPUT=events.jsonl spate run examples/pipelines/ads.yaml
spouts:
  events:
    file: {path: "${INPUT}", format: jsonl}
    event_time: {field: event_time, unit: ms, out_of_order: 5s}
bolts:
  views:
    from: events
    filter: event_type == "view"
  attributed:
    from: views
    lookup: {table: "${CAMPAIGNS:-campaigns.csv}", by: [ad_id], missing: drop}
  campaigns:
    from: attributed
    parallelism: 2
    aggregate:
      by: [campaign_id]
      window: {tumbling: 10s}
      compute: {views: count()}
  out:
    from: campaigns
    file: {path: "${OUTPUT:--}"}
