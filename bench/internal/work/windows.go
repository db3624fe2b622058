package work

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/spate-stream/spate/bench/internal/auction"
)

// A cell is one key in one window.
type cell struct{ end, key int64 }

// Ads returns the Yahoo streaming benchmark, on n events. Its input is a new
// folder under dir, with campaigns.csv and two files of events that cover the same time.
func Ads(dir string, n int) (Work, error) {
	const campaigns, adsEach, start, perMillisecond = 100, 10, 1_700_000_000_000, 20
	dir, err := os.MkdirTemp(dir, "ads-")
	if err != nil {
		return Work{}, err
	}
	r := random()
	ids, ads := uuids(r, campaigns), uuids(r, campaigns*adsEach)
	table := []byte("ad_id,campaign_id\n")
	for i, ad := range ads {
		table = fmt.Appendf(table, "%s,%s\n", ad, ids[i/adsEach])
	}
	err = os.WriteFile(filepath.Join(dir, "campaigns.csv"), table, 0o600)

	others, views := uuids(r, 10_000), map[cell]int{}
	adTypes, eventTypes := []string{"banner", "modal", "sponsored-search", "mail", "mobile"}, []string{"view", "click", "purchase"}
	for task := range auction.Tasks {
		file, createErr := os.Create(filepath.Join(dir, fmt.Sprintf("events-%d.jsonl", task)))
		if createErr != nil {
			return Work{}, createErr
		}
		out := bufio.NewWriterSize(file, 1<<20)
		for i := task; i < n; i += auction.Tasks {
			ad, kind, at := r.IntN(len(ads)), pick(r, eventTypes), start+int64(i/perMillisecond)-r.Int64N(1000)
			fmt.Fprintf(out, `{"user_id":"%s","page_id":"%s","ad_id":"%s","ad_type":"%s","event_type":"%s","event_time":%d,"ip_address":"192.0.2.1"}`+"\n",
				pick(r, others), pick(r, others), ads[ad], pick(r, adTypes), kind, at)
			if kind == "view" {
				views[cell{windowEnd(at, auction.Window), int64(ad / adsEach)}]++
			}
		}
		// The sync keeps the writing of the input out of the first run.
		err = errors.Join(err, out.Flush(), file.Sync(), file.Close())
	}
	w := Work{Job: "ads", Input: dir, Items: n}
	for c, count := range views {
		w.want = append(w.want, result(c.end, `"campaign_id":%q,"views":%d`, ids[c.key], count))
	}
	return w, err
}

func uuids(r *rand.Rand, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", r.Uint32(), r.IntN(1<<16), r.IntN(1<<16), r.IntN(1<<16), r.Int64N(1<<48))
	}
	return ids
}

func pick(r *rand.Rand, from []string) string { return from[r.IntN(len(from))] }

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
