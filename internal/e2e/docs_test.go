package e2e

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/dev"
)

// A desk is a user's shell, in an empty folder outside the repository.
type desk struct {
	t         *testing.T
	dir, repo string
	env       []string
}

func newDesk(t *testing.T) *desk {
	t.Helper()
	t.Parallel()
	binary(t, "spate")
	d := &desk{t: t, dir: t.TempDir(), repo: must(filepath.Abs("../.."))}
	// The home is new, but for Go's settings and caches.
	d.env = append(os.Environ(), "HOME="+d.dir, "XDG_CONFIG_HOME=", "SPATE_CONTEXT=", "PATH="+binDir+string(os.PathListSeparator)+os.Getenv("PATH"))
	names := []string{"GOENV", "GOCACHE", "GOMODCACHE", "GOPATH"}
	for i, value := range strings.Split(string(must(exec.Command("go", append([]string{"env"}, names...)...).Output())), "\n")[:len(names)] {
		d.env = append(d.env, names[i]+"="+value)
	}
	t.Cleanup(func() {
		for _, layout := range must(filepath.Glob(filepath.Join(d.dir, "*", "dev.json"))) {
			if err := must(dev.Open(dev.Options{Dir: filepath.Dir(layout)})).Down(); err != nil {
				t.Error(err)
			}
		}
	})
	return d
}

// run requires each command of a script to succeed, and returns their results.
func (d *desk) run(script string) string {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(d.t.Context(), 3*patience)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "bash", "-exo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = d.dir, d.env, &stderr, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.Output()
	if err != nil {
		d.t.Fatalf("%v\n%s%s", err, &stderr, out)
	}
	return string(out)
}

var (
	fenced       = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$")
	pipelineName = regexp.MustCompile(`(?m)^name: (\S+)`)
)

// follow does what a page says, after replacing each old text with its new one. It
// saves a yaml block under its topology's name, runs an sh block, and requires a
// text block to be in the results of the commands before it. It returns all results.
func (d *desk) follow(page string, oldNew ...string) (all string) {
	d.t.Helper()
	var last string
	for _, block := range fenced.FindAllStringSubmatch(string(must(os.ReadFile(page))), -1) {
		switch text := block[2]; block[1] {
		case "yaml":
			if name := pipelineName.FindStringSubmatch(text); name != nil {
				must(0, os.WriteFile(filepath.Join(d.dir, name[1]+".yaml"), []byte(text), 0o600))
			}
		case "sh":
			last = d.run(strings.NewReplacer(oldNew...).Replace(text))
			all += last
		case "text":
			if !strings.Contains(last, text) {
				d.t.Fatalf("%s shows\n%sand its commands printed\n%s", page, text, last)
			}
		}
	}
	if all == "" {
		d.t.Fatalf("%s has no commands", page)
	}
	return all
}

func TestTheTutorial(t *testing.T) {
	newDesk(t).follow("../../docs/tutorial.md")
}
