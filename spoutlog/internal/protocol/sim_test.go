// The simulation runs in one goroutine, so the race detector would only slow it.

//go:build !race

package protocol_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/spoutlog/internal/protocol"
	"github.com/spate-stream/spate/spoutlog/internal/record"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

var (
	seeds     = flag.Uint64("seeds", 3000, "how many runs to simulate")
	firstSeed = flag.Uint64("first-seed", 0, "the seed of the first run")
)

var (
	errLost  = errors.New("an accepted append is lost")
	errWrong = errors.New("the log is wrong")
	errStuck = errors.New("no progress once healed")
)

// An oracle knows the one true log: what was confirmed, or recovered and so read.
type oracle struct {
	truth     []record.Record // the one with Seq n is at n-1
	proposed  map[string]bool
	sealedBy  logmeta.Epoch // the last owner to finish its recovery
	sealedAt  logmeta.Position
	seen      map[string]int
	violation error
}

func (o *oracle) violate(kind error, format string, args ...any) {
	if o.violation == nil {
		o.violation = fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...))
	}
}

func (o *oracle) end() logmeta.Position {
	if len(o.truth) == 0 {
		return logmeta.Origin()
	}
	return o.truth[len(o.truth)-1].End()
}

func (o *oracle) cursorsAt(p logmeta.Position) record.Cursors {
	live := record.Cursors{}
	for _, r := range o.truth[:p.Seq-1] {
		r.Update(live)
	}
	return live
}

func (o *oracle) checkRecord(r record.Record) {
	switch i := int(r.Start().Seq - 1); {
	case !o.proposed[string(r)]:
		o.violate(errWrong, "nobody appended the record at %v", r.Start())
	case r.Start() == o.end():
		o.truth = append(o.truth, r)
	case i >= len(o.truth):
		o.violate(errWrong, "there is a gap before %v", r.Start())
	case !bytes.Equal(o.truth[i], r):
		o.violate(errLost, "there are two records at %v", r.Start())
	}
}

func (o *oracle) checkConfirmed(epoch logmeta.Epoch, r record.Record) {
	o.seen["confirmed"]++
	if epoch < o.sealedBy && o.end().Before(r.End()) {
		o.violate(errLost, "epoch %d confirmed %v after epoch %d sealed the log at %v", epoch, r.End(), o.sealedBy, o.sealedAt)
	}
	o.checkRecord(r)
}

// checkChange looks at the disks after the masters have applied a change.
func (w *world) checkChange(before logmeta.State, c logmeta.Change, err error) {
	if rpc.CodeOf(err) == rpc.Invalid {
		w.violate(errWrong, "the masters refused a change: %v", err)
	}
	if err != nil {
		return
	}
	if again, err := w.state.Apply(c, w.copies); err != nil || !reflect.DeepEqual(again, w.state) {
		w.violate(errWrong, "repeating %+v changed the state, or gave %v", c, err)
	}
	if c.Open != nil && c.Open.Segment > before.Last && c.Epoch > w.sealedBy {
		w.seen[fmt.Sprint("recovered ", len(c.Seals), " segments")]++
		w.sealedBy, w.sealedAt = c.Epoch, w.state.End()
		if w.sealedAt.Before(w.end()) {
			w.violate(errLost, "the log was sealed at %v, before %v", w.sealedAt, w.end())
		} else if w.end().Before(w.sealedAt) {
			w.seen["kept an unconfirmed append"]++
		}
	}
	for _, g := range w.state.Sealed() {
		w.checkSegment(g)
	}
}

// checkSegment requires a readable copy, and the same on every listed disk.
func (w *world) checkSegment(g logmeta.Segment) {
	whole := 0
	for _, k := range w.keepers {
		records := k.copies[g.ID].records
		live, complete := record.Cursors{}, false
		for _, r := range records {
			if g.End.Before(r.End()) {
				break
			}
			if !r.IsBase() {
				w.checkRecord(r)
			}
			r.Update(live)
			complete = r.End() == g.End
		}
		switch {
		case w.violation != nil:
			return
		case complete && !maps.EqualFunc(live, w.cursorsAt(g.End), bytes.Equal):
			w.violate(errWrong, "%s has the wrong cursors at %v", k.node, g.End)
		case complete:
			whole++
		default:
			for _, listed := range g.Keepers {
				if listed.Disk == k.disk {
					w.violate(errLost, "%s is listed for segment %d, and lacks some of it", k.node, g.ID)
				}
			}
		}
	}
	if whole == 0 {
		w.violate(errLost, "segment %d has no whole copy", g.ID)
	}
}

