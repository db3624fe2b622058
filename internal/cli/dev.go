package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/internal/dev"
	"github.com/spate-stream/spate/internal/ui"
)

const defaultDevDir = ".spate"

func (a *app) dev() *cobra.Command {
	cmd := group("dev", "Run a cluster of real processes on this machine", a.devUp(), a.devStart(), a.devDown())
	cmd.Example = "  spate dev up --dir /tmp/c\n  spate dev start worker-2 --dir /tmp/c\n  spate dev down --dir /tmp/c"
	return cmd
}

func (a *app) devUp() *cobra.Command {
	var o dev.Options
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Start a dev cluster, or resume one",
		Long: `Start a cluster on free loopback ports, or resume the one in the folder, and
return when it is ready. It writes DIR/context.yaml, and becomes the cluster
that other commands use unless they are given another.`,
		Example: "  spate dev up --dir /tmp/c\n  spate dev up --dir /tmp/trio --nodes 3",
		Args:    positional(),
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Dir, "dir", defaultDevDir, "the cluster's `folder`")
	masters := flags.Int("masters", dev.DefaultShape.Masters, "the `number` of master nodes: 1, 3 or 5")
	workers := flags.Int("workers", dev.DefaultShape.Workers, "the `number` of worker nodes")
	nodes := flags.Int("nodes", 0, "instead, the `number` of nodes with both roles; past the third they only work")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		separate := flags.Changed("masters") || flags.Changed("workers")
		if separate {
			o.Shape.Masters, o.Shape.Workers = *masters, *workers
		}
		if o.Shape.Nodes = *nodes; separate || flags.Changed("nodes") {
			return o.Shape.Check()
		}
		return nil
	}
	cmd.RunE = action(func(ctx context.Context, _ []string) error {
		cluster, err := dev.Up(ctx, o)
		if err != nil {
			return err
		}
		c, err := cluster.Client()
		if err != nil {
			return err
		}
		defer c.Close()
		status, err := c.Status(ctx, "")
		if err != nil {
			return err
		}
		link, err := ui.Link(ctx, c)
		if err != nil {
			return err
		}
		a.print("cluster %s is ready; its context is %s\nWeb UI: %s\n", status.Cluster, cluster.ContextPath(), link)
		if err := rememberDev(cluster.Dir()); err != nil {
			a.say("warning: other commands will need --context, since this cluster could not be noted as the last started: %v", err)
		}
		return a.printNodes(status)
	})
	return cmd
}

// withDev returns a command's body that works on an existing dev cluster.
func withDev(cmd *cobra.Command, body func(context.Context, *dev.Cluster, []string) error) *cobra.Command {
	dir := cmd.Flags().String("dir", "", "the cluster's `folder` (default: that of the dev cluster last started)")
	cmd.RunE = action(func(ctx context.Context, args []string) error {
		if cmd.Flags().Changed("dir") && *dir == "" {
			return usagef("--dir is empty")
		}
		cluster, err := dev.Open(dev.Options{Dir: cmp.Or(*dir, lastDev(), defaultDevDir)})
		if err != nil {
			return err
		}
		return body(ctx, cluster, args)
	})
	return cmd
}

func (a *app) devStart() *cobra.Command {
	return withDev(&cobra.Command{
		Use:     "start NODE",
		Short:   "Start a stopped node again",
		Long:    "Start a stopped node again. If its data was deleted, it joins anew under its old name.",
		Example: "  spate dev start worker-2 --dir /tmp/c",
		Args:    positional("NODE"),
	}, func(ctx context.Context, cluster *dev.Cluster, args []string) error {
		name := args[0]
		a.say("dev cluster in %s", cluster.Dir())
		if err := cluster.Start(ctx, name); err != nil {
			return err
		}
		if !cluster.HasQuorum() {
			a.print("%s is started, and waits for a majority of the masters", name)
			return nil
		}
		if err := cluster.AwaitReady(ctx, name); err != nil {
			return err
		}
		a.print("%s is ready", name)
		return nil
	})
}

func (a *app) devDown() *cobra.Command {
	return withDev(&cobra.Command{
		Use:     "down",
		Short:   "Stop every node, and keep the data",
		Example: "  spate dev down --dir /tmp/c",
		Args:    positional(),
	}, func(_ context.Context, cluster *dev.Cluster, _ []string) error {
		a.say("dev cluster in %s", cluster.Dir())
		if err := cluster.Down(); err != nil {
			return err
		}
		a.print("stopped; resume with: spate dev up --dir %s", shellQuote(cluster.Dir()))
		return nil
	})
}
