package worker

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spate-stream/spate/acker"
)

// A journal keeps a spout task's acker.Crashes across a crash of its process. It
// is only a hint, so it is never synced, and a nil journal keeps nothing.
//
// The file is the struct's fields in order, little-endian; its version is in its name.
type journal struct {
	file *os.File
	last acker.Crashes
}

// openJournal tells the acker of the crash that the journal has outlived, if there was one.
func (s *spoutTask) openJournal(crashed bool) {
	if s.w.cfg.ScratchDir == "" || s.Self.ID == s.w.redriveTask() {
		return
	}
	name := fmt.Sprintf("%s.%d.crashes-1", s.Self.Component.Name, s.Self.Index)
	file, err := os.OpenFile(filepath.Join(s.w.cfg.ScratchDir, name), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		s.Log.Warn("a record that crashes this process will not be found", "error", err)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.journal = &journal{file: file}
	if binary.Read(file, binary.LittleEndian, &s.journal.last) == nil {
		last := s.journal.last
		if !crashed {
			last.Running = acker.Range{}
		}
		s.acker.Crashed(last, time.Now())
		s.journal.note(s.acker.Crashes())
	}
}

func (j *journal) note(c acker.Crashes) {
	if j == nil || c == j.last {
		return
	}
	j.last = c
	var buf [40]byte
	for i, n := range [...]uint64{uint64(c.Running.Low), uint64(c.Running.High), uint64(c.Suspects.Low), uint64(c.Suspects.High), uint64(c.Alone)<<32 | uint64(c.Count)} {
		binary.LittleEndian.PutUint64(buf[8*i:], n)
	}
	_, _ = j.file.WriteAt(buf[:], 0) // A full disk must not stop the spout for a hint.
}

// close notes, if the worker is stopping, that it did not crash. After a rewind
// the next run finds out whether another did.
func (j *journal) close(stopping bool) {
	if j == nil {
		return
	}
	if c := j.last; stopping {
		c.Running = acker.Range{}
		j.note(c)
	}
	j.file.Close()
}
