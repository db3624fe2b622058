package statecodec_test

import (
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/statecodec"
	"github.com/spate-stream/spate/topology"
)

type base struct{ ID uint64 }

// stamped has the methods of its time, which know nothing of Note.
type stamped struct {
	time.Time
	Note string
}

type everything struct {
	base
	On      bool `json:"on,omitempty"`
	Small   int8
	Ratio   float32
	Text    string
	Data    []byte
	Digest  [2]byte
	Pair    [2]int
	Lists   [][]string
	Set     map[int]struct{}
	Next    *base
	Stamped stamped
	Value   topology.Value
	Addr    netip.Addr
	Big     *big.Int
	Cache   func() `state:"-"`
}

var full = everything{
	base: base{math.MaxUint64}, On: true, Small: -5, Ratio: 0.5, Text: "a\xffb", Data: []byte{}, Digest: [2]byte{1, 2}, Pair: [2]int{3, 4},
	Lists: [][]string{nil, {}, {"x"}}, Set: map[int]struct{}{7: {}}, Next: &base{1},
	Stamped: stamped{time.Date(2025, 1, 2, 3, 4, 5, 6, time.FixedZone("", 3600)), "note"},
	Value:   topology.List(topology.Int(1), topology.String("two")), Addr: netip.MustParseAddr("127.0.0.1"), Big: big.NewInt(12),
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestValuesComeBackTheSame(t *testing.T) {
	codec := must(statecodec.For[everything]())
	decode := must(codec.Decoder(codec.Shape()))
	for _, want := range []everything{{}, full, {Set: map[int]struct{}{}}} {
		data := string(must(codec.Append(nil, &want)))
		var got everything
		if err := decode(data, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
		if statecodec.Detacher[everything]()(&got); !reflect.DeepEqual(got, want) {
			t.Errorf("detached, it is %+v; want %+v", got, want)
		}
		for n := range len(data) {
			if decode(data[:n], new(everything)) == nil {
				t.Errorf("the first %d bytes were taken for a value", n)
			}
		}
	}
}

func TestShapeAloneShowsAValue(t *testing.T) {
	codec := must(statecodec.For[everything]())
	row := must(codec.Shape().AppendRow(nil, string(must(codec.Append(nil, &full)))))
	const want = `{"base":{"ID":18446744073709551615},"on":true,"Small":-5,"Ratio":0.5,"Text":"a` + "\ufffd" + `b","Data":"","Digest":"AQI=","Pair":[3,4],` +
		`"Lists":[[],[],["x"]],"Set":{"7":{}},"Next":{"ID":1},"Stamped":{"Note":"note","Time":"2025-01-02T02:04:05.000000006Z"},` +
		`"Value":[1,"two"],"Addr":"fwAAAQ==","Big":"12"}`
	if got := string(batch.AppendObject(nil, codec.Shape().Columns(), string(row))); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestTypesThatWouldLoseSomething(t *testing.T) {
	type tree struct{ Children []tree }
	type lossy struct {
		Hidden map[string]struct{ n int }
		Call   func()
		Queue  chan int
		Any    []any
		Tree   tree
		First  int `json:"Second"`
		Second int
	}
	_, err := statecodec.For[lossy]()
	for _, want := range []string{
		"Hidden[].n is not exported", "Call is of kind func", "Queue is of kind chan", "Any[] is of kind interface",
		"Tree.Children[] contains itself", "Second has the name of another field",
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func TestOlderShapes(t *testing.T) {
	type old struct {
		A int
		B []struct{ X int }
		C struct{}
	}
	type grown struct {
		C   struct{ Z int }
		B   []struct{ Y, X int }
		New string
		A   int
	}
	before := must(statecodec.For[old]())
	data := must(before.Append(nil, &old{A: 1, B: []struct{ X int }{{2}}}))
	var got grown
	err := must(must(statecodec.For[grown]()).Decoder(before.Shape()))(string(data), &got)
	if want := (grown{A: 1, B: []struct{ Y, X int }{{0, 2}}}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := must(statecodec.For[struct{ A int8 }]()).Decoder(before.Shape()); err == nil || err.Error() != "value.A is stored as int, and is now int8" {
		t.Errorf("got %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	codec := must(statecodec.For[everything]())
	decode := must(codec.Decoder(codec.Shape()))
	f.Add(string(must(codec.Append(nil, &full))))
	f.Fuzz(func(t *testing.T, data string) {
		_, shown := codec.Shape().AppendRow(nil, data)
		if decode(data, new(everything)) == nil && shown != nil {
			t.Errorf("a value that can be read cannot be shown: %v", shown)
		}
	})
}
