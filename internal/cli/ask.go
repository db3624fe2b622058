package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/workerapi"
)

func (a *app) ask() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ask NAME SPOUT [REQUEST]",
		Short: "Put a request through a topology, and print its answer",
		Long: `Put a request through a topology, and print its answer. Both are JSON objects, and
the REQUEST - is read from standard input. A request that a failure interrupts
fails at once, unless --retry says that it is harmless to repeat.`,
		Example: `  spate ask reach reach '{"url": "example.com/a"}'`,
		Args:    positional("NAME", "SPOUT", "[REQUEST]"),
	}
	timeout := timeoutFlag(cmd, workerapi.DefaultAskTime, "how long to wait for the answer")
	retry := cmd.Flags().Bool("retry", false, "repeat the request if a failure interrupts it")
	cmd.RunE = a.reading(func(ctx context.Context, c *client.Client, args []string) (err error) {
		var request []byte
		if len(args) == 3 {
			request = []byte(args[2])
		}
		if string(request) == "-" {
			request, err = interruptible(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(a.stdin, workerapi.MaxAskBytes+1)) })
			if err != nil {
				return err
			}
		}
		answer, err := c.Ask(ctx, args[0], args[1], request, client.AskOptions{Timeout: *timeout, Retry: *retry})
		if err != nil {
			return err
		}
		return a.printObject(answer)
	})
	return cmd
}
