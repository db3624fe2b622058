package state_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/statefile"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

func TestCheckpointsCostWhatChanged(t *testing.T) {
	const keys, rounds, changes = 50_000, 200, 10
	r := newRig(t, counter(), 1)
	for i := range keys {
		check(t, r.send(strconv.Itoa(i), "add", 1))
	}
	r.checkpoint()
	whole, most := r.store.written.Swap(0), 0
	for i := range rounds * changes {
		if check(t, r.send(strconv.Itoa(i*7), "add", 1)); i%changes == changes-1 {
			r.checkpoint()
			files, _ := r.files()
			most = max(most, len(files))
		}
	}
	if written := r.store.written.Load(); written > whole/2 || most > 50 {
		t.Errorf("%d small checkpoints of %d bytes of state wrote %d, and had up to %d files", rounds, whole, written, most)
	}
	r.store.read.Store(0)
	equal(t, r.query(statefile.Query{Key: []string{"7"}}), `{"key":"7","value":2}`)
	if read := r.store.read.Load(); read > whole/4 {
		t.Errorf("a query of one key read %d bytes of %d", read, whole)
	}
	r.restart(3)
	r.checkpoint()
	if top := r.query(statefile.Query{Top: "value", Limit: rounds*changes + 1}); !strings.HasSuffix(top[len(top)-2], ":2}") || !strings.HasSuffix(top[len(top)-1], ":1}") {
		t.Errorf("the changed keys end with %s", top[len(top)-2:])
	}
}

// bulky keeps as many bytes as it is told.
func bulky() state.Element[[]byte] {
	return state.Element[[]byte]{Execute: func(_ *state.Key, v *[]byte, in *topology.Tuple, out *topology.Emitter) error {
		out.Emit(topology.Int(len(*v)))
		*v = make([]byte, in.Int("arg"))
		return nil
	}}
}

func TestShortLivedKeysLeaveMemoryAndFilesLevel(t *testing.T) {
	const rounds, perRound, lifetime, size = 90, 1000, 3, 500
	e := bulky()
	e.ExpireAfter = lifetime * time.Second
	r := newRig(t, e.Keyed(), 1)
	var settled int64
	memory := func() int64 { return heapBytes() - r.store.written.Load() }
	for round := range rounds {
		r.advance(0, second(round))
		for i := range perRound {
			check(t, r.send(fmt.Sprint(round, strings.Repeat("-", 100), i), "", size))
		}
		r.checkpoint()
		r.take()
		r.times = nil
		// A merge that is under way is waited for once the files are four times the state, and 8 MiB.
		if _, bytes := r.files(); bytes > 5*lifetime*perRound*(size+130)+8<<20 {
			t.Fatalf("the files of round %d take %d bytes", round, bytes)
		}
		if round == rounds/3 {
			settled = memory()
		}
	}
	// A merge has memory of its own until it ends.
	for deadline := time.Now().Add(patience); memory() > settled+3<<20; {
		if time.Now().After(deadline) {
			t.Fatalf("memory grew by %d bytes", memory()-settled)
		}
	}
	r.advance(0, second(rounds+lifetime))
	r.checkpoint()
	if files, _ := r.files(); len(files) > 0 {
		t.Errorf("no key is left, but these files are: %v", files)
	}
}

func TestShardLargerThanAFile(t *testing.T) {
	const size = 5 << 20
	var keys []string
	for i := 0; len(keys) < 5; i++ {
		if key := strconv.Itoa(i); shardOf(key) == 700 {
			keys = append(keys, key)
		}
	}
	r := newRig(t, bulky().Keyed(), 1)
	for _, key := range keys {
		check(t, r.send(key, "", size))
	}
	r.checkpoint()
	if files, _ := r.files(); len(files) < 2 {
		t.Fatalf("the shard is in %v", files)
	}
	r.take()
	r.restart(3)
	for _, key := range keys {
		check(t, r.send(key, "", 1))
		equal(t, r.take(), strconv.Itoa(size))
		r.checkpoint()
	}
	r.checkpoint() // A merge counts from the checkpoint after the one that calls for it.
	if _, bytes := r.files(); bytes > 9<<20 {
		t.Errorf("five bytes of state take %d", bytes)
	}
}

func TestKeyTooLargeToStore(t *testing.T) {
	r := newRig(t, bulky().Keyed(), 1)
	check(t, r.send("huge", "", statefile.MaxRecord+1))
	check(t, r.tasks[0].Snapshot(1, func(flow.Saved) { t.Error("it was saved") }))
	if _, err := r.tasks[0].Work(); err == nil || !strings.Contains(err.Error(), `{"key":"huge"}: it has grown to 48 MiB`) {
		t.Errorf("got %v", err)
	}
}
