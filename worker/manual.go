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
	timeout := b.Graph.Timeout
	collector := flow.NewCollector(b.out, timeout, func() { b.inbox.ask(choreFlush) }, b.report)
	handler, err := open(b.user(), (*topology.Collector)(collector))
	if err != nil {
		return nil, err
	}
	if handler.Execute == nil {
		return nil, errNoExecute
	}
	b.w.cfg.Clock.Every(b.Ctx, timeout/flow.Sweeps, func() { b.inbox.ask(choreSweep) })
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

func (m *manualBolt) tick() error          { return optional(m.handler.Tick) }
func (m *manualBolt) finish() error        { return optional(m.handler.Finish) }
func (m *manualBolt) close() error         { return optional(m.handler.Close) }
func (m *manualBolt) sweep()               { m.collector.Sweep() }
func (m *manualBolt) flush() flow.Counts   { return m.collector.Flush() }
func (m *manualBolt) mark(mark batch.Mark) { m.collector.Mark(mark) }
