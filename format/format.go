// Package format turns text into the values of tuples, and tuples into text.
// Connectors take a Format to read with and a Writable to write with: one of
// those here, or your own.
package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spate-stream/spate/topology"
)

// MaxRecord bounds the text of one record, in bytes.
const MaxRecord = 8 << 20

// A Format is a way to read records.
type Format interface {
	// Fields returns the fields that every record has, or nil if records name their own.
	Fields() []string
	// NewParser returns a parser for one file or topic, or says what is wrong
	// with the format's settings. The fields are the members wanted of each record:
	// one that it lacks is null, and topology.Rest is a map of all the others.
	NewParser(fields []string) (Parser, error)
}

// A Parser reads the records of one input, one at a time. A record is a line,
// unless the parser is also a Splitter.
type Parser interface {
	// Parse sets values, which are null at first, one for each field wanted;
	// a Picker does that. The record is valid UTF-8, has no line ending, and may be
	// kept. Any error but ErrSkip makes the record a dead letter.
	Parse(record string, values []topology.Value) error
}

// ErrSkip is what Parse returns for text that is no record, such as a blank line.
var ErrSkip = errors.New("not a record")

// A Splitter is a Parser whose records are not simply lines.
type Splitter interface {
	// Split returns the length of the record with which text starts, its line
	// ending included, or 0 if more text is needed. If final is true there is no
	// more, and 0 takes all of text.
	Split(text string, final bool) int
}

// A Headed Parser must see the start of its input, even to resume in the middle.
type Headed interface {
	// WantsHeader reports whether the next record belongs to Header, not Parse.
	WantsHeader() bool
	// Header takes such a record. After an error the input cannot be read.
	Header(record string) error
}

// A Writable is a way to write records. Any number of goroutines may use it.
type Writable interface {
	// AppendRecord appends a record, with no line ending. An error rejects the tuple.
	AppendRecord(buf []byte, record []Member) ([]byte, error)
}

// A Tabular Writable has columns: each record is given to it with the same members.
type Tabular interface {
	Writable
	// AppendHeader appends the line with which a file starts, with no line ending.
	AppendHeader(buf []byte, columns []string) []byte
}

// A Member is one named value of a record.
type Member struct {
	Name  string
	Value topology.Value
}

// Select checks the fields to read against a format, and returns them. No fields
// means all: those of a format that has fixed ones, or else topology.Rest alone.
func Select(f Format, fields []string) ([]string, error) {
	known := f.Fields()
	if len(fields) == 0 {
		if fields = known; known == nil {
			fields = []string{topology.Rest}
		}
	}
	var errs []error
	for i, name := range fields {
		switch {
		case known != nil && name != topology.Rest && !slices.Contains(known, name):
			errs = append(errs, fmt.Errorf("the format has no field %q, only %s", name, strings.Join(known, ", ")))
		case slices.Contains(fields[:i], name):
			errs = append(errs, fmt.Errorf("the field %q is named twice", name))
		}
	}
	_, err := f.NewParser(fields)
	return fields, errors.Join(append(errs, err)...)
}

// ByName returns a built-in format with its default settings: lines, jsonl, csv,
// tsv, logfmt, common or combined. All but the last two are also Writable.
func ByName(name string) (Format, bool) {
	f, ok := map[string]Format{
		"lines": Lines{}, "jsonl": JSONL{}, "csv": CSV{}, "tsv": CSV{Delimiter: '\t'}, "logfmt": Logfmt{},
		"common": Common{}, "combined": Combined{},
	}[name]
	return f, ok
}

// Names returns the names that ByName knows.
func Names() []string {
	return []string{"lines", "jsonl", "csv", "tsv", "logfmt", "common", "combined"}
}
