# Keeps a balance for each account, from events such as {"id": 1, "account": "ann", "amount": 250}.
#   spate submit examples/pipelines/balances.yaml
#   spate send balances payments events.jsonl
#   spate query balances accounts ann
spouts:
  payments:
    http: {}
bolts:
  unique:
    from: payments
    dedupe: {by: [id], within: 1h, time: processing}
  accounts:
    from: unique
    parallelism: 4
    aggregate:
      by: [account]
      compute: {payments: count(), balance: sum(amount)}
