package jvm

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// The throughput collector suits jobs that are judged by their rate. Latency is judged with the default one.
const parallel, g1 = "-XX:+UseParallelGC", "-XX:+UseG1GC"

// A Peer is another stream processor, set up in one way.
type Peer struct {
	Name string

	folder, artifact string // its sources, and the jar whose version is its own
	// The heap is fixed, but not touched beforehand: only what is used is resident.
	collector, heap string
	// roles gives each process its arguments. The first takes the jobs.
	roles func(dir string) ([][]string, error)
}

// The peers. All but FlinkCluster are one process.
var (
	Flink           = Peer{"Flink", "flink", "flink-runtime", parallel, "3g", flinkLocal}
	FlinkLowLatency = Peer{"Flink", "flink", "flink-runtime", g1, "3g", flinkLocal}
	FlinkCluster    = Peer{"Flink", "flink", "flink-runtime", parallel, "1g", flinkCluster}
	Storm           = Peer{"Storm", "storm", "storm-server", parallel, "3g", alone}
	Jet             = Peer{"Jet", "jet", "hazelcast", parallel, "3g", alone}
)

func alone(dir string) ([][]string, error) { return [][]string{{dir}}, nil }

func flinkLocal(dir string) ([][]string, error) { return [][]string{{"local", dir}}, nil }

// flinkCluster is a job manager and two task managers of one slot each.
func flinkCluster(dir string) ([][]string, error) {
	var ports [2]string
	for i := range ports {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close() // Held until both are chosen, so that they differ.
		ports[i] = strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
	}
	taskManager := []string{"taskmanager", dir, ports[0]}
	return [][]string{{"jobmanager", dir, ports[0], ports[1]}, taskManager, taskManager}, nil
}

// A Session is a running peer.
type Session struct{ processes []*process }

// Start runs the peer on loopback, with its files in dir. The first time, it
// fetches and builds it in the user's cache folder.
func (p Peer) Start(ctx context.Context, dir string, progress io.Writer) (*Session, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	built, err := build(ctx, p.folder, filepath.Join(cache, "spate-bench"), progress)
	if err != nil {
		return nil, fmt.Errorf("cannot be had: %w", err)
	}
	fmt.Fprintln(progress, "  starting", p.Name, built.version(p.artifact))
	roles, err := p.roles(dir)
	if err != nil {
		return nil, err
	}
	options := []string{p.collector, "-Xms" + p.heap, "-Xmx" + p.heap, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"}
	for _, pkg := range []string{"java.lang", "java.util", "java.nio", "sun.nio.ch"} {
		options = append(options, "--add-opens=java.base/"+pkg+"=ALL-UNNAMED")
	}
	s := &Session{}
	for _, role := range roles {
		started, err := built.start(dir, slices.Concat(options, []string{"Main"}, role)...)
		if err != nil {
			s.Close()
			return nil, err
		}
		s.processes = append(s.processes, started)
	}
	return s, nil
}

// Run does a job, and returns the time that it is judged by. That leaves out deployment.
func (s *Session) Run(ctx context.Context, job, input string, size int, output string) (time.Duration, error) {
	answer, err := s.processes[0].ask(ctx, fmt.Sprintf("%s\t%s\t%d\t%s", job, input, size, output))
	if err != nil {
		return 0, err
	}
	return time.ParseDuration(answer)
}

// PIDs returns the ids of the session's processes.
func (s *Session) PIDs() (pids []int) {
	for _, p := range s.processes {
		pids = append(pids, p.cmd.Process.Pid)
	}
	return pids
}

// Close ends the session's processes.
func (s *Session) Close() {
	for _, p := range s.processes {
		p.close()
	}
}
