package format_test

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

// FuzzReader checks that no format depends on how its input arrives or where it resumes.
func FuzzReader(f *testing.F) {
	for i, c := range readings {
		f.Add(uint8(i), c.text)
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		c := readings[int(which)%len(readings)]
		check(t, c.format, c.fields, text)
	})
}

func decode(t *testing.T, f format.Format, record string, fields ...string) ([]topology.Value, error) {
	d, err := format.NewDecoder(f, fields)
	if err != nil {
		t.Fatal(err)
	}
	return d.Decode(record)
}

// FuzzJSONL compares the parser with one that is built on jsontext.
func FuzzJSONL(f *testing.F) {
	f.Add(event)
	f.Add(`{"a":-0,"b":-0.0,"c":18446744073709551616,"d":"\ud800"} `)
	f.Fuzz(func(t *testing.T, record string) {
		got, err := decode(t, format.JSONL{}, record, topology.Rest)
		_, skipping := decode(t, format.JSONL{}, record, "none")
		if (err == nil || skipping == nil) && (!json.Valid([]byte(record)) || !utf8.ValidString(record)) {
			t.Fatal("took what is not JSON")
		}
		want, wantErr := batch.ReadJSON(jsontext.NewDecoder(strings.NewReader(record)))
		if wantErr != nil || want.Kind != batch.Map || !json.Valid([]byte(record)) {
			return
		}
		if err = errors.Join(err, skipping); err != nil || batch.Boxed(topology.Map(maps.Collect(got[0].Map()))).Unbox() != want || batch.Count(batch.Boxed(got[0]).Unbox().Str) != batch.Count(want.Str) {
			t.Fatalf("got %v, %v, want %s", got, err, batch.AppendJSON(nil, want))
		}
	})
}

// FuzzJSONLAfter checks that what a parser has seen makes no difference to the next record.
func FuzzJSONLAfter(f *testing.F) {
	f.Add(event, event)
	f.Add(`{"a":1,"b":2}`, `{"b":2,"a":1,"b":3}`)
	f.Add(`{"a":1,"b":2}`, `{"a":1{"a":2}`)
	f.Add(`{ "\u0061" :1,"`+strings.Repeat("n", 200)+`":2,"b":3}`, `{ "\u0061" : 5,"`+strings.Repeat("m", 200)+`":6,"b":`)
	f.Fuzz(func(t *testing.T, before, record string) {
		for _, fields := range [][]string{{"b", "a.b"}, {"a", topology.Rest}} {
			d, err := format.NewDecoder(format.JSONL{}, fields)
			if err != nil {
				t.Fatal(err)
			}
			for _, record := range []string{before, record, record} {
				got, err := d.Decode(record)
				if want, wantErr := decode(t, format.JSONL{}, record, fields...); !slices.Equal(got, want) || fmt.Sprint(err) != fmt.Sprint(wantErr) {
					t.Fatalf("%q: got %v, %v, want %v, %v", record, got, err, want, wantErr)
				}
			}
		}
	})
}

// FuzzRoundTrip checks that text comes back as it was written.
func FuzzRoundTrip(f *testing.F) {
	for _, text := range []string{"a b", "12", "true", `q"\`, "x;=1+1", " pad ", "two\nlines", "\x7f\u00a0", "a\tb"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.Contains(text, "\r\n") {
			return
		}
		columns := []string{"a", "b"}
		record := []format.Member{{Name: "a", Value: topology.String(text)}, {Name: "b", Value: topology.Int(1)}}
		for _, c := range []interface {
			format.Format
			format.Writable
		}{format.JSONL{}, format.Logfmt{}, format.CSV{Columns: columns, Text: columns[:1], Verbatim: true}} {
			line, writeErr := c.AppendRecord(nil, record)
			got, err := decode(t, c, string(line), columns...)
			if err = errors.Join(writeErr, err); err != nil || got[0] != record[0].Value || got[1] != record[1].Value {
				t.Fatalf("%T wrote %q, and read %v, %v", c, line, got, err)
			}
			if _, ok := c.(format.CSV); ok {
				if cells, err := csv.NewReader(strings.NewReader(string(line))).Read(); err != nil || !slices.Equal(cells, []string{text, "1"}) {
					t.Fatalf("encoding/csv read %q as %q, %v", line, cells, err)
				}
			}
		}
	})
}
