// Uisubject is the topology that the web UI's tests look at: a shop's clicks, and
// with --field, a branch that counts, prints or rejects whatever text it is sent.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

var (
	field   = flag.String("field", "", "the name of the field that holds a note's text")
	lenient = flag.String("lenient", "", "a file whose presence lets bad notes pass")
	rate    = flag.Int("rate", 500, "about how many clicks come in a second")
	delay   = flag.Duration("delay", 0, "how long each order takes")
)

func main() {
	flag.Parse()
	t := topology.New("shop")
	clicks := t.Spout("clicks", topology.Logged(clicks)).Emits("page").Endless()
	sorted := t.Bolt("classify", topology.Func(classify)).Emits("page").EmitsOn("orders", "page").Shuffle(clicks).Parallelism(3)
	t.Bolt("views", state.Keyed(count)).ByFields(sorted, "page").Parallelism(3)
	priced := t.Bolt("price", topology.Func(price)).Emits("page").Shuffle(sorted.Stream("orders")).Parallelism(2)
	t.Bolt("sales", state.Keyed(count)).ByFields(priced, "page").Parallelism(2)
	if *field != "" {
		notes := t.Spout("notes", topology.HTTP{}).Emits(*field, "bad")
		vetted := t.Bolt("vet", topology.Func(vet)).Emits(*field).Shuffle(notes)
		t.Bolt("tally", state.Keyed(count)).ByFields(vetted, *field)
	}
	spate.Main(t)
}

func clicks(ctx context.Context, out *topology.Source) error {
	for ticks := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-ticks {
		for range *rate/40 + rand.N(*rate/20+1) {
			if err := out.Emit(topology.String(fmt.Sprint("/item/", rand.N(40)))); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func classify(in *topology.Tuple, out *topology.Emitter) error {
	out.Emit(in.Value("page"))
	if rand.N(8) == 0 {
		out.Stream("orders").Emit(in.Value("page"))
	}
	return nil
}

func price(in *topology.Tuple, out *topology.Emitter) error {
	time.Sleep(*delay)
	out.Emit(in.Value("page"))
	return nil
}

var panicked atomic.Bool

// vet rejects a bad note, after one panic for the process.
func vet(in *topology.Tuple, out *topology.Emitter) error {
	text := in.Value(*field)
	if _, err := os.Stat(*lenient); err != nil && in.Value("bad").String() == "yes" {
		if !panicked.Swap(true) {
			panic("choked on " + text.String())
		}
		fmt.Println("refused", text.String())
		return topology.Reject(errors.New("refused " + text.String()))
	}
	out.Emit(text)
	return nil
}

func count(n *int64, _ *topology.Tuple, _ *topology.Emitter) error {
	*n++
	return nil
}
