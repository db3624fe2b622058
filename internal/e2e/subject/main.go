// Subject is the topology that the end-to-end tests deploy. Records with an id
// pass from a spout through a check to a sink, which writes the ids to files in
// --dir. The tests steer it by putting other files there.
package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/spate-stream/spate"
	"github.com/spate-stream/spate/topology"
)

var (
	dir       = flag.String("dir", ".", "the folder for results and for steering")
	spout     = flag.String("spout", "http", "http, numbers, crash or hog")
	limit     = flag.Uint64("limit", 0, "how many numbers to emit; 0 has no end")
	diskLimit = flag.Int64("disk-limit", topology.DefaultDiskLimit, "the topology's disk limit")
	field     = flag.String("field", "id", "the field by which the sink is grouped")
)

func main() {
	flag.Parse()
	if region := os.Getenv("REGION"); region != "" {
		fmt.Println("region", region)
	}
	t := topology.New("subject").DiskLimit(*diskLimit).Timeout(time.Hour)
	spouts := map[string]topology.Spout{
		"http":    topology.HTTP{},
		"numbers": topology.Logged(numbers),
		"crash":   topology.Unreliable(crash),
		"hog":     topology.Unreliable(hog),
	}
	in := t.Spout("in", spouts[*spout]).Emits("id", "note")
	if *limit == 0 {
		in.Endless()
	}
	if *spout == "hog" {
		t.MemoryLimit(64 << 20)
	}
	checked := t.Bolt("check", topology.PerTask(check)).Emits("id").Shuffle(in).Parallelism(3)
	t.Bolt("sink", topology.Manual(sink)).ByFields(checked, *field).Parallelism(3).Tick(50 * time.Millisecond)
	spate.Main(t)
}

func path(task *topology.Task, name string) string { return task.Path(filepath.Join(*dir, name)) }

func told(task *topology.Task, name string) bool {
	_, err := os.Stat(path(task, name))
	return err == nil
}

// journal opens a file of this task and process, to be written in whole lines.
func journal(task *topology.Task, kind string) (*os.File, error) {
	return os.OpenFile(path(task, fmt.Sprintf("%s-%d-%d", kind, task.ID(), os.Getpid())), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
}

// numbers emits 0, 1, 2 and so on, and notes each that is acked. It never goes
// back behind its cursor, so only the log can replay.
func numbers(_ context.Context, out *topology.Source) error {
	acked, err := journal(out.Task(), "acked")
	if err != nil {
		return err
	}
	out.OnAck(func(id uint64) { fmt.Fprintln(acked, id) })
	for id, _ := binary.Uvarint(out.Cursor()); *limit == 0 || id < *limit; id++ {
		if err := out.At(binary.AppendUvarint(nil, id+1)).ID(id).Emit(topology.Int(id), topology.Null()); err != nil {
			return err
		}
		if id%20 == 19 {
			time.Sleep(10 * time.Millisecond)
		}
	}
	return nil
}

// crash panics where Spate cannot catch it.
func crash(ctx context.Context, _ *topology.Source) error {
	go func() { panic("out of \x1b[31mcheese") }()
	<-ctx.Done()
	return ctx.Err()
}

func hog(ctx context.Context, _ *topology.Source) error {
	held := bytes.Repeat([]byte{1}, 96<<20)
	<-ctx.Done()
	runtime.KeepAlive(held)
	return ctx.Err()
}

// check rejects a record whose note is "bad", until it is told to be lenient.
func check(task *topology.Task) (topology.Handler, error) {
	return topology.Handler{Execute: func(in *topology.Tuple, out *topology.Emitter) error {
		if in.Value("note").String() == "bad" && !told(task, "lenient") {
			return topology.Reject(errors.New("a \x1b[2Jbad\nnote"))
		}
		out.Emit(in.Value("id"))
		return nil
	}}, nil
}

// sink holds its tuples until a tick, so that a kill always finds some in flight,
// and for as long as it is told to be blocked.
func sink(task *topology.Task, out *topology.Collector) (topology.ManualHandler, error) {
	sunk, err := journal(task, "sunk")
	var held []*topology.Tuple
	flush := func() error {
		if told(task, "blocked") {
			return nil
		}
		var lines []byte
		for _, in := range held {
			lines = fmt.Appendln(lines, in.Int("id"))
		}
		if _, err := sunk.Write(lines); err != nil {
			return err
		}
		for _, in := range held {
			out.Ack(in)
		}
		held = nil
		return nil
	}
	return topology.ManualHandler{Execute: func(in *topology.Tuple) { held = append(held, in) }, Tick: flush, Finish: flush, Close: sunk.Close}, err
}
