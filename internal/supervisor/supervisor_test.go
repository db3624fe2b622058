package supervisor

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
)

var (
	ownCode = sync.OnceValue(func() []byte { return must(os.ReadFile(must(os.Executable()))) })
	ownHash = sync.OnceValue(func() meta.Hash { return meta.HashOf(ownCode()) })
	key     = Key{Topology: "t1", Slot: 3}
)

// A rig is a supervisor and the node that it talks to.
type rig struct {
	*Supervisor
	Session // only so that unused methods need no body
	t       *testing.T

	exits                          chan Exit
	replace                        chan struct{}
	generation, commits, downloads atomic.Uint64
	corrupt, mastersDown           atomic.Bool
}

func newRig(t *testing.T, config Config) *rig {
	t.Helper()
	r := &rig{t: t, exits: make(chan Exit, 1000), replace: make(chan struct{})}
	if config.Dir == "" {
		config.Dir = must(filepath.EvalSymlinks(t.TempDir()))
	}
	config.Node, config.Log = r, slog.New(slog.DiscardHandler)
	r.Supervisor = must(New(config))
	r.timing.probe = 50 * time.Millisecond
	r.timing.hello, r.timing.silence = 1000, 1000
	t.Cleanup(r.Close)
	return r
}

func (r *rig) Code(context.Context, meta.Hash) (io.ReadCloser, error) {
	r.downloads.Add(1)
	if r.corrupt.Load() {
		return io.NopCloser(bytes.NewReader(ownCode()[1:])), nil
	}
	return io.NopCloser(bytes.NewReader(ownCode())), nil
}

func (r *rig) Attach(Spec, int) Session            { return r }
func (r *rig) Exited(_ context.Context, exit Exit) { r.exits <- exit }
func (r *rig) HandleFiles(*http.ServeMux)          {}
func (r *rig) HandleState(*http.ServeMux)          {}
func (r *rig) HandleLogs(*http.ServeMux)           {}

func (r *rig) Register(ctx context.Context, _ workerapi.Registration) (workerapi.Start, error) {
	if r.mastersDown.Load() {
		<-ctx.Done()
	}
	return workerapi.Start{Incarnation: meta.Generation(r.generation.Add(1))}, ctx.Err()
}

func (r *rig) Commit(context.Context, meta.Commit) error {
	r.commits.Add(1)
	return nil
}

func (r *rig) Watch(ctx context.Context, _ uint64) (meta.Plan, error) {
	select {
	case <-r.replace:
		return meta.Plan{}, rpc.Errorf(rpc.Replaced, "replaced")
	case <-ctx.Done():
		return meta.Plan{}, ctx.Err()
	}
}

func specOf(behaviour string) Spec {
	return Spec{Key: key, Code: ownHash(), Args: []string{behaviour}, Name: "orders"}
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("still waiting for %s: %+v", what, r.Workers())
		}
	}
}

// running waits for a registered worker other than the one with the given pid.
func (r *rig) running(notPID int) (status Status) {
	r.t.Helper()
	r.await("a worker", func() bool {
		if all := r.Workers(); len(all) == 1 {
			status = all[0]
		}
		return status.Incarnation != 0 && status.PID != notPID
	})
	return status
}

func (r *rig) exit(planned bool, reason string) Exit {
	r.t.Helper()
	r.await("an exit", func() bool { return len(r.exits) > 0 })
	exit := <-r.exits
	if exit.Planned != planned || !strings.Contains(exit.Reason, reason) || exit.Key != key {
		r.t.Fatalf("got the exit %+v, want planned=%v and %q", exit, planned, reason)
	}
	return exit
}

// printed returns the rest of each line of output that starts with a word.
func (r *rig) printed(word string) (rests []string) {
	r.t.Helper()
	r.await("the worker's output", func() bool {
		complete := false
		rests = nil
		must(0, r.Logs(r.t.Context(), key.Topology, MaxTail, false, func(line Line) error {
			if rest, ok := strings.CutPrefix(line.Text, word+" "); ok {
				rests = append(rests, rest)
			}
			complete = complete || line.Text == "registering"
			return nil
		}))
		return complete
	})
	return rests
}

func gone(pid int) bool {
	// An orphan may stay a zombie, which holds no memory, where init does not reap.
	u, err := readUsage(pid)
	return err != nil || u.resident == 0
}

