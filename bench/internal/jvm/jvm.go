// Package jvm fetches, compiles and runs the Java programs that Spate is measured beside.
package jvm

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const copyDependencies = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

// A Program is a folder with compiled classes and the jars that they need.
type Program struct{ dir string }

// Build compiles the Java files in sources against the jars that its pom.xml
// names. The result is kept under cache, by the hash of the sources.
func Build(ctx context.Context, sources fs.FS, cache string, progress io.Writer) (Program, error) {
	files, sum, err := list(sources)
	if err != nil {
		return Program{}, err
	}
	p := Program{filepath.Join(cache, sum)}
	if _, err := os.Stat(p.dir); err == nil {
		return p, need("java")
	}
	if err := errors.Join(need("java"), need("javac"), need("mvn")); err != nil {
		return p, err
	}
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return p, err
	}
	temp, err := os.MkdirTemp(cache, "partial-")
	if err != nil {
		return p, err
	}
	defer os.RemoveAll(temp)
	if err := os.CopyFS(temp, sources); err != nil {
		return p, err
	}
	fmt.Fprintf(progress, "fetching jars from Maven Central into %s\n", p.dir)
	for _, argv := range [][]string{
		{"mvn", "--batch-mode", "--quiet", copyDependencies, "-DoutputDirectory=lib"},
		append([]string{"javac", "--release", "17", "-Xlint:all,-path", "-Werror", "-proc:none", "-cp", "lib/*", "-d", "classes"}, files...),
	} {
		cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
		cmd.Dir = temp
		if output, err := cmd.CombinedOutput(); err != nil {
			return p, fmt.Errorf("%s: %w\n%s", argv[0], err, bytes.TrimSpace(output))
		}
	}
	return p, os.Rename(temp, p.dir)
}

// list returns the names of the Java files, and a hash of them and the pom.
func list(sources fs.FS) (files []string, sum string, err error) {
	if files, err = fs.Glob(sources, "*.java"); err != nil {
		return nil, "", err
	}
	hash := sha256.New()
	for _, name := range append([]string{"pom.xml"}, files...) {
		text, err := fs.ReadFile(sources, name)
		if err != nil {
			return nil, "", err
		}
		fmt.Fprintf(hash, "%s\x00%s\x00", name, text)
	}
	return files, fmt.Sprintf("%.8x", hash.Sum(nil)), nil
}

func need(tool string) error {
	if _, err := exec.LookPath(tool); err == nil {
		return nil
	}
	if tool == "mvn" {
		return errors.New("mvn is not on PATH; install Maven, which fetches the jars")
	}
	return fmt.Errorf("%s is not on PATH; install a JDK, version 17 or later", tool)
}

// Version returns the version of one of the program's jars, or "" if it has no such jar.
func (p Program) Version(artifact string) string {
	jars, _ := fs.Glob(os.DirFS(filepath.Join(p.dir, "lib")), artifact+"-[0-9]*.jar")
	if len(jars) == 0 {
		return ""
	}
	return strings.TrimSuffix(strings.TrimPrefix(jars[0], artifact+"-"), ".jar")
}

// A Process is a running JVM. Its program must exit when its standard input
// ends, so that it cannot outlive the harness.
type Process struct {
	cmd     *exec.Cmd
	log     string
	stdin   io.Writer
	answers *bufio.Reader
}

// Start runs java with these arguments. Its temporary files and its log go in dir.
func (p Program) Start(dir string, args ...string) (*Process, error) {
	log, err := os.CreateTemp(dir, "java-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	classpath := filepath.Join(p.dir, "classes") + string(os.PathListSeparator) + filepath.Join(p.dir, "lib", "*")
	cmd := exec.Command("java", append([]string{"-cp", classpath, "-Djava.io.tmpdir=" + dir}, args...)...)
	cmd.Dir, cmd.Stderr = dir, log
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &Process{cmd: cmd, log: log.Name(), stdin: stdin, answers: bufio.NewReader(stdout)}, nil
}

// Ask sends a line and returns the line that answers it. If ctx ends first, the process is killed.
func (p *Process) Ask(ctx context.Context, request string) (answer string, err error) {
	defer context.AfterFunc(ctx, p.kill)()
	if _, err = fmt.Fprintln(p.stdin, request); err == nil {
		answer, err = p.answers.ReadString('\n')
	}
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if err != nil {
		return "", fmt.Errorf("java ended without an answer; see %s", p.log)
	}
	return strings.TrimSpace(answer), nil
}

// Close kills the process and waits until it has gone.
func (p *Process) Close() {
	p.kill()
	_ = p.cmd.Wait() // It can only say that the process was killed, or had failed as Ask reported.
}

func (p *Process) kill() { _ = p.cmd.Process.Kill() } // It may have ended already.
