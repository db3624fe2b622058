package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/client"
)

func timeoutFlag(cmd *cobra.Command, value time.Duration, usage string) *time.Duration {
	cmd.Flags().Var((*duration)(&value), "timeout", usage)
	return &value
}

// bullets puts each item on a line of its own, after a colon.
func bullets(items []string) string {
	var b strings.Builder
	for _, item := range items {
		b.WriteString("\n  " + oneLine(item))
	}
	return ":" + b.String()
}

func describeLedger(l client.Ledger) string {
	text := fmt.Sprintf("%s accepted, %s completed, %s in flight, %s dead-lettered",
		number(l.Accepted), number(l.Completed), number(l.InFlight), number(l.DeadLettered))
	if l.Late > 0 {
		text += "; " + number(l.Late) + " late"
	}
	return text
}

func (a *app) wait() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait NAME",
		Short: "Wait until all that a topology accepted is processed",
		Long: `Wait until all that a topology has accepted is processed and committed, and its
bounded input is done. If time runs out, fail and say what is left.`,
		Example: "  spate wait wordcount --timeout 5m",
		Args:    positional("NAME"),
	}
	timeout := timeoutFlag(cmd, time.Minute, "how long to wait")
	cmd.RunE = a.reading(func(ctx context.Context, c *client.Client, args []string) error {
		waited, err := c.Wait(ctx, args[0], *timeout)
		if err != nil {
			return err
		}
		if !waited.Done {
			return fmt.Errorf("%s is not done after %s (%s)%s", args[0], timeout, describeLedger(waited.Ledger), bullets(waited.Pending))
		}
		a.print("%s: %s", args[0], describeLedger(waited.Ledger))
		return nil
	})
	return cmd
}

func (a *app) printState(name string, changed bool, state client.State) {
	if changed {
		a.print("%s is %s", name, state)
	} else {
		a.print("%s was already %s", name, state)
	}
}

func (a *app) activate() *cobra.Command {
	return &cobra.Command{
		Use:     "activate NAME",
		Short:   "Let a topology's spouts take records again",
		Example: "  spate activate orders",
		Args:    positional("NAME"),
		RunE: a.changing(func(ctx context.Context, c *client.Client, args []string) error {
			outcome, err := c.Activate(ctx, args[0])
			if err == nil {
				a.printState(args[0], outcome.Changed, outcome.Topology.State)
			}
			return err
		}),
	}
}

func (a *app) deactivate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "deactivate NAME",
		Short: "Pause a topology's spouts, and drain it",
		Long: `Pause a topology's spouts, and wait for the records that they accepted to be
processed. Its workers keep running. If time runs out the command fails, but the
spouts stay paused.`,
		Example: "  spate deactivate orders --timeout 2m",
		Args:    positional("NAME"),
	}
	timeout := timeoutFlag(cmd, client.DefaultDrainTimeout, "how long to wait for the drain")
	cmd.RunE = a.changing(func(ctx context.Context, c *client.Client, args []string) error {
		outcome, err := c.Deactivate(ctx, args[0], *timeout)
		if err != nil {
			return err
		}
		if len(outcome.Pending) > 0 {
			return fmt.Errorf("%s is paused, but has not drained after %s%s", args[0], timeout, bullets(outcome.Pending))
		}
		a.printState(args[0], outcome.Changed, outcome.Topology.State)
		return nil
	})
	return cmd
}

func (a *app) kill() *cobra.Command {
	var purge, yes bool
	cmd := &cobra.Command{
		Use:   "kill NAME",
		Short: "Drain a topology and stop its workers",
		Long: `Drain a topology and stop its workers. Its state, logs and dead letters are
kept, and the next submit under its name goes on from them, unless --purge is given.`,
		Example: "  spate kill orders\n  spate kill orders --purge --yes",
		Args:    positional("NAME"),
	}
	cmd.Flags().BoolVar(&purge, "purge", false, "also delete its state, logs and dead letters, after asking")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	timeout := timeoutFlag(cmd, client.DefaultDrainTimeout, "how long to wait for the drain")
	cmd.RunE = a.changing(func(ctx context.Context, c *client.Client, args []string) error {
		name := args[0]
		if purge {
			return a.purge(ctx, c, name, *timeout, yes)
		}
		outcome, err := c.Kill(ctx, name, *timeout)
		if err != nil {
			return err
		}
		if len(outcome.Pending) > 0 {
			a.say("warning: it had not drained after %s, so the next submit replays the rest%s", timeout, bullets(outcome.Pending))
		}
		a.printState(name, outcome.Changed, client.Killed)
		return nil
	})
	return cmd
}

func (a *app) purge(ctx context.Context, c *client.Client, name string, timeout time.Duration, yes bool) error {
	if !yes {
		if err := a.confirm(ctx, "Delete the state, logs and dead letters of "+name+" for good?"); err != nil {
			return err
		}
	}
	outcome, err := c.Purge(ctx, name, timeout)
	if err != nil {
		return err
	}
	if len(outcome.Pending) > 0 {
		a.say("warning: it had not drained after %s%s", timeout, bullets(outcome.Pending))
	}
	if outcome.Changed {
		a.print("%s is purged", name)
	} else {
		a.print("there is no topology %s to purge", name)
	}
	return nil
}
