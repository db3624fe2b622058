package demo

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// keyInterrupt is Ctrl-C, which a terminal in raw mode sends in place of a signal.
const keyInterrupt = 3

const (
	enterScreen = "\x1b[?1049h\x1b[?25l" // the alternate screen, with no cursor
	leaveScreen = "\x1b[?25h\x1b[?1049l"
	home        = "\x1b[H"
	eraseLine   = "\x1b[K"
	eraseBelow  = "\x1b[J"
)

func bold(text string) string  { return styled(1, text) }
func red(text string) string   { return styled(31, text) }
func green(text string) string { return styled(32, text) }

func styled(code int, text string) string {
	if os.Getenv("NO_COLOR") != "" {
		return text
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", code, text)
}

// takeTerminal clears the screen and delivers keys as they are pressed, until
// restore is called. Without a terminal it does nothing, and keys is nil.
func takeTerminal(in, out *os.File) (keys <-chan byte, restore func()) {
	fd := int(in.Fd())
	if !foreground(in) || !foreground(out) || os.Getenv("TERM") == "dumb" {
		return nil, func() {}
	}
	before, err := term.MakeRaw(fd)
	if err != nil {
		return nil, func() {}
	}
	fmt.Fprint(out, enterScreen)
	pressed := make(chan byte, 16)
	go func() { // Nothing can cancel its read; the process exits soon after the show.
		for key := make([]byte, 1); ; pressed <- key[0] {
			if _, err := in.Read(key); err != nil {
				return
			}
		}
	}()
	return pressed, func() {
		fmt.Fprint(out, leaveScreen)
		_ = term.Restore(fd, before) // It fails only if the terminal is gone.
	}
}

// foreground reports whether a file is a terminal that this process may use:
// a background job that read keys would be stopped.
func foreground(file *os.File) bool {
	group, err := unix.IoctlGetInt(int(file.Fd()), unix.TIOCGPGRP)
	return err == nil && group == unix.Getpgrp()
}
