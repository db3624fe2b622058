package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/jepsen/check"
	"github.com/spate-stream/spate/jepsen/cluster"
	"github.com/spate-stream/spate/jepsen/history"
	"github.com/spate-stream/spate/jepsen/internal/workload"
)

const module = "github.com/spate-stream/spate"

// A runner runs trials side by side, and adds up what they did.
type runner struct {
	dir string

	mu              sync.Mutex
	out             io.Writer
	failed, records int
	fired, points   map[string]int
}

func runAll(ctx context.Context, out io.Writer, o options, trials []trial) error {
	dir, err := os.MkdirTemp(o.dir, "jepsen-")
	if err != nil {
		return err
	}
	r := &runner{dir: dir, out: out, fired: map[string]int{}, points: map[string]int{}}
	defer os.Remove(dir) // It stays if it holds a run.
	defer os.RemoveAll(r.binary(""))
	if err := r.build(ctx, trials); err != nil {
		return err
	}
	began := time.Now()
	var group errgroup.Group
	group.SetLimit(o.parallel)
	for i, t := range trials {
		// Starting a cluster is the costly part, so the first ones are spread out.
		if i > 0 && i < o.parallel {
			cluster.Sleep(ctx, time.Second)
		}
		group.Go(func() error { return r.judge(ctx, t) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Fprintf(out, "\n%d of %d passed in %s, with %d records accepted\n", len(trials)-r.failed, len(trials), time.Since(began).Round(time.Second), r.records)
	if len(r.fired) > 0 {
		fmt.Fprintf(out, "faults that fired: %s\ncrash points reached: %s\n", list(r.fired), list(r.points))
	}
	if r.failed > 0 {
		return fmt.Errorf("%d failed", r.failed)
	}
	return nil
}

func list(counts map[string]int) string {
	var items []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		items = append(items, fmt.Sprintf("%s %d", name, counts[name]))
	}
	return strings.Join(items, ", ")
}

func (r *runner) binary(pkg string) string { return filepath.Join(r.dir, "bin", path.Base("./"+pkg)) }

func (r *runner) build(ctx context.Context, trials []trial) error {
	wanted := map[string]bool{path.Join(module, "cmd/spate"): true}
	for _, t := range trials {
		wanted[path.Join(module, packages[t.workload])] = true
	}
	args := []string{"build", "-buildvcs=false", "-ldflags=-s -w", "-tags=chaos", "-o", r.binary("") + "/"}
	if output, err := exec.CommandContext(ctx, "go", slices.AppendSeq(args, maps.Keys(wanted))...).CombinedOutput(); err != nil {
		return fmt.Errorf("build, from inside Spate's repository: %w\n%s", err, bytes.TrimSpace(output))
	}
	return nil
}

// A result is a trial's history and verdict.
type result struct {
	dir        string
	took       time.Duration
	history    *history.History
	violations []check.Violation
	err        error
}

func (r *runner) run(ctx context.Context, t trial) result {
	began := time.Now()
	res := result{dir: filepath.Join(r.dir, t.String()), history: &history.History{}}
	cfg := workload.Config{
		Cluster: cluster.Options{Dir: res.dir, Binary: r.binary("cmd/spate"), Shape: shapes[t.layout]},
		Program: r.binary(packages[t.workload]), Schedule: t.schedule, Seed: t.seed, Patience: t.patience,
	}
	if t.mutated() {
		cfg.Cluster.Off = []fault.Mechanism{t.mutant.off}
		cfg.Patience = min(cfg.Patience, mutantPatience)
	}
	if res.err = os.RemoveAll(res.dir); res.err != nil {
		return res
	}
	h, err := workload.Run(ctx, cfg, t.load())
	if res.err, res.took = err, time.Since(began); h != nil {
		res.history = h
	}
	if err == nil {
		res.violations = check.All(h, t.effort())
	}
	return res
}

// judge runs a trial and reports it. It fails only if the harness cannot go on.
func (r *runner) judge(ctx context.Context, t trial) error {
	res := r.run(ctx, t)
	passed := res.err == nil && len(res.violations) == 0
	did := check.Measure(res.history)
	detail := fmt.Sprintf("%d faults, %d records", did.Faults, did.Records)
	if t.mutated() {
		for try := 1; try < mutantTries && t.mutant.caught(res.violations) == nil && ctx.Err() == nil; try++ {
			res = r.run(ctx, t)
		}
		caught := t.mutant.caught(res.violations)
		if passed, detail = caught != nil, fmt.Sprintf("caught by %.100s", caught); !passed {
			detail = fmt.Sprintf("not caught by %s", t.mutant.caughtBy)
		}
	}
	if ctx.Err() != nil {
		return errors.Join(ctx.Err(), os.RemoveAll(res.dir))
	}
	r.report(t, res, passed, detail)
	if passed && !t.keep {
		return os.RemoveAll(res.dir)
	}
	data, err := json.Marshal(res.history)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(res.dir, "history.json"), data, 0o600)
}

func (r *runner) report(t trial, res result, passed bool, detail string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	verdict := "ok  "
	if !passed {
		verdict = "FAIL"
		r.failed++
	}
	fmt.Fprintf(r.out, "%s %-30s %4.0fs  %s\n", verdict, t, res.took.Seconds(), detail)
	if !t.mutated() {
		r.records += check.Measure(res.history).Records
		for _, f := range res.history.Faults {
			if f.Fired {
				r.fired[cmp.Or(f.Action, string(f.Kind))]++
			}
			if f.Fired && f.Point != "" {
				r.points[f.Point]++
			}
		}
	}
	if !passed {
		if res.err != nil {
			fmt.Fprintf(r.out, "     the run could not be made: %v\n", res.err)
		}
		explain(r.out, res.history, res.violations)
		fmt.Fprintf(r.out, "     repeat it with: %s\n", t.command())
	}
	if !passed || t.keep {
		fmt.Fprintf(r.out, "     its history and logs are in %s\n", res.dir)
	}
}

// explain prints violations, and the faults by the clock that the logs use.
func explain(out io.Writer, h *history.History, violations []check.Violation) {
	for _, v := range violations {
		fmt.Fprintf(out, "     %s\n", v)
	}
	const clock = "15:04:05.000"
	for _, f := range h.Faults {
		missed := ""
		if !f.Fired {
			missed = " (did not fire)"
		}
		fmt.Fprintf(out, "       %s to %s  %s%s\n", f.Began.Format(clock), f.Healed.Format(clock), f.Fault, missed)
	}
}

func recheck(out io.Writer, file string) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var h history.History
	if err := json.Unmarshal(data, &h); err != nil {
		return fmt.Errorf("read %s: %w", file, err)
	}
	violations := check.All(&h, check.Effort{})
	if explain(out, &h, violations); len(violations) > 0 {
		return errors.New("the history breaks a promise")
	}
	return nil
}
