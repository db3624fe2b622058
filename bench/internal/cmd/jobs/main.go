// Jobs holds the topologies that the speed benchmark runs, besides the examples.
// Package work describes their inputs and answers.
package main

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/spate-stream/spate"
	"github.com/spate-stream/spate/bench/internal/auction"
	"github.com/spate-stream/spate/multilang"
	"github.com/spate-stream/spate/topology"
)

// A job is a topology under construction, and its settings.
type job struct {
	*topology.Topology
	input, output string
	size          int64
	tasks         int
}

func main() {
	var j job
	name := flag.String("job", "", "the topology's `name`")
	python := flag.String("python", "", "a Python `program` with pystorm")
	script := flag.String("script", "", "a `file` with a pystorm bolt that splits lines")
	flag.StringVar(&j.input, "input", "", "the `path` to read")
	flag.StringVar(&j.output, "output", "", "the `file` to write the answer to")
	flag.Int64Var(&j.size, "repeat", 0, "the `number` of passes or events")
	flag.IntVar(&j.tasks, "tasks", auction.Tasks, "the `number` of tasks of the keyed bolt")
	flag.Parse()
	j.Topology = topology.New(*name)
	switch *name {
	case "null":
		j.null()
	case "http":
		j.Bolt("null", j.counting()).Shuffle(j.Spout("events", topology.HTTP{}).Emits("id", "text")).Parallelism(j.tasks)
	case "latency":
		j.latency()
	case "pystorm":
		j.shell(multilang.Run(*python, *script))
	case "ads":
		j.ads()
	case "nexmark5":
		j.hotItems()
	case "nexmark8":
		j.newSellers()
	case "even", "hot":
		j.totals(auction.Spreads[*name])
	default:
		log.Fatalf("there is no job %q", *name)
	}
	spate.Main(j.Topology)
}

// numbered returns a spout whose tasks take turns at the records from 0 to n.
func numbered(n int64, emit func(out topology.Record, i int64) error) topology.Seekable {
	return func(_ context.Context, out *topology.Source) error {
		next, step := int64(out.Task().Index()), int64(out.Task().Parallelism())
		if cursor := out.Cursor(); cursor != nil {
			next = int64(binary.BigEndian.Uint64(cursor))
		}
		var cursor [8]byte
		for ; next < n; next += step {
			binary.BigEndian.PutUint64(cursor[:], uint64(next+step))
			if err := emit(out.At(cursor[:]), next); err != nil {
				return err
			}
		}
		return nil
	}
}

// null is Storm's ConstSpoutNullBoltTopo: each tuple has an id, and the spout hears its ack.
func (j job) null() {
	constant := j.Spout("constant", topology.SelfReplaying(func(_ context.Context, out *topology.Source) error {
		out.OnAck(func(uint64) {})
		out.OnFail(func(id uint64) { log.Fatalf("tuple %d failed", id) })
		for id := range uint64(j.size) {
			if err := out.ID(id).Emit(topology.String("some data")); err != nil {
				return err
			}
		}
		return nil
	})).Emits("text")
	j.Bolt("null", j.counting()).LocalOrShuffle(constant)
}

// counting returns a bolt that looks at no tuple, and writes how many it had at the end of its input.
func (j job) counting() topology.PerTask {
	return func(*topology.Task) (topology.Handler, error) {
		tuples := 0
		return topology.Handler{
			Execute: func(*topology.Tuple, *topology.Emitter) error {
				tuples++
				return nil
			},
			Finish: func(*topology.Emitter) error {
				return os.WriteFile(j.output, fmt.Append(nil, "tuples\t", tuples), 0o600)
			},
		}, nil
	}
}
