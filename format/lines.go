package format

import (
	"errors"
	"strings"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

// Lines is plain text. Each line, even an empty one, is read into the field
// "line". A record is written as its values, with tabs between them.
type Lines struct{}

// Fields implements Format.
func (Lines) Fields() []string { return []string{"line"} }

// NewParser implements Format.
func (Lines) NewParser(fields []string) (Parser, error) {
	p := NewPicker(fields)
	return lineParser{p, p.place("line")}, nil
}

type lineParser struct {
	picker *Picker
	place  int
}

func (p lineParser) Parse(record string, values []topology.Value) error {
	p.picker.Start(values)
	p.picker.put(p.place, "line", batch.StringValue(record))
	p.picker.Finish()
	return nil
}

// AppendRecord implements Writable. It refuses text that would read as two records.
func (Lines) AppendRecord(buf []byte, record []Member) ([]byte, error) {
	for i, m := range record {
		v := unbox(m.Value)
		if v.Kind == batch.String && strings.Contains(v.Str, "\n") {
			return buf, errors.New("the field " + m.Name + " has a line break, which the format lines cannot hold; jsonl and csv can")
		}
		if i > 0 {
			buf = append(buf, '\t')
		}
		buf = appendPlain(buf, v)
	}
	return buf, nil
}

// appendPlain appends a value as JSON has it, but with no quotes around it, and null as nothing.
func appendPlain(buf []byte, v batch.Value) []byte {
	if v.Kind == batch.Null {
		return buf
	}
	if v.Kind == batch.String {
		return append(buf, v.Str...)
	}
	start := len(buf)
	if buf = batch.AppendJSON(buf, v); buf[start] == '"' {
		return append(buf[:start], buf[start+1:len(buf)-1]...)
	}
	return buf
}
