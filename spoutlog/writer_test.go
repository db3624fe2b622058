package spoutlog_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog"
)

func TestAppendsSurviveReopening(t *testing.T) {
	for copies := 1; copies <= 3; copies++ {
		t.Run(fmt.Sprint(copies, " copies"), func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 3, copies)
			s := c.source()
			s.verify(0)
			s.append(40, 100)
			s.verify(0)
			s.append(3, 1<<20)
			s.append(1, 9<<20)
			for _, n := range c.nodes {
				c.kill(n)
				c.start(n)
			}
			s.append(5, 3000)
			s.verify(0)
			s.verify(82)
			s.verify(s.end())
			c.awaitRepair()
		})
	}
}

func TestReadStartsAtAnyEntryOfAGroup(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1)
	s := c.source()
	s.append(1, 20)
	group := []spoutlog.Entry{{Count: 2, Data: entryData(1, 20)}, {Count: 2, Data: entryData(2, 0)}, {Count: 2, Data: entryData(3, 20)}}
	if err := s.w.Append(s.ctx, group, nil); err != nil {
		t.Fatal(err)
	}
	s.sizes = append(s.sizes, 20, 0, 20)
	for from := meta.Offset(0); from <= s.end(); from += 2 {
		s.verify(from)
	}
	c.trim(2)
	s.reopen()
	for from, want := range map[meta.Offset]string{0: "is trimmed", 5: "inside an entry", 9: "ends at offset 8"} {
		var got error
		for _, got = range s.w.Read(s.ctx, from) {
			break
		}
		if got == nil || !strings.Contains(got.Error(), want) {
			t.Errorf("reading from %d: got %v, want %q", from, got, want)
		}
	}
}

func TestBadAppendsAreRefusedAndHarmNothing(t *testing.T) {
	t.Parallel()
	s := newCluster(t, 1, 1).source()
	huge := make([]byte, spoutlog.MaxAppendBytes)
	for name, err := range map[string]error{
		"no records":   s.w.Append(s.ctx, []spoutlog.Entry{{Data: []byte("x")}}, nil),
		"huge entry":   s.w.Append(s.ctx, []spoutlog.Entry{{Count: 1, Data: huge}}, nil),
		"huge cursors": s.w.Append(s.ctx, nil, spoutlog.Cursors{"a": huge}),
	} {
		if err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
	s.append(1, 10)
	s.verify(0)
}

func TestCursorsSurviveTrimmingEverything(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	s := c.source()
	many := spoutlog.Cursors{"empty": {}}
	for i := range 30_000 {
		many[fmt.Sprint("producer-", i)] = fmt.Append(nil, i)
	}
	if err := s.tryAppend(10, many); err != nil {
		t.Fatal(err)
	}
	s.append(4, 1<<20)
	if err := s.tryAppend(0, spoutlog.Cursors{"producer-7": nil, "late": []byte("x")}); err != nil {
		t.Fatal(err)
	}
	c.trim(s.end())
	for _, n := range c.nodes {
		eventually(t, "only the cursors are left", func() bool { return n.usage() < 1<<20 })
		c.kill(n)
		c.start(n)
	}
	for range 5 {
		s.verify(s.end())
	}
	if n := len(c.layout().State.Segments); n != 2 {
		t.Errorf("idle restarts left %d segments, want the sealed one and the open one", n)
	}
}

func TestAReplacedWriterIsFenced(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	s := c.source()
	s.append(3, 100)
	old := s.w
	s.w = nil
	s.reopen()
	c.with(func() { c.down = true }) // It must learn from the keepers,
	for _, n := range c.nodes {      // and they must not forget.
		c.kill(n)
		c.start(n)
	}
	if err := old.Append(s.ctx, []spoutlog.Entry{{Count: 1, Data: []byte("stale")}}, nil); !errors.Is(err, spoutlog.ErrFenced) {
		t.Fatalf("the old writer got %v", err)
	}
	c.with(func() { c.down = false })
	s.append(3, 100)
	s.verify(0)
}

func TestOneNodeOfThreeStallsAndSaysWhy(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	s := c.source()
	c.kill(c.nodes[0])
	s.append(5, 100)
	c.kill(c.nodes[1])
	finish := s.appendUntilStalled(5, 100, "needs 2 of its keepers")
	c.start(c.nodes[0])
	finish()
	s.verify(0)
}

func TestAppendEndsWithItsContextOrClose(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1)
	s := c.source()
	c.nodes[0].frozen.Store(true)
	ctx, cancel := context.WithTimeout(s.ctx, 20*time.Millisecond)
	defer cancel()
	if err := s.w.Append(ctx, nil, spoutlog.Cursors{"a": nil}); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
	if err := s.tryAppends(1, 10); err == nil {
		t.Fatal("the writer went on after an append of unknown outcome")
	}

	w := c.writer()
	opened := make(chan error)
	go func() {
		_, _, err := w.Open(s.ctx)
		opened <- err
	}()
	eventually(t, "Open says what it waits for", func() bool { return strings.Contains(w.Stalled(), "n0: no answer") })
	w.Close()
	if err := <-opened; !errors.Is(err, spoutlog.ErrClosed) {
		t.Fatalf("got %v", err)
	}
}

