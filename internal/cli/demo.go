package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/demo"
	"github.com/spate-stream/spate/internal/dev"
	"github.com/spate-stream/spate/internal/ui"
)

func (a *app) demo() *cobra.Command {
	var limit duration
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch live click analytics stay exact while you kill nodes",
		Long: `Start a throwaway cluster of three nodes, and count made-up clicks on it. Each
committed total is checked against the generator's own, and a wrong one is a failure.

Press l to kill the leader, n to kill another node, and q to finish. Without a
terminal it prints a row a second, and the processes to kill. Ctrl-C stops the
cluster and deletes its files.`,
		Example: "  spate demo\n  spate demo --duration 30s",
		Args:    positional(),
	}
	cmd.Flags().Var(&limit, "duration", "finish by itself after this long")
	cmd.RunE = action(func(ctx context.Context, _ []string) error {
		// A closed terminal or pipe must clean up too. SIGPIPE also comes from the socket
		// of a killed node, so it is only disarmed, and the show ends at a failed write.
		ctx, release := signal.NotifyContext(ctx, syscall.SIGHUP)
		defer release()
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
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
	a.say("Starting three nodes in %s", dir)
	cluster, err := dev.Up(ctx, dev.Options{Dir: dir, Shape: dev.Shape{Nodes: 3}, Attached: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Down()) }()
	c, err := cluster.Client()
	if err != nil {
		return err
	}
	defer c.Close()
	file := filepath.Join(dir, "clicks.yaml")
	if err := os.WriteFile(file, demo.Pipeline, 0o600); err != nil {
		return err
	}
	if _, err := a.deploy(ctx, c, file, client.Submission{}); err != nil {
		return err
	}
	link, err := ui.Link(ctx, c)
	if err != nil {
		return err
	}
	return demo.Show{Cluster: cluster, Client: c, Link: link, Duration: limit, In: os.Stdin, Out: os.Stdout}.Run(ctx)
}
