package main

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/bench/internal/failover"
)

func failoverCommand() *cobra.Command {
	var (
		options failover.Options
		names   []string
		faults  []failover.Fault
	)
	cmd := &cobra.Command{
		Use:   "failover",
		Short: "Time the recovery from each fault, under load",
		Args:  cobra.NoArgs,
	}
	cmd.Flags().StringSliceVar(&names, "faults", nil, "any of leader, worker, kill, freeze and cut (default: all)")
	cmd.Flags().IntVar(&options.Tries, "tries", 10, "tries of each fault, of which the worst counts")
	cmd.Flags().IntVar(&options.Rate, "rate", 50_000, "the load, in `records` a second")
	cmd.Flags().BoolVar(&options.Exact, "exact", false, "count the records in managed state, so that each fault rewinds the topology")
	cmd.Flags().BoolVar(&options.Apart, "apart", false, "use three masters and three workers for every fault, not three nodes with both roles")
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		if options.Tries < 1 || options.Rate < 1000 {
			return errors.New("--tries must be at least 1, and --rate at least 1000")
		}
		faults, err = choose(failover.Faults(), func(f failover.Fault) string { return f.Name }, names)
		return err
	}
	cmd.RunE = measuring(func(ctx context.Context, dir string) error {
		var all []failover.Result
		var errs []error
		for _, f := range faults {
			results, err := f.Run(ctx, dir, options, os.Stderr)
			all, errs = append(all, results...), append(errs, err)
		}
		if slices.ContainsFunc(all, failover.Result.Missed) {
			errs = append(errs, errMissed)
		}
		return errors.Join(append(errs, failover.Print(os.Stdout, all))...)
	})
	return cmd
}
