package spoutlog

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"net"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// An Entry is Count records, at least one, in bytes that the log does not look into.
type Entry struct {
	Count int
	Data  []byte
}

// Cursors are a spout's positions in its source, by name.
type Cursors = map[string][]byte

// WriterConfig describes a Writer. Logger may be nil.
type WriterConfig struct {
	Log     meta.LogID
	Masters Masters
	Dial    Dialer
	Logger  *slog.Logger
}

// A Writer owns one log. Stalled, Read and Close may run beside Open and Append.
type Writer struct{}

// NewWriter returns a Writer that has yet to be opened.
func NewWriter(WriterConfig) *Writer { return &Writer{} }

// Open recovers the log, and returns its end and its live cursors.
func (*Writer) Open(context.Context) (meta.Offset, Cursors, error) {
	return 0, nil, errors.ErrUnsupported
}

// Append returns once the entries and the changes to cursors (nil deletes) are
// accepted. It keeps neither. After an error the Writer can only be closed.
func (*Writer) Append(context.Context, []Entry, Cursors) error { return errors.ErrUnsupported }

// Read yields the entries from an offset to the end that Open returned. Their
// bytes are never reused.
func (*Writer) Read(context.Context, meta.Offset) iter.Seq2[Entry, error] { return nil }

// Stalled says why Open or Append is waiting, or returns "".
func (*Writer) Stalled() string { return "" }

// Close stops the Writer and waits for its goroutines.
func (*Writer) Close() {}

// KeeperConfig describes a Keeper. Logger may be nil.
type KeeperConfig struct {
	Dir  string
	Node meta.NodeName
	// Masters takes the keeper's changes, which no incarnation guards.
	Masters Masters
	Dial    Dialer
	Logger  *slog.Logger
}

// A Keeper holds one node's copies.
type Keeper struct{}

// OpenKeeper checks the directory, which it creates if need be.
func OpenKeeper(KeeperConfig) (*Keeper, error) { return nil, errors.ErrUnsupported }

// Disk returns the disk id. It can change at any time, so report it regularly.
func (*Keeper) Disk() logmeta.DiskID { return "" }

// Serve answers a connection until it or the Keeper closes, then closes it.
func (*Keeper) Serve(net.Conn, func(meta.TopologyID) bool) {}

// Observe hands over the latest view, and does not block.
func (*Keeper) Observe(logmeta.View) {}

// Close stops the Keeper and waits for its goroutines.
func (*Keeper) Close() error { return nil }

// Local is a keeper and its masters in one process, in a temporary directory.
type Local struct{}

// NewLocal starts a Local. A diskLimit of 0 is no limit, and the logger may be nil.
func NewLocal(diskLimit int64, logger *slog.Logger) (*Local, error) {
	return nil, errors.ErrUnsupported
}

// Writer returns a Writer that has yet to be opened.
func (*Local) Writer(meta.LogID) *Writer { return &Writer{} }

// Trim records a checkpoint.
func (*Local) Trim(meta.LogID, meta.Offset) {}

// Close stops the keeper and removes the directory.
func (*Local) Close() error { return nil }
