package e2e

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestTheDemoSurvivesItsOwnHintsAndCleansUp(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	tmp := t.TempDir()
	demo := exec.CommandContext(ctx, binary(t, "spate"), "demo", "--duration", patience.String())
	demo.Env = []string{"TMPDIR=" + tmp} // It needs no Go and no home.
	var stderr, shown strings.Builder
	demo.Stderr = &stderr
	lines := bufio.NewScanner(must(demo.StdoutPipe()))
	if err := demo.Start(); err != nil {
		t.Fatal(err)
	}
	expect := func(pattern string) []string {
		t.Helper()
		for lines.Scan() {
			shown.WriteString(lines.Text() + "\n")
			if match := regexp.MustCompile(pattern).FindStringSubmatch(lines.Text()); match != nil {
				return match
			}
		}
		err := demo.Wait()
		t.Fatalf("it never showed %q: %v\n%s%s", pattern, err, &shown, &stderr)
		return nil
	}
	hinted := func(what string) int { return must(strconv.Atoi(expect(`kill -9 (\d+) +# ` + what)[1])) }
	const row = `^ +[1-9][\d,]* +[1-9][\d,]* +[\d,]+ +master-\d +\w+ \$\d+`

	must(0, syscall.Kill(hinted("the leader"), syscall.SIGKILL))
	expect("was elected leader")
	must(0, syscall.Kill(hinted("a worker process"), syscall.SIGKILL))
	expect("worker 0 runs again")
	pids := []int{hinted("the leader"), hinted("a worker process"), hinted("its whole node")}
	expect(row)

	must(0, demo.Process.Signal(os.Interrupt))
	for lines.Scan() {
		continue
	}
	if err := demo.Wait(); err != nil {
		t.Errorf("%v: %s", err, &stderr)
	}
	if left := must(os.ReadDir(tmp)); len(left) > 0 || alive(pids[0]) || alive(pids[1]) || alive(pids[2]) {
		t.Errorf("it left the files %v, or one of the processes %v", left, pids)
	}
}
