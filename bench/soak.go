package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/bench/internal/soak"
	"github.com/spate-stream/spate/topology"
)

func soakCommand() *cobra.Command {
	var (
		l     soak.Lengths
		names []string
		parts []soak.Part
	)
	cmd := &cobra.Command{
		Use:   "soak",
		Short: "Check that long strains cause no failover, replay or growth",
		Args:  cobra.NoArgs,
	}
	cmd.Flags().StringSliceVar(&names, "parts", nil, "any of saturate, outage, overload and blocked (default: all)")
	cmd.Flags().DurationVar(&l.Saturate, "saturate", 10*time.Minute, "how long every core is saturated")
	cmd.Flags().DurationVar(&l.Outage, "outage", time.Minute, "how long every master is down")
	cmd.Flags().DurationVar(&l.Overload, "overload", 2*time.Minute, "how long five times too much is offered")
	cmd.Flags().DurationVar(&l.Timeout, "timeout", topology.DefaultTimeout, "the message timeout; the sink is blocked for three")
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		if min(l.Saturate, l.Outage, l.Overload, l.Timeout) < time.Second {
			return errors.New("each duration must be at least 1s")
		}
		parts, err = choose(soak.Parts(l), func(p soak.Part) string { return p.Name }, names)
		return err
	}
	cmd.RunE = measuring(func(ctx context.Context, dir string) (missed error) {
		for _, p := range parts {
			fmt.Fprintf(os.Stderr, "running %s for %s\n", p.Name, p.Length)
			measured, err := p.Run(ctx, dir)
			switch {
			case ctx.Err() != nil:
				return ctx.Err()
			case err != nil:
				missed = errMissed
				fmt.Printf("%s, %s: FAILED: %v\n", p.Name, p.Length, err)
			default:
				fmt.Printf("%s, %s: passed\n", p.Name, p.Length)
			}
			if measured != "" {
				fmt.Printf("  %s\n", measured)
			}
		}
		return missed
	})
	return cmd
}
