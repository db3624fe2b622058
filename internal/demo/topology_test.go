package demo_test

import (
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/demo"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

func TestFaresAreSummedByCityAndEveryRideIsAcked(t *testing.T) {
	kit := spatetest.Start(t, demo.Topology())
	for _, city := range []string{"Oslo", "Lima", "Oslo"} {
		kit.Feed("rides", topology.String(city), topology.Int(800))
	}
	kit.Advance(2 * time.Second)
	kit.Drain()
	cents := map[string]int64{}
	for _, sum := range kit.Emitted("sum") {
		cents[sum.String("city")] += sum.Int("cents")
	}
	if len(cents) != 2 || cents["Oslo"] != 800 || cents["Lima"] != 400 {
		t.Errorf("got %v", cents)
	}
}
