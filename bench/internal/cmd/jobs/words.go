package main

import (
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spate-stream/spate/bench/internal/auction"
	"github.com/spate-stream/spate/connector/file"
	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/multilang"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

// Latency.java has the same constants.
const (
	interval = time.Second / 20_000
	settle   = time.Second // Lines that are due before this are not timed.
	bucket   = 10 * time.Microsecond
	buckets  = 100_000
)

// latency is word count at a fixed rate, in one process. It prints the 99th
// percentile of the time from when a line was due until a word of it was counted.
func (j job) latency() {
	lines, start := j.lines(), sync.OnceValue(time.Now)
	paced := j.Spout("lines", numbered(j.size*int64(len(lines)), func(out topology.Record, i int64) error {
		due := time.Duration(i) * interval
		park(start().Add(due))
		return out.Emit(topology.String(lines[i%int64(len(lines))]), topology.Int(due))
	})).Emits("line", "due").Parallelism(auction.Tasks)
	words := j.Bolt("split", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
		due := in.Value("due")
		for word := range strings.FieldsSeq(in.String("line")) {
			out.Emit(topology.String(word), due)
		}
		return nil
	})).Emits("word", "due").None(paced)

	delays := make(histogram, buckets)
	totals := j.count(words, func(in *topology.Tuple) {
		if due := time.Duration(in.Int("due")); due >= settle {
			delays[min((time.Since(start())-due)/bucket, buckets-1)].Add(1)
		}
	})
	j.Bolt("report", topology.PerTask(func(*topology.Task) (topology.Handler, error) {
		return topology.Handler{
			Execute: func(*topology.Tuple, *topology.Emitter) error { return nil },
			Finish: func(*topology.Emitter) error {
				_, err := fmt.Println(delays.p99())
				return err
			},
		}, nil
	})).Global(totals)
}

// park waits in the kernel, as the peer's source does. time.Sleep would be up to a
// millisecond late, which is far more than there is to measure.
func park(until time.Time) {
	for early := time.Until(until); early > 0; early = time.Until(until) {
		runtime.Gosched() // The wait keeps this goroutine's processor from what it has just made ready.
		wait := unix.NsecToTimeval(max(0, time.Until(until).Nanoseconds()))
		_, _ = unix.Select(0, nil, nil, nil, &wait) // A signal only cuts it short.
	}
}

type histogram []atomic.Int64

func (h histogram) p99() time.Duration {
	var total int64
	for i := range h {
		total += h[i].Load()
	}
	i := len(h)
	for above := int64(0); i > 0 && above <= total/100; {
		i--
		above += h[i].Load()
	}
	return time.Duration(i+1) * bucket
}

// shell is word count with one child that splits.
func (j job) shell(command multilang.Command) {
	lines := j.lines()
	source := j.Spout("lines", numbered(j.size*int64(len(lines)), func(out topology.Record, i int64) error {
		return out.Emit(topology.String(lines[i%int64(len(lines))]))
	})).Emits("line")
	j.count(j.Bolt("split", multilang.Bolt(command)).Emits("word").Shuffle(source), func(*topology.Tuple) {})
}

func (j job) lines() []string {
	text, err := os.ReadFile(j.input)
	if err != nil {
		log.Fatal(err)
	}
	return slices.Collect(strings.Lines(string(text)))
}

// count counts words in managed state, calling counted after each, and writes their totals.
func (j job) count(words topology.Output, counted func(*topology.Tuple)) topology.Output {
	totals := j.Bolt("count", state.Element[int64]{
		Execute: func(_ *state.Key, n *int64, in *topology.Tuple, _ *topology.Emitter) error {
			*n++
			counted(in)
			return nil
		},
		Finish: func(word *state.Key, n *int64, out *topology.Emitter) error {
			out.Emit(topology.String(fmt.Sprintf("%s\t%d", word.Value().Text(), *n)))
			return nil
		},
	}.Keyed()).Emits("line").ByFields(words, "word").Parallelism(j.tasks)
	j.Bolt("write", file.Sink(file.Output{Path: j.output, Format: format.Lines{}})).Global(totals)
	return totals
}
