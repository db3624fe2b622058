package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strconv"
)

// The kinds of Server-Sent Event in a subscription.
const (
	EventTuple  = "tuple"
	EventMissed = "missed"
	EventReady  = "ready"
	EventEnd    = "end"
)

// MaxEventBytes bounds an event. It fits the largest tuple with every byte escaped.
const MaxEventBytes = 64 << 20

// A TailEvent is news of a stream. Just one of its fields is set.
type TailEvent struct {
	// Tuple is a JSON object.
	Tuple  json.RawMessage
	Missed *Missed
	// Ready means that from here on every worker's tuples are given, or counted as missed.
	Ready bool
	// End is the last event.
	End *End
}

// Missed tells a subscriber of tuples that it was not given.
type Missed struct {
	// Worker is the slot whose tuples they were, or AllWorkers.
	Worker int `json:"worker"`
	// Count is how many it had no room for, or were above its rate.
	Count uint64 `json:"count,omitempty"`
	// Lost means that the worker is out of reach, so that an unknown number are missed
	// until the next Ready.
	Lost bool `json:"lost,omitempty"`
	// Reason is set if the worker runs, and has no room for another subscriber.
	Reason string `json:"reason,omitempty"`
}

// AllWorkers is the Missed.Worker of a subscription that has lost its node.
const AllWorkers = -1

// End says why a stream is no more.
type End struct {
	Reason string `json:"reason"`
}

// TailOptions choose the tuples of Tail.
type TailOptions struct {
	// Stream is the default stream if empty.
	Stream string
	// Rate, if set, is the most tuples a second from each worker.
	Rate int
}

// Tail yields what a component emits from now on, replays included, until the context
// ends or the topology is killed. It follows failovers, and goes on through another
// node if its own fails. A caller that is slow misses tuples, and slows nobody.
func (c *Client) Tail(ctx context.Context, name, component string, o TailOptions) iter.Seq2[TailEvent, error] {
	query := url.Values{"stream": {o.Stream}}
	if o.Rate != 0 {
		query.Set("rate", strconv.Itoa(o.Rate))
	}
	path := topologyPath(name) + "/streams/" + url.PathEscape(component) + "?" + query.Encode()
	return func(yield func(TailEvent, error) bool) {
		for {
			var reply *http.Response
			err := c.retry(ctx, func(node string) (err error) {
				reply, err = c.roundTrip(ctx, node, http.MethodGet, path, "", nil) //nolint:bodyclose // It is closed below.
				return err
			})
			if err != nil {
				yield(TailEvent{}, err)
				return
			}
			at, over := c.current.Load(), false
			for event := range events(reply.Body) {
				if over = !yield(event, nil) || event.End != nil; over {
					break
				}
			}
			reply.Body.Close()
			if !over && ctx.Err() != nil {
				yield(TailEvent{}, ctx.Err())
				return
			}
			if over || !yield(TailEvent{Missed: &Missed{Worker: AllWorkers, Lost: true}}, nil) {
				return
			}
			c.current.CompareAndSwap(at, (at+1)%int64(len(c.cluster.Nodes)))
		}
	}
}

// events yields the whole events in a reply, up to any that is damaged. It skips
// kinds that it does not know.
func events(body io.Reader) iter.Seq[TailEvent] {
	return func(yield func(TailEvent) bool) {
		lines := bufio.NewScanner(body)
		lines.Buffer(make([]byte, 64<<10), MaxEventBytes)
		var kind, data []byte
		for lines.Scan() {
			line := lines.Bytes()
			if rest, ok := bytes.CutPrefix(line, []byte("event: ")); ok {
				kind = append(kind[:0], rest...)
			} else if rest, ok := bytes.CutPrefix(line, []byte("data: ")); ok {
				data = bytes.Clone(rest)
			}
			if len(line) > 0 || data == nil {
				continue
			}
			event, known, err := decodeEvent(string(kind), data)
			if err != nil || known && !yield(event) {
				return
			}
			kind, data = kind[:0], nil
		}
	}
}

func decodeEvent(kind string, data []byte) (e TailEvent, known bool, err error) {
	switch kind {
	case EventTuple:
		return TailEvent{Tuple: data}, true, nil
	case EventReady:
		return TailEvent{Ready: true}, true, nil
	case EventMissed:
		e.Missed = &Missed{}
		return e, true, json.Unmarshal(data, e.Missed)
	case EventEnd:
		e.End = &End{}
		return e, true, json.Unmarshal(data, e.End)
	}
	return e, false, nil
}
