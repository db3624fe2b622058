package window

import (
	"cmp"
	"slices"

	"github.com/spate-stream/spate/state/aggregate"
)

// A span is the positions from Start up to, but not including, End. They are
// times, or in a count window the numbers of a key's tuples.
type span struct{ Start, End instant }

// A pane is the accumulators of the tuples in a span.
type pane struct {
	Span span
	Acc  aggregate.State
	// Changed means since the last early result.
	Changed bool
}

// panes is the open windows of one key. A session or an upstream window is one
// pane, and a sliding window is a run of them.
//
// The panes of sliding windows that have begun to close are a queue of two stacks,
// so that closing one takes a few merges however many panes it has. Each of
// List[:Front] holds its own tuples and those of the rest of List[:Front]. Total
// holds those of List[Front:Back].
type panes struct {
	// List is in order of end, then start.
	List        []pane
	Front, Back int
	Total       aggregate.State
}

// find returns the pane with a span, which it makes if need be.
func (p *panes) find(s span) *pane {
	if n := len(p.List); n > 0 && p.List[n-1].Span == s {
		return &p.List[n-1]
	}
	i, found := slices.BinarySearchFunc(p.List, s, func(p pane, s span) int {
		return cmp.Or(cmp.Compare(p.Span.End, s.End), cmp.Compare(p.Span.Start, s.Start))
	})
	if !found {
		p.List = slices.Insert(p.List, i, pane{Span: s})
	}
	return &p.List[i]
}

// after returns the index of the first pane that ends after a position.
func (p *panes) after(at instant) int {
	i, _ := slices.BinarySearchFunc(p.List, at+1, func(p pane, end instant) int { return cmp.Compare(p.Span.End, end) })
	return i
}

func (p *panes) dropFirst() {
	p.List[0] = pane{}
	p.List = p.List[1:]
}

// within reports whether a pane holds a position.
func (p *panes) within(at instant) bool {
	i := p.after(at)
	return i < len(p.List) && p.List[i].Span.Start <= at
}

// join returns the session that holds s, merging those that s overlaps. As none is
// shorter than s, there are at most two.
func (p *panes) join(set *aggregate.Set, s span) (*pane, error) {
	i := p.after(s.Start)
	if i == len(p.List) || p.List[i].Span.Start >= s.End {
		return p.find(s), nil
	}
	if next := i + 1; next < len(p.List) && p.List[next].Span.Start < s.End {
		if err := set.Merge(&p.List[i].Acc, &p.List[next].Acc); err != nil {
			return nil, err
		}
		s.End = p.List[next].Span.End
		p.List = slices.Delete(p.List, next, next+1)
	}
	session := &p.List[i]
	session.Span = span{min(session.Span.Start, s.Start), max(session.Span.End, s.End)}
	return session, nil
}

// A grid is windows of one size that end at each multiple of slide, plus offset.
type grid struct{ size, slide, offset instant }

// firstEnd returns the end of the first window that holds a position.
func (g grid) firstEnd(at instant) instant {
	return (at - g.offset).Floor(g.slide) + g.offset + g.slide
}

// cut returns the longest span around a position in which no window starts or
// ends, given the position's firstEnd. So a slide has one pane or two.
func (g grid) cut(at, firstEnd instant) span {
	s := span{firstEnd - g.slide, firstEnd}
	if g.size == g.slide {
		return s
	}
	if start := firstEnd - g.size%g.slide; at >= start {
		s.Start = start
	} else {
		s.End = start
	}
	return s
}

// window returns the window with an end.
func (g grid) window(end instant) span { return span{end - g.size, end} }

// next returns the end of the next window with any tuples, given that of the last to close.
func (g grid) next(p *panes, closed instant) instant {
	return max(closed+g.slide, g.firstEnd(p.List[0].Span.Start))
}

// close puts the first open window, which has this end, in the empty result, and
// drops the panes that no later window holds.
func (g grid) close(set *aggregate.Set, p *panes, end instant, result *aggregate.State) error {
	if g.size == g.slide {
		*result = p.List[0].Acc
		p.dropFirst()
		return nil
	}
	for ; p.Back < len(p.List) && p.List[p.Back].Span.End <= end; p.Back++ {
		p.List[p.Back].Changed = false
		if err := set.Merge(&p.Total, &p.List[p.Back].Acc); err != nil {
			return err
		}
	}
	if p.Front > 0 {
		if err := set.Merge(result, &p.List[0].Acc); err != nil {
			return err
		}
	}
	if err := set.Merge(result, &p.Total); err != nil {
		return err
	}
	for p.Back > 0 && p.List[0].Span.Start < end+g.slide-g.size {
		if p.Front == 0 {
			// The first pane is about to go, and needs no total.
			for i := p.Back - 2; i > 0; i-- {
				if err := set.Merge(&p.List[i].Acc, &p.List[i+1].Acc); err != nil {
					return err
				}
			}
			p.Front = p.Back
			p.Total.Reset()
		}
		p.dropFirst()
		p.Front, p.Back = p.Front-1, p.Back-1
	}
	return nil
}

// peek puts what an open window holds so far in the empty result.
func (g grid) peek(set *aggregate.Set, p *panes, end instant, result *aggregate.State) error {
	for i := p.after(end - g.size); i < len(p.List) && p.List[i].Span.End <= end; i = max(i+1, p.Front) {
		if err := set.Merge(result, &p.List[i].Acc); err != nil {
			return err
		}
	}
	return nil
}
