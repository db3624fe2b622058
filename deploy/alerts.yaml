# Prometheus alert rules, for a job named "spate" that scrapes every node.
groups:
  - name: spate
    rules:
      - alert: SpateNoLeader
        expr: max by (job) (spate_has_leader) == 0
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "The masters have no quorum, so nothing is committed."}
      - alert: SpateNodeDown
        expr: up{job="spate"} == 0 or spate_node_up == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ or $labels.node $labels.instance }} is down."}
      - alert: SpateTopologyStalled
        expr: max by (job, topology) (spate_topology_health{health=~"stalled|starting"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.topology }} is stalled; run `spate why {{ $labels.topology }}`."}
      - alert: SpateTopologyDegraded
        expr: max by (job, topology) (spate_topology_health{health="degraded"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.topology }} is held back; run `spate why {{ $labels.topology }}`."}
      - alert: SpateFrequentFailovers
        expr: max by (job, topology) (increase(spate_failovers_total[15m])) > 3
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.topology }} keeps losing workers; see `spate events`."}
      - alert: SpateDeadLetters
        expr: max by (job, topology) (delta(spate_records_dead_lettered[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.topology }} has new dead letters."}
      - alert: SpateLogLacksCopies
        expr: max by (job, topology) (spate_log_missing_copies) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A log of {{ $labels.topology }} lacks a copy."}
      - alert: SpateDiskFilling
        expr: spate_disk_free_bytes < 2^30 or predict_linear(spate_disk_free_bytes[1h], 4 * 3600) < 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The disk of {{ $labels.instance }} is filling."}
