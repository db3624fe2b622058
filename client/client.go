// Package client is the Go client of a Spate cluster's HTTP API, and holds the
// API's JSON types.
//
// A Client moves on to the next node of its Context when one is down, frozen or
// cut off. Each change carries a request id, so however often it is repeated on
// the way, it takes effect once.
package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/spate-stream/spate/internal/pki"
	"github.com/spate-stream/spate/internal/rpc"
)

// RequestIDHeader carries the id by which a repeated change is recognised.
const RequestIDHeader = "Idempotency-Key"

// DefaultPatience outlasts an election and a failover several times over.
const DefaultPatience = 15 * time.Second

const (
	// A node that is silent this long, in a handshake or after a ping, is frozen.
	silenceLimit = 1500 * time.Millisecond
	pingAfter    = 400 * time.Millisecond
	firstPause   = 10 * time.Millisecond
	longestPause = 100 * time.Millisecond
)

// A Client calls one cluster. It is safe for concurrent use.
type Client struct {
	cluster  Context
	http     *http.Client
	patience time.Duration
	current  atomic.Int64 // the index of the node to try first
	reached  atomic.Bool  // some node has answered
}

// An Option changes a Client.
type Option func(*Client)

// WithPatience sets how long a call goes on trying nodes after its first
// failure. With 0, each call is tried once.
func WithPatience(d time.Duration) Option { return func(c *Client) { c.patience = d } }

// New returns a client. It does not connect until it is used.
func New(cluster Context, options ...Option) (*Client, error) {
	if err := cluster.validate(); err != nil {
		return nil, fmt.Errorf("the context cannot be used: %w", err)
	}
	ca, err := pki.DecodePEM([]byte(cluster.CA))
	if err != nil {
		return nil, err
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: silenceLimit}, Config: pki.AnonymousConfig(ca)}
	dialer.Config.NextProtos = []string{"h2"}
	c := &Client{cluster: cluster, patience: DefaultPatience, http: &http.Client{Transport: &http.Transport{
		DialTLSContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, addr)
			if err != nil {
				return nil, dialError{err}
			}
			return conn, nil
		},
		ForceAttemptHTTP2: true,
		IdleConnTimeout:   time.Minute,
		HTTP2:             &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: silenceLimit},
	}}}
	if cluster.Spread {
		c.current.Store(mathrand.Int64N(int64(len(cluster.Nodes))))
	}
	for _, option := range options {
		option(c)
	}
	return c, nil
}

// Open returns a client for the context file at path.
func Open(path string, options ...Option) (*Client, error) {
	cluster, err := LoadContext(path)
	if err != nil {
		return nil, err
	}
	return New(cluster, options...)
}

// Context returns the context that the client was made from.
func (c *Client) Context() Context { return c.cluster }

// Close releases the client's idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// A dialError means that nothing was sent.
type dialError struct{ error }

// retry calls attempt with one node after another, until its failure is not
// temporary or patience runs out.
func (c *Client) retry(ctx context.Context, attempt func(node string) error) error {
	var (
		nodes    = c.cluster.Nodes
		giveUp   time.Time
		reason   error // the most telling failure so far
		mayBeRun bool
		pause    = firstPause
	)
	for tries := 1; ; tries++ {
		at := c.current.Load()
		began := time.Now()
		err := attempt(nodes[at])
		if final, ok := errors.AsType[finalError](err); ok {
			if CodeOf(final.error) == Unknown { // The node may be cut off, so the next call starts elsewhere.
				c.current.CompareAndSwap(at, (at+1)%int64(len(nodes)))
			}
			return final.error
		}
		if !rpc.Temporary(err) {
			return err
		}
		mayBeRun = mayBeRun || CodeOf(err) == Unknown
		if _, silent := errors.AsType[silentNode](err); ctx.Err() == nil && (reason == nil || !silent) {
			reason = err
		}
		c.current.CompareAndSwap(at, (at+1)%int64(len(nodes)))
		// An attempt that was served for long, such as a wait, starts afresh.
		if tries == 1 || time.Since(began) > c.patience {
			giveUp = time.Now().Add(c.patience)
		}
		if ctx.Err() != nil || !time.Now().Before(giveUp) || tries >= len(nodes) && !c.reached.Load() {
			return c.exhausted(ctx, reason, mayBeRun)
		}
		if tries < len(nodes) && CodeOf(err) != Overloaded {
			continue
		}
		select {
		case <-ctx.Done():
			return c.exhausted(ctx, reason, mayBeRun)
		case <-time.After(pause):
			pause = min(2*pause, longestPause)
		}
	}
}

// A finalError ends the retries, whatever its code.
type finalError struct{ error }

// A silentNode is a failure to get any answer.
type silentNode struct{ cause error }

func (e silentNode) Error() string { return e.cause.Error() }
func (e silentNode) Unwrap() error { return e.cause }

func (c *Client) exhausted(ctx context.Context, reason error, mayBeRun bool) error {
	if reason == nil {
		return ctx.Err()
	}
	failure := &Error{Code: CodeOf(reason), Message: reason.Error()}
	if _, silent := errors.AsType[silentNode](reason); silent {
		failure.Message = fmt.Sprintf("no node of the cluster %s answers; check that it is running: %v", c.cluster.Cluster, reason)
	}
	if mayBeRun {
		failure.Code = Unknown
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%w (%w)", failure, ctx.Err())
	}
	return failure
}

// roundTrip makes one request of one node. The caller closes the reply.
func (c *Client) roundTrip(ctx context.Context, node, method, path, id string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, "https://"+node+path, body)
	if err != nil {
		return nil, rpc.Errorf(Invalid, "%v", err)
	}
	req.Header.Set("Authorization", "Bearer "+c.cluster.Token)
	if id != "" {
		req.Header.Set(RequestIDHeader, id)
	}
	resp, err := c.http.Do(req)
	if dial, ok := errors.AsType[dialError](err); ok {
		return nil, silentNode{rpc.Errorf(Unavailable, "%s: %v", node, dial.error)}
	} else if err != nil {
		return nil, silentNode{err}
	}
	c.reached.Store(true)
	if err := rpc.ReadError(resp); err != nil {
		resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

// callNode makes one request of one node, and decodes its JSON reply.
func callNode[Reply any](ctx context.Context, c *Client, node, method, path, id string, body io.Reader) (Reply, error) {
	var reply Reply
	r, err := c.roundTrip(ctx, node, method, path, id, body)
	if err != nil {
		return reply, err
	}
	defer r.Body.Close()
	if err := json.NewDecoder(r.Body).Decode(&reply); err != nil {
		return reply, fmt.Errorf("read the reply of %s: %w", node, err)
	}
	return reply, nil
}

func get[Reply any](ctx context.Context, c *Client, path string) (reply Reply, err error) {
	err = c.retry(ctx, func(node string) (err error) {
		reply, err = callNode[Reply](ctx, c, node, http.MethodGet, path, "", nil)
		return err
	})
	return reply, err
}

// change makes a request that takes effect once, under a fresh id if id is empty.
func change[Reply, Request any](ctx context.Context, c *Client, method, path, id string, request Request) (reply Reply, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, rpc.Errorf(Invalid, "encode the request: %v", err)
	}
	if id == "" {
		id = rand.Text()
	}
	err = c.retry(ctx, func(node string) (err error) {
		reply, err = callNode[Reply](ctx, c, node, method, path, id, bytes.NewReader(body))
		return err
	})
	return reply, err
}
