// Custom runs pipeline files that can also use a bolt of its own, host.
//
//	INPUT=access.log spate run ./examples/pipelines/custom -- examples/pipelines/custom/referrers.yaml
package main

import (
	"net/url"
	"slices"

	"github.com/spate-stream/spate/pipeline"
	"github.com/spate-stream/spate/topology"
)

type hostSettings struct {
	Of string `yaml:"of,required,short" doc:"The field that holds a URL."`
}

func planHost(s *pipeline.Step, settings *hostSettings) pipeline.Bolt {
	s.Read(&settings.Of)
	return pipeline.Bolt{
		Output: pipeline.Output{Fields: []string{"host"}}, Keeps: true, Chains: true,
		New: func(l pipeline.Layout) topology.Bolt {
			from, to := slices.Index(l.In, settings.Of), slices.Index(l.Out, "host")
			addHost := func(in, out []topology.Value, emitter *topology.Emitter) error {
				u, err := url.Parse(in[from].String())
				if err != nil {
					return topology.Reject(err)
				}
				if to >= 0 { // Else no later step uses it.
					out[to] = topology.String(u.Hostname())
				}
				emitter.Emit(out...)
				return nil
			}
			return l.Rows(func() pipeline.RowFunc { return addHost })
		},
	}
}

func main() {
	r := pipeline.NewRegistry()
	pipeline.AddBolt(r, "host", "Adds the field host, from a URL.", planHost)
	r.Main()
}
