// Package scaffold writes the projects of `spate init`.
package scaffold

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"

	"github.com/spate-stream/spate/internal/meta"
)

//go:embed all:templates
var templates embed.FS

// A Language is one kind of project.
type Language struct {
	// Target is what the spate command takes, and Run and Test are shell commands.
	// All three are for the project's folder.
	Target, Run, Test string
}

// Languages are the kinds of project, by the name of their folder of templates.
var Languages = map[string]Language{
	"go":     {".", "go run .", "go test"},
	"yaml":   {"pipeline.yaml", "spate run pipeline.yaml < orders.jsonl", "sh test.sh"},
	"python": {"pipeline.yaml", "spate run pipeline.yaml < orders.jsonl", "python3 -m unittest"},
}

// A Project is what the templates are filled with.
type Project struct {
	Language
	// Name is the topology's.
	Name string
	// Source is where a Go project finds Spate.
	Source Source
}

// Write makes a project in dir, and changes nothing if one of its files is there.
// Only Go needs Spate's source, which is looked for unless its folder is given.
func Write(dir, language, source string) (p Project, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return p, err
	}
	p = Project{Language: Languages[language], Name: nameFor(filepath.Base(dir))}
	if language == "go" {
		if p.Source, err = findSource(source); err != nil {
			return p, err
		}
	}
	set, err := template.ParseFS(templates, "templates/*.tmpl", "templates/"+language+"/*.tmpl")
	if err != nil {
		return p, err
	}
	files := map[string][]byte{}
	for _, t := range set.Templates() {
		path := filepath.Join(dir, strings.TrimSuffix(t.Name(), ".tmpl"))
		if _, err := os.Lstat(path); err == nil {
			return p, fmt.Errorf("%s exists, and nothing was changed; choose another folder", path)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return p, err
		}
		var text bytes.Buffer
		if err := t.Execute(&text, p); err != nil {
			return p, err
		}
		files[path] = text.Bytes()
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return p, err
	}
	for path, text := range files {
		if err := os.WriteFile(path, text, 0o644); err != nil {
			return p, err
		}
	}
	return p, nil
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// nameFor makes a name that suits a topology and a module, from a folder's.
func nameFor(folder string) string {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(folder), "-"), "-")
	if meta.CheckName(name) != nil {
		return "orders"
	}
	return name
}
