// Package spoutlog is the replay log of a spout task, and its copies.
//
// A [Writer] in the worker appends to a [Keeper] on each of several nodes. The
// masters hold each log's metadata, a [logmeta.State]. [Local] puts all three in
// one process. docs/spout-log.md describes the protocol and the formats.
package spoutlog

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/internal/protocol"
	"github.com/spate-stream/spate/spoutlog/internal/record"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// ALPN names the keepers' protocol on a node's TLS port.
const ALPN = "spate-log/1"

// ErrFenced means that the log has a newer owner.
var ErrFenced = errors.New("the spout log has a new owner")

// ErrClosed means that the Writer was closed.
var ErrClosed = errors.New("the spout log's writer is closed")

// MaxAppendBytes bounds one append, and all of a log's live cursors together.
const MaxAppendBytes = record.MaxSize

// An Entry is Count records, at least one, in Data that the log does not look into.
type Entry = record.Entry

// Cursors are a spout's positions in its source, by name.
type Cursors = record.Cursors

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

func rules() protocol.Rules {
	return protocol.Rules{NoFencing: fault.Off(fault.Fencing), NoQuorum: fault.Off(fault.LogQuorum)}
}

func orDiscard(logger *slog.Logger) *slog.Logger {
	if logger == nil {
		return slog.New(slog.DiscardHandler)
	}
	return logger
}

// sleep reports whether the whole time passed before the context ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// signal wakes the reader of a channel that has room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
