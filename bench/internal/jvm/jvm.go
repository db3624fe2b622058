// Package jvm fetches, compiles and runs the Java programs that Spate is measured beside.
package jvm

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
)

const copyDependencies = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

//go:embed java
var sources embed.FS

// A program is a folder with compiled classes and the jars that they need.
type program struct{ dir string }

// build compiles a folder of sources, with the common one, against the jars that
// its pom.xml names. The result is kept under cache, by the hash of the sources.
func build(ctx context.Context, folder, cache string, progress io.Writer) (program, error) {
	pom := path.Join("java", folder, "pom.xml")
	files, sum, err := list(pom)
	if err != nil {
		return program{}, err
	}
	p := program{filepath.Join(cache, sum)}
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
		{"mvn", "--batch-mode", "--quiet", "--file", pom, copyDependencies, "-DoutputDirectory=" + filepath.Join(temp, "lib")},
		append([]string{"javac", "--release", "17", "-Xlint:all,-path,-classfile", "-Werror", "-proc:none", "-cp", "lib/*", "-d", "classes"}, files...),
	} {
		cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
		cmd.Dir = temp
		if output, err := cmd.CombinedOutput(); err != nil {
			return p, fmt.Errorf("%s: %w\n%s", argv[0], err, bytes.TrimSpace(output))
		}
	}
	return p, os.Rename(temp, p.dir)
}

// list returns the names of the Java files that go with a pom, and a hash of them and it.
func list(pom string) (files []string, sum string, err error) {
	for _, folder := range []string{"java/common", path.Dir(pom)} {
		found, err := fs.Glob(sources, folder+"/*.java")
		if err != nil {
			return nil, "", err
		}
		files = append(files, found...)
	}
	hash := sha256.New()
	for _, name := range append([]string{pom}, files...) {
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

// version returns the version of one of the program's jars, or "" if it has no such jar.
func (p program) version(artifact string) string {
	jars, _ := fs.Glob(os.DirFS(filepath.Join(p.dir, "lib")), artifact+"-[0-9]*.jar")
	if len(jars) == 0 {
		return ""
	}
	return strings.TrimSuffix(strings.TrimPrefix(jars[0], artifact+"-"), ".jar")
}

// A process is a running JVM. Its program must exit when its standard input
// ends, so that it cannot outlive the harness.
type process struct {
	cmd     *exec.Cmd
	log     string
	stdin   io.Writer
	answers *bufio.Reader
}

// start runs java with these arguments. Its temporary files and its log go in dir.
func (p program) start(dir string, args ...string) (*process, error) {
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
	return &process{cmd: cmd, log: log.Name(), stdin: stdin, answers: bufio.NewReader(stdout)}, nil
}

// ask sends a line and returns the line that answers it. If ctx ends first, the process is killed.
func (p *process) ask(ctx context.Context, request string) (answer string, err error) {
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

// close kills the process and waits until it has gone.
func (p *process) close() {
	p.kill()
	_ = p.cmd.Wait() // It can only say that the process was killed, or had failed as ask reported.
}

func (p *process) kill() { _ = p.cmd.Process.Kill() } // It may have ended already.
