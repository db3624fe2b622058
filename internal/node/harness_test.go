package node_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spate-stream/spate"
	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/node"
	"github.com/spate-stream/spate/internal/workerapi"
	"github.com/spate-stream/spate/topology"
)

// patience bounds every wait. Nothing here measures speed.
const patience = 60 * time.Second

const nodeEnv = "SPATE_TEST_NODE"

// TestMain also lets the test binary be a node, and the programs that are submitted.
func TestMain(m *testing.M) {
	switch {
	case os.Getenv(workerapi.EnvMode) != "" && len(os.Args) == 1:
		spate.Main(tallier())
	case os.Getenv(workerapi.EnvMode) != "":
		spate.Main(recorder(os.Args[1:]))
	case os.Getenv(nodeEnv) != "":
		if err := runNode(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	default:
		// The tests mostly wait, so more can run at once than there are cores.
		_ = flag.Set("test.parallel", "4") // The command line is parsed later, and wins.
		os.Exit(m.Run())
	}
}

// A nodeSpec is the part of a node.Config that crosses to its process.
type nodeSpec struct {
	Dir, Name, Bind, Advertise, JoinToken string
	Roles                                 []client.Role
}

func (s nodeSpec) config() node.Config {
	return node.Config{Dir: s.Dir, Name: s.Name, Bind: s.Bind, Advertise: s.Advertise, JoinToken: s.JoinToken, Roles: s.Roles}
}

// runNode ends when the test does, which closes its input.
func runNode() error {
	var spec nodeSpec
	if err := json.NewDecoder(os.Stdin).Decode(&spec); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	return node.Run(ctx, spec.config())
}

// recorder appends each record's id to a file in the folder args[0]. It rejects
// negative ids until that folder has a file named "fixed", and waits while it has
// one named "blocked". The HTTP spout's parallelism is args[1].
func recorder(args []string) *topology.Topology {
	t := topology.New("recorder")
	has := func(name string) bool {
		_, err := os.Stat(filepath.Join(args[0], name))
		return err == nil
	}
	parallelism, _ := strconv.Atoi(args[1])
	events := t.Spout("events", topology.HTTP{}).Emits("id").Parallelism(parallelism)
	t.Bolt("record", topology.PerTask(func(*topology.Task) (topology.Handler, error) {
		file, err := os.CreateTemp(args[0], "seen-")
		fmt.Println("recording")
		return topology.Handler{Execute: func(in *topology.Tuple, _ *topology.Emitter) error {
			for has("blocked") {
				time.Sleep(10 * time.Millisecond)
			}
			if in.Int("id") < 0 && !has("fixed") {
				return topology.Reject(errors.New("negative"))
			}
			_, err := fmt.Fprintln(file, in.Int("id"))
			return err
		}}, err
	})).ByFields(events, "id").Parallelism(3).Writes(filepath.Join(args[0], "seen"))
	return t
}

var (
	masterOnly = []client.Role{client.RoleMaster}
	workerOnly = []client.Role{client.RoleWorker}
)

// A cluster is node processes on loopback.
type cluster struct {
	*testing.T
	*client.Client
	dir, sink, token string
	specs            map[string]nodeSpec
	running          map[string]*process
	// bind and env, unless nil, give each node its address and settings.
	bind func(name string) string
	env  func(name string) []string
	sent int
}

type process struct {
	*exec.Cmd
	exited chan struct{}
}

type failer interface {
	Helper()
	Fatal(...any)
	Fatalf(string, ...any)
}

func must[T any](value T, err error) func(failer) T {
	return func(t failer) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func check(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t failer, err error, code client.Code, says string) {
	t.Helper()
	if client.CodeOf(err) != code || !strings.Contains(err.Error(), says) {
		t.Fatalf("got %q (%v), want %q with %q", client.CodeOf(err), err, code, says)
	}
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{T: t, dir: t.TempDir(), sink: t.TempDir(), specs: map[string]nodeSpec{}, running: map[string]*process{}}
	t.Cleanup(func() {
		for name := range c.running {
			c.kill(name)
		}
		for name := range c.specs {
			if t.Failed() {
				t.Logf("--- %s\n%s", name, c.output(name))
			}
		}
	})
	return c
}

// trio starts the nodes a, b and c with their default roles.
func trio(t *testing.T) *cluster {
	c := newCluster(t)
	c.found("a", nil)
	c.join("b", nil)
	c.join("c", nil)
	c.awaitReady()
	return c
}

func (c *cluster) spec(name string, roles []client.Role) nodeSpec {
	spec := nodeSpec{Dir: filepath.Join(c.dir, name), Name: name, Roles: roles, Bind: "127.0.0.1:0", JoinToken: c.token}
	if c.bind != nil {
		spec.Bind = c.bind(name)
	}
	return spec
}

func (c *cluster) found(name string, roles []client.Role) {
	c.specs[name] = c.spec(name, roles)
	c.adopt(must(node.Found(c.specs[name].config(), node.Founding{}))(c))
	c.start(name)
}

func (c *cluster) adopt(founded node.Founded) {
	c.token = founded.JoinToken
	c.Client = c.connect(founded.Context)
}

func (c *cluster) connect(to client.Context, options ...client.Option) *client.Client {
	made := must(client.New(to, options...))(c)
	c.Cleanup(made.Close)
	return made
}

// through returns a client that knows one node, and tries each call once.
func (c *cluster) through(name string) *client.Client {
	one := c.Context()
	one.Nodes = []string{c.addr(name)}
	return c.connect(one, client.WithPatience(0))
}

func (c *cluster) addr(name string) string { return must(node.Inspect(c.specs[name].Dir))(c).Addr }

func (c *cluster) join(name string, roles []client.Role) {
	c.specs[name] = c.spec(name, roles)
	c.start(name)
}

func (c *cluster) start(name string) {
	cmd := exec.Command(must(os.Executable())(c))
	cmd.Env = append(os.Environ(), nodeEnv+"=1")
	if c.env != nil {
		cmd.Env = append(cmd.Env, c.env(name)...)
	}
	log := must(os.OpenFile(filepath.Join(c.dir, name+".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))(c)
	defer log.Close()
	cmd.Stderr = log
	input := must(cmd.StdinPipe())(c)
	check(c, cmd.Start())
	check(c, json.NewEncoder(input).Encode(c.specs[name]))
	p := &process{cmd, make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	c.running[name] = p
}

func (c *cluster) output(name string) string {
	data, _ := os.ReadFile(filepath.Join(c.dir, name+".log"))
	return string(data)
}

func (c *cluster) signal(name string, sig syscall.Signal) { _ = c.running[name].Process.Signal(sig) }

// awaitExit returns the node's exit status.
func (c *cluster) awaitExit(name string) int {
	c.Helper()
	p := c.running[name]
	select {
	case <-p.exited:
	case <-time.After(patience):
		c.Fatalf("%s did not exit", name)
	}
	delete(c.running, name)
	return p.ProcessState.ExitCode()
}

func (c *cluster) kill(name string) {
	c.signal(name, syscall.SIGKILL)
	c.awaitExit(name)
}

func (c *cluster) stop(name string) {
	c.Helper()
	c.signal(name, syscall.SIGTERM)
	if status := c.awaitExit(name); status != 0 {
		c.Fatalf("%s exited with status %d", name, status)
	}
}

func (c *cluster) wipe(name string) {
	c.kill(name)
	check(c, os.RemoveAll(c.specs[name].Dir))
}

func (c *cluster) ctx() context.Context {
	ctx, cancel := context.WithTimeout(c.T.Context(), patience)
	c.Cleanup(cancel)
	return ctx
}

func (c *cluster) eventually(what string, ok func() bool) {
	c.Helper()
	for deadline := time.Now().Add(patience); !ok(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			status, err := c.Status(c.ctx(), "")
			c.Fatalf("gave up waiting until %s; the status is %+v, %v", what, status, err)
		}
	}
}

func (c *cluster) awaitStatus(what string, ok func(client.Status) bool) (status client.Status) {
	c.Helper()
	c.eventually(what, func() bool {
		var err error
		status, err = c.Status(c.ctx(), "")
		return err == nil && !status.Stale && ok(status)
	})
	return status
}

// awaitReady waits for every running node and worker, and then has the client
// know all the nodes.
func (c *cluster) awaitReady() client.Status {
	c.Helper()
	status := c.awaitStatus("all is ready", func(s client.Status) bool {
		for name, p := range c.running {
			if !slices.ContainsFunc(s.Nodes, func(n client.Node) bool { return n.Name == name && n.Ready && n.PID == p.Process.Pid }) {
				return false
			}
		}
		return !slices.ContainsFunc(s.Topologies, func(t client.TopologyStatus) bool {
			return slices.ContainsFunc(t.Workers, func(w client.Worker) bool { return !w.Ready })
		})
	})
	all := c.Context()
	all.Nodes = nil
	for _, n := range status.Nodes {
		all.Nodes = append(all.Nodes, n.Addr)
	}
	c.Client = c.connect(all)
	return status
}

func (c *cluster) submission(spouts int) client.Submission {
	c.Helper()
	args := []string{c.sink, strconv.Itoa(spouts)}
	return client.Submission{
		Code: must(c.Upload(c.ctx(), must(os.Executable())(c)))(c), Args: args,
		Protocol: workerapi.Protocol, Graph: must(recorder(args).Build())(c).Graph,
	}
}

// deploy runs the recorder, and returns its status once it is ready.
func (c *cluster) deploy() client.TopologyStatus {
	c.Helper()
	must(c.Submit(c.ctx(), c.submission(2)))(c)
	return c.awaitReady().Topologies[0]
}

// send has n more ids accepted, through two producers so that both spout tasks work.
func (c *cluster) send(n int) {
	c.Helper()
	for task := range 2 {
		producer := fmt.Sprint("p", c.sent)
		for workerapi.ProducerTask(producer, 2) != task {
			producer += "+"
		}
		var lines strings.Builder
		for range n / 2 {
			fmt.Fprintf(&lines, "{\"id\":%d}\n", c.sent)
			c.sent++
		}
		must(c.SendLines(c.ctx(), "recorder", "events", producer, strings.NewReader(lines.String()), nil))(c)
	}
}

func (c *cluster) seen() map[int]bool {
	ids := make(map[int]bool)
	for _, path := range must(filepath.Glob(filepath.Join(c.sink, "seen-*")))(c) {
		for field := range strings.FieldsSeq(string(must(os.ReadFile(path))(c))) {
			ids[must(strconv.Atoi(field))(c)] = true
		}
	}
	return ids
}

// settle waits for the recorder, and checks that it accepted each id once and saw them all.
func (c *cluster) settle() {
	c.Helper()
	waited := must(c.Wait(c.ctx(), "recorder", patience/2))(c)
	if want := (client.Ledger{Accepted: uint64(c.sent), Completed: uint64(c.sent)}); !waited.Done || waited.Ledger != want {
		c.Fatalf("wait gave %+v, want the ledger %+v", waited, want)
	}
	seen := c.seen()
	for id := range c.sent {
		if !seen[id] {
			c.Fatalf("id %d of %d was lost", id, c.sent)
		}
	}
}

func (c *cluster) awaitCopies() {
	c.Helper()
	c.awaitStatus("every log has three copies", func(s client.Status) bool {
		return !slices.ContainsFunc(s.Topologies[0].Logs, func(l client.Log) bool { return l.Copies < 3 })
	})
}

// replicasAgree compares the masters' hashes at every index that two of them have.
func (c *cluster) replicasAgree(masters ...string) {
	c.Helper()
	c.eventually("the masters have an index in common", func() bool {
		hashes, holders := map[uint64]string{}, map[uint64]int{}
		common := false
		for _, name := range masters {
			for _, h := range must(c.Replica(c.ctx(), c.addr(name)))(c).Hashes {
				if other, ok := hashes[h.Index]; ok && other != h.Hash {
					c.Fatalf("%s differs from another master at index %d", name, h.Index)
				}
				hashes[h.Index] = h.Hash
				holders[h.Index]++
				common = common || holders[h.Index] >= len(masters)
			}
		}
		return common
	})
}

func processes(t client.TopologyStatus) (pids []int) {
	for _, w := range t.Workers {
		pids = append(pids, w.PID)
	}
	return pids
}

func runsOn(t client.TopologyStatus, name string) bool {
	return slices.ContainsFunc(t.Workers, func(w client.Worker) bool { return w.Node == name })
}
