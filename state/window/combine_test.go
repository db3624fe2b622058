package window_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/state/aggregate"
	"github.com/spate-stream/spate/state/internal/timetest"
	"github.com/spate-stream/spate/state/window"
	"github.com/spate-stream/spate/topology"
)

// crowd is how many tuples each record becomes, which is enough for many batches.
const crowd = 2000

// A total is a function that adds integers, and counts its merges.
type total struct {
	merges atomic.Int64
	// onAdd and onMerge, if set, are called with the state already changed.
	onAdd   func(n int64)
	onMerge func()
}

func (c *total) ofN() aggregate.Func {
	return aggregate.Custom("n", aggregate.Fold[int64]{
		Name: "total",
		Add: func(acc *int64, v topology.Value) {
			if *acc += v.Int(); c.onAdd != nil {
				c.onAdd(v.Int())
			}
		},
		Merge: func(into, from *int64) {
			c.merges.Add(1)
			if *into += *from; c.onMerge != nil {
				c.onMerge()
			}
		},
		Result: func(acc *int64) topology.Value { return topology.Int(*acc) },
	})
}

// startCrowd runs a bolt on the spouts "in" and "other". Each record becomes a crowd of
// tuples whose n is 1, with the record's own in the middle.
func startCrowd(t *testing.T, bolt topology.Bolt) *script {
	t.Parallel()
	topo := topology.New("test")
	last := topo.Bolt("last", bolt)
	for _, name := range []string{"in", "other"} {
		spout := topo.Spout(name, topology.HTTP{}).Emits("key", "n", "time").EventTime("time", 0)
		last.ByFields(topo.Bolt(name+"_crowd", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
			for i := range crowd {
				n := topology.Int(1)
				if i == crowd/2 {
					n = in.Value("n")
				}
				out.Emit(n, in.Value("key"))
			}
			return nil
		})).Emits("n", "key").Shuffle(spout), "key")
	}
	return &script{T: t, Kit: spatetest.Start(t, topo)}
}

func (c *total) expectMerges(t *testing.T) {
	if t.Helper(); c.merges.Load() == 0 {
		t.Error("nothing was combined")
	}
}

func TestCombiningKeepsTheOrderOfTuples(t *testing.T) {
	for name, c := range map[string]struct {
		window.Window
		bounds string
	}{
		"running":         {window.Running(), ""},
		"tumbling":        {window.Tumbling(time.Minute), "0 60 "},
		"processing time": {window.Tumbling(time.Minute).ProcessingTime(), "0 60 "},
	} {
		t.Run(name, func(t *testing.T) {
			var sum total
			lastOdd := aggregate.Last("odd").Of(func(in *topology.Tuple) (topology.Value, error) {
				if in.Int("n") == 1 {
					return topology.Null(), nil
				}
				return in.Value("n"), nil
			})
			s := startCrowd(t, window.Aggregate(c.Window, count, sum.ofN(), lastOdd))
			s.feed("a", 1, 5, 7, 3)
			s.End()
			s.expect(c.bounds + "a 6000 6012 3")
			sum.expectMerges(t)
		})
	}
}

func TestABadValueInACrowdIsTheOnlyDeadLetter(t *testing.T) {
	custom := total{onAdd: func(n int64) {
		if n == 13 {
			panic("unlucky")
		}
	}}
	s := startCrowd(t, window.Aggregate(window.Tumbling(time.Minute), sum, custom.ofN()))
	s.feed("a", 1, 1, 1)
	s.Feed("in", topology.String("a"), topology.String("many"), topology.Time(timetest.Time(1)))
	s.Drain()
	custom.expectMerges(t)
	s.feed("a", 1, 13)
	s.End()
	if got := s.Emitted("last"); got[len(got)-1].Int("sum_n") != 4*crowd-2 || got[len(got)-1].Int("total_n") != 4*crowd-2 {
		t.Errorf("the results are %v", got)
	}
	var letters []string
	for _, l := range s.DeadLetters() {
		letters = append(letters, l.Component+" "+l.Tuple)
	}
	if slices.Sort(letters); !slices.Equal(letters, []string{`last {"n":"many","key":"a"}`, `last {"n":13,"key":"a"}`}) {
		t.Errorf("the dead letters are %q", letters)
	}
}

func TestABoltThatCannotMergeGetsWholeTuples(t *testing.T) {
	custom := total{onMerge: func() { panic("no merging") }}
	s := startCrowd(t, window.Aggregate(window.Tumbling(time.Minute), custom.ofN()))
	s.feed("a", 1, 1, 1, 1)
	s.End()
	s.expect("0 60 a 6000")
	if errs := s.Errors(); len(errs) != 1 || !strings.Contains(errs[0].Error(), "no merging") || len(s.DeadLetters()) > 0 {
		t.Errorf("the errors are %v, and the dead letters %v", errs, s.DeadLetters())
	}
}

// The bolt's watermark runs ahead of an idle sender's, which cannot tell by itself what is late.
func TestTheLateTuplesOfASenderThatWasIdleStayWhole(t *testing.T) {
	var custom total
	s := startCrowd(t, window.Aggregate(window.Tumbling(time.Minute), custom.ofN()))
	s.feed("a", 1, 1, 1, 1)
	s.Advance(time.Minute)
	s.Advance(time.Minute)
	for range 3 {
		s.Feed("other", topology.String("b"), topology.Int(1), topology.Time(timetest.Time(100)))
	}
	s.expect("0 60 a 6000")
	s.feed("a", 2, 1)
	s.feed("a", 3, 1)
	custom.merges.Store(0)
	s.feed("a", 100, slices.Repeat([]int{1}, 100)...)
	s.End()
	s.expect("60 120 a 200000", "60 120 b 6000")
	if custom.expectMerges(t); len(s.Late()) != 2*crowd || len(s.Errors()) > 0 {
		t.Errorf("%d tuples were late, and the errors are %v", len(s.Late()), s.Errors())
	}
}
