package supervisor

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A slot's output is text, one line for each line that a worker wrote:
//
//	2006-01-02T15:04:05.000000Z TEXT
//
// A longer line than maxLine is split. At maxOutputFile the file becomes
// SLOT.log.1, in place of the one before.
const (
	timeLayout    = "2006-01-02T15:04:05.000000Z"
	maxLine       = 16 << 10
	maxOutputFile = 8 << 20
	olderSuffix   = ".1"
)

func (s *Supervisor) outputPath(key Key) string {
	return s.path(outputDir, string(key.Topology), strconv.Itoa(int(key.Slot))+".log")
}

// An output writes a slot's file. It drops what it cannot write, because a full
// disk must not block a worker.
type output struct {
	path  string
	limit int64

	mu   sync.Mutex
	file *os.File // nil until needed
	size int64
}

// note writes a line of the supervisor's own.
func (o *output) note(text string) { o.write("spate: " + strings.ReplaceAll(text, "\n", " ")) }

// copyLines writes each line of r, and passes it to seen.
func (o *output) copyLines(r io.Reader, seen func(string)) {
	lines := bufio.NewReaderSize(r, maxLine)
	for {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		text := string(line)
		o.write(text)
		seen(text)
	}
}

func (o *output) write(text string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.file != nil && o.size >= o.limit {
		o.closeLocked()
		_ = os.Rename(o.path, o.path+olderSuffix)
	}
	if o.file == nil && o.openLocked() != nil {
		return
	}
	n, _ := fmt.Fprintln(o.file, time.Now().UTC().Format(timeLayout), text)
	o.size += int64(n)
}

func (o *output) openLocked() (err error) {
	if err := os.MkdirAll(filepath.Dir(o.path), private); err != nil {
		return err
	}
	if o.file, err = os.OpenFile(o.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
		return err
	}
	o.size, err = o.file.Seek(0, io.SeekEnd)
	return err
}

func (o *output) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closeLocked()
}

func (o *output) closeLocked() {
	o.file.Close()
	o.file = nil
}

// lastWords keeps the end of a process's standard error.
type lastWords struct {
	lines []string
	// crash is the latest line with which the Go runtime starts a crash report.
	// The stacks that follow it would push it out of lines.
	crash string
}

const lastLines, lastLineBytes = 20, 400

func (w *lastWords) add(line string) {
	if strings.TrimSpace(line) == "" {
		return
	}
	if len(line) > lastLineBytes {
		line = strings.ToValidUTF8(line[:lastLineBytes], "") + "..."
	}
	if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
		w.crash = line
	}
	w.lines = append(w.lines[max(0, len(w.lines)+1-lastLines):], line)
}

// summary returns the line that best explains an exit.
func (w *lastWords) summary() string {
	if w.crash != "" || len(w.lines) == 0 {
		return w.crash
	}
	return w.lines[len(w.lines)-1]
}
