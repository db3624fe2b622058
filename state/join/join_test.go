package join_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/state/aggregate"
	"github.com/spate-stream/spate/state/internal/timetest"
	"github.com/spate-stream/spate/state/join"
	"github.com/spate-stream/spate/state/window"
	"github.com/spate-stream/spate/topology"
)

// side passes on the events whose ids are even, or those whose ids are odd.
func side(parity int64) topology.Func {
	return func(in *topology.Tuple, out *topology.Emitter) error {
		if in.Int("id")%2 == parity {
			out.Emit(in.Value("key"), in.Value("id"))
		}
		return nil
	}
}

func TestJoinsMatchAModel(t *testing.T) {
	t.Parallel()
	timetest.Check(t, func(t *rapid.T, run *timetest.Run) {
		low := rapid.IntRange(-5, 3).Draw(t, "low")
		high := low + rapid.IntRange(0, 8).Draw(t, "width")
		bound := join.Between(time.Duration(low)*timetest.Unit, time.Duration(high)*timetest.Unit)
		near := func(l, r int) bool { return r-l >= low && r-l <= high }
		if rapid.IntRange(0, 3).Draw(t, "bound") == 3 {
			const size = 5 * timetest.Unit
			bound = join.SameWindow(size)
			near = func(l, r int) bool { return timetest.Time(l).Truncate(size).Equal(timetest.Time(r).Truncate(size)) }
		}
		outer, bolt := rapid.Bool().Draw(t, "outer"), join.Inner(bound)
		if outer {
			bolt = join.Left(bound)
		}
		results, good := run.Play(func(topo *topology.Topology, in topology.Output) []*topology.BoltSpec {
			even := topo.Bolt("even", side(0)).Emits("key", "id").Shuffle(in)
			odd := topo.Bolt("odd", side(1)).Emits("key", "id").Shuffle(in)
			return []*topology.BoltSpec{topo.Bolt("subject", bolt).ByFields(even, "key").ByFields(odd, "key")}
		})

		var got, want []string
		for _, l := range good {
			before := len(want)
			for _, r := range good {
				if l.ID%2 == 0 && r.ID%2 == 1 && l.Key == r.Key && near(l.At, r.At) {
					want = append(want, fmt.Sprint(l.ID, " with ", r.ID, " at ", max(l.At, r.At)))
				}
			}
			if outer && l.ID%2 == 0 && len(want) == before {
				want = append(want, fmt.Sprint(l.ID, " alone"))
			}
		}
		for _, r := range results {
			if r.Value("odd_id").IsNull() {
				got = append(got, fmt.Sprint(r.Int("id"), " alone"))
			} else {
				got = append(got, fmt.Sprint(r.Int("id"), " with ", r.Int("odd_id"), " at ", timetest.Units(r.Time("at"))))
			}
		}
		run.Same(got, want)
	})
}

func declare(bolt topology.Bolt, spouts ...string) *topology.Topology {
	topo := topology.New("test")
	spec := topo.Bolt("join", bolt)
	for _, name := range spouts {
		spec.ByFields(topo.Spout(name, topology.HTTP{}).Emits("key", "v"), "key")
	}
	return topo
}

// script feeds values to spouts, and checks what each step makes the join emit.
type script struct {
	*testing.T
	*spatetest.Kit
	seen int
}

func (s *script) feed(spout string, key topology.Value, v int, want ...string) {
	s.Helper()
	s.Feed(spout, key, topology.Int(v))
	s.expect(want...)
}

func (s *script) expect(want ...string) {
	s.Helper()
	s.Settle()
	var got []string
	for _, r := range s.Emitted("join")[s.seen:] {
		text, _ := r.MarshalJSON()
		got = append(got, string(text))
	}
	if s.seen += len(got); !slices.Equal(got, want) {
		s.Errorf("got %v, want %v", got, want)
	}
}

var x, y, null = topology.String("x"), topology.String("y"), topology.Null()

