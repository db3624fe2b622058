package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/bench/internal/keys"
)

func stateCommand() *cobra.Command {
	var (
		options keys.Options
		names   []string
		parts   []keys.Part
	)
	cmd := &cobra.Command{
		Use:   "state",
		Short: "Measure managed state: memory, pauses, takeover, expiry, rescaling and upgrades",
		Args:  cobra.NoArgs,
	}
	cmd.Flags().StringSliceVar(&names, "parts", nil, "any of large, expiry and change (default: all)")
	cmd.Flags().Uint64Var(&options.Keys, "keys", 10_000_000, "the `number` of keys")
	cmd.Flags().Uint64Var(&options.Rate, "rate", 100_000, "the load, in `records` a second")
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		if options.Keys < 1000 || options.Rate < 1000 {
			return errors.New("--keys and --rate must be at least 1000")
		}
		parts, err = choose(keys.Parts(), func(p keys.Part) string { return p.Name }, names)
		return err
	}
	cmd.RunE = measuring(func(ctx context.Context, dir string) error {
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
		fmt.Fprintln(table, "PART\tMEASURE\tRESULT\tTARGET")
		var missed, failed error
		for _, p := range parts {
			fmt.Fprintln(os.Stderr, "running", p.Name)
			results, err := p.Run(ctx, dir, options)
			failed = errors.Join(failed, err)
			for _, r := range results {
				verdict := "met"
				if r.Missed() {
					verdict, missed = "MISSED", errMissed
				}
				fmt.Fprintf(table, "%s\t%s\t%.2f %s\t%g %s\n", p.Name, r.Name, r.Value, r.Unit, r.Target, verdict)
			}
		}
		return errors.Join(failed, missed, table.Flush())
	})
	return cmd
}
