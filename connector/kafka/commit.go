package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spate-stream/spate/topology"
)

// commitTimeout is short, since a task that is stopping waits for a commit.
const commitTimeout = 3 * time.Second

// A committer gives the group the offsets of each checkpoint, and no others.
type committer struct {
	Input
	task *topology.Task

	mu     sync.Mutex
	client *kgo.Client // nil once closed
	// trouble is the error that was reported last.
	trouble string
}

func (c *committer) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.client.Close()
	c.client = nil
}

// commit outlasts an outage, since no later checkpoint need move the cursor.
func (c *committer) commit(cursor []byte) {
	_, spans, _ := decodeCursor(cursor) // The task has made it, or has read it before.
	var offsets kadm.Offsets
	for id, s := range spans {
		if i := slices.IndexFunc(c.Topics, func(topic string) bool { return idOf(topic, id.index) == id }); i >= 0 {
			offsets.AddOffset(c.Topics[i], id.index, s.next, -1)
		}
	}
	for c.try(offsets) && pause(c.task.Context()) {
		continue
	}
}

// try reports whether to try again.
func (c *committer) try(offsets kadm.Offsets) (again bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	client := c.client
	var err error
	if client == nil { // A checkpoint may be committed after the spout has stopped.
		if client, err = c.Cluster.client(c.task); err == nil {
			defer client.Close()
		}
	}
	if err == nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(c.task.Context()), commitTimeout)
		defer cancel()
		err = kadm.NewClient(client).CommitAllOffsets(ctx, c.Group, offsets)
	}
	if err == nil {
		c.trouble = ""
		return false
	}
	if errors.Is(err, kerr.UnknownMemberID) {
		err = fmt.Errorf("other consumers are in the group: %w", err)
	}
	if c.trouble != err.Error() {
		c.trouble = err.Error()
		c.task.Report(fmt.Errorf("cannot commit offsets to the Kafka group %q, which does not affect the spout's own checkpoints: %w", c.Group, err))
	}
	return client != nil && !isRefusal(err)
}

// isRefusal reports whether a broker has answered, and would answer the same again.
func isRefusal(err error) bool {
	answer, ok := errors.AsType[*kerr.Error](err)
	return ok && !answer.Retriable
}
