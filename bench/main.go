// Bench measures Spate: its speed beside other systems, its failover times, and
// its behaviour under long strain. See docs/performance.md.
//
//	go run ./bench [failover|soak|state] [flags]
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// errMissed means that all was measured, and that something fell short.
var errMissed = errors.New("a target was missed")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:])
	stop()
	os.Exit(code)
}

// run returns 0 if every target was met, 2 for wrong usage, and otherwise 1.
func run(ctx context.Context, args []string) int {
	root := speedCommand()
	root.AddCommand(failoverCommand(), soakCommand(), stateCommand())
	root.SilenceErrors, root.SilenceUsage = true, true
	root.CompletionOptions.DisableDefaultCmd = true
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "bench:", err)
	if errors.As(err, new(failure)) {
		return 1
	}
	return 2
}

// A failure is an error that came after the command line was accepted.
type failure struct{ error }

// measuring gives measure a scratch folder, which is kept for its logs if
// anything but an interrupt or a missed target goes wrong.
func measuring(measure func(ctx context.Context, dir string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		dir, err := os.MkdirTemp("", "spate-bench-")
		if err != nil {
			return failure{err}
		}
		fmt.Printf("%s/%s, %d cores, %s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
		if err = measure(cmd.Context(), dir); cmd.Context().Err() != nil {
			err = errors.New("interrupted")
		} else if err != nil && err != errMissed { //nolint:errorlint // One that is joined to others has logs worth keeping.
			return failure{fmt.Errorf("%w\nlogs and data are kept in %s", err, dir)}
		}
		if err = errors.Join(err, os.RemoveAll(dir)); err != nil {
			return failure{err}
		}
		return nil
	}
}

// choose returns the items that are named, in their own order, or all if none is.
func choose[T any](items []T, nameOf func(T) string, names []string) ([]T, error) {
	var known []string
	var chosen []T
	for _, item := range items {
		known = append(known, nameOf(item))
		if len(names) == 0 || slices.Contains(names, nameOf(item)) {
			chosen = append(chosen, item)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no %q; choose from %s", name, strings.Join(slices.Compact(known), ", "))
		}
	}
	return chosen, nil
}
