package format

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/suggest"
	"github.com/spate-stream/spate/topology"
)

const (
	// maxTitleRows bounds the rows that may stand above the header.
	maxTitleRows = 10
	maxColumns   = 1 << 14
)

var (
	errOpenQuote  = errors.New("a quote is not closed")
	errAfterQuote = errors.New("text follows a closing quote; a quote within a cell must be doubled")
)

type csvParser struct {
	*Picker
	CSV
	delimiter byte
	// columns is nil until the header has been read.
	columns []column
	header  string
	titles  []string
	cells   []string
}

type column struct {
	name          string
	place         int
	text, unnamed bool
}

// Split ends a row at a line break outside quotes. Where a row of several lines
// is malformed it takes only the first, so that a stray quote spoils one record.
func (p *csvParser) Split(text string, final bool) int {
	line := lineLength(text, final)
	if line == 0 || !strings.Contains(text[:line], `"`) {
		return line
	}
	for rest, cells := text, 1; ; cells++ {
		var err error
		switch _, rest, err = p.cutCell(rest); {
		case rest == "" && !final:
			return 0
		case err != nil:
			return line
		case rest != "" && rest[0] == p.delimiter:
			rest = rest[1:]
		case p.columns != nil && cells < len(p.columns):
			return line
		case rest == "\r" && !final:
			return 0
		default:
			return len(text) - len(rest) + lineLength(rest, true)
		}
	}
}

// lineLength returns the length of a first line that ends in LF, CRLF or CR, or 0.
func lineLength(text string, final bool) int {
	const window = 512 // A file with no LF must not be searched to its end for each line.
	for start := 0; start < len(text); start += window {
		part := text[start:min(start+window, len(text))]
		if lf := strings.IndexByte(part, '\n'); lf >= 0 {
			part = part[:lf+1]
		}
		cr := strings.IndexByte(part, '\r')
		switch end := start + cr + 1; {
		case cr < 0 && part[len(part)-1] == '\n':
			return start + len(part)
		case cr < 0:
		case end == len(text) && !final:
			return 0
		case end < len(text) && text[end] == '\n':
			return end + 1
		default:
			return end
		}
	}
	return 0
}

// cutCell returns the first cell of s, with its quotes if it has any but with no
// spaces around it. The rest is empty, or starts with a delimiter or a line break.
func (p *csvParser) cutCell(s string) (cell, rest string, err error) {
	s = p.skipSpaces(s)
	n := 0
	if s == "" || s[0] != '"' {
		for n < len(s) && !p.endsCell(s[n]) {
			n++
		}
		return strings.TrimRight(s[:n], " "), s[n:], nil
	}
	for n < len(s) && s[n] == '"' {
		i := strings.IndexByte(s[n+1:], '"')
		if i < 0 {
			return "", "", errOpenQuote
		}
		n += i + 2
	}
	if rest = p.skipSpaces(s[n:]); rest != "" && !p.endsCell(rest[0]) {
		err = errAfterQuote
	}
	return s[:n], rest, err
}

func (p *csvParser) endsCell(c byte) bool { return c == p.delimiter || c == '\n' || c == '\r' }

func (p *csvParser) skipSpaces(s string) string {
	for s != "" && s[0] == ' ' && p.delimiter != ' ' {
		s = s[1:]
	}
	return s
}

// split sets cells to those of a row, and returns how many there are up to the
// last that is not empty.
func (p *csvParser) split(row string) (filled int, err error) {
	for p.cells = p.cells[:0]; len(p.cells) < maxColumns; row = row[1:] {
		var cell string
		if cell, row, err = p.cutCell(row); err != nil {
			return 0, fmt.Errorf("cell %d: %w", len(p.cells)+1, err)
		}
		if p.cells = append(p.cells, cell); cell != "" && cell != `""` {
			filled = len(p.cells)
		}
		if row == "" {
			return filled, nil
		}
		if row[0] != p.delimiter {
			return 0, errors.New("the row has a line break outside quotes")
		}
	}
	return 0, fmt.Errorf("the row has more than %d cells", maxColumns)
}

func (p *csvParser) unquote(cell string) string {
	if cell == "" || cell[0] != '"' {
		return cell
	}
	if cell = cell[1 : len(cell)-1]; !strings.ContainsAny(cell, "\"\r") {
		return cell
	}
	for i := 0; i < len(cell); i++ {
		if cell[i] == '"' || strings.HasPrefix(cell[i:], "\r\n") {
			i++
		}
		p.scratch = append(p.scratch, cell[i])
	}
	return p.keep(0)
}

func (p *csvParser) WantsHeader() bool { return p.columns == nil }

// Header takes the first row that names a wanted field, and so passes over titles.
func (p *csvParser) Header(row string) error {
	if mark, ok := strings.CutPrefix(row, "sep="); ok && len(mark) == 1 { // As Excel reads it.
		p.Delimiter, p.delimiter = mark[0], mark[0]
		return nil
	}
	names := p.findNames(row)
	filled := len(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "" }))
	wanted := slices.DeleteFunc(slices.Clone(p.fields), func(field string) bool { return field == topology.Rest })
	switch {
	case filled == 0:
		return nil
	case slices.ContainsFunc(wanted, func(field string) bool { return indexName(names, field) >= 0 }),
		p.restAt >= 0 && len(p.Required) == 0 && filled > 1 && filled*2 > len(names),
		len(wanted) == 0 && (len(names) == 1 || filled > 1):
		p.header = row
		return p.setColumns(names)
	}
	if p.titles = append(p.titles, row); len(p.titles) > maxTitleRows {
		return p.noHeader()
	}
	return nil
}

