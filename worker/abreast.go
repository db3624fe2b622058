package worker

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

const (
	// A task is in a backlog for backlogFor after it has sent a chunk of backlogBytes.
	backlogBytes, backlogFor = 16 << 10, 50 * time.Millisecond
	// leadChunks is how far one may be ahead, and mostWait how long it waits for each chunk beyond.
	leadChunks, mostWait = 8, 10 * time.Millisecond
)

// A stride keeps the spouts that meet in a bolt abreast in event time while they read
// backlogs. What one sends ahead of the rest can only wait in that bolt's state, which
// would grow to most of the backlog. It sees only this process, and never stops a spout.
type stride struct {
	// others are the strides of the other spouts' tasks.
	others []*stride
	// reached is the task's watermark, and stepped when it last sent a large chunk.
	reached, stepped atomic.Uint64

	// past is the watermarks before the task's last few chunks.
	past  [leadChunks]meta.Time
	steps int
}

// matchStrides introduces the spout tasks whose records meet in event time.
func (w *wiring) matchStrides() {
	for _, t := range w.tasks {
		if bolt, ok := w.cfg.Program.Bolts[t.Component.Name].(*topology.Managed); !ok || !bolt.EventTime {
			continue
		}
		meeting := w.spoutsOf(t)
		for _, id := range meeting {
			for _, other := range meeting {
				a, b := w.spouts[id], w.spouts[other]
				// One spout's tasks are left alone: they may be reading different days.
				if a != nil && b != nil && a.Self.Component != b.Self.Component && a.feed.kind != meta.HTTP && !slices.Contains(a.stride.others, &b.stride) {
					a.stride.others = append(a.stride.others, &b.stride)
				}
			}
		}
	}
}

// keepAbreast is called before a chunk of so many bytes is sent.
func (d *dispatcher) keepAbreast(bytes int) {
	s := &d.stride
	if bytes < backlogBytes || d.timeline.source == nil {
		return
	}
	oldest := &s.past[s.steps%leadChunks]
	now := time.Now()
	for until := now.Add(mostWait); now.Before(until) && s.leads(*oldest, now) && sleep(d.Ctx, mostWait/20); {
		now = time.Now()
	}
	*oldest, s.steps = d.timeline.watermark(), s.steps+1
	s.reached.Store(uint64(*oldest))
	s.stepped.Store(uint64(meta.TimeOf(now)))
}

// leads reports whether another task in a backlog has yet to reach a time.
func (s *stride) leads(at meta.Time, now time.Time) bool {
	since := meta.TimeOf(now.Add(-backlogFor))
	return slices.ContainsFunc(s.others, func(o *stride) bool {
		return meta.Time(o.reached.Load()) < at && meta.Time(o.stepped.Load()) > since
	})
}
