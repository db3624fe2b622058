package format

import (
	"strings"

	"github.com/spate-stream/spate/internal/batch"
)

// A lead is the text before the value of one of a record's members, such as
// `,"name":`. Records mostly have their members in the same order, so a parser
// first compares the text with the lead that came next the last time.
type lead struct {
	text, name string
	place      int
	// inner has the places of the fields that look into the member.
	inner []int
	next  *lead
}

// The bounds of the leads that a parser remembers.
const (
	maxLeads      = 1024
	maxLeadLength = 128
)

// lead reads the lead that follows last, or returns nil at the end of the record.
func (p *jsonParser) lead(start int, last *lead) (*lead, int) {
	var i int
	var more bool
	if last == &p.first {
		i, more = p.open(start, '}', 1)
	} else {
		i, more = p.next(start, '}')
	}
	if !more {
		return nil, i
	}
	name, i := p.name(i, true)
	if p.err != nil {
		return nil, i
	}
	text := p.text[start:i]
	l := p.leads[text]
	if l == nil {
		if len(p.leads) == maxLeads || len(text) > maxLeadLength {
			p.describe(&p.stray, name)
			return &p.stray, i
		}
		l = &lead{text: strings.Clone(text)}
		p.describe(l, strings.Clone(name))
		p.leads[l.text] = l
	}
	last.next = l
	return l, i
}

func (p *jsonParser) describe(l *lead, name string) {
	l.name, l.place, l.inner = name, p.place(name), l.inner[:0]
	for place, field := range p.fields {
		if path, ok := strings.CutPrefix(field, name); ok && strings.HasPrefix(path, ".") {
			l.inner = append(l.inner, place)
		}
	}
}

// within returns what a path with dots leads to in a value, or null.
func within(v batch.Value, path string) (found batch.Value) {
	if v.Kind != batch.Map {
		return found
	}
	for key, item := range v.Entries() {
		if rest, ok := strings.CutPrefix(path, key); ok && rest == "" {
			return item
		} else if ok && rest[0] == '.' && found.Kind == batch.Null {
			found = within(item, rest[1:])
		}
	}
	return found
}
