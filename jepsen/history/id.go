package history

import (
	"fmt"
	"time"

	"github.com/zeebo/xxh3"
)

// An ID names a record, and decides everything in it. It is a source's number
// times a billion, plus the record's place in that source.
type ID int64

const perSource = 1_000_000_000

// First returns the id of a source's first record.
func First(source int) ID { return ID(source) * perSource }

// Place counts the records before this one in its source.
func (id ID) Place() int { return int(id % perSource) }

func (id ID) hash() uint64 { return xxh3.HashString(fmt.Sprint(int64(id))) }

// Text starts every payload.
const Text = "payload-"

// Payload is the text that must arrive with the id.
func (id ID) Payload() string { return fmt.Sprintf("%s%08x", Text, uint32(id.hash())) }

// Bad reports whether the topology rejects the record.
func (id ID) Bad() bool { return id%499 == 250 }

// Keys is how many keys there are.
const Keys = 16

// Key returns the record's key.
func (id ID) Key() int { return int(id.hash() % Keys) }

// OutOfOrder is the most by which an event time is behind an earlier one of its source.
const OutOfOrder = 200 * time.Millisecond

// Time returns the record's event time. Times come in bursts, so that sessions end,
// and each source is a burst behind the one before, so that watermarks differ.
func (id ID) Time() time.Time {
	const step, burst, lull = 5 * time.Millisecond, 400, 700 * time.Millisecond
	jitter := time.Duration(id.hash()>>32) % OutOfOrder
	since := time.Duration(id.Place())*step + time.Duration(id.Place()/burst)*lull - jitter
	since -= time.Duration(id/perSource) * (burst*step + lull)
	return time.Unix(1_700_000_000, 0).Add(since).UTC()
}
