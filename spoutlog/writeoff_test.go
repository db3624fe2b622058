package spoutlog_test

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/spate-stream/spate/spoutlog"
)

// loseTwo destroys the first two nodes, and adds an empty one in place of the first.
func (c *cluster) loseTwo() {
	c.kill(c.nodes[1])
	c.wipe(c.nodes[0])
}

func (c *cluster) writeOffTwo() {
	c.with(func() { c.state = c.state.WriteOff(c.nodes[0].name).WriteOff(c.nodes[1].name) })
}

func TestAWriteOffLetsRecoveryGoOnFromOneCopy(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	s := c.source()
	c.killUnnoticed(c.nodes[1]) // So the survivor has every append.
	s.append(5, 100)
	s.w.Close()
	c.loseTwo()

	w := c.writer()
	opened := make(chan error)
	go func() {
		_, _, err := w.Open(s.ctx)
		opened <- err
	}()
	eventually(t, "Open waits", func() bool { return strings.Contains(w.Stalled(), "its disk was wiped") })
	c.writeOffTwo()
	if err := <-opened; err != nil {
		t.Fatal(err)
	}
	w.Close()
	s.verify(0)
}

func TestAWrittenOffLogResumesAtItsCheckpoint(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	s := c.source()
	c.killUnnoticed(c.nodes[1])
	s.append(2, 100)
	survivorsCursors := maps.Clone(s.cursors)
	c.start(c.nodes[1])
	c.killUnnoticed(c.nodes[2])
	s.append(3, 100)
	s.w.Close()
	checkpoint := s.end()
	c.trim(checkpoint)
	c.loseTwo()
	c.start(c.nodes[2])
	c.writeOffTwo()

	s.cursors = survivorsCursors
	s.reopen()
	s.append(2, 100)
	s.verify(checkpoint)
}

func TestReadReportsRecordsThatWereWrittenOff(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	c.kill(c.nodes[2])
	s := c.source()
	s.append(3, 100)
	s.reopen()
	s.w.Close()
	c.loseTwo()
	c.start(c.nodes[2])
	c.writeOffTwo()

	clear(s.cursors)
	s.reopen()
	s.append(1, 100)
	s.reopen()
	var lost []spoutlog.LostError
	read := 0
	for e, err := range s.w.Read(s.ctx, 2) {
		if gap, ok := errors.AsType[*spoutlog.LostError](err); ok {
			lost = append(lost, *gap)
		} else if err != nil {
			t.Fatal(err)
		}
		read += e.Count
	}
	if len(lost) != 1 || lost[0] != (spoutlog.LostError{From: 2, To: 6}) || read != 2 {
		t.Errorf("it lost %v and read %d records; want 2 to 6, and 2", lost, read)
	}
}
