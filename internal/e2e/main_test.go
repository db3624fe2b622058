package e2e

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/dev"
)

// patience bounds each wait. It is no target: a loaded machine may be slow.
const patience = 90 * time.Second

var binDir string

func TestMain(m *testing.M) {
	binDir = must(os.MkdirTemp("", "spate-e2e-"))
	defer os.RemoveAll(binDir)
	// The tests mostly wait, so more can run at once than there are cores.
	must(0, flag.Set("test.parallel", "4")) // The command line is parsed later, and wins.
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var build = sync.OnceValue(func() error {
	// Listing the sources makes the go command's cache of results depend on them.
	err := filepath.WalkDir("../..", func(_ string, entry fs.DirEntry, _ error) error {
		if entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		return nil
	})
	if err != nil {
		return err
	}
	out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", binDir, "../../cmd/spate", "./subject").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
})

func binary(t *testing.T, name string) string {
	t.Helper()
	if err := build(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(binDir, name)
}

// A cluster is a dev cluster that ends with its test.
type cluster struct {
	*dev.Cluster
	t       *testing.T
	options dev.Options
	api     *client.Client
}

func up(t *testing.T, shape dev.Shape, edits ...func(*dev.Options)) *cluster {
	t.Helper()
	t.Parallel()
	c := &cluster{t: t, options: dev.Options{Dir: t.TempDir(), Shape: shape, Binary: binary(t, "spate"), Attached: true}}
	for _, edit := range edits {
		edit(&c.options)
	}
	var err error
	c.Cluster, err = dev.Up(t.Context(), c.options)
	c.check(err)
	c.api = must(c.Client(client.WithPatience(patience)))
	t.Cleanup(func() {
		c.api.Close()
		if err := c.Down(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			for _, n := range c.Nodes() {
				log, _ := os.ReadFile(c.LogPath(n.Name))
				t.Logf("%s:\n%s", n.Name, log[max(0, len(log)-4<<10):])
			}
		}
	})
	return c
}

func (c *cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(c.t.Context(), 2*patience)
	c.t.Cleanup(cancel)
	return exec.CommandContext(ctx, c.options.Binary, append([]string{"--context", c.ContextPath()}, args...)...)
}

// spate runs a command that must succeed, and returns its results.
func (c *cluster) spate(args ...string) string {
	c.t.Helper()
	var stderr bytes.Buffer
	cmd := c.command(args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		c.t.Fatalf("spate %s: %v\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return string(out)
}

func (c *cluster) await(what string, done func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			status, err := c.api.Status(c.t.Context(), "")
			c.t.Fatalf("still waiting for %s: %+v, %v", what, status, err)
		}
	}
}

// status returns one that a leader has confirmed.
func (c *cluster) status(topology string) (status client.Status) {
	c.t.Helper()
	c.await("a leader", func() bool {
		var err error
		status, err = c.api.Status(c.t.Context(), topology)
		c.check(err)
		return !status.Stale
	})
	return status
}

// A subject is one deployment of the program in ./subject.
type subject struct {
	*cluster
	name, dir string
}

func (c *cluster) submit(name string, workers int, args ...string) subject {
	c.t.Helper()
	s := subject{c, name, filepath.Join(c.Dir(), name)}
	c.check(os.MkdirAll(s.dir, 0o755))
	c.spate(append([]string{"submit", binary(c.t, "subject"), "--name", name, "--workers", strconv.Itoa(workers), "--", "--dir", s.dir}, args...)...)
	return s
}

func (s subject) now() client.TopologyStatus { return s.status(s.name).Topologies[0] }

// flowing waits until every worker is ready, and more records have completed
// than had been accepted at the call.
func (s subject) flowing() (now client.TopologyStatus) {
	s.t.Helper()
	accepted := s.now().Ledger.Accepted
	s.await(s.name+" to flow", func() bool {
		now = s.now()
		return now.Ledger.Completed > accepted && !slices.ContainsFunc(now.Workers, func(w client.Worker) bool { return !w.Ready })
	})
	return now
}

// ids counts each id in the subject's files of one kind.
func (s subject) ids(kind string) map[uint64]int {
	counts := map[uint64]int{}
	for _, path := range must(filepath.Glob(filepath.Join(s.dir, kind+"-*"))) {
		for line := range strings.Lines(string(must(os.ReadFile(path)))) {
			if id, whole := strings.CutSuffix(line, "\n"); whole {
				counts[must(strconv.ParseUint(id, 10, 64))]++
			}
		}
	}
	return counts
}

// expectNoLoss drains the subject, whose ids count from 0. The sink must have
// each id that the ledger or an ack says was accepted, and no other. It returns
// the number of records, and of repeats.
func (s subject) expectNoLoss() (accepted uint64, repeats int) {
	s.t.Helper()
	s.spate("deactivate", s.name, "--timeout", patience.String())
	ledger, sunk := s.now().Ledger, s.ids("sunk")
	if ledger.Accepted == 0 || ledger.Completed != ledger.Accepted || uint64(len(sunk)) != ledger.Accepted {
		s.t.Errorf("the ledger is %+v, and the sink has %d ids", ledger, len(sunk))
	}
	for id := range ledger.Accepted {
		if sunk[id] == 0 {
			s.t.Fatalf("record %d of %d never reached the sink", id, ledger.Accepted)
		}
		repeats += sunk[id] - 1
	}
	for id := range s.ids("acked") {
		if sunk[id] == 0 {
			s.t.Fatalf("record %d was acked, and never reached the sink", id)
		}
	}
	return ledger.Accepted, repeats
}

// expectUndisturbed fails if any worker was restarted or moved.
func (s subject) expectUndisturbed(before client.TopologyStatus) {
	s.t.Helper()
	if after := s.flowing(); after.Generation != before.Generation || !reflect.DeepEqual(after.Workers, before.Workers) {
		s.t.Errorf("the workers were %+v, and are %+v", before.Workers, after.Workers)
	}
}

// alive reports whether a process exists and is no zombie.
func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if _, noProc := os.Stat("/proc/self"); noProc != nil {
		return exec.Command("kill", "-0", strconv.Itoa(pid)).Run() == nil
	}
	return err == nil && !bytes.Contains(stat, []byte(") Z "))
}
