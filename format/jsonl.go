package format

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

// JSONL is JSON Lines: one object a line. Integers that fit 64 bits stay exact,
// and lists and objects may nest 100 deep. A field such as user.id takes the
// member of that name, or else the id within the member user.
type JSONL struct{}

// Fields implements Format.
func (JSONL) Fields() []string { return nil }

// NewParser implements Format.
func (JSONL) NewParser(fields []string) (Parser, error) {
	return &jsonParser{Picker: *NewPicker(fields), leads: map[string]*lead{}}, nil
}

// AppendRecord implements Writable.
func (JSONL) AppendRecord(buf []byte, record []Member) ([]byte, error) {
	buf = append(buf, '{')
	for i := range record {
		if i > 0 {
			buf = append(buf, ',')
		}
		buf = append(batch.AppendJSON(buf, batch.StringValue(record[i].Name)), ':')
		buf = batch.AppendJSON(buf, unbox(record[i].Value))
	}
	return append(buf, '}'), nil
}

// A jsonParser reads a record in one pass. It checks all of it, its encoding too,
// but decodes only what is wanted, and a string with no escape stays where it is.
//
// Its methods take the index at which to read and return the next. The first
// error moves them to the end of the text, where all of them stop.
type jsonParser struct {
	Picker
	text string
	err  error
	// entries is a stack of the members of the nested objects that are open.
	entries []batch.Entry
	quoted  []byte
	// leads are those seen so far, by their text. first comes before a record's own.
	leads map[string]*lead
	first lead
	// stray is the current lead, if it is not among leads.
	stray lead
}

func (p *jsonParser) Parse(record string, values []topology.Value) error {
	p.text, p.err = record, nil
	i, c := p.peek(0)
	if i == len(record) {
		return ErrSkip
	}
	if c != '{' {
		return errors.New("the record is not a JSON object; JSON Lines has one whole object on each line")
	}
	p.Start(values)
	for l := &p.first; ; {
		if next := l.next; next != nil && strings.HasPrefix(record[i:], next.text) {
			l, i = next, i+len(next.text)
		} else if l, i = p.lead(i, l); l == nil {
			break
		}
		// Most values are plain strings, which are not worth the calls.
		end := i
		if i < len(record) && record[i] == '"' {
			end = skipASCII(record, i+1)
		}
		var v batch.Value
		switch wanted := l.place != unwanted || len(l.inner) > 0; {
		case end > i && end < len(record) && record[end] == '"':
			if v, i = batch.StringValue(record[i+1:end]), end+1; !wanted {
				continue
			}
		case !wanted:
			i = p.skip(i, 1)
			continue
		default:
			v, i = p.value(i, 1)
		}
		p.put(l.place, l.name, v)
		for _, place := range l.inner {
			if values[place].IsNull() {
				values[place] = box(within(v, p.fields[place][len(l.name)+1:]))
			}
		}
	}
	if i, _ = p.peek(i); i < len(record) {
		p.fail(i, "the end of the line")
	}
	p.Finish()
	p.entries, p.quoted = recycle(p.entries), recycle(p.quoted)
	return p.err
}

func (p *jsonParser) fail(i int, want string) int {
	switch {
	case p.err != nil:
	case i >= len(p.text):
		p.err = fmt.Errorf("the JSON is cut short: expected %s", want)
	default:
		p.err = fmt.Errorf("bad JSON at byte %d: expected %s, found %.12q", i+1, want, p.text[i:])
	}
	return len(p.text)
}

// peek skips white space, and returns the byte after it, or 0 at the end.
func (p *jsonParser) peek(i int) (int, byte) {
	for s := p.text; i < len(s); i++ {
		if c := s[i]; c > ' ' || c != ' ' && c != '\t' && c != '\r' && c != '\n' {
			return i, c
		}
	}
	return i, 0
}

// open enters a list or an object, and reports whether it has an item.
func (p *jsonParser) open(i int, closer byte, depth int) (int, bool) {
	if depth > batch.MaxDepth {
		p.err = fmt.Errorf("lists and objects nest more than %d deep", batch.MaxDepth)
		return len(p.text), false
	}
	i, c := p.peek(i + 1)
	if c == closer {
		return i + 1, false
	}
	return i, true
}

// next reads what follows an item, and reports whether there is another.
func (p *jsonParser) next(i int, closer byte) (int, bool) {
	i, c := p.peek(i)
	if c != ',' && c != closer {
		return p.fail(i, "a comma or a closing bracket"), false
	}
	return i + 1, c == ','
}

