name: demo
spouts:
  clicks:
    http: {}
bolts:
  people:
    from: clicks
    filter: agent != "bot"
  pages:
    from: people
    parallelism: 3
    aggregate:
      by: [page]
      compute: {clicks: count(), cents: sum(cents), latest: max(seq)}
  countries:
    from: people
    parallelism: 2
    aggregate:
      by: [country]
      window: {sliding: 10s, slide: 1s, time: processing}
      compute: {clicks: count()}
