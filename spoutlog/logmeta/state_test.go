package logmeta_test

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// keepers names a node by each letter.
func keepers(names string) []logmeta.Keeper {
	var ks []logmeta.Keeper
	for _, name := range names {
		ks = append(ks, logmeta.Keeper{Node: meta.NodeName(name), Disk: "d"})
	}
	return ks
}

func at(offset meta.Offset) logmeta.Position {
	return logmeta.Position{Offset: offset, Seq: uint64(offset)}
}

// history leaves segment 1 sealed at 10 on bcd, 2 at 20 on ab, and 3 open on abd.
var history = []logmeta.Change{
	{Epoch: 1, Claim: "x"},
	{Epoch: 1, Open: &logmeta.Opening{Segment: 1, Keepers: keepers("abc")}},
	{Epoch: 2, Claim: "y"},
	{Epoch: 2, Seals: []logmeta.Seal{{Segment: 1, End: at(10), Holders: keepers("abc")}}, Open: &logmeta.Opening{Segment: 2, Keepers: keepers("abc")}},
	{Epoch: 2, Open: &logmeta.Opening{Segment: 3, Keepers: keepers("abd")}},
	{Epoch: 2, Seals: []logmeta.Seal{{Segment: 2, End: at(20), Holders: keepers("ab")}}},
	{Adopt: &logmeta.Adoption{Segment: 1, Keeper: keepers("d")[0], Replaces: keepers("ab")}},
}

func replay(t testing.TB) logmeta.State {
	var s logmeta.State
	for _, c := range history {
		var err error
		if s, err = s.Apply(c, 3); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func encode(s logmeta.State) []byte {
	data, _ := json.Marshal(s)
	return data
}

func TestLateRepeatsChangeNothing(t *testing.T) {
	s := replay(t)
	if got := s.Segments[0].Keepers; !slices.Equal(got, keepers("bcd")) {
		t.Errorf("adoption left %v", got)
	}
	for _, s := range []logmeta.State{s, s.Trim(25)} {
		for _, c := range history {
			if next, _ := s.Apply(c, 3); !bytes.Equal(encode(next), encode(s)) {
				t.Errorf("%+v gave %s", c, encode(next))
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	open := func(id logmeta.SegmentID, names string) logmeta.Change {
		return logmeta.Change{Epoch: 2, Open: &logmeta.Opening{Segment: id, Keepers: keepers(names)}}
	}
	for name, c := range map[string]struct {
		change logmeta.Change
		want   rpc.Code
	}{
		"an old owner":       {history[1], rpc.Replaced},
		"a rival claim":      {logmeta.Change{Epoch: 2, Claim: "z"}, rpc.Conflict},
		"an unclaimed epoch": {logmeta.Change{Epoch: 3}, rpc.Invalid},
		"another end":        {logmeta.Change{Epoch: 2, Seals: []logmeta.Seal{{Segment: 2, End: at(21)}}}, rpc.Invalid},
		"no holders":         {logmeta.Change{Epoch: 2, Seals: []logmeta.Seal{{Segment: 3, End: at(30)}}}, rpc.Invalid},
		"no quorum":          {open(4, "a"), rpc.Invalid},
		"one node twice":     {open(4, "aab"), rpc.Invalid},
		"adopting the open":  {logmeta.Change{Adopt: &logmeta.Adoption{Segment: 3, Keeper: keepers("c")[0]}}, rpc.Invalid},
	} {
		if _, err := replay(t).Apply(c.change, 3); rpc.CodeOf(err) != c.want {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
}

func TestTrimKeepsTheCursors(t *testing.T) {
	for offset, first := range map[meta.Offset]logmeta.SegmentID{9: 1, 10: 2, 20: 2, 21: 3} {
		s := replay(t).Trim(offset).Trim(0)
		if s.Segments[0].ID != first || s.End() != at(20) || s.Trimmed != offset {
			t.Errorf("a trim to %d left %s", offset, encode(s))
		}
	}
}

func TestSummaries(t *testing.T) {
	s, c := replay(t), logmeta.Cluster{Copies: 3}
	for _, k := range append(keepers("bcd"), logmeta.Keeper{Node: "a", Disk: "wiped"}) {
		c.Members = append(c.Members, logmeta.Member{Keeper: k})
	}
	if got, want := s.Health(c), (logmeta.Health{Segments: 3, Short: 2, AtRisk: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if on, depend := s.On("d"), s.DependsOn(c, "d"); len(on) != 2 || len(depend) != 1 || depend[0].ID != 3 {
		t.Errorf("d has %v, and %v depend on it", on, depend)
	}
}

func FuzzApply(f *testing.F) {
	for _, c := range history {
		data, _ := json.Marshal(c)
		f.Add(data)
	}
	f.Add([]byte(`{"epoch":2,"seals":[{"segment":3,"end":{"offset":30,"seq":30},"holders":[{"node":"a","disk":"d"}]}],"open":{"segment":4,"keepers":[]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var c logmeta.Change
		if json.Unmarshal(data, &c) != nil {
			return
		}
		s := replay(t)
		before := encode(s)
		next, err := s.Apply(c, 3)
		if !bytes.Equal(encode(s), before) || err != nil && !bytes.Equal(encode(next), before) {
			t.Fatalf("the old state changed, or a refused change (%v) took effect", err)
		}
		if again, _ := next.Apply(c, 3); !bytes.Equal(encode(again), encode(next)) {
			t.Errorf("a repeat gave %s after %s", encode(again), encode(next))
		}
		if next.End().Before(s.End()) || len(next.Open()) > 2 || slices.ContainsFunc(next.Open(), logmeta.Segment.Sealed) {
			t.Errorf("it gave %s", encode(next))
		}
	})
}
