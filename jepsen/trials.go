package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spate-stream/spate/internal/dev"
	"github.com/spate-stream/spate/jepsen/check"
	"github.com/spate-stream/spate/jepsen/internal/workload"
	"github.com/spate-stream/spate/jepsen/schedule"
)

// The workloads and the layouts.
const (
	stateless, exact, wordcount = "stateless", "exact", "wordcount"
	trio, apart                 = "trio", "apart"
)

var (
	packages = map[string]string{stateless: "jepsen/internal/cmd/subject", exact: "jepsen/internal/cmd/subject", wordcount: "examples/wordcount"}
	shapes   = map[string]dev.Shape{trio: {Nodes: 3}, apart: {Masters: 3, Workers: 3}}
)

// A trial is one run: options with one seed and one layout, and perhaps a mutant.
type trial struct {
	options
	mutant *mutant
}

func (o options) trial(workload string, seed uint64) trial {
	o.workload, o.seed, o.layout = workload, seed, cmp.Or(o.layout, []string{apart, trio}[seed%2])
	return trial{options: o}
}

func (o options) trials() (trials []trial, err error) {
	switch {
	case o.short:
		trials = []trial{o.trial(exact, 1), o.trial(exact, 2), o.trial(stateless, 3), o.trial(stateless, 4)}
	case len(o.mutants) == 0:
		for i := range uint64(o.runs) {
			trials = append(trials, o.trial(o.workload, o.seed+i))
		}
	}
	for _, name := range o.mutants {
		before := len(trials)
		for _, m := range mutants {
			if name == "all" || name == string(m.off) {
				t := o.trial(m.workload, o.seed)
				t.layout, t.records, t.mutant = trio, 0, &m
				trials = append(trials, t)
			}
		}
		if len(trials) == before {
			return nil, fmt.Errorf("no mutant switches off %q", name)
		}
	}
	return trials, nil
}

func (t trial) mutated() bool { return t.mutant != nil && !t.intact }

// String is also the name of the trial's folder.
func (t trial) String() string {
	if t.mutated() {
		return fmt.Sprintf("%s-without-%s", t.workload, t.mutant.off)
	} else if t.mutant != nil {
		return fmt.Sprintf("%s-with-%s", t.workload, t.mutant.off)
	}
	return fmt.Sprintf("%s-%s-%d", t.workload, t.layout, t.seed)
}

// command repeats the trial.
func (t trial) command() string {
	if t.mutant != nil {
		return fmt.Sprintf("go run ./jepsen --mutants %s --intact=%t", t.mutant.off, t.intact)
	}
	command := fmt.Sprintf("go run ./jepsen --workload %s --seed %d --layout %s --episodes %d --records %d --beat %s", t.workload, t.seed, t.layout, t.episodes, t.records, t.beat)
	if t.input != "" {
		command += fmt.Sprintf(" --input %q", t.input)
	}
	return command
}

func (t trial) schedule(masters, workers []string) schedule.Schedule {
	if t.mutant != nil {
		return t.mutant.schedule
	}
	o := schedule.Options{Masters: masters, Workers: workers, Episodes: t.episodes, Actions: workload.Actions}
	switch t.workload {
	case wordcount:
		return schedule.Deaths(t.seed, o)
	case exact:
		o.Exact, o.Certain = true, 2
	}
	return schedule.Draw(t.seed, o)
}

func (t trial) load() workload.Workload {
	load := workload.Load{Records: t.records, Beat: t.beat}
	switch t.workload {
	case wordcount:
		return workload.WordCount(t.input)
	case exact:
		return workload.Exact(load)
	}
	return workload.Stateless(load)
}

func (t trial) effort() check.Effort {
	switch {
	case t.mutant != nil:
		return t.mutant.effort()
	case t.workload == wordcount:
		return check.Effort{Faults: min(t.episodes, 2), Kinds: min(t.episodes, 2)}
	}
	return check.Effort{Faults: min(t.episodes, 5), Kinds: min(t.episodes, 3), Records: t.records}
}

func printPlans(out io.Writer, trials []trial) {
	for _, t := range trials {
		masters, workers := []string{"master-1", "master-2", "master-3"}, []string{"worker-1", "worker-2", "worker-3"}
		if t.layout == trio {
			masters, workers = everyone, everyone
		}
		s := t.schedule(masters, workers)
		fmt.Fprintln(out, t)
		for _, f := range s.Opening {
			fmt.Fprintf(out, "  %s, while deploying\n", f)
		}
		for _, e := range s.Episodes {
			fmt.Fprintf(out, "  %s\n", e)
		}
		for _, f := range s.Lasting {
			fmt.Fprintf(out, "  %s, for good\n", f)
		}
	}
}
