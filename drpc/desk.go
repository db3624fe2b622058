package drpc

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
	"github.com/spate-stream/spate/topology"
)

// An id names a request. Its text is TASK-SERIAL, both in base 36.
type id struct {
	// task is the index of the spout task that took the request.
	task   uint
	serial uint64
}

func (i id) String() string {
	return strconv.FormatUint(uint64(i.task), 36) + "-" + strconv.FormatUint(i.serial, 36)
}

// idOf returns the id in a tuple. What is not an id gives one that no request has.
func idOf(in *topology.Tuple) id {
	task, serial, _ := strings.Cut(in.Value(Request).String(), "-")
	t, _ := strconv.ParseUint(task, 36, 16)
	s, _ := strconv.ParseUint(serial, 36, 64)
	return id{uint(t), s}
}

// A Desk holds the requests that are open in one process. It joins a spout to the
// bolt that answers for it, and New makes all three.
type Desk struct {
	mu sync.Mutex
	// last starts at random, so that no answer meant for an earlier process is taken.
	last uint64
	open map[uint64]*call
}

// NewDesk returns a desk with no requests.
func NewDesk() *Desk { return &Desk{last: rand.Uint64() >> 1, open: map[uint64]*call{}} }

type call struct {
	serial uint64
	values []topology.Value
	// done is closed once answer or err is set.
	done   chan struct{}
	answer []byte
	err    error
	// acked means that the request's tree is complete. A timer may still answer.
	acked bool
}

// serve is the spout. It alone emits, since an emit cannot be given up.
func (d *Desk) serve(ctx context.Context, out *topology.Source) error {
	calls := make(chan *call)
	out.OnAck(func(serial uint64) { d.with(serial, func(c *call) { c.acked = true }) })
	out.OnFail(func(serial uint64) {
		d.settle(serial, nil, rpc.Errorf(rpc.Unknown, "the request was interrupted: a bolt failed, or a worker was lost"))
	})
	out.OnAsk(func(asking context.Context, request *topology.Tuple) ([]byte, error) {
		c, err := d.begin(out.Task().Index(), request)
		if err != nil {
			return nil, err
		}
		defer d.settle(c.serial, nil, nil)
		return d.await(ctx, asking, calls, c)
	})
	for {
		out.CaughtUp()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case c := <-calls:
			if err := out.ID(c.serial).Emit(c.values...); err != nil {
				d.settle(c.serial, nil, rpc.Errorf(rpc.Unavailable, "the request could not enter the topology: %v", err))
			}
		}
	}
}

func (d *Desk) begin(task int, request *topology.Tuple) (*call, error) {
	c := &call{values: slices.Collect(request.Values()), done: make(chan struct{})}
	for i, name := range request.Fields() {
		if i > 0 && name != topology.Rest && c.values[i].IsNull() {
			return nil, rpc.Errorf(rpc.Invalid, "the request has no %q; %s takes %q", name, request.Component(), request.Fields()[1:])
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.last++
	c.serial, c.values[0] = d.last, topology.String(id{uint(task), d.last}.String())
	d.open[c.serial] = c
	return c, nil
}

func (d *Desk) await(running, asking context.Context, calls chan<- *call, c *call) ([]byte, error) {
	for {
		select {
		case calls <- c:
			calls = nil
		case <-c.done:
			return c.answer, c.err
		case <-running.Done():
			return nil, rpc.Errorf(rpc.Unknown, "the request was interrupted: its worker is stopping")
		case <-asking.Done():
			why := "the topology is still at work on it"
			if calls != nil {
				why = "the topology is behind, and did not take it"
			}
			d.with(c.serial, func(c *call) {
				if c.acked {
					why = fmt.Sprintf("the topology is done with it, and no tuple with its %q reached the answering bolt; it may be a dead letter", Request)
				}
			})
			return nil, rpc.Errorf(workerapi.Timeout, "%s", why)
		}
	}
}

func (d *Desk) answer(in *topology.Tuple) {
	answer := object(in)
	var err error
	if len(answer) > workerapi.MaxAnswerBytes {
		answer, err = nil, rpc.Errorf(rpc.TooLarge, "the answer is larger than 8 MiB as JSON")
	}
	d.settle(idOf(in).serial, answer, err)
}

// settle ends a request, unless it has ended.
func (d *Desk) settle(serial uint64, answer []byte, err error) {
	d.with(serial, func(c *call) {
		c.answer, c.err = answer, err
		close(c.done)
		delete(d.open, serial)
	})
}

// with calls f under the lock, if the request is open.
func (d *Desk) with(serial uint64, f func(*call)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if c := d.open[serial]; c != nil {
		f(c)
	}
}
