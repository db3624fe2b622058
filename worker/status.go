package worker

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/watermark"
)

const (
	// A task keeps the keys of its last keySamples batches' first tuples, if they are
	// at most maxSampledKey bytes, and one is hot if it is hotShare of them.
	keySamples, maxSampledKey, hotShare = 64, 256, 0.2
	// maxTimed bounds the chunks whose latency is being measured.
	maxTimed = 4096
)

// A status is what is reported of a task, over all runs. Reading it never waits for the task.
type status struct {
	activity flow.Activity
	metrics  flow.Metrics
	replayed atomic.Uint64
	// streams counts the emits on each of the component's.
	streams []atomic.Uint64

	sync.Mutex
	counts flow.Counts
	mark   watermark.Mark
	err    *meta.TaskError
	logged time.Time
	// unlogged counts the errors since the last that was logged.
	unlogged int
	keys     [][]byte
	sampled  int
	latency  meta.Latency
}

// publish makes the task's totals visible to reports.
func (t *task) publish(counts flow.Counts) {
	t.status.Lock()
	defer t.status.Unlock()
	t.status.counts = counts
}

func (t *task) published() flow.Counts {
	t.status.Lock()
	defer t.status.Unlock()
	return t.status.counts
}

func (s *status) noteMark(m watermark.Mark) {
	s.Lock()
	defer s.Unlock()
	s.mark = m
}

// sample notes the key of a batch's first tuple.
func (s *status) sample(r batch.Reader, key []int) {
	if len(key) == 0 || !r.Next() {
		return
	}
	s.Lock()
	defer s.Unlock()
	if len(s.keys) < keySamples {
		s.keys = append(s.keys, nil)
	}
	slot := &s.keys[s.sampled%keySamples]
	if *slot = batch.AppendKey((*slot)[:0], r.Values, key); len(*slot) > maxSampledKey {
		*slot = nil
	}
	s.sampled++
}

func (s *status) hotKeyLocked() (key string, share float64) {
	counts := map[string]int{}
	for _, k := range s.keys {
		counts[string(k)]++
	}
	delete(counts, "")
	for _, k := range slices.Sorted(maps.Keys(counts)) {
		if counts[k] > counts[key] {
			key = k
		}
	}
	if share = float64(counts[key]) / keySamples; share < hotShare {
		return "", 0
	}
	value, rest := batch.Cut(key)
	if rest != "" {
		value = batch.Value{Kind: batch.List, Str: key}
	}
	return string(batch.AppendJSON(nil, value)), share
}

func (t *task) describe() meta.TaskReport {
	s, spent := t.status, t.status.activity.Spent()
	r := meta.TaskReport{Task: t.Self.Name(), Busy: spent.Worked + spent.Waited, Waited: spent.Waited, Metrics: s.metrics.Values(), Streams: map[string]uint64{}}
	for i, stream := range t.Self.Component.Streams {
		r.Streams[stream.Name] = s.streams[i].Load()
	}
	if spent.On != 0 {
		r.BlockedOn, r.Blocked = t.host.tasks[spent.On-1].Name(), spent.Lasted
	} else {
		r.Calling = spent.Lasted
	}
	s.Lock()
	defer s.Unlock()
	c := s.counts
	r.Executed, r.Emitted, r.Failed, r.Error = c.Succeeded+c.Failed, c.Emitted, c.Failed, s.err
	r.Unsettled, r.UnsettledFor, r.Watermark, r.Idle = c.Unsettled, c.UnsettledFor, s.mark.Time, s.mark.Idle
	r.HotKey, r.HotShare = s.hotKeyLocked()
	return r
}

func (b *boltTask) describe() meta.TaskReport {
	report := b.task.describe()
	b.inbox.mu.Lock()
	defer b.inbox.mu.Unlock()
	report.Queued = b.inbox.queued
	return report
}

func (s *spoutTask) describe() meta.TaskReport {
	state := s.intake.State()
	report := s.task.describe()
	report.Spout = &meta.SpoutReport{
		Ready: state.Ready, Accepted: state.Accepted, Replayed: s.status.replayed.Load(),
		Paused: state.Ready && state.Paused && state.Taken == state.Accepted, Stalled: s.feed.stalled(),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.Lock()
	defer s.status.Unlock()
	report.Spout.Open, report.Spout.Latency = s.acker.Pending(), s.status.latency
	return report
}

// A timing is records that were emitted together.
type timing struct {
	end   meta.Offset
	count int
	at    time.Time
}

// startTimingLocked notes that the acker's latest records are being emitted.
func (s *spoutTask) startTimingLocked(count int) {
	if s.timings.len() < maxTimed {
		s.timings.push(timing{at: time.Now()})
	}
	last := s.timings.last()
	last.end, last.count = s.acker.Next(), last.count+count
}

// stopTimingsLocked measures the records that are now closed.
func (s *spoutTask) stopTimingsLocked() {
	for first := s.timings.first(); first != nil && first.end <= s.acker.Closed(); first = s.timings.first() {
		s.status.Lock()
		s.status.latency.Observe(time.Since(first.at), first.count)
		s.status.Unlock()
		s.timings.pop()
	}
}
