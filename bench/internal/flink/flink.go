// Package flink runs the benchmark's jobs on Apache Flink.
package flink

import (
	"context"
	"embed"
	"fmt"
	"io"
	"io/fs"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/spate-stream/spate/bench/internal/jvm"
)

//go:embed java
var sources embed.FS

// The heap is fixed and touched beforehand, so that no run pays for growing it.
var jvmOptions = []string{
	"-XX:+UseParallelGC", "-Xms1g", "-Xmx1g", "-XX:+AlwaysPreTouch",
	"--add-opens=java.base/java.lang=ALL-UNNAMED", "--add-opens=java.base/java.util=ALL-UNNAMED",
	"--add-opens=java.base/java.nio=ALL-UNNAMED", "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
	"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
}

// A Build is Flink and the jobs, ready to start.
type Build struct{ program jvm.Program }

// Fetch builds the jobs under cache, unless they are there already.
func Fetch(ctx context.Context, cache string, progress io.Writer) (Build, error) {
	java, err := fs.Sub(sources, "java")
	if err != nil {
		return Build{}, err
	}
	program, err := jvm.Build(ctx, java, cache, progress)
	if err != nil {
		return Build{}, fmt.Errorf("cannot run Flink: %w", err)
	}
	return Build{program}, nil
}

// Version returns Flink's version.
func (b Build) Version() string { return b.program.Version("flink-runtime") }

// A Session is a running Flink. Its first process takes the jobs.
type Session struct{ processes []*jvm.Process }

// Local starts Flink in one process, with its files in dir.
func (b Build) Local(dir string) (*Session, error) {
	return b.start(dir, []string{"local", dir})
}

// Cluster starts a job manager and two task managers of one slot each, on loopback.
func (b Build) Cluster(dir string) (*Session, error) {
	ports, err := freePorts(2)
	if err != nil {
		return nil, err
	}
	taskManager := []string{"taskmanager", dir, ports[0]}
	return b.start(dir, []string{"jobmanager", dir, ports[0], ports[1]}, taskManager, taskManager)
}

func (b Build) start(dir string, roles ...[]string) (*Session, error) {
	s := &Session{}
	for _, role := range roles {
		p, err := b.program.Start(dir, slices.Concat(jvmOptions, []string{"Main"}, role)...)
		if err != nil {
			s.Close()
			return nil, err
		}
		s.processes = append(s.processes, p)
	}
	return s, nil
}

// WordCount counts so many passes over input into output. It returns the time
// from the first line until the output was written, which leaves out deployment.
func (s *Session) WordCount(ctx context.Context, input string, passes int, output string) (time.Duration, error) {
	answer, err := s.processes[0].Ask(ctx, fmt.Sprintf("%s\t%d\t%s", input, passes, output))
	if err != nil {
		return 0, err
	}
	return time.ParseDuration(answer)
}

// Close ends the session's processes.
func (s *Session) Close() {
	for _, p := range s.processes {
		p.Close()
	}
}

func freePorts(n int) (ports []string, err error) {
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close() // Held until all are chosen, so that they differ.
		ports = append(ports, strconv.Itoa(l.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}
