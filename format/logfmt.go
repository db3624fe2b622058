package format

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

// Logfmt is lines of key=value pairs. A quoted value is text, and a bare one may
// be a number or a bool, as in CSV. A key alone is true, and key= is null.
type Logfmt struct{}

// Fields implements Format.
func (Logfmt) Fields() []string { return nil }

// NewParser implements Format.
func (Logfmt) NewParser(fields []string) (Parser, error) { return logfmtParser{NewPicker(fields)}, nil }

type logfmtParser struct{ *Picker }

// Split ends a line at a lone CR too, lest all later ones be taken for the same record.
func (logfmtParser) Split(text string, final bool) int { return lineLength(text, final) }

func (p logfmtParser) Parse(record string, values []topology.Value) error {
	if record = strings.TrimSpace(record); record == "" {
		return ErrSkip
	}
	if !strings.Contains(record, "=") {
		return errors.New("the record has no key=value pair")
	}
	p.Start(values)
	for rest := record; rest != ""; rest = strings.TrimLeft(rest, " \t") {
		n := bareLength(rest)
		if n == 0 {
			return fmt.Errorf("expected a key, found %.12q", rest)
		}
		key, v := rest[:n], batch.BoolValue(true)
		var err error
		if rest = rest[n:]; strings.HasPrefix(rest, "=") {
			if v, rest, err = p.value(rest[1:]); err != nil {
				return fmt.Errorf("the value of %.40s %w", key, err)
			}
		}
		p.put(p.place(key), key, v)
	}
	p.Finish()
	return nil
}

// bareLength returns how much of s could be a key, or a value with no quotes.
func bareLength(s string) (n int) {
	for n < len(s) && s[n] > ' ' && s[n] != '=' && s[n] != '"' {
		n++
	}
	return n
}

func (p logfmtParser) value(s string) (v batch.Value, rest string, err error) {
	if !strings.HasPrefix(s, `"`) {
		n := 0
		for n < len(s) && s[n] != ' ' && s[n] != '\t' {
			n++
		}
		return infer(s[:n]), s[n:], nil
	}
	text, rest, ok := cutQuoted(s)
	if !ok {
		return v, "", errors.New("has no closing quote")
	}
	if !strings.Contains(text, `\`) {
		return batch.StringValue(text), rest, nil
	}
	for text != "" {
		r, _, tail, err := strconv.UnquoteChar(text, '"')
		if err != nil { // A backslash that escapes nothing stands for itself.
			r, tail = rune(text[0]), text[1:]
		}
		p.scratch, text = utf8.AppendRune(p.scratch, r), tail
	}
	return batch.StringValue(p.keep(0)), rest, nil
}

// cutQuoted returns what is between the quote with which s starts and the next
// that no backslash escapes.
func cutQuoted(s string) (text, rest string, ok bool) {
	if !strings.HasPrefix(s, `"`) {
		return "", "", false
	}
	for i := skipPlain(s, 1); i < len(s); i = skipPlain(s, i+1) {
		switch s[i] {
		case '"':
			return s[1:i], s[i+1:], true
		case '\\':
			i++
		}
	}
	return "", "", false
}

// AppendRecord implements Writable. Text that would read as something else is quoted.
func (Logfmt) AppendRecord(buf []byte, record []Member) ([]byte, error) {
	for i, m := range record {
		if m.Name == "" || bareLength(m.Name) < len(m.Name) {
			return buf, fmt.Errorf("%.40q cannot be a key in logfmt", m.Name)
		}
		if i > 0 {
			buf = append(buf, ' ')
		}
		buf = append(append(buf, m.Name...), '=')
		v := unbox(m.Value)
		if v.Kind >= batch.List {
			v = batch.StringValue(m.Value.String())
		}
		if v.Kind == batch.String && (bareLength(v.Str) < len(v.Str) || infer(v.Str).Kind != batch.String || strings.TrimSpace(v.Str) != v.Str) {
			buf = batch.AppendJSON(buf, v)
		} else {
			buf = appendPlain(buf, v)
		}
	}
	return buf, nil
}
