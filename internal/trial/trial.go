// Package trial is `spate chaos`. It runs a user's topology on two throwaway clusters,
// one calm and one under faults, and compares what they leave.
package trial

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/trial/tap"
)

// Options describe a trial.
type Options struct {
	// Submission lacks only its Code, which is that of the file Program.
	Submission client.Submission
	Program    string
	// Inputs holds the path of a file of JSON Lines for each HTTP spout.
	Inputs map[string]string
	Seed   uint64
	// Duration is the least time over which the input is spread under faults.
	Duration time.Duration
	// WorkerEnv names the variables that workers get from this process.
	WorkerEnv []string
	// Say tells of progress.
	Say func(format string, args ...any)
}

// Check reports inputs that do not fit the topology.
func (o Options) Check() error {
	g := &o.Submission.Graph
	for spout, path := range o.Inputs {
		if c := g.Component(spout); c == nil || c.Spout != meta.HTTP {
			return fmt.Errorf("%s has no HTTP spout %q; other spouts read their own sources", g.Name, spout)
		}
		if info, err := os.Stat(path); err != nil {
			return err
		} else if !info.Mode().IsRegular() {
			return fmt.Errorf("%s must be a regular file, since it is read twice", path)
		}
	}
	if len(o.Inputs) == 0 && !slices.ContainsFunc(g.Components, readsItself) {
		return fmt.Errorf("%s would get no records; give them with --input %s=FILE", g.Name, g.Components[0].Name)
	}
	return nil
}

func readsItself(c meta.Component) bool { return c.Spout != "" && c.Spout != meta.HTTP && !c.Asked }
func endless(c meta.Component) bool     { return readsItself(c) && c.Endless }

// Warning comes before any of the user's code runs.
const Warning = "any code of your own runs for real, and whatever it reaches outside Spate sees each record twice or more"

// Notice says what a trial of the graph touches, and what it leaves alone.
func Notice(g *meta.Graph) (lines []string) {
	for _, c := range g.Components {
		if readsItself(c) {
			lines = append(lines, fmt.Sprintf("%s reads its real source, twice", c.Name))
		} else if c.State == meta.Held {
			lines = append(lines, fmt.Sprintf("%s is captured: nothing is written to its target", c.Name))
		}
	}
	for _, f := range g.Files {
		if tap.Diverted(g, f) {
			lines = append(lines, fmt.Sprintf("%s gets a stand-in for %s from Task.Path", f.Component, f.Path))
		}
	}
	return lines
}

// Run makes a trial. An error means that it could not be made, and says nothing of
// the topology's promises.
func Run(ctx context.Context, o Options) (*Report, error) {
	dir, err := os.MkdirTemp("", "spate-chaos-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	g := &o.Submission.Graph
	report := &Report{Topology: g.Name, Seed: o.Seed, Lossy: lossy(g)}

	o.Say("calm run: starting three nodes")
	var in input
	calm, err := on(ctx, o, filepath.Join(dir, "calm"), func(ctx context.Context, r *run) (err error) {
		in, err = r.calmly(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("the calm run: %w", err)
	}
	if report.Records = in.total(); in.cut {
		report.Notes = append(report.Notes, "An endless source had more to give. The runs are comparable only if each task reads its records in the same order.")
	}

	o.Say("run under faults, with seed %d: starting three nodes", o.Seed)
	rough, err := on(ctx, o, filepath.Join(dir, "faults"), func(ctx context.Context, r *run) error { return r.roughly(ctx, in, report) })
	if stall, ok := errors.AsType[stall](err); ok {
		if report.Stall = stall.Error(); len(report.Faults) > 0 {
			report.Faults[len(report.Faults)-1].Fatal = true
		}
		return report, nil
	} else if err != nil {
		return nil, fmt.Errorf("the run under faults, with seed %d: %w", o.Seed, err)
	}
	for i, want := range calm.tables {
		report.Results = append(report.Results, compare(want, rough.tables[i]))
	}
	for _, bolt := range calm.unseen() {
		if all, got := calm.tap.Remembered(bolt), rough.tap.Remembered(bolt); got < all {
			report.Forgetful = append(report.Forgetful, bolt)
			report.Notes = append(report.Notes, fmt.Sprintf("The faults erased the memory of %s, whose Finish then knew of only %s of its %s tuples.", bolt, commas(got), commas(all)))
		} else {
			report.Notes = append(report.Notes, fmt.Sprintf("Only the input of %s is compared. What it keeps in a plain variable is lost in a failure, and what it sends elsewhere is not seen.", bolt))
		}
	}
	return report, nil
}

// lossy returns a spout for which Spate promises no exact result, or "".
func lossy(g *meta.Graph) string {
	for _, c := range g.Components {
		if !c.Asked && (c.Spout == meta.Unreliable || c.Spout == meta.SelfReplaying && g.Exact()) {
			return c.Name
		}
	}
	return ""
}