func (p *jsonParser) name(i int, keep bool) (string, int) {
	i, c := p.peek(i)
	if c != '"' {
		return "", p.fail(i, "a name in double quotes")
	}
	name, i := p.string(i, keep)
	if i, c = p.peek(i); c != ':' {
		return "", p.fail(i, "a colon")
	}
	return name, i + 1
}

// skip checks a value, and returns its end.
func (p *jsonParser) skip(i, depth int) int {
	i, c := p.peek(i)
	switch rest := p.text[i:]; {
	case c == '"':
		end := skipASCII(p.text, i+1)
		if end < len(p.text) && p.text[end] == '"' {
			return end + 1
		}
		return p.skipRest(end)
	case isDigit(c) || c == '-':
		if n, _ := scanNumber(rest); n > 0 {
			return i + n
		}
		return p.fail(i, "a number")
	case c == '{' || c == '[':
		closer := c + '}' - '{'
		i, more := p.open(i, closer, depth+1)
		for more {
			if c == '{' {
				_, i = p.name(i, false)
			}
			i, more = p.next(p.skip(i, depth+1), closer)
		}
		return i
	case strings.HasPrefix(rest, "true"), strings.HasPrefix(rest, "null"):
		return i + len("true")
	case strings.HasPrefix(rest, "false"):
		return i + len("false")
	}
	return p.fail(i, "a value")
}

func (p *jsonParser) value(i, depth int) (batch.Value, int) {
	i, c := p.peek(i)
	switch {
	case c == '"':
		s, i := p.string(i, true)
		return batch.StringValue(s), i
	case isDigit(c) || c == '-':
		return p.number(i)
	case c == '{':
		return p.object(i, depth+1)
	case c == '[':
		return p.list(i, depth+1)
	case c == 'n':
		return batch.Value{}, p.skip(i, depth)
	}
	return batch.BoolValue(c == 't'), p.skip(i, depth)
}

func (p *jsonParser) number(i int) (v batch.Value, next int) {
	n, exact := scanNumber(p.text[i:])
	if n == 0 {
		return v, p.fail(i, "a number")
	}
	if exact {
		if v, exact = parseInteger(p.text[i : i+n]); exact {
			return v, i + n
		}
	}
	v, ok := parseFloat(p.text[i : i+n])
	if !ok {
		return v, p.fail(i, "a number that fits a float")
	}
	return v, i + n
}

func (p *jsonParser) string(i int, keep bool) (string, int) {
	s := p.text
	end := skipASCII(s, i+1)
	if end < len(s) && s[end] == '"' {
		return s[i+1 : end], end + 1
	}
	if end = p.skipRest(end); !keep || p.err != nil {
		return "", end
	}
	if text := s[i+1 : end-1]; !strings.Contains(text, `\`) {
		return text, end
	}
	mark := len(p.scratch)
	p.quoted = append(p.quoted[:0], s[i:end]...)
	unquoted, err := jsontext.AppendUnquote(p.scratch, p.quoted)
	if err != nil {
		return "", p.fail(i, "a string with no half of a surrogate pair alone")
	}
	p.scratch = unquoted
	return p.keep(mark), end
}

// skipRest checks the rest of a string, from where skipASCII stopped, and returns its end.
func (p *jsonParser) skipRest(from int) int {
	s := p.text
	i := skipPlain(s, from)
	for i+1 < len(s) && s[i] == '\\' {
		n := escapeLength(s[i:])
		if n == 0 {
			return p.fail(i, "a valid escape")
		}
		i = skipPlain(s, i+n)
	}
	if i >= len(s) || s[i] != '"' {
		return p.fail(i, "a closing quote")
	}
	if !utf8.ValidString(s[from:i]) {
		return p.fail(from, "UTF-8")
	}
	return i + 1
}

func (p *jsonParser) list(i, depth int) (batch.Value, int) {
	mark := len(p.scratch)
	i, more := p.open(i, ']', depth)
	for more {
		var item batch.Value
		item, i = p.value(i, depth)
		p.scratch = batch.Append(p.scratch, item)
		i, more = p.next(i, ']')
	}
	return batch.Value{Kind: batch.List, Str: p.keep(mark)}, i
}

func (p *jsonParser) object(i, depth int) (batch.Value, int) {
	mark := len(p.entries)
	i, more := p.open(i, '}', depth)
	for more {
		var e batch.Entry
		e.Key, i = p.name(i, true)
		e.Value, i = p.value(i, depth)
		p.entries = append(p.entries, e)
		i, more = p.next(i, '}')
	}
	entries := p.entries[mark:]
	p.entries = p.entries[:mark]
	return p.mapOf(entries), i
}
