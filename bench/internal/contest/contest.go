// Package contest times several systems at the same work, in turns, and compares their medians.
package contest

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"text/tabwriter"
	"time"
)

// An Entrant is one system, set up in one way, at one piece of work.
type Entrant struct {
	System, Setup string
	// Start, unless nil, is called once before any Run. What it starts stays up,
	// idle, while the others take their turns.
	Start func(ctx context.Context) error
	// Run does the work once, and fails if the answer is wrong. A warm-up may do less.
	Run func(ctx context.Context, warmUp bool) (Sample, error)
}

func (e *Entrant) String() string { return e.System + ", " + e.Setup }

// A Sample is how much one run did, and how long that took.
type Sample struct {
	Items int
	Took  time.Duration
}

// Rate returns items a second.
func (s Sample) Rate() float64 { return float64(s.Items) / s.Took.Seconds() }

// A Row compares Spate with a peer. Rows that share an entrant share its runs.
type Row struct {
	Name string
	// Unit is what the work's items are.
	Unit        string
	Spate, Peer *Entrant
	// Target is the least ratio that passes, or 0 if the row is only reported.
	Target float64
}

// A Result is a row with the rates of its runs.
type Result struct {
	Row
	SpateRates, PeerRates []float64
}

// Ratio returns Spate's median rate over the peer's.
func (r Result) Ratio() float64 { return median(r.SpateRates) / median(r.PeerRates) }

// Missed reports whether the row falls short of its target.
func (r Result) Missed() bool { return r.Ratio() < r.Target }

// Run starts and warms up every entrant, and then gives each a turn in each
// round, so that a slow spell of the machine falls on all alike.
func Run(ctx context.Context, rows []Row, rounds int, progress io.Writer) ([]Result, error) {
	var entrants []*Entrant
	for _, row := range rows {
		for _, e := range []*Entrant{row.Spate, row.Peer} {
			if !slices.Contains(entrants, e) {
				entrants = append(entrants, e)
			}
		}
	}
	for _, e := range entrants {
		if err := warmUp(ctx, e, progress); err != nil {
			return nil, fmt.Errorf("%s: %w", e, err)
		}
	}
	rates := map[*Entrant][]float64{}
	for round := range rounds {
		for _, e := range entrants {
			s, err := e.Run(ctx, false)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", e, err)
			}
			fmt.Fprintf(progress, "round %d of %d: %s: %.1f M/s for %.1f s\n", round+1, rounds, e, s.Rate()/1e6, s.Took.Seconds())
			rates[e] = append(rates[e], s.Rate())
		}
	}
	var results []Result
	for _, row := range rows {
		results = append(results, Result{row, rates[row.Spate], rates[row.Peer]})
	}
	return results, nil
}

func warmUp(ctx context.Context, e *Entrant, progress io.Writer) error {
	fmt.Fprintf(progress, "warming up: %s\n", e)
	if e.Start != nil {
		if err := e.Start(ctx); err != nil {
			return err
		}
	}
	_, err := e.Run(ctx, true)
	return err
}

// Print writes a table of median rates, each with its range.
func Print(w io.Writer, results []Result) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "ROW\tUNIT\tSPATE\tPEER\tRATIO\tTARGET")
	for _, r := range results {
		target := "-"
		if r.Missed() {
			target = fmt.Sprintf("%gx MISSED", r.Target)
		} else if r.Target > 0 {
			target = fmt.Sprintf("%gx met", r.Target)
		}
		// The ratio is rounded down, so that a miss never reads as the target.
		fmt.Fprintf(table, "%s\tM %s/s\t%s\t%s %s\t%.2fx\t%s\n",
			r.Name, r.Unit, spread(r.SpateRates), r.Peer.System, spread(r.PeerRates), math.Floor(100*r.Ratio())/100, target)
	}
	return table.Flush()
}

func spread(rates []float64) string {
	return fmt.Sprintf("%.1f (%.1f-%.1f)", median(rates)/1e6, slices.Min(rates)/1e6, slices.Max(rates)/1e6)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
