package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Mistake is something wrong at one place in a file. Lines and columns count from 1.
type Mistake struct {
	Line, Column int
	Message      string
}

// Mistakes is all that is wrong with a pipeline file, in the file's order.
type Mistakes struct {
	File string
	List []Mistake
}

func (m *Mistakes) Error() string {
	lines := make([]string, len(m.List))
	for i, mistake := range m.List {
		lines[i] = fmt.Sprintf("%s:%d:%d: %s", m.File, mistake.Line, mistake.Column, mistake.Message)
	}
	if len(lines) == 1 {
		return lines[0]
	}
	return fmt.Sprintf("%s has %d mistakes:\n%s", m.File, len(lines), strings.Join(lines, "\n"))
}

// A place is where something is written.
type place struct{ line, column int }

func (m *Mistakes) add(at place, format string, args ...any) {
	mistake := Mistake{at.line, at.column, fmt.Sprintf(format, args...)}
	if !slices.Contains(m.List, mistake) { // An anchor is decoded once for each alias.
		m.List = append(m.List, mistake)
	}
}

func (m *Mistakes) orNil() error {
	if len(m.List) == 0 {
		return nil
	}
	slices.SortStableFunc(m.List, func(a, b Mistake) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	return m
}
