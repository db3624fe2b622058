package worker

import (
	"slices"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

// wire makes the worker's links and tasks, and the channels between them.
func (w *wiring) wire() {
	w.links = make([]*link, len(w.plan.Load().Peers))
	for slot := range w.links {
		if meta.Slot(slot) != w.cfg.Slot {
			w.links[slot] = newLink(w, meta.Slot(slot))
		}
	}
	for _, t := range w.tasks {
		if w.isLocal(t.ID) && t.Component.Spout == "" {
			w.bolts[t.ID] = newBoltTask(w, t)
		}
	}
	for _, b := range w.bolts { // Every inbox must exist before any channel.
		b.out = w.outbox(b.task, w.streams(b.task, b.Self.Component, nil))
	}
	for _, t := range w.tasks {
		if w.isLocal(t.ID) && t.Component.Spout != "" {
			base := newTask(w.ctx, w.Worker, t)
			w.spouts[t.ID] = newSpoutTask(w, base, w.streams(base, t.Component, nil), w.cfg.Program.Spouts[t.Component.Name])
		}
	}
	w.matchStrides()
	if w.isLocal(w.redriveTask()) {
		w.redriver = newRedriver(w)
		w.spouts[w.redriveTask()] = w.redriver.spout
	}
}

func (w *wiring) outbox(t *task, streams flow.Streams) *flow.Outbox {
	out := flow.NewOutbox(t.Self.ID, streams, &ackers{w: w, task: t})
	out.Counts, out.Activity = t.published(), &t.status.activity
	out.Unsettled, out.UnsettledFor = 0, 0
	return out
}

// streams connects a task to the subscribers of a component's streams. pipes, if
// set, holds the pipes that it already has, and marks, for each edge.
func (w *wiring) streams(t *task, c *meta.Component, pipes [][]flow.Pipe) flow.Streams {
	var streams flow.Streams
	for i, declared := range c.Streams {
		s := &flow.Stream{Name: declared.Name, Fields: declared.Fields, Tap: &w.outlets[streamName{c.Name, declared.Name}].tap}
		if c == t.Self.Component {
			s.Total = &t.status.streams[i]
		}
		for i, e := range w.graph.Edges {
			if e.From == c.Name && e.Stream == s.Name {
				sub := w.subscriber(t, i, e.Grouping)
				if pipes != nil {
					sub.Pipes, sub.Unmarked = pipes[i], true
				}
				s.Subscribers = append(s.Subscribers, sub)
			}
		}
		streams = append(streams, s)
	}
	return streams
}

// subscriber connects a task to the bolt at the end of an edge.
func (w *wiring) subscriber(t *task, edge int, kind grouping.Kind) *flow.Subscriber {
	e, origin := w.graph.Edges[edge], &w.origins[edge]
	if kind == grouping.None && t.Self.ID == w.redriveTask() {
		kind = grouping.Shuffle
	}
	sub := &flow.Subscriber{Origin: origin, Tasks: w.graph.TaskIDs(e.To), Unmarked: e.Back, Grouping: kind}
	fan := max(len(sub.Tasks), w.graph.Component(e.From).Parallelism)
	if kind == grouping.None {
		sub.Tasks, fan = sub.Tasks[t.Self.Index:][:1], 1
	}
	pace := newPace(fan)
	var local []int
	for i, target := range sub.Tasks {
		p := basePipe{w: w, channel: batch.Channel{Edge: edge, Sender: t.Self.ID, Target: target}, back: e.Back}
		switch bolt := w.bolts[target]; {
		case bolt == nil:
			sub.Pipes = append(sub.Pipes, &remotePipe{basePipe: p, link: w.links[w.slotOf(target)], pace: pace})
			continue
		case kind == grouping.None:
			sub.Pipes = append(sub.Pipes, &inlinePipe{basePipe: p, target: bolt, pace: pace})
		default:
			sub.Pipes = append(sub.Pipes, &localPipe{basePipe: p, target: bolt, window: newWindow(pace, e.Back)})
		}
		local = append(local, i)
	}
	w.combine(t, sub, pace)
	sub.Picker = grouping.NewPicker(kind, len(sub.Tasks), t.Self.Index, local)
	var key []int
	for _, field := range e.Fields {
		key = append(key, slices.Index(origin.Fields, field))
	}
	sub.Key = batch.NewKey(key)
	if kind == grouping.Custom {
		sub.Choose = chooser(w.cfg.Program.Groupings[edge], t, sub.Tasks)
	}
	return sub
}

// chooser sets a custom grouping up on its first tuple, where a panic is caught.
func chooser(custom topology.CustomGrouping, sender *task, targets []meta.TaskID) func(*flow.Tuple) []meta.TaskID {
	var choose func(*topology.Tuple) []meta.TaskID
	return func(t *flow.Tuple) []meta.TaskID {
		if choose == nil {
			choose = custom(sender.user(), slices.Clone(targets))
		}
		return choose((*topology.Tuple)(t))
	}
}
