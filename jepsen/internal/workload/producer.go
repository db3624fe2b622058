package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/workerapi"
	"github.com/spate-stream/spate/jepsen/history"
	"github.com/spate-stream/spate/jepsen/internal/subject"
)

// maxBatch bounds the records of one send.
const maxBatch = 1000

// A producer sends one source's records to the HTTP spout.
type producer struct {
	*run
	api    *client.Client
	source int
	// id is empty for a producer that never repeats a send, and moves on to new
	// records whatever the outcome.
	id string
	// sent is where the next batch starts, and offered where the last one ended.
	sent, offered int
	accepted      int
}

// producerFor returns an id that the spout maps to the given task.
func producerFor(task, tasks int) string {
	for n := 0; ; n++ {
		if id := fmt.Sprint("producer-", n); workerapi.ProducerTask(id, tasks) == task {
			return id
		}
	}
}

// send offers the records up to due, and at least one.
func (p *producer) send(ctx context.Context, due int) error {
	count := min(max(due-p.sent, p.offered-p.sent, 1), maxBatch)
	s := history.Send{First: history.First(p.source) + history.ID(p.sent), Count: count}
	batch := client.Batch{Producer: p.id, Seq: uint64(p.sent)}
	for i := range history.ID(count) {
		batch.Records = fmt.Appendf(batch.Records, "{\"id\":%d,\"payload\":%q}\n", s.First+i, (s.First + i).Payload())
	}
	_, err := p.api.Send(ctx, p.name, subject.Posted, batch)
	s.Outcome, s.Ended = history.OutcomeOf(err), time.Now()
	if err == nil {
		p.accepted += count
	} else {
		s.Error = err.Error()
	}
	if p.offered = p.sent + count; err == nil || p.id == "" {
		p.sent += count
	}
	p.note(func(h *history.History) { h.Sends = append(h.Sends, s) })
	return err
}
