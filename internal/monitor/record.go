package monitor

import (
	"slices"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/why"
)

// maxSamples covers ten minutes.
const maxSamples = 600

// A record is what is known of one topology. It does no I/O.
type record struct {
	watch     why.Watch
	last      why.Look
	diagnosis client.Diagnosis
	history   []entry
	// workers holds each slot's latest report that had counters.
	workers map[int]catalog.WorkerReport
	// accepted is the highest that the ledger has shown, and replayed is over all processes.
	accepted, replayed uint64
}

type entry struct {
	client.Sample
	replayed uint64
}

// A tally is what some workers have done between two reports.
type tally struct {
	completed, executed, replayed uint64
	latency                       meta.Latency
}

// since returns what the workers have done since they were last heard from.
func (r *record) since(now catalog.Sighting) (t tally) {
	for slot := range now.Slots {
		before, worker := r.workers[slot], now.Worker(slot)
		if !worker.Fresh {
			continue
		}
		was := make(map[meta.TaskName]meta.TaskReport)
		for _, task := range before.Report.Tasks {
			was[task.Task] = task
		}
		for _, task := range worker.Report.Tasks {
			kind, old := now.Spouts[task.Task.Component()].Kind, was[task.Task]
			if before.Incarnation != worker.Incarnation {
				// A process that read by position cannot say how far the one before it had got.
				if kind == meta.Seekable && old.Spout != nil {
					t.replayed += rise(uint64(r.last.Progress[task.Task].Offset), uint64(old.Spout.Accepted))
				}
				old = meta.TaskReport{}
			}
			t.add(kind, old, task)
		}
	}
	return t
}

func (t *tally) add(kind meta.SpoutKind, was, now meta.TaskReport) {
	if now.Spout == nil {
		t.executed += rise(was.Executed, now.Executed)
		return
	}
	if was.Spout == nil {
		was.Spout = &meta.SpoutReport{}
	}
	t.replayed += rise(was.Spout.Replayed, now.Spout.Replayed)
	var closed uint64
	for i, count := range now.Spout.Latency.Buckets {
		n := rise(was.Spout.Latency.Buckets[i], count)
		t.latency.Buckets[i], closed = t.latency.Buckets[i]+n, closed+n
	}
	if kind == meta.Unreliable {
		closed = rise(was.Emitted, now.Emitted)
	}
	t.completed += closed
}

func rise(from, to uint64) uint64 { return to - min(from, to) }

// quantile estimates one in seconds, taking each bucket's values to be spread evenly.
func quantile(l meta.Latency, q float64) float64 {
	var total, below float64
	for _, n := range l.Buckets {
		total += float64(n)
	}
	var low time.Duration
	for i, high := range meta.LatencyBounds {
		if n := float64(l.Buckets[i]); n > 0 && below+n >= q*total {
			return low.Seconds() + (high-low).Seconds()*(q*total-below)/n
		}
		low, below = high, below+float64(l.Buckets[i])
	}
	return min(total, 1) * low.Seconds()
}

func (r *record) add(now why.Look) {
	r.watch.Observe(now)
	r.diagnosis = r.watch.Diagnose()
	done, ledger := r.since(now.Sighting), now.Ledger()
	if r.last.Topology != nil && r.last.Deployed == now.Deployed {
		ledger.InFlight += rise(ledger.Accepted, r.accepted) // A spout that is down cannot say what it had accepted.
	}
	// The first look, or one after a gap, finds counters that cover an unknown time.
	if seconds := now.At.Sub(r.last.At).Seconds(); seconds < outdated.Seconds() {
		r.replayed += done.replayed
		r.history = append(slices.Delete(r.history, 0, max(0, len(r.history)+1-maxSamples)), entry{client.Sample{
			Time: now.At.Truncate(interval).UTC(), Health: r.diagnosis.Health, Lag: ledger.InFlight,
			Accepted:   float64(rise(r.accepted, ledger.Accepted)) / seconds,
			Throughput: float64(done.completed) / seconds, Executed: float64(done.executed) / seconds,
			P50: quantile(done.latency, 0.5), P99: quantile(done.latency, 0.99),
		}, r.replayed})
	}
	if r.workers == nil || r.last.Deployed != now.Deployed {
		r.workers, r.accepted = make(map[int]catalog.WorkerReport), 0
	}
	for slot := range now.Slots {
		if worker := now.Worker(slot); worker.Fresh {
			r.workers[slot] = worker
		}
	}
	r.last, r.accepted = now, max(r.accepted, ledger.Accepted)
}

func (r *record) replayedSince(now catalog.Sighting, since time.Time) uint64 {
	var before uint64
	for _, e := range r.history {
		if !e.Time.After(since) {
			before = e.replayed
		}
	}
	return r.replayed - before + r.since(now).replayed
}
