package window_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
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

var count, sum = aggregate.Count(), aggregate.Sum("n")

// declare returns a topology of the bolts in a row. The first has the given key, or
// none, and the last is named "last".
func declare(key string, bolts ...topology.Bolt) *topology.Topology {
	topo := topology.New("test")
	var from topology.Output = topo.Spout("in", topology.HTTP{}).Emits("key", "n", "time").EventTime("time", 0).IdleAfter(time.Hour)
	for i, bolt := range bolts {
		spec := topo.Bolt("last"+strings.Repeat("_but_one", len(bolts)-1-i), bolt)
		if i == 0 && key != "" {
			from = spec.ByFields(from, key)
		} else {
			from = spec.Global(from)
		}
	}
	return topo
}

// A script feeds a topology, and checks what its last bolt emits.
type script struct {
	*testing.T
	*spatetest.Kit
	seen int
}

func start(t *testing.T, key string, bolts ...topology.Bolt) *script {
	t.Parallel()
	return &script{T: t, Kit: spatetest.Start(t, declare(key, bolts...))}
}

func (s *script) feed(key string, at int, numbers ...int) {
	for _, n := range numbers {
		s.Feed("in", topology.String(key), topology.Int(n), topology.Time(timetest.Time(at)))
	}
	s.Settle()
}

// expect checks the results since it was last called, in any order. Times are in seconds.
func (s *script) expect(want ...string) {
	s.Helper()
	s.Settle()
	var got []string
	for _, r := range s.Emitted("last")[s.seen:] {
		var words []string
		for v := range r.Values() {
			if v.Kind() == topology.KindTime {
				v = topology.Int(timetest.Units(v.Time()))
			}
			words = append(words, v.String())
		}
		got = append(got, strings.Join(words, " "))
	}
	slices.Sort(got)
	if s.seen += len(got); !slices.Equal(got, want) {
		s.Errorf("got %q, want %q", got, want)
	}
}

func TestTheWatermarkClosesWindows(t *testing.T) {
	const day = 24 * 3600
	s := start(t, "key", window.Aggregate(window.Tumbling(24*time.Hour).Offset(5*time.Second), count, sum))
	s.feed("a", 5, 1, 2, 3)
	s.feed("b", 100*day, 9)
	s.feed("a", day+4, 1, 1, 1)
	s.Advance(10 * time.Minute)
	s.expect()
	s.feed("b", day+5, 7)
	s.expect("5 86405 a 6 9")
	s.feed("a", day+4, 100)
	s.End()
	s.expect("8553605 8640005 b 1 9", "86405 172805 b 1 7")
	if late := s.Late(); len(late) != 1 {
		t.Errorf("the late tuples are %v, want one", late)
	}
	if got, want := s.Emitted("last")[0].Fields(), []string{"window_start", "window_end", "key", "count", "sum_n"}; !slices.Equal(got, want) {
		t.Errorf("the fields are %v, want %v", got, want)
	}
}

func TestARejectedTupleChangesNothing(t *testing.T) {
	s := start(t, "key", window.Aggregate(window.Tumbling(time.Second), count, sum))
	s.feed("a", 0, 1)
	for i, key := range []string{"a", "a", "b"} {
		s.Feed("in", topology.String(key), topology.String("many"), topology.Time(timetest.Time(i)))
	}
	s.Feed("in", topology.String("a"), topology.Int(1), topology.Time(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)))
	s.End()
	s.expect("0 1 a 1 1")
	if letters := s.DeadLetters(); len(letters) != 4 {
		t.Errorf("the dead letters are %v, want 4", letters)
	}
}

func TestSlidingInProcessingTime(t *testing.T) {
	s := start(t, "", window.Aggregate(window.Sliding(30*time.Second, 10*time.Second).ProcessingTime(), sum))
	s.feed("a", 999, 1)
	s.Advance(10 * time.Second)
	s.expect("-20 10 1")
	s.feed("b", -999, 2)
	s.Drain()
	s.Rewind()
	s.Advance(10 * time.Second)
	s.expect("-10 20 3")
	s.End()
	s.expect("0 30 3", "10 40 2")
}

