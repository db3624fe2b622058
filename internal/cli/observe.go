package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/profile"
)

func (a *app) why() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why NAME",
		Short: "Say what holds a topology back, and what to do about it",
		Long: `Say what holds a topology back: the task, the cause and the remedy. Tasks that
only wait for others are left out. Without a quorum of masters it still answers,
marked as stale. It exits with 0 whatever it finds.`,
		Example: "  spate why orders\n  spate why orders --json | jq -r .health",
		Args:    positional("NAME"),
	}
	asJSON := cmd.Flags().Bool("json", false, "print a JSON object")
	cmd.RunE = a.reading(func(ctx context.Context, c *client.Client, args []string) error {
		d, err := c.Why(ctx, args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(a.stdout, d, "  ")
		}
		if d.Stale {
			a.print("This answer is stale: no leader confirmed it.")
		}
		a.print("%s is %s. %s", d.Topology, d.Health, oneLine(d.Summary))
		var others []string
		for _, f := range d.Findings[min(1, len(d.Findings)):] {
			others = append(others, f.String())
		}
		a.printList("Also", others)
		return nil
	})
	return cmd
}

func (a *app) events() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "events [NAME]",
		Short: "Show what has happened, with a receipt for each failover",
		Long: `Show the latest events, oldest first: those of the cluster, and those of one
topology or of all. A failover's receipt says what died, when that was noticed,
what moved, how much was replayed and how long output paused.`,
		Example: "  spate events\n  spate events orders --json | jq '.[].receipt // empty'",
		Args:    positional("[NAME]"),
	}
	asJSON := cmd.Flags().Bool("json", false, "print a JSON array")
	cmd.RunE = a.reading(func(ctx context.Context, c *client.Client, args []string) error {
		events, err := c.Events(ctx, strings.Join(args, ""))
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(a.stdout, events, "  ")
		}
		rows := newTable(a.stdout, "TIME", "KIND", "EVENT")
		for _, e := range events {
			rows.row(e.Time.Local().Format(time.DateTime), string(e.Kind), describeEvent(e))
		}
		return rows.Flush()
	})
	return cmd
}

func describeEvent(e client.Event) string {
	if e.Repeats > 0 {
		return fmt.Sprintf("%s (%d times)", e.Message, e.Repeats+1)
	}
	r := e.Receipt
	if r == nil {
		return e.Message
	}
	parts := []string{e.Message, fmt.Sprintf("noticed after %.1fs", r.Noticed.Sub(r.LastSeen).Seconds())}
	for _, m := range r.Moved {
		if m.From == m.To {
			parts = append(parts, fmt.Sprintf("worker %d stayed on %s", m.Slot, m.To))
		} else {
			parts = append(parts, fmt.Sprintf("worker %d moved to %s", m.Slot, cmp.Or(m.To, "no node")))
		}
	}
	if r.Resumed.IsZero() {
		return strings.Join(append(parts, "output has not resumed"), "; ")
	}
	return strings.Join(append(parts, count(r.Replayed, "record")+" replayed", fmt.Sprintf("output paused for %.1fs", r.PausedSeconds)), "; ")
}

func (a *app) profile() *cobra.Command {
	var (
		request client.ProfileRequest
		ofNode  bool
		output  string
	)
	cmd := &cobra.Command{
		Use:   "profile NAME [KIND]",
		Short: "Save a profile of a worker or a node, for `go tool pprof`",
		Long: `Save a profile of one of a topology's workers or, with --node, of the node NAME.
KIND is cpu, heap, allocs or goroutine, and cpu unless given. It needs an admin.`,
		Example: "  spate profile orders --worker 1 && go tool pprof -top cpu.pprof\n  spate profile --node n2 heap",
		Args:    positional("NAME", "[KIND]"),
	}
	flags := cmd.Flags()
	flags.IntVar(&request.Slot, "worker", 0, "the worker's `number`")
	flags.BoolVar(&ofNode, "node", false, "take NAME to be a node")
	flags.IntVar(&request.Seconds, "seconds", profile.DefaultSeconds, "how many `seconds` a CPU profile runs")
	flags.StringVarP(&output, "output", "o", "", "the `file` to write (default: KIND.pprof)")
	cmd.MarkFlagsMutuallyExclusive("worker", "node")
	cmd.RunE = a.reading(func(ctx context.Context, c *client.Client, args []string) error {
		if request.Topology, request.Kind = args[0], cmp.Or(strings.Join(args[1:], ""), "cpu"); ofNode {
			request.Topology, request.Node = "", args[0]
		}
		var data bytes.Buffer
		if err := c.Profile(ctx, request, &data); err != nil {
			return err
		}
		path := cmp.Or(output, request.Kind+".pprof")
		if err := os.WriteFile(path, data.Bytes(), 0o600); err != nil {
			return err
		}
		a.say("To read it: go tool pprof -top %s", shellQuote(path))
		return nil
	})
	return cmd
}
