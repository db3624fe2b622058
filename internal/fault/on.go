//go:build chaos

package fault

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// poll is how long rules that were read are trusted.
const poll = 5 * time.Millisecond

// An agent is a process's end of a Folder.
type agent struct {
	folder Folder
	self   Process
	events *os.File
	alive  *os.File // locked until the process ends

	mu       sync.Mutex
	rules    Rules
	raw      []byte
	read     time.Time
	reported map[RuleID]bool
}

// self is nil in a process that no harness started.
var self = join(fromEnv(os.Getenv("SPATE_MODE") == "worker"))

func join(folder Folder, p Process) *agent {
	if folder == "" {
		return nil
	}
	a := &agent{folder: folder, self: p, reported: map[RuleID]bool{}}
	var err error
	a.events, err = os.OpenFile(folder.path(eventsFile), os.O_WRONLY|os.O_APPEND, 0)
	must(err)
	a.alive, err = folder.enrol(p)
	must(err)
	return a
}

// must ends a process whose hooks are broken, since it would pass any test.
func must(err error) {
	if err != nil {
		panic(fmt.Errorf("fault injection: %w", err))
	}
}

// current reads the rules on demand, so that a process which wakes from a pause
// never acts on old ones.
func (a *agent) current() Rules {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Since(a.read) < poll {
		return a.rules
	}
	a.read = time.Now()
	raw, err := os.ReadFile(a.folder.path(rulesFile))
	must(err)
	if !bytes.Equal(raw, a.raw) {
		a.raw, a.rules = raw, Rules{}
		must(json.Unmarshal(raw, &a.rules))
	}
	return a.rules
}

func (a *agent) report(e Event) {
	e.Process = a.self
	line, err := json.Marshal(e)
	must(err)
	_, err = fmt.Fprintf(a.events, "\n%s\n", line) // The first newline ends any torn line.
	must(err)
}

// tookEffect reports a rule, the first time.
func (a *agent) tookEffect(id RuleID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.reported[id] {
		a.reported[id] = true
		a.report(Event{Rule: id})
	}
}

// Point marks a place at which the harness may crash the process.
func Point(name string) {
	if self == nil {
		return
	}
	for _, c := range self.current().Crashes {
		// A link is made only once, so one process wins the crash.
		if c.Point == name && slices.Contains(c.Nodes, self.self.Node) && os.Link(self.alive.Name(), self.folder.crashPath(c.ID)) == nil {
			must(syscall.Kill(self.self.PID, syscall.SIGKILL))
			time.Sleep(time.Minute)
		}
	}
}

// Off reports whether the harness has switched a mechanism off.
func Off(m Mechanism) bool { return self != nil && slices.Contains(self.current().Off, m) }

// Strained reports whether the harness wants rare paths, such as snapshots and
// compactions, to be taken often.
func Strained() bool { return self != nil && self.current().Strained }

// Synced tells the harness that the file at this path is durable as it stands.
// Call it after each sync, and before the file is written again.
func Synced(path string) {
	if self != nil {
		must(self.folder.Keep(path))
	}
}
