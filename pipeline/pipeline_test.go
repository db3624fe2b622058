package pipeline_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/spate-stream/spate/pipeline"
	"github.com/spate-stream/spate/pipeline/connectors"
	"github.com/spate-stream/spate/spatetest"
)

// eachArchive runs a test in a folder that has the files of each archive. Lines of an
// archive's comment that are NAME=VALUE set variables.
func eachArchive(t *testing.T, pattern string, test func(*testing.T, *txtar.Archive)) {
	paths, err := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatalf("nothing matches %s: %v", pattern, err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar"), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			for line := range strings.Lines(string(archive.Comment)) {
				if name, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok {
					t.Setenv(name, value)
				}
			}
			t.Chdir(t.TempDir())
			if err := txtar.Write(archive, "."); err != nil {
				t.Fatal(err)
			}
			test(t, archive)
		})
	}
}

func sortedLines(text string) string {
	return strings.Join(slices.Sorted(strings.Lines(text)), "")
}

// Each NAME.want has the lines that the file NAME must have, in any order, and
// rejected.want the reasons of the dead letters.
func TestRuns(t *testing.T) {
	eachArchive(t, "testdata/run/*.txtar", func(t *testing.T, archive *txtar.Archive) {
		p, err := pipeline.NewRegistry().Load("p.yaml")
		if err != nil {
			t.Fatal(err)
		}
		kit := spatetest.Run(t, p.Topology)
		if errs := kit.Errors(); len(errs) > 0 {
			t.Error(errs)
		}
		var rejected strings.Builder
		for _, letter := range kit.DeadLetters() {
			fmt.Fprintf(&rejected, "%s: %s\n", letter.Component, letter.Error)
		}
		if want, _ := os.ReadFile("rejected.want"); sortedLines(rejected.String()) != sortedLines(string(want)) {
			t.Errorf("rejected:\n%swant:\n%s", &rejected, want)
		}
		for _, f := range archive.Files {
			if name, ok := strings.CutSuffix(f.Name, ".want"); ok && name != "rejected" {
				if got, err := os.ReadFile(name); sortedLines(string(got)) != sortedLines(string(f.Data)) {
					t.Errorf("%s has (%v):\n%swant:\n%s", name, err, got, f.Data)
				}
			}
		}
	})
}

// Each NAME.yaml must give the error in NAME.want.
func TestMistakes(t *testing.T) {
	eachArchive(t, "testdata/mistakes/*.txtar", func(t *testing.T, archive *txtar.Archive) {
		for _, f := range archive.Files {
			name, ok := strings.CutSuffix(f.Name, ".yaml")
			if !ok {
				continue
			}
			_, err := connectors.NewRegistry().Load(f.Name)
			if want, _ := os.ReadFile(name + ".want"); err == nil || err.Error()+"\n" != string(want) {
				t.Errorf("got:\n%v\nwant:\n%s", err, want)
			}
		}
	})
}

func FuzzLoad(f *testing.F) {
	paths, _ := filepath.Glob("testdata/*/*.txtar")
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			f.Fatal(err)
		}
		for _, file := range archive.Files {
			if strings.HasSuffix(file.Name, ".yaml") {
				f.Add(file.Data)
			}
		}
	}
	path, registry := filepath.Join(f.TempDir(), "p.yaml"), connectors.NewRegistry()
	f.Fuzz(func(t *testing.T, source []byte) {
		if err := os.WriteFile(path, source, 0o644); err != nil {
			t.Fatal(err)
		}
		if _, err := registry.Load(path); err != nil {
			m, ok := errors.AsType[*pipeline.Mistakes](err)
			if !ok || len(m.List) == 0 || m.List[0].Line < 1 || m.List[0].Column < 1 {
				t.Fatalf("the error has no place: %v", err)
			}
		}
	})
}