func TestCallsReachTheWorker(t *testing.T) {
	r := newRig(t, Config{})
	send := workerapi.Send{Task: "in/0", Producer: "p", Seq: 5}
	if _, err := r.Send(t.Context(), key, send, nil); rpc.CodeOf(err) != rpc.Unavailable {
		t.Errorf("with no worker, Send gave %v", err)
	}
	r.Apply([]Spec{specOf("plain")})
	first := r.running(0)
	r.Apply([]Spec{specOf("plain")})

	if report, incarnation, err := r.Report(t.Context(), key); report.Plan != 42 || incarnation != 1 {
		t.Errorf("Report gave %v, %d, %v", report, incarnation, err)
	}
	if receipt, err := r.Send(t.Context(), key, send, strings.NewReader("{}\n{}\n")); receipt.Accepted != 2 || receipt.Next != 7 {
		t.Errorf("Send gave %v, %v", receipt, err)
	}
	if _, err := r.Send(t.Context(), key, send, strings.NewReader("")); rpc.CodeOf(err) != rpc.Overloaded {
		t.Errorf("a refused Send gave %v", err)
	}
	r.await("a report and a measure of memory", func() bool {
		w := r.Workers()[0]
		return w.Report != nil && w.Memory > 0 && w.PID == first.PID
	})
}

func TestAKilledWorkerNeverWaitsForItsRestart(t *testing.T) {
	r := newRig(t, Config{})
	r.timing.minBackoff, r.timing.maxBackoff, r.timing.going = time.Hour, time.Hour, 0
	r.Apply([]Spec{specOf("plain")})
	pid := 0
	for range 2 * freeCrashes {
		w := r.running(pid)
		pid = w.PID
		must(0, syscall.Kill(pid, syscall.SIGKILL))
		if exit := r.exit(false, "signal 9"); exit.PID != pid || exit.Incarnation != w.Incarnation {
			t.Fatalf("the exit of %+v is %+v", w, exit)
		}
	}
	if w := r.running(pid); w.Restarts != 2*freeCrashes || r.downloads.Load() != 1 {
		t.Errorf("%d restarts and %d downloads", w.Restarts, r.downloads.Load())
	}
}

func TestACrashLoopBacksOff(t *testing.T) {
	r := newRig(t, Config{})
	r.timing.minBackoff, r.timing.maxBackoff, r.timing.steady = time.Hour, time.Hour, time.Hour
	r.Apply([]Spec{specOf("panic")})
	for range freeCrashes + 1 {
		if exit := r.exit(false, "exited with status 2: panic: out of cheese"); len(exit.Stderr) == 0 || len(exit.Stderr) > lastLines {
			t.Errorf("the exit has %d lines", len(exit.Stderr))
		}
	}
	// A new deployment does not wait out the old one's delay.
	fixed := specOf("plain")
	fixed.Revision++
	r.Apply([]Spec{fixed})
	r.await("the fixed worker", func() bool { return r.Workers()[0].Report != nil })
	if w := r.running(0); w.Incarnation != freeCrashes+2 || w.LastExit != nil {
		t.Errorf("got %+v", w)
	}
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	for crashes, want := range map[int]time.Duration{0: 0, 3: 0, 4: 250 * time.Millisecond, 6: time.Second, 9: 8 * time.Second, 1000: 8 * time.Second} {
		if got := defaultTiming.backoff(crashes); got != want {
			t.Errorf("after %d crashes: %s, want %s", crashes, got, want)
		}
	}
}

func TestFailuresHaveClearReasons(t *testing.T) {
	for behaviour, reason := range map[string]string{
		"usage":  "status 2 before it reached spate.Main: flag provided but not defined: -x",
		"future": "speaks protocol 2 and this node speaks 1",
		"mute":   "did not reach spate.Main within 250ms",
		"hang":   "did not answer for 250ms",
		"hog":    "over the topology's memory limit of 200 MiB",
	} {
		t.Run(behaviour, func(t *testing.T) {
			r := newRig(t, Config{})
			spec := specOf(behaviour)
			switch behaviour {
			case "mute":
				r.timing.hello = 5
			case "hang":
				r.timing.silence = 5
			case "hog":
				spec.Graph.MemoryLimit = 200 << 20
			}
			r.Apply([]Spec{spec})
			r.exit(false, reason)
		})
	}
}

func TestAFrozenWorkerIsKilledAndABusyOneIsNot(t *testing.T) {
	r := newRig(t, Config{})
	r.timing.probe = time.Millisecond // so that it misses most probes
	r.timing.hello, r.timing.silence = 60_000, 60_000
	r.Apply([]Spec{specOf("busy")})
	w := r.running(0)
	for range 3 {
		if _, _, err := r.Report(t.Context(), key); err != nil {
			t.Fatal(err)
		}
	}
	if len(r.exits) > 0 {
		t.Fatalf("got %+v", <-r.exits)
	}
	must(0, syscall.Kill(w.PID, syscall.SIGSTOP))
	r.exit(false, "frozen")
	r.running(w.PID)
}

func TestAWorkerMayWaitForTheMasters(t *testing.T) {
	r := newRig(t, Config{})
	r.timing.probe, r.timing.hello, r.timing.silence = time.Millisecond, 60_000, 5
	r.mastersDown.Store(true)
	r.Apply([]Spec{specOf("plain")})
	r.printed("dir")
	select {
	case exit := <-r.exits:
		t.Errorf("got %+v", exit)
	case <-time.After(100 * r.timing.probe):
	}
}

