package multilang

import (
	"encoding/json"
	"maps"
	"math"
	"strconv"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/topology"
)

// A handshake is the first message to a child. Nothing in it may be null.
type handshake struct {
	Conf    map[string]topology.Value `json:"conf"`
	PIDDir  string                    `json:"pidDir"`
	Context taskContext               `json:"context"`
}

type taskContext struct {
	Task            topology.TaskID       `json:"taskid"`
	Component       string                `json:"componentid"`
	Components      map[string]string     `json:"task->component"`
	Streams         []string              `json:"streams"`
	Fields          map[string][]string   `json:"stream->outputfields"`
	TargetGroupings nested[stormGrouping] `json:"stream->target->grouping"`
	SourceGroupings nested[stormGrouping] `json:"source->stream->grouping"`
	SourceFields    nested[[]string]      `json:"source->stream->fields"`
}

type nested[T any] map[string]map[string]T

func (n nested[T]) set(outer, inner string, value T) {
	if n[outer] == nil {
		n[outer] = map[string]T{}
	}
	n[outer][inner] = value
}

type stormGrouping struct {
	Type   string   `json:"type"`
	Fields []string `json:"fields,omitzero"`
}

var stormGroupings = map[grouping.Kind]string{
	grouping.Shuffle: "SHUFFLE", grouping.Fields: "FIELDS", grouping.Global: "FIELDS", grouping.All: "ALL",
	grouping.None: "NONE", grouping.Direct: "DIRECT", grouping.LocalOrShuffle: "LOCAL_OR_SHUFFLE",
	grouping.PartialKey: "CUSTOM_SERIALIZED", grouping.Custom: "CUSTOM_SERIALIZED",
}

func notNull(list []string) []string { return append([]string{}, list...) }

func describeTask(task *topology.Task) taskContext {
	c := taskContext{
		Task: task.ID(), Component: task.Component(), Components: map[string]string{}, Streams: []string{}, Fields: map[string][]string{},
		TargetGroupings: nested[stormGrouping]{}, SourceGroupings: nested[stormGrouping]{}, SourceFields: nested[[]string]{},
	}
	for _, t := range task.Graph.Tasks() {
		c.Components[strconv.Itoa(int(t.ID))] = t.Component.Name
	}
	for _, s := range task.Self.Component.Streams {
		c.Streams, c.Fields[s.Name] = append(c.Streams, s.Name), notNull(s.Fields)
	}
	for _, e := range task.Graph.Edges {
		g := stormGrouping{Type: stormGroupings[e.Grouping]}
		if g.Type == "FIELDS" {
			g.Fields = notNull(e.Fields)
		}
		if e.From == c.Component {
			c.TargetGroupings.set(e.Stream, e.To, g)
		}
		if e.To == c.Component {
			c.SourceGroupings.set(e.From, e.Stream, g)
			for _, s := range task.Graph.Component(e.From).Streams {
				c.SourceFields.set(e.From, s.Name, notNull(s.Fields))
			}
		}
	}
	return c
}

func (h *host) handshake(pidDir string) ([]byte, error) {
	conf := map[string]topology.Value{
		"topology.name":                    topology.String(h.task.Graph.Name),
		"topology.debug":                   topology.Bool(false),
		"topology.message.timeout.secs":    topology.Float(math.Ceil(h.task.Graph.Timeout.Seconds())),
		"topology.subprocess.timeout.secs": topology.Float(math.Ceil(h.Timeout.Seconds())),
	}
	if tick := h.task.Self.Component.Tick; tick > 0 {
		conf["topology.tick.tuple.freq.secs"] = topology.Float(tick.Seconds())
	}
	maps.Copy(conf, h.Conf)
	text, err := json.Marshal(handshake{Conf: conf, PIDDir: pidDir, Context: describeTask(h.task)})
	return append(text, terminator...), err
}
