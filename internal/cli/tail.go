package cli

import (
	"context"
	"fmt"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/client"
)

func (a *app) tail() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tail NAME COMPONENT",
		Short: "Follow the tuples that a spout or bolt emits",
		Long: `Follow the tuples that a spout or bolt emits from now on, as JSON Lines, through
failovers and until interrupted. They are not yet committed, so a replay shows some
again. A reader that is slow misses tuples and slows nobody; standard error says
how many.`,
		Example: "  spate tail orders totals\n  spate tail orders triage --stream large --limit 10 | jq .city",
		Args:    positional("NAME", "COMPONENT"),
	}
	stream := cmd.Flags().String("stream", "default", "the `name` of the stream")
	rate := cmd.Flags().Uint32("rate", 0, "the most tuples a second to take from each worker (default: all)")
	limit := cmd.Flags().Uint64P("limit", "n", 0, "stop after this `number` of tuples")
	cmd.RunE = a.reading(func(ctx context.Context, c *client.Client, args []string) error {
		var shown uint64
		for event, err := range c.Tail(ctx, args[0], args[1], client.TailOptions{Stream: *stream, Rate: int(*rate)}) {
			switch {
			case ctx.Err() != nil:
				return nil
			case err != nil:
				return err
			case event.Tuple == nil:
				a.say("%s", describeNews(event, args[1]))
			default:
				shown++
				if err := a.printObject(event.Tuple); err != nil || shown == *limit {
					return err
				}
			}
		}
		return nil
	})
	return cmd
}

func describeNews(e client.TailEvent, component string) string {
	switch {
	case e.Ready:
		return "following " + component
	case e.End != nil:
		return e.End.Reason
	case e.Missed.Worker == client.AllWorkers:
		return "lost the node, and trying another; tuples are being missed"
	case e.Missed.Reason != "":
		return fmt.Sprintf("waiting for worker %d, whose tuples are being missed: %s", e.Missed.Worker, e.Missed.Reason)
	case e.Missed.Lost:
		return fmt.Sprintf("worker %d is out of reach; its tuples are being missed", e.Missed.Worker)
	}
	return fmt.Sprintf("missed %s of worker %d", count(e.Missed.Count, "tuple"), e.Missed.Worker)
}

// printObject writes a line of JSON, with escapes for what a terminal would obey.
func (a *app) printObject(object []byte) error {
	var line strings.Builder
	line.Grow(len(object) + 1)
	for _, r := range string(object) {
		if r > '~' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			fmt.Fprintf(&line, `\u%04x`, r)
		} else {
			line.WriteRune(r)
		}
	}
	_, err := fmt.Fprintln(a.stdout, line.String())
	return err
}
