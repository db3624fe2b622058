package multilang_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/testenv"
	"github.com/spate-stream/spate/multilang"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

// playing declares a spout of lines, and the bolt that splits them.
func playing(c multilang.Command, lines ...string) (*topology.Topology, *topology.BoltSpec) {
	topo := topology.New("test")
	spout := topo.Spout("lines", topology.Seekable(func(_ context.Context, out *topology.Source) error {
		from, _ := strconv.Atoi(string(out.Cursor()))
		for i := from; i < len(lines); i++ {
			if err := out.At([]byte(strconv.Itoa(i + 1))).Emit(topology.String(lines[i])); err != nil {
				return err
			}
		}
		return nil
	})).Emits("line")
	return topo, topo.Bolt("split", multilang.Bolt(c)).Emits("word").EmitsOn("notes", "kind", "value").Shuffle(spout)
}

func TestLogsAndMetrics(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "log")
	log, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	topo, _ := playing(pystorm(t, "bolt.py"), "!report")
	if err := run(t.Context(), topo, log); err != nil {
		t.Fatal(err)
	}
	got, _ := os.ReadFile(path)
	for _, want := range []string{`level=WARN msg="take care" component=split`, `msg="an aside" component=split`, `name=seen updates=2 sum=5 last=3`} {
		if !bytes.Contains(got, []byte(want)) {
			t.Errorf("%q is not in:\n%s", want, got)
		}
	}
}

func TestStateIsExactWhenAChildDies(t *testing.T) {
	t.Parallel()
	lines := slices.Repeat([]string{"a b a"}, 3000)
	topo, split := playing(pystorm(t, "bolt.py"), slices.Concat(lines, []string{"!halfway_once"}, lines)...)
	var mu sync.Mutex
	counts := map[string]int{}
	topo.Bolt("count", state.Keyed(func(n *int, in *topology.Tuple, _ *topology.Emitter) error {
		*n++
		mu.Lock()
		defer mu.Unlock()
		counts[in.String("word")] = *n
		return nil
	})).ByFields(split.Parallelism(2), "word")
	k := spatetest.Run(t, topo)
	mu.Lock()
	defer mu.Unlock()
	if want := map[string]int{"a": 12_000, "b": 6000}; !maps.Equal(counts, want) {
		t.Errorf("got %v, want %v", counts, want)
	}
	wantError(t, k, "signal: killed")
}

func TestTheTimeoutWaitsForAChildThatIsBehind(t *testing.T) {
	t.Parallel()
	topo, _ := playing(pystorm(t, "bolt.py"), "!sleep 2", "word")
	var log bytes.Buffer
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := run(ctx, topo.Timeout(time.Second), &log); err != nil || strings.Contains(log.String(), "ERROR") {
		t.Errorf("got %v:\n%s", err, &log)
	}
}

// TestChildrenDieWithTheirWorker runs itself as the worker.
func TestChildrenDieWithTheirWorker(t *testing.T) {
	t.Parallel()
	c := pystorm(t, "bolt.py")
	if os.Getenv("AS_WORKER") != "" {
		topo, split := playing(c, "!pids", "!hang")
		topo.Bolt("print", topology.Func(func(in *topology.Tuple, _ *topology.Emitter) error {
			_, err := fmt.Println(in.Int("value"))
			return err
		})).Shuffle(split.Stream("notes"))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		t.Fatal(run(ctx, topo, os.Stderr))
	}
	worker := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	worker.Env = append(os.Environ(), "AS_WORKER=1", "TMPDIR="+t.TempDir())
	stdout, _ := worker.StdoutPipe()
	if err := worker.Start(); err != nil {
		t.Fatal(err)
	}
	running := func(pid string) bool {
		status, _ := exec.Command(testenv.Program(t, "ps"), "-o", "state=", "-p", pid).Output()
		return len(status) > 0 && status[0] != 'Z'
	}
	var pids []string
	for lines := bufio.NewScanner(stdout); len(pids) < 2 && lines.Scan(); {
		pids = append(pids, lines.Text())
	}
	if len(pids) < 2 || !running(pids[0]) || !running(pids[1]) {
		t.Fatalf("the child and its own are %q", pids)
	}
	_ = worker.Process.Kill()
	_ = worker.Wait()
	killed := time.Now()
	testenv.Await(t, "both to die", func() bool { return !slices.ContainsFunc(pids, running) })
	if time.Since(killed) > 50*time.Second {
		t.Error("they ended by themselves")
	}
}

// BenchmarkPystorm reports the speed of a pystorm bolt in a topology, as a
// percentage of its speed alone, from one file to another.
func BenchmarkPystorm(b *testing.B) {
	const line = "In the beginning was the word and the word was split in a pipe"
	c, lines := pystorm(b, "bolt.py"), slices.Repeat([]string{line}, 10_000)
	input := fmt.Appendf(nil, `{"conf":{},"pidDir":%q,"context":{"source->stream->fields":{"lines":{"default":["line"]}}}}`+"\nend\n", b.TempDir())
	for i := range lines {
		input = fmt.Appendf(input, `{"id":"%d","comp":"lines","stream":"default","task":1,"tuple":[%q]}`+"\nend\n", i, line)
	}
	path := filepath.Join(b.TempDir(), "input")
	if err := os.WriteFile(path, input, 0o600); err != nil {
		b.Fatal(err)
	}
	var alone, hosted time.Duration
	var aloneCPU, hostedCPU, hostCPU time.Duration
	for b.Loop() {
		script := exec.Command(c.Args[0], "testdata/bolt.py")
		script.Stdin, _ = os.Open(path)
		script.Stdout, _ = os.Create(path + ".out")
		start := time.Now()
		if err := script.Run(); script.ProcessState.ExitCode() != 2 { // pystorm's code for the end of its input
			b.Fatal(err)
		}
		alone, aloneCPU = alone+time.Since(start), aloneCPU+script.ProcessState.UserTime()+script.ProcessState.SystemTime()

		topo, split := playing(c, lines...)
		topo.Bolt("sink", discard).ByFields(split, "word")
		start, children, self := time.Now(), cpu(syscall.RUSAGE_CHILDREN), cpu(syscall.RUSAGE_SELF)
		if err := run(b.Context(), topo, io.Discard); err != nil {
			b.Fatal(err)
		}
		hosted, hostedCPU, hostCPU = hosted+time.Since(start), hostedCPU+cpu(syscall.RUSAGE_CHILDREN)-children, hostCPU+cpu(syscall.RUSAGE_SELF)-self
	}
	b.ReportMetric(100*alone.Seconds()/hosted.Seconds(), "%speed")
	b.ReportMetric(100*hostedCPU.Seconds()/aloneCPU.Seconds(), "%child-cpu")
	b.ReportMetric(100*hostCPU.Seconds()/aloneCPU.Seconds(), "%host-cpu")
}

func cpu(who int) time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(who, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