func TestAFrozenKeeperHoldsNothingUpAndCatchesUp(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	s := c.source()
	s.append(2, 100)
	c.nodes[0].frozen.Store(true)
	s.verify(0)
	s.append(24, 1<<20) // more than the writer keeps for it

	// With no masters, the only way on is for it to get the rest from its peer.
	c.with(func() { c.down = true })
	c.kill(c.nodes[1])
	c.nodes[0].frozen.Store(false)
	s.append(2, 100)
	c.with(func() { c.down = false })
	s.verify(0)
}

func TestALaggingKeeperLeapsWhatWasTrimmed(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	s := c.source()
	s.append(2, 100)
	c.killUnnoticed(c.nodes[0])
	s.append(20, 1<<20)
	checkpoint := s.end()
	c.trim(checkpoint)
	for _, n := range c.nodes[1:] {
		eventually(t, "the others have trimmed", func() bool { return n.usage() < 1<<20 })
	}
	s.append(2, 100)
	c.with(func() { c.down = true })
	c.kill(c.nodes[1])
	c.start(c.nodes[0])
	s.append(2, 100)
	c.with(func() { c.down = false })
	s.verify(checkpoint)
}

func TestAFailedKeeperIsReplaced(t *testing.T) {
	for name, fail := range map[string]func(*cluster, *node){
		"dead":      (*cluster).kill,
		"unnoticed": (*cluster).killUnnoticed,
		"frozen":    func(_ *cluster, n *node) { n.frozen.Store(true) },
		"draining":  func(c *cluster, n *node) { c.with(func() { n.draining = true }) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 4, 3)
			s := c.source()
			s.append(5, 1000)
			victim := c.keepers()[0]
			fail(c, victim)
			eventually(t, "the log has left the node", func() bool {
				s.append(1, 100)
				return !slices.Contains(c.keepers(), victim)
			})
			c.kill(victim)
			c.with(func() { victim.listed = "" })
			c.awaitRepair()
			c.wipe(c.keepers()[0])
			s.verify(0)
		})
	}
}

func TestASlowKeeperIsReplaced(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 4, 3)
	s := c.source()
	slow := c.keepers()[0]
	slow.delay.Store(int64(600 * time.Millisecond)) // prompt enough to seem alive
	s.append(48, 1<<20)
	eventually(t, "the log has left the node", func() bool { return !slices.Contains(c.keepers(), slow) })
	s.verify(0)
}

func TestASegmentThatTheMastersForgotIsNotMistakenForANewOne(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	s := c.source()
	s.append(2, 100)
	remembered := c.layout().State
	s.reopen()
	if err := s.w.Append(s.ctx, []spoutlog.Entry{{Count: 2, Data: []byte("forgotten")}}, nil); err != nil {
		t.Fatal(err)
	}
	s.w.Close()
	c.with(func() { c.state = remembered })
	s.reopen()
	s.append(1, 100)
	s.verify(0)
}

func TestAppendsGoOnWhileAMoveIsInDoubt(t *testing.T) {
	t.Parallel()
	for _, crash := range []bool{false, true} {
		c := newCluster(t, 4, 3)
		s := c.source()
		c.with(func() { c.deaf = true })
		c.kill(c.keepers()[0])
		eventually(t, "the next segment is recorded", func() bool { return len(c.layout().State.Open()) == 2 })
		s.append(10, 100)
		if crash {
			s.w.Close()
		}
		c.with(func() { c.deaf = false })
		if !crash {
			c.awaitRepair()
			s.append(10, 100)
		}
		s.verify(0)
	}
}

func TestRecoveryCopiesOnlyTheMissingTail(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	s := c.source()
	behind := c.nodes[0]
	s.append(4, 1<<20)
	eventually(t, "all three have the start", func() bool { return behind.usage() > 4<<20 })
	c.killUnnoticed(behind)
	s.append(3, 1000)
	s.w.Close()
	c.killUnnoticed(c.nodes[1])
	c.start(behind)
	before := behind.received.Load()
	s.reopen()
	if got := behind.received.Load() - before; got > 1<<20 {
		t.Errorf("recovery sent %d bytes to a keeper that lacked 3000", got)
	}
	c.start(c.nodes[1])
	c.wipe(c.nodes[2])
	s.verify(0)
}

func TestRecoveryNeverTakesAWipedDiskForAnEmptyCopy(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	s := c.source()
	c.killUnnoticed(c.nodes[0])
	s.append(5, 100)
	s.w.Close()
	c.kill(c.nodes[1])
	c.wipe(c.nodes[2])
	c.start(c.nodes[0])

	w := c.writer()
	opened := make(chan error)
	go func() {
		_, _, err := w.Open(s.ctx)
		opened <- err
	}()
	eventually(t, "Open names the wiped disk", func() bool { return strings.Contains(w.Stalled(), "n2: its disk was wiped") })
	c.start(c.nodes[1])
	if err := <-opened; err != nil {
		t.Fatal(err)
	}
	w.Close()
	s.verify(0)
}

func TestASegmentOnTwoKeepersIsRecoveredFromEither(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	c.kill(c.nodes[2])
	s := c.source()
	s.append(5, 100)
	s.w.Close()
	c.kill(c.nodes[0])
	c.start(c.nodes[2])
	s.verify(0)
	c.wipe(c.nodes[1])
	s.verify(0)
}
