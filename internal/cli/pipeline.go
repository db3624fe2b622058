package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/pipeline/connectors"
)

func (a *app) schema() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of pipeline files, for editors",
		Example: "  spate schema > pipeline.schema.json",
		Args:    positional(),
		RunE: action(func(context.Context, []string) error {
			_, err := a.stdout.Write(connectors.NewRegistry().Schema())
			return err
		}),
	}
}
