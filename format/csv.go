package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spate-stream/spate/internal/batch"
)

// CSV is a table with a header, quoted as in RFC 4180. With a tab as its
// delimiter it is TSV.
//
// An empty cell is null, and one that is plainly a number or a bool is read as
// that. One that would lose something as a number, such as 00123, stays text.
type CSV struct {
	// Delimiter parts the cells. By default it is a comma in writing, and in
	// reading whichever of comma, semicolon, tab and bar the header uses.
	Delimiter byte
	// Decimal is the decimal mark, '.' or ','. Once it is given, numbers may have
	// their thousands set off. Without it, a cell such as 1,234 or 1.234 in a file
	// with semicolons is ambiguous, and rejected.
	Decimal byte
	// Columns names the columns of an input that has no header.
	Columns []string
	// Required names the wanted fields that a header must have. Any other that it
	// lacks is null.
	Required []string
	// Text names the columns that are read as text, whatever they look like.
	Text []string
	// Verbatim writes text as it is. By default, text that a spreadsheet would run
	// as a formula is written with an apostrophe before it.
	Verbatim bool
}

// Fields implements Format.
func (c CSV) Fields() []string { return c.Columns }

// NewParser implements Format.
func (c CSV) NewParser(fields []string) (Parser, error) {
	if c.Decimal != 0 && c.Decimal != '.' && c.Decimal != ',' {
		return nil, fmt.Errorf("the decimal mark is %q, and must be a point or a comma", c.Decimal)
	}
	if c.Delimiter >= 0x80 || strings.IndexByte("\"\r\n", c.Delimiter) >= 0 {
		return nil, errors.New("the delimiter must be an ASCII character, and not a quote or a line break")
	}
	p := &csvParser{Picker: NewPicker(fields), CSV: c, delimiter: cmp.Or(c.Delimiter, ',')}
	if c.Columns != nil {
		return p, p.setColumns(c.Columns)
	}
	return p, nil
}

// AppendHeader implements Tabular.
func (c CSV) AppendHeader(buf []byte, columns []string) []byte {
	record := make([]Member, len(columns))
	for i, name := range columns {
		record[i].Value = box(batch.StringValue(name))
	}
	return c.appendRow(buf, record)
}

// AppendRecord implements Writable.
func (c CSV) AppendRecord(buf []byte, record []Member) ([]byte, error) {
	return c.appendRow(buf, record), nil
}

func (c CSV) appendRow(buf []byte, record []Member) []byte {
	delimiter := cmp.Or(c.Delimiter, ',')
	for i := range record {
		if i > 0 {
			buf = append(buf, delimiter)
		}
		start, v := len(buf), unbox(record[i].Value)
		if v.Kind == batch.String && !c.Verbatim && isFormula(v.Str) {
			buf = append(buf, '\'')
		}
		buf = appendPlain(buf, v)
		cell := buf[start:]
		if v.Kind == batch.Float && c.Decimal == ',' {
			if point := bytes.IndexByte(cell, '.'); point >= 0 {
				cell[point] = ','
			}
		}
		if needsQuotes(cell, delimiter) || len(cell) == 0 && len(record) == 1 {
			buf = quoteFrom(buf, start)
		}
	}
	return buf
}

// isFormula reports whether a spreadsheet might run text. A lone sign or a
// negative number is harmless.
func isFormula(text string) bool {
	if text != "" && (text[0] == '\t' || text[0] == '\r') {
		return true
	}
	text = strings.TrimSpace(text)
	n, _ := scanNumber(text)
	return len(text) > 1 && n < len(text) && strings.IndexByte("=+-@", text[0]) >= 0
}

// needsQuotes counts every common delimiter, since a spreadsheet may split the
// file at another than ours, and take what follows for a formula.
func needsQuotes(cell []byte, delimiter byte) bool {
	for _, c := range cell {
		if c == delimiter || c == '"' || c == ',' || c == ';' || c < ' ' {
			return true
		}
	}
	return len(cell) > 0 && (cell[0] == ' ' || cell[len(cell)-1] == ' ')
}

// quoteFrom puts buf[start:] between quotes, and doubles those within.
func quoteFrom(buf []byte, start int) []byte {
	end := len(buf)
	buf = append(buf, '"')
	for _, c := range buf[start:end] {
		if buf = append(buf, c); c == '"' {
			buf = append(buf, c)
		}
	}
	return append(append(buf[:start], buf[end:]...), '"')
}
