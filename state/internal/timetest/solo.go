package timetest

import (
	"bytes"
	"context"
	"sync"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/statefile"
	"github.com/spate-stream/spate/topology"
)

// A Solo is the one task of a bolt with no worker around it, for a look at what it
// stores. Its inputs have the fields key and n, and its output goes nowhere.
type Solo struct {
	t       testing.TB
	op      flow.Operator
	origins []flow.Origin
	in      flow.Tuple
	woken   chan struct{}
	number  uint64
	files   sync.Map
}

// NewSolo opens a bolt that subscribes to spouts with these names.
func NewSolo(t testing.TB, bolt topology.Bolt, spouts ...string) *Solo {
	topo := topology.New("solo")
	spec := topo.Bolt("subject", bolt)
	for _, name := range spouts {
		spec.ByFields(topo.Spout(name, topology.HTTP{}).Emits("key", "n").EventTime("n", 0), "key")
	}
	s := &Solo{t: t, woken: make(chan struct{}, 1)}
	program, err := topo.Build()
	s.must(err)
	graph := &program.Graph
	for i, origin := range flow.Origins(graph) {
		if graph.Edges[i].To == "subject" {
			s.origins = append(s.origins, origin)
		}
	}
	self := graph.Tasks()[0]
	out := flow.Streams{{Name: topology.DefaultStream, Fields: self.Component.Streams[0].Fields}}
	s.op, err = program.Bolts["subject"].(*topology.Managed).Open(flow.Env{
		Task: &flow.Task{Self: self, Graph: graph, Ctx: t.Context(), Clock: func() time.Time { return Time(0) }},
		Out:  flow.NewOutbox(self.ID, out, nobody{}), Store: (*store)(&s.files), Wake: s.wake,
		Report: func(err error) { t.Error(err) }, Abort: func(err error) { t.Error(err) },
	})
	s.must(err)
	t.Cleanup(func() { s.must(s.op.Close()) })
	s.Advance(-1)
	return s
}

func (s *Solo) must(err error) {
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *Solo) wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// Send applies a tuple from one of the inputs.
func (s *Solo) Send(input int, key string, n, at int) {
	s.in.Begin(&s.origins[input], 0)
	values := batch.Append(batch.Append(nil, batch.StringValue(key)), batch.IntValue(int64(n)))
	s.in.Load(&batch.Reader{Values: string(values), Moved: true, Anchors: batch.Anchors{Time: meta.TimeOf(Time(at))}})
	s.must(s.op.Execute(&s.in))
}

// Advance moves both clocks.
func (s *Solo) Advance(to int) { s.must(s.op.Advance(meta.TimeOf(Time(to)), Time(to))) }

// Checkpoint returns the files of the state as it is now.
func (s *Solo) Checkpoint() []meta.StateFile {
	saved := make(chan flow.Saved, 1)
	s.number++
	s.must(s.op.Snapshot(s.number, func(part flow.Saved) { saved <- part }))
	for {
		more, err := s.op.Work()
		if s.must(err); more {
			continue
		}
		select {
		case part := <-saved:
			return part.Files
		case <-s.woken:
		}
	}
}

// Query returns the rows that `spate query` would show.
func (s *Solo) Query() (rows []string) {
	s.must(statefile.Query{}.Run(s.t.Context(), (*store)(&s.files).Read, s.Checkpoint(), func(row []byte) error {
		rows = append(rows, string(row))
		return nil
	}))
	return rows
}

type nobody struct{}

func (nobody) Ack([]batch.Ack)     {}
func (nobody) Fail(*batch.Failure) {}

type store sync.Map

func (s *store) Put(_ context.Context, data []byte) (meta.Hash, error) {
	(*sync.Map)(s).Store(meta.HashOf(data), bytes.Clone(data))
	return meta.HashOf(data), nil
}

func (s *store) Read(_ context.Context, file meta.Hash, offset, length int64) ([]byte, error) {
	data, _ := (*sync.Map)(s).Load(file)
	return bytes.Clone(data.([]byte)[offset : offset+length]), nil
}
