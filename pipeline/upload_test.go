package pipeline_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/spate-stream/spate/pipeline/connectors"
)

const folder = `
-- shell.yaml --
spouts: {lines: {file: "logs/*.log"}}
bolts:
  words: {from: lines, shell: {command: [python3, split.py], emits: word, env: {TOKEN: {file: token}}}}
  out: {from: words, file: out.jsonl}
-- listed.yaml --
include: [lib]
spouts: {lines: {file: in}}
bolts: {words: {from: lines, shell: {command: [python3, split.py]}}}
-- plain.yaml --
spouts: {lines: {file: in}}
bolts:
  known: {from: lines, lookup: {table: lib/words.csv, by: line}}
  db: {from: known, postgres: {url: "postgres://app@db/app", password: {env: DB_PASSWORD}, table: words}}
-- split.py --
-- lib/words.csv --
line,kind
a,b
-- lib/__pycache__/x.pyc --
-- .env --
-- .git/config --
-- token --
-- logs/a.log --
-- logs/a.log.2.gz --
-- out.jsonl --
-- dev/context.yaml --
-- dev/n1/key.pem --
`

func uploads(t *testing.T, path string) (names []string, warning string, err error) {
	t.Helper()
	p, err := connectors.NewRegistry().Load(path)
	if err != nil {
		t.Fatal(err)
	}
	d, err := p.Describe()
	for _, f := range d.Include {
		if strings.Contains(string(f.Data), "hunter2") {
			t.Errorf("%s holds a secret: %s", f.Name, f.Data)
		}
		if f.Path != "" {
			names = append(names, f.Name)
		}
	}
	return names, strings.Join(p.Warnings(), "\n"), err
}

func TestAnUploadHasOnlyWhatStepsNeed(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("DB_PASSWORD", "hunter2")
	if err := txtar.Write(txtar.Parse([]byte(folder)), "."); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string][]string{
		"shell.yaml":  {"lib/words.csv", "listed.yaml", "plain.yaml", "shell.yaml", "split.py"},
		"listed.yaml": {"lib/words.csv", "split.py"},
		"plain.yaml":  {"lib/words.csv"},
	} {
		if got, warning, err := uploads(t, path); !slices.Equal(got, want) || warning != "" || err != nil {
			t.Errorf("%s uploads %v (%q, %v), want %v", path, got, warning, err, want)
		}
	}

	if err := os.Truncate(filepath.Join("lib", "words.csv"), 65<<20); err != nil {
		t.Fatal(err)
	}
	if _, _, err := uploads(t, "shell.yaml"); err == nil || !strings.Contains(err.Error(), "include:") {
		t.Errorf("a large folder gave %v", err)
	}
	t.Setenv("HOME", dir)
	if got, warning, err := uploads(t, "shell.yaml"); !slices.Equal(got, []string{"split.py"}) || warning == "" || err != nil {
		t.Errorf("in a home folder it uploads %v (%q, %v)", got, warning, err)
	}
}