// noHeader says why the rows so far were no header, or returns nil if there were none.
func (p *csvParser) noHeader() error {
	if len(p.titles) == 0 {
		return nil
	}
	if names := p.findNames(p.titles[0]); len(p.Required) > 0 && len(names) > 1 {
		return noColumn(p.Required[0], names)
	}
	return fmt.Errorf("no row names any of the fields %q; the first row is %.100q", p.fields, p.titles[0])
}

func noColumn(field string, names []string) error {
	return fmt.Errorf("the header has no column %q%.500s", field, suggest.Ending(field, names))
}

// findNames splits a row at the delimiter that gives the most cells.
func (p *csvParser) findNames(row string) (names []string) {
	candidates := []byte{p.Delimiter}
	if p.Delimiter == 0 {
		candidates = []byte(",;\t|")
	}
	best := candidates[0]
	for _, p.delimiter = range candidates {
		if _, err := p.split(row); err != nil || len(p.cells) <= len(names) {
			continue
		}
		best, names = p.delimiter, nil
		for _, cell := range p.cells {
			names = append(names, strings.TrimSpace(p.unquote(cell)))
		}
	}
	p.delimiter = best
	return names
}

// indexName finds a column by its exact name, or else by that name in another case.
func indexName(names []string, name string) int {
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	return slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
}

func (p *csvParser) setColumns(names []string) error {
	columns, seen := make([]column, len(names)), map[string]bool{}
	for i, name := range names {
		c := column{name: name, text: indexName(p.Text, name) >= 0, unnamed: name == ""}
		if c.unnamed {
			c.name = "column_" + strconv.Itoa(i+1)
		}
		if c.place = p.place(c.name); seen[c.name] && c.place != unwanted {
			return fmt.Errorf("two columns are named %q", c.name)
		}
		columns[i], seen[c.name] = c, true
	}
	for place, field := range p.fields {
		if i := indexName(names, field); i >= 0 && columns[i].place < 0 && place != p.restAt {
			columns[i].place = place
		}
	}
	for _, field := range p.Required {
		if !seen[field] && indexName(names, field) < 0 {
			return noColumn(field, names)
		}
	}
	p.columns = columns
	return nil
}

func (p *csvParser) Parse(row string, values []topology.Value) error {
	filled, err := p.split(row)
	switch n := len(p.cells); {
	case err != nil:
		return err
	case filled == 0 && (len(p.columns) > 1 || row != `""`), row == p.header && len(p.columns) > 1:
		return ErrSkip
	case filled > len(p.columns), n < len(p.columns) && !p.columns[n].unnamed:
		return fmt.Errorf("the row has %d cells, parted by %q, and the header has %d", n, p.delimiter, len(p.columns))
	}
	p.Start(values)
	for i, cell := range p.cells[:min(len(p.cells), len(p.columns))] {
		c := &p.columns[i]
		if c.place == unwanted || c.unnamed && cell == "" {
			continue
		}
		v := batch.StringValue(p.unquote(cell))
		if !c.text {
			if v, err = p.typed(v.Str); err != nil {
				return fmt.Errorf("the column %q: %w", c.name, err)
			}
		}
		p.put(c.place, c.name, v)
	}
	p.Finish()
	return nil
}

// typed is infer, with the ways in which spreadsheets write numbers.
func (p *csvParser) typed(cell string) (batch.Value, error) {
	v := infer(cell)
	commas := p.Decimal == ',' || p.Decimal == 0 && p.delimiter == ';'
	if v.Kind != batch.String && (v.Kind != batch.Float || !commas) || !isDigit(cell[len(cell)-1]) {
		return v, nil
	}
	pointed, isPointed := p.local(cell, '.')
	comma, isComma := p.local(cell, ',')
	// With no mark given, whole numbers in groups may as well be addresses or lists.
	fraction := func(v batch.Value, ok bool) bool { return ok && v.Kind == batch.Float }
	switch {
	case p.Decimal == '.' && isPointed:
		return pointed, nil
	case p.Decimal == ',' && isComma:
		return comma, nil
	case p.Decimal != 0:
	case commas && isPointed && isComma && pointed != comma:
		return v, fmt.Errorf("%s is ambiguous; give the format's decimal mark, a point or a comma", cell)
	case fraction(pointed, isPointed):
		return pointed, nil
	case fraction(comma, isComma) && (commas || strings.Contains(cell, ".")):
		return comma, nil
	}
	return v, nil
}

func (p *csvParser) local(cell string, decimal byte) (batch.Value, bool) {
	number, ok := appendLocalNumber(p.scratch, cell, decimal)
	if p.scratch = number[:0]; !ok {
		return batch.Value{}, false
	}
	v := infer(p.arena.keep(number))
	return v, v.Kind != batch.String
}
