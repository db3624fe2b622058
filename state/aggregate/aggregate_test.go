package aggregate_test

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/state/aggregate"
	"github.com/spate-stream/spate/topology"
)

type tb interface {
	Helper()
	Fatal(...any)
}

func must(t tb, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func tuple(v topology.Value) *topology.Tuple {
	return (*topology.Tuple)(flow.NewTuple(&flow.Origin{Fields: []string{"x"}}, 0, string(batch.Append(nil, batch.Boxed(v).Unbox()))))
}

func add(t tb, set *aggregate.Set, s *aggregate.State, values ...topology.Value) {
	t.Helper()
	for _, v := range values {
		in := tuple(v)
		args, err := set.Read(nil, in)
		must(t, err)
		must(t, set.Add(s, args, in))
	}
}

func results(t tb, set *aggregate.Set, s *aggregate.State) []topology.Value {
	t.Helper()
	values, err := set.Results(nil, s)
	must(t, err)
	return values
}

func restored(t tb, s *aggregate.State) *aggregate.State {
	t.Helper()
	data, err := s.MarshalBinary()
	must(t, err)
	back := new(aggregate.State)
	must(t, back.UnmarshalBinary(data))
	return back
}

// inParts aggregates each part by itself, and merges them, storing every state on the way.
func inParts(t tb, set *aggregate.Set, parts ...[]topology.Value) []topology.Value {
	t.Helper()
	total := new(aggregate.State)
	for _, part := range parts {
		s := new(aggregate.State)
		add(t, set, s, part[:len(part)/2]...)
		s = restored(t, restored(t, s))
		add(t, set, s, part[len(part)/2:]...)
		must(t, set.Merge(total, restored(t, s)))
		total = restored(t, total)
	}
	return results(t, set, total)
}

var digits = aggregate.Fold[[]string]{
	Name:   "digits",
	Add:    func(acc *[]string, v topology.Value) { *acc = append(*acc, v.String()) },
	Merge:  func(into, from *[]string) { *into = append(*into, *from...) },
	Result: func(acc *[]string) topology.Value { return topology.String(strings.Join(*acc, " ")) },
}

var everything = aggregate.NewSet(
	aggregate.Count(), aggregate.CountOf("x"), aggregate.Sum("x"), aggregate.Min("x"), aggregate.Max("x"),
	aggregate.Mean("x"), aggregate.Distinct("x"), aggregate.Quantile(0.9, "x"), aggregate.First("x"), aggregate.Last("x"),
	aggregate.Collect("x"), aggregate.Custom("x", digits), aggregate.Top(2, "x"),
)

func TestFunctionsMatchAModel(t *testing.T) {
	value := rapid.OneOf(
		rapid.Just(topology.Null()),
		rapid.Map(rapid.Int64Range(-3, 3), topology.Int),
		rapid.Map(rapid.Int64(), topology.Int),
		rapid.Map(rapid.Uint64(), topology.Int),
	)
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOfN(rapid.SliceOf(value), 0, 5).Draw(t, "parts")
		all := slices.Concat(parts...)
		some := slices.DeleteFunc(slices.Clone(all), topology.Value.IsNull)
		var sorted []*big.Int
		var texts []string
		sum, counts := new(big.Int), map[string]int64{}
		for _, v := range some {
			n, _ := new(big.Int).SetString(v.String(), 10)
			sorted, texts = append(sorted, n), append(texts, v.String())
			sum.Add(sum, n)
			counts[v.String()]++
		}
		slices.SortFunc(sorted, (*big.Int).Cmp)
		want := []any{len(all), len(some), sum, "null", "null", "null", len(counts), "null", "null", "null", topology.List(some...), strings.Join(texts, " ")}
		if n := len(some); n > 0 {
			total, _ := sum.Float64()
			p90, _ := sorted[(9*n+9)/10-1].Float64()
			want[3], want[4], want[5] = sorted[0], sorted[n-1], topology.Float(total/float64(n))
			want[7], want[8], want[9] = topology.Float(p90), some[0], some[n-1]
		}

		got := inParts(t, everything, parts...)
		for i := range want {
			if got[i].String() != fmt.Sprint(want[i]) {
				t.Fatalf("%s is %v, want %v", everything.Names()[i], got[i], want[i])
			}
		}
		if fits := sum.IsInt64() || sum.IsUint64(); fits != (got[2].Kind() == topology.KindInt) {
			t.Fatalf("the sum %v is a %s", sum, got[2].Kind())
		}
		listed, least := 0, int64(math.MaxInt64)
		for item := range got[12].List() {
			value, count := item.Get("value").String(), item.Get("count").Int()
			if count != counts[value] || count > least {
				t.Fatalf("top is %v, of %v", got[12], counts)
			}
			delete(counts, value)
			listed, least = listed+1, count
		}
		for value, count := range counts {
			if listed < 2 || count > least {
				t.Fatalf("top is %v, which lacks %s", got[12], value)
			}
		}
	})
}

