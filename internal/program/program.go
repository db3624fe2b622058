// Package program turns what a user names on the command line into a program
// that can be described, run and submitted.
package program

import (
	"bytes"
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spate-stream/spate/internal/meta"
)

const module = "github.com/spate-stream/spate"

// Native is this machine's platform, as GOOS/GOARCH.
const Native = runtime.GOOS + "/" + runtime.GOARCH

// A Program is an executable for this machine that links Spate, or a pipeline file.
type Program struct {
	// Path is the executable's. It is absolute, and valid until Close.
	Path string

	target string
	source *source // nil for a program that came built
	temp   string
	say    func(format string, args ...any)
	// isPipeline means that there is no executable: spate itself runs the file.
	isPipeline bool
	// files are those that the last description listed.
	files []meta.Include
}

// A source is an argument of go build, and the folder to run it in.
type source struct{ dir, pkg string }

// Open takes a pipeline file or a built program, or builds a Go package given by
// folder, file or import path. It tells of its progress through say, which may be nil.
func Open(ctx context.Context, target string, say func(format string, args ...any)) (*Program, error) {
	p := &Program{target: target, say: say}
	if say == nil {
		p.say = func(string, ...any) {}
	}
	if err := p.locate(); err != nil {
		return nil, err
	}
	if p.isPipeline {
		return p, nil
	}
	var err error
	if p.source != nil {
		if err := p.makeTemp(); err != nil {
			return nil, err
		}
		p.say("building %s", target)
		p.Path, err = p.build(ctx, Native)
	}
	if err == nil {
		err = p.inspect()
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Program) makeTemp() (err error) {
	if p.temp == "" {
		p.temp, err = os.MkdirTemp("", "spate-build-")
	}
	return err
}

// Close deletes what was built.
func (p *Program) Close() { os.RemoveAll(p.temp) }

func (p *Program) locate() error {
	abs, err := filepath.Abs(p.target)
	if err != nil {
		return err
	}
	info, err := os.Stat(p.target)
	ext := strings.ToLower(filepath.Ext(p.target))
	host, _, nested := strings.Cut(p.target, "/")
	switch {
	case err == nil && info.IsDir():
		p.source = &source{dir: abs, pkg: "."}
	case err == nil && (ext == ".yaml" || ext == ".yml"):
		p.isPipeline = true
	case err == nil && ext == ".go":
		p.source = &source{dir: filepath.Dir(abs), pkg: abs}
	case err == nil && info.Mode().IsRegular():
		p.Path = abs
	case err == nil:
		return fmt.Errorf("%s is neither a pipeline file, a Go package nor a built program", p.target)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case ext != ".yaml" && ext != ".yml" && nested && strings.Contains(host, ".") && host[0] != '.' && host[0] != '-':
		p.source = &source{pkg: p.target}
	default:
		return fmt.Errorf("%s does not exist; give a pipeline file, the folder of a Go package, its import path, or a built program", p.target)
	}
	return nil
}

// For returns the path of what to upload for a platform, given as GOOS/GOARCH: the
// executable or, if Describe has listed files, a bundle.
func (p *Program) For(ctx context.Context, platform string) (string, error) {
	executable, err := p.executable(ctx, platform)
	if err != nil || len(p.files) == 0 {
		return executable, err
	}
	return p.pack(executable)
}

func (p *Program) executable(ctx context.Context, platform string) (string, error) {
	switch {
	case p.isPipeline:
		return "", nil
	case platform == Native:
		return p.Path, nil
	case p.source == nil:
		return "", fmt.Errorf("%s is built for %s and the cluster runs %s; submit its Go package, which is then built for both", p.target, Native, platform)
	}
	return p.build(ctx, platform)
}

func (p *Program) build(ctx context.Context, platform string) (string, error) {
	goos, goarch, _ := strings.Cut(platform, "/")
	name, err := filepath.Abs(strings.TrimSuffix(p.target, ".go"))
	if err != nil {
		return "", err
	}
	out := filepath.Join(p.temp, goos+"-"+goarch, filepath.Base(name))
	// Without a version-control stamp, the same source gives the same hash.
	// Without DWARF the program is a third smaller, and stack traces are unchanged.
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", out, p.source.pkg)
	cmd.Dir = p.source.dir
	cmd.Env = append(cmd.Environ(), "GOOS="+goos, "GOARCH="+goarch)
	output, err := cmd.CombinedOutput()
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return "", fmt.Errorf("building %s needs the go command on PATH; install Go, or give a built program", p.target)
	case err != nil && len(output) > 0:
		return "", fmt.Errorf("%s does not build:\n%s", p.target, bytes.TrimSpace(output))
	case err != nil:
		return "", fmt.Errorf("build %s: %w", p.target, err)
	}
	return out, nil
}

// inspect refuses, without running it, a file that cannot be a topology.
func (p *Program) inspect() error {
	info, err := buildinfo.ReadFile(p.Path)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return err
	case err != nil && p.source != nil:
		return fmt.Errorf("%s is not a main package; give the one whose main function calls spate.Main", p.target)
	case err != nil:
		return fmt.Errorf("%s is neither a Go package nor a built Go program", p.target)
	case info.Main.Path != module && !slices.ContainsFunc(info.Deps, func(m *debug.Module) bool { return m.Path == module }):
		return fmt.Errorf("%s never calls spate.Main: it does not import %s", p.target, module)
	}
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	if platform := settings["GOOS"] + "/" + settings["GOARCH"]; platform != Native {
		return fmt.Errorf("%s is built for %s and cannot run on this machine's %s; give its Go package instead", p.target, platform, Native)
	}
	if _, err := exec.LookPath(p.Path); err != nil {
		return fmt.Errorf("%s is not executable; allow that with: chmod +x %s", p.target, p.target)
	}
	return nil
}