func TestSessionsInProcessingTime(t *testing.T) {
	s := start(t, "key", window.Aggregate(window.Session(10*time.Second).ProcessingTime(), sum))
	s.feed("a", 0, 1)
	s.Advance(9 * time.Second)
	s.feed("a", 0, 2)
	s.Advance(9 * time.Second)
	s.expect()
	s.Advance(time.Second)
	s.expect("0 19 a 3")
	s.feed("a", 0, 4)
	s.Advance(time.Second)
	s.feed("a", 0, 5)
	s.End()
	s.expect("19 30 a 9")
}

func TestEarlyResults(t *testing.T) {
	s := start(t, "key", window.Aggregate(window.Sliding(20*time.Second, 10*time.Second).Early(time.Second), sum))
	s.feed("a", 1, 1, 1, 1)
	s.Advance(time.Second)
	s.expect("-10 10 false a 3")
	s.Advance(time.Second)
	s.expect()
	s.feed("a", 11, 2, 2, 2)
	s.expect("-10 10 true a 3")
	s.Advance(time.Second)
	s.expect("0 20 false a 9")
	s.feed("a", 11, 1)
	s.End()
	s.expect("0 20 true a 10", "10 30 true a 7")
}

func TestUpstreamPassesOverEarlyResults(t *testing.T) {
	s := start(t, "key",
		window.Aggregate(window.Tumbling(10*time.Second).Early(time.Second), sum),
		window.Aggregate(window.Upstream(), aggregate.Sum("sum_n")))
	s.feed("a", 1, 1, 1, 1)
	s.feed("b", 1, 2)
	s.Advance(time.Second)
	s.End()
	s.expect("0 10 5")
}

func TestRunningTotals(t *testing.T) {
	s := start(t, "key", window.Aggregate(window.Running().Expire(time.Minute), sum))
	s.feed("a", 0, 1, 2)
	s.feed("b", 0, 5)
	s.Advance(time.Second)
	s.expect("a 3", "b 5")
	s.feed("a", 0, 1)
	s.Drain()
	s.Rewind()
	s.Advance(50 * time.Second)
	s.expect("a 4")
	s.feed("a", 0, 1)
	s.Advance(50 * time.Second)
	s.expect("a 5")
	s.feed("a", 0, 1)
	s.feed("b", 0, 1)
	s.End()
	s.expect("a 6", "b 1")
}

func TestCountWindowsExpire(t *testing.T) {
	s := start(t, "key", window.Aggregate(window.SlidingCount(4, 2).Expire(time.Minute), sum))
	s.feed("a", 0, 1, 2, 4)
	s.feed("b", 0, 1, 2)
	s.expect("a 3", "b 3")
	s.Advance(2 * time.Minute)
	s.expect("a 7")
	s.feed("a", 0, 8, 16)
	s.End()
	s.expect("a 24")
}

func TestRollingTop(t *testing.T) {
	s := start(t, "", window.Top(window.Running(), window.Rank{N: 2, By: "n", Of: []string{"key"}}))
	s.feed("a", 0, 1, 9)
	s.feed("b", 0, 5)
	s.feed("c", 0, 3)
	s.Advance(time.Second)
	s.expect("1 a 9 0", "2 b 5 0")
	s.Drain()
	s.Rewind()
	s.feed("a", 0, 2)
	s.Advance(time.Second)
	s.expect("1 b 5 0", "2 c 3 0")
	for i := range 2 * window.Contenders {
		s.Feed("in", topology.Int(i), topology.Int(-i), topology.Time(spatetest.Epoch))
	}
	s.feed("b", 0, -99)
	s.End()
	s.expect("1 c 3 0", "2 a 2 0")
}

