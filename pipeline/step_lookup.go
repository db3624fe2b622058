package pipeline

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spate-stream/spate/connector/file"
	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/bundle"
	"github.com/spate-stream/spate/internal/suggest"
	"github.com/spate-stream/spate/topology"
)

type lookupSettings struct {
	Table    string   `yaml:"table,required" doc:"A file, which is uploaded with the pipeline. A relative path starts at the pipeline's folder."`
	Format   Format   `yaml:"format" doc:"The table's format. The default is jsonl for .jsonl, .ndjson and .json, tsv for .tsv, and else csv."`
	Encoding string   `yaml:"encoding" doc:"The table's, if it has no byte-order mark. The default is UTF-8."`
	By       []string `yaml:"by,required" doc:"The fields to look up."`
	Key      []string `yaml:"key" doc:"The columns that hold them. The default is those of the same names."`
	Add      []string `yaml:"add" doc:"The columns to add to each tuple. The default is all but the key."`
	Missing  string   `yaml:"missing" enum:"keep,drop,reject" doc:"What becomes of a tuple with no row. The default is to keep it, with nulls."`
}

// A table holds the added values of each row, by key.
type table map[string][]topology.Value

func planLookup(s *Step, c *lookupSettings) Bolt {
	s.ReadEach(c.By)
	if !s.Given(&c.Key) {
		c.Key = c.By
	} else if len(c.Key) != len(c.By) {
		s.Mistake(&c.Key, "key names %d columns, and by names %d fields", len(c.Key), len(c.By))
	}
	for _, names := range [][]string{c.Key, c.Add} {
		for i := range names {
			s.checkField(&names[i])
		}
	}
	rows := s.readTable(c)
	return Bolt{Output: Output{Fields: c.Add}, Keeps: true, Chains: true, New: func(l Layout) topology.Bolt {
		by, places, nulls := indexes(c.By, l.In), indexes(c.Add, l.Out), make([]topology.Value, len(c.Add))
		return l.Rows(func() RowFunc {
			var key []byte
			return func(in, out []topology.Value, emitter *topology.Emitter) error {
				key = appendTableKey(key[:0], in, by)
				row, found := rows[string(key)]
				switch {
				case found:
				case c.Missing == "drop":
					return nil
				case c.Missing == "reject":
					return topology.Reject(fmt.Errorf("%s has no row for %s", filepath.Base(c.Table), describeKey(in, by)))
				default:
					row = nulls
				}
				for i, place := range places {
					if place >= 0 {
						out[place] = row[i]
					}
				}
				return emit(emitter, out)
			}
		})
	}}
}

// indexes returns the place of each name among fields, or -1.
func indexes(names, fields []string) []int {
	places := make([]int, len(names))
	for i, name := range names {
		places[i] = slices.Index(fields, name)
	}
	return places
}

// appendTableKey goes by the text of each value, since a CSV file cannot tell 42 from "42".
func appendTableKey(key []byte, row []topology.Value, places []int) []byte {
	for _, place := range places {
		start := len(key)
		switch v := batch.Boxed(row[place]).Unbox(); v.Kind {
		case batch.Null:
		case batch.String:
			key = append(key, v.Str...)
		default:
			key = batch.AppendJSON(key, v)
		}
		key = binary.BigEndian.AppendUint32(key, uint32(len(key)-start))
	}
	return key
}

func describeKey(row []topology.Value, places []int) string {
	parts := make([]string, len(places))
	for i, place := range places {
		parts[i] = fmt.Sprintf("%.80q", row[place].String())
	}
	return strings.Join(parts, ", ")
}

