package pipeline

import (
	"path/filepath"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/internal/suggest"
)

// AddFormat adds a format, whose settings are the struct S; see AddSpout. Sinks can
// use it if it is also a format.Writable.
func AddFormat[S any](r *Registry, name, doc string, plan func(*Step, *S) format.Format) {
	addKind(&r.formats, reflect.TypeFor[struct{}](), name, doc, plan)
}

// A Format is the setting that names one: csv, or with settings {csv: {delimiter: ";"}}.
type Format struct {
	name string
	plan func(*Step) format.Format
}

func (f *Format) decode(d *decoder, n *yaml.Node) {
	formats := d.registry.formats
	if n.Kind == yaml.MappingNode {
		f.name, f.plan = decodeKind(d, n, &struct{}{}, formats)
		return
	}
	name, ok := d.text(n, verbatim)
	if k, known := formats.Get(name); known {
		f.name, f.plan = name, k.decode(d, &yaml.Node{Kind: yaml.MappingNode, Line: n.Line, Column: n.Column})
	} else if ok {
		d.fail(n, "there is no format %q%s", name, suggest.Ending(name, formats.Names()))
	}
}

func (*Format) schema() object { return object{"$ref": "#/$defs/format"} }

// formatOf returns the format that the name of a file suggests, or the fallback.
func formatOf(path string, fallback format.Format) format.Format {
	switch filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz")) {
	case ".csv":
		return format.CSV{}
	case ".tsv":
		return format.CSV{Delimiter: '\t'}
	case ".jsonl", ".ndjson", ".json":
		return format.JSONL{}
	}
	return fallback
}

// Reader returns the format that a setting names, or the fallback, and the output of a
// step that reads with it.
func (s *Step) Reader(setting *Format, fallback format.Format) (format.Format, Output) {
	f := fallback
	if setting.plan != nil {
		f = setting.plan(s)
	}
	_, err := format.Select(f, nil)
	s.Check(setting, err)
	if csv, ok := f.(format.CSV); ok && csv.Columns == nil && s.spoutSettings != nil {
		s.table = &csv
		f = s.table
	}
	return f, Output{Fields: f.Fields(), Open: f.Fields() == nil, Picks: true}
}

// Writer returns the format that a setting names, or JSON Lines, and says that the bolt
// reads the fields to write with it; see ReadRecords.
func (s *Step) Writer(setting *Format, fields *[]string) format.Writable {
	return s.writer(setting, fields, format.JSONL{})
}

func (s *Step) writer(setting *Format, fields *[]string, w format.Writable) format.Writable {
	if setting.plan != nil {
		if named, ok := setting.plan(s).(format.Writable); ok {
			w = named
		} else {
			s.Mistake(setting, "the format %s can be read, but not written", setting.name)
		}
	}
	if _, ok := w.(format.Tabular); ok {
		s.ReadColumns(fields)
	} else {
		s.ReadRecords(*fields)
	}
	return w
}

type tableSettings struct {
	Delimiter string   `yaml:"delimiter" doc:"The character between cells. The default is the header's."`
	Decimal   string   `yaml:"decimal" doc:"The decimal mark: a point or a comma."`
	Columns   []string `yaml:"columns" doc:"The names of the columns, for an input that has no header."`
	Text      []string `yaml:"text" doc:"The columns to read as text, whatever they look like."`
	Optional  []string `yaml:"optional" doc:"The columns that steps read but a header may lack. They are then null."`
	Verbatim  bool     `yaml:"verbatim" doc:"Writes text that a spreadsheet would run as a formula as it is."`
}

func addFormats(r *Registry) {
	plain := func(name, doc string, f format.Format) {
		AddFormat(r, name, doc, func(*Step, *struct{}) format.Format { return f })
	}
	table := func(name, doc string, delimiter byte) {
		AddFormat(r, name, doc, func(s *Step, c *tableSettings) format.Format {
			s.optional = c.Optional
			return format.CSV{
				Delimiter: s.character(&c.Delimiter, delimiter), Decimal: s.character(&c.Decimal, 0),
				Columns: c.Columns, Text: c.Text, Verbatim: c.Verbatim,
			}
		})
	}
	plain("lines", "Each line as it is, in the field line.", format.Lines{})
	plain("jsonl", "A JSON object on each line.", format.JSONL{})
	plain("json", "The same as jsonl.", format.JSONL{})
	table("csv", "Comma-separated values with a header.", 0)
	table("tsv", "Tab-separated values with a header.", '\t')
	plain("logfmt", "Lines of key=value pairs.", format.Logfmt{})
	plain("common", "The common access log format.", format.Common{})
	plain("combined", "The combined access log format.", format.Combined{})
}

func (s *Step) character(setting *string, fallback byte) byte {
	if len(*setting) == 1 {
		return (*setting)[0]
	}
	if s.Given(setting) {
		s.Mistake(setting, "%q is not one ASCII character", *setting)
	}
	return fallback
}