func TestLowestOfEachKey(t *testing.T) {
	s := start(t, "key", window.Top(window.TumblingCount(4), window.Rank{N: 2, By: "n", Lowest: true}))
	s.feed("a", 0, 7, 3, 9, 5, 8)
	s.expect("1 a 3 0", "2 a 5 0")
	s.End()
	s.expect("1 a 8 0")
}

func TestDedupeInProcessingTime(t *testing.T) {
	s := start(t, "key", window.Dedupe(time.Minute).ProcessingTime())
	s.feed("a", 0, 1, 2)
	s.Advance(59 * time.Second)
	s.feed("a", 0, 3)
	s.Advance(time.Second)
	s.feed("a", 0, 4, 5)
	s.expect("a 1 0", "a 4 0")
}

// Failures after the window rewind it in the middle of a backlog, which is read at full speed.
func TestReplaysGiveTheSameResults(t *testing.T) {
	t.Parallel()
	const records, perWindow = 18_000, 600
	topo := topology.New("test")
	in := topo.Spout("in", topology.Seekable(func(_ context.Context, out *topology.Source) (err error) {
		for n, _ := binary.Uvarint(out.Cursor()); n < records && err == nil; n++ {
			err = out.At(binary.AppendUvarint(nil, n+1)).Emit(topology.Int(n%5), topology.Time(timetest.Time(int(n^7))))
		}
		return err
	})).Emits("key", "time").EventTime("time", 7*time.Second).Parallelism(2)
	counts := topo.Bolt("counts", window.Aggregate(window.Tumbling(perWindow*time.Second), count)).ByFields(in, "key").Parallelism(3)
	var results atomic.Int64
	topo.Bolt("flaky", topology.Func(func(*topology.Tuple, *topology.Emitter) error {
		if n := results.Add(1); n == 40 || n == 120 {
			panic(errors.New("a passing fault"))
		}
		return nil
	})).Shuffle(counts)

	kit := spatetest.Run(t, topo)
	seen := map[string]bool{}
	for _, r := range kit.Emitted("counts") {
		if seen[fmt.Sprint(r.Value("window_end"), r.Int("key"))] = true; r.Int("count") != 2*perWindow/5 {
			t.Fatalf("key %d counts %d in the window to %v", r.Int("key"), r.Int("count"), r.Time("window_end"))
		}
	}
	if want := 5 * records / perWindow; len(seen) != want || len(kit.Errors()) == 0 || len(kit.Late()) > 0 {
		t.Errorf("got %d results, want %d; errors %v, late %v", len(seen), want, kit.Errors(), kit.Late())
	}
}

