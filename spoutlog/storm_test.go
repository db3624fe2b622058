package spoutlog_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"
)

var storms = flag.Int("storms", 3, "how many seeded storms of faults to run")

// The simulation covers the decisions. This covers the goroutines, sockets and
// files around them, with faults that land in the middle of appends.
func TestStorms(t *testing.T) {
	for seed := range *storms {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(uint64(seed), 0))
			c := newCluster(t, 3+seed%3, 3)
			s := c.source()
			for range 3 {
				storm(c, s, r)
			}
		})
	}
}

func storm(c *cluster, s *source, r *rand.Rand) {
	var stop atomic.Bool
	done := make(chan error, 1)
	size := 1 << r.IntN(16)
	c.with(func() { c.limit = int64(r.IntN(2)) * (4 << 20) })
	go func() {
		var err error
		for err == nil && !stop.Load() {
			c.trim(s.end())
			err = s.tryAppends(4, size)
			time.Sleep(10 * time.Millisecond)
		}
		done <- err
	}()

	wiped := false
	for range 6 {
		n := c.nodes[r.IntN(len(c.nodes))]
		switch fault := r.IntN(7); {
		case n.keeper == nil:
			c.start(n)
		case fault == 0:
			c.kill(n)
		case fault == 1:
			c.killUnnoticed(n)
		case fault == 2:
			n.frozen.Store(true)
		case fault == 3:
			c.with(func() { c.down = !c.down })
		case fault == 4:
			c.with(func() { c.deaf = !c.deaf })
		case fault == 5:
			c.with(func() { n.draining = true })
		case !wiped:
			wiped = true
			c.wipe(n)
		}
		time.Sleep(time.Duration(r.IntN(300)) * time.Millisecond)
	}

	stop.Store(true)
	c.with(func() { c.down, c.deaf = false, false })
	for _, n := range c.nodes {
		n.frozen.Store(false)
		c.with(func() { n.draining = false })
		if n.keeper == nil {
			c.start(n)
		}
	}
	if err := <-done; err != nil {
		c.t.Fatal(err)
	}
	s.verify(c.layout().State.Trimmed)
	c.awaitRepair()
}
