package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
)

func (a *app) rebalance() *cobra.Command {
	var r client.Rebalance
	var executors []string
	cmd := &cobra.Command{
		Use:   "rebalance NAME [BOLT=TASKS ...]",
		Short: "Change a topology's workers, or the tasks of its bolts",
		Long: `Change the number of a topology's workers or of its bolts' tasks, and spread the
workers over the live nodes, so that one which has joined takes a share. Managed
state follows its keys. Spouts, and bolts with keyless state, keep their tasks.`,
		Example: "  spate rebalance wordcount count=7\n  spate rebalance orders --workers 6\n  spate rebalance orders -n 5 -e total=10",
		Args: func(cmd *cobra.Command, args []string) (err error) {
			if err := positional("NAME")(cmd, args[:min(len(args), 1)]); err != nil {
				return err
			}
			if cmd.Flags().Changed("workers") && (r.Workers < 1 || r.Workers > meta.MaxTasks) {
				return fmt.Errorf("--workers must be from 1 to %d", meta.MaxTasks)
			}
			r.Tasks, err = parseTasks(slices.Concat(args[1:], executors))
			return err
		},
		RunE: a.changing(func(ctx context.Context, c *client.Client, args []string) error {
			outcome, err := c.Rebalance(ctx, args[0], r)
			if err != nil {
				return err
			}
			if t := outcome.Topology; outcome.Changed {
				a.print("rebalanced %s: %s", t.Name, count(t.Slots, "worker"))
				a.warnUnlessStarted(ctx, c, t.Name)
			} else {
				a.print("%s is unchanged: it already runs so", t.Name)
			}
			return nil
		}),
	}
	cmd.Flags().IntVarP(&r.Workers, "workers", "n", 0, "the `number` of worker processes (default: as last chosen, or one for each worker node)")
	cmd.Flags().StringArrayVarP(&executors, "executors", "e", nil, "Storm's way to give `BOLT=TASKS`")
	return cmd
}

func parseTasks(args []string) (map[string]int, error) {
	tasks := make(map[string]int)
	for _, arg := range args {
		bolt, text, _ := strings.Cut(arg, "=")
		n, err := strconv.Atoi(text)
		if err != nil || bolt == "" || n < 1 {
			return nil, fmt.Errorf("%q is not a bolt with a number of tasks, such as count=4", arg)
		}
		if _, twice := tasks[bolt]; twice {
			return nil, fmt.Errorf("%s is given twice", bolt)
		}
		tasks[bolt] = n
	}
	return tasks, nil
}

func (a *app) rollback() *cobra.Command {
	return &cobra.Command{
		Use:   "rollback NAME",
		Short: "Return to the code and checkpoint from before the last upgrade",
		Long: `Return a topology to the code and checkpoint from before its last upgrade, and
process again all that it has accepted since. What sinks have written stays written.

This works for an hour after the upgrade, or until the records since then fill half
of the topology's disk limit. After that the command says why it cannot.`,
		Example: "  spate rollback orders",
		Args:    positional("NAME"),
		RunE: a.changing(func(ctx context.Context, c *client.Client, args []string) error {
			outcome, err := c.Rollback(ctx, args[0])
			if err != nil {
				return err
			}
			if t := outcome.Topology; outcome.Changed {
				a.print("rolled back %s to code %.12s", t.Name, t.Code)
				a.warnUnlessStarted(ctx, c, t.Name)
			} else {
				a.print("%s was already rolled back, to code %.12s", t.Name, t.Code)
			}
			return nil
		}),
	}
}

// awaitUpgrade fails if the upgrade fails its trial.
func (a *app) awaitUpgrade(ctx context.Context, c *client.Client, upgraded client.Topology) error {
	a.say("upgrading %s to code %.12s; it is rolled back if it fails to start", upgraded.Name, upgraded.Code)
	t, err := c.AwaitUpgrade(ctx, upgraded.Name)
	switch {
	case err != nil:
		return fmt.Errorf("the upgrade was made, but its start could not be watched; see `spate status %s`: %w", upgraded.Name, err)
	case t.Upgrade.State == client.RolledBack:
		return fmt.Errorf("the upgrade of %s was rolled back, and it runs code %.12s again: %s\nSee: spate logs %[1]s", t.Name, t.Code, t.Upgrade.Reason)
	case t.Upgrade.Reason != "" && !t.Upgrade.RollbackUntil.IsZero():
		return fmt.Errorf("the upgrade of %s failed after it had committed records, so it was not rolled back: %s\nUndo it with: spate rollback %[1]s", t.Name, t.Upgrade.Reason)
	}
	a.print("upgraded %s: %s, code %.12s", t.Name, count(upgraded.Slots, "worker"), upgraded.Code)
	return nil
}

// describeUpgrade returns "" if there has been none.
func describeUpgrade(u client.Upgrade) string {
	switch {
	case u.State == "":
		return ""
	case u.State == client.OnTrial:
		return "starting, and rolled back if that fails"
	case u.State == client.RolledBack:
		return "rolled back, because " + u.Reason
	case u.RollbackUntil.IsZero():
		return "can no longer be rolled back, because " + u.Reason
	}
	until := "can be rolled back until " + u.RollbackUntil.Local().Format("15:04:05")
	if u.Reason != "" {
		return until + "; it failed its trial, because " + u.Reason
	}
	return until
}
