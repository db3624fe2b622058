package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

// A LogLine is one line that a worker process printed.
type LogLine struct {
	Time time.Time `json:"time"`
	Node string    `json:"node"`
	Slot int       `json:"slot"`
	// Text is the user's own, and may hold terminal escapes.
	Text string `json:"text"`
}

// LogOptions choose the lines of Logs.
type LogOptions struct {
	// Tail is how many past lines to start with; 0 means 200.
	Tail int
	// Follow goes on with new lines until the context ends.
	Follow bool
}

// Logs yields what a topology's worker processes printed. If the node that
// serves a follow fails, it goes on through another with the lines from then on.
func (c *Client) Logs(ctx context.Context, name string, o LogOptions) iter.Seq2[LogLine, error] {
	query := url.Values{"follow": {strconv.FormatBool(o.Follow)}}
	if o.Tail > 0 {
		query.Set("tail", strconv.Itoa(o.Tail))
	}
	first, again := topologyPath(name)+"/logs?"+query.Encode(), ""
	if o.Follow {
		again = topologyPath(name) + "/logs?follow=true&tail=0"
	}
	return stream[LogLine](ctx, c, first, again)
}

// A DeadLetter is a tuple that was set aside.
type DeadLetter = meta.Letter

// DeadLetters yields a topology's dead letters, oldest first.
func (c *Client) DeadLetters(ctx context.Context, name string) iter.Seq2[DeadLetter, error] {
	return stream[DeadLetter](ctx, c, topologyPath(name)+"/dead-letters", "")
}

// LateRecords yields the tuples that came too late for their windows, oldest first.
func (c *Client) LateRecords(ctx context.Context, name string) iter.Seq2[DeadLetter, error] {
	return stream[DeadLetter](ctx, c, topologyPath(name)+"/dead-letters?late=true", "")
}

// Redriven is the result of a redrive.
type Redriven struct {
	Letters int `json:"letters"`
}

// Redrive queues all of a topology's dead letters, each for the bolt that it
// failed in. Wait returns when they are processed.
func (c *Client) Redrive(ctx context.Context, name string) (Redriven, error) {
	return change[Redriven](ctx, c, http.MethodPost, topologyPath(name)+"/dead-letters/redrive", "", rpc.Empty{})
}

// stream yields the JSON Lines at path. If they break off after the first, it
// goes on at the path again, or fails if that is empty.
func stream[T any](ctx context.Context, c *Client, path, again string) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		path := path
		err := c.retry(ctx, func(node string) error {
			reply, err := c.roundTrip(ctx, node, http.MethodGet, path, "", nil)
			if err != nil {
				return err
			}
			defer reply.Body.Close()
			for dec := json.NewDecoder(reply.Body); ; path = again {
				var item T
				switch err := dec.Decode(&item); {
				case errors.Is(err, io.EOF):
					return nil
				case err != nil && path == "":
					return finalError{fmt.Errorf("the reply of %s broke off: %w", node, err)}
				case err != nil:
					return err
				case !yield(item, nil):
					return nil
				}
			}
		})
		if err != nil {
			var none T
			yield(none, err)
		}
	}
}
