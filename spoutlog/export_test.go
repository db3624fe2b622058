package spoutlog_test

import (
	"errors"
	"io"
	"maps"
	"strings"
	"testing"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

func (c *cluster) config() spoutlog.WriterConfig {
	return spoutlog.WriterConfig{Log: testLog, Masters: c, Dial: c.dial}
}

func (c *cluster) hold(held bool) { c.with(func() { c.state = c.state.Hold(held) }) }

// importAt starts the cluster's log at an offset, and fills it with chunks.
func (c *cluster) importAt(offset meta.Offset, chunks [][]byte) error {
	c.with(func() { c.state = logmeta.State{Start: logmeta.Position{Offset: offset, Seq: 1}, Trimmed: offset} })
	return spoutlog.Import(c.t.Context(), c.config(), func() (chunk []byte, err error) {
		if len(chunks) == 0 {
			return nil, io.ErrUnexpectedEOF
		}
		chunk, chunks = chunks[0], chunks[1:]
		return chunk, nil
	})
}

func TestAnExportIsOfOneMomentWhileTheLogGoesOn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	c.with(func() { c.limit = 64 << 20 })
	s := c.source()
	s.append(4, 600<<10)
	s.reopen()
	s.append(4, 600<<10)
	const checkpoint = 4
	c.trim(checkpoint)
	c.hold(true)
	c.killUnnoticed(c.nodes[0])
	sizes, cursors := s.sizes, maps.Clone(s.cursors)

	var chunks [][]byte
	err := spoutlog.Export(s.ctx, c.config(), checkpoint, func(chunk []byte) error {
		chunks = append(chunks, chunk)
		s.append(1, 100)
		c.trim(s.end())
		c.publish()
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if c.hold(false); c.layout().State.Trimmed != s.end() || len(c.layout().State.Sealed()) > 1 {
		t.Errorf("after the hold, the log is %+v", c.layout().State)
	}

	other := newCluster(t, 3, 3)
	if err := other.importAt(checkpoint, chunks); err != nil {
		t.Fatal(err)
	}
	(&source{t: t, writer: other.writer, ctx: s.ctx, sizes: sizes, cursors: cursors}).verify(checkpoint)

	if err := newCluster(t, 1, 1).importAt(checkpoint, chunks[1:]); err == nil || !strings.Contains(err.Error(), "are followed by") {
		t.Errorf("an import with a gap gave %v", err)
	}
	if err := newCluster(t, 1, 1).importAt(checkpoint, chunks[:1]); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("an import that was cut short gave %v", err)
	}
}

func TestAnExportFindsWhatOneKeeperLacks(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	s := c.source()
	c.killUnnoticed(c.nodes[0])
	s.append(3, 100)
	s.w.Close()
	c.start(c.nodes[0])
	c.killUnnoticed(c.nodes[1])
	c.nodes[2].delay.Store(50e6)

	var chunks [][]byte
	err := spoutlog.Export(s.ctx, c.config(), 0, func(chunk []byte) error {
		chunks = append(chunks, chunk)
		return nil
	})
	other := newCluster(t, 1, 1)
	if err := errors.Join(err, other.importAt(0, chunks)); err != nil {
		t.Fatal(err)
	}
	s.writer = other.writer
	s.verify(0)
}
