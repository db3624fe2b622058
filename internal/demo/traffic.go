package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/client"
)

const (
	batchSize  = 250
	batchEvery = 50 * time.Millisecond
)

var (
	pages     = []string{"/", "/search", "/shoes", "/coats", "/basket", "/checkout"}
	countries = []string{"Brazil", "India", "Japan", "Ghana", "Norway", "Peru", "Spain"}
)

// A click is made up from its number alone, so the right totals can be worked
// out again for any number of them.
type click struct {
	page, country, agent string
	cents                uint64
}

func clickAt(seq uint64) click {
	r := rand.New(rand.NewPCG(seq, seq*0x9e3779b97f4a7c15))
	skewed := func(n int) int { return min(r.IntN(n), r.IntN(n)) }
	// The busiest country changes as time goes by.
	country := (skewed(len(countries)) + int(seq/50_000)) % len(countries)
	c := click{page: pages[skewed(len(pages))], country: countries[country], agent: "browser", cents: 1 + r.Uint64N(40)}
	if seq%10 == 0 { // Never the last of a batch, which must show in the totals.
		c.agent = "bot"
	}
	return c
}

func batchAt(first uint64) client.Batch {
	b := client.Batch{Producer: "generator", Seq: first}
	for seq := first; seq < first+batchSize; seq++ {
		c := clickAt(seq)
		b.Records = fmt.Appendf(b.Records, `{"seq":%d,"page":%q,"country":%q,"agent":%q,"cents":%d}`+"\n", seq, c.page, c.country, c.agent, c.cents)
	}
	return b
}

// generate sends clicks, and counts those that were accepted. Once stop is closed
// it returns, but only when it knows that its last batch was accepted.
func generate(ctx context.Context, c *client.Client, sent *atomic.Uint64, stop <-chan struct{}) {
	for ticks := time.Tick(batchEvery); ctx.Err() == nil; <-ticks {
		if _, err := c.Send(ctx, Name, "clicks", batchAt(sent.Load())); err != nil {
			continue // The producer's sequence number makes the repeat harmless.
		}
		sent.Add(batchSize)
		select {
		case <-stop:
			return
		default:
		}
	}
}
