package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/spate-stream/spate/internal/dev"
)

func TestScripts(t *testing.T) {
	t.Parallel()
	spate := binary(t, "spate")
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", binDir+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("SUBJECT", filepath.Join(binDir, "subject"))
			env.Defer(func() {
				if c, err := dev.Open(dev.Options{Dir: filepath.Join(env.WorkDir, "c")}); err == nil {
					if err := c.Down(); err != nil {
						t.Error(err)
					}
				}
			})
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// up starts a node with both roles in the folder c, and chooses it.
			"up": func(ts *testscript.TestScript, _ bool, _ []string) {
				c, err := dev.Up(t.Context(), dev.Options{Dir: ts.MkAbs("c"), Shape: dev.Shape{Nodes: 1}, Binary: spate, Attached: true})
				ts.Check(err)
				ts.Setenv("SPATE_CONTEXT", c.ContextPath())
			},
			// crash NODE kills a node of the cluster in the folder c.
			"crash": func(ts *testscript.TestScript, _ bool, args []string) {
				c, err := dev.Open(dev.Options{Dir: ts.MkAbs("c")})
				ts.Check(err)
				ts.Check(c.Kill(args[0]))
			},
			"exits":      exits,
			"eventually": eventually,
			"fields":     fields,
			"unquote-to": unquoteTo,
			"private":    private,
		},
	})
}

// exits STATUS COMMAND... runs a command that must fail with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	if err := ts.Exec(args[1], args[2:]...); err == nil || err.Error() != "exit status "+args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// eventually TEXT COMMAND... repeats a command until it succeeds and prints the text.
func eventually(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(patience); ts.Exec(args[1], args[2:]...) != nil || !strings.Contains(ts.ReadFile("stdout"), args[0]); {
		if time.Now().After(deadline) {
			ts.Fatalf("it never printed %q", args[0])
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// fields prints the JSON in the last output as lines of PATH=VALUE.
func fields(ts *testscript.TestScript, _ bool, _ []string) {
	var walk func(path string, raw json.RawMessage)
	walk = func(path string, raw json.RawMessage) {
		var object map[string]json.RawMessage
		var array []json.RawMessage
		switch {
		case json.Unmarshal(raw, &object) == nil && len(object) > 0:
			for _, key := range slices.Sorted(maps.Keys(object)) {
				walk(path+"."+key, object[key])
			}
		case json.Unmarshal(raw, &array) == nil && len(array) > 0:
			for i, item := range array {
				walk(fmt.Sprint(path, ".", i), item)
			}
		default:
			fmt.Fprintf(ts.Stdout(), "%s=%s\n", path, raw)
		}
	}
	for values := json.NewDecoder(strings.NewReader(ts.ReadFile("stdout"))); values.More(); {
		var raw json.RawMessage
		ts.Check(values.Decode(&raw))
		walk("", raw)
	}
}

// unquote-to FILE TEXT writes text that has JSON's escapes.
func unquoteTo(ts *testscript.TestScript, _ bool, args []string) {
	var text string
	ts.Check(json.Unmarshal([]byte(`"`+strings.ReplaceAll(args[1], `"`, `\"`)+`"`), &text))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o644))
}

// private FILE... checks that only their owner can read the files.
func private(ts *testscript.TestScript, _ bool, args []string) {
	for _, name := range args {
		info, err := os.Stat(ts.MkAbs(name))
		if ts.Check(err); info.Mode() != 0o600 {
			ts.Fatalf("%s has mode %v", name, info.Mode())
		}
	}
}
