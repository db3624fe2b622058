package protocol_test

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/internal/protocol"
	"github.com/spate-stream/spate/spoutlog/internal/record"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

var simLog = meta.LogID{Topology: "t", Task: "s/0"}

// keepers names a node by each letter.
func keepers(names string) []logmeta.Keeper {
	var ks []logmeta.Keeper
	for _, name := range names {
		ks = append(ks, logmeta.Keeper{Node: meta.NodeName(name), Disk: "d"})
	}
	return ks
}

func cluster(steady, draining string) logmeta.Cluster {
	c := logmeta.Cluster{Copies: 3}
	for i, k := range keepers(steady + draining) {
		c.Members = append(c.Members, logmeta.Member{Keeper: k, Draining: i >= len(steady)})
	}
	return c
}

func TestChoose(t *testing.T) {
	for name, c := range map[string]struct{ steady, draining, well, sick, spares, want string }{
		"all is well":             {steady: "abcd", well: "abc", spares: "d", want: "abc"},
		"a spare for the sick":    {steady: "abcd", well: "ab", sick: "c", spares: "d", want: "abd"},
		"the sick may recover":    {steady: "abc", well: "ab", sick: "c", want: "abc"},
		"the dead are dropped":    {steady: "ab", well: "ab", sick: "c", want: "ab"},
		"gossip may be wrong":     {steady: "ab", well: "abc", want: "abc"},
		"a drain leaves two":      {steady: "ab", draining: "c", well: "abc", want: "ab"},
		"a drain keeps a quorum":  {steady: "a", draining: "c", well: "ac", sick: "b", want: "ac"},
		"one node is not enough":  {steady: "a", well: "a", sick: "bc"},
		"a third node comes back": {steady: "abc", well: "ab", spares: "c", want: "abc"},
	} {
		got := protocol.Choose(simLog, cluster(c.steady, c.draining), keepers(c.well), keepers(c.sick), keepers(c.spares))
		if !slices.Equal(got, keepers(c.want)) {
			t.Errorf("%s: got %v, want %q", name, got, c.want)
		}
	}
}

func TestLogsSpreadOverNodes(t *testing.T) {
	first := map[meta.NodeName]int{}
	for i := range 1000 {
		first[protocol.Rank(meta.LogID{Topology: "t", Task: meta.NameTask("s", i)}, cluster("abcde", "f").Members)[0].Node]++
	}
	for _, k := range keepers("abcde") {
		if n := first[k.Node]; n < 150 || n > 250 {
			t.Errorf("uneven: %v", first)
		}
	}
}

func TestASilentKeeperCostsAtMostTheWindow(t *testing.T) {
	segment := logmeta.Segment{Keepers: keepers("abc")}
	s := protocol.Rules{}.NewStream(segment, 3, record.Base(logmeta.Origin(), nil), protocol.Window{Bytes: 10_000, Records: 100})
	var ends []logmeta.Position
	for range 50 {
		g, _ := record.Group(s.Accepted(), []record.Entry{{Count: 1, Data: make([]byte, 1000)}}, nil)
		s.Push(g)
		if s.Synced(0, g.End()); s.Accepted() == g.End() {
			t.Fatal("one copy was enough")
		}
		s.Synced(1, g.End())
		ends = append(ends, s.Accepted())
	}
	s.Synced(2, ends[39])
	if _, behind := s.Next(2); !behind {
		t.Error("the stream still holds ten records of over 1,000 bytes")
	}
	s.Synced(2, ends[44])
	if records, _ := s.Next(2); len(records) != 5 {
		t.Errorf("a keeper that lacks 5 records is sent %d", len(records))
	}
	s.Absent(2)
	if _, behind := s.Next(2); !behind {
		t.Error("the stream holds records for an absent keeper")
	}
}

func TestRecoveryWaitsForNoMoreThanItMust(t *testing.T) {
	long, short := logmeta.Position{Offset: 9, Seq: 4}, logmeta.Position{Offset: 5, Seq: 3}
	start := func(names string) (*protocol.Recovery, []protocol.Step) {
		state := logmeta.State{Segments: []logmeta.Segment{{ID: 1, Keepers: keepers(names)}}}
		r := protocol.NewRecovery(simLog, logmeta.Layout{Cluster: cluster("abc", ""), State: state})
		return r, r.Next()
	}
	expect := func(r *protocol.Recovery, holders string) {
		t.Helper()
		if seals, _ := r.Seals(); !reflect.DeepEqual(seals, []logmeta.Seal{{Segment: 1, End: long, Holders: keepers(holders)}}) {
			t.Errorf("got %v, want the longer tail on %q", seals, holders)
		}
	}

	r, fences := start("abc")
	r.Done(fences[0], protocol.Reply{Disk: "d", Tail: short}, nil)
	r.Done(fences[1], protocol.Reply{Disk: "d", Tail: long}, nil)
	if steps := r.Next(); len(steps) != 1 || steps[0].Keeper.Node != "a" {
		t.Fatalf("got %v, want a copy to a", steps)
	}
	r.Done(fences[2], protocol.Reply{Disk: "d", Tail: long}, nil)
	expect(r, "bc") // The late answer made the copy needless.

	r, fences = start("ab")
	r.Done(fences[0], protocol.Reply{Disk: "d", Tail: long}, nil)
	if steps := r.Next(); len(steps) > 0 {
		t.Fatalf("it copies the whole segment before b could answer: %v", steps)
	}
	r.Done(fences[1], protocol.Reply{}, errors.New("refused"))
	r.Done(r.Next()[0], protocol.Reply{Disk: "d", Tail: long}, nil)
	expect(r, "ac")
}

func FuzzFrame(f *testing.F) {
	var seed bytes.Buffer
	if err := protocol.WriteFrame(&seed, protocol.Request{Op: protocol.OpWrite, Log: simLog}, []record.Record{record.Base(logmeta.Origin(), nil)}); err != nil {
		f.Fatal(err)
	}
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		checkFrame[protocol.Request](t, data)
		checkFrame[protocol.Reply](t, data)
	})
}

// checkFrame requires that whatever decodes also survives a round trip.
func checkFrame[M protocol.Request | protocol.Reply](t *testing.T, data []byte) {
	decode := func(data []byte) (M, []record.Record, error) {
		r := bytes.NewReader(data)
		message, size, err := protocol.ReadHeader[M](r)
		if err != nil || size > r.Len() {
			return message, nil, fmt.Errorf("header, or a body of %d bytes: %w", size, err)
		}
		records, err := protocol.ReadRecords(r, make([]byte, size))
		return message, records, err
	}
	message, records, err := decode(data)
	if err != nil || len(data) > 2<<10 { // Escaping could take a longer header past its limit.
		return
	}
	var b bytes.Buffer
	if err := protocol.WriteFrame(&b, message, records); err != nil {
		t.Fatal(err)
	}
	again, same, err := decode(b.Bytes())
	if err != nil || !reflect.DeepEqual(again, message) || !reflect.DeepEqual(same, records) {
		t.Errorf("%+v came back as %+v, %v", message, again, err)
	}
}