// simulate runs storms of faults, each followed by a calm in which a new writer
// must append and every copy must be made again. A storm destroys fewer disks
// than a quorum; anything else may happen to any number of nodes.
func simulate(seed uint64, rules protocol.Rules, noSync bool, seen map[string]int) error {
	w := &world{rand: rand.New(rand.NewPCG(seed, 0)), rules: rules, noSync: noSync, oracle: oracle{proposed: map[string]bool{}, seen: seen}}
	w.copies = []int{1, 2, 3, 3, 3, 3, 3, 5}[w.rand.IntN(8)]
	for i := range w.copies + w.rand.IntN(3) {
		k := &simKeeper{world: w, node: meta.NodeName(fmt.Sprint("n", i)), up: true}
		k.wipe()
		w.keepers = append(w.keepers, k)
	}
	w.gossip()
	writers := []*simWriter{w.startWriter()}
	for range 2 {
		w.calm = false
		for losses, steps := logmeta.Quorum(w.copies)-1, 0; steps < 40; steps++ {
			k, writer := w.keepers[w.rand.IntN(len(w.keepers))], writers[w.rand.IntN(len(writers))]
			switch n := w.rand.IntN(20); {
			case n < 2:
				writers = append(writers[max(0, len(writers)-2):], w.startWriter())
			case n < 3:
				writer.dead = true
			case n < 6:
				writers[len(writers)-1].regroup()
				writer.regroup()
			case n < 8:
				k.crash(true)
			case n < 9 && losses > 0:
				losses--
				if w.rand.IntN(2) == 0 {
					k.damage()
				} else if k.wipe(); w.rand.IntN(2) == 0 {
					w.state = w.state.WriteOff(k.node)
				}
			case n < 11:
				w.state = w.state.Trim(w.end().Offset - min(w.end().Offset, meta.Offset(w.rand.IntN(2)*w.rand.IntN(8))))
			case n < 14:
				k.trim(w.state)
			case n < 16:
				k.repair()
			default:
				w.gossip()
			}
			w.idle(w.rand.IntN(timeout))
		}
		writers = []*simWriter{w.heal()}
	}
	return w.violation
}

func (w *world) idle(ticks int) {
	over := false
	w.after(ticks, func() { over = true })
	w.runUntil(ticks+1, func() bool { return over })
}

func (w *world) heal() *simWriter {
	w.calm = true
	for _, k := range w.keepers {
		k.up = true
	}
	w.gossip()
	writer := w.startWriter()
	for range 100 {
		if writer.dead { // A claim that was on its way came later.
			writer = w.startWriter()
		}
		for _, k := range w.keepers {
			k.repair()
		}
		w.idle(timeout)
		if writer.confirmed > 0 && w.state.Health(w.cluster()).Short == 0 {
			return writer
		}
	}
	w.violate(errStuck, "%+v", w.state)
	return writer
}

func TestSimulation(t *testing.T) {
	seen := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		if err := simulate(seed, protocol.Rules{}, false, seen); err != nil {
			t.Fatalf("%v\nrepeat it with -first-seed %d -seeds 1", err, seed)
		}
	}
	t.Log(seen)
	for _, event := range []string{"confirmed", "fenced", "topped up", "caught up", "kept an unconfirmed append", "recovered 1 segments", "recovered 2 segments"} {
		if *seeds >= 100 && seen[event] == 0 {
			t.Errorf("no run reached %q", event)
		}
	}
}

func TestSimulationLosesAppendsWithoutEachSafeguard(t *testing.T) {
	for name, broken := range map[string]struct {
		rules  protocol.Rules
		noSync bool
	}{
		"fencing": {rules: protocol.Rules{NoFencing: true}},
		"quorum":  {rules: protocol.Rules{NoQuorum: true}},
		"sync":    {noSync: true},
	} {
		const runs = 100
		lost := 0
		for seed := range uint64(runs) {
			if errors.Is(simulate(seed, broken.rules, broken.noSync, map[string]int{}), errLost) {
				lost++
			}
		}
		t.Logf("without %s, %d of %d runs lost an append", name, lost, runs)
		if lost == 0 {
			t.Errorf("the simulation does not notice the lack of %s", name)
		}
	}
}
