// Package auction generates events in the proportions of Nexmark: 46 bids and 3
// auctions for each person, and 100,000 in all for each second of event time.
// Nexmark.java generates the same.
package auction

import "time"

// The shape of the windowed jobs.
const (
	Window = 10 * time.Second
	Slide  = 2 * time.Second
	// Tasks is the parallelism of every source.
	Tasks        = 2
	AuctionsEach = 3
)

// An Event has only the fields that the queries read. Its time is in milliseconds.
type Event struct{ Key, Time int64 }

// Events gives the event with each id, from 0.
type Events func(id int64) Event

// Person returns someone who has joined, keyed by their id.
func Person(id int64) Event { return Event{id, id / 2} }

// Auction returns a new auction, keyed by its seller.
func Auction(id int64) Event { return Event{recent(id, id/AuctionsEach, 4, 1000), id / 6} }

// Bid returns a bid, keyed by its auction.
func Bid(id int64) Event { return Event{recent(id, id*AuctionsEach/46, 2, 100), id / 92} }

// Spreads are bids on 1,000 keys: all alike, or with half on one.
var Spreads = map[string]Events{
	"even": func(id int64) Event { return Event{scramble(id) % 1000, id / 92} },
	"hot":  func(id int64) Event { return Event{max(0, scramble(id)%2000-1000), id / 92} },
}

// recent picks the key that is hot at present, or now and then any of the latest span.
func recent(id, latest, coldOneIn, span int64) int64 {
	random := scramble(id)
	if random%coldOneIn != 0 {
		return latest / 100 * 100
	}
	return max(0, latest-random/coldOneIn%span)
}

func scramble(id int64) int64 { return int64(uint64(id) * 0x9e3779b97f4a7c15 >> 33) }
