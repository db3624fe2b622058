package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/client"
)

func (a *app) clusterBackup() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Save every topology to a file, while they run",
		Long: `Save every topology to one file: its program and arguments, its last checkpoint
with its state, its dead letters, and each record that was accepted before the
backup began. It holds none of the cluster's keys or tokens. FILE is replaced only
once the backup is whole, and only its owner can read it. - is standard output.`,
		Example: "  spate cluster backup prod.backup",
		Args:    positional("FILE"),
		RunE: a.reading(func(ctx context.Context, c *client.Client, args []string) error {
			path := args[0]
			if path == "-" {
				return c.Backup(ctx, a.stdout)
			}
			if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
				return fmt.Errorf("%s is not a regular file; give - to write to standard output", path)
			}
			file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
			if err != nil {
				return err
			}
			defer func() { _ = file.Cleanup() }() // At worst a hidden file stays.
			if err := c.Backup(ctx, file); err != nil {
				return err
			}
			info, err := file.Stat()
			if err != nil {
				return err
			}
			if err := file.CloseAtomicallyReplace(); err != nil {
				return err
			}
			a.print("saved cluster %s to %s (%s)", c.Context().Cluster, path, humanize.IBytes(uint64(info.Size())))
			return nil
		}),
	}
}

func (a *app) clusterRestore() *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Add the topologies of a backup to a cluster",
		Long: `Add all the topologies of a backup to a running cluster, or none. Those that were
running start at once, from the backup's checkpoint, and write to their sinks. It
is refused if the file is damaged, or if the cluster has one of their names.`,
		Example: "  spate cluster restore prod.backup --context new.yaml",
		Args:    positional("FILE"),
		RunE: a.changing(func(ctx context.Context, c *client.Client, args []string) error {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			restored, err := c.Restore(ctx, file)
			if err != nil {
				return err
			}
			a.say("the backup was taken from cluster %s at %s", restored.Cluster, restored.Taken.Local().Format(time.DateTime))
			for _, t := range restored.Topologies {
				a.print("%s is restored, and %s", t.Name, t.State)
			}
			if len(restored.Topologies) == 0 {
				a.say("it holds no topology")
			}
			return nil
		}),
	}
}
