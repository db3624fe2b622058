package e2e

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
)

// A show is a run of `spate demo`.
type show struct {
	*exec.Cmd
	t     *testing.T
	tmp   string
	lines *bufio.Scanner
	shown []string
}

func newShow(t *testing.T) *show {
	t.Helper()
	t.Parallel()
	spate := binary(t, "spate")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	s := &show{Cmd: exec.CommandContext(ctx, spate, "demo"), t: t, tmp: t.TempDir()}
	s.Env = []string{"TMPDIR=" + s.tmp, "NO_COLOR=1"} // It needs no Go and no home.
	return s
}

// expect reads up to a line that matches, and returns the pattern's groups.
func (s *show) expect(pattern string) []string {
	s.t.Helper()
	for re := regexp.MustCompile(pattern); s.lines.Scan(); {
		s.shown = append(s.shown, s.lines.Text())
		if match := re.FindStringSubmatch(s.lines.Text()); match != nil {
			return match[1:]
		}
	}
	s.t.Fatalf("it never showed %q: %v\n%s", pattern, s.Wait(), strings.Join(s.shown[max(0, len(s.shown)-40):], "\n"))
	return nil
}

func (s *show) expectCleanExit() {
	s.t.Helper()
	s.expect("its files are deleted")
	if err, left := s.Wait(), must(os.ReadDir(s.tmp)); err != nil || len(left) > 0 {
		s.t.Errorf("it ended with %v, and left %v", err, left)
	}
}

func TestTheDemoStaysExactWhenAKeyKillsTheLeader(t *testing.T) {
	s := newShow(t)
	terminal := must(pty.Start(s.Cmd))
	defer terminal.Close()
	s.lines = bufio.NewScanner(terminal)
	s.expect(`/checkout +[1-9].* exact`)
	must(io.WriteString(terminal, "ln"))
	s.expect("one at a time")
	s.expect("was elected leader")
	s.expect("after the crash; totals are exact")
	must(io.WriteString(terminal, "q"))
	if n := s.expect(`Exact: ([\d,]+) of ([\d,]+) clicks .* 1 node killed\.`); n[0] != n[1] {
		t.Errorf("it finished with %s of %s clicks", n[0], n[1])
	}
	s.expectCleanExit()
}

func TestTheDemoWithoutATerminalSurvivesItsHintAndCleansUp(t *testing.T) {
	s := newShow(t)
	s.lines = bufio.NewScanner(must(s.StdoutPipe()))
	s.Stderr = s.Stdout
	must(0, s.Start())
	s.expect(`^Web UI: https?://127\.0\.0\.1:\d+/`)
	hinted := func(what string) int { return must(strconv.Atoi(s.expect(`kill -9 (\d+) +# ` + what)[0])) }
	leader, other := hinted("the leader"), hinted("another node")
	must(0, syscall.Kill(other, syscall.SIGKILL))
	s.expect("after the crash; totals are exact")
	s.expect(`^ +[1-9][\d,]* +[1-9][\d,]* +\$[\d,.]+  exact +\w+ [1-9]`)
	must(0, s.Process.Signal(os.Interrupt))
	s.expectCleanExit()
	if alive(leader) || strings.Contains(strings.Join(s.shown, ""), "\x1b") {
		t.Errorf("it left the process %d, or printed escapes: %q", leader, s.shown)
	}
}

func TestTheDemoCleansUpWhenItsReaderLeaves(t *testing.T) {
	s := newShow(t)
	must(0, must(s.StdoutPipe()).Close())
	if err, left := s.Run(), must(os.ReadDir(s.tmp)); err != nil || len(left) > 0 {
		t.Errorf("it ended with %v, and left %v", err, left)
	}
}
