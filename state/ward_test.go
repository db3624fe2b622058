package state_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/local"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
	"github.com/spate-stream/spate/worker"
)

// natural stores no negative number.
type natural struct{ decimal }

func (n natural) Append(buf []byte, value *int) ([]byte, error) {
	if *value < 0 {
		return buf, errors.New("it is negative")
	}
	return n.decimal.Append(buf, value)
}

func naturalSums() topology.Bolt {
	return state.Element[int]{Codec: natural{decimal{"natural"}}, ViewFields: []string{"sum"},
		View: func(_ *state.Key, n *int, rows *state.Rows) { rows.Add(topology.Int(*n)) },
		Execute: func(_ *state.Key, n *int, in *topology.Tuple, _ *topology.Emitter) error {
			*n += int(in.Int("arg"))
			return nil
		},
	}.Keyed()
}

// failure takes a snapshot, and returns the error that ends it.
func (r *rig) failure(meanwhile func()) (err error) {
	check(r.t, r.tasks[0].Snapshot(0, func(flow.Saved) { r.t.Errorf("the snapshot was saved") }))
	meanwhile()
	for more := true; more && err == nil; {
		more, err = r.tasks[0].Work()
	}
	if err == nil {
		r.t.Fatalf("the snapshot did not fail")
	}
	return err
}

func TestAValueThatCannotBeStoredFailsItsSnapshotAndThenItsTuple(t *testing.T) {
	r := newRig(t, naturalSums(), 1)
	check(t, r.send("k", "", -1))
	if err := r.failure(func() { check(t, r.send("k", "innocent", 5)) }); err.Error() != `store the key {"key":"k"}: it is negative` {
		t.Fatal(err)
	}
	r.restart(1)
	check(t, r.send("k", "", 0))
	if err := r.send("k", "", -1); err == nil {
		t.Fatal("the tuple that spoils the value did not fail")
	}
}

func TestATupleThatSpoilsAValueBecomesADeadLetter(t *testing.T) {
	args := []int{1, -100, 2}
	topo := topology.New("test")
	in := topo.Spout("in", topology.Seekable(func(_ context.Context, out *topology.Source) (err error) {
		for i := len(out.Cursor()); i < len(args) && err == nil; i++ {
			err = out.At(make([]byte, i+1)).Emit(topology.String("k"), topology.Int(args[i]))
		}
		return err
	})).Emits("key", "arg")
	topo.Bolt("sums", naturalSums()).ByFields(in, "key")
	program, err := topo.Build()
	check(t, err)
	var got []string
	cfg, masters := local.Config(program, slog.New(slog.DiscardHandler), func(l meta.Letter) { got = append(got, string(l.Tuple)) })
	cfg.FailFast = false // As in a cluster.
	ctx, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	w := worker.New(ctx, cfg)
	go func() {
		select {
		case <-w.Finished():
			stop()
		case <-ctx.Done():
		}
	}()
	check(t, w.Run())
	check(t, masters.Query(t.Context(), program.Graph.Component("sums"), all, func(row []byte) error {
		got = append(got, string(row))
		return nil
	}))
	check(t, masters.Close())
	equal(t, got, `{"key":"k","arg":-100}`, `{"key":"k","sum":3}`)
}

func TestAKeyThatGrowsTooLargeRejectsTuplesUntilItHasRoom(t *testing.T) {
	r := newRig(t, state.Element[[]byte]{Execute: func(_ *state.Key, v *[]byte, in *topology.Tuple, _ *topology.Emitter) error {
		*v = make([]byte, len(*v)+int(in.Int("arg"))<<20)
		return nil
	}}.Keyed(), 1)
	full := func(key string) bool {
		_, rejected := errors.AsType[*topology.Rejection](r.send(key, "", 0))
		return rejected
	}
	check(t, r.send("old", "", 25))
	r.checkpoint()
	for _, key := range []string{"old", "new"} {
		check(t, r.send(key, "", 49))
		if err := r.failure(func() {}); !strings.Contains(err.Error(), "at most 48 MiB") {
			t.Fatal(err)
		}
		r.restart(1)
	}
	if !full("old") || !full("new") || full("other") {
		t.Fatal("the wrong keys are full")
	}
	if r.checkpoint(); !full("old") || full("new") {
		t.Fatal("the wrong keys are full after a commit")
	}
}
