// Package cli is the spate command. Results go to standard output, and progress
// and errors to standard error.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/program"
)

// The exit statuses.
const (
	exitOK      = 0
	exitFailure = 1
	exitUsage   = 2
)

// An app is one run of the command.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	contextFlag    string
}

// Main runs the command line of this process, and returns its exit status.
func Main() int {
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer release()
	context.AfterFunc(ctx, release) // A second signal ends the process at once.

	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	cmd, err := a.root().ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	failed, ok := errors.AsType[failure](err)
	switch {
	case !ok:
		a.say("spate: %s\nRun '%s --help' for usage.", strings.TrimSpace(err.Error()), cmd.CommandPath())
		return exitUsage
	case failed.err == nil:
	case ctx.Err() != nil && errors.Is(failed.err, context.Canceled):
		a.say("spate: interrupted")
	default:
		a.say("spate: %v", failed.err)
	}
	return failed.status
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "spate",
		Short: "Spate is a fault-tolerant stream processor",
		Long: `Spate is a fault-tolerant stream processor.

Commands find their cluster through --context, or SPATE_CONTEXT, or else use the
dev cluster that was started last. The exit status is 0 for success, 1 for a
failure and 2 for wrong usage.`,
		Example: `  spate demo
  spate run ./examples/wordcount -- --input book.txt --output counts.tsv
  spate dev up && spate submit ./orders && spate status`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVar(&a.contextFlag, "context", "", "the context `file` of the cluster to use")
	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	cobra.EnableCommandSorting = false
	section("Develop", a.demo(), a.initProject(), a.run(), a.check(), a.chaos(), a.schema(), a.dev())
	section("Deploy", a.submit(), a.wait(), a.rebalance(), a.rollback(), a.activate(), a.deactivate(), a.kill(), a.send())
	section("Inspect", a.list(), a.status(), a.why(), a.events(), a.query(), a.tail(), a.ask(), a.logs(), a.deadLetters(), a.profile())
	section("Operate", a.ui(), a.node(), a.cluster())
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print the version", Example: "  spate version", Args: positional(),
		Run: func(*cobra.Command, []string) { a.print("spate %s %s", version(), program.Native) },
	})
	for _, cmd := range root.Commands() {
		if _, args, _ := strings.Cut(cmd.Use, " "); strings.HasPrefix(strings.TrimPrefix(args, "["), "NAME") {
			cmd.ValidArgsFunction = a.completeTopology
		}
	}
	return root
}

// completeTopology offers the names of the cluster's topologies, if it answers at once.
func (a *app) completeTopology(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	c, _, err := a.connect(client.WithPatience(0))
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), time.Second)
	defer cancel()
	topologies, _ := c.List(ctx) // A completion has nowhere to show an error.
	for _, t := range topologies {
		names = append(names, t.Name)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// A failure is the error of a command that was used rightly. Any other error
// is wrong usage, which is all that cobra's own errors can be.
type failure struct {
	err    error // nil if the cause has been shown already
	status int
}

func (f failure) Error() string { return fmt.Sprintf("exit status %d: %v", f.status, f.err) }

// A usageError is wrong usage that only the command itself can see.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// action adapts the body of a command to cobra.
func action(body func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := body(cmd.Context(), args)
		_, usage := errors.AsType[usageError](err)
		_, failed := errors.AsType[failure](err)
		if err == nil || usage || failed {
			return err
		}
		return failure{err, exitFailure}
	}
}

// group returns a command that only holds others.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	var names []string
	for _, cmd := range commands {
		names = append(names, cmd.Name())
	}
	cmd := &cobra.Command{Use: use, Short: short, RunE: func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("%s has no command %q; it has %s", use, args[0], strings.Join(names, ", "))
		}
		return fmt.Errorf("%s needs a command: %s", use, strings.Join(names, ", "))
	}}
	cmd.AddCommand(commands...)
	return cmd
}

// positional checks arguments against their names. One in brackets is optional.
func positional(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) > len(names):
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
			return fmt.Errorf("missing %s", names[len(args)])
		}
		for i, arg := range args {
			if arg == "" {
				return fmt.Errorf("%s is empty", strings.Trim(names[i], "[]"))
			}
		}
		return nil
	}
}

// targetAndArgs checks for TARGET [-- ARGS].
func targetAndArgs(cmd *cobra.Command, args []string) error {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		args = args[:dash]
	}
	if len(args) > 1 {
		return fmt.Errorf("unexpected argument %q; %s", args[1], dashHint)
	}
	return positional("TARGET")(cmd, args)
}

const dashHint = "put the program's own arguments after --"

// hintAtDash explains an unknown flag that may be meant for the user's program.
func hintAtDash(cmd *cobra.Command) *cobra.Command {
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if strings.HasPrefix(err.Error(), "unknown") {
			return fmt.Errorf("%w; %s", err, dashHint)
		}
		return err
	})
	return cmd
}
