package node_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/node"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

const tallyKeys = 97

type tally struct {
	Count int64 `json:"count"`
	Sum   int64 `json:"sum"`
}

// tallier keeps the count and the sum of each key's ids in managed state.
func tallier() *topology.Topology {
	t := topology.New("tallier")
	events := t.Spout("events", topology.HTTP{}).Emits("key", "id")
	t.Bolt("tally", state.Keyed(func(v *tally, in *topology.Tuple, _ *topology.Emitter) error {
		v.Count, v.Sum = v.Count+1, v.Sum+in.Int("id")
		return nil
	})).ByFields(events, "key").Parallelism(3)
	return t
}

// tallyUpTo has the ids from one number up to another accepted, from one producer.
func (c *cluster) tallyUpTo(ctx context.Context, from, n int) error {
	var lines strings.Builder
	for id := from; id < n; id++ {
		fmt.Fprintf(&lines, "{\"key\":%d,\"id\":%d}\n", id%tallyKeys, id)
	}
	_, err := c.Send(ctx, "tallier", "events", client.Batch{Producer: "p", Seq: uint64(from), Records: []byte(lines.String())})
	return err
}

// expectTallies checks that the state reflects each accepted id once, and returns
// how many there are.
func (c *cluster) expectTallies() int {
	c.Helper()
	waited := must(c.Wait(c.ctx(), "tallier", patience/2))(c)
	if !waited.Done {
		c.Fatalf("wait gave %+v", waited)
	}
	var got, want [tallyKeys]tally
	for id := range int64(waited.Ledger.Accepted) {
		want[id%tallyKeys].Count++
		want[id%tallyKeys].Sum += id
	}
	must(c.Query(c.ctx(), "tallier", "tally", client.Query{}, func(data json.RawMessage) error {
		var row struct {
			Key int
			tally
		}
		err := json.Unmarshal(data, &row)
		got[row.Key] = row.tally
		return err
	}))(c)
	if got != want {
		c.Fatalf("after %d records the tallies are %v, want %v", waited.Ledger.Accepted, got, want)
	}
	return int(waited.Ledger.Accepted)
}

func TestStateIsExactAfterARestoreAndARecovery(t *testing.T) {
	t.Parallel()
	const step = 100
	old := trio(t)
	s := old.submission(1)
	s.Args, s.Graph = nil, must(tallier().Build())(t).Graph
	must(old.Submit(old.ctx(), s))(t)
	old.awaitReady()
	check(t, old.tallyUpTo(old.ctx(), 0, 10*step))
	old.expectTallies()

	// Records and checkpoints go on all through the backup.
	var accepted atomic.Int64
	accepted.Store(10 * step)
	sending, stop := context.WithCancel(old.ctx())
	defer stop()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for n := 10 * step; old.tallyUpTo(sending, n, n+step) == nil; n += step {
			accepted.Store(int64(n + step))
		}
	}()
	old.eventually("more is accepted", func() bool { return accepted.Load() > 20*step })
	before := int(accepted.Load())
	var file bytes.Buffer
	check(t, old.Backup(old.ctx(), &file))
	stop()
	<-stopped
	for _, name := range []string{"a", "b", "c"} {
		old.wipe(name)
	}

	c := trio(t)
	must(c.Restore(c.ctx(), bytes.NewReader(file.Bytes())))(t)
	restored := c.expectTallies()
	if restored < before {
		t.Fatalf("%d records were accepted before the backup, and %d are restored", before, restored)
	}
	check(t, c.tallyUpTo(c.ctx(), restored-step, restored+step))
	if n := c.expectTallies(); n != restored+step {
		t.Fatalf("after a producer's repeat there are %d records, want %d", n, restored+step)
	}

	c.replicasAgree("a", "b", "c")
	c.wipe("a")
	c.wipe("b")
	c.kill("c")
	c.adopt(must(node.Recover(c.specs["c"].Dir))(t))
	c.start("c")
	c.join("d", nil)
	c.awaitReady()
	check(t, c.tallyUpTo(c.ctx(), restored, restored+2*step))
	if n := c.expectTallies(); n != restored+2*step {
		t.Fatalf("after the recovery there are %d records, want %d", n, restored+2*step)
	}
}