func TestResults(t *testing.T) {
	type values = []topology.Value
	f, i := topology.Float[float64], topology.Int[int64]
	noon := time.Date(2025, 1, 1, 12, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		f    aggregate.Func
		of   values
		want topology.Value
	}{
		{aggregate.Sum("x"), values{i(1 << 53), i(1)}, i(1<<53 + 1)},
		{aggregate.Sum("x"), values{i(math.MaxInt64), i(math.MaxInt64), i(-math.MaxInt64)}, i(math.MaxInt64)},
		{aggregate.Sum("x"), values{i(math.MinInt64), i(-1)}, topology.String("-9223372036854775809")},
		{aggregate.Sum("x"), values{i(1), f(0.5)}, f(1.5)},
		{aggregate.Sum("x"), values{f(1), f(1e100), f(1), f(-1e100)}, f(2)},
		{aggregate.Sum("x"), values{f(math.MaxFloat64), f(math.MaxFloat64)}, f(math.Inf(1))},
		{aggregate.Max("x"), values{f(1 << 53), i(1<<53 + 1)}, i(1<<53 + 1)},
		{aggregate.Min("x"), values{i(2), f(1.5)}, f(1.5)},
		{aggregate.Max("x"), values{topology.Time(noon), topology.Time(noon.Add(1))}, topology.Time(noon.Add(1))},
		{aggregate.Distinct("x"), values{i(3), f(3), topology.String("3"), topology.List(i(3)), topology.List(f(3))}, i(3)},
		{aggregate.Quantile(0, "x"), values{i(2), i(1)}, f(1)},
		{aggregate.Quantile(1, "x"), values{i(2), i(1)}, f(2)},
		{aggregate.Sum("double").Of(func(in *topology.Tuple) (topology.Value, error) { return i(2 * in.Int("x")), nil }), values{i(1), i(2)}, i(6)},
	} {
		set := aggregate.NewSet(c.f)
		for _, parts := range [][]values{{c.of}, slices.Collect(slices.Chunk(c.of, 1))} {
			if got := inParts(t, set, parts...)[0]; got != c.want {
				t.Errorf("%s of %.80v in %d parts is %.80v, want %v", set.Names(), c.of, len(parts), got, c.want)
			}
		}
	}
}

func TestSketchesKeepTheirBounds(t *testing.T) {
	const n = 60_000
	var values []topology.Value
	for i := range n {
		// A third of the values are 0, a sixth are -1, and the rest are all different.
		values = append(values, topology.Int([]int{0, i, -1, 0, i, i}[i%6]))
	}
	set := aggregate.NewSet(aggregate.Distinct("x"), aggregate.Quantile(0.75, "x"), aggregate.Quantile(0.1, "x"), aggregate.Top(2, "x"))
	got := inParts(t, set, values[:10], values[10:n/2], values[n/2:n-10], values[n-10:])
	near := func(what string, got topology.Value, want, share float64) {
		if math.Abs(got.Float()-want) > math.Abs(want)*share {
			t.Errorf("%s is %v, want %v within %v", what, got, want, share)
		}
	}
	near("distinct", got[0], n/2+2, 0.025)
	near("p75", got[1], n/2, 0.0101)
	near("p10", got[2], -1, 0.0101)
	for i, item := range slices.Collect(got[3].List()) {
		want := int64(n / 3 >> i)
		if count := item.Get("count").Int(); item.Get("value").Int() != int64(-i) || count > want || count < want-n/4096 {
			t.Errorf("top %d is %v, want %d about %d times", i+1, item, -i, want)
		}
	}

	var s aggregate.State
	for i := range aggregate.ExactDistinct {
		add(t, set, &s, topology.Int(i))
	}
	near("distinct at its limit", results(t, set, &s)[0], aggregate.ExactDistinct, 0)
}

func TestWrongKindsAreRejected(t *testing.T) {
	for _, f := range []aggregate.Func{aggregate.Sum("x"), aggregate.Mean("x"), aggregate.Min("x"), aggregate.Max("x"), aggregate.Quantile(0.5, "x")} {
		set := aggregate.NewSet(aggregate.Count(), f)
		for _, v := range []topology.Value{topology.String("7"), topology.Bool(true), topology.Float(math.NaN()), topology.Float(math.Inf(1))} {
			_, err := set.Read(nil, tuple(v))
			if _, ok := errors.AsType[*topology.Rejection](err); !ok || !strings.Contains(err.Error(), set.Names()[1]) {
				t.Errorf("%s of %v: got %v, want a rejection that names it", set.Names()[1], v, err)
			}
		}
	}
}

func TestAddingAllocatesNothing(t *testing.T) {
	set := aggregate.NewSet(aggregate.Count(), aggregate.Sum("x"), aggregate.Max("x"), aggregate.Mean("x"), aggregate.Distinct("x"), aggregate.Top(1, "x"), aggregate.Last("x"))
	var s aggregate.State
	var args []topology.Value
	in := tuple(topology.Float(1.5))
	if n := testing.AllocsPerRun(100, func() {
		var err error
		args, err = set.Read(args[:0], in)
		must(t, errors.Join(err, set.Add(&s, args, in)))
	}); n > 0 {
		t.Errorf("a tuple takes %v allocations", n)
	}
}

func TestAnotherSetsStateIsRefused(t *testing.T) {
	var s aggregate.State
	add(t, aggregate.NewSet(aggregate.Count()), &s, topology.Int(1))
	if got, err := everything.Results(nil, restored(t, &s)); err == nil {
		t.Errorf("read it as %v", got)
	}
}

func FuzzState(f *testing.F) {
	sketches := aggregate.NewSet(aggregate.Distinct("x"), aggregate.Quantile(0.5, "x"))
	for set, n := range map[*aggregate.Set]int{everything: 3, sketches: 3000} {
		var s aggregate.State
		for i := range n {
			add(f, set, &s, topology.Int(i))
		}
		data, err := s.MarshalBinary()
		must(f, err)
		f.Add(data)
		f.Add(data[:len(data)-1])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, set := range []*aggregate.Set{everything, sketches} {
			var s, sum aggregate.State
			if s.UnmarshalBinary(data) != nil || set.Merge(&sum, &s) != nil {
				continue
			}
			add(t, set, &sum, topology.Int(1))
			results(t, set, restored(t, &sum))
		}
	})
}
