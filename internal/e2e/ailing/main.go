// Ailing is a topology with the trouble that its argument names, for `spate why` to
// find. Records pass from the spout in, through the bolts pass and work, to sink.
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"time"

	"github.com/spate-stream/spate"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

var trouble = os.Args[1]

func main() {
	t := topology.New(trouble).Workers(1).DiskLimit(4 << 20)
	in := t.Spout("in", topology.Seekable(numbers)).Emits("key", "time", "padding").Endless()
	var work topology.Bolt = topology.PerTask(worker)
	var sink topology.Bolt = topology.Func(drop)
	switch trouble {
	case "link":
		t.Workers(2)
	case "watermark":
		in.Parallelism(2).EventTime("time", 0).IdleAfter(time.Hour)
		sink = state.Element[int64]{Execute: count}.Keyed()
	case "clock":
		in.EventTime("time", 0)
		sink = state.Element[int64]{Execute: count}.Keyed()
	case "checkpoint":
		sink = state.Element[int64]{Execute: count}.Keyed()
		fallthrough
	case "ack":
		work = topology.Manual(forget)
	}
	pass := t.Bolt("pass", topology.Func(forward)).Emits("key", "padding").Shuffle(in)
	worked := t.Bolt("work", work).Emits("key").ByFields(pass, "key").Parallelism(2)
	t.Bolt("sink", sink).ByFields(worked, "key")
	spate.Main(t)
}

func numbers(ctx context.Context, out *topology.Source) error {
	if trouble == "idle" || out.Task().Index() == 1 {
		<-ctx.Done()
		return nil
	}
	var padding []byte
	if trouble == "disk" {
		padding = make([]byte, 20<<10)
	}
	for n, _ := binary.Uvarint(out.Cursor()); ; n++ {
		key, at := topology.Int(n), time.Now()
		if trouble == "clock" {
			at = time.Unix(1, 0)
		}
		if trouble == "hot" && n%10 > 0 {
			key = topology.String("celebrity")
		}
		if err := out.At(binary.AppendUvarint(nil, n+1)).Emit(key, topology.Time(at), topology.Bytes(padding)); err != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func forward(in *topology.Tuple, out *topology.Emitter) error {
	out.Emit(in.Value("key"), in.Value("padding"))
	return nil
}

func worker(task *topology.Task) (topology.Handler, error) {
	if trouble == "crash" {
		os.Exit(3)
	}
	seen := task.Counter("seen")
	return topology.Handler{Execute: func(in *topology.Tuple, out *topology.Emitter) error {
		seen.Add(1)
		switch trouble {
		case "slow":
			time.Sleep(30 * time.Millisecond)
		case "hot":
			time.Sleep(14 * time.Millisecond)
		case "disk":
			return topology.Reject(errors.New("no good"))
		}
		out.Emit(in.Value("key"))
		return nil
	}}, nil
}

// forget acks all but the tenth tuple.
func forget(_ *topology.Task, out *topology.Collector) (topology.ManualHandler, error) {
	var n int
	return topology.ManualHandler{Execute: func(in *topology.Tuple) {
		if n++; n != 10 {
			out.Ack(in)
		}
	}}, nil
}

func drop(*topology.Tuple, *topology.Emitter) error {
	if trouble == "sink" {
		time.Sleep(time.Hour)
	}
	return nil
}

func count(_ *state.Key, n *int64, _ *topology.Tuple, _ *topology.Emitter) error {
	*n++
	return nil
}
