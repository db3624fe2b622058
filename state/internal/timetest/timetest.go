// Package timetest plays random events, out of order and through rewinds, to a bolt
// that goes by event time, so that its output can be compared with a model's.
package timetest

import (
	"io"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

// Unit is the step of events' times.
const Unit = time.Second

// outOfOrder is how many units behind the latest an event is sure not to be late.
const outOfOrder = 3

// An Event is a record with the fields id, key and time.
type Event struct{ ID, Key, At int }

// Time returns the time so many units after the kit's epoch.
func Time(units int) time.Time { return spatetest.Epoch.Add(time.Duration(units) * Unit) }

// Units undoes Time.
func Units(t time.Time) int { return int(t.Sub(spatetest.Epoch) / Unit) }

// A Run is one case of a property.
type Run struct {
	testing.TB
	// Burst is how many more events may come at once with each that is drawn.
	Burst int

	draw *rapid.T
	// late counts the late events of all cases.
	late *int
}

// Cleanup has f called at the end of the case.
func (r *Run) Cleanup(f func()) { r.draw.Cleanup(f) }

// Output discards the topology's log, which tells of every rewind.
func (*Run) Output() io.Writer { return io.Discard }

// Check tests a property on random cases.
func Check(t *testing.T, property func(*rapid.T, *Run)) {
	t.Helper()
	late := 0
	rapid.Check(t, func(draw *rapid.T) { property(draw, &Run{TB: t, draw: draw, late: &late}) })
	if late == 0 {
		t.Error("no event was late, so the watermark cannot have moved")
	}
}

// Play runs a bolt, with two tasks, to the end of some events. It returns the results
// of that bolt, or of the last of those after it, each with its event time in the
// field at. It also returns the events that were not late, and checks that the rest
// had cause to be.
func (r *Run) Play(build func(*topology.Topology, topology.Output) []*topology.BoltSpec) ([]*topology.Tuple, []Event) {
	topo := topology.New("model")
	spout := topo.Spout("events", topology.HTTP{}).Emits("id", "key", "time").EventTime("time", outOfOrder*Unit)
	bolts := build(topo, spout)
	topo.Bolt("late", topology.Derived(keep)).Global(bolts[0].Parallelism(2).EmitsOn("late", "id").Stream("late"))
	topo.Bolt("results", topology.Derived(keep)).Global(bolts[len(bolts)-1])
	kit := spatetest.Start(r, topo)

	var events []Event
	now, latest, behind := 0, 0, map[int]bool{}
	for range rapid.IntRange(0, 40).Draw(r.draw, "events") {
		now += rapid.SampledFrom([]int{0, 0, 1, 1, 2, 9}).Draw(r.draw, "step")
		key, at := rapid.IntRange(0, 2).Draw(r.draw, "key"), now-rapid.SampledFrom([]int{0, 0, 1, 2, 3, 5, 12}).Draw(r.draw, "delay")
		for i := range 1 + rapid.IntRange(0, r.Burst).Draw(r.draw, "burst") {
			e := Event{len(events), key, at - i%3}
			if e.ID == 0 || e.At > latest {
				latest = e.At
			}
			events, behind[e.ID] = append(events, e), e.At < latest-outOfOrder
			kit.Feed("events", topology.Int(e.ID), topology.Int(e.Key), topology.Time(Time(e.At)))
		}
		switch rapid.IntRange(0, 15).Draw(r.draw, "then") {
		case 7, 8, 9:
			kit.Settle()
		case 10:
			kit.Drain()
		case 11:
			kit.Rewind()
		}
	}
	kit.End()
	if errs, letters := kit.Errors(), kit.DeadLetters(); len(errs)+len(letters) > 0 {
		r.draw.Fatalf("errors %v, dead letters %v", errs, letters)
	}
	for _, late := range kit.Emitted("late") {
		id := int(late.Int("id"))
		if !behind[id] {
			r.draw.Fatalf("event %d was late without cause, or twice, in %v", id, events)
		}
		behind[id] = false
		*r.late++
		events = slices.DeleteFunc(events, func(e Event) bool { return e.ID == id })
	}
	return kit.Emitted("results"), events
}

// keep holds its input in managed state until the end, so that replays add nothing to it.
func keep(inputs []topology.Input) topology.Derivation {
	type rows = [][]topology.Value
	return topology.Derivation{Emits: append(slices.Clone(inputs[0].Fields), "at"), Bolt: state.Element[rows]{
		Execute: func(_ *state.Key, kept *rows, in *topology.Tuple, _ *topology.Emitter) error {
			*kept = append(*kept, append(slices.Collect(in.Values()), topology.Time(in.EventTime())))
			return nil
		},
		Finish: func(_ *state.Key, kept *rows, out *topology.Emitter) error {
			for _, row := range *kept {
				out.Emit(row...)
			}
			return nil
		},
	}.Keyless()}
}

// Same fails the case unless the results are the same, in any order.
func (r *Run) Same(got, want []string) {
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		r.draw.Fatalf("got  %q\nwant %q", got, want)
	}
}
