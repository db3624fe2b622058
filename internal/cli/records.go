package cli

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/supervisor"
	"github.com/spate-stream/spate/internal/workerapi"
)

func (a *app) send() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send NAME SPOUT [FILE]",
		Short: "Send JSON Lines to an HTTP spout, each exactly once",
		Long: `Send JSON Lines, one object a line, from a file or standard input to an HTTP
spout. The command succeeds once every line is accepted, exactly once. It carries
on through failovers, and waits while the topology is overloaded.

The cluster remembers how many records each --id has sent. Given the same id and
input again, the command skips that many and sends the rest. So use one id for
one input, or for one file that only grows.`,
		Example: `  spate send orders in orders.jsonl --id orders-2031-05-01
  echo '{"city": "Oslo", "cents": 1250}' | spate send orders in`,
		Args: positional("NAME", "SPOUT", "[FILE]"),
	}
	id := cmd.Flags().String("id", "", "the producer `id` under which to send and resume (default: a new one)")
	patience := timeoutFlag(cmd, time.Minute, "how long to go on trying while no node can take the records")
	cmd.RunE = action(func(ctx context.Context, args []string) error {
		if !cmd.Flags().Changed("id") {
			*id = "send-" + strings.ToLower(rand.Text())
		} else if *id == "" || len(*id) > workerapi.MaxProducerBytes {
			return usagef("--id must be 1 to %d bytes long", workerapi.MaxProducerBytes)
		}
		input := a.stdin
		if len(args) == 3 && args[2] != "-" {
			file, err := os.Open(args[2])
			if err != nil {
				return err
			}
			defer file.Close()
			input = file
		}
		c, err := a.connectToChange(client.WithPatience(*patience))
		if err != nil {
			return err
		}
		defer c.Close()
		return a.sendLines(ctx, c, args[0], args[1], *id, input)
	})
	return cmd
}

func (a *app) sendLines(ctx context.Context, c *client.Client, name, spout, id string, input io.Reader) error {
	var accepted atomic.Int64
	var began sync.Once
	stop := a.showSending(ctx, name, &accepted)
	total, err := interruptible(ctx, func() (client.Receipt, error) {
		return c.SendLines(ctx, name, spout, id, input, func(r client.Receipt) {
			began.Do(func() { a.say("if this send is cut short, resume it with --id %s", shellQuote(id)) })
			accepted.Store(int64(r.Accepted))
		})
	})
	stop()
	if err != nil {
		if n := int(accepted.Load()); n > 0 {
			a.say("%s accepted so far", count(n, "record"))
		}
		return err
	}
	if read := uint64(total.Accepted + total.Duplicates); total.Next > read {
		a.say("warning: this id has sent %s, and the input holds only %s; other input needs another --id", count(total.Next, "record"), number(read))
	}
	if total.Duplicates > 0 {
		a.print("%s accepted, and %s skipped as sent before", count(total.Accepted, "record"), number(total.Duplicates))
	} else {
		a.print("%s accepted", count(total.Accepted, "record"))
	}
	return nil
}

// showSending reports progress now and then, and once when it has ceased.
func (a *app) showSending(ctx context.Context, name string, accepted *atomic.Int64) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var shower sync.WaitGroup
	shower.Go(func() {
		for last, idle := 0, false; ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(5 * time.Second):
			}
			n := int(accepted.Load())
			if n > last {
				a.say("%s accepted so far", count(n, "record"))
			} else if !idle {
				a.say("waiting for more input, or for the topology to take it; see: spate status %s", name)
			}
			last, idle = n, n == last
		}
	})
	return func() {
		cancel()
		shower.Wait()
	}
}

func (a *app) deadLetters() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dead-letters NAME",
		Short: "List the tuples that a topology set aside, or redrive them",
		Long: `List the tuples that a topology set aside, oldest first. With --redrive, give each
once more to the bolt in which it failed; "spate wait" returns when that is done.
Records that came too late for their windows are kept apart, and never redriven.`,
		Example: "  spate dead-letters orders\n  spate dead-letters orders --json | jq .tuple\n  spate dead-letters orders --redrive",
		Args:    positional("NAME"),
	}
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object a line")
	redrive := cmd.Flags().Bool("redrive", false, "process them again")
	late := cmd.Flags().Bool("late", false, "list the late records instead")
	cmd.MarkFlagsMutuallyExclusive("late", "redrive")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*redrive {
			return a.reading(func(ctx context.Context, c *client.Client, args []string) error {
				return a.listLetters(ctx, c, args[0], *late, *asJSON)
			})(cmd, args)
		}
		return a.changing(func(ctx context.Context, c *client.Client, args []string) error {
			redriven, err := c.Redrive(ctx, args[0])
			if err != nil {
				return err
			}
			if *asJSON {
				return printJSON(a.stdout, redriven, "")
			}
			a.print("%s queued for %s", count(redriven.Letters, "dead letter"), args[0])
			return nil
		})(cmd, args)
	}
	return cmd
}

func (a *app) listLetters(ctx context.Context, c *client.Client, name string, late, asJSON bool) error {
	letters, noun := c.DeadLetters, "dead letters"
	if late {
		letters, noun = c.LateRecords, "late records"
	}
	var rows table
	listed := 0
	for letter, err := range letters(ctx, name) {
		if err != nil {
			return err
		}
		if asJSON {
			if err := printJSON(a.stdout, letter, ""); err != nil {
				return err
			}
			continue
		}
		if listed++; listed == 1 {
			rows = newTable(a.stdout, "TIME", "COMPONENT", "ATTEMPTS", "ERROR", "TUPLE")
			defer rows.Flush()
		}
		rows.row(letter.Time.Local().Format(time.DateTime), letter.Component, number(letter.Attempts), clip(letter.Error, 100), clip(string(letter.Tuple), 200))
		if listed%pageRows == 0 {
			rows.Flush()
		}
	}
	if listed == 0 && !asJSON {
		a.say("%s has no %s", name, noun)
	}
	return nil
}

func (a *app) logs() *cobra.Command {
	var o client.LogOptions
	cmd := &cobra.Command{
		Use:     "logs NAME",
		Short:   "Show what a topology's workers printed",
		Long:    "Show what a topology's workers printed. Each line starts with the worker's node and slot.",
		Example: "  spate logs orders\n  spate logs orders --follow --tail 20",
		Args:    positional("NAME"),
		PreRunE: func(*cobra.Command, []string) error {
			if o.Tail < 1 || o.Tail > supervisor.MaxTail {
				return fmt.Errorf("--tail must be from 1 to %d", supervisor.MaxTail)
			}
			return nil
		},
		RunE: a.reading(func(ctx context.Context, c *client.Client, args []string) error {
			for line, err := range c.Logs(ctx, args[0], o) {
				if o.Follow && ctx.Err() != nil {
					return nil
				} else if err != nil {
					return err
				}
				a.print("%s/%d  %s", line.Node, line.Slot, line.Text)
			}
			return nil
		}),
	}
	cmd.Flags().BoolVarP(&o.Follow, "follow", "f", false, "go on with new lines until interrupted")
	cmd.Flags().IntVar(&o.Tail, "tail", 200, "the `number` of past lines to show from each node")
	return cmd
}
