package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/internal/scaffold"
)

func (a *app) initProject() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init DIR",
		Short: "Make a small project with a passing test",
		Long: `Make a small project, named after its folder, with a topology, a test and a README.
No file is overwritten.

Spate's module is not published, so a Go project has a go.work that points to Spate's
source on this machine: the release's archive or the clone that this command came from.`,
		Example: "  spate init orders\n  spate init orders --lang python\n  spate init orders --source ~/src/spate",
		Args:    positional("DIR"),
	}
	languages := slices.Sorted(maps.Keys(scaffold.Languages))
	language := cmd.Flags().String("lang", "go", "the project's `language`: "+strings.Join(languages, ", "))
	source := cmd.Flags().String("source", "", "for Go, the `folder` of Spate's source (default: where this command came from)")
	_ = cmd.RegisterFlagCompletionFunc("lang", cobra.FixedCompletions(languages, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	cmd.RunE = action(func(_ context.Context, args []string) error {
		if !slices.Contains(languages, *language) {
			return usagef("--lang is one of %s", strings.Join(languages, ", "))
		}
		p, err := scaffold.Write(args[0], *language, *source)
		if err != nil {
			return err
		}
		if p.Source.Dir != "" {
			a.say("go.work points to Spate's source in %s, so keep that folder.", p.Source.Dir)
		}
		a.print("made the project %s. Next:\n\n  cd %s\n  %s\n  %s\n\nIts README.md takes it to a cluster.", p.Name, shellQuote(args[0]), p.Run, p.Test)
		return nil
	})
	return cmd
}
