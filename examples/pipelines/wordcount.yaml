# Prints the ten most frequent words of a text.
#   INPUT=LICENSE spate run examples/pipelines/wordcount.yaml
spouts:
  lines:
    file: {path: "${INPUT}"}
bolts:
  words:
    from: lines
    split: {field: line, into: word}
  counts:
    from: words
    parallelism: 2
    aggregate:
      by: [word]
      compute: {count: count()}
  frequent:
    from: counts
    top: {n: 10, by: count}
