package demo

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/spate-stream/spate/topology"
)

// Name is the name of the topology.
const Name = "demo"

// resultPrefix marks the lines of a worker's output that are results.
const resultPrefix = "takings: "

var cities = []string{"Accra", "Kyoto", "Lima", "Oslo", "Perth", "Porto", "Pune", "Quito"}

// Topology makes up taxi rides, prices them, and prints which cities took the
// most in each second.
func Topology() *topology.Topology {
	t := topology.New(Name)
	rides := t.Spout("rides", topology.Logged(rides)).Emits("city", "metres").Endless()
	fares := t.Bolt("price", topology.Func(price)).Emits("city", "cents").Shuffle(rides).Parallelism(3)
	sums := t.Bolt("sum", totals(emitTotals)).Emits("city", "cents").ByFields(fares, "city").Parallelism(3).Tick(200 * time.Millisecond)
	t.Bolt("rank", totals(printTop)).Global(sums).Tick(time.Second)
	return t
}

// rides emits about 2,000 a second.
func rides(ctx context.Context, out *topology.Source) error {
	ticker := time.NewTicker(50 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		for range 80 + rand.N(41) {
			if err := out.Emit(topology.String(cities[rand.N(len(cities))]), topology.Int(500+rand.N(15_000))); err != nil {
				return err
			}
		}
	}
}

func price(in *topology.Tuple, out *topology.Emitter) error {
	out.Emit(in.Value("city"), topology.Int(300+in.Int("metres")/8))
	return nil
}

// totals returns a bolt that adds up cents by city, and passes them to flush at
// each tick. It acks a tuple only then, so a crash loses no part of a total.
func totals(flush func(cents map[string]int64, held []*topology.Tuple, out *topology.Collector)) topology.Manual {
	return func(_ *topology.Task, out *topology.Collector) (topology.ManualHandler, error) {
		cents := map[string]int64{}
		var held []*topology.Tuple
		return topology.ManualHandler{
			Execute: func(in *topology.Tuple) {
				cents[in.String("city")] += in.Int("cents")
				held = append(held, in)
			},
			Tick: func() error {
				if len(held) > 0 {
					flush(cents, held, out)
				}
				for _, in := range held {
					out.Ack(in)
				}
				clear(cents)
				held = nil
				return nil
			},
		}, nil
	}
}

func emitTotals(cents map[string]int64, held []*topology.Tuple, out *topology.Collector) {
	for city, total := range cents {
		rides := slices.DeleteFunc(slices.Clone(held), func(in *topology.Tuple) bool { return in.String("city") != city })
		out.Anchored(rides...).Emit(topology.String(city), topology.Int(total))
	}
}

func printTop(cents map[string]int64, _ []*topology.Tuple, _ *topology.Collector) {
	top := slices.SortedFunc(maps.Keys(cents), func(a, b string) int { return cmp.Compare(cents[b], cents[a]) })
	top = top[:min(2, len(top))]
	for i, city := range top {
		top[i] = fmt.Sprintf("%s $%d", city, cents[city]/100)
	}
	fmt.Println(resultPrefix + strings.Join(top, ", "))
}