// readTable reads the step's table, and fills in the default of c.Add.
func (s *Step) readTable(c *lookupSettings) table {
	in := file.Input{Path: s.Bring(&c.Table), Encoding: s.encoding(&c.Encoding)}
	if in.Format, _ = s.Reader(&c.Format, formatOf(c.Table, format.CSV{})); s.broken {
		return nil
	}
	report := func(err error) { s.Mistake(&c.Table, "%s", strings.Replace(err.Error(), in.Path+":", c.Table+":", 1)) }
	columns, err := columnsOf(in, union(c.Key, c.Add))
	if errors.Is(err, os.ErrNotExist) {
		s.Mistake(&c.Table, "%s does not exist; a table's relative path starts at the pipeline's folder", in.Path)
		return nil
	} else if err != nil {
		report(err)
		return nil
	}
	if !s.Given(&c.Add) {
		c.Add = without(columns, c.Key)
	}
	for _, names := range [][]string{c.Key, c.Add} {
		for i, name := range names {
			if !slices.Contains(columns, name) {
				s.Mistake(&names[i], "%s has no column %q%s", c.Table, name, suggest.Ending(name, columns))
			}
		}
	}
	if s.broken {
		return nil
	}

	rows, err := readRows(in, c)
	if err != nil {
		report(err)
	}
	return rows
}

func readRows(in file.Input, c *lookupSettings) (table, error) {
	in.Fields = union(c.Key, c.Add)
	rows, key, added := table{}, indexes(c.Key, in.Fields), indexes(c.Add, in.Fields)
	each := func(f func(k string, row, values []topology.Value) error) error {
		return in.Each(func(values []topology.Value) error {
			if slices.ContainsFunc(key, func(place int) bool { return values[place].IsNull() }) {
				return nil
			}
			row := make([]topology.Value, len(added))
			for i, place := range added {
				row[i] = values[place]
			}
			return f(string(appendTableKey(nil, values, key)), row, values)
		})
	}
	csv, isCSV := in.Format.(format.CSV)
	typed := false
	err := each(func(k string, row, values []topology.Value) error {
		inferred := isCSV && slices.ContainsFunc(key, func(place int) bool { return values[place].Kind() != topology.KindString })
		if other, taken := rows[k]; taken && !slices.Equal(other, row) {
			var hint string
			if inferred {
				hint = fmt.Sprintf("; if they are codes such as 3.1 and 3.10, give it format: {csv: {text: [%s]}}", strings.Join(c.Key, ", "))
			}
			return fmt.Errorf("the table has two different rows for %s%s", describeKey(values, key), hint)
		}
		rows[k], typed = row, typed || inferred
		return nil
	})
	if err != nil || !typed {
		return rows, err
	}
	// A cell such as 3.10 was read as the number 3.1, and must be found by its own text too.
	csv.Text = union(csv.Text, c.Key)
	in.Format = csv
	return rows, each(func(k string, row, _ []topology.Value) error {
		if _, taken := rows[k]; !taken {
			rows[k] = row
		}
		return nil
	})
}

// columnsOf returns the names that any of a table's records has. A header is found by
// the columns that are named, as a spout's is, and they are then spelt as named.
func columnsOf(in file.Input, named []string) ([]string, error) {
	if info, err := os.Stat(in.Path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > bundle.MaxSize {
		return nil, errors.New("a table must be a file of at most 64 MiB")
	}
	if columns := in.Format.Fields(); columns != nil {
		return columns, nil
	}
	if csv, ok := in.Format.(format.CSV); ok {
		headed := in
		csv.Required, headed.Fields = named, named
		headed.Format = csv
		if columns, err := memberNames(headed); !errors.Is(err, format.ErrHeader) {
			return columns, err
		}
	}
	return memberNames(in)
}

// memberNames returns an input's fields, and the other names that its records have.
func memberNames(in file.Input) ([]string, error) {
	names, seen, rows := slices.Clone(in.Fields), map[string]bool{}, 0
	in.Fields = union(in.Fields, []string{topology.Rest})
	err := in.Each(func(values []topology.Value) error {
		for name := range values[len(values)-1].Map() {
			if !seen[name] {
				names, seen[name] = append(names, name), true
			}
		}
		rows++
		return nil
	})
	if err == nil && rows == 0 {
		err = errors.New("the table has no rows")
	}
	return names, err
}
