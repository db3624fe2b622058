package format_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/topology"
)

func newReader(t testing.TB, src io.Reader, f format.Format, fields string) *format.Reader {
	t.Helper()
	selected, err := format.Select(f, strings.Fields(fields))
	if err != nil {
		t.Fatal(err)
	}
	r, err := format.NewReader(src, f, selected)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// drain returns each record as a JSON list, and each error after its line.
func drain(r *format.Reader) (records []string, positions []format.Position) {
	for {
		if err := r.Next(); errors.Is(err, io.EOF) || errors.Is(err, format.ErrPending) {
			return records, positions
		} else if err != nil {
			return append(records, err.Error()), positions
		}
		switch values, err := r.Values(); {
		case errors.Is(err, format.ErrSkip):
			continue
		case err != nil:
			records = append(records, fmt.Sprintf("%d: %v", r.Line(), err))
		default:
			records = append(records, topology.List(values...).String())
		}
		positions = append(positions, r.Position())
	}
}

// check reads text whole, a byte at a time, and from each position, and returns the records.
func check(t *testing.T, f format.Format, fields, text string) []string {
	t.Helper()
	records, positions := drain(newReader(t, strings.NewReader(text), f, fields))
	if slow, _ := drain(newReader(t, iotest.OneByteReader(strings.NewReader(text)), f, fields)); !slices.Equal(slow, records) {
		t.Fatalf("%q a byte at a time: got %q, want %q", text, slow, records)
	}
	for i, at := range positions[:min(len(positions), 20)] {
		src := strings.NewReader(text)
		r := newReader(t, src, f, fields)
		if err := r.Resume(at, func(n int64) error { _, err := src.Seek(n, io.SeekCurrent); return err }); err != nil {
			t.Fatal(err)
		}
		if rest, _ := drain(r); !slices.Equal(rest, records[i+1:]) {
			t.Fatalf("%q from %v: got %q, want %q", text, at, rest, records[i+1:])
		}
	}
	return records
}

const visit = `10.0.0.1 - ann [17/May/2015:12:05:03 +0200] "GET /a b HTTP/1.1" 200 12`

var readings = []struct {
	format       format.Format
	fields, text string
	// want has a record, or the start of an error, on each line.
	want string
}{
	{format.Lines{}, "", "\ufeffa\r\n\nb\xff\nc", "[\"a\"]\n[\"\"]\n3: the record is not UTF-8\n[\"c\"]"},
	{format.Lines{}, "*", "\x00\x00a\n", `[{"line":"a"}]`},

	{format.JSONL{}, "b a x", `{"a":9223372036854775807,"skip":{"n":[1,"\"}"]},"b":18446744073709551615}`, "[18446744073709551615,9223372036854775807,null]"},
	{format.JSONL{}, "a", "\ufeff { \"a\" : -9223372036854775808 } \r\n\r\n{\"\\u0061\":\"\\ud83d\\ude00\\n\"}", "[-9223372036854775808]\n[\"😀\\n\"]"},
	{format.JSONL{}, "* a", `{"z":[{"b":1,"a":2}],"a":1,"*":1.5e3,"a":true}`, `[{"z":[{"a":2,"b":1}],"*":1500},true]`},
	{format.JSONL{}, "a", "{\"a\":1\n[1]\n{\"a\":01}\n{\"a\":1}x\n{\"b\":[1,]}\n{\"a\":1e999}\n{}", "1: the JSON is cut short\n2: the record is not a JSON object\n3: bad JSON at byte 6\n4: bad JSON at byte 8\n5: bad JSON\n6: bad JSON\n[null]"},
	{format.JSONL{}, "u.id u.a.b u", `{"u":{"id":1,"a":{"b":2}}}` + "\n" + `{"u.id":3,"u":{"id":4,"a.b":5}}` + "\n" + `{"u":6,"u.a":{"b":7}}`, "[1,2,{\n[3,5,{\n[null,7,6]"},
	{format.JSONL{}, "a", "{\"b\":\"caf\xe9 au lait\",\"a\":1}\n{\"\xe9\":1}\n{\"a\":\"\\n\xc3\"}\n{\"a\":\"caf\u00e9 au lait\"}", "1: the record is not UTF-8\n2: the record is not UTF-8\n3: the record is not UTF-8\n[\"café au lait\"]"},
	{format.JSONL{}, "a", `{"b":"cut \ud83d","a":1}` + "\n" + `{"a":"cut \ud83d"}` + "\n" + `{"b":"\x"}` + "\n" + `{"b":"\u12g4"}`, "[1]\n2: bad JSON at byte 6\n3: bad JSON at byte 7\n4: bad JSON at byte 7"},
	{format.JSONL{}, "a", `{"b":` + strings.Repeat("[", 100), "1: lists and objects nest more than 100 deep"},

	{format.CSV{}, "b a x", "a,b\n00123,1.50\n12E3,99999999999999999999\n+49,TRUE\n,-7\n", "[1.5,\"00123\",null]\n[\"99999999999999999999\",\"12E3\",null]\n[true,\"+49\",null]\n[-7,null,null]"},
	{format.CSV{}, "a b", "\ufeff\"a\",\"b\"\r\n\"x,\"\"y\"\"\r\nz\",\"2\"\r\n\r\n,\r\nq,3,4\r\n5\" nail , 6,", "[\"x,\\\"y\\\"\\nz\",2]\n6: the row has 3 cells\n[\"5\\\" nail\",6]"},
	{format.CSV{}, "a b", "Sales report;\r\n\r\n A ;b\r12,5;1.234,50\r1,234;1\r", "[12.5,1234.5]\n5: the column \"A\": 1,234 is ambiguous"},
	{format.CSV{Decimal: ','}, "", "sep=;\na;b\n1,234;1.234\n", `[{"a":1.234,"b":1234}]`},
	{format.CSV{}, "", "a,b,c\n\"1,234.50\",\"1,234\",10.100.100.100\n", `[{"a":1234.5,"b":"1,234","c":"10.100.100.100"}]`},
	{format.CSV{}, "a", "a,b\n\"open,1\n2,2\n3,\"x\"\na,b\n\"open,4\n5,5", "2: cell 1: a quote is not closed\n[2]\n[3]\n6: cell 1: a quote is not closed\n[5]"},
	{format.CSV{Text: []string{"b"}}, "", "a\tb\t\n1\t2\t\n", `[{"a":1,"b":"2"}]`},
	{format.CSV{Columns: []string{"a", "b"}}, "", "1,2\n3\n", "[1,2]\n2: the row has 1 cells"},
	{format.CSV{}, "a", "1,2\n3,4\n", `bad header: no row names any of the fields ["a"]; the first row is "1,2"`},
	{format.CSV{Required: []string{"a"}}, "a *", "Made by,Ann\na,b\n1,2\n", `[1,{"b":2}]`},
	{format.CSV{Required: []string{"nam"}}, "nam *", "name,b\n1,2\n", `bad header: the header has no column "nam"; did you mean "name"?`},
	{format.CSV{}, "a", "a,a\n3,4\n", `bad header by line 1: two columns are named "a"`},

	{format.Logfmt{}, "n *", "n=1 s=\"a \\\"b\\\"\\n\" q=\"2\" url=/?a=b  flag none=\n\nplain words\na=\"open", "[1,{\"s\":\"a \\\"b\\\"\\n\",\"q\":\"2\",\"url\":\"/?a=b\",\"flag\":true,\"none\":null}]\n3: the record has no key=value\n4: the value of a has no closing quote"},

	{format.Common{}, "", visit, `["10.0.0.1",null,"ann","2015-05-17T10:05:03Z","GET","/a b","HTTP/1.1",200,12]`},
	{format.Common{}, "bytes", visit + "\r" + visit + "3\r", "[12]\n[123]"},
	{format.Logfmt{}, "a", "a=1\ra=2\r", "[1]\n[2]"},
	{format.Common{}, "method path bytes", `::1 - - [17/May/2015:12:05:03 +0000] "\x16\x03" 400 -`, `[null,"\\x16\\x03",0]`},
	{format.Combined{}, "agent referrer", visit + ` "-" "a \"b\"" "extra"` + "\n" + visit + ` "-" "cut` + "\n" + visit + "\nnoise", "[\"a \\\"b\\\"\",null]\n2: the agent is not between quotes\n3: the line has no referrer\n4: the line does not start"},
}

func TestRead(t *testing.T) {
	for _, c := range readings {
		if got, want := check(t, c.format, c.fields, c.text), strings.Split(c.want, "\n"); !slices.EqualFunc(got, want, strings.HasPrefix) {
			t.Errorf("%T of %q:\n got %q\nwant %q", c.format, c.text, got, want)
		}
	}
}

func TestSelectReportsEveryMistake(t *testing.T) {
	_, err := format.Select(format.CSV{Columns: []string{"a"}, Decimal: '!'}, []string{"a", "b", "a"})
	for _, want := range []string{`no field "b"`, `"a" is named twice`, "decimal mark"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// growing is a file that is still being written.
type growing struct{ rest string }

func (g *growing) Read(p []byte) (int, error) {
	if g.rest == "" {
		return 0, format.ErrPending
	}
	n := copy(p, g.rest)
	g.rest = g.rest[n:]
	return n, nil
}

func TestHalfWrittenRecordsWait(t *testing.T) {
	const text = "a,b\r\n1,\"x\ny\"\r\n22,z\r\n"
	for cut := range len(text) {
		src := &growing{text[:cut]}
		r := newReader(t, src, format.CSV{}, "a b")
		first, _ := drain(r)
		src.rest = text[cut:]
		second, _ := drain(r)
		if got := strings.Join(append(first, second...), ""); got != `[1,"x\ny"][22,"z"]` {
			t.Errorf("cut at %d: got %s", cut, got)
		}
	}
}

type repeated byte

func (c repeated) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(c)
	}
	return len(p), nil
}

func TestLimits(t *testing.T) {
	long := func(before string, n int, after string) io.Reader {
		return io.MultiReader(strings.NewReader(before), io.LimitReader(repeated('x'), int64(n)), strings.NewReader(after))
	}
	for name, c := range map[string]struct {
		format format.Format
		src    io.Reader
		want   []string
	}{
		"longest":      {format.JSONL{}, long(`{"a":"`, format.MaxRecord-8, "\"}\r\n{}"), []string{`["xxx`, "[null]"}},
		"a byte more":  {format.JSONL{}, long(`{"a":"`, format.MaxRecord-7, "\"}\n{}"), []string{"1: the record is longer", "[null]"}},
		"far more":     {format.JSONL{}, long("", 3*format.MaxRecord, "\n{}\n!"), []string{"1: the record is longer", "[null]", "3: "}},
		"endless cell": {format.CSV{}, long("a\n\"open\n", 2*format.MaxRecord, "\n1"), []string{"2: cell 1: a quote", "3: the record is longer", "[1]"}},
		"grows":        {format.JSONL{}, strings.NewReader(`{"a":[` + strings.Repeat("0.1,", 1<<20) + "1]}"), []string{"1: the record's values take more"}},
		"too wide":     {format.CSV{}, strings.NewReader("a\n" + strings.Repeat(",", 1<<20)), []string{"2: the row has more than"}},
	} {
		if got, _ := drain(newReader(t, c.src, c.format, "a")); !slices.EqualFunc(got, c.want, strings.HasPrefix) {
			t.Errorf("%s: got %.50q, want %q", name, got, c.want)
		}
	}
}

const event = `{"user_id":"9d5c1f0e-8a7b-4c3d-9e2f-1a2b3c4d5e6f","page":"/a\/b","tags":{"b":[1,2],"a":null},"amount":250,"price":12.5,"time":"2015-05-17T10:05:03Z"}`

var samples = []struct {
	format               format.Format
	fields, header, line string
}{
	{format.Lines{}, "", "", "some words"},
	{format.JSONL{}, "user_id amount time", "", event},
	{format.JSONL{}, "amount *", "", event},
	{format.CSV{}, "a *", "a;b;c\n", `1;"o""y";2,5`},
	{format.Logfmt{}, "a *", "", `a=1 b="x\ty" c=word`},
	{format.Combined{}, "", "", visit + ` "-" "curl"`},
}

func step(t testing.TB, r *format.Reader) {
	err := r.Next()
	if err == nil {
		_, err = r.Values()
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestReadingAllocatesByTheBlock(t *testing.T) {
	for _, c := range samples {
		r := newReader(t, strings.NewReader(c.header+strings.Repeat(c.line+"\n", 4000)), c.format, c.fields)
		if n := testing.AllocsPerRun(3, func() {
			for range 1000 {
				step(t, r)
			}
		}); n > 15 {
			t.Errorf("%T: %v allocations in 1000 records", c.format, n)
		}
	}
}

func BenchmarkRead(b *testing.B) {
	for _, c := range samples {
		b.Run(fmt.Sprintf("%T %s", c.format, c.fields), func(b *testing.B) {
			block, src := strings.Repeat(c.line+"\n", 1000), &growing{c.header}
			r := newReader(b, src, c.format, c.fields)
			b.SetBytes(int64(len(block)))
			for b.Loop() {
				src.rest += block
				for range 1000 {
					step(b, r)
				}
			}
		})
	}
}

// The text fills many blocks, and some of its records are longer than one.
func TestLendingChangesNoRecordAndOthersMayBeKept(t *testing.T) {
	for _, c := range samples {
		var text strings.Builder
		text.WriteString(c.header)
		for i := range 3000 {
			fmt.Fprintln(&text, strings.Replace(c.line, "o", fmt.Sprint(i, strings.Repeat("o", i%1000/999*300_000)), 1))
		}
		var kept []topology.Value
		for r := newReader(t, strings.NewReader(text.String()), c.format, c.fields); r.Next() == nil; {
			values, err := r.Values()
			if err != nil {
				t.Fatal(err)
			}
			kept = append(append(kept, values...), topology.String(r.Text()))
		}
		r := newReader(t, iotest.HalfReader(strings.NewReader(text.String())), c.format, c.fields)
		for r.Lend(); r.Next() == nil; {
			values, _ := r.Values()
			for _, v := range append(values, topology.String(r.Text())) {
				if v != kept[0] {
					t.Fatalf("%T, line %d: got %.80s, and kept %.80s", c.format, r.Line(), v, kept[0])
				}
				kept = kept[1:]
			}
		}
		if len(kept) > 0 || r.Line() < 3000 {
			t.Errorf("%T stopped at line %d", c.format, r.Line())
		}
	}
}
