package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/dev"
)

const envContext = "SPATE_CONTEXT"

// connect returns a client for the chosen cluster, and the path of its context.
func (a *app) connect(options ...client.Option) (*client.Client, string, error) {
	path := cmp.Or(a.contextFlag, os.Getenv(envContext))
	if path == "" {
		dir := lastDev()
		if dir == "" {
			return nil, "", errors.New("no cluster is chosen; give --context FILE, set " + envContext + ", or start one with: spate dev up")
		}
		path = dev.ContextPath(dir)
	}
	c, err := client.Open(path, options...)
	return c, path, err
}

// connectToChange is connect for a command that changes something, and so names
// its cluster first.
func (a *app) connectToChange(options ...client.Option) (*client.Client, error) {
	c, path, err := a.connect(options...)
	if err == nil {
		a.say("cluster %s (%s)", c.Context().Cluster, path)
	}
	return c, err
}

// A clusterBody is the body of a command that calls a cluster.
type clusterBody func(ctx context.Context, c *client.Client, args []string) error

func (a *app) reading(body clusterBody) func(*cobra.Command, []string) error {
	return action(func(ctx context.Context, args []string) error {
		c, _, err := a.connect()
		if err != nil {
			return err
		}
		defer c.Close()
		return body(ctx, c, args)
	})
}

func (a *app) changing(body clusterBody) func(*cobra.Command, []string) error {
	return action(func(ctx context.Context, args []string) error {
		c, err := a.connectToChange()
		if err != nil {
			return err
		}
		defer c.Close()
		return body(ctx, c, args)
	})
}

// lastDevFile holds nothing but the path of the dev cluster last started.
func lastDevFile() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "spate", "last-dev"), err
}

// lastDev returns the folder of the dev cluster last started, or "" if it is gone.
func lastDev() string {
	path, err := lastDevFile()
	if err != nil {
		return ""
	}
	dir, err := os.ReadFile(path)
	if err != nil {
		return ""
	}
	if _, err := os.Stat(dev.ContextPath(string(dir))); err != nil {
		return ""
	}
	return string(dir)
}

func rememberDev(dir string) error {
	path, err := lastDevFile()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, []byte(dir), 0o600)
}
