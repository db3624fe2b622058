// Package rig builds Spate's programs from this checkout, and runs them on dev clusters.
package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/dev"
	"github.com/spate-stream/spate/internal/program"
)

const module = "github.com/spate-stream/spate"

// Build compiles one of the module's commands, such as "cmd/spate", into dir,
// with the build tags given, and returns its path.
func Build(ctx context.Context, dir, pkg, tags string) (string, error) {
	out := filepath.Join(dir, "bin", tags, path.Base(pkg))
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-w", "-tags="+tags, "-o", out, path.Join(module, pkg))
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s, from inside Spate's repository: %w\n%s", pkg, err, bytes.TrimSpace(output))
	}
	return out, nil
}

// A Cluster is a dev cluster that stops when this process does, and its client.
type Cluster struct {
	*dev.Cluster
	API *client.Client
}

// Up starts a new cluster in a new folder under o.Dir. Unless o has a binary, it
// first builds one with the tags given.
func Up(ctx context.Context, o dev.Options, tags string) (_ *Cluster, err error) {
	if o.Binary == "" {
		if o.Binary, err = Build(ctx, o.Dir, "cmd/spate", tags); err != nil {
			return nil, err
		}
	}
	if o.Dir, err = os.MkdirTemp(o.Dir, "cluster-"); err != nil {
		return nil, err
	}
	o.Attached = true
	c := &Cluster{}
	if c.Cluster, err = dev.Up(ctx, o); err != nil {
		return nil, fmt.Errorf("start a cluster: %w", err)
	}
	if c.API, err = c.Client(); err != nil {
		return nil, errors.Join(err, c.Down())
	}
	return c, nil
}

// Close stops the cluster, and keeps its files.
func (c *Cluster) Close() error {
	c.API.Close()
	return c.Down()
}

// Upload does what `spate submit` does with a built program, short of submitting it.
func (c *Cluster) Upload(ctx context.Context, path string, workers int, args ...string) (client.Submission, error) {
	p, err := program.Open(ctx, path, nil)
	if err != nil {
		return client.Submission{}, err
	}
	defer p.Close()
	d, err := p.Describe(ctx, args)
	if err != nil {
		return client.Submission{}, err
	}
	code, err := c.API.Upload(ctx, p.Path)
	return client.Submission{Name: d.Graph.Name, Workers: workers, Code: code, Protocol: d.Protocol, Graph: d.Graph, Args: args, Dir: c.Dir()}, err
}

// Complete submits a topology with a bounded input, waits for its end as `spate
// wait` does, and purges it. It returns the time that the first two took.
func (c *Cluster) Complete(ctx context.Context, s client.Submission, timeout time.Duration) (time.Duration, error) {
	start := time.Now()
	if _, err := c.API.Submit(ctx, s); err != nil {
		return 0, fmt.Errorf("submit: %w", err)
	}
	waited, err := c.API.Wait(ctx, s.Name, timeout)
	took := time.Since(start)
	if err != nil {
		return 0, fmt.Errorf("wait: %w", err)
	}
	if !waited.Done {
		return 0, fmt.Errorf("not done after %s: %q", timeout, waited.Pending)
	}
	_, err = c.API.Purge(ctx, s.Name, 0)
	return took, err
}
