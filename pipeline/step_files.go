package pipeline

import (
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/spate-stream/spate/connector/file"
	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/topology"
)

func addFiles(r *Registry) {
	AddSpout(r, "file", "Reads files, or standard input.", planFileSpout)
	AddSpout(r, "http", "Takes JSON objects from spate send and the cluster's API.", planHTTP)
	AddBolt(r, "file", "Writes each tuple to a file, exactly once.", planFileSink)
	addRequests(r)
}

type fileSpoutSettings struct {
	Path     string `yaml:"path,required,short" doc:"A file, a pattern such as logs/*.gz, or - for standard input."`
	Node     string `yaml:"node" doc:"The worker node that has the files. Without one, every worker node must see them."`
	Format   Format `yaml:"format" doc:"How to read records. The default is lines."`
	Follow   bool   `yaml:"follow" doc:"Goes on reading as the files grow and are rotated."`
	Encoding string `yaml:"encoding" doc:"That of files with no byte-order mark, such as windows-1252. The default is UTF-8."`
}

func planFileSpout(s *Step, c *fileSpoutSettings) Spout {
	f, output := s.Reader(&c.Format, format.Lines{})
	in := file.Input{Path: s.filePath(c.Path), Node: c.Node, Format: f, Follow: c.Follow, Encoding: s.encoding(&c.Encoding)}
	if !s.broken {
		s.Check(&c.Path, in.Validate())
	}
	if output.Open && s.table == nil && c.Node == "" && in.Path != file.Standard {
		s.sample = &in
	}
	return fileSpout(in, output)
}

func fileSpout(in file.Input, output Output) Spout {
	return Spout{Output: output, New: func(fields []string) topology.Spout {
		in.Fields = fields
		return file.Spout(in)
	}}
}

func (s *Step) filePath(path string) string {
	if path == file.Standard {
		return path
	}
	return s.DataPath(path)
}

func (s *Step) encoding(name *string) encoding.Encoding {
	if *name == "" {
		return nil
	}
	e, err := htmlindex.Get(*name)
	if err != nil {
		s.Mistake(name, "there is no encoding %q; name one such as windows-1252, utf-16le or shift_jis", *name)
	}
	return e
}

func planHTTP(s *Step, _ *struct{}) Spout {
	output := Output{Open: true}
	if s.venue != forLocalRun {
		return Spout{Output: output, New: func([]string) topology.Spout { return topology.HTTP{} }}
	}
	if s.stdin != nil {
		s.Mistake(nil, "with no cluster an http spout reads standard input, which %q does already; use `spate dev up` and `spate submit`", s.stdin.name)
	}
	s.stdin, s.spoutSettings.Parallelism = s, 1
	return fileSpout(file.Input{Path: file.Standard, Format: format.JSONL{}}, output)
}

type fileSinkSettings struct {
	Path   string   `yaml:"path,required,short" doc:"The file, or - for standard output."`
	Node   string   `yaml:"node" doc:"The worker node on which to write. Without one, every worker node must see the folder."`
	Format Format   `yaml:"format" doc:"How to write records. The default is csv for .csv, tsv for .tsv, and else jsonl."`
	Fields []string `yaml:"fields" doc:"The fields to write. The default is all."`
}

func planFileSink(s *Step, c *fileSinkSettings) Bolt {
	fallback := formatOf(c.Path, format.JSONL{}).(format.Writable)
	out := file.Output{Path: s.filePath(c.Path), Node: c.Node, Format: s.writer(&c.Format, &c.Fields, fallback), Fields: c.Fields}
	if !s.broken {
		s.Check(c, out.Validate())
	}
	return Bolt{Exact: len(c.Fields) == 0, New: func(Layout) topology.Bolt { return file.Sink(out) }}
}

// printers returns a sink to standard output for each stream of results that no step takes.
func (l *loader) printers(steps []*Step) (sinks []*Step) {
	for _, s := range steps {
		for _, st := range s.chosen() {
			if st.used {
				continue
			}
			st.used = true
			sink := &Step{loader: l, name: s.name + ".out", at: s.at, boltSettings: &boltSettings{}, inputs: []*input{{stream: st}}}
			if st.name != topology.DefaultStream {
				sink.name = s.name + "." + st.name
			}
			sink.bolt = planFileSink(sink, &fileSinkSettings{Path: file.Standard})
			sinks = append(sinks, sink)
		}
	}
	return sinks
}
