package statefile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

const (
	// MaxLimit bounds a query's Limit, and the rows that are put in order without one.
	MaxLimit = 100_000
	// maxSorted bounds the bytes of the rows that a query holds to put them in order.
	maxSorted  = 64 << 20
	defaultTop = 10
)

// ErrQuery means that a query does not fit the state that it was put to.
var ErrQuery = errors.New("bad query")

// A Query picks rows of a bolt's state. The zero Query picks them all.
//
// A key is given as text, one string for each field, which stands for whatever it
// spells: 42 finds both the number and the string. Rows come in order of key,
// unless there is no Limit and they are too many to hold.
type Query struct {
	// Key picks one key, or with fewer fields than a key has, all that start so.
	Key []string
	// From and To pick the keys from From up to, but not including, To.
	From, To []string
	// Top orders the rows by this field, greatest first, and not by key. Dots reach
	// into nested objects.
	Top string
	// Limit bounds the rows. With Top it defaults to 10.
	Limit int
}

// Run calls row with each row, as a JSON object of the key's fields and then the
// value's. The bytes are valid only during the call. files are those of all the
// bolt's tasks, one task after another.
func (q Query) Run(ctx context.Context, read Read, files []meta.StateFile, row func(object []byte) error) error {
	if q.Limit < 0 || q.Limit > MaxLimit {
		return fmt.Errorf("%w: the limit must be from 1 to %d", ErrQuery, MaxLimit)
	}
	if q.Top != "" && q.Limit == 0 {
		q.Limit = defaultTop
	}
	if len(files) == 0 {
		return nil
	}
	first, err := Open(ctx, read, files[:1])
	if err != nil {
		return err
	}
	s := search{Query: q, key: spell(q.Key), from: spell(q.From), to: spell(q.To), layouts: map[*File]*layout{}, emit: row}
	if err := s.check(first[0].Header); err != nil {
		return err
	}
	for _, shards := range s.key.shards(len(first[0].Key)) {
		elsewhere := func(f meta.StateFile) bool { return f.High <= shards.Low || f.Low >= shards.High }
		opened, err := Open(ctx, read, slices.DeleteFunc(slices.Clone(files), elsewhere))
		if err != nil {
			return err
		}
		if err := Scan(ctx, read, opened, shards, s.visit); err != nil {
			return err
		}
	}
	s.trim()
	return s.flush()
}

// A layout is how the records of one file become rows.
type layout struct {
	// fields are the key's and then the value's.
	fields []string
	// top is the position of the field to order by, or -1, and path leads into it.
	top  int
	path []string
}

func newLayout(h Header, top string) *layout {
	l := &layout{fields: slices.Clone(h.Key)}
	columns := h.View
	if columns == nil {
		columns = h.Value.Columns()
	}
	for _, name := range columns {
		if slices.Contains(h.Key, name) {
			name = "value." + name
		}
		l.fields = append(l.fields, name)
	}
	if l.top = slices.Index(l.fields, top); l.top < 0 {
		path := strings.Split(top, ".")
		l.top, l.path = slices.Index(l.fields, path[0]), path[1:]
	}
	return l
}

// rank returns the value by which a row is ordered.
func (l *layout) rank(values string) batch.Value {
	if l.top < 0 {
		return batch.Value{}
	}
	v, _ := batch.Cut(batch.Skip(values, l.top))
	for _, name := range l.path {
		var inner batch.Value
		if v.Kind == batch.Map {
			for key, value := range v.Entries() {
				if key == name {
					inner = value
				}
			}
		}
		v = inner
	}
	return v
}

type row struct {
	layout *layout
	// key is the start of values.
	key, values string
	rank        batch.Value
	// nth orders the rows of one key.
	nth int
}

func compareRows(a, b row) int {
	if c := compare(b.rank, a.rank); c != 0 {
		return c
	}
	if c := compareAll(a.key, b.key); c != 0 {
		return c
	}
	return a.nth - b.nth
}

// A search is a query under way.
type search struct {
	Query
	key, from, to spelling
	layouts       map[*File]*layout
	emit          func([]byte) error

	rows  []row
	bytes int
	// full means that rows starts with the best Limit rows of some time ago, in order.
	full bool
	// unordered means that the rows were too many to hold, and now pass straight through.
	unordered    bool
	buf, columns []byte
}

func (s *search) check(h Header) error {
	if h.Held {
		return fmt.Errorf("%w: the bolt holds output, and has no keys", ErrQuery)
	}
	if given := max(len(s.Key), len(s.From), len(s.To)); given > len(h.Key) {
		return fmt.Errorf("%w: the bolt's keys have %d fields (%s), not %d", ErrQuery, len(h.Key), strings.Join(h.Key, ", "), given)
	}
	if l := newLayout(h, s.Top); s.Top != "" && l.top < 0 {
		return fmt.Errorf("%w: the rows have no field %q, only %s", ErrQuery, s.Top, strings.Join(l.fields, ", "))
	}
	return nil
}

func (s *search) visit(_ grouping.Shard, f *File, r *Stored) (err error) {
	if r.Deleted || !s.key.starts(r.Key) || s.from.after(r.Key) || len(s.to) > 0 && !s.to.after(r.Key) {
		return nil
	}
	l := s.layouts[f]
	if l == nil {
		l = newLayout(f.Header, s.Top)
		s.layouts[f] = l
	}
	rest := r.View
	if f.View == nil {
		if s.columns, err = f.Value.AppendRow(s.columns[:0], r.Value); err != nil {
			return f.wrap(ErrDamaged)
		}
		rest = string(s.columns)
	}
	width, count := len(l.fields)-len(f.Key), batch.Count(rest)
	if width == 0 || count < 0 || count%width != 0 || batch.Count(r.Key) != len(f.Key) {
		return f.wrap(ErrDamaged)
	}
	for nth := 0; rest != "" && err == nil; nth++ {
		next := batch.Skip(rest, width)
		s.buf = append(append(s.buf[:0], r.Key...), rest[:len(rest)-len(next)]...)
		values := string(s.buf)
		rest, err = next, s.add(row{layout: l, key: values[:len(r.Key)], values: values, rank: l.rank(values), nth: nth})
	}
	return err
}

func (s *search) add(r row) error {
	if s.full && compareRows(r, s.rows[s.Limit-1]) > 0 {
		return nil
	}
	s.rows, s.bytes = append(s.rows, r), s.bytes+len(r.values)
	if s.Limit == 0 {
		if s.unordered = s.unordered || len(s.rows) > MaxLimit || s.bytes > maxSorted; s.unordered {
			return s.flush()
		}
	} else if len(s.rows) >= 2*s.Limit || s.bytes > 2*maxSorted {
		if s.trim(); s.bytes > maxSorted {
			return fmt.Errorf("%w: %d rows take more than %d MiB; ask for fewer", ErrQuery, s.Limit, maxSorted>>20)
		}
	}
	return nil
}

// trim puts the rows in order, and drops those past the limit.
func (s *search) trim() {
	slices.SortFunc(s.rows, compareRows)
	if s.full = s.Limit > 0 && len(s.rows) >= s.Limit; s.full {
		for _, r := range s.rows[s.Limit:] {
			s.bytes -= len(r.values)
		}
		s.rows = slices.Delete(s.rows, s.Limit, len(s.rows))
	}
}

func (s *search) flush() error {
	for _, r := range s.rows {
		s.buf = batch.AppendObject(s.buf[:0], r.layout.fields, r.values)
		if err := s.emit(s.buf); err != nil {
			return err
		}
	}
	s.rows = slices.Delete(s.rows, 0, len(s.rows))
	return nil
}
