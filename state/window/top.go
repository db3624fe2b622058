package window

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spate-stream/spate/state/aggregate"
	"github.com/spate-stream/spate/state/internal/timeline"
	"github.com/spate-stream/spate/topology"
)

// RankField is the field that holds a tuple's place in a ranking, from 1.
const RankField = "rank"

// Contenders is how many of the best things a Rank with Of remembers, at least.
// One that was forgotten is ranked again with its next tuple, so the ranking is
// exact unless nearly all of those fall below it first.
const Contenders = 8192

// A Rank says which tuples Top emits.
type Rank struct {
	// N is how many, at most aggregate.MaxTop.
	N int
	// By is a field of numbers or times. Tuples in which it is null are passed over.
	// Ties are broken by the tuples' values, and so always alike.
	By string
	// Lowest puts the least first.
	Lowest bool
	// Of names the fields that say what a tuple is about. A tuple then takes the
	// place of the one before about the same thing, as a running total should.
	Of []string
}

// Top returns a bolt that emits the best tuples of each key and window, in order:
// the window's Fields, rank, and then the tuple's other fields. With Upstream it
// ranks the results of each of an earlier bolt's windows, and with Running it is
// Storm's rolling top N.
func Top(w Window, rank Rank) topology.Bolt {
	return topology.Derived(func(inputs []topology.Input) topology.Derivation {
		in := inputs[0]
		mistakes := []error{timeline.SameFields(inputs), in.Lacks(rank.By)}
		r := &ranker{Rank: rank, by: slices.Index(in.Fields, rank.By)}
		for _, field := range rank.Of {
			r.of, mistakes = append(r.of, slices.Index(in.Fields, field)), append(mistakes, in.Lacks(field))
		}
		if rank.N < 1 || rank.N > aggregate.MaxTop {
			mistakes = append(mistakes, fmt.Errorf("it ranks %d tuples, and must rank from 1 to %d", rank.N, aggregate.MaxTop))
		}
		if len(rank.Of) == 0 {
			mistakes = append(mistakes, w.repeated(inputs, "a Rank with no Of would rank it many times")...)
		}
		set := aggregate.NewSet(aggregate.Custom(rank.By, aggregate.Fold[ranking]{
			Name: fmt.Sprintf("rank of %q by %q, lowest %t, in %q", rank.Of, rank.By, rank.Lowest, in.Fields),
			Add:  r.add, Merge: r.merge, Result: r.result,
		}).As(rank.By).Of(r.read))

		head := append(w.Fields(), RankField)
		columns, rest := timeline.Without(in.Fields, head)
		p := plan{Window: w, set: set, fields: append(head, rest...), isTop: true, ranked: columns, replaces: len(rank.Of) > 0}
		return p.derive(inputs, append(timeline.Mistakes(mistakes...), set.Mistakes()...))
	})
}

// A ranking is the rows that may yet be among the best.
type ranking struct {
	// Best is in order. A Rank with Of has Latest instead, by the key of those fields.
	Best   []timeline.Row
	Latest map[string]timeline.Row
}

// A ranker is a Rank whose fields are known by column.
type ranker struct {
	Rank
	by int
	of []int
}

func (r *ranker) read(in *topology.Tuple) (topology.Value, error) {
	row := timeline.RowOf(in)
	if score := row.Value(r.by); !score.IsNull() {
		return row.List(), aggregate.Ordered(score)
	}
	return topology.Null(), nil
}

// compare puts the better row first.
func (r *ranker) compare(a, b timeline.Row) int {
	order := aggregate.Compare(b.Value(r.by), a.Value(r.by))
	switch {
	case order == 0:
		return strings.Compare(string(a), string(b))
	case r.Lowest:
		return -order
	}
	return order
}

// offer puts a row among the best, if it is one of them.
func (r *ranker) offer(best []timeline.Row, row timeline.Row) []timeline.Row {
	if len(best) >= r.N {
		if best = best[:r.N]; r.compare(row, best[r.N-1]) >= 0 {
			return best
		}
		best = best[:r.N-1]
	}
	i, _ := slices.BinarySearchFunc(best, row, r.compare)
	return slices.Insert(best, i, row)
}

func (r *ranker) replace(k *ranking, thing string, row timeline.Row) {
	if k.Latest == nil {
		k.Latest = map[string]timeline.Row{}
	}
	if k.Latest[thing] = row; len(k.Latest) >= 2*Contenders {
		worst := slices.SortedFunc(maps.Values(k.Latest), r.compare)[Contenders-1]
		maps.DeleteFunc(k.Latest, func(_ string, row timeline.Row) bool { return r.compare(row, worst) > 0 })
	}
}

func (r *ranker) add(k *ranking, list topology.Value) {
	row := timeline.RowIn(list)
	if len(r.of) == 0 {
		k.Best = r.offer(k.Best, row)
		return
	}
	var buf [64]byte
	r.replace(k, string(row.Key(buf[:0], r.of)), row)
}

func (r *ranker) merge(into, from *ranking) {
	for _, row := range from.Best {
		into.Best = r.offer(into.Best, row)
	}
	for thing, row := range from.Latest {
		r.replace(into, thing, row)
	}
}

func (r *ranker) result(k *ranking) topology.Value {
	best := k.Best
	for _, row := range k.Latest {
		best = r.offer(best, row)
	}
	var lists []topology.Value
	for _, row := range best[:min(len(best), r.N)] {
		lists = append(lists, row.List())
	}
	return topology.List(lists...)
}