func TestMistakes(t *testing.T) {
	minute := window.Tumbling(time.Minute)
	type hidden struct{ n int }
	for want, bolt := range map[string]topology.Bolt{
		`no field "m"; did you mean "n"?`: window.Aggregate(minute, aggregate.Sum("m")),
		`no field "kye"`:                  window.Top(minute, window.Rank{N: 1, By: "n", Of: []string{"kye"}}),
		"ranks 0 tuples":                  window.Top(minute, window.Rank{By: "n"}),
		"nothing to compute":              window.Aggregate(minute),
		`field "count" twice`:             window.Aggregate(minute, count, count),
		"from 0 to 1":                     window.Aggregate(minute, aggregate.Quantile(99, "n")),
		"size is 0s":                      window.Aggregate(window.Tumbling(0), count),
		"more than its size":              window.Aggregate(window.Sliding(time.Second, time.Minute), count),
		"from 1 to 2^60":                  window.Aggregate(window.TumblingCount(0), count),
		"the zero Window":                 window.Aggregate(window.Window{}, count),
		"needs no expiry":                 window.Aggregate(minute.Expire(time.Hour), count),
		"have no window_start":            window.Aggregate(window.Upstream(), count),
		"bound is -1s":                    window.Dedupe(-time.Second),
		"is not exported": window.Aggregate(minute, aggregate.Custom("n", aggregate.Fold[hidden]{
			Name: "lossy", Add: func(h *hidden, _ topology.Value) { h.n++ }, Merge: func(_, _ *hidden) {},
			Result: func(*hidden) topology.Value { return topology.Null() },
		})),
	} {
		if _, err := declare("key", bolt).Build(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	topo := declare("key")
	topo.Bolt("shuffled", window.Aggregate(minute, count)).Shuffle(topology.From("in"))
	if _, err := topo.Build(); err == nil || !strings.Contains(err.Error(), "with ByFields") {
		t.Errorf("got %v, want a demand for ByFields", err)
	}
}

func TestAResultThatNoTupleCanHoldIsADeadLetter(t *testing.T) {
	collect := aggregate.Collect("n")
	s := start(t, "key", window.Aggregate(window.Tumbling(time.Minute), collect.As("a"), collect.As("b"), collect.As("c")))
	s.Feed("in", topology.String("huge"), topology.String(strings.Repeat("x", 3<<20)), topology.Time(timetest.Time(1)))
	s.feed("small", 1, 7)
	s.End()
	letters := s.DeadLetters()
	if len(letters) != 1 || !strings.Contains(letters[0].Error, " huge ") || !strings.Contains(letters[0].Error, "takes 9 MiB") {
		t.Fatalf("the dead letters are %.500v", letters)
	}
	s.expect("0 60 small [7] [7] [7]")
}

func TestAFullListRejectsTuples(t *testing.T) {
	half := topology.String(strings.Repeat("x", aggregate.MaxCollected/2))
	for name, c := range map[string]struct {
		window.Window
		want string
	}{
		"tumbling": {window.Tumbling(time.Minute), "0 60 2"},
		"session":  {window.Session(time.Minute), "1 62 2"},
		"count":    {window.TumblingCount(2), "2"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, "", window.Aggregate(c.Window, count, aggregate.Collect("n")), topology.Derived(withoutLast))
			s.Feed("in", topology.Null(), half, topology.Time(timetest.Time(1)))
			s.Feed("in", topology.Null(), half, topology.Time(timetest.Time(9)))
			s.feed("", 2, 7)
			s.End()
			s.expect(c.want)
			if letters := s.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Error, "collect_n: the list would take more than 4 MiB") {
				t.Errorf("the dead letters are %.500v", letters)
			}
		})
	}
}

func withoutLast(inputs []topology.Input) topology.Derivation {
	n := len(inputs[0].Fields) - 1
	return topology.Derivation{Emits: inputs[0].Fields[:n], Bolt: topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
		out.Emit(slices.Collect(in.Values())[:n]...)
		return nil
	})}
}

func TestResultsThatRepeatAreNotCounted(t *testing.T) {
	minute, total := window.Tumbling(time.Minute), aggregate.Sum("count")
	early, running := window.Aggregate(minute.Early(time.Second), count), window.Aggregate(window.Running(), count)
	for i, c := range []struct {
		first, then topology.Bolt
		want        string
	}{
		{early, window.Aggregate(minute, total), "early whenever it changes, so sum_count would count it many times"},
		{early, window.Top(minute, window.Rank{N: 1, By: "count"}), "would rank it many times"},
		{running, window.Aggregate(window.Running(), aggregate.Max("count"), count), "again whenever it changes, so count would"},
		{running, window.Top(window.Running(), window.Rank{N: 1, By: "count"}), "would rank it many times"},
		{early, window.Aggregate(window.Upstream(), total), ""},
		{running, window.Aggregate(window.Running(), aggregate.Max("count"), aggregate.Distinct("key")), ""},
		{running, window.Top(window.Running(), window.Rank{N: 1, By: "count", Of: []string{"key"}}), ""},
	} {
		if _, err := declare("key", c.first, c.then).Build(); (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("case %d: got %v, want %q", i, err, c.want)
		}
	}
}
