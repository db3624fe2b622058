package pipeline

import (
	"slices"

	"github.com/spate-stream/spate/drpc"
	"github.com/spate-stream/spate/topology"
)

func addRequests(r *Registry) {
	desk := drpc.NewDesk()
	AddSpout(r, "ask", "Takes requests from spate ask and the cluster's API.", func(s *Step, c *askSettings) Spout { return planAsk(s, c, desk) })
	AddBolt(r, "answer", "Returns the first tuple of each request to whoever asked.", func(s *Step, c *answerSettings) Bolt { return planAnswer(s, c, desk) })
}

type askSettings struct {
	Parameters []string `yaml:"parameters,short" doc:"The members that each request must have."`
}

func planAsk(s *Step, c *askSettings, desk *drpc.Desk) Spout {
	if s.venue == forLocalRun {
		s.Mistake(nil, "requests come through a cluster; use `spate dev up` and `spate submit`")
	}
	if s.spoutSettings.Parallelism > 1 {
		s.Mistake(&s.spoutSettings.Parallelism, "an ask spout has one task")
	}
	fields := slices.Concat([]string{drpc.Request}, c.Parameters)
	return Spout{Output: Output{Fields: fields}, New: func([]string) topology.Spout { return desk.Spout(c.Parameters...) }}
}

type answerSettings struct {
	To     string   `yaml:"to,required,short" doc:"The ask spout whose requests it answers."`
	Fields []string `yaml:"fields" doc:"The fields of the answer. The default is all."`
}

func planAnswer(s *Step, c *answerSettings, desk *drpc.Desk) Bolt {
	s.ReadRecords(c.Fields)
	s.read(c, drpc.Request, s.inputs)
	return Bolt{Exact: true, Global: true, New: func(Layout) topology.Bolt { return desk.Bolt(c.To) }}
}
