package batch

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spate-stream/spate/internal/meta"
)

var anyRoot = rapid.Custom(func(t *rapid.T) Root {
	return Root{
		Spout:  meta.TaskID(rapid.IntRange(1, 2).Draw(t, "spout")),
		Try:    NewTry(3, rapid.Uint32Range(0, 1).Draw(t, "try"), false),
		Offset: meta.Offset(rapid.Uint64Range(0, 1<<40).Draw(t, "offset")),
	}
})

func TestAReaderSeesWhatABuilderWasGiven(t *testing.T) {
	type tuple struct {
		values  string
		edge    uint64
		anchors Anchors
	}
	rapid.Check(t, func(t *rapid.T) {
		var b Builder
		b.Reset()
		var want, got []tuple
		var anchors Anchors
		for range rapid.IntRange(0, 30).Draw(t, "tuples") {
			if rapid.Bool().Draw(t, "move") {
				anchors = Anchors{Time: meta.Time(rapid.Uint64().Draw(t, "time"))}
				for i, root := range rapid.SliceOfN(anyRoot, 0, 3).Draw(t, "roots") {
					if i == 0 {
						anchors.Root = root
					} else {
						anchors.More = append(anchors.More, root)
					}
				}
				b.Anchor(&anchors)
			}
			values := list(anyValue(1).Draw(t, "a"), anyValue(0).Draw(t, "b")).Str
			want = append(want, tuple{values, b.Add([]byte(values)), anchors})
		}
		r := NewReader(string(b.Body), b.Seed, 2)
		for r.Next() {
			got = append(got, tuple{r.Values, r.Edge, r.Anchors})
		}
		if r.Err() != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, %v; want %v", got, r.Err(), want)
		}
	})
}

func TestEdgeIDsDoNotCancel(t *testing.T) {
	for _, seed := range []uint64{0, 1, 1 << 63} {
		seen, xor := map[uint64]bool{0: true}, uint64(0)
		for i := range 100_000 { // A repeated prefix means that the ids in between cancel.
			if xor ^= nextEdge(&seed); seen[xor] {
				t.Fatalf("a run of ids up to number %d has an XOR of zero", i)
			}
			seen[xor] = true
		}
	}
}

func TestFramesSurviveEncoding(t *testing.T) {
	channel := Channel{Edge: 2, Sender: 300, Target: 4}
	for _, want := range []Message{{Channel: channel, Generation: 9, Seed: 1 << 60, Body: "body"}, {Channel: channel, Generation: 9, Mark: Watermark, Value: 1 << 63}} {
		if got, err := DecodeMessage(append(want.AppendHeader(nil), want.Body...)); err != nil || got != want {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
	credit := Credit{Channel: channel, Bytes: 70_000, Took: time.Hour}
	if got, err := DecodeCredit(AppendCredit(nil, credit)); err != nil || got != credit {
		t.Errorf("got %+v, %v", got, err)
	}
	failure := Failure{Root: Root{1, 2, 3}, ID: 1 << 63, Edge: NoEdge, Task: 5, Values: "v", Error: "e", Tries: 6, Successes: 7, Cause: Rejected, Time: 8}
	frame := AppendFailure(nil, &failure)
	if got, err := DecodeFailure(frame); err != nil || got != failure {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := DecodeFailure(frame[:len(frame)-1]); err == nil {
		t.Error("a truncated frame was taken")
	}
	rapid.Check(t, func(t *rapid.T) {
		var want []Ack
		for _, root := range rapid.SliceOfN(anyRoot, 1, 20).Draw(t, "roots") {
			root.Spout = 7
			want = append(want, Ack{root, rapid.Uint64().Draw(t, "xor")})
		}
		if got, err := DecodeAcks(nil, AppendAcks(nil, want)); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}

func TestChunksHaveAFixedFormat(t *testing.T) {
	chunk := AppendRecord(AppendRecord(nil, "", 0, []byte("\x01a")), "s", 3, []byte{0x81})
	if want := "\x01" + "\x00\x00\x02\x01a" + "\x01s\x03\x01\x81"; string(chunk) != want {
		t.Fatalf("got %q, want %q", chunk, want)
	}
	records, err := DecodeRecords(nil, chunk)
	if want := []Record{{[]byte{}, 0, []byte("\x01a")}, {[]byte("s"), 3, []byte{0x81}}}; err != nil || !reflect.DeepEqual(records, want) {
		t.Errorf("got %v, %v", records, err)
	}
	if _, err := DecodeRecords(nil, []byte{2}); err == nil {
		t.Error("a chunk of an unknown format was read")
	}
}

// FuzzFrames checks that no decoder panics, or makes more than it was given.
func FuzzFrames(f *testing.F) {
	f.Add(AppendAcks(nil, []Ack{{Root{1, 2, 3}, 4}}))
	f.Add(AppendFailure(nil, &Failure{Values: "v"}))
	f.Add(AppendRecord(nil, "s", 1, []byte{0x80}))
	f.Add([]byte{tagRoots, 0xff, 0xff, 0xff, 0xff, 0x7f, 1, 1, 1, 0x80})
	f.Fuzz(func(t *testing.T, frame []byte) {
		if len(frame) == 0 {
			return
		}
		m, _ := DecodeMessage(frame)
		acks, _ := DecodeAcks(nil, frame)
		failure, _ := DecodeFailure(frame)
		records, _ := DecodeRecords(nil, frame)
		_, _ = DecodeCredit(frame)
		tuples := 0
		for r := NewReader(string(frame), 0, 1); r.Next(); {
			tuples += 1 + len(r.Anchors.More)/len(frame)
		}
		if most := max(len(m.Body), len(acks), len(failure.Values), len(records), tuples); most > len(frame) {
			t.Fatalf("%d bytes gave %d items", len(frame), most)
		}
	})
}