func TestLatest(t *testing.T) {
	t.Parallel()
	s := script{T: t, Kit: spatetest.Start(t, declare(join.Latest(time.Minute), "a", "b", "c"))}
	s.feed("a", x, 1)
	s.feed("a", x, 2)
	s.feed("b", x, 3)
	s.feed("c", y, 4)
	s.Drain()
	s.Rewind()
	s.feed("c", x, 5, `{"key":"x","v":2,"b_v":3,"c_v":5}`)
	s.feed("b", x, 6, `{"key":"x","v":2,"b_v":6,"c_v":5}`)
	for _, spout := range []string{"a", "b", "c"} {
		s.feed(spout, null, 7)
	}
	s.Advance(2 * time.Minute)
	s.feed("a", x, 8)
}

func TestLeftInProcessingTime(t *testing.T) {
	t.Parallel()
	s := script{T: t, Kit: spatetest.Start(t, declare(join.Left(join.Within(10*time.Second).ProcessingTime()), "a", "b"))}
	s.feed("b", null, 0)
	s.feed("a", null, 1, `{"key":null,"v":1,"b_v":null}`)
	s.feed("a", x, 2)
	s.feed("a", y, 3)
	s.Advance(10 * time.Second)
	s.feed("b", x, 4, `{"key":"x","v":2,"b_v":4}`)
	s.Advance(time.Second)
	s.expect(`{"key":"y","v":3,"b_v":null}`)
	s.feed("a", y, 5)
	s.Advance(time.Second)
	s.feed("a", y, 6)
	s.End()
	s.expect(`{"key":"y","v":5,"b_v":null}`, `{"key":"y","v":6,"b_v":null}`)
}

func TestMistakes(t *testing.T) {
	for want, topo := range map[string]*topology.Topology{
		"needs two inputs, and it has 3": declare(join.Inner(join.Within(time.Second)), "a", "b", "c"),
		"needs two inputs or more":       declare(join.Latest(0), "a"),
		"matches nothing":                declare(join.Left(join.Within(-time.Second)), "a", "b"),
		"size is 0s":                     declare(join.Inner(join.SameWindow(0)), "a", "b"),
		"must declare one":               declare(join.Inner(join.Within(time.Second)), "a", "b"),
	} {
		if _, err := topo.Build(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAJoinOfRunningTotalsIsNotCounted(t *testing.T) {
	topo := topology.New("test")
	in := topo.Spout("in", topology.HTTP{}).Emits("key")
	counting := window.Aggregate(window.Running(), aggregate.Count())
	totals := topo.Bolt("totals", counting).ByFields(in, "key")
	joined := topo.Bolt("joined", join.Inner(join.Within(time.Minute).ProcessingTime())).ByFields(in, "key").ByFields(totals, "key")
	topo.Bolt("again", counting).Global(joined)
	if _, err := topo.Build(); !strings.Contains(fmt.Sprint(err), `"joined" emits a result again`) {
		t.Errorf("got %v", err)
	}
}

func TestStateGoesWhenTheBoundHasPassed(t *testing.T) {
	s := timetest.NewSolo(t, join.Left(join.Between(2*time.Second, 10*time.Second)), "a", "b")
	for side := range 2 {
		for _, at := range []int{0, 30, 5} {
			s.Send(side, "x", 0, at)
		}
		s.Send(side, "late", 0, -99)
	}
	s.Send(1, "past its bound", 0, 0)
	s.Advance(41)
	if files := s.Checkpoint(); len(files) > 0 {
		t.Errorf("the state has the files %v", files)
	}
	if s.Send(0, "x", 0, 41); len(s.Checkpoint()) == 0 {
		t.Error("a waiting tuple has no file")
	}
}

func TestLatestRejectsWhatNoTupleCanHold(t *testing.T) {
	t.Parallel()
	s := script{T: t, Kit: spatetest.Start(t, declare(join.Latest(0), "a", "b"))}
	large := topology.String(strings.Repeat("x", 5<<20))
	for _, spout := range []string{"a", "b"} {
		s.Feed(spout, x, large)
		s.Drain()
	}
	s.feed("a", x, 1)
	s.feed("b", x, 2, `{"key":"x","v":1,"b_v":2}`)
	letters := s.DeadLetters()
	if len(letters) != 1 || !strings.Contains(letters[0].Error, "it takes 10.0 MiB") || len(s.Errors()) > 0 {
		t.Errorf("the dead letters are %.500v, and the errors %v", letters, s.Errors())
	}
}
