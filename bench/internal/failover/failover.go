// Package failover times how long a cluster under load takes to get over a fault.
package failover

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spate-stream/spate/bench/internal/probe"
	"github.com/spate-stream/spate/bench/internal/rig"
	"github.com/spate-stream/spate/internal/dev"
	"github.com/spate-stream/spate/internal/fault"
)

const (
	// The load runs for settle and a random part of as much again, so that faults
	// fall at any point between checkpoints and between probes of the nodes.
	settle = 1500 * time.Millisecond
	// chaosRate bounds the load on a chaos build, which copies a log file at each sync.
	chaosRate = 5000
)

// A Measure is a time that a fault is judged by.
type Measure struct {
	Name   string
	Target time.Duration
}

// A Fault is one way to hurt a cluster.
type Fault struct {
	Name     string
	Measures []Measure

	apart bool // it needs masters that are not workers
	chaos bool // it needs the network faults of the chaos build
	// try returns a time for each measure, and leaves every node running.
	try func(context.Context, *trial) ([]time.Duration, error)
}

// Options say how faults are tried.
type Options struct {
	Tries int
	// Rate is the load, in records a second.
	Rate int
	// Apart puts masters and workers on separate nodes for every fault.
	Apart bool
	// Exact gives the topology managed state, so that a fault rewinds it.
	Exact bool
}

// A Result is one measure of one fault, over all its tries.
type Result struct {
	Fault string
	Measure
	Shape dev.Shape
	Rate  int
	Times []time.Duration
}

// Missed reports whether the worst try was over the target.
func (r Result) Missed() bool { return slices.Max(r.Times) > r.Target }

// A trial is one try of a fault, on a probe that has not seen one before.
type trial struct {
	number  int
	cluster *rig.Cluster
	faults  fault.Folder
	run     *probe.Run
	before  probe.Status
	victim  string // set by the fault
}

// Run tries the fault again and again on one new cluster, whose files go under dir.
func (f Fault) Run(ctx context.Context, dir string, o Options, progress io.Writer) (results []Result, err error) {
	options := dev.Options{Dir: dir, Shape: dev.Shape{Nodes: 3}}
	if f.apart || o.Apart {
		options.Shape = dev.DefaultShape
	}
	var (
		tags   string
		faults fault.Folder
	)
	if f.chaos {
		if faults, err = fault.NewFolder(filepath.Join(dir, "faults-"+f.Name)); err != nil {
			return nil, err
		}
		tags, o.Rate = "chaos", min(o.Rate, chaosRate)
		options.OwnIPs, options.Env = true, func(n dev.Node) []string { return faults.Env(n.Name) }
	}
	program, err := rig.Build(ctx, dir, probe.Package, tags)
	if err != nil {
		return nil, err
	}
	cluster, err := rig.Up(ctx, options, tags)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()

	for _, m := range f.Measures {
		results = append(results, Result{Fault: f.Name, Measure: m, Shape: options.Shape, Rate: o.Rate})
	}
	for number := range o.Tries {
		t := &trial{number: number, cluster: cluster, faults: faults}
		times, err := t.measure(ctx, f, program, probe.Config{Rate: o.Rate, Exact: o.Exact})
		if err != nil {
			return nil, fmt.Errorf("%s, try %d: %w", f.Name, number+1, err)
		}
		for i, took := range times {
			fmt.Fprintf(progress, "%s, try %d of %d (%s): %s: %s\n", f.Name, number+1, o.Tries, t.victim, f.Measures[i].Name, seconds(took))
			results[i].Times = append(results[i].Times, took)
		}
	}
	return results, nil
}

// measure submits the probe anew, since slots do not move back to a node that returns.
func (t *trial) measure(ctx context.Context, f Fault, program string, load probe.Config) (times []time.Duration, err error) {
	if t.run, err = probe.Start(ctx, t.cluster, program, load); err != nil {
		return nil, err
	}
	defer t.run.Close()
	if err := rig.Sleep(ctx, settle+rand.N(settle)); err != nil {
		return nil, err
	}
	if t.before, err = t.run.AwaitReady(ctx); err != nil {
		return nil, err
	}
	if err := t.before.Spread(); err != nil {
		return nil, err
	}
	if times, err = f.try(ctx, t); err != nil {
		return nil, err
	}
	if err := t.cluster.AwaitReady(ctx); err != nil {
		return nil, err
	}
	if _, err := t.run.Drain(ctx); err != nil {
		return nil, err
	}
	return times, t.run.Purge(ctx)
}

// Print writes a table of the results.
func Print(w io.Writer, results []Result) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "FAULT\tCLUSTER\tRECORDS/S\tMEASURE\tTRIES\tBEST\tWORST\tTARGET")
	for _, r := range results {
		verdict := "met"
		if r.Missed() {
			verdict = "MISSED"
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%d\t%s\t%s\t%g s %s\n", r.Fault, r.Shape, r.Rate, r.Name, len(r.Times),
			seconds(slices.Min(r.Times)), seconds(slices.Max(r.Times)), r.Target.Seconds(), verdict)
	}
	return table.Flush()
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.3f s", d.Seconds()) }
