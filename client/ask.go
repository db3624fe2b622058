package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
)

// Timeout is the code of a request that was not answered in time. It may have entered
// the topology.
const Timeout = workerapi.Timeout

// AskOptions say how to make a request.
type AskOptions struct {
	// Timeout is how long to wait for the answer; 0 means 10 seconds.
	Timeout time.Duration
	// Retry says that the request is harmless to repeat. Without it, one that a failure
	// interrupts fails at once with Unknown.
	Retry bool
}

// Ask gives a request, which is a JSON object, to a spout of package drpc, and returns
// the topology's answer, which is another.
func (c *Client) Ask(ctx context.Context, name, spout string, request json.RawMessage, o AskOptions) (answer json.RawMessage, err error) {
	if len(request) > workerapi.MaxAskBytes {
		return nil, rpc.Errorf(TooLarge, "a request may be at most %d bytes", workerapi.MaxAskBytes)
	}
	left := cmp.Or(o.Timeout, workerapi.DefaultAskTime)
	deadline := time.Now().Add(left)
	err = c.retry(ctx, func(node string) (err error) {
		query := url.Values{"timeout": {left.String()}, "retry": {strconv.FormatBool(o.Retry)}}
		path := topologyPath(name) + "/ask/" + url.PathEscape(spout) + "?" + query.Encode()
		answer, err = callNode[json.RawMessage](ctx, c, node, http.MethodPost, path, "", bytes.NewReader(request))
		_, answered := err.(*Error) //nolint:errorlint // A node's own error is never wrapped, and it has done the repeating.
		left = time.Until(deadline).Round(time.Millisecond)
		if err != nil && left <= 0 || CodeOf(err) == Unknown && (answered || !o.Retry) {
			return finalError{err}
		}
		return err
	})
	return answer, err
}
