// Package metrics serves what a node knows in Prometheus's formats. Each series
// comes from one node alone, so sums over a cluster are right: a task's from the
// node that runs it, and a topology's from the leader.
package metrics

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
)

// A Scrape is what one node knows at one moment.
type Scrape struct {
	State *catalog.State
	Self  catalog.Node
	// Leader is empty if the node knows of none.
	Leader catalog.NodeID
	// Reports are of the node's own workers or, on the leader, of all.
	Reports   []catalog.WorkerReport
	Diagnoses map[meta.TopologyID]client.Diagnosis
	// FreeBytes is the room on the node's disk, or negative if that is unknown.
	FreeBytes float64
}

// ServeHTTP answers with the scrape, and with the metrics of this process.
func (s Scrape) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(s.collect), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// Two topologies may disagree on a metric of their own, which must cost no other.
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
}

// A series writes metrics that share their labels.
type series struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

// with adds labels, given as names and values in turn.
func (s series) with(pairs ...string) series {
	labels := make(prometheus.Labels)
	maps.Copy(labels, s.labels)
	for pair := range slices.Chunk(pairs, 2) {
		labels[pair[0]] = pair[1]
	}
	return series{s.out, labels}
}

func (s series) desc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("spate_"+name, help, nil, s.labels)
}

// send drops what a worker has misnamed.
func (s series) send(m prometheus.Metric, err error) {
	if err == nil {
		s.out <- m
	}
}

func (s series) gauge(name, help string, value float64) {
	s.send(prometheus.NewConstMetric(s.desc(name, help), prometheus.GaugeValue, value))
}

func (s series) counter(name, help string, value float64) {
	s.send(prometheus.NewConstMetric(s.desc(name+"_total", help), prometheus.CounterValue, value))
}

func (s series) flag(name, help string, set bool) {
	var value float64
	if set {
		value = 1
	}
	s.gauge(name, help, value)
}

func (s Scrape) collect(out chan<- prometheus.Metric) {
	all := series{out: out}
	leads := s.Leader == s.Self.ID
	all.with("cluster", s.State.Cluster, "node", string(s.Self.Name), "version", s.Self.Release).gauge("node_info", "Names the node.", 1)
	all.flag("has_leader", "Whether the node reaches a leader.", s.Leader != "")
	all.flag("is_leader", "Whether the node leads.", leads)
	if s.FreeBytes >= 0 {
		all.gauge("disk_free_bytes", "Room on the disk of the node's directory.", s.FreeBytes)
	}
	for _, n := range s.State.SortedNodes(func(catalog.Node) bool { return leads }) {
		all.with("node", string(n.Name)).flag("node_up", "Whether the leader finds the node alive.", n.Alive)
	}
	for _, t := range s.State.SortedTopologies() {
		sighting, of := t.Sight(s.Reports), all.with("topology", t.Name)
		if leads {
			of.topology(sighting.Status(s.State.Keepers()), s.Diagnoses[t.ID], s.State.Copies)
			of.counter("failovers", "Failovers of the topology.", float64(t.Failovers))
		}
		for i, slot := range t.Slots {
			if slot.Node == s.Self.Name {
				of.worker(i, sighting.Worker(i))
			}
		}
	}
}

func (s series) topology(t client.TopologyStatus, d client.Diagnosis, copies int) {
	s.counter("records_accepted", "Source records accepted.", float64(t.Ledger.Accepted))
	s.counter("records_completed", "Source records processed and committed.", float64(t.Ledger.Completed))
	s.gauge("records_in_flight", "Source records accepted and not yet committed.", float64(t.Ledger.InFlight))
	s.gauge("records_dead_lettered", "Source records set aside and not redriven.", float64(t.Ledger.DeadLettered))
	s.counter("tuples_late", "Tuples that came after their windows had closed.", float64(t.Ledger.Late))
	health := d.HealthOf(t.State)
	for _, h := range []client.Health{client.Healthy, client.Degraded, client.Stalled, client.Starting, client.Stopped} {
		s.with("health", string(h)).flag("topology_health", "Whether the topology has this health.", h == health)
	}
	for _, f := range d.Findings {
		s.with("cause", string(f.Cause), "task", f.Task).gauge("topology_finding", "A cause that `spate why` names.", 1)
	}
	if !t.Checkpoint.Time.IsZero() {
		s.gauge("checkpoint_timestamp_seconds", "When the topology last committed.", float64(t.Checkpoint.Time.UnixMilli())/1e3)
		s.gauge("checkpoint_duration_seconds", "How long the last barrier checkpoint took.", t.Checkpoint.Seconds)
		s.gauge("checkpoint_size_bytes", "The size of the managed state.", float64(t.Checkpoint.Bytes))
	}
	for _, log := range t.Logs {
		s.with("task", log.Task).gauge("log_missing_copies", "Live copies that a spout task's log lacks.", float64(copies-log.Copies))
	}
}

func (s series) worker(slot int, w catalog.WorkerReport) {
	of := s.with("slot", strconv.Itoa(slot))
	of.flag("worker_up", "Whether the worker answers, and reaches its peers.", w.Fresh && len(w.Report.Unlinked) == 0)
	of.counter("worker_restarts", "Processes that the node has had to start again.", float64(w.Restarts))
	of.counter("worker_rewinds", "Times that the worker went back to a checkpoint.", float64(w.Report.Rewinds))
	for _, r := range w.Report.Tasks {
		s.with("component", r.Task.Component(), "task", string(r.Task)).task(r)
	}
}

func (s series) task(r meta.TaskReport) {
	s.counter("task_executed", "Tuples that the task has been given.", float64(r.Executed))
	s.counter("task_failed", "Tuples that the task has failed or rejected.", float64(r.Failed))
	for stream, n := range r.Streams {
		s.with("stream", stream).counter("task_emitted", "Tuples that the task has emitted.", float64(n))
	}
	s.counter("task_busy_seconds", "Time spent on input, waiting to send included.", r.Busy.Seconds())
	s.counter("task_waited_seconds", "Time spent sending, which is mostly back-pressure.", r.Waited.Seconds())
	s.gauge("task_queued_batches", "Batches in the task's inbox.", float64(r.Queued))
	s.gauge("task_unsettled_tuples", "Tuples that a manual bolt has neither acked nor failed.", float64(r.Unsettled))
	if r.Watermark != meta.NoTime && r.Watermark != meta.EndOfTime {
		s.gauge("task_watermark_timestamp_seconds", "The task's watermark.", float64(r.Watermark.Std().UnixMilli())/1e3)
	}
	for _, m := range r.Metrics {
		if m.Gauge {
			s.gauge("user_"+m.Name, "A gauge of the topology's own.", m.Value)
		} else {
			s.counter("user_"+strings.TrimSuffix(m.Name, "_total"), "A counter of the topology's own.", m.Value)
		}
	}
	if r.Spout == nil {
		return
	}
	s.counter("spout_replayed", "Source records that were processed again.", float64(r.Spout.Replayed))
	s.gauge("spout_open_records", "Source records that are being processed.", float64(r.Spout.Open))
	latency, buckets := r.Spout.Latency, make(map[float64]uint64)
	var count uint64
	for i, n := range latency.Buckets {
		if count += n; i < len(meta.LatencyBounds) {
			buckets[meta.LatencyBounds[i].Seconds()] = count
		}
	}
	s.send(prometheus.NewConstHistogram(s.desc("record_latency_seconds", "From a record's emit until it was processed to the end."), count, latency.Seconds, buckets))
}
