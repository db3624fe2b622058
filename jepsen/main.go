// Jepsen runs Spate's real processes under seeded faults, and checks its promises.
// See docs/chaos.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

// options are the flags.
type options struct {
	workload, layout, input, dir, recheck string
	seed                                  uint64
	runs, parallel, episodes, records     int
	patience, beat                        time.Duration
	mutants                               []string
	intact, short, keep, plan             bool
}

func parse(args []string) (o options, err error) {
	flags := pflag.NewFlagSet("jepsen", pflag.ContinueOnError)
	flags.StringVar(&o.workload, "workload", stateless, "stateless, exact or wordcount")
	flags.Uint64Var(&o.seed, "seed", 1, "the first seed")
	flags.IntVar(&o.runs, "runs", 1, "how many seeds to run")
	flags.StringVar(&o.layout, "layout", "", "trio (three nodes with both roles) or apart (three masters, three workers); by default odd seeds are trio")
	flags.IntVar(&o.parallel, "parallel", 3*runtime.NumCPU(), "how many runs at a time")
	flags.IntVar(&o.episodes, "episodes", 5, "episodes of faults in a run")
	flags.IntVar(&o.records, "records", 10_000, "the least number of records that a run has accepted")
	flags.DurationVar(&o.beat, "beat", 150*time.Millisecond, "the time between a source's batches")
	flags.DurationVar(&o.patience, "patience", time.Minute, "how long a healthy majority may take over anything")
	flags.StringVar(&o.input, "input", "", "the text for wordcount; by default one is made up")
	flags.StringSliceVar(&o.mutants, "mutants", nil, "switch off each of these mechanisms, or all, and require its checker to fail")
	flags.BoolVar(&o.intact, "intact", false, "play the mutants' schedules with nothing switched off, and require them to pass")
	flags.BoolVar(&o.short, "short", false, "run the fixed set that CI does")
	flags.StringVar(&o.dir, "dir", os.TempDir(), "where to put the clusters")
	flags.BoolVar(&o.keep, "keep", false, "keep the files of runs that pass, too")
	flags.BoolVar(&o.plan, "plan", false, "print the schedules, and run nothing")
	flags.StringVar(&o.recheck, "check", "", "judge a saved history.json again, and run nothing")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	switch _, known := shapes[o.layout]; {
	case flags.NArg() > 0:
		return o, fmt.Errorf("%q is not a flag", flags.Arg(0))
	case packages[o.workload] == "":
		return o, fmt.Errorf("the workload is stateless, exact or wordcount, and not %q", o.workload)
	case o.layout != "" && !known:
		return o, fmt.Errorf("the layout is trio or apart, and not %q", o.layout)
	case min(o.runs, o.parallel, o.episodes) < 1 || min(o.beat, o.patience) <= 0:
		return o, errors.New("--runs, --parallel, --episodes, --beat and --patience must be above 0")
	}
	return o, nil
}

func main() {
	o, err := parse(os.Args[1:])
	var trials []trial
	if err == nil {
		trials, err = o.trials()
	}
	if errors.Is(err, pflag.ErrHelp) {
		return
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "jepsen:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	switch {
	case o.plan:
		printPlans(os.Stdout, trials)
	case o.recheck != "":
		err = recheck(os.Stdout, o.recheck)
	default:
		err = runAll(ctx, os.Stdout, o, trials)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "jepsen:", err)
		os.Exit(1)
	}
}