func TestAnUnwantedWorkerMayCommitBeforeItGoes(t *testing.T) {
	r := newRig(t, Config{})
	r.timing.grace = time.Hour
	r.Apply([]Spec{specOf("tidy")})
	r.running(0)
	r.Apply(nil)
	r.exit(true, "no longer runs")
	r.await("the slot to go", func() bool { return len(r.Workers()) == 0 })
	if programs := must(os.ReadDir(r.path(programsDir))); r.commits.Load() != 1 || len(programs) != 0 {
		t.Errorf("%d commits, and programs %v", r.commits.Load(), programs)
	}

	for _, exists := range []bool{true, false} {
		must(0, r.Sweep(func(meta.TopologyID) bool { return exists }))
		if left := must(filepath.Glob(r.path("*", string(key.Topology)))); (len(left) == 2) != exists || len(left) == 1 {
			t.Errorf("exists=%v left %v", exists, left)
		}
	}
}

func TestAStubbornWorkerIsKilledWithItsChildren(t *testing.T) {
	r := newRig(t, Config{})
	r.timing.grace = 50 * time.Millisecond
	r.Apply([]Spec{specOf("stubborn")})
	w, child := r.running(0), must(strconv.Atoi(r.printed("child")[0]))
	r.replace <- struct{}{}
	r.exit(true, "another process owns")
	r.await("both to go", func() bool { return gone(w.PID) && gone(child) })

	w = r.running(w.PID)
	if r.Close(); !gone(w.PID) {
		t.Error("a worker outlived Close")
	}
}

func TestOnlyCheckedCodeRuns(t *testing.T) {
	r := newRig(t, Config{})
	path := r.path(programsDir, string(ownHash()))
	must(0, os.WriteFile(path, []byte("#!/bin/sh\nexit 7\n"), 0o755))
	r.corrupt.Store(true)
	r.Apply([]Spec{specOf("plain")})
	if exit := r.exit(false, "the copy that arrived has the hash"); exit.PID != 0 {
		t.Errorf("got %+v", exit)
	}
	r.corrupt.Store(false)
	r.running(0)
}

func TestSpareCodeIsFetchedAhead(t *testing.T) {
	r := newRig(t, Config{})
	r.Apply(nil, ownHash())
	r.await("the program", func() bool { return intact(r.path(programsDir, string(ownHash())), ownHash()) })
	r.Apply([]Spec{specOf("plain")})
	if r.running(0); r.downloads.Load() != 1 {
		t.Errorf("%d downloads", r.downloads.Load())
	}
}

func TestWorkersGetNoSecrets(t *testing.T) {
	t.Setenv("SPATE_JOIN_TOKEN", "secret")
	t.Setenv("PATH_TO_KEY", "secret")
	t.Setenv("LC_TIME", "C")
	r := newRig(t, Config{Env: []string{"REGION=north"}})
	r.Apply([]Spec{specOf("plain")})
	env := r.printed("env")
	if strings.Contains(strings.Join(env, " "), "secret") || !slices.Contains(env, "LC_TIME=C") || !slices.Contains(env, "REGION=north") {
		t.Errorf("got %q", env)
	}
}

func TestWorkersRunInTheSubmitFolderIfItIsHere(t *testing.T) {
	here := must(filepath.EvalSymlinks(t.TempDir()))
	for _, dir := range []string{here, filepath.Join(here, "elsewhere")} {
		r := newRig(t, Config{})
		spec := specOf("plain")
		spec.SubmitDir = dir
		r.Apply([]Spec{spec})
		want := here
		if dir != here {
			want = r.path(scratchDir, "t1", "3")
		}
		if got := r.printed("dir")[0]; got != want {
			t.Errorf("submitted from %s, it ran in %s", dir, got)
		}
	}
}

func TestWorkersRunAsAnotherUser(t *testing.T) {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		t.Skip("this system has no user nobody")
	}
	parent := t.TempDir()
	config := Config{Dir: filepath.Join(parent, "workers"), User: "nobody"}
	must(0, os.Chmod(parent, 0o700))
	refusal := "chmod a+x " + parent
	if os.Geteuid() != 0 {
		refusal = "runs as root"
	}
	if _, err := New(config); err == nil || !strings.Contains(err.Error(), refusal) {
		t.Fatalf("got %v, want %q", err, refusal)
	}
	if os.Geteuid() != 0 {
		return
	}

	must(0, errors.Join(os.Chmod(parent, 0o711), os.Chmod(filepath.Dir(parent), 0o711)))
	r := newRig(t, config)
	spec := specOf("plain")
	spec.SubmitDir = r.path(outputDir) // which it may not enter
	r.Apply([]Spec{spec})
	if uid, wrote := r.printed("uid")[0], r.printed("scratch")[0]; uid != nobody.Uid || wrote != "<nil>" {
		t.Errorf("it ran as %s, and writing to its scratch folder gave %s", uid, wrote)
	}
}
