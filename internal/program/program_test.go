package program_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spate-stream/spate/internal/bundle"
	"github.com/spate-stream/spate/internal/program"
	"github.com/spate-stream/spate/internal/workerapi"
)

func TestAPackageIsBuiltAndDescribed(t *testing.T) {
	t.Parallel()
	p, err := program.Open(t.Context(), "github.com/spate-stream/spate/examples/wordcount", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	built, err := program.Open(t.Context(), p.Path, func(string, ...any) { t.Error("a built program was built") })
	if err != nil {
		t.Fatal(err)
	}
	d, err := built.Describe(t.Context(), []string{"--input", "in", "--output", "out"})
	if d.Protocol != workerapi.Protocol || d.Graph.Name != "wordcount" {
		t.Errorf("got %+v, %v", d, err)
	}
	if _, err := built.Describe(t.Context(), []string{"--wrong"}); err == nil || !strings.Contains(err.Error(), "not defined: -wrong") {
		t.Errorf("a wrong flag gave %v", err)
	}
	if _, err := built.For(t.Context(), "plan9/arm"); err == nil || !strings.Contains(err.Error(), "submit its Go package") {
		t.Errorf("another platform gave %v", err)
	}

	if built.Close(); os.Chmod(p.Path, 0o644) != nil {
		t.Fatal("Close deleted a program that it had not built")
	}
	if _, err := program.Open(t.Context(), p.Path, nil); err == nil || !strings.Contains(err.Error(), "chmod +x") {
		t.Errorf("a program that is not executable gave %v", err)
	}
	p.Close()
	if _, err := os.Stat(p.Path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("after Close: %v", err)
	}
}

func TestWhatIsNoTopologyIsRefused(t *testing.T) {
	t.Parallel()
	foreign := t.TempDir()
	for name, text := range map[string]string{"go.mod": "module other\n", "main.go": "package main\nfunc main() {}\n", "run.sh": "#!/bin/sh\n"} {
		if err := os.WriteFile(filepath.Join(foreign, name), []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for target, want := range map[string]string{
		"testdata/idle":                  "ended without calling spate.Main",
		"testdata/broken":                "undefined: missing",
		"../meta":                        "not a main package",
		"nowhere/else":                   "does not exist",
		"-toolexec.x/y":                  "does not exist",
		"words.YML":                      "pipeline file",
		os.DevNull:                       "neither",
		foreign:                          "does not import",
		filepath.Join(foreign, "run.sh"): "nor a built Go program",
	} {
		p, err := program.Open(t.Context(), target, nil)
		if err == nil {
			_, err = p.Describe(t.Context(), nil)
			p.Close()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", target, err, want)
		}
	}
}

func TestAProgramIsUploadedWithTheFilesThatItIncludes(t *testing.T) {
	t.Parallel()
	var said strings.Builder
	p, err := program.Open(t.Context(), "testdata/bringer", func(format string, args ...any) { fmt.Fprintf(&said, format+"\n", args...) })
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	_, errDescribe := p.Describe(t.Context(), nil)
	path, errFor := p.For(t.Context(), program.Native)
	packed, errRead := os.ReadFile(path)
	dir := filepath.Join(t.TempDir(), "code")
	errUnpack := bundle.Unpack(bytes.NewReader(packed), dir)
	_, errStat := os.Stat(filepath.Join(dir, "testdata/idle/main.go"))
	if err := errors.Join(errDescribe, errFor, errRead, errUnpack, errStat); err != nil {
		t.Fatal(err)
	}
	if bundle.Program(dir) == "" || !strings.Contains(said.String(), "uploading testdata/idle/main.go") {
		t.Errorf("the bundle's program is %q, and it said:\n%s", bundle.Program(dir), &said)
	}
}
