package record

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"maps"
	"testing"

	"pgregory.net/rapid"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

func sample() Record {
	r, _ := Group(logmeta.Position{Offset: 7, Seq: 3}, []Entry{{Count: 2, Data: []byte("ab")}}, Cursors{"c": []byte("v")})
	return r
}

func TestTheFormatIsStable(t *testing.T) {
	const want = "0000002e" + "0101" + "0000000000000007" + "0000000000000003" + "0000000000000002" + "00000004" + "01630276" + "02026162"
	if got := hex.EncodeToString(sample()[4:]); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := rapid.SliceOfN(rapid.Byte(), 0, 300)
		entries := rapid.SliceOf(rapid.Custom(func(t *rapid.T) Entry {
			return Entry{Count: rapid.IntRange(1, 1<<20).Draw(t, "count"), Data: data.Draw(t, "data")}
		})).Draw(t, "entries")
		name := rapid.StringN(0, 1, -1)
		before := rapid.MapOf(name, data).Draw(t, "before")
		changes := rapid.MapOf(name, rapid.OneOf(data, rapid.Just[[]byte](nil))).Draw(t, "changes")
		start := logmeta.Position{Offset: 5, Seq: 2}
		group, err := Group(start, entries, changes)
		if err != nil {
			t.Fatal(err)
		}
		records, err := Split(append(Base(start, before), group...))
		if err != nil || len(records) != 2 {
			t.Fatalf("got %d records and %v", len(records), err)
		}

		next, i := start.Offset, 0
		for offset, e := range records[1].Entries() {
			if offset != next || e.Count != entries[i].Count || !bytes.Equal(e.Data, entries[i].Data) {
				t.Fatalf("entry %d is %v at %d", i, e, offset)
			}
			next, i = next+meta.Offset(e.Count), i+1
		}
		if i != len(entries) || records[1].End() != (logmeta.Position{Offset: next, Seq: 3}) {
			t.Fatalf("%d entries end at %v", i, records[1].End())
		}

		live, want := Cursors{"stale": {1}}, maps.Clone(before)
		records[0].Update(live)
		records[1].Update(live)
		maps.Copy(want, changes)
		maps.DeleteFunc(want, func(_ string, value []byte) bool { return value == nil })
		if !maps.EqualFunc(live, want, bytes.Equal) {
			t.Fatalf("cursors are %v, want %v", live, want)
		}
	})
}

func TestEveryFlipAndCutIsNoticed(t *testing.T) {
	r := sample()
	for bit := range 8 * len(r) {
		flipped := bytes.Clone(r)
		flipped[bit/8] ^= 1 << (bit % 8)
		if _, err := Split(flipped); err == nil {
			t.Errorf("bit %d went unnoticed", bit)
		}
		if _, err := Parse(r[:bit/8]); err == nil {
			t.Errorf("a cut at %d went unnoticed", bit/8)
		}
	}
}

func FuzzSplit(f *testing.F) {
	f.Add([]byte(sample()))
	f.Add([]byte(Base(logmeta.Origin(), Cursors{"a": {}})))
	f.Fuzz(func(t *testing.T, b []byte) {
		if b = bytes.Clone(b); len(b) >= headerSize { // Get past the checksum.
			binary.BigEndian.PutUint32(b, crc32.Checksum(b[4:], castagnoli))
		}
		records, _ := Split(b)
		for _, r := range records {
			r.Update(Cursors{})
			end := r.Start().Offset
			for _, e := range r.Entries() {
				end += meta.Offset(e.Count)
			}
			if end != r.End().Offset || r.End().Before(r.Start()) {
				t.Errorf("entries end at %d, and the record at %v", end, r.End())
			}
		}
	})
}
