package format_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

func TestWrite(t *testing.T) {
	topo := topology.New("test")
	topo.Spout("in", topology.Unreliable(func(_ context.Context, out *topology.Source) error {
		rest := topology.Map(map[string]topology.Value{"n": topology.Int(0), "list": topology.List(topology.Float(1.5), topology.String("a"))})
		return out.Emit(topology.Int(uint64(1<<63)), rest, topology.Time(time.Unix(0, 0)), topology.Null(), topology.String("007 x"))
	})).Emits("n", topology.Rest, "at", "none", "text")
	tuple := spatetest.Run(t, topo).Emitted("in")[0]
	for _, c := range []struct {
		format       format.Writable
		fields, want string
	}{
		{format.JSONL{}, "", `{"n":9223372036854775808,"list":[1.5,"a"],"at":"1970-01-01T00:00:00Z","none":null,"text":"007 x"}`},
		{format.JSONL{}, "absent list", `{"absent":null,"list":[1.5,"a"]}`},
		{format.CSV{}, "", `9223372036854775808,"[1.5,""a""]",1970-01-01T00:00:00Z,,007 x`},
		{format.CSV{}, "none", `""`},
		{format.Logfmt{}, "", `n=9223372036854775808 list="[1.5,\"a\"]" at=1970-01-01T00:00:00Z none= text="007 x"`},
		{format.Lines{}, "text n", "007 x\t9223372036854775808"},
	} {
		w := format.NewWriter(c.format, strings.Fields(c.fields))
		if got, err := w.Append(nil, tuple); err != nil || string(got) != c.want {
			t.Errorf("%T:\n got %s, %v\nwant %s", c.format, got, err, c.want)
		}
	}
}

func TestCSVWritesNoFormula(t *testing.T) {
	for text, want := range map[string]string{
		"=1+1": "'=1+1", "+1+1": "'+1+1", "-1+1": "'-1+1", "@SUM(A1)": "'@SUM(A1)", "  =1": "'  =1", "\t=1": "\"'\t=1\"",
		"a;=1": `"a;=1"`, "-5": "-5", "-": "-", "a=b": "a=b",
	} {
		row, _ := format.CSV{}.AppendRecord(nil, []format.Member{{Value: topology.String(text)}})
		if header := (format.CSV{}).AppendHeader(nil, []string{text}); string(row) != want || string(header) != want {
			t.Errorf("%q: got the row %q and the header %q, want %q", text, row, header, want)
		}
	}
}

func TestTextCannotForgeARecord(t *testing.T) {
	if line, err := (format.Lines{}).AppendRecord(nil, []format.Member{{Name: "a", Value: topology.String("x\ny")}}); err == nil {
		t.Errorf("lines wrote %q", line)
	}
	if line, err := (format.Logfmt{}).AppendRecord(nil, []format.Member{{Name: "a=1 b"}}); err == nil {
		t.Errorf("logfmt wrote %q", line)
	}
}
