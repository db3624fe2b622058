package multilang

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Each way, a message is one JSON value and then a line that says "end":
//
//	{"command": "emit", "anchors": ["17"], "tuple": ["word"]}
//	end
//
// A child's is an object, which may span lines, and they may end in CRLF. The
// format is Storm's, and has no version.
const terminator = "\nend\n"

// MaxMessage bounds a message from a child, in bytes. It has room for the largest
// tuple with every character escaped.
const MaxMessage = 64 << 20

const readSize = 64 << 10

// A framer cuts a child's output into messages.
type framer struct {
	r io.Reader
	// buf holds what follows the last whole message.
	buf []byte
	// searched is how much of buf is known not to begin a terminator.
	searched int
}

// read reads once, and returns the messages that are now whole, for cutMessage.
// They share one allocation.
func (f *framer) read() (string, error) {
	if len(f.buf) >= MaxMessage {
		return "", fmt.Errorf("sent a message of more than %d MiB", MaxMessage>>20)
	}
	if start := bytes.TrimLeft(f.buf, " \t\r\n"); len(start) > 0 && start[0] != '{' {
		return "", rubbish(string(start[:min(len(start), quoted+1)]))
	}
	f.buf = slices.Grow(f.buf, readSize)
	n, err := f.r.Read(f.buf[len(f.buf) : len(f.buf)+readSize])
	f.buf = f.buf[:len(f.buf)+n]
	end := f.lastEnd()
	whole := string(f.buf[:end])
	if end > 0 {
		if rest := f.buf[end:]; cap(f.buf) > 16*readSize {
			f.buf = bytes.Clone(rest)
		} else {
			f.buf = f.buf[:copy(f.buf, rest)]
		}
	}
	f.searched = max(0, len(f.buf)-len("\nend\r"))
	return whole, err
}

// lastEnd returns where the last terminator in buf ends, or 0.
func (f *framer) lastEnd() int {
	for fresh := f.buf[f.searched:]; ; {
		i := bytes.LastIndex(fresh, []byte("\nend"))
		if i < 0 {
			return 0
		}
		if n := terminatorSize(f.buf[f.searched+i:]); n > 0 {
			return f.searched + i + n
		}
		fresh = fresh[:i]
	}
}

// terminatorSize returns the length of the terminator with which s starts, or 0.
func terminatorSize[S string | []byte](s S) int {
	for _, t := range [...]string{terminator, "\nend\r\n"} {
		if len(s) >= len(t) && string(s[:len(t)]) == t {
			return len(t)
		}
	}
	return 0
}

// cutMessage returns the text of the first message, and what follows it.
func cutMessage(s string) (text, rest string) {
	for at := 0; ; at++ {
		i := strings.Index(s[at:], "\nend")
		if i < 0 {
			return s, ""
		}
		at += i
		if n := terminatorSize(s[at:]); n > 0 {
			return s[:at], s[at+n:]
		}
	}
}

// quoted is how many characters of a bad message an error shows.
const quoted = 200

func rubbish(text string) error {
	line, _, _ := strings.Cut(text, "\n")
	return fmt.Errorf("printed %.*q on stdout, which is only for messages; print to stderr", quoted, line)
}
