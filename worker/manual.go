package worker

import (
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

// A manualBolt leaves anchoring and settling to its user code.
type manualBolt struct {
	*boltTask
	handler   topology.ManualHandler
	collector *flow.Collector
}

func openManual(b *boltTask, open topology.Manual) (executor, error) {
	collector := flow.NewCollector(b.out, b.Graph, func() { b.inbox.ask(choreFlush) }, b.report)
	handler, err := open(b.user(), (*topology.Collector)(collector))
	if err != nil {
		return nil, err
	}
	if handler.Execute == nil {
		return nil, errNoExecute
	}
	every(b.Ctx, b.host.cfg.Clock, b.Graph.Timeout/flow.Sweeps, func() { b.inbox.ask(choreSweep) })
	return &manualBolt{boltTask: b, handler: handler, collector: collector}, nil
}

func (m *manualBolt) execute(origin *flow.Origin, sender meta.TaskID, r *batch.Reader) {
	tuples := m.collector.Hold(origin, sender, r)
	for i := 0; i < len(tuples) && m.Ctx.Err() == nil; i++ {
		err := flow.Catch(func() error {
			for ; i < len(tuples) && m.breathe(); i++ {
				m.handler.Execute((*topology.Tuple)(&tuples[i]))
			}
			return nil
		})
		if err != nil {
			m.collector.Fail(&tuples[i], batch.Panicked, err)
		}
	}
}

func (m *manualBolt) do(c chores) {
	if c&choreTick != 0 {
		m.tick(func() error { return optional(m.handler.Tick) })
	}
	if c&choreSweep != 0 {
		m.collector.Sweep()
	}
}

func (m *manualBolt) advance(watermark meta.Time) meta.Time  { return m.collector.Advance(watermark) }
func (m *manualBolt) settled() bool                          { return m.collector.Settled() }
func (*manualBolt) snapshot(_ uint64, done func(flow.Saved)) { done(flow.Saved{}) }
func (m *manualBolt) finish() error                          { return optional(m.handler.Finish) }
func (m *manualBolt) close() error                           { return optional(m.handler.Close) }
func (m *manualBolt) flush() flow.Counts                     { return m.collector.Flush() }
func (m *manualBolt) mark(mark batch.Mark, value uint64)     { m.collector.Mark(mark, value) }
