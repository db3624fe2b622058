package work

import (
	"time"

	"github.com/spate-stream/spate/bench/internal/auction"
)

// A cell is one key in one window.
type cell struct{ end, key int64 }

// HotItems returns Nexmark's query 5 on n bids. The answer is how many bids the
// hottest auction had in each sliding window; it is not named, since several may tie.
func HotItems(n int) Work {
	slides, windows, best := countBids(n, auction.Bid, auction.Slide), map[cell]int{}, map[int64]int{}
	for c, count := range slides {
		for last := c.end + (auction.Window - auction.Slide).Milliseconds(); c.end <= last; c.end += auction.Slide.Milliseconds() {
			windows[c] += count
			best[c.end] = max(best[c.end], windows[c])
		}
	}
	w := Work{Job: "nexmark5", Size: n, Items: n}
	for end, count := range best {
		w.want = append(w.want, result(end, `"count":%d`, count))
	}
	return w
}

// NewSellers returns Nexmark's query 8 on about n people and auctions. The answer
// is the number and the sum of the auctions in each window whose sellers joined in it.
func NewSellers(n int) Work {
	people := n / (1 + auction.AuctionsEach)
	counts, sums := map[int64]int{}, map[int64]int64{}
	for i := range int64(people * auction.AuctionsEach) {
		a := auction.Auction(i)
		if end := windowEnd(a.Time, auction.Window); end == windowEnd(auction.Person(a.Key).Time, auction.Window) {
			counts[end]++
			sums[end] += i
		}
	}
	w := Work{Job: "nexmark8", Size: people, Items: people * (1 + auction.AuctionsEach)}
	for end, count := range counts {
		w.want = append(w.want, result(end, `"count":%d,"sum":%d`, count, sums[end]))
	}
	return w
}

// Totals returns the work of counting n bids by key in tumbling windows. The job
// is one of auction.Spreads.
func Totals(job string, n int) Work {
	w := Work{Job: job, Size: n, Items: n}
	for c, count := range countBids(n, auction.Spreads[job], auction.Window) {
		w.want = append(w.want, result(c.end, `"key":%d,"count":%d`, c.key, count))
	}
	return w
}

func countBids(n int, bids auction.Events, window time.Duration) map[cell]int {
	counts := map[cell]int{}
	for i := range int64(n) {
		bid := bids(i)
		counts[cell{windowEnd(bid.Time, window), bid.Key}]++
	}
	return counts
}
