// Package contest measures systems one at a time, and holds their medians against targets.
package contest

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

// A Unit is what a figure counts. More is better if it is a rate, and otherwise less.
type Unit string

func (u Unit) isRate() bool { return strings.HasSuffix(string(u), "/s") }

// A Sample is the figures of one run.
type Sample map[Unit]float64

// A Run does some work once, and fails if the answer is wrong.
type Run func() (Sample, error)

// An Entrant is one system, set up in one way, at one piece of work.
type Entrant struct {
	Name string
	// Enter starts and warms up the system, gives a Run to repeat, and stops the system.
	Enter func(ctx context.Context, repeat func(Run) error) error
}

// A Row holds one of Spate's figures against a peer's, or against a bound.
// Rows that share an entrant share its runs.
type Row struct {
	// Name selects the row, and any others of that name.
	Name, Title string
	Unit        Unit
	Spate, Peer *Entrant
	// Target is how many times better than the peer Spate must be, or with no peer
	// the bound itself. It is 0 if the row is only reported.
	Target float64
}

// A Result is a row with its figures, or with the reason that it has none.
type Result struct {
	Row
	spate, peer figures
}

// Measure gives each entrant the machine to itself for so many runs.
func Measure(ctx context.Context, rows []Row, rounds int, progress io.Writer) (results []Result) {
	measured := map[*Entrant]runs{nil: {}}
	for _, row := range rows {
		for _, e := range []*Entrant{row.Spate, row.Peer} {
			if _, done := measured[e]; !done && ctx.Err() == nil {
				fmt.Fprintf(progress, "%s: %s\n", row.Name, e.Name)
				measured[e] = e.measure(ctx, rounds, progress)
			}
		}
		if ctx.Err() != nil {
			break
		}
		results = append(results, Result{row, measured[row.Spate].in(row.Unit), measured[row.Peer].in(row.Unit)})
	}
	return results
}

type runs struct {
	samples []Sample
	err     error
}

func (e *Entrant) measure(ctx context.Context, rounds int, progress io.Writer) (r runs) {
	r.err = e.Enter(ctx, func(run Run) error {
		for range rounds {
			sample, err := run()
			if err != nil {
				return err
			}
			fmt.Fprintf(progress, "  %s\n", sample)
			r.samples = append(r.samples, sample)
		}
		return nil
	})
	if r.err != nil {
		fmt.Fprintf(progress, "  failed: %v\n", r.err)
	}
	return r
}

func (r runs) in(unit Unit) figures {
	f := figures{err: r.err}
	for _, sample := range r.samples {
		value, ok := sample[unit]
		if !ok {
			return figures{err: fmt.Errorf("no figure in %s", unit)}
		}
		f.sorted = append(f.sorted, value)
	}
	slices.Sort(f.sorted)
	return f
}

// figures are one entrant's, in one unit.
type figures struct {
	sorted []float64
	err    error
}

func (f figures) median() float64 {
	n := len(f.sorted)
	return (f.sorted[(n-1)/2] + f.sorted[n/2]) / 2
}

// Failed reports whether either side has no figures.
func (r Result) Failed() bool { return r.spate.err != nil || r.peer.err != nil }

// Missed reports whether a row that has not failed falls short of its target.
func (r Result) Missed() bool {
	switch {
	case r.Failed() || r.Target == 0:
		return false
	case r.Peer != nil:
		return r.ratio() < r.Target
	case r.Unit.isRate():
		return r.spate.median() < r.Target
	}
	return r.spate.median() >= r.Target
}

// ratio is how many times better Spate is. It is rounded down, so that a miss never reads as the target.
func (r Result) ratio() float64 {
	ratio := r.spate.median() / r.peer.median()
	if !r.Unit.isRate() {
		ratio = 1 / ratio
	}
	return math.Floor(100*ratio) / 100
}
