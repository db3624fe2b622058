# Counts the requests that each site sends. The step host is main.go's own.
spouts:
  requests:
    file: {path: "${INPUT}", format: combined}
bolts:
  sites:
    from: requests
    host: referrer
  hits:
    from: sites
    aggregate:
      by: [host]
      compute: {hits: count()}
