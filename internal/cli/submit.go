package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/program"
)

// startPatience is how long submit watches the workers start.
const startPatience = 10 * time.Second

func (a *app) submit() *cobra.Command {
	var s client.Submission
	cmd := &cobra.Command{
		Use:   "submit TARGET [-- ARGS]",
		Short: "Deploy a topology, or upgrade the one of that name",
		Long: `Deploy a topology. Once the masters have it, the command succeeds; it then watches
the workers start, and warns if they do not.

Under the name of a running topology this is an upgrade, which keeps state, logs and
positions. One that would orphan any of them is refused before anything stops. One
that fails to start is rolled back, and the command fails.

` + targetHelp,
		Example: `  spate submit ./examples/wordcount -- --input book.txt --output counts.tsv
  spate submit ./bin/orders --name orders-eu --workers 6`,
		Args: targetAndArgs,
	}
	cmd.Flags().StringVar(&s.Name, "name", "", "the topology's `name` (default: the one that the program gives)")
	cmd.Flags().IntVar(&s.Workers, "workers", 0, "the `number` of worker processes (default: the program's, or one for each worker node)")
	cmd.Flags().StringSliceVar(&s.Drop, "drop", nil, "a `component` whose state or unprocessed records may go if they no longer fit")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if cmd.Flags().Changed("workers") && (s.Workers < 1 || s.Workers > meta.MaxTasks) {
			return fmt.Errorf("--workers must be from 1 to %d", meta.MaxTasks)
		}
		if cmd.Flags().Changed("name") {
			return meta.CheckName(s.Name)
		}
		return nil
	}
	cmd.RunE = a.changing(func(ctx context.Context, c *client.Client, args []string) error {
		s.Args = args[1:]
		outcome, err := a.deploy(ctx, c, args[0], s)
		if err != nil {
			return err
		}
		t := outcome.Topology
		switch {
		case t.Upgrade.State == client.OnTrial:
			if err := a.awaitUpgrade(ctx, c, t); err != nil {
				return err
			}
		case outcome.Changed:
			a.print("submitted %s: %s, code %.12s", t.Name, count(t.Slots, "worker"), t.Code)
		default:
			a.print("%s is unchanged: it already runs this code with these arguments", t.Name)
		}
		a.warnUnlessStarted(ctx, c, t.Name)
		return nil
	})
	return hintAtDash(cmd)
}

func (a *app) deploy(ctx context.Context, c *client.Client, target string, s client.Submission) (none client.Outcome, err error) {
	status, err := c.Status(ctx, "")
	if err != nil {
		return none, err
	}
	platform, err := workerPlatform(status.Nodes)
	if err != nil {
		return none, err
	}
	if s.Dir, err = os.Getwd(); err != nil {
		return none, err
	}
	p, err := a.openProgram(ctx, target)
	if err != nil {
		return none, err
	}
	defer p.Close()
	d, err := p.Describe(ctx, s.Args)
	if err != nil {
		return none, err
	}
	s.Protocol, s.Graph = d.Protocol, d.Graph
	path, err := p.For(ctx, platform)
	if err != nil {
		return none, err
	}
	if s.Code, err = a.upload(ctx, c, path); err != nil {
		return none, fmt.Errorf("upload the program: %w", err)
	}
	outcome, err := c.Submit(ctx, s)
	if client.CodeOf(err) == client.Unknown {
		a.say("The submit may have taken effect. Repeating it is harmless.")
	}
	return outcome, err
}

// workerPlatform returns what a program must be built for.
func workerPlatform(nodes []client.Node) (string, error) {
	var platforms []string
	for _, n := range nodes {
		if slices.Contains(n.Roles, client.RoleWorker) && n.Platform != "" && !slices.Contains(platforms, n.Platform) {
			platforms = append(platforms, n.Platform)
		}
	}
	switch len(platforms) {
	case 0:
		return program.Native, nil
	case 1:
		return platforms[0], nil
	}
	return "", fmt.Errorf("the worker nodes run %s, and a program is built for one platform; remove the nodes of all but one", strings.Join(platforms, " and "))
}

func (a *app) warnUnlessStarted(ctx context.Context, c *client.Client, name string) {
	if problem := watchStart(ctx, c, name); problem != "" {
		a.say("warning: %s\nSee: spate status %s, and spate logs %[2]s", problem, name)
	}
}

// watchStart returns "" once every worker is ready, or else what is wrong.
func watchStart(ctx context.Context, c *client.Client, name string) string {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	problem := "its workers could not be seen to start"
	for {
		if status, err := c.Status(ctx, name); err == nil && !status.Stale && len(status.Topologies) == 1 {
			workers := status.Topologies[0].Workers
			waiting := slices.IndexFunc(workers, func(w client.Worker) bool { return !w.Ready })
			if waiting < 0 {
				return ""
			}
			for _, w := range workers {
				if !w.Ready && w.LastExit != "" {
					return fmt.Sprintf("worker %d on %s: %s", w.Slot, w.Node, exitReason(w))
				}
			}
			if problem = fmt.Sprintf("worker %d is not ready yet", workers[waiting].Slot); workers[waiting].Node == "" {
				problem = "no worker node can take the topology yet"
			}
		}
		select {
		case <-ctx.Done():
			return problem
		case <-time.After(25 * time.Millisecond):
		}
	}
}
