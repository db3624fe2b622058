package transport

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/quic-go/quic-go"
)

const (
	// MaxFrame bounds a frame. On the stream each is a uvarint length and its bytes.
	MaxFrame = 16 << 20
	// maxQueue bounds the bytes that wait to be written, but for one frame.
	maxQueue = 2 << 20
)

// ErrClosed means that the connection has ended. Frames sent on it may be lost.
var ErrClosed = errors.New("the connection is closed")

// A Conn carries frames to and from one peer. It must be closed.
type Conn struct {
	quic *quic.Conn
	// written is closed when the writing goroutine has ended.
	written chan struct{}

	mu           sync.Mutex
	room, queued sync.Cond
	queue        []byte
	closed       bool

	// Only Receive uses these.
	reader *bufio.Reader
	frame  []byte
}

func newConn(conn *quic.Conn) *Conn {
	c := &Conn{quic: conn, written: make(chan struct{})}
	c.room.L, c.queued.L = &c.mu, &c.mu
	context.AfterFunc(conn.Context(), c.markClosed)
	go c.write()
	return c
}

func (c *Conn) markClosed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.room.Broadcast()
	c.queued.Broadcast()
}

// Send queues a copy of the frame that is head followed by body, which is not
// empty. It blocks while the queue is full. Any goroutine may call it.
func (c *Conn) Send(head, body []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queue) >= maxQueue && !c.closed {
		c.room.Wait()
	}
	if c.closed {
		return ErrClosed
	}
	c.queue = append(append(binary.AppendUvarint(c.queue, uint64(len(head)+len(body))), head...), body...)
	c.queued.Signal()
	return nil
}

// write sends all that has queued in one call, so small frames share packets.
func (c *Conn) write() {
	defer close(c.written)
	stream, err := c.quic.OpenUniStream()
	for buf := []byte(nil); err == nil; {
		if buf = c.swap(buf); buf == nil {
			return
		}
		_, err = stream.Write(buf)
	}
	_ = c.quic.CloseWithError(0, "") // It never fails.
}

// swap waits for frames and trades them for an emptied buffer. It returns nil
// once the connection is closed.
func (c *Conn) swap(spare []byte) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queue) == 0 && !c.closed {
		c.queued.Wait()
	}
	if c.closed {
		return nil
	}
	full := c.queue
	c.queue = shrink(spare)
	c.room.Broadcast()
	return full
}

// shrink empties a buffer, and lets go of one that a huge frame has grown.
func shrink(buf []byte) []byte {
	if cap(buf) > 2*maxQueue {
		return nil
	}
	return buf[:0]
}

// Receive returns the next frame, which is valid until the next call. One
// goroutine calls it at a time.
func (c *Conn) Receive() ([]byte, error) {
	if c.reader == nil {
		stream, err := c.quic.AcceptUniStream(context.Background())
		if err != nil {
			return nil, err
		}
		c.reader = bufio.NewReaderSize(stream, 16<<10)
	}
	size, err := binary.ReadUvarint(c.reader)
	if err != nil {
		return nil, err
	}
	if size == 0 || size > MaxFrame {
		return nil, fmt.Errorf("the peer sent a frame of %d bytes", size)
	}
	c.frame = slices.Grow(shrink(c.frame), int(size))[:size]
	_, err = io.ReadFull(c.reader, c.frame)
	return c.frame, err
}

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.quic.Context().Done() }

// Close tells the peer why the connection ends, and drops what is unsent. No Send
// succeeds after it.
func (c *Conn) Close(reason string) {
	c.markClosed()
	_ = c.quic.CloseWithError(0, reason) // It never fails.
	<-c.written
}
