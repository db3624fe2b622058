package workerproc

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/pki"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
	"github.com/spate-stream/spate/spoutlog"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

const firstRetry, lastRetry = 10 * time.Millisecond, 250 * time.Millisecond

// maxStoring bounds the bytes of state that are on their way to the masters, but for one
// file. With more, their hashing and writing takes the cores from tasks on the same machines.
const maxStoring = 4 << 20

// A node is the worker's way to its cluster. It is a worker.Masters.
type node struct {
	target      rpc.Target
	logger      *slog.Logger
	setup       workerapi.Setup
	credentials *pki.Credentials
	// refusal says why the cluster takes no more dead letters or state, while it does not.
	refusal atomic.Pointer[string]
	storing *semaphore.Weighted
}

func newNode(target rpc.Target, logger *slog.Logger) *node {
	return &node{target: target, logger: logger, storing: semaphore.NewWeighted(maxStoring)}
}

// call repeats a call until it has an answer that another try would not change.
func call[Request, Reply any](ctx context.Context, n *node, method rpc.Method[Request, Reply], request Request) (Reply, error) {
	return persist(ctx, func() (Reply, error) { return method.Call(ctx, n.target, request) })
}

func persist[Reply any](ctx context.Context, try func() (Reply, error)) (Reply, error) {
	for wait := firstRetry; ; wait = min(2*wait, lastRetry) {
		reply, err := try()
		if !rpc.Temporary(err) {
			return reply, err
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return reply, context.Cause(ctx)
		}
	}
}

func (n *node) certify(ctx context.Context, request []byte) (leaf, ca []byte, err error) {
	certificate, err := call(ctx, n, workerapi.Certify, request)
	return certificate.Leaf, certificate.CA, err
}

// Keep stores letters as a blob.
func (n *node) Keep(ctx context.Context, letters []meta.Letter) (meta.LetterFile, error) {
	blob, file, err := meta.EncodeLetters(letters)
	if err != nil {
		return file, err
	}
	return persist(ctx, func() (meta.LetterFile, error) {
		_, err := workerapi.PutBlob.Call(ctx, n.target, blob)
		return file, n.noteRefusal(err)
	})
}

// Put stores a file of managed state, and keeps it for as long as ctx lasts.
func (n *node) Put(ctx context.Context, data []byte) (meta.Hash, error) {
	weight := min(int64(len(data)), maxStoring)
	if err := n.storing.Acquire(ctx, weight); err != nil {
		return "", err
	}
	defer n.storing.Release(weight)
	hash := meta.HashOf(data)
	_, err := persist(ctx, func() (meta.Hash, error) { return hash, n.noteRefusal(workerapi.PutState(ctx, n.target, hash, data)) })
	if err == nil {
		go n.keep(ctx, hash)
	}
	return hash, err
}

func (n *node) keep(ctx context.Context, file meta.Hash) {
	for {
		select {
		case <-time.After(workerapi.KeepStateEvery):
			_, _ = workerapi.KeepState.Call(ctx, n.target, file) // The next is in time too.
		case <-ctx.Done():
			return
		}
	}
}

// Read fetches part of a file of managed state.
func (n *node) Read(ctx context.Context, file meta.Hash, offset, length int64) ([]byte, error) {
	return persist(ctx, func() ([]byte, error) { return workerapi.ReadState(ctx, n.target, file, offset, length) })
}

// Commit stores a checkpoint.
func (n *node) Commit(ctx context.Context, commit meta.Commit) error {
	_, err := call(ctx, n, workerapi.Commit, commit)
	return err
}

// Rewind ends a run, and returns the start of the current one.
func (n *node) Rewind(ctx context.Context, run meta.Generation) (map[meta.TaskName]meta.Progress, meta.Plan, error) {
	start, err := call(ctx, n, workerapi.Rewind, run)
	return start.Progress, start.Plan, err
}

func (n *node) noteRefusal(err error) error {
	var why *string
	if rpc.CodeOf(err) == rpc.Overloaded {
		why = new(err.Error())
	}
	n.refusal.Store(why)
	return err
}

// Stalled says why the cluster takes no more dead letters or state, or returns "".
func (n *node) Stalled() string {
	if why := n.refusal.Load(); why != nil {
		return *why
	}
	return ""
}

// Letters fetches a file of dead letters.
func (n *node) Letters(ctx context.Context, file meta.LetterFile) ([]meta.Letter, error) {
	blob, err := call(ctx, n, workerapi.GetBlob, file.Hash)
	if err != nil {
		return nil, fmt.Errorf("fetch dead letters: %w", err)
	}
	return meta.DecodeLetters(blob)
}

// Log returns a writer that keeps its copies on the cluster's nodes.
func (n *node) Log(task meta.TaskName) (*spoutlog.Writer, error) {
	return spoutlog.NewWriter(spoutlog.WriterConfig{
		Log: meta.LogID{Topology: n.setup.Topology, Task: task}, Masters: workerapi.LogMasters{Node: n.target},
		Dial: n.dialKeeper, Logger: n.logger,
	}), nil
}

func (n *node) dialKeeper(ctx context.Context, to logmeta.Member) (net.Conn, error) {
	var dialer net.Dialer
	if ip := net.ParseIP(n.setup.BindHost); ip != nil && !ip.IsUnspecified() {
		dialer.LocalAddr = &net.TCPAddr{IP: ip}
	}
	raw, err := dialer.DialContext(ctx, "tcp", to.Addr)
	if err != nil {
		return nil, err
	}
	config := n.credentials.ClientConfig(pki.AnyNode)
	config.NextProtos = []string{spoutlog.ALPN}
	conn := tls.Client(fault.Conn(raw, fault.Data), config)
	if err := conn.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}
