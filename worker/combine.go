package worker

import (
	"math"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

const (
	// maxCombined is the largest batch that is combined. Beyond it is a huge tuple.
	maxCombined = 4 * maxBatch
	// maxPause is how many times its own size a batch that did not shrink can excuse from trying.
	maxPause = 64
)

// A creditedPipe knows how many of its batches the target has processed, and what
// it had Reached by the last.
type creditedPipe interface {
	flow.Pipe
	heard() (credits uint64, reached meta.Time)
}

func (p *localPipe) heard() (uint64, meta.Time) { return p.window.heard() }

func (p *remotePipe) heard() (uint64, meta.Time) {
	if p.window == nil {
		return 0, meta.EndOfTime
	}
	return p.window.heard()
}

// A combiningPipe sends partial results in place of tuples, while that pays.
//
// A tuple that may be late has to go whole. The target's watermark cannot pass that
// of a channel which is not idle, so it is at most the later of this one's and of
// what the target had reached at any time since the channel last woke.
type combiningPipe struct {
	creditedPipe
	combiner *flow.Combiner
	// timed means that the target goes by event time.
	timed bool
	// most bounds the size of a batch before it is combined.
	most int

	mark meta.Time
	// sent counts batches, and woke is what it was when the channel woke, or never while that is idle.
	sent, woke uint64
	ended      bool
	// rest is how many bytes are yet to go untried, and pause grows with each failure in a
	// row. Counting batches would let the short ones that flushes leave stand for all.
	rest, pause int
}

const never = math.MaxUint64

// combine has a task's tuples combined on their way to a bolt that can merge them.
func (w *wiring) combine(t *task, sub *flow.Subscriber, pace pace) {
	bolt, ok := w.cfg.Program.Bolts[w.graph.Edges[sub.Origin.Edge].To].(*topology.Managed)
	if !ok || bolt.NewFolder == nil || t.Self.ID == w.redriveTask() {
		return
	}
	combiner := flow.NewCombiner(bolt.NewFolder(), sub.Origin, t.Self.ID, &ackers{w: w, task: t})
	for i, pipe := range sub.Pipes {
		sub.Pipes[i] = &combiningPipe{creditedPipe: pipe.(creditedPipe), combiner: combiner, timed: bolt.EventTime, most: 2 * pace.most}
	}
}

func (p *combiningPipe) Mark(m batch.Mark, value uint64) {
	switch m {
	case batch.Watermark:
		if p.mark = max(p.mark, meta.Time(value)); !p.ended {
			p.woke = min(p.woke, p.sent)
		}
	case batch.Idle:
		p.mark, p.woke = max(p.mark, meta.Time(value)), never
	case batch.End:
		p.ended, p.woke = true, never
	}
	p.creditedPipe.Mark(m, value)
}

// horizon returns the furthest that the target's watermark can be when the next batch
// gets there, or EndOfTime if that batch must not be combined.
func (p *combiningPipe) horizon() meta.Time {
	credits, reached := p.heard()
	if credits == 0 || p.timed && credits <= p.woke {
		return meta.EndOfTime
	}
	return max(reached, p.mark)
}

func (p *combiningPipe) Send(seed uint64, body []byte) (int, bool) {
	horizon := p.horizon()
	p.sent++
	if p.rest = max(p.rest-len(body), -1); p.rest >= 0 || horizon == meta.EndOfTime || len(body) > maxCombined {
		return p.creditedPipe.Send(seed, body)
	}
	newSeed, combined, ok := p.combiner.Combine(seed, body, horizon)
	if !ok {
		p.pause = min(2*p.pause+1, maxPause)
		p.rest = p.pause * len(body)
		return p.creditedPipe.Send(seed, body)
	}
	p.pause = 0
	limit, ok := p.creditedPipe.Send(newSeed, combined)
	// The limit is on what the target gets.
	return max(limit, min(limit*len(body)/len(combined), p.most)), ok
}

// reached returns what the task's credit tells its senders.
func (b *boltTask) reached() meta.Time {
	switch {
	case !b.merges || b.from.Finished:
		return meta.EndOfTime
	case b.inputs == nil:
		return meta.NoTime
	}
	return b.inputs.Merged().Time
}

// merge applies partial results. None of them can be set aside, so after any failure
// the topology rewinds, and the bolt asks for whole tuples.
func (m *managedBolt) merge(origin *flow.Origin, sender meta.TaskID, partials string, seed uint64) {
	r := batch.NewReader(partials, seed, len(origin.Fields))
	m.status.sample(r, origin.Key)
	m.fire(m.watermark)
	if m.broken {
		return
	}
	m.begin(origin, sender, &r)
	m.out.AnchorTo(&m.in)
	err := flow.Catch(func() error {
		if err := m.untilError(&r); err != nil || m.Ctx.Err() != nil {
			return err
		}
		return r.Err()
	})
	if m.broken = err != nil; m.broken {
		m.host.court.demandWhole(m.Self.Component.Name)
		m.report(err)
		m.w.doom(m.task, err)
	}
}
