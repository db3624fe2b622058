// Package supervisor keeps a node's worker processes running: one for each slot
// that the node is given, and none otherwise.
//
// Its folder holds:
//
//	programs/HASH                 checked copies of code, ready to run
//	programs/HASH.d/              the files of code that is a bundle
//	scratch/TOPOLOGY/SLOT/        a slot's own folder
//	output/TOPOLOGY/SLOT.log      what the slot's workers wrote, and SLOT.log.1 before it
package supervisor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/profile"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
)

const (
	programsDir = "programs"
	scratchDir  = "scratch"
	outputDir   = "output"
)

// A Supervisor is safe for concurrent use.
type Supervisor struct {
	config   Config
	timing   timing
	account  *account // nil where workers run as the node's user
	programs *programs

	ctx    context.Context // ends with Close
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	// mu guards slots, and the state in each.
	mu    sync.Mutex
	slots map[Key]*slot
}

// New returns a Supervisor that runs nothing yet.
func New(config Config) (*Supervisor, error) {
	var err error
	if config.Dir, err = filepath.Abs(config.Dir); err != nil {
		return nil, err
	}
	s := &Supervisor{config: config, timing: defaultTiming, slots: map[Key]*slot{}}
	err = errors.Join(
		makeDir(config.Dir, passable),
		makeDir(s.path(programsDir), passable),
		makeDir(s.path(scratchDir), passable),
		makeDir(s.path(outputDir), private),
	)
	if err != nil {
		return nil, fmt.Errorf("make the folder for workers: %w", err)
	}
	if config.User != "" {
		if s.account, err = lookupAccount(config.User, config.Dir); err != nil {
			return nil, fmt.Errorf("run workers as user %s: %w", config.User, err)
		}
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.programs = &programs{dir: s.path(programsDir), open: config.Node.Code}
	return s, nil
}

// Close stops every worker and waits for them.
func (s *Supervisor) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.tasks.Wait()
}

// Apply sets the slots that must run here, and returns without waiting for
// them. It is cheap to repeat. Spare names other programs to have ready, so that
// a slot which fails over to this node starts at once; the rest are deleted.
func (s *Supervisor) Apply(wanted []Spec, spare ...meta.Hash) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	keys := make(map[Key]bool, len(wanted))
	code := slices.Clone(spare)
	for _, spec := range wanted {
		keys[spec.Key] = true
		code = append(code, spec.Code)
	}
	for _, hash := range s.programs.retain(code) {
		s.tasks.Go(func() { s.prefetch(hash) })
	}
	for key, slot := range s.slots {
		if !keys[key] {
			slot.wantLocked(nil)
		}
	}
	for _, spec := range wanted {
		sl := s.slots[spec.Key]
		if sl == nil {
			sl = &slot{Supervisor: s, key: spec.Key}
			s.slots[spec.Key] = sl
			s.tasks.Go(sl.keepRunning)
		}
		sl.wantLocked(&spec)
	}
}

// Fetch gets a program that an Apply is about to name.
func (s *Supervisor) Fetch(ctx context.Context, code meta.Hash) error {
	s.mu.Lock()
	if err := s.ctx.Err(); err != nil {
		s.mu.Unlock()
		return err
	}
	s.tasks.Add(1)
	s.mu.Unlock()
	defer s.tasks.Done()
	_, err := s.program(ctx, code)
	return err
}

// Workers describes the slots that are wanted or still stopping, in order.
func (s *Supervisor) Workers() []Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make([]Status, 0, len(s.slots))
	for key, slot := range s.slots {
		status := Status{Key: key, Revision: slot.revision, Crashes: slot.crashes, Restarts: slot.restarts, LastExit: slot.lastExit}
		if p := slot.process; p != nil {
			status.PID, status.Started = p.pid, p.started
			status.Incarnation = meta.Generation(p.incarnation.Load())
			status.Memory, status.Report = p.memory.Load(), p.report.Load()
		}
		all = append(all, status)
	}
	slices.SortFunc(all, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.Topology, b.Topology), cmp.Compare(a.Slot, b.Slot))
	})
	return all
}

