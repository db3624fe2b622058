// Package spoutlog is the replay log of a spout task, and its copies.
//
// A [Writer] in the worker appends to a [Keeper] on each of several nodes. The
// masters hold each log's metadata, a [logmeta.State]. [Local] puts all three in
// one process. docs/spout-log.md describes the protocol and the formats.
package spoutlog

import (
	"context"
	"errors"
	"net"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// ALPN names the keepers' protocol on a node's TLS port.
const ALPN = "spate-log/1"

// ErrFenced means that the log has a newer owner.
var ErrFenced = errors.New("the spout log has a new owner")

// Masters is how writers and keepers reach a log's metadata. Errors carry an
// rpc.Code; each call is one attempt, and ends with its context.
type Masters interface {
	// Layout may be stale. A log that was never opened has the zero State.
	Layout(ctx context.Context, log meta.LogID) (logmeta.Layout, error)
	// Change commits logmeta.State.Apply, and returns a layout that includes it.
	Change(ctx context.Context, log meta.LogID, change logmeta.Change) (logmeta.Layout, error)
}

// A Dialer connects to a keeper, with TLS and ALPN. The context bounds the
// dial and the handshake, not the connection.
type Dialer func(ctx context.Context, to logmeta.Member) (net.Conn, error)
