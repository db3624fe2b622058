package topology_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

type point struct{ X, Y int }

func TestEveryKindOfValueReachesABolt(t *testing.T) {
	points := topology.JSONCodec[point]("point")
	custom, err := points.Value(point{1, 2})
	if err != nil {
		t.Fatal(err)
	}
	when := time.Date(1969, 7, 20, 22, 17, 0, 5, time.FixedZone("", 7200))
	topo := topology.New("t")
	in := topo.Spout("in", spout).Emits("small", "big", "float", "bool", "string", "bytes", "time", "null", "list", "map", "custom")
	topo.Bolt("read", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
		p, err := points.Read(in.Value("custom"))
		out.Emit(topology.String(fmt.Sprintln(
			in.Int("small"), in.Uint("big"), in.Float("float"), in.Float("small"), in.Bool("bool"), in.String("string"), fmt.Sprintf("%x", in.Bytes("bytes")),
			in.Time("time").Equal(when), in.Value("null").IsNull(), slices.Collect(in.Value("list").List()), in.Value("map").Get("k"), p)))
		return err
	})).Emits("text").Shuffle(in)

	kit := spatetest.Start(t, topo)
	kit.Feed("in", topology.Int(int8(-8)), topology.Int(uint64(math.MaxUint64)), topology.Float(float32(0.5)), topology.Bool(true),
		topology.String("水"), topology.Bytes([]byte{0, 255}), topology.Time(when), topology.Null(), topology.List(topology.Int(1), topology.List()),
		topology.Map(map[string]topology.Value{"k": topology.String("v"), "a": {}}), custom)
	kit.Drain()
	if got, want := kit.Emitted("read")[0].String("text"), "-8 18446744073709551615 0.5 -8 true 水 00ff true true [1 []] v {1 2}\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	text, err := kit.Emitted("in")[0].MarshalJSON()
	want := `{"small":-8,"big":18446744073709551615,"float":0.5,"bool":true,"string":"水","bytes":"AP8=","time":"1969-07-20T20:17:00.000000005Z",` +
		`"null":null,"list":[1,[]],"map":{"a":null,"k":"v"},"custom":{"point":"eyJYIjoxLCJZIjoyfQ=="}}`
	if err != nil || string(text) != want {
		t.Errorf("got  %s, %v\nwant %s", text, err, want)
	}
	if _, err := topology.JSONCodec[point]("other").Read(custom); err == nil {
		t.Error("another codec read the value")
	}
}

func TestReadingTheWrongKindPanics(t *testing.T) {
	for want, read := range map[string]func(){
		"read the string 12 as int64":   func() { topology.String("12").Int() },
		"read the integer -1 as uint64": func() { topology.Int(-1).Uint() },
		"as int64":                      func() { topology.Int(uint64(1 << 63)).Int() },
		"read the null null as string":  func() { topology.Null().Text() },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("got %q, want %q", got, want)
				}
			}()
			read()
		}()
	}
}
