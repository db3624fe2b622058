package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// The headers in which the reply to a query gives its Freshness.
const (
	CheckpointHeader = "Spate-Checkpoint"
	AsOfHeader       = "Spate-As-Of"
)

// MaxTop bounds Query.Top.
const MaxTop = 100_000

// A Query chooses keys of a bolt's managed state. The zero Query chooses all.
//
// A key is given as text, one item for each of its fields. An item stands for
// whatever it spells: 42 finds both the number and the string.
type Query struct {
	// Key chooses one key, or with fewer items than it has fields, all that start so.
	Key []string
	// From and To choose the keys from From up to, but not including, To. Either
	// may be left out, or give only the first fields.
	From, To []string
	// Top keeps that many rows: those that are greatest in the field By.
	Top int
	// By is "value" unless set. Dots reach into nested objects.
	By string
}

// Values encodes the query for a URL.
func (q Query) Values() url.Values {
	values := url.Values{"key": q.Key, "from": q.From, "to": q.To}
	if q.Top != 0 {
		values.Set("top", strconv.Itoa(q.Top))
	}
	if q.By != "" {
		values.Set("by", q.By)
	}
	return values
}

// Freshness says which checkpoint answered a query.
type Freshness struct {
	// Checkpoint is never lower than that of a query which finished earlier.
	Checkpoint uint64
	// AsOf is when the checkpoint began: it reflects every record that had entered
	// the topology by then. It is zero before the first.
	AsOf time.Time
}

// Query calls each with the chosen rows, which all come from the latest committed
// checkpoint. A row is a JSON object of the key's fields and then the value's, or
// "value" for a scalar. Rows come in order of key unless they are very many. An
// error from each ends the query, and is returned.
func (c *Client) Query(ctx context.Context, name, bolt string, q Query, each func(row json.RawMessage) error) (fresh Freshness, err error) {
	path := topologyPath(name) + "/state/" + url.PathEscape(bolt) + "?" + q.Values().Encode()
	err = c.retry(ctx, func(node string) error {
		reply, err := c.roundTrip(ctx, node, http.MethodGet, path, "", nil)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		fresh.Checkpoint, _ = strconv.ParseUint(reply.Header.Get(CheckpointHeader), 10, 64)
		fresh.AsOf, _ = time.Parse(time.RFC3339Nano, reply.Header.Get(AsOfHeader))
		for dec, begun := json.NewDecoder(reply.Body), false; ; begun = true {
			var row json.RawMessage
			switch err := dec.Decode(&row); {
			case errors.Is(err, io.EOF):
				return nil
			case err != nil && begun:
				return finalError{fmt.Errorf("the reply of %s broke off: %w", node, err)}
			case err != nil:
				return err
			}
			if err := each(row); err != nil {
				return finalError{err}
			}
		}
	})
	return fresh, err
}
