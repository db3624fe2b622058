package fault

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// The settings by which a process finds its Folder, and knows its node.
const (
	envFolder = "SPATE_CHAOS_DIR"
	envNode   = "SPATE_CHAOS_NODE"
)

const (
	rulesFile  = "rules.json" // replaced whole
	eventsFile = "events"     // JSON Lines, appended to by every process
	processDir = "processes"  // a file for each, locked while it lives
	crashDir   = "crashes"    // a file for each Crash that has been used
	syncedDir  = "synced"     // each file as it was last synced, under its own path
)

// A Folder is the absolute path through which a harness and the processes of one
// cluster talk. Only processes built with the tag "chaos" heed it.
type Folder string

// NewFolder makes a folder with no rules.
func NewFolder(dir string) (Folder, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	f := Folder(dir)
	for _, sub := range []string{processDir, crashDir, syncedDir} {
		if err := os.MkdirAll(f.path(sub), 0o700); err != nil {
			return "", err
		}
	}
	return f, errors.Join(os.WriteFile(f.path(eventsFile), nil, 0o600), f.Set(Rules{}))
}

func (f Folder) path(elem ...string) string { return filepath.Join(string(f), filepath.Join(elem...)) }

// Env returns the settings with which to start a node.
func (f Folder) Env(node string) []string {
	return []string{envFolder + "=" + string(f), envNode + "=" + node}
}

func fromEnv(worker bool) (Folder, Process) {
	return Folder(os.Getenv(envFolder)), Process{Node: os.Getenv(envNode), PID: os.Getpid(), Worker: worker}
}

// enrol lists a process among Processes for as long as the file is open.
func (f Folder) enrol(p Process) (*os.File, error) {
	alive, err := os.CreateTemp(f.path(processDir), "")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(syscall.Flock(int(alive.Fd()), syscall.LOCK_EX), json.NewEncoder(alive).Encode(p)); err != nil {
		return nil, errors.Join(err, alive.Close())
	}
	return alive, nil
}

// enrolled is kept from the garbage collector, which would close it.
var enrolled []*os.File

// EnrolWorker lets the harness that started this worker signal it, though it has no hooks.
func EnrolWorker() error {
	folder, p := fromEnv(true)
	alive, err := folder.enrol(p)
	enrolled = append(enrolled, alive)
	return err
}

// Set replaces the rules. Processes follow them within a few milliseconds.
func (f Folder) Set(rules Rules) error {
	data, err := json.Marshal(rules)
	if err != nil {
		return err
	}
	return f.replace(f.path(rulesFile), bytes.NewReader(data))
}

// replace is atomic, and does not sync: the machine itself is not under test.
func (f Folder) replace(path string, contents io.Reader) error {
	tmp, err := os.CreateTemp(string(f), ".new-")
	if err != nil {
		return err
	}
	_, err = io.Copy(tmp, contents)
	if err = errors.Join(err, tmp.Close()); err != nil {
		return err
	}
	return os.Rename(tmp.Name(), path)
}

// Events returns all that processes have reported.
func (f Folder) Events() ([]Event, error) {
	data, err := os.ReadFile(f.path(eventsFile))
	if err != nil {
		return nil, err
	}
	var events []Event
	for line := range bytes.Lines(data) {
		// A process that is killed as it writes can leave part of a line.
		var e Event
		if json.Unmarshal(line, &e) == nil {
			events = append(events, e)
		}
	}
	return events, nil
}

// Crashed returns the process that a Crash has killed, if any.
func (f Folder) Crashed(id RuleID) (p Process, ok bool) {
	data, err := os.ReadFile(f.crashPath(id))
	return p, err == nil && json.Unmarshal(data, &p) == nil
}

func (f Folder) crashPath(id RuleID) string { return f.path(crashDir, fmt.Sprint(id)) }

// Processes lists those that are alive, stopped ones too.
func (f Folder) Processes() ([]Process, error) {
	entries, err := os.ReadDir(f.path(processDir))
	if err != nil {
		return nil, err
	}
	var alive []Process
	for _, e := range entries {
		file, err := os.Open(f.path(processDir, e.Name()))
		if err != nil {
			return nil, err
		}
		// A process locks its file before it writes to it.
		var p Process
		if json.NewDecoder(file).Decode(&p) == nil && syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil {
			alive = append(alive, p)
		}
		file.Close()
	}
	return alive, nil
}

// Keep records a file, as it stands, for LoseUnsynced to go back to.
func (f Folder) Keep(path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	kept := f.path(syncedDir, path)
	if err := os.MkdirAll(filepath.Dir(kept), 0o700); err != nil {
		return err
	}
	return f.replace(kept, file)
}

// LoseUnsynced does to the files under an absolute path what a power cut could:
// each goes back to its state at its last Synced. One that never had any is
// emptied if hooked says that it would have, and else is left alone. No process
// may be using them.
func (f Folder) LoseUnsynced(dir string, hooked func(path string) bool) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		synced, err := os.ReadFile(f.path(syncedDir, path))
		if errors.Is(err, fs.ErrNotExist) {
			if !hooked(path) {
				return nil
			}
		} else if err != nil {
			return err
		}
		return os.WriteFile(path, synced, 0o600)
	})
}

// Forget drops what Synced has kept of an absolute path, and of all under it.
func (f Folder) Forget(path string) error { return os.RemoveAll(f.path(syncedDir, path)) }
