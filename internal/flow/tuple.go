// Package flow is the machinery behind the types that users' code holds: it
// routes a task's emits into batches, and gathers its acks. It owns no goroutine
// and no socket; the worker plugs those in.
package flow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

// An Origin describes the tuples on one edge.
type Origin struct {
	Edge              int
	Component, Stream string
	Fields            []string
	// Key holds the positions of the fields by which the edge is grouped.
	Key []int
}

// Origins returns the origin of each of a graph's edges.
func Origins(g *meta.Graph) []Origin {
	origins := make([]Origin, len(g.Edges))
	for i, e := range g.Edges {
		origins[i] = Origin{Edge: i, Component: e.From, Stream: e.Stream, Fields: g.Component(e.From).Stream(e.Stream).Fields}
		for _, field := range e.Fields {
			origins[i].Key = append(origins[i].Key, slices.Index(origins[i].Fields, field))
		}
	}
	return origins
}

// A Tuple is a view of one tuple in a batch.
type Tuple struct {
	values  string
	origin  *Origin
	sender  meta.TaskID
	id      uint64
	anchors batch.Anchors
	// held is the group that holds a tuple settled by hand, and nil once it is settled.
	held *held
	run  *Run
}

// NewTuple returns an untracked tuple.
func NewTuple(origin *Origin, sender meta.TaskID, values string) *Tuple {
	return &Tuple{origin: origin, sender: sender, values: values}
}

// At gives the tuple an event time, and returns it.
func (t *Tuple) At(at meta.Time) *Tuple {
	t.anchors.Time = at
	return t
}

// Begin readies t for the tuples of one batch.
func (t *Tuple) Begin(origin *Origin, sender meta.TaskID) { *t = Tuple{origin: origin, sender: sender} }

// Load makes t the reader's current tuple. It must see each tuple of the batch.
func (t *Tuple) Load(r *batch.Reader) {
	t.values, t.id = r.Values, r.Edge
	if r.Moved {
		t.anchors.Set(&r.Anchors)
	}
}

// Origin returns where the tuple came from.
func (t *Tuple) Origin() *Origin { return t.origin }

// Sender returns the task that emitted the tuple.
func (t *Tuple) Sender() meta.TaskID { return t.sender }

// Values returns the encoded values.
func (t *Tuple) Values() string { return t.values }

// Time returns the tuple's event time.
func (t *Tuple) Time() meta.Time { return t.anchors.Time }

// Root returns the first of the trees that the tuple is in, or the zero Root.
func (t *Tuple) Root() batch.Root { return t.anchors.Root }

// Suspect reports whether the tuple comes of a record that has failed before.
func (t *Tuple) Suspect() bool { return t.anchors.Try.Suspect() }

// Field returns the value of the named field, and panics if there is none.
func (t *Tuple) Field(name string) batch.Value {
	i := slices.Index(t.origin.Fields, name)
	if i < 0 {
		panic(fmt.Sprintf("the tuples of %q have no field %q, only %s", t.origin.Component, name, strings.Join(t.origin.Fields, ", ")))
	}
	v, _ := batch.Cut(batch.Skip(t.values, i))
	return v
}

// WholeRecord returns a tuple that stands for a spout's record, for Outbox.Fail.
func WholeRecord(root batch.Root, id uint64, values string) *Tuple {
	return &Tuple{origin: &Origin{Edge: batch.NoEdge}, values: values, id: id, anchors: batch.Anchors{Root: root}}
}