// Report asks a slot's worker for its state at this moment, and says which
// incarnation answered.
func (s *Supervisor) Report(ctx context.Context, key Key) (meta.Report, meta.Generation, error) {
	p, err := s.registered(key)
	if err != nil {
		return meta.Report{}, 0, err
	}
	report, err := workerapi.Report.Call(ctx, p.caller.Target, rpc.Empty{})
	return report, meta.Generation(p.incarnation.Load()), err
}

// Profile returns a profile of a slot's worker.
func (s *Supervisor) Profile(ctx context.Context, key Key, r profile.Request) ([]byte, error) {
	p, err := s.registered(key)
	if err != nil {
		return nil, err
	}
	return workerapi.Profile.Call(ctx, p.caller.Target, r)
}

// Call makes a request of a slot's worker, and returns the reply's body. While there
// is no worker it fails with rpc.Unavailable, before reading body.
func (s *Supervisor) Call(ctx context.Context, key Key, method, path string, body io.Reader) (io.ReadCloser, error) {
	p, err := s.registered(key)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, method, p.caller.URL+path, body)
	if err != nil {
		return nil, err
	}
	resp, err := p.caller.Client.Do(req)
	if err != nil {
		return nil, fmt.Errorf("worker %d did not answer: %w", key.Slot, errors.Unwrap(err))
	}
	if err := rpc.ReadError(resp); err != nil {
		resp.Body.Close()
		return nil, err
	}
	return resp.Body, nil
}

// Send passes records to a slot's worker, as Call does. Give a *bytes.Reader where there
// is one: for a body of unknown length the worker sets aside room for the largest.
func (s *Supervisor) Send(ctx context.Context, key Key, send workerapi.Send, body io.Reader) (receipt workerapi.Receipt, err error) {
	reply, err := s.Call(ctx, key, http.MethodPost, workerapi.SendPath+"?"+send.Query(), body)
	if err != nil {
		return receipt, err
	}
	defer reply.Close()
	if err := json.NewDecoder(reply).Decode(&receipt); err != nil {
		return receipt, fmt.Errorf("read the receipt from worker %d: %w", key.Slot, err)
	}
	return receipt, nil
}

func (s *Supervisor) registered(key Key) (*process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	slot := s.slots[key]
	if slot == nil || slot.process == nil || slot.process.incarnation.Load() == 0 {
		return nil, rpc.Errorf(rpc.Unavailable, "worker %d is not running on this node at the moment", key.Slot)
	}
	return slot.process, nil
}

// Sweep deletes the scratch folders and output of topologies that no longer
// exist. One that still has a process here is left for a later sweep.
func (s *Supervisor) Sweep(exists func(meta.TopologyID) bool) error {
	var errs []error
	for _, dir := range []string{scratchDir, outputDir} {
		entries, err := os.ReadDir(s.path(dir))
		errs = append(errs, err)
		for _, entry := range entries {
			id := meta.TopologyID(entry.Name())
			running := slices.ContainsFunc(s.Workers(), func(w Status) bool { return w.Topology == id })
			if !running && !exists(id) {
				errs = append(errs, os.RemoveAll(s.path(dir, entry.Name())))
			}
		}
	}
	return errors.Join(errs...)
}

func (s *Supervisor) path(elem ...string) string {
	return filepath.Join(s.config.Dir, filepath.Join(elem...))
}

// The modes of folders. Workers of another user can reach what is in a passable
// one by name, but cannot list it.
const (
	private  os.FileMode = 0o700
	passable os.FileMode = 0o711
)

// makeDir sets the mode whatever the umask is.
func makeDir(path string, mode os.FileMode) error {
	if err := os.MkdirAll(path, mode); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}
