package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/internal/demo"
	"github.com/spate-stream/spate/internal/dev"
)

func (a *app) demo() *cobra.Command {
	var limit duration
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a live topology on a throwaway cluster, and break it",
		Long: `Start a throwaway cluster of three masters and three workers, deploy a live
topology, and show its ledger and results. Kill any process to see it carry on.
Ctrl-C stops the cluster and deletes its files.`,
		Example: "  spate demo\n  spate demo --duration 30s",
		Args:    positional(),
	}
	cmd.Flags().Var(&limit, "duration", "stop by itself once the topology has run this long")
	cmd.RunE = action(func(ctx context.Context, _ []string) error {
		// A closed terminal or pipe must clean up too.
		ctx, release := signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGPIPE)
		defer release()
		dir, err := os.MkdirTemp("", "spate-demo-")
		if err != nil {
			return err
		}
		if err = a.showDemo(ctx, dir, time.Duration(limit)); ctx.Err() != nil {
			err = nil
		}
		if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
			return err
		}
		a.say("The cluster is stopped, and its files are deleted.")
		return nil
	})
	return cmd
}

func (a *app) showDemo(ctx context.Context, dir string, limit time.Duration) (err error) {
	a.say("Starting three masters and three workers in %s", dir)
	cluster, err := dev.Up(ctx, dev.Options{Dir: dir, Attached: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Down()) }()
	c, err := cluster.Client()
	if err != nil {
		return err
	}
	defer c.Close()
	if err := demo.Deploy(ctx, c); err != nil {
		return err
	}
	if problem := watchStart(ctx, c, demo.Name); problem != "" {
		return errors.New(problem)
	}
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	return demo.Show(ctx, cluster, c, a.stdout)
}
