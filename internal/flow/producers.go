package flow

import (
	"context"
	"encoding/binary"
	"strings"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/rpc"
)

const (
	// producerLife is how long an idle producer is remembered.
	producerLife = 7 * 24 * time.Hour
	maxProducers = 100_000
	// A producer's cursor in the log is named producerCursor and its id. It holds
	// the next sequence number and the Unix time of the last send, 8 bytes each.
	producerCursor = "producer/"
)

type producer struct {
	next uint64
	seen int64
}

// producers remembers how far each producer has come, counting records that are
// put but not yet accepted.
type producers struct {
	byID    map[string]producer
	changed map[string][]byte
	swept   time.Time
}

func (p *producers) load(cursors map[string][]byte) {
	p.byID, p.changed = map[string]producer{}, map[string][]byte{}
	for name, cursor := range cursors {
		if id, ok := strings.CutPrefix(name, producerCursor); ok && len(cursor) == 16 {
			p.byID[id] = producer{next: binary.BigEndian.Uint64(cursor), seen: int64(binary.BigEndian.Uint64(cursor[8:]))}
		}
	}
}

// admit returns how many of count records, numbered from seq, were sent before,
// and the number that the producer's next new record must then have.
func (p *producers) admit(id string, seq uint64, count int, now time.Time) (repeats int, next uint64, err error) {
	p.expire(now)
	known, ok := p.byID[id]
	switch end := seq + uint64(count); {
	case fault.Off(fault.Dedupe) && count > 0:
		return 0, end, nil
	case count == 0 || end <= known.next:
		return count, known.next, nil
	case seq > known.next:
		return 0, 0, rpc.Errorf(rpc.Conflict, "producer %q sent record %d, but its next must be %d", id, seq, known.next)
	case !ok && len(p.byID) >= maxProducers:
		return 0, 0, rpc.Errorf(rpc.Conflict, "the spout already remembers %d producers from the last 7 days; reuse ids, or send without one", maxProducers)
	default:
		p.byID[id] = producer{next: end, seen: now.Unix()}
		p.changed[producerCursor+id] = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, end), uint64(now.Unix()))
		return int(known.next - seq), end, nil
	}
}

func (p *producers) expire(now time.Time) {
	if now.Sub(p.swept) < time.Hour {
		return
	}
	p.swept = now
	for id, known := range p.byID {
		if now.Sub(time.Unix(known.seen, 0)) > producerLife {
			delete(p.byID, id)
			p.changed[producerCursor+id] = nil
		}
	}
}

// changes hands over the cursors that have changed.
func (p *producers) changes() map[string][]byte {
	changed := p.changed
	p.changed = map[string][]byte{}
	return changed
}

// An Offer is a request's records, all for the default stream.
type Offer struct {
	// Producer, if set, numbers the records from Seq.
	Producer string
	Seq      uint64
	Records  [][]byte
}

// A Ticket is the answer to an offer.
type Ticket struct {
	Repeats int
	Next    uint64
	// Accepted is closed once the records, or their originals, are accepted.
	Accepted <-chan struct{}
}

// Offer puts all of the records that are new, or none. It waits for room only
// until ctx ends, and then fails with rpc.Overloaded.
func (in *Intake) Offer(ctx context.Context, offer Offer) (Ticket, error) {
	defer context.AfterFunc(ctx, func() { in.change(func() {}) })()
	in.mu.Lock()
	defer in.mu.Unlock()
	for !in.ready || len(offer.Records) > 0 && in.blocked() {
		switch {
		case in.ready && in.paused:
			return Ticket{}, rpc.Errorf(rpc.Unavailable, "the topology is not active")
		case in.task.Ctx.Err() != nil || !in.ready && ctx.Err() != nil:
			return Ticket{}, rpc.Errorf(rpc.Unavailable, "the spout is not running yet")
		case ctx.Err() != nil:
			return Ticket{}, rpc.Errorf(rpc.Overloaded, "the topology is behind")
		}
		in.room.Wait()
	}
	var ticket Ticket
	if offer.Producer != "" {
		var err error
		if ticket.Repeats, ticket.Next, err = in.producers.admit(offer.Producer, offer.Seq, len(offer.Records), in.task.Clock()); err != nil {
			return Ticket{}, err
		}
	}
	for _, values := range offer.Records[ticket.Repeats:] {
		in.add(batch.AppendRecord(in.chunk.Data, "", 0, values))
	}
	ticket.Accepted = in.whenAccepted()
	return ticket, nil
}

// whenAccepted returns a channel that is closed once all that was put is accepted.
func (in *Intake) whenAccepted() <-chan struct{} {
	g := in.group
	if g.count == 0 {
		g = in.previous
	}
	if g == nil {
		done := make(chan struct{})
		close(done)
		return done
	}
	if g.accepted == nil {
		g.accepted = make(chan struct{})
	}
	return g.accepted
}
