package multilang

import (
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/topology"
)

// These use calls of the engine's where it has them.

func extend(c *topology.Collector, t *topology.Tuple) {
	if c, ok := any(c).(interface{ Extend(*topology.Tuple) }); ok {
		c.Extend(t)
	}
}

func awaits(c *topology.Collector, t *topology.Tuple) bool {
	a, ok := any(c).(interface{ Awaits(*topology.Tuple) bool })
	return ok && a.Awaits(t)
}

func report(t *topology.Task, err error) {
	if r, ok := any(t).(interface{ Report(error) }); ok {
		r.Report(err)
		return
	}
	t.Logger().Error("task failed", "error", err)
}

func isActive(s *topology.Source) bool { return !(*flow.Intake)(s).State().Paused }
